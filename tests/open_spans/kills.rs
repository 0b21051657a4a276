//! The open table, as a kill leaves it.

use std::pin::pin;
use std::task::{Context, Waker};

use aftertrace::trace::Kind;
use aftertrace::traced;
use tracing::{Instrument, Span, field, info_span};

use crate::subjects::{Named, Sandbox, named, say_ready, stay};
use crate::traces::Trace;
use crate::{RECORDERS, has_lapped, open_spans, start};

pub const SUBJECTS: &[Named] =
    named![opens_the_last_span_of_a_block, leaves_spans_open, overfills_the_table, updates_on_a_busy_thread];
pub const TESTS: &[Named] = named![
    a_span_is_mirrored_whatever_its_id,
    open_spans_outlive_laps_and_a_kill,
    a_full_table_is_counted_and_recovers,
    values_outlive_their_lost_updates
];

/// The table has room for this many with 256 KiB of memory.
const ENTRIES: u64 = 64;

fn killed(subject: &str, recorder: (&str, &str)) -> Trace {
    let sandbox = Sandbox::new();
    drop(sandbox.start(subject, &[("AFTERTRACE_MEMORY", "256KiB"), recorder]));
    sandbox.only_trace("live")
}

fn lap_the_ring() {
    (0..20_000).for_each(|n| info_span!("passing", n).in_scope(|| ()));
}

#[traced(args(id))]
async fn waits(id: u64) {
    std::future::pending::<()>().instrument(info_span!("socket")).await;
}

fn leaves_spans_open() {
    start();
    let connection = info_span!("connection", peer = "10.0.0.1", state = "new", user = field::Empty);
    connection.record("state", "greeted").record("user", 7).record("state", "busy");
    let ends_late = info_span!("ends late");
    let mut task = pin!(waits(42).instrument(connection));
    assert!(task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    let long = info_span!("long", text = field::Empty, n = 1);
    long.record("text", "x".repeat(5000)).record("n", 2);
    let _entered = info_span!("entered", n = 3).entered();
    lap_the_ring();
    std::thread::spawn(|| drop(ends_late)).join().unwrap();
    lap_the_ring();
    say_ready();
    stay()
}

fn open_spans_outlive_laps_and_a_kill() {
    for &recorder in RECORDERS {
        let trace = killed("leaves_spans_open", recorder);
        assert!(has_lapped(&trace));
        let connection = r#"connection(peer="10.0.0.1", user=7, state="busy")"#;
        let expected = [
            connection.to_owned(),
            format!("waits(id=42) < {connection}"),
            format!("socket() < waits(id=42) < {connection}"),
            format!("long(text=\"{}\"…, n=2)", "x".repeat(176)),
            "entered(n=3)".to_owned(),
        ];
        assert_eq!((open_spans(&trace), trace.catalog.untracked), (expected.to_vec(), 0));
    }
}

fn overfills_the_table() {
    start();
    let mut spans: Vec<_> = (0..ENTRIES + 500).map(|n| info_span!("many", n, late = field::Empty)).collect();
    for span in &spans {
        assert_eq!(span.record("late", true).in_scope(Span::current).id(), span.id());
    }
    spans.truncate(1);
    let _later = info_span!("later");
    lap_the_ring();
    say_ready();
    stay()
}

fn a_full_table_is_counted_and_recovers() {
    for &recorder in RECORDERS {
        let trace = killed("overfills_the_table", recorder);
        assert_eq!(open_spans(&trace), ["many(n=0, late=true)", "later()"]);
        assert_eq!(trace.catalog.untracked, 500);
    }
}

fn updates_on_a_busy_thread() {
    start();
    let job = info_span!("job", text = "x".repeat(300), ratio = f64::NAN, state = "new", user = field::Empty);
    let untouched = info_span!("untouched", text = "y".repeat(300), ratio = f64::NAN);
    job.record("state", "queued");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            job.record("state", "busy").record("user", 7);
            lap_the_ring();
            untouched.record("ratio", 0.5);
            say_ready();
            stay()
        });
    });
}

fn values_outlive_their_lost_updates() {
    for &recorder in RECORDERS {
        let trace = killed("updates_on_a_busy_thread", recorder);
        let expected = [
            format!(r#"job(text="{}", ratio=NaN, state="busy", user=7)"#, "x".repeat(300)),
            format!(r#"untouched(text="{}", ratio=0.5)"#, "y".repeat(300)),
        ];
        assert_eq!(open_spans(&trace), expected);
        let updates = trace.records.iter().filter(|record| matches!(record.kind, Kind::Update { .. }));
        assert_eq!(updates.count(), 3, "the two that survived, and one from the table");
    }
}

/// A thread takes its ids in blocks of 255.
fn opens_the_last_span_of_a_block() {
    start();
    (0..254).for_each(|_| drop(info_span!("passing")));
    let _last = info_span!("last", n = 255);
    (0..50_000).for_each(|n| tracing::info!(n));
    say_ready();
    stay()
}

fn a_span_is_mirrored_whatever_its_id() {
    for &recorder in RECORDERS {
        let trace = killed("opens_the_last_span_of_a_block", recorder);
        assert!(has_lapped(&trace));
        assert_eq!(open_spans(&trace), ["last(n=255)"]);
    }
}
