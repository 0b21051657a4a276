//! Traces that use the whole model, built from a list of choices. The fuzzer's seeds come from here too.

use std::time::Duration;

use aftertrace::trace::{
    Access, Datum, Field, Fields, FieldsBuf, Kind, LossCause, Origin, Outcome, Region, Site, SiteId, SiteKind, SpanId,
    Start, Text,
};

use crate::traces::{HOSTILE_TEXT, Trace};

/// One random choice of what happens next; [`build`] turns a list of them into a trace.
pub type Step = (u8, u8, u64, u64);

/// A trace on three threads with every kind of record and value, hostile text, and frames that end out of order.
pub fn build(steps: &[Step]) -> Trace {
    let mut trace = Trace::new();
    let threads = ["main", "worker \"1\"", ""].map(|name| trace.thread(name));
    let mut sites = |kind, prefix: &str| -> Vec<SiteId> {
        let site = |text: &&str| trace.site(kind, &format!("{prefix}{text}"), &["id", text, "struct", "return"]);
        HOSTILE_TEXT.iter().map(site).collect()
    };
    let [functions, events, tasks] =
        [(SiteKind::Function, "shop::f"), (SiteKind::Event, "e"), (SiteKind::Async, "shop::task")]
            .map(|(kind, prefix)| sites(kind, prefix));
    let shapes = Shapes::new(&mut trace);
    let mut stacks: [Vec<(SiteId, Option<SpanId>)>; 3] = Default::default();
    let mut spans: Vec<(SiteId, SpanId)> = Vec::new();
    let mut time = 0;
    for (number, &(action, thread, gap, seed)) in (1..).zip(steps) {
        time += gap;
        let pick = |count: usize| (seed >> 32) as usize % count.max(1);
        let start = Start::Recorded;
        let outcome = if seed % 7 == 0 { Outcome::Unwound } else { Outcome::Returned };
        let some_span = spans.get(pick(spans.len())).copied();
        let resumed = |span| stacks.iter().flatten().any(|frame| frame.1 == Some(span));
        let idle_span = some_span.filter(|&(_, span)| !resumed(span));
        let stack = &mut stacks[usize::from(thread)];
        let current = stack.iter().rev().find_map(|frame| frame.1);
        let access = Access { address: seed, size: 1 << (seed % 10), atomic: seed % 3 == 0, unaligned: seed % 5 == 0 };
        let (kind, slots) = match (action % 24, some_span, idle_span) {
            (0..=5, ..) => {
                let site = functions[pick(functions.len())];
                stack.push((site, None));
                (Kind::Enter { site, start }, 0..seed as u16 % 4)
            }
            (6..=12, ..) if !stack.is_empty() => {
                let above = if seed % 11 == 0 { pick(stack.len()) } else { 0 };
                match (stack.remove(stack.len() - 1 - above), above as u32) {
                    ((site, None), above) => (Kind::Exit { site, outcome, above }, 3..3 + seed as u16 % 2),
                    ((site, Some(span)), above) => (Kind::Suspend { site, span, outcome, above }, 0..0),
                }
            }
            (13, ..) => {
                let (site, span) = (tasks[pick(tasks.len())], SpanId::new(number).expect("numbers count from 1"));
                spans.push((site, span));
                (Kind::Begin { site, span, parent: current, start }, 0..seed as u16 % 4)
            }
            (14 | 15, Some((site, span)), _) => {
                stack.push((site, Some(span)));
                (Kind::Resume { site, span, start }, 0..0)
            }
            (16, _, Some((site, span))) => {
                spans.retain(|open| open.1 != span);
                let outcome = if seed % 3 == 0 { Outcome::Cancelled } else { outcome };
                (Kind::End { site, span, outcome }, 3..3 + seed as u16 % 2)
            }
            (17, Some((site, span)), _) if seed % 5 == 0 => (Kind::Wake { site, span }, 0..0),
            (17, Some((site, span)), _) if seed % 2 == 0 => (Kind::Update { site, span }, 1..2),
            (17, Some((site, span)), _) => (Kind::Follows { site, span, cause: spans[0].1 }, 0..0),
            (18, ..) => (if seed % 2 == 0 { Kind::Read(access) } else { Kind::Write(access) }, 0..0),
            (19, ..) => {
                let origin = if seed % 3 == 0 { Origin::Heap } else { Origin::Annotation };
                let region = Region { site: shapes.layout, address: seed % 4 * 4096, count: seed % 9, origin, start };
                (
                    if seed & 64 == 0 {
                        Kind::Annotate(region)
                    } else {
                        Kind::Release { address: region.address, origin }
                    },
                    0..0,
                )
            }
            (20, ..) if seed % 2 == 0 => (Kind::Lost { count: seed % 1000 + 1, cause: LossCause::Overwritten }, 0..0),
            (20, ..) => (Kind::Cpu { cpu: seed as u32 % 64 }, 0..0),
            _ => (Kind::Event { site: events[pick(events.len())], parent: current }, 0..seed as u16 % 4),
        };
        let mut fields = FieldsBuf::new();
        slots.for_each(|slot| shapes.push_value(&mut fields, slot, seed.rotate_left(17 * u32::from(slot) + 9)));
        trace.push_fields(time, threads[usize::from(thread)], kind, &fields);
    }
    trace
}

