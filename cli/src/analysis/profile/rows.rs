//! The rows of a profile, and finding the one that a call belongs to without hashing.

use std::collections::HashMap;

use aftertrace_core::trace::{Site, SiteId, SiteKind, ThreadId};

use super::durations::Durations;

/// Call paths beyond these are added up as one row under the last that fits.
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
pub struct Row {
    pub site: SiteId,
    pub thread: Option<ThreadId>,
    /// The index of the caller's row, when grouping by path.
    pub parent: Option<usize>,
    pub depth: usize,
    /// Whether it stands for all the paths under its parent that have no row.
    pub is_rest: bool,
    pub is_span: bool,
    pub untimed: bool,
    /// Calls of an untimed function, which have no durations.
    pub untimed_calls: u64,
    pub durations: Durations,
    /// The time that at least one call was open, added over threads and tasks.
    pub total: u64,
    /// The time that it was innermost on a stack.
    pub own: u64,
    /// For a span, the part of `total` that it was on a stack.
    pub busy: u64,
    /// Calls with an end outside the trace.
    pub cut_off: u64,
    /// The time that those were seen to be innermost.
    pub cut_off_own: u64,
    pub errors: u64,
    pub panics: u64,
    pub cancelled: u64,
    pub(super) error_slot: Option<u16>,
}

impl Row {
    pub fn calls(&self) -> u64 {
        self.durations.count() + self.untimed_calls
    }
}

/// What a row needs to know of its site.
#[derive(Clone, Copy, Default)]
pub struct Traits {
    untimed: bool,
    error_slot: Option<u16>,
}

impl Traits {
    pub fn of(site: &Site) -> Traits {
        let error_slot = site.fields.iter().position(|field| field.name == "error").map(|slot| slot as u16);
        Traits { untimed: site.untimed || site.kind == SiteKind::FramesNotKept, error_slot }
    }
}

/// A row as one thread sees it.
pub struct Slot {
    pub row: u32,
    /// How much of the row's total is from this thread, which tells a call what its recursion has already added.
    pub counted: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    thread: ThreadId,
    /// The parent's row plus 1, or 0.
    parent: u32,
    site: SiteId,
}

/// A row's thread, parent and site. No site stands for the rest.
type Place = (Option<ThreadId>, Option<usize>, Option<SiteId>);

pub struct Rows {
    pub rows: Vec<Row>,
    pub slots: Vec<Slot>,
    pub traits: HashMap<SiteId, Traits>,
    grouping: Grouping,
    cache: Box<[Option<(Key, u32)>]>,
    slot_of: HashMap<Key, u32>,
    row_of: HashMap<Place, u32>,
}

impl Rows {
    pub fn new(grouping: Grouping) -> Rows {
        let (rows, slots, traits, slot_of, row_of) = Default::default();
        Rows { rows, slots, traits, grouping, cache: vec![None; CACHED].into(), slot_of, row_of }
    }

    /// The slot for a call of `site` on `thread`, made from the call whose row is `parent`.
    #[inline(always)]
    pub fn slot(&mut self, thread: ThreadId, parent: Option<u32>, site: SiteId) -> u32 {
        let key = Key { thread, parent: parent.filter(|_| self.grouping.by_path).map_or(0, |row| row + 1), site };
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
    fn look_up(&mut self, key: Key) -> u32 {
        if let Some(&slot) = self.slot_of.get(&key) {
            return slot;
        }
        let thread = self.grouping.by_thread.then_some(key.thread);
        let parent = (key.parent as usize).checked_sub(1);
        let depth = parent.map_or(0, |parent| self.rows[parent].depth + 1);
        let has_room = !self.grouping.by_path || depth < DEEPEST_PATH && self.rows.len() < MOST_PATHS;
        let is_rest = !has_room && !self.row_of.contains_key(&(thread, parent, Some(key.site)));
        let row = match parent.filter(|&parent| self.rows[parent].is_rest) {
            Some(rest) => rest as u32,
            None => *self.row_of.entry((thread, parent, (!is_rest).then_some(key.site))).or_insert_with(|| {
                let id = if is_rest { SiteId::UNKNOWN } else { key.site };
                let Traits { untimed, error_slot } = self.traits.get(&id).copied().unwrap_or_default();
                self.rows.push(Row { site: id, thread, parent, depth, is_rest, untimed, error_slot, ..Row::default() });
                self.rows.len() as u32 - 1
            }),
        };
        let new_slot = |slots: &mut Vec<Slot>| {
            slots.push(Slot { row, counted: 0 });
            slots.len() as u32 - 1
        };
        if self.rows[row as usize].is_rest {
            // Calls within the rest share one slot, so that they count as its recursion.
            let shared = Key { parent: row + 1, site: SiteId::UNKNOWN, ..key };
            return *self.slot_of.entry(shared).or_insert_with(|| new_slot(&mut self.slots));
        }
        *self.slot_of.entry(key).or_insert_with(|| new_slot(&mut self.slots))
    }
}
