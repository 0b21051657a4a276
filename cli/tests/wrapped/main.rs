//! Random programs, each recorded both in rings that wrap and in a lossless stream, and random cuts of the two.
//!
//! `SEEDS=100 cargo test -p aftertrace-cli --test wrapped` tries more programs.

mod cuts;
mod model;
mod program;
mod run;
#[path = "../support/subjects.rs"]
mod subjects;
#[path = "../support/traces.rs"]
mod traces;

use program::random_program;
use subjects::named;

fn main() {
    subjects::main(&[named![random_program]], &[cuts::TESTS], &[]);
}
