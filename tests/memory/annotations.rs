//! Accesses marked by hand, annotations and layouts.

use std::marker::PhantomData;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use aftertrace::Layout;
use aftertrace::memory::{Place, annotate, read, write};
use aftertrace::trace::{Kind, Origin, Site};

use crate::subjects::{Named, named};
use crate::traces::Trace;
use crate::{regions, streamed};

pub const SUBJECTS: &[Named] = named![marks, annotates_many_types, wraps_the_ring];
pub const TESTS: &[Named] = named![
    accesses_keep_size_and_flags,
    accesses_and_types_stream_to_cacheray,
    layouts_have_nested_and_generic_fields,
    an_annotation_outlives_the_wrap,
];

#[derive(Layout, Default)]
#[repr(C, packed(1))]
struct Header {
    tag: u8,
    length: u32,
}

#[derive(Layout, Default)]
#[repr(C)]
struct Message {
    sequence: AtomicU64,
    header: Header,
}

fn marks() {
    let mut message = Message::default();
    read(&message);
    drop(annotate(&message));
    aftertrace::init();
    let typed = annotate(&message);
    message.header.tag = 1;
    write(&message.header.tag);
    read(&raw const message.header.length);
    write(Place::from(&message.sequence).atomic());
    read(&());
    read(Place::new(std::ptr::from_ref(&message).addr(), 100));
    std::thread::spawn(|| drop(typed)).join().unwrap();
    if std::env::var("AFTERTRACE_OUT").unwrap().ends_with("aftertrace") {
        write(Place::new(std::ptr::from_ref(&message).addr(), (96 << 20) + 1));
    }
}

/// The records about the `Message`, with offsets for addresses.
fn story(trace: &Trace) -> Vec<String> {
    let mut regions = regions(trace, Origin::Annotation).into_iter();
    let message = regions.find(|region| trace.catalog.site(region.site).name.ends_with("Message")).unwrap();
    let line = |kind: Kind| match kind {
        Kind::Read(access) | Kind::Write(access) => {
            let flags = [if access.atomic { " atomic" } else { "" }, if access.unaligned { " unaligned" } else { "" }];
            Some(format!("{} {}+{}{}", kind.name(), access.address - message.address, access.size, flags.concat()))
        }
        Kind::Annotate(region) if region == message => Some(format!("annotate {}", region.count)),
        Kind::Release { address, .. } if address == message.address => Some("release".into()),
        _ => None,
    };
    trace.records.iter().filter_map(|record| line(record.kind)).collect()
}

const STORY: [&str; 6] = ["annotate 1", "write 8+1", "read 9+4 unaligned", "write 0+8 atomic", "read 0+100", "release"];

fn accesses_keep_size_and_flags() {
    let story = story(&streamed("marks", "t.aftertrace"));
    assert_eq!(story[..6], STORY);
    assert_eq!(story[6..], ["write 0+33554432", "write 33554432+33554432", "write 67108864+33554433"]);
}

fn fields(site: &Site) -> Vec<(&str, usize, u64)> {
    site.fields.iter().map(|field| (&*field.name, field.number as usize, field.size)).collect()
}

fn accesses_and_types_stream_to_cacheray() {
    if cfg!(feature = "formats") {
        let trace = streamed("marks", "t.cacheray");
        assert_eq!(story(&trace), STORY);
        let (_, message) = trace.catalog.sites().find(|(_, site)| site.name.ends_with("Message")).unwrap();
        assert_eq!(fields(message), [("sequence", 0, 8), ("header.tag", 8, 1), ("header.length", 9, 4)]);
    }
}

#[derive(Default)]
struct Foreign(#[allow(dead_code)] u16);

#[derive(Layout, Default)]
struct Point<T>(T, T);

#[derive(Layout, Default)]
struct Body<'a, T, U, const N: usize> {
    r#type: &'a str,
    at: Point<T>,
    foreign: Foreign,
    others: Vec<U>,
    #[layout(opaque)]
    hidden: Point<U>,
    marker: PhantomData<U>,
    pair: (u8, Option<[u8; N]>),
}

#[derive(Layout)]
enum Choice {
    _Only(#[allow(dead_code)] u64),
}

type Narrow = Body<'static, f32, Foreign, 3>;

fn annotates_many_types() {
    aftertrace::init();
    let points: Vec<Point<u8>> = (0..5).map(|_| Point::default()).collect();
    drop([
        annotate(&Narrow::default()),
        annotate(&Point(1u64, 2)),
        annotate(&points),
        annotate(&points[..0]),
        annotate(&Arc::new([Choice::_Only(1), Choice::_Only(2)])),
        annotate("text"),
    ]);
    (0..100).for_each(|_| drop(annotate(&points[1..3])));
}

fn layouts_have_nested_and_generic_fields() {
    let trace = streamed("annotates_many_types", "t.aftertrace");
    let regions = regions(&trace, Origin::Annotation);
    let site = |at: usize| trace.catalog.site(regions[at].site);
    let shape = |at: usize| (site(at).name.replace("memory::annotations::", ""), site(at).number, regions[at].count);
    let expected = [("Point<u64>", 16, 1), ("Point<u8>", 2, 5), ("Choice", 8, 2), ("u8", 1, 4), ("Point<u8>", 2, 2)];
    assert_eq!([1, 2, 3, 4, 5].map(shape), expected.map(|(name, size, count)| (name.to_owned(), size, count)));
    let mut expected = [
        ("type", offset_of!(Narrow, r#type), size_of::<&str>() as u64),
        ("at.0", offset_of!(Narrow, at.0), 4),
        ("at.1", offset_of!(Narrow, at.1), 4),
        ("foreign", offset_of!(Narrow, foreign), 2),
        ("others", offset_of!(Narrow, others), size_of::<Vec<u8>>() as u64),
        ("hidden", offset_of!(Narrow, hidden), 4),
        ("pair.0", offset_of!(Narrow, pair.0), 1),
        ("pair.1", offset_of!(Narrow, pair.1), 4),
    ];
    expected.sort_by_key(|field| field.1);
    assert_eq!(fields(site(0)), expected);
    assert_eq!(site(0).fields.iter().find(|field| field.name == "at.1").unwrap().type_name, "f32");
    assert!(regions.len() == 105 && regions[5..].iter().all(|region| region.site == regions[5].site));
}

fn wraps_the_ring() {
    aftertrace::init();
    let (message, header) = (Message::default(), Header::default());
    let (_kept, ended) = (annotate(&message), annotate(&header));
    drop(ended);
    (0..100_000).for_each(|_| read(&message.sequence));
    crate::subjects::say_ready();
    crate::subjects::stay();
}

fn an_annotation_outlives_the_wrap() {
    // Only there is the live file a file.
    if !cfg!(target_os = "linux") {
        return;
    }
    let sandbox = crate::subjects::Sandbox::new();
    let _running = sandbox.start("wraps_the_ring", &[("AFTERTRACE_MEMORY", "256KiB")]);
    let trace = sandbox.only_trace("live");
    let [region] = regions(&trace, Origin::Annotation)[..] else { panic!("not one annotation") };
    assert_eq!(region.start, aftertrace::trace::Start::Restored);
    assert_eq!(story(&trace)[..2], ["annotate 1", "read 0+8"]);
    assert!(crate::losses(&trace)[0].ends_with("overwritten"));
}
