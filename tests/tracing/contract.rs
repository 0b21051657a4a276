//! What `tracing` promises its users.

use std::error::Error;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::{fmt, io};

use aftertrace::trace::{Level, SiteKind};
use aftertrace::traced;
use tracing::{Instrument, Span, field, info, info_span};

use crate::{assert_records, recorders, recording};

#[test]
fn parents_are_contextual_explicit_or_none() {
    let work = || {
        let other = info_span!("other");
        let _outer = info_span!("outer").entered();
        drop((info_span!("child"), info_span!(parent: &other, "adopted"), info_span!(parent: None, "root")));
        info!(name: "here", n = 1);
        info!(name: "there", parent: &other, n = 2);
        info!(name: "nowhere", parent: None, n = 3);
    };
    #[rustfmt::skip]
    assert_records(work, &[
        "begin other", "begin outer", "resume outer",
        "begin child in outer", "begin adopted in other", "begin root", "end child", "end adopted", "end root",
        "event here(n=1) in outer", "event there(n=2) in other", "event nowhere(n=3)",
        "suspend outer", "end outer", "end other",
    ]);
}

#[test]
fn a_span_closes_with_its_last_handle_and_child() {
    let work = || {
        let parent = info_span!("parent");
        let (copy, child) = (parent.in_scope(Span::current), info_span!(parent: &parent, "child"));
        assert_eq!((copy.id(), copy.metadata().map(|meta| meta.name())), (parent.id(), Some("parent")));
        assert!(Span::current().is_none());
        drop((parent, copy));
        aftertrace::event!("dropped");
        drop(child);
    };
    #[rustfmt::skip]
    assert_records(work, &[
        "begin parent", "resume parent", "suspend parent", "begin child in parent",
        "event dropped", "end child", "end parent",
    ]);
}

#[test]
fn a_long_chain_closes_without_recursion() {
    let trace = recording::capture(|| {
        tracing::subscriber::with_default(aftertrace::subscriber(), || {
            let _ = (0..5000).fold(Span::none(), |parent, _| info_span!(parent: &parent, "link"));
        });
    });
    assert_eq!(trace.lines().iter().filter(|line| *line == "end link").count(), 5000);
}

#[test]
fn later_values_and_causes_are_recorded() {
    let work = || {
        let (cause, span) = (info_span!("cause"), info_span!("job", id = 1, status = field::Empty));
        span.record("status", "done").record("unknown", 1).record("status", field::Empty).follows_from(&cause);
    };
    #[rustfmt::skip]
    assert_records(work, &[
        "begin cause", "begin job(id=1)", "update job(status=\"done\")", "follows job from cause", "end job", "end cause",
    ]);
}

#[test]
fn fields_keep_their_types() {
    let work = || {
        info!(name: "numbers", a = -1, b = u64::MAX, c = i128::MIN, d = u128::MAX, e = 0.5, f = true);
        info!(name: "texts", s = "a\"b", b = &b"\x00z"[..], debug = ?Some("x"), display = %"y", "{} left", 3);
    };
    let numbers = format!("event numbers(a=-1, b={}, c={}, d={}, e=0.5, f=true)", u64::MAX, i128::MIN, u128::MAX);
    assert_records(
        work,
        &[&numbers, r#"event texts(message=3 left, s="a\"b", b=b"\x00z", debug=Some("x"), display=y)"#],
    );
}

#[derive(Debug)]
struct Failure(Option<io::Error>);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("failed")
    }
}

impl Error for Failure {
    /// An error with no cause is its own source.
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.0.as_ref().map_or(self, |cause| cause))
    }
}

#[test]
fn errors_come_with_their_sources() {
    let report = |failure: Failure| info!(name: "e", error = &failure as &dyn Error);
    assert_records(|| report(Failure(Some(io::Error::other("disk full")))), &["event e(error=failed: disk full)"]);
    assert_records(|| report(Failure(None)), &[&format!("event e(error={}…)", "failed: ".repeat(128))]);
}

#[test]
fn an_unnamed_event_is_named_by_its_target_and_keeps_its_place() {
    for recorder in recorders() {
        let (warn, line) = (|| tracing::warn!(target: "shop::cart", "empty"), line!());
        let trace = recording::capture(|| tracing::dispatcher::with_default(&recorder, warn));
        assert_eq!(trace.lines(), ["event shop::cart(message=empty)"]);
        let site = trace.catalog.site(trace.records.iter().next().unwrap().kind.site().unwrap());
        assert_eq!((site.kind, site.level, &*site.file, site.line), (SiteKind::Event, Level::Warn, file!(), line));
    }
}

#[traced(name = "task")]
async fn task() {
    let mut polled = false;
    let pause =
        std::future::poll_fn(|_| if std::mem::replace(&mut polled, true) { Poll::Ready(()) } else { Poll::Pending });
    pause.instrument(info_span!("inner")).await;
}

#[test]
fn traced_futures_and_spans_nest_in_each_other() {
    let work = || {
        let mut future = pin!(info_span!("outer").in_scope(|| task().in_current_span()));
        while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
    };
    // `Instrumented` enters its span once more, to drop the future.
    #[rustfmt::skip]
    assert_records(work, &[
        "begin outer", "resume outer", "suspend outer",
        "resume outer", "begin task in outer", "resume task", "begin inner in task",
        "resume inner", "suspend inner", "suspend task", "suspend outer",
        "resume outer", "resume task", "resume inner", "suspend inner",
        "resume inner", "suspend inner", "end inner", "suspend task", "end task", "suspend outer",
        "resume outer", "suspend outer", "end outer",
    ]);
}
