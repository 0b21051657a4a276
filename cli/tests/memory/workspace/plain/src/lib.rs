//! A member that knows nothing of the recorder.

use std::sync::atomic::{AtomicU32, Ordering};

/// ```
/// assert_eq!(plain::count_to(4), 4);
/// ```
#[inline(never)]
pub fn count_to(limit: u32) -> u32 {
    let counter = std::hint::black_box(AtomicU32::new(0));
    (0..limit).for_each(|_| _ = counter.fetch_add(1, Ordering::Relaxed));
    std::hint::black_box([counter.into_inner(); 100].to_vec())[99]
}

#[test]
fn counts() {
    assert_eq!(count_to(7), 7);
}
