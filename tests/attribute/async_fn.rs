//! An async function is one span, with a stretch on some thread's stack for each poll.

use std::pin::pin;
use std::rc::Rc;

use aftertrace::trace::{Kind, Outcome, SiteKind};
use aftertrace::traced;

use crate::recording::capture;
use crate::support::{lines, outcomes, pause, poll_once, run, sites, spans};

#[traced]
fn work() {}

#[traced(args(id), ret)]
async fn outer(id: u64) -> u64 {
    work();
    inner(id + 1).await
}

#[traced(args(id))]
async fn inner(id: u64) -> u64 {
    pause().await;
    id
}

#[test]
fn each_poll_is_recorded_with_the_calls_inside_it() {
    let expected = [
        "begin outer(id=1)",
        "resume outer",
        "enter work",
        "exit work",
        "begin inner(id=2)",
        "resume inner",
        "suspend inner",
        "suspend outer",
        "resume outer",
        "resume inner",
        "suspend inner",
        "end inner",
        "suspend outer",
        "end outer(return=2)",
    ];
    assert_eq!(lines(|| assert_eq!(run(outer(1)), 2)), expected);
    assert_eq!(sites(|| assert_eq!(run(inner(1)), 1))[0].kind, SiteKind::Async);
}

#[test]
fn a_span_is_the_child_of_the_one_that_first_polls_it() {
    let trace = capture(|| assert_eq!(run(outer(1)), 2));
    let begins = trace.records.iter().filter_map(|record| match record.kind {
        Kind::Begin { span, parent, .. } => Some((span, parent)),
        _ => None,
    });
    let [(outer, None), (_, parent)] = begins.collect::<Vec<_>>()[..] else { panic!("{:?}", trace.lines()) };
    assert_eq!(parent, Some(outer));
}

#[test]
fn a_future_that_is_never_polled_records_nothing() {
    assert_eq!(lines(|| drop(outer(1))), [""; 0]);
}

#[test]
fn a_dropped_future_is_cancelled_from_the_inside_out() {
    let ends = outcomes(|| assert!(poll_once(pin!(outer(1))).is_pending()));
    assert_eq!(ends[1..], [("inner".into(), Outcome::Cancelled), ("outer".into(), Outcome::Cancelled)]);
}

#[test]
fn a_future_moves_between_threads() {
    let mut future = Box::pin(inner(1));
    let here = lines(|| assert!(poll_once(future.as_mut()).is_pending()));
    let there = std::thread::spawn(|| lines(|| assert_eq!(run(future), 1))).join().unwrap();
    assert_eq!(here, ["begin inner(id=1)", "resume inner", "suspend inner"]);
    assert_eq!(there[there.len() - 3..], ["resume inner", "suspend inner", "end inner"]);
}

#[traced(args(count = run(inner(5))))]
async fn polls_in_its_arguments() {}

#[test]
fn a_future_polled_by_an_argument_keeps_its_own_span() {
    let ends = outcomes(|| run(polls_in_its_arguments()));
    assert_eq!(ends, [("inner".into(), Outcome::Returned), ("polls_in_its_arguments".into(), Outcome::Returned)]);
}

#[traced(args(cell, local = Rc::new(1)), ret)]
async fn not_sync(cell: std::cell::Cell<u8>) -> u8 {
    pause().await;
    cell.get()
}

#[test]
fn arguments_do_not_take_send_away() {
    let future = not_sync(4.into());
    assert_eq!(std::thread::spawn(|| run(future)).join().unwrap(), 4);
}

trait Fetch {
    async fn declared_async(&self, key: &str) -> &str;
    fn declared_send(&mut self, key: impl Into<u8> + Send) -> impl Future<Output = &str> + Send;
}

#[traced(ret)]
impl Fetch for String {
    async fn declared_async(&self, key: &str) -> &str {
        self.trim_start_matches(key)
    }

    async fn declared_send(&mut self, key: impl Into<u8> + Send) -> &str {
        self.push(key.into().into());
        self
    }
}

#[test]
fn a_method_still_matches_its_trait() {
    let mut text = String::from("ab");
    let recorded = spans(|| {
        run(text.declared_async("a"));
        run(text.declared_send(b'c'));
    });
    assert!(recorded[1].ends_with(r#"declared_async(return="b")"#), "{recorded:?}");
    assert!(recorded[3].ends_with(r#"declared_send(return="abc")"#), "{recorded:?}");
}

#[traced(args, ret)]
async fn countdown(from: u8) -> u8 {
    if from == 0 { 0 } else { Box::pin(countdown(from - 1)).await + 1 }
}

#[test]
fn a_function_may_await_itself() {
    fn call(function: impl AsyncFn(u8) -> u8) -> u8 {
        run(function(1))
    }
    let expected =
        ["begin countdown(from=1)", "begin countdown(from=0)", "end countdown(return=0)", "end countdown(return=1)"];
    assert_eq!(spans(|| assert_eq!(call(countdown), 1)), expected);
}

#[traced(args, ret)]
#[tokio::main(flavor = "current_thread")]
async fn above_main(id: u8) -> u8 {
    tokio::select! { () = tokio::task::yield_now() => id, () = std::future::pending() => 0 }
}

#[tokio::main(flavor = "current_thread")]
#[traced(args, ret)]
async fn below_main(id: u8) -> u8 {
    id
}

#[test]
fn another_attribute_macro_goes_on_either_side() {
    assert_eq!(spans(|| assert_eq!(below_main(2), 2)), ["enter below_main(id=2)", "exit below_main(return=2)"]);
    assert_eq!(spans(|| assert_eq!(above_main(1), 1)), ["begin above_main(id=1)", "end above_main(return=1)"]);
}
