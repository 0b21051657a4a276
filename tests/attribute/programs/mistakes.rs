// Each marked line must draw an error with these words in it, and no other line may draw one.
use aftertrace::{Value, event, scope, traced};

pub struct Opaque;

#[traced(args, ret)]
pub fn wrong_result(x: u8) -> u8 {
    let _ = x;
    "text" //~ mismatched types
}

#[traced(args, ret)]
pub async fn wrong_result_later(x: u8) -> u8 {
    let _ = x;
    "text" //~ mismatched types
}

#[traced(args)] //~ `?name`
pub fn not_a_value(_fine: u8, _opaque: Opaque) {}

#[traced(
    ret, //~ `ret(Debug)`
)]
pub fn result_is_not_a_value() -> Opaque {
    Opaque
}

#[traced(err)] //~ returns a `Result`
pub async fn not_a_result() -> u8 {
    1
}

#[derive(Value)]
pub struct Holder {
    pub opaque: Opaque, //~ `#[value(Debug)]`
}

pub fn not_debug() {
    event!("name", opaque = ?Opaque); //~ Debug
}

pub fn held_across_an_await() {
    fn spawn(_: impl Future + Send) {}
    let task = async {
        let _scope = scope!("name");
        std::future::ready(()).await;
    };
    spawn(task); //~ cannot be sent between threads
}

#[traced(stuck = "50")] //~ a number and a unit
pub fn no_unit() {}

#[traced(slow = "0.4ns")] //~ at least 1ns
pub async fn too_short() {}
