//! The macros add no lint, and hide none: each `expect` here fails the build if its lint does not fire.
//! Those of clippy are checked when clippy runs.
#![deny(warnings, unfulfilled_lint_expectations, unused_qualifications, unused_results, trivial_numeric_casts)]
#![deny(clippy::pedantic, clippy::allow_attributes, clippy::shadow_unrelated)]
#![forbid(unsafe_code, unreachable_code, unused_braces)]

use std::num::ParseIntError;

use aftertrace::{Value, event, scope, traced};

use crate::support::{pause, run, spans};

#[derive(Value)]
#[value(flags(A = 1u64))]
struct Mask(u64);

#[derive(Value)]
enum Clean {
    One { _quiet: u8 },
    Two(Mask),
}

/// Written out for each way that a body is rewritten, since lints pass over what `macro_rules!` writes.
#[rustfmt::skip]
mod clean {
    use super::{ParseIntError, pause, traced};

    #[traced] pub fn plain(x: u8) -> u8 { x }
    #[traced(args, ret)] pub fn reported(x: u8, _y: u8, (a, _): (u8, u8)) -> u8 { x + a }
    #[traced(args)] pub fn ignores(_x: u8) {}
    #[traced(ret)] pub fn unit() { plain_unit(); }
    #[traced] fn plain_unit() {}
    #[traced(err)] pub fn fallible(text: &str) -> Result<u8, ParseIntError> { text.parse() }
    #[traced(args, ret)] pub async fn later(mut x: u8) -> u8 { pause().await; x += 1; x }
    #[traced] pub async fn later_unit() { pause().await }
    #[traced(args)] pub fn returned(x: u8) -> impl Future<Output = u8> { std::future::ready(x) }
    #[traced(args)] pub fn at_the_end(x: u8) -> impl Future<Output = u8> { let y = x + 1; async move { y } }
    #[traced(ret)] pub fn diverges() -> u8 { unimplemented!() }
    #[traced(ret)] pub async fn diverges_later() -> u8 { pause().await; unimplemented!() }
    #[traced] pub fn with_items() -> u8 { const ONE: u8 = 1; ONE }
}

#[rustfmt::skip]
mod faulty {
    use super::{pause, traced};

    #[traced] #[expect(unused_variables)] pub fn unused(x: u8) {}
    #[traced(ret)] #[expect(unused_variables)] pub fn unused_reported(x: u8) {}
    #[traced] pub async fn unused_later(#[expect(unused_variables)] x: u8) { pause().await; }
    #[traced] #[expect(unused_variables)] pub async fn unused_reference(x: &u8) { pause().await; }
    #[traced(ret)] #[expect(unused_mut)] pub fn needless_mut(mut x: u8) -> u8 { x }
    #[traced(ret)] #[expect(non_snake_case)] pub fn named(X: u8) -> u8 { X }
    #[traced] #[expect(dead_code)] fn dead() {}
    #[traced] #[expect(unused_must_use)] pub async fn forgets() { pause().await; "1".parse::<u8>(); }
    #[traced] #[expect(clippy::needless_return)] pub fn returns() -> u8 { return 1; }
    #[traced(ret)] #[expect(clippy::needless_return)] pub fn returns_reported() -> u8 { return 1; }
    #[traced] #[expect(clippy::let_and_return)] pub async fn binds() -> u8 { pause().await; let x = 1; x }
    #[traced] #[expect(clippy::needless_pass_by_value)] pub fn by_value(x: String) -> usize { x.len() }
    #[traced(ret)] #[expect(clippy::ptr_arg)] pub fn by_vec(x: &Vec<u8>) -> usize { x.len() }
    #[traced] #[expect(clippy::unnecessary_wraps)] pub(super) fn wraps() -> Option<u8> { Some(1) }
    #[traced] #[expect(clippy::unused_async)] pub async fn never_waits() {}
}

#[test]
fn code_under_strict_lints_records() {
    let recorded = spans(|| {
        let _scope = scope!("strict", one = Clean::One { _quiet: 1 });
        event!("strict", two = Clean::Two(Mask(1)));
        let _ = (clean::plain(1), clean::reported(1, 2, (3, 4)), clean::fallible("1"), clean::with_items());
        let _ = (run(clean::later(1)), run(clean::returned(1)), run(clean::at_the_end(1)));
        let _ = (clean::unit, clean::ignores, clean::later_unit, clean::diverges, clean::diverges_later);
        let _ = (faulty::unused, faulty::unused_reported, faulty::unused_later, faulty::unused_reference);
        let _ = (faulty::needless_mut, faulty::named, faulty::forgets, faulty::returns, faulty::returns_reported);
        let _ = (faulty::binds, faulty::by_value, faulty::by_vec, faulty::wraps);
        drop(faulty::never_waits());
    });
    assert_eq!(recorded.len(), 17);
}
