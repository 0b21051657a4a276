//! Running out of processors, memory and descriptors; and errors.

use std::hint::black_box;
use std::thread::sleep;

use aftertrace::gauge;

use super::shop::{self, CALM, millis};

pub fn too_many_threads() {
    shop::open(2, drop);
    (0..shop::cores() * 8).for_each(|_| shop::thread("resizer", || shop::compute_for(std::time::Duration::MAX)));
}

pub fn memory_leak() {
    shop::open(2, drop);
    shop::thread("sessions", || {
        let mut sessions = Vec::new();
        // A forgotten example must not take the machine's memory.
        while sessions.len() < 1000 {
            sessions.push(black_box(vec![1u8; 512 << 10]));
            gauge!("sessions", sessions.len());
            sleep(millis(10));
        }
    });
}

pub fn huge_allocation() {
    #[inline(never)]
    fn read_upload(claimed_length: usize) -> usize {
        black_box(Vec::<u8>::with_capacity(claimed_length)).capacity()
    }

    shop::open(2, drop);
    shop::thread("uploads", || {
        sleep(CALM);
        black_box(read_upload(black_box(isize::MAX as usize / 2)));
    });
}

pub fn descriptor_leak() {
    shop::open(2, drop);
    shop::thread("exports", || {
        let mut exports = Vec::new();
        loop {
            exports.extend(std::io::pipe());
            gauge!("exports", exports.len());
            sleep(millis(20));
        }
    });
}

pub fn errors() {
    let runtime = shop::open(2, |id| {
        if id % 50 == 7 {
            tracing::error!(name: "card declined", id, "the bank refused the card");
        }
    });
    runtime.spawn(async { black_box(Vec::<u64>::new())[0] });
}
