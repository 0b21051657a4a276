#![no_main]

use aftertrace_fuzz::{heph, run, sow};

libfuzzer_sys::fuzz_target!(init: sow("heph", heph::seeds), |input: &[u8]| run(input, heph::open));
