//! Calls, scopes and events with values.
//!
//! A function that holds the encoder's buffer is never inlined: a recursive traced function would otherwise take
//! 2 KiB more stack at each level.

use super::direct::Direct;
use super::fields::{FieldList, Report, report};
use super::inference::TypeOf;
use crate::capture::{self, Active, COMPILES_IN_CALLER, Call, Entered, Mode, Scope};

/// Records the entry of a call with its arguments.
#[inline(always)]
pub fn enter<M: Mode>(site: Active, arguments: impl FieldList) -> Call<M> {
    #[inline(never)]
    fn directly<M: Mode>(site: u32, arguments: impl FieldList) -> Entered {
        match Direct::of(&arguments).and_then(|values| Entered::try_with(site, M::TIMED, &values)) {
            Some(entered) => entered,
            None => encoded::<M>(site, arguments),
        }
    }
    #[inline(never)]
    fn encoded<M: Mode>(site: u32, arguments: impl FieldList) -> Entered {
        arguments.encoded(|words| Entered::with(site, M::TIMED, words))
    }
    Call::of(
        site,
        if COMPILES_IN_CALLER { directly::<M>(site.id, arguments) } else { encoded::<M>(site.id, arguments) },
    )
}

/// Records the start of a scope.
#[inline(always)]
pub fn enter_scope<L: FieldList>(site: Active, fields: L) -> Scope {
    Scope::of(if L::LEN == 0 { Call::enter(site) } else { enter(site, fields) })
}

/// Records an event.
#[inline(always)]
pub fn record_event(site: Active, fields: impl FieldList) {
    #[inline(never)]
    fn directly(site: u32, fields: impl FieldList) {
        if Direct::of(&fields).and_then(|values| capture::try_event(site, &values)).is_none() {
            encoded(site, fields);
        }
    }
    #[inline(never)]
    fn encoded(site: u32, fields: impl FieldList) {
        fields.encoded(|words| capture::event(site, words));
    }
    if COMPILES_IN_CALLER { directly(site.id, fields) } else { encoded(site.id, fields) }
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
