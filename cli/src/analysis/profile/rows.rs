//! The rows of a profile, and a cache that finds a call's row without hashing.

use std::collections::HashMap;

use aftertrace_core::trace::{Nanos, Site, SiteId, SiteKind, ThreadId};

use super::durations::Durations;

/// Call paths beyond these limits are added up in one "other calls" row, under the last path that fits.
const DEEPEST_PATH: usize = 200;
const MOST_PATHS: usize = 100_000;
const CACHED: usize = 1 << 14;

#[derive(Clone, Copy, Default)]
pub struct Grouping {
    pub by_thread: bool,
    pub by_path: bool,
}

/// The figures of one function or span. Times are in nanoseconds.
#[derive(Clone, Default)]
pub struct ProfileRow {
    pub site: SiteId,
    pub thread: Option<ThreadId>,
    /// The index of the caller's row, when grouping by path.
    pub parent: Option<usize>,
    pub depth: usize,
    /// Whether this is the "other calls" row, for all paths under its parent that have no row of their own.
    pub is_other_calls: bool,
    pub is_span: bool,
    pub untimed: bool,
    /// Calls of an untimed function, which have no durations.
    pub untimed_calls: u64,
    pub durations: Durations,
    /// The calls that began before the rings did, and whose durations are known all the same. Only slow calls last so
    /// long, so they count in no other figure.
    pub outlasting: Durations,
    /// How many of those only the long history has.
    pub kept: u64,
    /// The time that at least one call was open, added over threads and tasks.
    pub total: u64,
    /// The self time: how long it was the innermost frame of a stack.
    pub own: u64,
    /// For a span, the part of `total` during which it was on a stack.
    pub busy: u64,
    /// For a future with recorded wakes, the part of `total` during which it was woken but not yet polled.
    pub ready: Option<u64>,
    /// How many calls began or ended outside the trace.
    pub cut_off: u64,
    /// The self time of the cut-off calls, as far as the trace shows it.
    pub cut_off_own: u64,
    pub errors: u64,
    pub panics: u64,
    pub cancelled: u64,
    pub(super) error_slot: Option<u16>,
}

impl ProfileRow {
    pub fn calls(&self) -> u64 {
        self.durations.count() + self.untimed_calls
    }

    /// The longest call whose duration is known.
    pub fn longest(&self) -> Option<Nanos> {
        self.durations.max().max(self.outlasting.max())
    }

    /// Whether the rings have a call of it, or a part of one. If not, only the long history knows it.
    pub fn is_in_rings(&self) -> bool {
        self.calls() + self.cut_off > 0 || self.is_other_calls
    }
}

/// What a row needs to know of its site.
#[derive(Clone, Copy, Default)]
pub struct SiteTraits {
    untimed: bool,
    error_slot: Option<u16>,
}

impl SiteTraits {
    pub fn of(site: &Site) -> SiteTraits {
        let error_slot = site.fields.iter().position(|field| field.name == "error").map(|slot| slot as u16);
        SiteTraits { untimed: site.untimed || site.kind == SiteKind::FramesNotKept, error_slot }
    }
}

/// One thread's share of a row.
pub struct ThreadSlot {
    pub row: u32,
    /// How much of the row's total came from this thread. Its growth during a call is the time that the call's
    /// recursion has already added.
    pub counted: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct SlotKey {
    thread: ThreadId,
    /// The parent's row plus 1, or 0.
    parent: u32,
    site: SiteId,
}

/// A row's thread, parent and site. The "other calls" row has no site.
type RowKey = (Option<ThreadId>, Option<usize>, Option<SiteId>);

pub struct ProfileRows {
    pub rows: Vec<ProfileRow>,
    pub slots: Vec<ThreadSlot>,
    pub traits: HashMap<SiteId, SiteTraits>,
    grouping: Grouping,
    cache: Box<[Option<(SlotKey, u32)>]>,
    slot_of: HashMap<SlotKey, u32>,
    row_of: HashMap<RowKey, u32>,
}

impl ProfileRows {
    pub fn new(grouping: Grouping) -> ProfileRows {
        let (rows, slots, traits, slot_of, row_of) = Default::default();
        ProfileRows { rows, slots, traits, grouping, cache: vec![None; CACHED].into(), slot_of, row_of }
    }

    /// The slot for a call of `site` on `thread`, made from the call whose row is `parent`.
    #[inline(always)]
    pub fn slot(&mut self, thread: ThreadId, parent: Option<u32>, site: SiteId) -> u32 {
        let key = SlotKey { thread, parent: parent.filter(|_| self.grouping.by_path).map_or(0, |row| row + 1), site };
        let spread = thread.0.wrapping_mul(1597).wrapping_add(key.parent.wrapping_mul(6765)).wrapping_add(site.0);
        let place = spread as usize % CACHED;
        match self.cache[place] {
            Some((cached, slot)) if cached == key => slot,
            _ => {
                let slot = self.look_up(key);
                self.cache[place] = Some((key, slot));
                slot
            }
        }
    }

    #[cold]
    fn look_up(&mut self, key: SlotKey) -> u32 {
        if let Some(&slot) = self.slot_of.get(&key) {
            return slot;
        }
        let thread = self.grouping.by_thread.then_some(key.thread);
        let parent = (key.parent as usize).checked_sub(1);
        let depth = parent.map_or(0, |parent| self.rows[parent].depth + 1);
        let has_room = !self.grouping.by_path || depth < DEEPEST_PATH && self.rows.len() < MOST_PATHS;
        let is_other_calls = !has_room && !self.row_of.contains_key(&(thread, parent, Some(key.site)));
        let row = match parent.filter(|&parent| self.rows[parent].is_other_calls) {
            Some(rest) => rest as u32,
            None => *self.row_of.entry((thread, parent, (!is_other_calls).then_some(key.site))).or_insert_with(|| {
                let id = if is_other_calls { SiteId::UNKNOWN } else { key.site };
                let SiteTraits { untimed, error_slot } = self.traits.get(&id).copied().unwrap_or_default();
                self.rows.push(ProfileRow {
                    site: id,
                    thread,
                    parent,
                    depth,
                    is_other_calls,
                    untimed,
                    error_slot,
                    ..ProfileRow::default()
                });
                self.rows.len() as u32 - 1
            }),
        };
        let new_slot = |slots: &mut Vec<ThreadSlot>| {
            slots.push(ThreadSlot { row, counted: 0 });
            slots.len() as u32 - 1
        };
        if self.rows[row as usize].is_other_calls {
            // All calls within an "other calls" row share one slot, so that nested ones count as recursion, only once.
            let shared = SlotKey { parent: row + 1, site: SiteId::UNKNOWN, ..key };
            return *self.slot_of.entry(shared).or_insert_with(|| new_slot(&mut self.slots));
        }
        *self.slot_of.entry(key).or_insert_with(|| new_slot(&mut self.slots))
    }
}
