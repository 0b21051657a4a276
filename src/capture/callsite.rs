//! A site's static: one word that says whether it records, and under which id.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use aftertrace_core::trace::SiteKind;

use super::callsite_table::{CachedDecision, CallsiteTable, OFF};
use super::filter::Filter;
use super::meta::Meta;
use super::outlined::unusual;
use super::shared::{self, Shared};
use super::site_rules::REDACTED;
use crate::sys::AtomicRef;

static TABLE: CallsiteTable<Filter> = CallsiteTable::new();
/// Tells whoever else caches decisions of the filter that it has changed.
static ON_CHANGE: AtomicRef<fn()> = AtomicRef::none();

/// The static of one site.
pub struct Callsite {
    decision: CachedDecision,
    registration: Registration,
    meta: &'static Meta<'static>,
}

/// A site that is recording.
#[derive(Clone, Copy, Debug)]
pub struct Active {
    pub(crate) id: u32,
    /// 0 for none.
    pub(crate) slow_ns: u64,
}

impl Active {
    /// The site's id in the recording. That of a site with values may carry flags.
    #[inline(always)]
    pub fn id(self) -> u32 {
        self.id
    }

    /// The site, for a record that has no values.
    #[inline(always)]
    pub fn without_flags(self) -> Active {
        Active { id: self.id & !REDACTED, ..self }
    }

    #[inline(always)]
    pub(crate) fn is_redacted(self) -> bool {
        self.id & REDACTED != 0
    }
}

impl Callsite {
    /// A site that has not been reached yet.
    pub const fn new(meta: &'static Meta<'static>) -> Callsite {
        Callsite {
            decision: CachedDecision::new(),
            registration: Registration { id: AtomicU32::new(0), is_counted_as_filtered: AtomicBool::new(false) },
            meta,
        }
    }

    /// The site, if it is recording.
    #[inline(always)]
    pub fn active(&'static self) -> Option<Active> {
        if cfg!(aftertrace_off) {
            return None;
        }
        let mut word = self.decision.get();
        // A site that records passes with one comparison.
        if word <= OFF {
            unusual();
            if word == OFF {
                return None;
            }
            word = self.decide();
            if word == OFF {
                return None;
            }
        }
        Some(Active { id: word as u32, slow_ns: self.meta.slow_ns })
    }

    #[cold]
    #[inline(never)]
    fn decide(&'static self) -> i32 {
        TABLE.decide(&self.decision, |filter| shared::get().map_or(OFF, |shared| self.evaluate(shared, filter)))
    }

    fn evaluate(&self, shared: &Shared, filter: &Filter) -> i32 {
        let Meta { kind, name, target, level, .. } = *self.meta;
        let enabled = match kind {
            SiteKind::Struct | SiteKind::Variant | SiteKind::Flags | SiteKind::Type => true,
            SiteKind::Function | SiteKind::Async if name.get().starts_with(target) => {
                filter.enables_function(target, name.get(), level)
            }
            _ => filter.enables(target, level),
        };
        if !enabled {
            self.registration.count_filtered(shared);
            return OFF;
        }
        (self.registration.id(shared, || shared.register_site(self.meta)) | shared.flags(self.meta)) as i32
    }
}

/// A site's entry in the recording, which outlasts changes of filter.
#[derive(Default)]
struct Registration {
    /// The id that the site was last given.
    id: AtomicU32,
    is_counted_as_filtered: AtomicBool,
}

impl Registration {
    /// Counts the site as filtered out, the first time.
    fn count_filtered(&self, shared: &Shared) {
        if !self.is_counted_as_filtered.load(Relaxed) && !self.is_counted_as_filtered.swap(true, Relaxed) {
            shared.count_filtered_site();
        }
    }

    /// The site's id in this recording, which `register` gives if it has none.
    fn id(&self, shared: &Shared, register: impl FnOnce() -> u32) -> u32 {
        // SeqCst: pairs with the exchange below, which follows the entry.
        let known = self.id.load(SeqCst);
        if shared.owns_site(known) {
            return known;
        }
        // Two threads may both add an entry; all records use the winner's.
        let id = register();
        self.id.compare_exchange(known, id, SeqCst, SeqCst).err().unwrap_or(id)
    }
}