struct Shapes {
    point: SiteId,
    variant: SiteId,
    flags: SiteId,
    layout: SiteId,
}

impl Shapes {
    fn new(trace: &mut Trace) -> Shapes {
        let mut numbered = |kind, name, size, fields: [(&str, u64); 2]| {
            let mut site = Site::new(kind, name);
            site.number = size;
            for (name, number) in fields {
                let mut field = Field::new(name);
                (field.number, field.size, field.type_name) = (number, size / 2, "u64".into());
                site.fields.push(field);
            }
            trace.catalog.add_site(site)
        };
        Shapes {
            flags: numbered(SiteKind::Flags, "Mode", 0, [("READ", 1), ("WRITE", 2)]),
            layout: numbered(SiteKind::Type, "shop::Pair", 16, [("left", 0), ("right", 8)]),
            point: trace.site(SiteKind::Struct, "Point", &["x", "y"]),
            variant: trace.site(SiteKind::Variant, "Paid", &["0", "1"]),
        }
    }

    fn push_value(&self, fields: &mut FieldsBuf, slot: u16, seed: u64) {
        let (choice, rest) = (seed % 22, seed / 22);
        let text = Text { bytes: HOSTILE_TEXT[rest as usize % HOSTILE_TEXT.len()].as_bytes(), cut: rest % 13 == 0 };
        let datum = match choice {
            0 => Datum::Null,
            1 => Datum::Bool(rest % 2 == 0),
            2 => Datum::Uint([0, 7, 1 << 48, u64::MAX][rest as usize % 4]),
            3 => Datum::Uint(rest),
            4 => Datum::Int([0, -1, i64::MIN, i64::MAX][rest as usize % 4]),
            5 => Datum::Uint128(u128::MAX - u128::from(rest)),
            6 => Datum::Int128(i128::MIN + i128::from(rest)),
            7 => Datum::F32(1.5),
            8 => Datum::F64([0.1, f64::NAN, f64::INFINITY, -0.0][rest as usize % 4]),
            9 => Datum::Char('é'),
            10 | 11 => Datum::Str(text),
            12 => Datum::Formatted(text),
            13 => Datum::Bytes(b"\xff\0bytes".into()),
            14 => Datum::Pointer(rest),
            15 => Datum::Duration(Duration::from_nanos(rest)),
            16 => Datum::Flags(self.flags, rest % 8),
            17 => Datum::Array(Fields::EMPTY),
            18 => Datum::Tuple(Fields::EMPTY),
            19 => Datum::Some(Fields::EMPTY),
            20 => Datum::Struct(self.point, Fields::EMPTY),
            _ => Datum::Variant(self.variant, Fields::EMPTY),
        };
        let slots: &[u16] = match choice {
            17 | 18 => &[0, 0],
            19 => &[0],
            20 | 21 => &[0, 1],
            _ => return fields.push(slot, datum),
        };
        let group = fields.begin(slot, datum);
        (0..).zip(slots).for_each(|(index, &slot)| self.push_value(fields, slot, rest + index * (rest % 2)));
        fields.end(group, choice == 17 && rest % 5 == 0);
    }
}
