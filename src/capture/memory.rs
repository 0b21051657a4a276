//! Memory records: accesses, the allocator's blocks, and annotations.
//!
//! The entry points are neither generic nor inlined, so that the compiler's instrumentation of a program never reaches them.

use aftertrace_core::ring::{OpenIndex, store_array};
use aftertrace_core::trace::{HEAP_TYPES, SiteKind};
use aftertrace_core::wire::record::{First, MAX_ACCESS, flag, kind, site_word};

use super::callsite::{Callsite, installed_filter};
use super::extended::Extended;
use super::local::{self, Local, Room, WriteRequest};
use super::meta::{Meta, Name};
use super::self_tracing_guard::is_in_recorder;
use super::shared::{self, Shared};

const BYTE: Meta<'static> = Meta { kind: SiteKind::Type, number: 1, ..Meta::BLANK };
static ALLOCATED: Callsite = Callsite::new(&Meta { name: Name::Literal(HEAP_TYPES[0]), ..BYTE });
static REALLOCATED: Callsite = Callsite::new(&Meta { name: Name::Literal(HEAP_TYPES[1]), ..BYTE });

/// Whether recording is on. Memory accesses have no site, so this is their only switch.
#[inline(always)]
pub(crate) fn is_recording() -> bool {
    !cfg!(aftertrace_off) && installed_filter().is_some()
}

/// Records an access of any size. `action` is `READ` or `WRITE`; `flags` has `ATOMIC` and `UNALIGNED`.
#[inline(never)]
pub(crate) fn access(action: u32, flags: u32, mut address: u64, mut size: u64) {
    // A power of two, so that the pieces of an aligned range share no cache line.
    const PIECE: u64 = MAX_ACCESS.div_ceil(2) as u64;
    while size > u64::from(MAX_ACCESS) {
        small_access(First::short(action, PIECE as u32 | flags), address);
        (address, size) = (address.wrapping_add(PIECE), size - PIECE);
    }
    if size > 0 {
        small_access(First::short(action, size as u32 | flags), address);
    }
}

/// Records the access whose first word is `first`. It is timed, since only time orders the accesses of two threads.
#[inline(never)]
pub(crate) fn small_access(first: First, address: u64) {
    if is_recording() && !is_in_recorder() {
        let written =
            local::try_with(|local| local.try_reserve(2, true).map(|room| write_access(local, room, first, address)));
        written.unwrap_or_else(|| small_access_slowly(first, address));
    }
}

#[cold]
#[inline(never)]
fn small_access_slowly(first: First, address: u64) {
    let request = WriteRequest { may_allocate: false, ..WriteRequest::of(2) };
    local::with(1, |local| {
        let room = if local.is_recorder_thread() { None } else { local.reserve(request) };
        room.map(|room| write_access(local, room, first, address))
    });
}

#[inline(always)]
fn write_access(local: &Local, room: Room, first: First, address: u64) {
    let Some(words) = room.reservation.words.first_chunk() else { return };
    store_array(words, [first.after(room.delta.0 as u32), address]);
    local.commit(room, 2, 1);
}

/// Records a block that the allocator has just handed out.
#[inline(never)]
pub(crate) fn allocated(address: u64, size: u64, is_reallocation: bool) {
    let site = if is_reallocation { &REALLOCATED } else { &ALLOCATED };
    if let Some(site) = site.active() {
        append_heap(kind::ANNOTATE, [site_word(site.id, 0), address, size]);
    }
}

/// Records that a block is about to go back to the allocator.
#[inline(never)]
pub(crate) fn freed(address: u64) {
    if is_recording() {
        append_heap(kind::RELEASE, [address]);
    }
}

#[inline(always)]
fn append_heap<const N: usize>(kind: u8, words: [u64; N]) {
    if !is_in_recorder() {
        let record = Extended::new(kind, flag::HEAP, words);
        // Signal handlers may not allocate, so an allocation in the middle of a record is the recorder's, and is no loss.
        local::with(0, |local| {
            record.try_append(local, ()).is_some()
                || !local.is_recorder_thread()
                    && append_as(local, record, WriteRequest { may_allocate: false, ..record.request(&[]) })
        });
    }
}

/// The slow path for a record with no values, under a request of its own.
fn append_as<const N: usize>(local: &Local, record: Extended<N>, request: WriteRequest) -> bool {
    local.reserve(request).map(|room| record.write(local, room, &[], 1)).is_some()
}

/// An annotation that has been recorded. Its owner must release it.
#[derive(Debug)]
pub(crate) struct Annotated {
    site: u32,
    address: u64,
    mirror: Option<OpenIndex>,
}

impl Annotated {
    /// Records that `count` elements of the type `site` lie at `address`, and keeps that in the open table.
    pub(crate) fn begin(shared: &Shared, site: u32, address: u64, count: u64) -> Option<Annotated> {
        let fixed = [site_word(site, 0), address, count];
        let record = Extended::new(kind::ANNOTATE, 0, fixed);
        let words = [First::extended(kind::ANNOTATE, 0, 1 + fixed.len()).0, fixed[0], address, count];
        local::with(2, |local| {
            append_as(local, record, WriteRequest { lost_on_failure: 2, ..record.request(&[]) }).then(|| {
                let word = |at: usize| words.get(at).copied().unwrap_or(0);
                Annotated {
                    site,
                    address,
                    mirror: local.open_entries.mirror(shared, local.number(), local.clock.last(), word),
                }
            })
        })
    }

    /// Records the end, on any thread. One from before a fork means nothing in the child.
    pub(crate) fn release(self) {
        let Some(shared) = shared::get().filter(|shared| shared.owns_site(self.site)) else { return };
        let record = Extended::new(kind::RELEASE, 0, [self.address]);
        let cleared = local::with(1, |local| {
            let written = record.append(local, &[]).is_some();
            // Only a thread that could write is sure to return its cached entries when it ends.
            if let Some(entry) = self.mirror {
                shared.open.entry(entry).clear();
                local.open_entries.put(shared, entry, written);
            }
            true
        });
        if let Some(entry) = self.mirror.filter(|_| !cleared) {
            shared.open.entry(entry).clear();
            shared.open.release(entry);
        }
    }
}
