//! What outlasts the rings: the long history, triggers by name, and crowds of threads and spans.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread::{self, sleep};
use std::time::Duration;

use aftertrace::trace::{Cause, Kind, Open, Outcome, Record, Start};
use aftertrace::{event, traced};
use tracing::{field, info_span};

use crate::subjects::{Named, Sandbox, named, read, say_ready, stay};
use crate::traces::Trace;
use crate::{RECORDERS, has_lapped, open_spans, start};

pub const SUBJECTS: &[Named] =
    named![has_incidents, has_a_noisy_site, has_a_slow_span_and_an_error, has_idle_threads, has_a_burst_of_spans];
pub const TESTS: &[Named] = named![
    rare_records_outlast_the_rings_and_a_kill,
    a_noisy_site_pushes_out_no_other_sites_errors,
    names_and_levels_trigger_dumps,
    idle_threads_do_not_silence_a_busy_one,
    a_span_that_begins_in_a_burst_is_listed,
];

/// No call but those that sleep is this slow, even on a busy machine.
const KEEP: (&str, &str) = ("AFTERTRACE_KEEP", "1s");
const SLOW: Duration = Duration::from_millis(1050);

fn killed(subject: &str, memory: &str, recorder: (&str, &str)) -> Trace {
    let sandbox = Sandbox::new();
    drop(sandbox.start(subject, &[("AFTERTRACE_MEMORY", memory), KEEP, recorder]));
    sandbox.only_trace("live")
}

#[traced]
fn quick() {}

fn lap_the_ring() {
    (0..200_000).for_each(|_| quick());
}

/// `name(values) < outer < outermost` for an event, and `name(values) -> (results)` for a call or span that took [`SLOW`].
fn rare_records(trace: &Trace) -> Vec<String> {
    let name = |site| trace.catalog.site(site).name.rsplit("::").next().unwrap();
    let (mut open, mut lines, mut openings) = (Open::new(), Vec::new(), Vec::<Record<'_>>::new());
    for record in trace.records.iter() {
        let values =
            |record: Record<'_>| record.fields.display(&trace.catalog, record.kind.site().unwrap()).to_string();
        match record.kind {
            // The subject polls its tasks by hand, with no waker.
            Kind::Event { site, .. } if name(site) == "waker" => {}
            Kind::Event { site, .. } => {
                let stack = open.stacks().filter(|&(thread, _)| thread == record.thread).flat_map(|(_, stack)| stack);
                let around: String = stack
                    .map(|frame| format!(" < {}", name(frame.site)))
                    .collect::<Vec<_>>()
                    .into_iter()
                    .rev()
                    .collect();
                lines.push(format!("{}({}){around}", name(site), values(record)));
            }
            Kind::Enter { .. } | Kind::Begin { .. } => openings.push(record),
            Kind::Exit { site, outcome, .. } | Kind::End { site, outcome, .. } => {
                let is_own = |it: &Record<'_>| (it.kind.site(), it.kind.span()) == (Some(site), record.kind.span());
                let opening = openings.remove(openings.iter().rposition(is_own).unwrap());
                if outcome == Outcome::Returned && record.time.since(opening.time).0 > 1_000_000_000 {
                    lines.push(format!("{}({}) -> ({})", name(site), values(opening), values(record)));
                }
            }
            _ => {}
        }
        open.push(record);
    }
    lines.sort();
    lines
}

#[traced(args, ret)]
fn outer(id: u64) -> u64 {
    event!("retrying", level = "warn", id);
    event!("ordinary");
    inner("disk") + id
}

#[traced(args)]
fn inner(what: &str) -> u64 {
    sleep(SLOW);
    1
}

#[traced(args)]
async fn task(id: u64) {
    let mut is_first = true;
    std::future::poll_fn(|_| if std::mem::take(&mut is_first) { Poll::Pending } else { Poll::Ready(()) }).await;
}

fn has_incidents() {
    start();
    let poll = |task: std::pin::Pin<&mut dyn Future<Output = ()>>| task.poll(&mut Context::from_waker(Waker::noop()));
    let (mut early, mut straddling) = (pin!(task(1)), pin!(task(2)));
    assert!(poll(early.as_mut()).is_pending() && poll(straddling.as_mut()).is_pending());
    // This span ends on another thread while it is still pending in this thread's chunk.
    let moved = info_span!("moved", id = 3, status = field::Empty);
    let ender = thread::spawn(move || {
        sleep(SLOW);
        moved.record("status", 503);
    });
    info_span!("request").in_scope(|| outer(7));
    ender.join().unwrap();
    assert!(poll(early).is_ready());
    lap_the_ring();
    info_span!("brief").in_scope(|| event!("failed", level = "error", code = 1));
    lap_the_ring();
    assert!(poll(straddling).is_ready());
    event!("failed", level = "error", code = 2);
    say_ready();
    stay()
}

fn rare_records_outlast_the_rings_and_a_kill() {
    for &recorder in RECORDERS {
        let trace = killed("has_incidents", "1MiB", recorder);
        let expected = [
            "failed(code=1) < brief",
            "failed(code=2)",
            r#"inner(what="disk") -> ()"#,
            "moved(id=3, status=503) -> ()",
            "outer(id=7) -> (return=8)",
            "request() -> ()",
            "retrying(id=7) < outer < request",
            "task(id=1) -> ()",
            "task(id=2) -> ()",
        ];
        assert!(has_lapped(&trace));
        assert_eq!((rare_records(&trace), open_spans(&trace)), (expected.map(str::to_owned).to_vec(), vec![]));
        let count = |record: Record<'_>| match record.kind {
            Kind::Lost { count, .. } => count,
            Kind::Enter { start, .. } | Kind::Begin { start, .. } | Kind::Resume { start, .. } => {
                (start == Start::Recorded).into()
            }
            Kind::Exit { outcome, .. } | Kind::Suspend { outcome, .. } | Kind::End { outcome, .. } => {
                (outcome != Outcome::Unknown).into()
            }
            Kind::Cpu { .. } => 0,
            _ => 1,
        };
        // Two laps of calls, two more calls, four events, two tasks polled twice with no waker, two spans entered, and `moved`.
        assert_eq!(trace.records.iter().map(count).sum::<u64>(), 800_000 + 4 + 4 + 16 + 8 + 3);
    }
}

