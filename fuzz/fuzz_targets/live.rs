#![no_main]

use aftertrace_fuzz::{live, run, sow};

libfuzzer_sys::fuzz_target!(init: sow("live", live::seeds), |input: &[u8]| run(input, live::open));
