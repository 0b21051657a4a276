//! Rings that wrap, fill up, and are entered at awkward moments.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use aftertrace::trace::{Datum, Kind, LossCause, Open, Start};
use aftertrace::{event, scope, traced};

use crate::subjects::{Named, Sandbox, named, say_ready, stay};
use crate::traces::Trace;
use crate::work::{STEP_RECORDS, check_steps, lines_of, lost, make_steps, resident_kib, spawn, step};

pub const SUBJECTS: &[Named] = named![
    quiet_beside_busy,
    open_through_many_laps,
    deep_recursion,
    crowd,
    more_threads_than_chunks,
    no_init,
    long_silence,
    destructors,
    interrupted,
];
pub const TESTS: &[Named] = named![
    a_busy_thread_never_erases_a_quiet_one,
    names_and_open_calls_outlast_thousands_of_laps,
    a_deep_stack_keeps_both_ends_and_counts_the_middle,
    sleepers_outlast_a_hundred_thousand_short_threads,
    records_that_find_no_room_are_counted,
    without_init_memory_stays_flat_and_nothing_is_made,
    a_gap_of_over_32_bits_of_ticks_is_right,
    destructors_at_a_threads_end_are_recorded_or_counted,
    a_signal_handler_never_breaks_a_record,
];

const TINY: (&str, &str) = ("AFTERTRACE_MEMORY", "256KiB");

/// What a subject leaves when it is killed once it is ready.
fn killed(name: &str, variables: &[(&str, &str)]) -> Trace {
    let sandbox = Sandbox::new();
    drop(sandbox.start(name, variables));
    sandbox.only_trace("live")
}

/// The frames that are open at the end, each as `name(values)`.
fn open_frames(trace: &Trace) -> Vec<String> {
    let mut open = Open::new();
    trace.records.iter().for_each(|record| drop(open.push(record)));
    let frames = open.stacks().flat_map(|(_, stack)| stack);
    let name = |site| trace.catalog.site(site).name.rsplit("::").next().unwrap_or_default();
    frames
        .map(|frame| format!("{}({})", name(frame.site), frame.fields.as_fields().display(&trace.catalog, frame.site)))
        .collect()
}

fn quiet_beside_busy() {
    aftertrace::init();
    let three = || (0..3u64).for_each(|n| event!("quiet", n));
    spawn("exits", three).join().unwrap();
    let recorded = Arc::new(Barrier::new(2));
    let sleeper = recorded.clone();
    spawn("sleeps", move || {
        three();
        sleeper.wait();
        stay()
    });
    recorded.wait();
    make_steps(1, 50_000);
    aftertrace::flush().unwrap();
    say_ready();
    stay()
}

fn a_busy_thread_never_erases_a_quiet_one() {
    let sandbox = Sandbox::new();
    drop(sandbox.start("quiet_beside_busy", &[TINY, ("AFTERTRACE_OUT", "out.aftertrace")]));
    for trace in [sandbox.only_trace("live"), sandbox.trace("out.aftertrace")] {
        for name in ["exits", "sleeps"] {
            assert_eq!(lines_of(&trace, name), ["event quiet(n=0)", "event quiet(n=1)", "event quiet(n=2)"]);
        }
        let [busy] = check_steps(&trace)[..] else { panic!("not one busy thread") };
        assert_eq!(busy.kept + busy.lost, 50_000 * STEP_RECORDS);
    }
}

fn open_through_many_laps() {
    #[traced(args)]
    fn outer(order: u64, customer: &str) {
        let _scope = scope!("inner", shard = 7u64);
        let filler = "x".repeat(1000);
        (0..200_000).for_each(|_| event!("filler", text = filler.as_str()));
        say_ready();
        stay()
    }
    aftertrace::init();
    spawn("long-lived", || outer(42, "Zoë")).join().unwrap();
}

