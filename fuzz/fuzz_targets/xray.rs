#![no_main]

use aftertrace_fuzz::{run, sow, xray};

libfuzzer_sys::fuzz_target!(init: sow("xray", xray::seeds), |input: &[u8]| run(input, xray::open));
