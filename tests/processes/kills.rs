//! What a killed process leaves in its live file.

use std::time::Duration;

use aftertrace::formats::native;
use aftertrace::trace::{Cause, Open};
use aftertrace::{event, traced};

use crate::subjects::{Named, Sandbox, named, say_ready, stay};
use crate::traces::Trace;
use crate::work::{check_steps, spawn, step};

pub const SUBJECTS: &[Named] = named![numbered_events, endless_steps];
pub const TESTS: &[Named] = named![
    all_events_and_open_calls_survive_a_kill,
    no_kill_tears_or_invents_a_record_or_hides_a_gap,
    a_running_process_can_be_read_as_it_laps,
    a_live_file_that_is_cut_or_changed_never_panics_its_reader,
];

fn numbered_events() {
    #[traced(args)]
    fn serve(port: u16, name: &str) -> ! {
        (0..10_000u64).for_each(|n| event!("tick", n));
        say_ready();
        stay()
    }
    aftertrace::init();
    serve(8080, "shop");
}

fn all_events_and_open_calls_survive_a_kill() {
    let sandbox = Sandbox::new();
    drop(sandbox.start("numbered_events", &[]));
    let trace = sandbox.only_trace("live");
    let entry = r#"enter processes::kills::numbered_events::serve(port=8080, name="shop")"#.to_owned();
    let expected: Vec<_> = [entry].into_iter().chain((0..10_000).map(|n| format!("event tick(n={n})"))).collect();
    assert_eq!(trace.lines(), expected);
    assert_eq!(trace.catalog.ending.cause, Cause::Unrecorded);
    let mut open = Open::new();
    trace.records.iter().for_each(|record| drop(open.push(record)));
    assert_eq!(open.stacks().map(|(_, stack)| stack.len()).collect::<Vec<_>>(), [1]);
}

fn endless_steps() {
    aftertrace::init();
    let started = std::sync::Arc::new(std::sync::Barrier::new(4));
    for started in std::iter::repeat_n(started.clone(), 3) {
        spawn("stepper", move || {
            step(0);
            started.wait();
            (1..u64::MAX).for_each(step);
        });
    }
    started.wait();
    say_ready();
    stay()
}

fn no_kill_tears_or_invents_a_record_or_hides_a_gap() {
    let (mut random, mut wrapped) = (0x2545_f491_4f6c_dd1d_u64, 0);
    for _ in 0..200 {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let sandbox = Sandbox::new();
        let subject = sandbox.start("endless_steps", &[("AFTERTRACE_MEMORY", "256KiB")]);
        std::thread::sleep(Duration::from_micros((random >> 33) % 20_000));
        drop(subject);
        let trace = sandbox.only_trace("live");
        let tallies = check_steps(&trace);
        assert_eq!((tallies.len(), trace.catalog.damage_count()), (3, 0));
        wrapped += u32::from(tallies.iter().any(|tally| tally.lost > 0));
    }
    assert!(wrapped > 0, "no ring ever wrapped");
}

fn a_running_process_can_be_read_as_it_laps() {
    let sandbox = Sandbox::new();
    let _subject = sandbox.start("endless_steps", &[("AFTERTRACE_MEMORY", "256KiB")]);
    let kept: u64 = (0..50).flat_map(|_| check_steps(&sandbox.only_trace("live"))).map(|tally| tally.kept).sum();
    assert!(kept > 0);
}

fn a_live_file_that_is_cut_or_changed_never_panics_its_reader() {
    let sandbox = Sandbox::new();
    drop(sandbox.start("numbered_events", &[("AFTERTRACE_MEMORY", "128KiB")]));
    let bytes = std::fs::read(&sandbox.files("live")[0]).unwrap();
    let read = |bytes: &[u8]| native::Reader::live_bytes(bytes).and_then(|mut reader| Trace::read(&mut reader));
    let whole = read(&bytes).unwrap().lines();
    for length in (0..bytes.len()).step_by(4099) {
        match read(&bytes[..length]) {
            Ok(cut) => {
                assert!(cut.catalog.damage_count() > 0, "cut at {length}");
                assert!(
                    cut.lines().iter().all(|line| line.starts_with("lost") || whole.contains(line)),
                    "cut at {length}"
                );
            }
            Err(error) => assert!(error.to_string().contains("header is missing or cut short"), "{error}"),
        }
    }
    // The high byte of each of the header's words that give a size or a place.
    for word in 1..16 {
        let mut changed = bytes.clone();
        changed[word * 8 + 7] = 0x7f;
        if let Err(error) = read(&changed) {
            assert!(error.to_string().starts_with("not a valid aftertrace live trace"), "{error}");
        }
    }
}
