//! How many bytes [`Alloc`](super::Alloc) has handed out and not got back.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

const STRIPE_BITS: u32 = 6;
/// Threads add to different stripes, so that they seldom share a cache line. Only the sum means anything.
static STRIPES: [CachePadded<AtomicI64>; 1 << STRIPE_BITS] =
    [const { CachePadded::new(AtomicI64::new(0)) }; 1 << STRIPE_BITS];

/// Adds `bytes`, which are negative for a free. It counts from the start of the process, since a block from before
/// `init` may be freed after it.
#[inline(never)]
pub(super) fn add(bytes: i64) {
    // The stack's address tells threads apart without a thread-local, whose first use may allocate.
    let stack = (&raw const bytes).addr() as u64 >> 18;
    STRIPES[(stack.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - STRIPE_BITS)) as usize].fetch_add(bytes, Relaxed);
}

/// The total, or `None` if the allocator is not in use.
pub(crate) fn live_bytes() -> Option<u64> {
    let stripes = STRIPES.each_ref().map(|stripe| stripe.load(Relaxed));
    let sum = stripes.into_iter().fold(0, i64::wrapping_add);
    u64::try_from(sum).ok().filter(|_| stripes.iter().any(|&bytes| bytes != 0))
}
