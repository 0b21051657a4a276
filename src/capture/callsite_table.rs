//! Caching the filter's decision in each callsite, and discarding those decisions when the filter changes.
//!
//! It takes no lock, because a callsite may first be reached in a signal handler or in the allocator.

use crate::atomic::Ordering::{Acquire, Release, SeqCst};
use crate::atomic::{AtomicI32, AtomicU8, AtomicU32, const_fn, fence};
use crate::sys::AtomicRef;

/// The decision for a site that does not record. That of a site that does is its id.
pub(super) const OFF: i32 = 0;
const UNDECIDED: i32 = -1;

const UNLISTED: u8 = 0;
const BEING_LISTED: u8 = 1;
const LISTED: u8 = 2;

/// One callsite's cached decision.
pub(super) struct CachedDecision {
    word: AtomicI32,
    listing: AtomicU8,
    next: AtomicRef<CachedDecision>,
}

impl CachedDecision {
    const_fn! {
        pub(super) fn new() -> CachedDecision {
            CachedDecision { word: AtomicI32::new(UNDECIDED), listing: AtomicU8::new(UNLISTED), next: AtomicRef::none() }
        }
    }

    /// The decision, or a negative number if [`CallsiteTable::decide`] must make it.
    #[inline(always)]
    pub(super) fn get(&self) -> i32 {
        // Acquire: pairs with the store in `decide`, so that whoever sees a record of the site can see its entry.
        self.word.load(Acquire)
    }
}

/// The filter in force, and a list of every callsite that has cached a decision.
pub(super) struct CallsiteTable<F: 'static> {
    filter: AtomicRef<F>,
    /// Counts the changes of filter, so that a decision which overlaps a change is made again.
    generation: AtomicU32,
    first: AtomicRef<CachedDecision>,
}

impl<F> CallsiteTable<F> {
    const_fn! {
        pub(super) fn new() -> CallsiteTable<F> {
            CallsiteTable { filter: AtomicRef::none(), generation: AtomicU32::new(1), first: AtomicRef::none() }
        }
    }

    #[inline(always)]
    pub(super) fn filter(&self) -> Option<&'static F> {
        self.filter.get()
    }

    /// The count of changes. A later call of [`filter`](Self::filter) gives a filter that is at least as new.
    #[inline(always)]
    pub(super) fn generation(&self) -> u32 {
        // Acquire: pairs with the release in `set_filter`.
        self.generation.load(Acquire)
    }

    /// Gives the decision that `evaluate` makes under the filter in force, and caches it in `site`.
    pub(super) fn decide(&self, site: &'static CachedDecision, evaluate: impl Fn(&F) -> i32) -> i32 {
        let is_listed = self.list(site);
        loop {
            let generation = self.generation();
            let decision = self.filter().map_or(OFF, &evaluate);
            // A change of filter could not find the site yet, so it would leave a cached decision stale.
            if !is_listed {
                return decision;
            }
            // Release: pairs with the acquire in `get`.
            site.word.store(decision, Release);
            // SeqCst: pairs with the fence in `set_filter`. Either this thread sees the new generation, or that
            // function sees the site in the list and resets it after the store above.
            fence(SeqCst);
            if self.generation() == generation {
                return decision;
            }
        }
    }

    /// Adds `site` to the list, and says `false` if another thread is still doing so.
    fn list(&self, site: &'static CachedDecision) -> bool {
        // Acquire: pairs with the release below.
        if let Err(listing) = site.listing.compare_exchange(UNLISTED, BEING_LISTED, Acquire, Acquire) {
            return listing == LISTED;
        }
        loop {
            let first = self.first.get();
            site.next.set(first);
            if self.first.replace(first, Some(site)) {
                // Release: pairs with the acquire above.
                site.listing.store(LISTED, Release);
                return true;
            }
        }
    }

    /// Makes every site decide again, under `filter`. It does not allocate, so a fork handler may call it.
    pub(super) fn set_filter(&self, filter: Option<&'static F>) {
        self.filter.set(filter);
        // Release: pairs with the acquire in `generation`.
        self.generation.fetch_add(1, Release);
        // SeqCst: pairs with the fence in `decide`.
        fence(SeqCst);
        for site in std::iter::successors(self.first.get(), |site| site.next.get()) {
            // Release: pairs with the acquire in `get`, so that the next decision sees the new filter.
            site.word.store(UNDECIDED, Release);
        }
    }
}