/// As a [`Callsite`], for a site that is described only at run time, such as one of `tracing`'s.
#[derive(Default)]
pub(crate) struct DynamicSite {
    /// The generation of the filter that it was decided under (high half), and the id or 0.
    decision: AtomicU64,
    registration: Registration,
}

impl DynamicSite {
    pub(crate) const fn new() -> DynamicSite {
        let registration = Registration { id: AtomicU32::new(0), is_counted_as_filtered: AtomicBool::new(false) };
        DynamicSite { decision: AtomicU64::new(0), registration }
    }

    /// The id, if the site has been found to record under the filter in force.
    #[inline(always)]
    pub(crate) fn cached_id(&self) -> Option<u32> {
        // Acquire: pairs with the store in `decide`, so that whoever sees a record of the site can see its entry.
        let decision = self.decision.load(Acquire);
        Some(decision as u32).filter(|&id| id != 0 && (decision >> 32) as u32 == TABLE.generation())
    }

    /// The site, if it is recording. After a change of filter, `describe` must give the site to its argument.
    #[inline(always)]
    pub(crate) fn active(&self, describe: impl FnOnce(&mut dyn FnMut(&Meta<'_>))) -> Option<Active> {
        // Acquire: pairs with the store in `decide`, so that whoever sees a record of the site can see its entry.
        let decision = self.decision.load(Acquire);
        let id = if (decision >> 32) as u32 == TABLE.generation() { decision as u32 } else { self.decide(describe) };
        (id != 0).then_some(Active { id, slow_ns: 0 })
    }

    /// The site, whatever the filter says of it.
    pub(crate) fn unfiltered(&self, describe: impl FnOnce(&mut dyn FnMut(&Meta<'_>))) -> Option<Active> {
        let shared = shared::get()?;
        let mut id = 0;
        describe(&mut |meta| id = self.registration.id(shared, || shared.register_site(meta)) | shared.flags(meta));
        Some(Active { id, slow_ns: 0 })
    }

    /// Counts the site as filtered out, unless it has been.
    pub(crate) fn turn_away(&self) {
        shared::get().inspect(|shared| self.registration.count_filtered(shared));
    }

    #[cold]
    #[inline(never)]
    fn decide(&self, describe: impl FnOnce(&mut dyn FnMut(&Meta<'_>))) -> u32 {
        let (generation, mut id) = (TABLE.generation(), 0);
        if let Some((shared, filter)) = shared::get().zip(TABLE.filter()) {
            describe(&mut |meta| {
                if filter.enables(meta.target, meta.level) {
                    id = self.registration.id(shared, || shared.register_site(meta)) | shared.flags(meta);
                } else {
                    self.registration.count_filtered(shared);
                }
            });
        }
        // Release: pairs with the load in `active`.
        self.decision.store(u64::from(generation) << 32 | u64::from(id), Release);
        id
    }
}

/// The filter in force, or `None` while nothing records.
#[inline]
pub(crate) fn installed_filter() -> Option<&'static Filter> {
    TABLE.filter()
}

/// Has `hook` called after each [`install_filter`].
pub(crate) fn on_filter_change(hook: &'static fn()) {
    ON_CHANGE.set(Some(hook));
}

/// Makes every site decide anew, under `filter`. With none, nothing records. It may take `tracing`'s locks.
pub(crate) fn install_filter(filter: Option<&'static Filter>) {
    reset_callsites(filter);
    ON_CHANGE.get().inspect(|hook| hook());
}

/// As [`install_filter`], but with no lock or allocation, for a forked child's handler. `tracing` keeps its cached
/// interest, so its sites that were off stay off; the others decide anew.
pub(crate) fn reset_callsites(filter: Option<&'static Filter>) {
    TABLE.set_filter(filter);
}
