//! Dumps while the program goes on: slow and stuck calls, caught panics, and `dump`.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use aftertrace::trace::{Cause, Ending};
use aftertrace::traced;

use crate::subjects::{Named, Sandbox, named, read, say_ready, stay};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![overruns, gets_stuck, storms, asks_for_dumps];
pub const TESTS: &[Named] = named![
    a_slow_call_or_span_is_dumped_even_just_before_exit,
    a_stuck_call_and_a_stuck_span_are_each_dumped_once,
    a_storm_gives_a_few_dumps_and_a_count_and_leaves_room_for_the_crash,
    requested_dumps_stay_under_the_cap_and_spare_a_crash,
];

#[traced(args(ms), slow = "20ms")]
fn nap(ms: u64) {
    std::thread::sleep(Duration::from_millis(ms));
}

#[traced(slow = "20ms")]
async fn fetch() {
    let mut polled = false;
    std::future::poll_fn(|_| if std::mem::replace(&mut polled, true) { Poll::Ready(()) } else { Poll::Pending }).await;
}

#[traced(slow = "1h", stuck = "1h")]
fn patient(work: impl FnOnce()) {
    work();
}

fn poll(future: std::pin::Pin<&mut impl Future>) {
    let _ = future.poll(&mut Context::from_waker(Waker::noop()));
}

fn overruns() {
    aftertrace::init();
    patient(|| {
        if variable("WHAT") == "nap" {
            return nap(40);
        }
        let mut future = pin!(fetch());
        poll(future.as_mut());
        std::thread::sleep(Duration::from_millis(40));
        poll(future);
    });
}

fn a_slow_call_or_span_is_dumped_even_just_before_exit() {
    for what in ["nap", "fetch"] {
        let sandbox = Sandbox::new();
        sandbox.run_well("overruns", &[("WHAT", what)]);
        let ending = &json(&sandbox, "why")["ending"];
        assert_eq!(kinds(&sandbox), ["slow.1"]);
        assert!(ending["name"].as_str().unwrap().ends_with(what) && ending["duration_ns"].as_u64() > Some(30_000_000));
    }
}

fn gets_stuck() {
    #[traced(args(order), stuck = "50ms")]
    fn blocked(order: u64) {
        // Its entry is overwritten many times over.
        count(0..20_000);
        stay();
    }
    #[traced(stuck = "50ms")]
    async fn forgotten() {
        std::future::pending::<()>().await;
    }
    aftertrace::init();
    let future = pin!(forgotten());
    poll(future);
    say_ready();
    patient(|| blocked(7));
}

fn a_stuck_call_and_a_stuck_span_are_each_dumped_once() {
    let sandbox = Sandbox::new();
    let _stuck = sandbox.start("gets_stuck", &[("AFTERTRACE_MEMORY", "256KiB")]);
    eventually("both are dumped", || kinds(&sandbox) == ["stuck.1", "stuck.2"]);
    // Time for several more looks, none of which may find anything new.
    std::thread::sleep(Duration::from_millis(500));
    let reports = sandbox.files("dumps").into_iter().map(|dump| json(&sandbox, &format!("why {}", dump.display())));
    let mut reports: Vec<_> = reports.map(|why| (why["ending"]["name"].as_str().unwrap().to_owned(), why)).collect();
    reports.sort_by(|a, b| a.0.cmp(&b.0));
    let [(call, why), (span, _)] = &reports[..] else { panic!("{:?}", kinds(&sandbox)) };
    assert!(call.ends_with("blocked") && span.ends_with("forgotten"));
    assert_eq!(calls(why, "main"), [r#"blocked {"order":7}"#, "patient {}"]);
    assert!(why["ending"]["duration_ns"].as_u64() > Some(50_000_000));
}

fn storms() {
    std::panic::set_hook(Box::new(|_| ()));
    aftertrace::init();
    for n in 0..20 {
        nap(25);
        std::panic::catch_unwind(|| panic!("number {n}")).unwrap_err();
    }
    panic!("the last");
}

fn a_storm_gives_a_few_dumps_and_a_count_and_leaves_room_for_the_crash() {
    let sandbox = Sandbox::new();
    assert_eq!(status(&sandbox.run("storms", &[])), 101);
    let [caught, slow, fatal] =
        ["caught", "slow", "panic"].map(|kind| kinds(&sandbox).iter().filter(|it| it.starts_with(kind)).count() as u64);
    assert!((1..=3).contains(&caught) && (1..=3).contains(&slow) && fatal == 1, "{:?}", kinds(&sandbox));
    let ending = &json(&sandbox, "why")["ending"];
    assert_eq!(
        (ending["message"].as_str(), ending["suppressed"].as_u64()),
        (Some("the last"), Some(40 - caught - slow))
    );
}

fn asks_for_dumps() {
    assert_eq!(aftertrace::dump("too early"), Ok(None));
    aftertrace::init();
    count(0..1000);
    for n in 1..=10 {
        let path = aftertrace::dump(&format!("reason {n}")).unwrap().unwrap();
        assert!(has_numbers(&read(&path), 0..1000));
    }
}

fn requested_dumps_stay_under_the_cap_and_spare_a_crash() {
    let sandbox = Sandbox::new();
    sandbox.run("ends", &[("HOW", "fault")]);
    let cap = sandbox.files("dumps")[0].metadata().unwrap().len() + 100_000;
    sandbox.run_well("asks_for_dumps", &[("AFTERTRACE_DISK", &cap.to_string())]);
    let dumps = sandbox.files("dumps");
    assert!(dumps.iter().map(|dump| dump.metadata().unwrap().len()).sum::<u64>() <= cap);
    let endings: Vec<Ending> = dumps.iter().map(|dump| read(dump).catalog.ending).collect();
    let has = |reason: &str| endings.iter().any(|it| it.cause == Cause::Requested && it.message == reason);
    assert!(has("reason 10") && !has("reason 1") && kinds(&sandbox).contains(&"crash".into()), "{endings:?}");
}