fn names_and_open_calls_outlast_thousands_of_laps() {
    let trace = killed("open_through_many_laps", &[("AFTERTRACE_MEMORY", "128KiB")]);
    assert_eq!(open_frames(&trace), [r#"outer(order=42, customer="Zoë")"#, "inner(shard=7)"]);
    let lines = lines_of(&trace, "long-lived");
    let kept = lines.iter().filter(|line| line.starts_with("event filler(")).count() as u64;
    assert!((1..100).contains(&kept), "{kept} events are kept");
    assert_eq!(kept + lost(&trace, None), 200_002);
    let first = trace.records.iter().next().unwrap();
    assert!(
        matches!(first.kind, Kind::Enter { start: Start::Restored, .. })
            && first.time < trace.records.last_time().unwrap()
    );
}

fn deep_recursion() {
    #[traced(args)]
    fn descend(depth: u32) {
        if depth < 1000 {
            descend(depth + 1);
        } else {
            (0..20_000u64).for_each(|n| event!("bottom", n));
        }
        if depth == 900 {
            say_ready();
            stay()
        }
    }
    aftertrace::init();
    descend(1);
}

fn a_deep_stack_keeps_both_ends_and_counts_the_middle() {
    let trace = killed("deep_recursion", &[TINY]);
    let mut expected: Vec<_> = (1..=64).map(|depth| format!("descend(depth={depth})")).collect();
    expected.push("<frames not kept>(count=836)".into());
    assert_eq!(open_frames(&trace), expected);
    assert!(trace.lines().iter().any(|line| line.ends_with("descend(depth=1000)")));
}

fn crowd() {
    aftertrace::init();
    let recorded = Arc::new(Barrier::new(501));
    for (n, recorded) in (0..500u64).zip(std::iter::repeat(recorded.clone())) {
        spawn("sleeper", move || {
            event!("asleep", n);
            recorded.wait();
            stay()
        });
    }
    recorded.wait();
    let filler = "x".repeat(1000);
    (0..50_000).for_each(|_| event!("filler", text = filler.as_str()));
    let before = resident_kib();
    for hundred in 0..1000u64 {
        let short: Vec<_> = (0..100).map(|n| spawn("short", move || event!("short", n = hundred * 100 + n))).collect();
        short.into_iter().for_each(|thread| thread.join().unwrap());
    }
    assert!(resident_kib() < before + 8192, "memory grew from {before} to {} KiB", resident_kib());
    say_ready();
    stay()
}

fn sleepers_outlast_a_hundred_thousand_short_threads() {
    let sandbox = Sandbox::new();
    drop(sandbox.start("crowd", &[]));
    assert!(sandbox.files("live")[0].metadata().unwrap().len() <= 32 << 20);
    let trace = sandbox.only_trace("live");
    let mut sleepers = lines_of(&trace, "sleeper");
    sleepers.sort();
    sleepers.dedup();
    assert_eq!(sleepers.len(), 500);
    let events = trace.records.iter().filter(|record| matches!(record.kind, Kind::Event { .. })).count() as u64;
    assert_eq!(events + lost(&trace, None), 500 + 50_000 + 100_000);
}

fn more_threads_than_chunks() {
    aftertrace::init();
    let recorded = Arc::new(Barrier::new(101));
    for recorded in std::iter::repeat_n(recorded.clone(), 100) {
        spawn("crowded", move || {
            (0..10).for_each(step);
            recorded.wait();
            stay()
        });
    }
    recorded.wait();
    say_ready();
    stay()
}

fn records_that_find_no_room_are_counted() {
    let trace = killed("more_threads_than_chunks", &[TINY]);
    let kept = trace.lines().iter().filter(|line| !line.starts_with("lost")).count() as u64;
    assert!(kept > 0 && lost(&trace, Some(LossCause::NoRoom)) > 0);
    assert_eq!(kept + lost(&trace, Some(LossCause::NoRoom)), 100 * 10 * STEP_RECORDS);
}

fn no_init() {
    (0..1000).for_each(step);
    let before = resident_kib();
    (0..2_000_000).for_each(step);
    assert!(resident_kib() < before + 512);
}

fn without_init_memory_stays_flat_and_nothing_is_made() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run_well("no_init", &[("AFTERTRACE_OUT", "out.aftertrace")]), "");
    assert!(sandbox.files("").is_empty());
}

fn long_silence() {
    aftertrace::init();
    let before = Instant::now();
    event!("before");
    let after_first = Instant::now();
    // Over 2^32 ticks of any counter from 1 GHz up.
    std::thread::sleep(Duration::from_millis(4400));
    let at_least = after_first.elapsed();
    event!("after", at_least);
    event!("bounds", at_most = before.elapsed());
    say_ready();
    stay()
}

fn a_gap_of_over_32_bits_of_ticks_is_right() {
    let trace = killed("long_silence", &[]);
    let events: Vec<_> = trace.records.iter().filter(|record| matches!(record.kind, Kind::Event { .. })).collect();
    let (Some(Datum::Duration(at_least)), Some(Datum::Duration(at_most))) =
        (events[1].fields.get(0), events[2].fields.get(0))
    else {
        panic!("{:?}", trace.lines())
    };
    let (gap, slack) = (Duration::from_nanos(events[1].time.since(events[0].time).0), Duration::from_millis(1));
    assert!(at_least - slack < gap && gap < at_most + slack, "{gap:?} is not from {at_least:?} to {at_most:?}");
}

