//! Panics, and values whose `Debug` misbehaves.

use std::fmt::{self, Debug, Formatter};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;

use aftertrace::trace::Outcome::{Returned, Unwound};
use aftertrace::{event, scope, traced};

use crate::support::{lines, outcomes, pause, poll_once, run};

/// Unwinds without running the panic hook.
fn fail() -> u8 {
    resume_unwind(Box::new(()))
}

fn fails<T>(body: impl FnOnce() -> T) {
    assert!(catch_unwind(AssertUnwindSafe(body)).is_err());
}

struct Tidy;

impl Drop for Tidy {
    fn drop(&mut self) {
        tidy();
        run(tidy_later());
    }
}

#[traced]
fn tidy() {}

#[traced]
async fn tidy_later() {}

#[traced(ret)]
fn outer() -> u8 {
    let _tidy = Tidy;
    let _scope = scope!("scope");
    inner()
}

#[traced]
fn inner() -> u8 {
    fail()
}

#[test]
fn calls_are_marked_unwound_but_not_those_of_destructors() {
    let expected =
        [("inner", Unwound), ("scope", Unwound), ("tidy", Returned), ("tidy_later", Returned), ("outer", Unwound)];
    assert_eq!(outcomes(|| fails(outer)), expected.map(|(name, outcome)| (name.to_owned(), outcome)));
}

#[traced(args(wait), ret)]
async fn task(wait: bool) -> u8 {
    let _tidy = Tidy;
    if wait {
        pause().await;
    }
    inner()
}

#[test]
fn a_span_ends_unwound_in_any_poll_while_its_future_lives_on() {
    for wait in [false, true] {
        let mut future = pin!(task(wait));
        let ends = outcomes(|| fails(|| while poll_once(future.as_mut()).is_pending() {}));
        let expected = [("inner", Unwound), ("tidy", Returned), ("tidy_later", Returned), ("task", Unwound)];
        assert_eq!(ends, expected.map(|(name, outcome)| (name.to_owned(), outcome)));
    }
}

struct Prints<F>(F);

impl<F: Fn(&mut Formatter<'_>) -> fmt::Result> Debug for Prints<F> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0(f)
    }
}

#[traced(args(before = 1, ?value, after = 2), ret(Debug))]
fn takes<T: Debug>(value: &dyn Debug, result: T) -> T {
    result
}

#[traced(args(?value), ret(Debug))]
async fn takes_later<T: Debug>(value: &dyn Debug, result: T) -> T {
    result
}

#[test]
fn a_debug_that_records_leaves_both_records_whole() {
    let records = Prints(|f: &mut Formatter<'_>| {
        f.write_str("a")?;
        event!("inside", text = ?"b");
        f.write_str("c")
    });
    let expected = [r#"event inside(text="b")"#, "enter takes(before=1, value=ac, after=2)", "exit takes(return=())"];
    assert_eq!(lines(|| takes(&records, ())), expected);
}

#[test]
fn a_debug_that_panics_breaks_no_record() {
    let panics = Prints(|f: &mut Formatter<'_>| write!(f, "half").and_then(|()| write!(f, "{}", fail())));
    let recorded = lines(|| {
        fails(|| takes(&panics, ()));
        fails(|| run(takes_later(&panics, ())));
        fails(|| event!("never", ?panics));
        event!("after", fine = ?1);
    });
    assert_eq!(recorded, ["event after(fine=1)"]);

    let ends = outcomes(|| {
        fails(|| takes(&0, &panics));
        fails(|| run(takes_later(&0, &panics)));
    });
    assert_eq!(ends, [("takes".into(), Unwound), ("takes_later".into(), Unwound)]);
}

struct Recursive;

impl Debug for Recursive {
    #[traced(name = "fmt", args(?self))]
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("R")
    }
}

#[test]
fn a_debug_that_records_itself_comes_to_an_end() {
    let mut recorded = lines(|| assert_eq!(format!("{Recursive:?}"), "R"));
    recorded.retain(|line| line != "exit fmt");
    assert_eq!(recorded, ["enter fmt(self=…)", "enter fmt(self=R)", "enter fmt(self=R)"]);
}
