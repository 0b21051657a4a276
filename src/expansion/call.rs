//! Calls, scopes and events with values.
//!
//! A function that holds the encoder's buffer is never inlined: a recursive traced function would otherwise take
//! 2 KiB more stack at each level.

use super::fields::{FieldList, Report, report};
use super::inference::TypeOf;
use crate::capture::{self, Active, Call, Mode, Scope};

/// Records the entry of a call with its arguments.
#[inline(never)]
pub fn enter<M: Mode>(site: Active, arguments: impl FieldList) -> Call<M> {
    arguments.encoded(|words| Call::enter_with(site, words))
}

/// Records the start of a scope.
#[inline(never)]
pub fn enter_scope(site: Active, fields: impl FieldList) -> Scope {
    fields.encoded(|words| Scope::enter(site, words))
}

/// Records an event.
#[inline(never)]
pub fn record_event(site: Active, fields: impl FieldList) {
    fields.encoded(|words| capture::event(site, words));
}

/// Runs a function's body and records its result with the exit. The body records the entry, and stores the guard.
#[inline(always)]
pub fn call_and_report<M: Mode, X: Report<R>, R>(_: TypeOf<R>, body: impl FnOnce(&mut Call<M>) -> R) -> R {
    let mut call = Call::NONE;
    let result = body(&mut call);
    exit_and_report::<M, X, R>(call, result)
}

/// Records the exit of a call with its result.
#[inline(always)]
pub fn exit_and_report<M: Mode, X: Report<R>, R>(call: Call<M>, result: R) -> R {
    if call.is_recording() && X::applies(&result) {
        report::<R, X>(&result, |words| call.exit_with(words));
    }
    result
}

/// Makes a closure `FnOnce`, so that it can return what it borrows mutably.
#[inline(always)]
pub fn call_once<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// Is called under `if false`, so that compiled-out fields are still type-checked and count as used. It diverges so that
/// an async function's future does not store the variables that the fields borrow.
pub fn compiled_out(_: impl FieldList) -> ! {
    unreachable!("only called in `if false`")
}

/// Compiles only if `X` can record a result of type `R`.
pub const fn check_report<X: Report<R>, R>() {}

/// Compiles only if every field can be recorded.
pub fn check_fields(_: impl FieldList) {}
