//! Writing an extended record: any record that is more than one short word and an address.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::ring::store_all;
use aftertrace_core::wire::record::{First, MAX_VALUE_WORDS};

use super::local::{Local, Stamp, WriteRequest};

/// An extended record with `N` words between its first and its values.
#[derive(Clone, Copy)]
pub(super) struct Extended<'a, const N: usize> {
    first: First,
    fixed: [u64; N],
    values: &'a [u64],
}

impl<'a, const N: usize> Extended<'a, N> {
    #[inline(always)]
    pub(super) fn new(kind: u8, flags: u8, fixed: [u64; N], values: &'a [u64]) -> Self {
        let values = if values.len() <= MAX_VALUE_WORDS { values } else { &[] };
        Extended { first: First::extended(kind, flags, 1 + N + values.len()), fixed, values }
    }

    #[inline(always)]
    pub(super) fn request(&self) -> WriteRequest {
        WriteRequest::of(1 + N + self.values.len())
    }

    /// Writes the record under `request`, and calls `then` just before it is committed.
    #[inline(always)]
    pub(super) fn append(self, local: &Local, request: WriteRequest, then: impl Fn(Stamp) + Copy) -> bool {
        local.append_inline(
            request,
            #[inline(always)]
            move |room: &[AtomicU64], stamp| {
                let Some(([first], rest)) = room.split_first_chunk() else { return };
                let Some((fixed, values)) = rest.split_first_chunk::<N>() else { return };
                first.store(self.first.after(stamp.delta), Relaxed);
                store_all(fixed, self.fixed);
                store_all(values, self.values.iter().copied());
                then(stamp);
            },
        )
    }
}
