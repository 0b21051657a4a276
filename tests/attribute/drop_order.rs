//! Parameters are dropped in the same order, and at the same points, with the attribute as without.

use std::cell::RefCell;
use std::pin::Pin;

use aftertrace::traced;

use crate::support::{lines, pause, poll_once, run};

thread_local!(static LOG: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) });

#[derive(aftertrace::Value)]
pub struct Noisy(&'static str);

impl Drop for Noisy {
    fn drop(&mut self) {
        LOG.with_borrow_mut(|log| log.push(self.0));
    }
}

pub struct Subject {
    _first: Noisy,
    second: Noisy,
}

/// A module of the same functions, with `$attribute` on each.
macro_rules! functions {
    ($module:ident, #[$attribute:meta]) => {
        pub mod $module {
            use super::*;

            functions!(@one #[$attribute] plain [] {} u8, |result| result);
            functions!(@one #[$attribute] later [async] { pause().await } u8, |result| result);
            functions!(@one #[$attribute] returned [] {} impl Future<Output = u8>, std::future::ready);
        }
    };
    (@one #[$attribute:meta] $name:ident [$($async:tt)?] { $($wait:tt)* } $returned:ty, $finish:expr) => {
        pub struct $name(pub Subject);

        impl $name {
            #[$attribute]
            pub $($async)? fn call(
                self,
                _unused: Noisy,
                _: Noisy,
                (_left, _): (Noisy, Noisy),
                maybe_moved: Noisy,
                ref _by_ref: Noisy,
                used: Noisy,
                moves: bool,
            ) -> $returned {
                let _local = Noisy("local");
                $($wait)*;
                if moves {
                    drop((used, self.0.second));
                    drop(maybe_moved);
                }
                ($finish)(Noisy("temporary").0.len() as u8)
            }
        }
    };
}

#[allow(non_camel_case_types, redundant_semicolons, clippy::too_many_arguments, clippy::toplevel_ref_arg)]
mod variants {
    use super::*;

    functions!(untraced, #[inline]);
    // A second attribute macro, which makes an async function keep its keyword.
    functions!(stacked, #[cfg_attr(test, traced(args), traced(skip))]);
    functions!(guarded, #[traced]);
    functions!(reported, #[traced(args, ret)]);
}

/// The drops of one call, which `$finish` is given.
macro_rules! drops {
    ($module:ident::$name:ident, $moves:expr, $finish:expr) => {{
        lines(|| {
            let subject = variants::$module::$name(Subject { _first: Noisy("self.0"), second: Noisy("self.1") });
            let [a, b, c, d, e, f, g] = ["unused", "_", "left", "right", "maybe", "ref", "used"].map(Noisy);
            let result = subject.call(a, b, (c, d), e, f, g, $moves);
            drop(Noisy("called"));
            $finish(result);
        });
        LOG.take()
    }};
}

macro_rules! assert_same_drops {
    ($name:ident, $finish:expr) => {
        for moves in [false, true] {
            let expected = drops!(untraced::$name, moves, $finish);
            assert!(expected.len() >= 10);
            assert_eq!(drops!(stacked::$name, moves, $finish), expected);
            assert_eq!(drops!(guarded::$name, moves, $finish), expected);
            assert_eq!(drops!(reported::$name, moves, $finish), expected);
        }
    };
}

fn cancel(future: impl Future) {
    let mut future: Pin<Box<_>> = Box::pin(future);
    assert!(poll_once(future.as_mut()).is_pending());
}

#[test]
fn in_a_plain_function() {
    assert_same_drops!(plain, std::hint::black_box);
}

#[test]
fn in_a_function_that_returns_a_future() {
    assert_same_drops!(returned, run);
}

#[test]
fn in_a_future_that_completes() {
    assert_same_drops!(later, run);
}

#[test]
fn in_a_future_that_is_cancelled() {
    assert_same_drops!(later, cancel);
}

#[test]
fn in_a_future_that_is_never_polled() {
    assert_same_drops!(later, drop);
}

/// Only a function that calls itself runs without a closure, and so drops its parameters after its exit is recorded.
#[test]
fn a_function_that_only_mentions_its_name_is_recorded_like_any_other() {
    struct Text(&'static str);
    impl Drop for Text {
        fn drop(&mut self) {
            aftertrace::event!("dropped");
        }
    }
    #[traced(ret, name = "f")]
    fn size(text: Text) -> usize {
        text.0.len()
    }
    #[traced(ret, name = "f")]
    fn len(text: Text) -> usize {
        let len = text.0.len();
        len.min(str::len(text.0))
    }
    assert_eq!(lines(|| _ = len(Text("ab"))), lines(|| _ = size(Text("ab"))));
}
