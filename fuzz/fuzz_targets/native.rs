#![no_main]

use aftertrace_fuzz::{native, run, sow};

libfuzzer_sys::fuzz_target!(init: sow("native", native::seeds), |input: &[u8]| run(input, native::open));
