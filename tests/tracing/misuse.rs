//! Values that trace or panic, and guards that are dropped out of order, elsewhere or never.

use std::fmt::{self, Debug};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;

use aftertrace::trace::Open;
use tracing::dispatcher::{get_default, with_default};
use tracing::{Dispatch, Span, info, info_span};

use crate::{assert_records, only_of, recorders, recording, story};

struct Runs<F>(F);

impl<F: Fn()> Debug for Runs<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0();
        f.write_str("ran")
    }
}

#[test]
fn a_value_may_trace_while_it_is_printed() {
    let work = || {
        let (span, dispatch) = (info_span!("outer", late = tracing::field::Empty), get_default(Dispatch::clone));
        let _entered = span.enter();
        let traces = Runs(|| {
            assert_eq!(dispatch.current_span().id(), span.id().as_ref());
            span.in_scope(|| aftertrace::event!("inside"));
        });
        info!(name: "e", ?traces);
        drop(info_span!("inner", ?traces));
        span.record("late", tracing::field::debug(&traces));
    };
    #[rustfmt::skip]
    assert_records(work, &[
        "begin outer", "resume outer",
        "event inside in outer", "event e(traces=ran) in outer",
        "event inside in outer", "begin inner(traces=ran) in outer", "end inner",
        "event inside in outer", "update outer(late=ran)",
        "suspend outer", "end outer",
    ]);
}

#[test]
fn a_value_that_panics_leaves_no_record_and_no_harm() {
    let work = || {
        let panics = Runs(|| resume_unwind(Box::new(())));
        let span = info_span!("kept", late = tracing::field::Empty);
        let attempts: [&dyn Fn(); 3] =
            [&|| info_span!("unwound").in_scope(|| info!(?panics)), &|| drop(info_span!("never", ?panics)), &|| {
                _ = span.record("late", tracing::field::debug(&panics))
            }];
        attempts.into_iter().for_each(|attempt| assert!(catch_unwind(AssertUnwindSafe(attempt)).is_err()));
        span.record("late", 1);
    };
    #[rustfmt::skip]
    assert_records(work, &[
        "begin kept", "begin unwound", "resume unwound", "suspend unwound, unwound", "end unwound, unwound",
        "update kept(late=1)", "end kept",
    ]);
}

#[test]
fn guards_may_be_dropped_out_of_order() {
    let work = || {
        let (a, b) = (info_span!("a").entered(), info_span!("b").entered());
        let a = a.exit();
        info!(name: "e", n = 1);
        drop((b, a));
    };
    #[rustfmt::skip]
    assert_records(work, &[
        "begin a", "resume a", "begin b in a", "resume b", "suspend a", "event e(n=1) in b", "suspend b", "end b", "end a",
    ]);
}

#[test]
fn a_span_that_is_entered_twice_is_busy_once() {
    let work = || {
        let span = info_span!("a");
        let (first, second) = (span.enter(), span.enter());
        drop(first);
        info!(name: "e", n = 1);
        drop(second);
    };
    assert_records(work, &["begin a", "resume a", "event e(n=1) in a", "suspend a", "end a"]);
}

#[test]
fn a_forgotten_guard_leaves_the_stack_with_its_span() {
    let work = || {
        let span = info_span!("a");
        std::mem::forget(span.enter());
        drop(span);
        assert!(Span::current().is_none());
        info!(name: "e", n = 1);
    };
    assert_records(work, &["begin a", "resume a", "suspend a", "end a", "event e(n=1)"]);
}

#[test]
fn a_guard_held_across_an_await_does_not_stay_on_the_first_thread() {
    for recorder in recorders() {
        let trace = recording::capture_all(|| {
            with_default(&recorder, || {
                let mut task = pin!(async {
                    let (span, mut polled) = (info_span!("held"), false);
                    let _guard = span.enter();
                    let mut paused = |_: &mut Context<'_>| std::mem::replace(&mut polled, true);
                    std::future::poll_fn(move |cx| if paused(cx) { Poll::Ready(()) } else { Poll::Pending }).await;
                });
                let mut poll = || task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready();
                assert!(!poll());
                thread::scope(|threads| _ = threads.spawn(|| assert!(with_default(&recorder, poll))));
                assert!(Span::current().is_none());
                drop(info_span!("afterwards"));
            });
        });
        let ours = only_of(&trace, &["held", "afterwards"]);
        #[rustfmt::skip]
        assert_eq!(story(&ours), [
            "begin held", "resume held", "end held",
            "begin held", "suspend held", "end held, unknown",
            "begin afterwards", "end afterwards",
        ]);
        let mut open = Open::new();
        ours.records.iter().for_each(|record| drop(open.push(record)));
        assert_eq!((open.spans().len(), open.stacks().count()), (0, 0));
    }
}
