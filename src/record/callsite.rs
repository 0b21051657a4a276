//! A site's static: one word that says whether it records, and under which id.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};

use super::filter::Filter;
use super::meta::Meta;
use super::shared::{self, Shared};
use crate::sys::Leaked;
use crate::trace::SiteKind;

const OFF: i32 = 0;
const UNDECIDED: i32 = -1;

/// Every callsite that has been reached, so that a new filter can reset them.
static REACHED: Leaked<Callsite> = Leaked::none();
static FILTER: Leaked<Filter> = Leaked::none();
/// Counts the changes of filter, so that a decision made across one is made again.
static CHANGES: AtomicU32 = AtomicU32::new(0);

/// The static of one site.
pub struct Callsite {
    /// `OFF`, `UNDECIDED` or the id.
    word: AtomicI32,
    /// The id that it was last given, which outlasts changes of filter.
    id: AtomicU32,
    listed: AtomicBool,
    turned_away: AtomicBool,
    next: Leaked<Callsite>,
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
    /// The site's id in the recording.
    #[inline(always)]
    pub fn id(self) -> u32 {
        self.id
    }
}

impl Callsite {
    /// A site that has not been reached yet.
    pub const fn new(meta: &'static Meta<'static>) -> Callsite {
        Callsite {
            word: AtomicI32::new(UNDECIDED),
            id: AtomicU32::new(0),
            listed: AtomicBool::new(false),
            turned_away: AtomicBool::new(false),
            next: Leaked::none(),
            meta,
        }
    }

    /// The site, if it is recording.
    #[inline(always)]
    pub fn active(&'static self) -> Option<Active> {
        if cfg!(aftertrace_off) {
            return None;
        }
        // Acquire: pairs with the store in `decide`, so that whoever sees a record of the site can see its entry.
        let mut word = self.word.load(std::sync::atomic::Ordering::Acquire);
        if word < OFF {
            word = self.decide();
        }
        (word != OFF).then_some(Active { id: word as u32, slow_ns: self.meta.slow_ns })
    }

    #[cold]
    #[inline(never)]
    fn decide(&'static self) -> i32 {
        if !self.listed.swap(true, Relaxed) {
            while {
                let first = REACHED.get();
                self.next.set(first);
                !REACHED.replace(first, Some(self))
            } {}
        }
        // SeqCst: pairs with `install_filter`. Either this sees its count change, or its reset comes after this store.
        loop {
            let changes = CHANGES.load(SeqCst);
            let word = shared::get().zip(FILTER.get()).map_or(OFF, |(shared, filter)| self.word_under(shared, filter));
            self.word.store(word, SeqCst);
            if CHANGES.load(SeqCst) == changes {
                return word;
            }
        }
    }

    fn word_under(&self, shared: &Shared, filter: &Filter) -> i32 {
        let Meta { kind, name, target, level, .. } = *self.meta;
        let enabled = match kind {
            SiteKind::Struct | SiteKind::Variant | SiteKind::Flags | SiteKind::Type => true,
            SiteKind::Function | SiteKind::Async if name.get().starts_with(target) => filter.enables(name.get(), level),
            _ => filter.enables(target, level),
        };
        if !enabled {
            if !self.turned_away.swap(true, Relaxed) {
                shared.count_filtered_site();
            }
            return OFF;
        }
        // SeqCst: pairs with the exchange below, which follows the entry.
        let known = self.id.load(SeqCst);
        if shared.owns_site(known) {
            return known as i32;
        }
        // Two threads may both add an entry; all records use the winner's.
        let id = shared.register(&self.meta.entry());
        self.id.compare_exchange(known, id, SeqCst, SeqCst).err().unwrap_or(id) as i32
    }
}

/// Makes every site decide anew, under `filter`. With none, nothing records.
pub(crate) fn install_filter(filter: Option<&'static Filter>) {
    FILTER.set(filter);
    // SeqCst: pairs with `Callsite::decide`.
    CHANGES.fetch_add(1, SeqCst);
    for site in std::iter::successors(REACHED.get(), |site| site.next.get()) {
        site.word.store(UNDECIDED, SeqCst);
    }
}
