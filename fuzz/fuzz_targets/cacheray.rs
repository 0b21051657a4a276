#![no_main]

use aftertrace_fuzz::{cacheray, run, sow};

libfuzzer_sys::fuzz_target!(init: sow("cacheray", cacheray::seeds), |input: &[u8]| run(input, cacheray::open));
