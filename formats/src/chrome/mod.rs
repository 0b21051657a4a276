//! Chrome's trace event JSON, for writing.
//!
//! A file is an array with one event on each line. `ts` counts microseconds, with three decimals:
//!
//! ```text
//! [
//! {"ph":"M","pid":42,"name":"process_name","args":{"name":"shop"}},
//! {"ph":"M","pid":42,"tid":43,"name":"thread_name","args":{"name":"main"}},
//! {"ph":"B","pid":42,"tid":43,"ts":1.250,"name":"shop::add","cat":"shop","args":{"id":7}},
//! {"ph":"E","pid":42,"tid":43,"ts":2.000,"name":"shop::add","cat":"shop"}
//! ]
//! ```
//!
//! Calls and polls are `B` and `E`; spans are `b` and `e`, and their updates `n`; events, lost records and the ending
//! are `i`. What was open at the end is closed there, with `"@outcome":"unfinished"`. Arguments whose names start with
//! `@` are the recorder's own.

mod events;
mod write;

pub use write::Writer;