fn destructors() {
    struct Noisy;
    impl Drop for Noisy {
        fn drop(&mut self) {
            event!("dropped");
        }
    }
    thread_local!(static NOISY: RefCell<Option<Noisy>> = const { RefCell::new(None) });
    extern "C" fn after_everything(_: *mut libc::c_void) {
        event!("dropped");
    }
    aftertrace::init();
    event!("the recorder makes its key first, so its destructor runs first");
    let mut key = 0;
    // SAFETY: the pointer is to a key of ours.
    assert_eq!(unsafe { libc::pthread_key_create(&raw mut key, Some(after_everything)) }, 0);
    let local = || NOISY.set(Some(Noisy));
    // SAFETY: the key exists, and its destructor ignores the value.
    let keyed = move || _ = unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    let record = || event!("running");
    spawn("local first", move || (local(), record())).join().unwrap();
    spawn("record first", move || (record(), local())).join().unwrap();
    spawn("only at the end", local).join().unwrap();
    spawn("key only", keyed).join().unwrap();
    spawn("key too late", move || (record(), keyed())).join().unwrap();
    say_ready();
    stay()
}

fn destructors_at_a_threads_end_are_recorded_or_counted() {
    let trace = killed("destructors", &[]);
    for name in ["local first", "record first"] {
        assert_eq!(lines_of(&trace, name), ["event running", "event dropped"]);
    }
    for name in ["only at the end", "key only"] {
        assert_eq!(lines_of(&trace, name), ["event dropped"]);
    }
    assert_eq!(lines_of(&trace, "key too late"), ["event running"]);
    assert_eq!((lost(&trace, Some(LossCause::ThreadEnded)), lost(&trace, None)), (1, 1));
}

fn interrupted() {
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    static DONE: AtomicBool = AtomicBool::new(false);
    #[traced]
    extern "C" fn handler(_: libc::c_int) {
        HANDLED.fetch_add(1, Relaxed);
    }
    aftertrace::init();
    // SAFETY: the handler has the right signature, and only records and counts.
    unsafe { libc::signal(libc::SIGUSR1, handler as *const () as libc::sighandler_t) };
    static NAMED: Barrier = Barrier::new(2);
    let stepper = spawn("stepper", || {
        NAMED.wait();
        (0..).take_while(|_| !DONE.load(Relaxed)).map(step).count() as u64
    });
    NAMED.wait();
    while HANDLED.load(Relaxed) < 500 {
        // SAFETY: the thread has not been joined.
        unsafe { libc::pthread_kill(std::os::unix::thread::JoinHandleExt::as_pthread_t(&stepper), libc::SIGUSR1) };
        std::thread::sleep(Duration::from_micros(20));
    }
    DONE.store(true, Relaxed);
    let steps = stepper.join().unwrap();
    event!("totals", steps, handled = HANDLED.load(Relaxed));
}

fn a_signal_handler_never_breaks_a_record() {
    let sandbox = Sandbox::new();
    sandbox.run_well("interrupted", &[("AFTERTRACE_OUT", "out.aftertrace"), ("AFTERTRACE_WHEN_FULL", "wait")]);
    let mut trace = sandbox.trace("out.aftertrace");
    let totals = trace.records.iter().last().unwrap().fields;
    let (Some(Datum::Uint(steps)), Some(Datum::Uint(handled))) = (totals.get(0), totals.get(1)) else {
        panic!("no totals")
    };
    let reentered = lost(&trace, Some(LossCause::Reentered));

    // Without the handler's records, the steps are whole.
    let all = std::mem::take(&mut trace.records);
    let of_handler = |kind: Kind| kind.site().is_some_and(|site| trace.catalog.site(site).name.ends_with("handler"));
    let own = all.iter().filter(|record| !of_handler(record.kind) && !matches!(record.kind, Kind::Lost { .. }));
    own.for_each(|record| trace.records.push(record));
    assert!(reentered > 0, "no signal came in the middle of a record");
    assert_eq!(all.iter().filter(|record| of_handler(record.kind)).count() as u64 + reentered, 2 * handled);
    assert_eq!(check_steps(&trace).iter().map(|tally| tally.kept).collect::<Vec<_>>(), [steps * STEP_RECORDS]);
}
