//! Every kind of function compiles, records, and behaves as without the attribute.

use std::convert::Infallible;
use std::fmt::Debug;
use std::panic::Location;
use std::pin::pin;

use aftertrace::traced;

use crate::support::{lines, poll_once, run, spans};

#[traced(args(pointer), ret)]
unsafe fn read(pointer: *const u8) -> u8 {
    // SAFETY: the caller's promise.
    unsafe { *pointer }
}

#[traced(args, ret)]
extern "C" fn double(number: i32) -> i32 {
    number * 2
}

#[test]
fn unsafe_and_foreign_functions_record() {
    let byte = 7;
    // SAFETY: `byte` is alive.
    let recorded = lines(|| assert_eq!(double(unsafe { read(&byte) }.into()), 14));
    let entry = format!("enter read(pointer={:p})", &byte);
    assert_eq!(recorded, [&entry, "exit read(return=7)", "enter double(number=7)", "exit double(return=14)"]);
}

struct Point {
    x: u8,
    y: u8,
}

macro_rules! both {
    ($plain:ident, $later:ident, $options:tt, $($rest:tt)*) => {
        #[traced $options]
        fn $plain $($rest)*
        #[traced $options]
        async fn $later $($rest)*
    };
}

both!(pick, pick_later, (args(?items, n = N), ret(Debug)),
    <'a, T: Debug, const N: usize>(items: &'a [T; N], _other: &str, choose: impl Fn(usize) -> usize) -> &'a T {
        &items[choose(N)]
    }
);

both!(patterns, patterns_later, (args, ret), (Point { x, y: mut z }: Point, &[a, ..]: &[u8; 2], all @ (_, _): (u8, u8)) -> u8 {
    #![allow(unused_variables)]
    let unused = 0;
    z += x + a + all.1;
    z
});

#[test]
fn generics_lifetimes_patterns_and_inner_attributes_work() {
    let recorded = spans(|| {
        pick(&['a', 'b'], "", |n| n - 1);
        run(pick_later(&[1.5], "", |_| 0));
        patterns(Point { x: 1, y: 2 }, &[3, 0], (4, 5));
        run(patterns_later(Point { x: 1, y: 2 }, &[3, 0], (4, 5)));
    });
    let expected = [
        "enter pick(items=['a', 'b'], n=2)",
        "exit pick(return='b')",
        "begin pick_later(items=[1.5], n=1)",
        "end pick_later(return=1.5)",
        "enter patterns(x=1, z=2, a=3, all=(4, 5))",
        "exit patterns(return=11)",
        "begin patterns_later(x=1, z=2, a=3, all=(4, 5))",
        "end patterns_later(return=11)",
    ];
    assert_eq!(recorded, expected);
}

/// The variable that the macro names and the one that its caller names are different, and alike in spelling.
macro_rules! method {
    ($name:ident, $theirs:ident: $type:ty, $level:literal, $body:block) => {
        impl Point {
            #[traced(args(call, theirs = $theirs), ret, level = $level)]
            fn $name(&self, call: $type, $theirs: $type) -> $type {
                self.x + call + $body
            }
        }
    };
}

method!(sum, call: u8, "warn", { call * 10 });

#[test]
fn hygiene_holds_in_macro_rules() {
    let recorded = lines(|| assert_eq!(Point { x: 1, y: 0 }.sum(2, 3), 33));
    assert_eq!(recorded, ["enter Point::sum(call=2, theirs=3)", "exit Point::sum(return=33)"]);
}

trait Greet {
    #[traced(ret)]
    fn greet(&self) -> u8 {
        1
    }

    #[traced]
    async fn greet_later(&self) {}
}

impl Greet for Point {}

#[test]
fn default_methods_record() {
    let point = Point { x: 0, y: 0 };
    let expected =
        ["enter Greet::greet", "exit Greet::greet(return=1)", "begin Greet::greet_later", "end Greet::greet_later"];
    let recorded = spans(|| {
        point.greet();
        run(point.greet_later());
    });
    assert_eq!(recorded, expected);
}

#[traced]
#[track_caller]
fn caller() -> u32 {
    Location::caller().line()
}

#[traced(args(x))]
#[track_caller]
fn caller_later(x: u8) -> impl Future<Output = u32> {
    std::future::ready(Location::caller().line())
}

#[test]
fn track_caller_reports_the_same_line() {
    let recorded = spans(|| {
        assert_eq!(caller(), line!());
        assert_eq!(run(caller_later(1)), line!());
    });
    assert_eq!(recorded, ["enter caller", "exit caller", "begin caller_later(x=1)", "end caller_later"]);
}

#[traced(args(code))]
fn never_returns(code: u8, look: &dyn Fn()) -> ! {
    look();
    std::panic::resume_unwind(Box::new(code))
}

#[traced]
async fn serve() -> ! {
    loop {
        std::future::pending::<()>().await;
    }
}

#[traced]
async fn serve_infallibly() -> Infallible {
    serve().await
}

#[test]
fn a_function_that_never_returns_stays_open() {
    let mut server = pin!(serve_infallibly());
    let recorded = spans(|| assert!(poll_once(server.as_mut()).is_pending()));
    assert_eq!(recorded, ["begin serve_infallibly", "begin serve"]);

    let recorded = lines(|| drop(std::panic::catch_unwind(|| never_returns(3, &|| aftertrace::event!("inside")))));
    assert_eq!(recorded[..2], ["enter never_returns(code=3)", "event inside"]);
}

#[test]
fn the_users_own_names_do_not_capture_the_expansion() {
    #[expect(dead_code, reason = "these are only here to be in the way")]
    mod crowded {
        mod core {}
        mod aftertrace {}
        struct Some;
        struct None;
        struct Option;
        trait Future {}

        #[::aftertrace::traced(args, ret)]
        pub async fn here(active: u8, value: u8) -> u8 {
            ::aftertrace::event!("event", active);
            value
        }
    }
    let expected = ["event event(active=1)", "(return=2)"];
    let recorded = spans(|| assert_eq!(run(crowded::here(1, 2)), 2));
    assert!(recorded[1] == expected[0] && recorded[2].ends_with(expected[1]), "{recorded:?}");
}
