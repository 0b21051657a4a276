use aftertrace::traced;

#[traced]
const fn constant() {}

#[traced(ret)]
#[track_caller]
fn located() {}

#[traced(ret)]
fn endless() -> ! {
    loop {}
}

#[traced]
struct NotAFunction;

#[traced(name = "all")]
impl NotAFunction {}

#[traced(args(id))]
mod block {}

fn main() {
    // The items are still there, so these add no error.
    let _ = (constant, located, endless, NotAFunction);
}
