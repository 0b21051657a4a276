//! What a program writes to be recorded: `#[traced]`, `scope!`, `event!` and `Value`.
#![cfg(not(aftertrace_off))]

#[path = "../support/recording.rs"]
mod recording;
#[path = "../support/traces.rs"]
mod traces;

mod arguments;
mod async_fn;
mod blocks;
mod compiler;
mod derive;
mod differential;
mod drop_order;
mod filtered_out;
mod limits;
mod lints;
mod options;
mod other_attributes;
mod out_of_order;
mod points;
mod results;
mod returned_futures;
mod signatures;
mod support;
mod toolchain;
mod unwinding;
mod values;
