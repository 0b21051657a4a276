// Prints one line for each way to call each function, with the order in which its values were dropped.
use std::future::{Future, poll_fn, ready};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::task::{Context, Poll, Waker};

#[derive(aftertrace::Value)]
struct Loud(&'static str);

impl Drop for Loud {
    fn drop(&mut self) { print!(" {}", self.0); }
}

struct Unit;

impl Drop for Unit {
    fn drop(&mut self) { print!(" unit"); }
}

struct Pair(Loud, Loud, &'static str);

fn pair() -> Pair { Pair(Loud("first"), Loud("second"), "") }

async fn pause() {
    let mut paused = false;
    poll_fn(|_| if std::mem::replace(&mut paused, true) { Poll::Ready(()) } else { Poll::Pending }).await
}

#[traced(args, ret)]
fn plain(a: Loud, _: Loud, (b, _): (Loud, Loud), ref c: Loud, Unit: Unit, leave: u8) -> usize {
    let _local = Loud("local");
    match leave {
        0 => return Loud("early").0.len(),
        1 => resume_unwind(Box::new(())),
        2 => drop(a),
        _ => {}
    }
    Loud("temporary").0.len()
}

#[traced(ret)]
fn recursive(a: Loud, _: Loud, again: bool) -> usize {
    let _local = Loud("local");
    if again { drop(recursive(Loud("inner"), Loud("inner _"), false)); }
    Loud("temporary").0.len()
}

#[traced(args, ret)]
async fn later(a: Loud, _: Loud, (b, _): (Loud, Loud), mut c: Loud, Unit: Unit, _d: Loud) -> usize {
    let _local = Loud("local");
    c = Loud("assigned");
    pause().await;
    drop(b);
    Loud("temporary").0.len()
}

// It keeps its `async` keyword.
#[traced(args, ret)]
#[must_use]
async fn kept(a: Loud, _: Loud, [_, b, ..]: [Loud; 3], _c: Loud) -> usize {
    let _local = Loud("local");
    pause().await;
    drop(a);
    Loud("temporary").0.len()
}

#[traced(args, ret)]
fn returned(a: Loud, _: Loud, b: Loud) -> impl Future<Output = Loud> {
    let _local = Loud("local");
    ready(b)
}

#[traced(args, ret)]
fn ends_in_async(a: Loud, _: Loud, b: Loud) -> impl Future<Output = usize> {
    let _local = Loud("local");
    async move { pause().await; drop(b); 1 }
}

impl Pair {
    #[traced(args)]
    async fn partly_moved(self, a: Loud) { pause().await; drop(self.1); }
    #[traced(args)]
    async fn unused(self, _a: Loud) { pause().await; }
    #[traced(args)]
    async fn assigned(mut self, _a: Loud) { let _local = Loud("local"); self.2 = &"text"; pause().await; }
    #[traced(args, ret)]
    fn reported(self, _a: Loud) -> Loud { self.1 }
    // It has its own name in its body, but is not recursive.
    #[traced(ret)]
    fn len(self, _a: Loud) -> usize { let _local = Loud("local"); Loud("temporary").0.len() }
}

fn case<T>(name: &str, call: impl FnOnce() -> T) {
    print!("{name}:");
    drop(catch_unwind(AssertUnwindSafe(call)));
    println!();
}

/// Drops the future unpolled, while it waits, and after it has ended.
fn cases<F: Future>(name: &str, call: impl Fn() -> F) {
    for polls in 0..3 {
        case(&format!("{name} {polls}"), || {
            let mut future = Box::pin(call());
            print!(" (called)");
            let _ = (0..polls).any(|_| future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready());
            print!(" (polled)");
        });
    }
}

fn main() {
    aftertrace::init();
    for leave in 0..4 {
        case(&format!("plain {leave}"), || plain(Loud("a"), Loud("_"), (Loud("b"), Loud("rest")), Loud("c"), Unit, leave));
    }
    case("recursive", || recursive(Loud("a"), Loud("_"), true));
    case("reported", || pair().reported(Loud("a")));
    case("len", || pair().len(Loud("a")));
    cases("later", || later(Loud("a"), Loud("_"), (Loud("b"), Loud("rest")), Loud("c"), Unit, Loud("d")));
    cases("kept", || kept(Loud("a"), Loud("_"), ["0", "b", "2"].map(Loud), Loud("c")));
    cases("returned", || returned(Loud("a"), Loud("_"), Loud("b")));
    cases("ends_in_async", || ends_in_async(Loud("a"), Loud("_"), Loud("b")));
    cases("partly_moved", || pair().partly_moved(Loud("a")));
    cases("unused", || pair().unused(Loud("a")));
    cases("assigned", || pair().assigned(Loud("a")));
}