fn has_a_noisy_site() {
    start();
    for error in 0..20 {
        (0..2000).for_each(|n| tracing::warn!(n, "noise"));
        tracing::error!(error);
        // The maintenance thread makes room.
        sleep(Duration::from_millis(30));
    }
    lap_the_ring();
    say_ready();
    stay()
}

fn a_noisy_site_pushes_out_no_other_sites_errors() {
    let lines = rare_records(&killed("has_a_noisy_site", "4MiB", RECORDERS[0]));
    let errors = lines.iter().filter(|line| line.contains("(error="));
    assert_eq!(errors.count(), 20);
    assert!((100..=512).contains(&lines.len()), "{} records are kept", lines.len());
}

fn has_a_slow_span_and_an_error() {
    start();
    let _request = info_span!("request").entered();
    info_span!("query").in_scope(|| sleep(Duration::from_millis(30)));
    sleep(Duration::from_millis(600));
    tracing::warn!(name: "doubtful", "");
    sleep(Duration::from_millis(200));
    tracing::error!(name: "broken", "");
}

fn names_and_levels_trigger_dumps() {
    let triggers = [
        ("AFTERTRACE_SLOW", "other=1ms, query=20ms", "slow query"),
        ("AFTERTRACE_STUCK", "request=50ms", "stuck request"),
        ("AFTERTRACE_DUMP_ON", "error", "event broken"),
        ("AFTERTRACE_DUMP_ON", "WARN", "event doubtful"),
    ];
    for (variable, value, expected) in triggers {
        let sandbox = Sandbox::new();
        sandbox.run_well("has_a_slow_span_and_an_error", &[(variable, value)]);
        let traces = sandbox.files("dumps").into_iter().map(|path| read(&path).catalog);
        let first = traces.min_by_key(|catalog| catalog.ending.time).expect("there is a dump");
        let (Cause::Slow { site, .. } | Cause::Stuck { site, .. } | Cause::Event { site }) = first.ending.cause else {
            panic!("the cause is {:?}", first.ending.cause)
        };
        assert_eq!(format!("{} {}", first.ending.cause.name(), first.site(site).name), expected);
    }
    for (value, problem) in
        [("query", "`query` is not a name and a duration"), ("request=soon", "`soon` is not a duration")]
    {
        let said = Sandbox::new().run("has_a_slow_span_and_an_error", &[("AFTERTRACE_SLOW", value)]).stderr;
        assert!(String::from_utf8_lossy(&said).contains(problem), "{value}");
    }
}

#[traced]
fn stays_here() -> ! {
    say_ready();
    stay()
}

fn has_idle_threads() {
    start();
    let (recorded, has_recorded) = std::sync::mpsc::channel();
    for recorded in std::iter::repeat_n(recorded, 200) {
        thread::spawn(move || {
            event!("idle");
            recorded.send(()).unwrap();
            stay()
        });
    }
    assert_eq!(has_recorded.iter().take(200).count(), 200);
    lap_the_ring();
    stays_here()
}

fn idle_threads_do_not_silence_a_busy_one() {
    let (trace, mut open) = (killed("has_idle_threads", "2MiB", RECORDERS[0]), Open::new());
    trace.records.iter().for_each(|record| drop(open.push(record)));
    let frames = open.stacks().flat_map(|(_, stack)| stack).map(|frame| &trace.catalog.site(frame.site).name);
    assert_eq!(Vec::from_iter(frames), ["open_spans::history::stays_here"]);
}

fn has_a_burst_of_spans() {
    start();
    let burst: Vec<_> = (0..1000).map(|n| info_span!("connection", n)).collect();
    let _hangs = info_span!("hangs", id = 7);
    drop(burst);
    lap_the_ring();
    say_ready();
    stay()
}

/// With 1 MiB there are 256 entries, and 1,024 small ones.
fn a_span_that_begins_in_a_burst_is_listed() {
    let trace = killed("has_a_burst_of_spans", "1MiB", RECORDERS[0]);
    assert_eq!((open_spans(&trace), trace.catalog.untracked), (vec!["hangs(id=7)".to_owned()], 0));
}
