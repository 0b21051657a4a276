//! The allocator that records.

use std::alloc::{GlobalAlloc, Layout, System};

use super::live_bytes;
use crate::capture::memory::{allocated, freed};

/// A global allocator around another, which records each allocation, reallocation and free. `aftertrace heap` adds
/// them up by call path, and the live bytes are among the vitals.
///
/// ```
/// use aftertrace::memory::Alloc;
///
/// #[global_allocator]
/// static ALLOCATOR: Alloc = Alloc::new(std::alloc::System);
/// # fn main() {}
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Alloc<A = System>(pub A);

impl<A> Alloc<A> {
    /// Wraps `inner`.
    pub const fn new(inner: A) -> Alloc<A> {
        Alloc(inner)
    }
}

#[inline(always)]
fn handed_out(block: *mut u8, size: usize, is_reallocation: bool) -> *mut u8 {
    if !cfg!(aftertrace_off) && !block.is_null() {
        live_bytes::add(size as i64);
        allocated(block.addr() as u64, size as u64, is_reallocation);
    }
    block
}

/// The record is written before the block is freed, because another thread may then allocate that address.
#[inline(always)]
fn handing_back(block: *mut u8, size: usize) {
    if !cfg!(aftertrace_off) {
        live_bytes::add(-(size as i64));
        freed(block.addr() as u64);
    }
}

// SAFETY: each method leaves the work to the inner allocator. Recording neither unwinds nor allocates.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Alloc<A> {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that the inner allocator asks for.
        handed_out(unsafe { self.0.alloc(layout) }, layout.size(), false)
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        handed_out(unsafe { self.0.alloc_zeroed(layout) }, layout.size(), false)
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        handing_back(block, layout.size());
        // SAFETY: as in `alloc`.
        unsafe { self.0.dealloc(block, layout) }
    }

    #[inline(always)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        handing_back(block, layout.size());
        // SAFETY: as in `alloc`.
        let moved = unsafe { self.0.realloc(block, layout, size) };
        if moved.is_null() {
            // The old block lives on.
            handed_out(block, layout.size(), true);
        }
        handed_out(moved, size, true)
    }
}
