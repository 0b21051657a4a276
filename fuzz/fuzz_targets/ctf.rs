#![no_main]

use aftertrace_fuzz::{ctf, run, sow};

libfuzzer_sys::fuzz_target!(init: sow("ctf", ctf::seeds), |input: &[u8]| run(input, ctf::open));
