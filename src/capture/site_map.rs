//! The sites of things that have no static of their own, such as generic types and instrumented functions.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::shared::Shared;

/// How many slots a key may be from its first choice.
const PROBES: usize = 64;

/// A map without locks from keys, which are not 0, to site ids. Nothing is ever removed. `SLOTS` is a power of two.
pub(crate) struct SiteMap<const SLOTS: usize>([Slot; SLOTS]);

struct Slot {
    key: AtomicU64,
    site: AtomicU32,
}

impl<const SLOTS: usize> SiteMap<SLOTS> {
    pub(crate) const fn new() -> Self {
        SiteMap([const { Slot { key: AtomicU64::new(0), site: AtomicU32::new(0) } }; SLOTS])
    }

    /// The site of `key` in this recording, which `register` adds if there is none. A key that finds the map full gets
    /// a new site each time, until the site table is full too.
    #[inline(always)]
    pub(crate) fn site(&self, shared: &Shared, key: u64, register: impl FnOnce() -> u32) -> u32 {
        let slot = self.slot(key, 0);
        // Acquire: pairs with the exchange in `search`, so that whoever sees a record of the site can see its entry.
        let site = if slot.key.load(Relaxed) == key { slot.site.load(Acquire) } else { 0 };
        if shared.owns_site(site) { site } else { self.search(shared, key, register) }
    }

    #[inline(always)]
    fn slot(&self, key: u64, probe: usize) -> &Slot {
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOTS.ilog2());
        &self.0[(hash as usize + probe) % SLOTS]
    }

    #[cold]
    #[inline(never)]
    fn search(&self, shared: &Shared, key: u64, register: impl FnOnce() -> u32) -> u32 {
        let holder = |slot: &Slot| match slot.key.load(Relaxed) {
            0 => slot.key.compare_exchange(0, key, Relaxed, Relaxed).err().unwrap_or(key),
            holder => holder,
        };
        let Some(slot) = (0..PROBES).map(|probe| self.slot(key, probe)).find(|slot| holder(slot) == key) else {
            return register();
        };
        // Acquire: pairs with the exchange below.
        let known = slot.site.load(Acquire);
        if shared.owns_site(known) {
            return known;
        }
        // Two threads may both add an entry; all records use the winner's.
        let site = register();
        slot.site.compare_exchange(known, site, AcqRel, Acquire).err().unwrap_or(site)
    }
}
