#![no_main]

use aftertrace_fuzz::{apitrace, run, sow};

libfuzzer_sys::fuzz_target!(init: sow("apitrace", apitrace::seeds), |input: &[u8]| run(input, apitrace::open));
