//! A thread's private stack of open calls, from which each new chunk gets its checkpoint.
//!
//! It keeps the outermost and the innermost frames. A frame's arguments are not copied here: it knows where its opening
//! record is in the current chunk, and each checkpoint moves that record on to the next.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::ring::store_all;
use aftertrace_core::wire::Ticks;
use aftertrace_core::wire::record::{First, copy_within, kind, site_word};
use aftertrace_core::wire::value::{Head, Tag};

/// How many frames are kept at each end.
const KEPT: usize = 64;
/// The words of a checkpoint that values may take. Beyond that, each frame with values gets an even share.
const VALUE_WORDS: usize = 640;
/// The most words of a checkpoint. Each frame at the ends has its ticks and four words, or is in a gap of four words;
/// one more gap may lie between the ends.
pub(super) const CHECKPOINT_WORDS: usize = 2 * KEPT * 5 + 4 + VALUE_WORDS;

/// What tells a frame from others: a span's id, or the site and serial number of a call or a scope.
///
/// The site alone would not do, since calls of one site end in any order when stackful coroutines share a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Key(pub(super) u64);

impl Key {
    const SPAN: u64 = 1 << 63;

    #[inline(always)]
    const fn call(site: u32, serial: u32) -> Key {
        Key((site as u64) << 32 | serial as u64)
    }

    /// A call that the compiler's hooks report has no guard to hold a serial number, so its key may recur.
    #[inline(always)]
    #[cfg_attr(not(feature = "hooks"), allow(dead_code))]
    pub(super) const fn hooked_call(site: u32) -> Key {
        Key::call(site, 0)
    }

    #[inline(always)]
    pub(super) const fn span(id: u64) -> Key {
        Key(Self::SPAN | id)
    }

    /// The site of a call's key.
    #[inline(always)]
    pub(super) const fn site(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    fn serial(self) -> Option<u32> {
        Some(self.0 as u32).filter(|&serial| serial != 0 && self.0 < Self::SPAN)
    }

    fn may_recur(self) -> bool {
        self.0 < Self::SPAN && self.serial().is_none()
    }

    /// Whether both are calls, and this one was entered first. Serial numbers wrap around.
    #[inline(always)]
    fn precedes(self, other: Key) -> bool {
        self.serial().zip(other.serial()).is_some_and(|(first, second)| second.wrapping_sub(first).cast_signed() > 0)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Frame {
    key: Key,
    pub(super) ticks: Ticks,
    /// The depth that it was pushed at. A cell whose frame has another depth was taken over by a deeper one.
    depth: u32,
    /// Where its opening record is in the current chunk.
    pub(super) place: u32,
}

pub(super) struct Stack {
    depth: Cell<u32>,
    /// The serial number of the last call or scope.
    serial: Cell<u32>,
    frames: [Cell<Frame>; 2 * KEPT],
}

impl Stack {
    const VACANT: Frame = Frame { key: Key(0), ticks: Ticks(0), depth: 0, place: 0 };
    /// No frame has this depth.
    const NOT_KEPT: Frame = Frame { depth: u32::MAX, ..Self::VACANT };

    pub(super) const fn new() -> Stack {
        Stack { depth: Cell::new(0), serial: Cell::new(0), frames: [const { Cell::new(Self::VACANT) }; 2 * KEPT] }
    }

    /// The outermost frames have a cell each; the others take turns.
    #[inline(always)]
    fn cell(&self, depth: u32) -> &Cell<Frame> {
        let depth = depth as usize;
        &self.frames[depth.min(KEPT + depth % KEPT)]
    }

    #[inline(always)]
    fn kept(&self, depth: u32) -> Option<Frame> {
        Some(self.cell(depth).get()).filter(|frame| frame.depth == depth)
    }

    /// The key for a new call or scope of `site`.
    #[inline(always)]
    pub(super) fn next_call(&self, site: u32) -> Key {
        self.serial.set(self.serial.get().wrapping_add(1));
        Key::call(site, self.serial.get())
    }

    #[inline(always)]
    pub(super) fn push(&self, key: Key, ticks: Ticks, place: usize) {
        let depth = self.depth.get();
        self.cell(depth).set(Frame { key, ticks, depth, place: place as u32 });
        self.depth.set(depth.wrapping_add(1));
    }

    #[inline(always)]
    pub(super) fn is_top(&self, key: Key) -> bool {
        self.depth.get().checked_sub(1).is_some_and(|top| self.cell(top).get().key == key)
    }

    /// Whether the top frame was not kept, and the call `key` is newer than all the frames that were. Each return from a
    /// deep recursion is such a call.
    #[inline(always)]
    pub(super) fn is_top_that_was_not_kept(&self, key: Key) -> bool {
        let (depth, last_outer) = (self.depth.get(), KEPT as u32 - 1);
        depth > last_outer + 1
            && self.kept(depth - 1).is_none()
            && self.kept(last_outer).is_some_and(|frame| frame.key.precedes(key))
    }

    #[inline(always)]
    pub(super) fn pop(&self) {
        self.depth.set(self.depth.get().wrapping_sub(1));
    }

    /// How many frames are above the one with `key`.
    #[inline]
    pub(super) fn find(&self, key: Key) -> Option<u32> {
        let from_top = (0..self.depth.get()).rev().map(|depth| self.kept(depth));
        match (0..).zip(from_top).find(|(_, frame)| frame.is_none_or(|frame| frame.key == key))? {
            (above, Some(_)) => Some(above),
            (above, None) => Some(self.find_past_gap(key, above).unwrap_or(above)),
        }
    }

    /// The same among the outermost frames, beyond a frame that was not kept and has `above` frames above it. That
    /// frame is the better guess for a key that is not found, or that recurs.
    #[cold]
    fn find_past_gap(&self, key: Key, above: u32) -> Option<u32> {
        if above == 0 && key.may_recur() {
            return None;
        }
        let top = self.depth.get() - 1;
        let outermost = (0..(top - above).min(KEPT as u32)).rev().filter_map(|depth| self.kept(depth));
        let mut found = outermost.filter(|frame| frame.key == key);
        found.next().filter(|_| found.next().is_none()).map(|frame| top - frame.depth)
    }

    /// The frame that has `above` frames above it, if it was kept.
    #[inline]
    pub(super) fn get(&self, above: u32) -> Option<Frame> {
        self.kept(self.depth.get().checked_sub(above + 1)?)
    }

    /// Removes the frame that has `above` frames above it.
    #[inline]
    pub(super) fn remove(&self, above: u32) {
        self.pop();
        if above > 0 {
            self.move_down(above);
        }
    }

    /// Moves the top `count` frames one down, once the depth no longer counts the last of them.
    #[cold]
    fn move_down(&self, count: u32) {
        let end = self.depth.get();
        // The first of the innermost frames may move into the last one's cell.
        let last = self.kept(end);
        for depth in self.ends().filter(|&depth| end - depth <= count) {
            let moved = if depth + 1 == end { last } else { self.kept(depth + 1) };
            self.cell(depth).set(moved.map_or(Self::NOT_KEPT, |frame| Frame { depth, ..frame }));
        }
    }

    pub(super) fn clear(&self) {
        self.depth.set(0);
    }

    /// The depths whose frames may have been kept, from the outermost.
    fn ends(&self) -> impl DoubleEndedIterator<Item = u32> + Clone {
        let (depth, kept) = (self.depth.get(), KEPT as u32);
        (0..depth.min(kept)).chain(depth.saturating_sub(kept).max(kept)..depth)
    }

    /// The id of the innermost span, or 0.
    #[inline]
    pub(super) fn current_span(&self) -> u64 {
        match self.depth.get().checked_sub(1) {
            Some(top) => self.span_at(top).unwrap_or_else(|| self.find_span()),
            None => 0,
        }
    }

    #[inline(never)]
    fn find_span(&self) -> u64 {
        self.ends().rev().find_map(|depth| self.span_at(depth)).unwrap_or(0)
    }

    #[inline(always)]
    fn span_at(&self, depth: u32) -> Option<u64> {
        self.kept(depth)?.key.0.checked_sub(Key::SPAN)
    }

    /// Writes the checkpoint into `new` from `start` on, copying from `old`, and gives its end. Frames that were not
    /// kept become one frame of the site `not_kept`.
    pub(super) fn checkpoint(&self, old: &[AtomicU64], new: &[AtomicU64], start: usize, not_kept: u32) -> usize {
        let word = |frame: Frame, at: usize| old.get(frame.place as usize + at).map_or(0, |word| word.load(Relaxed));
        let frames = self.ends().filter_map(|depth| self.kept(depth));
        let value_words =
            frames.clone().map(|frame| First(word(frame, 0))).map(|first| first.words() - first.words_before_values());
        let share = even_share(value_words);
        let (mut end, mut next_depth, mut ticks) = (start, 0, Ticks(0));
        for frame in frames.map(Some).chain([None]) {
            let missing = frame.map_or(self.depth.get(), |frame| frame.depth) - next_depth;
            if missing > 0 {
                let count = Head::new(Tag::SmallUint, 0, missing.into()).0;
                store_all(&new[end..], [ticks.0, First::extended(kind::ENTER, 0, 3).0, site_word(not_kept, 0), count]);
                end += 4;
            }
            let Some(frame) = frame else { break };
            (next_depth, ticks) = (frame.depth + 1, frame.ticks);
            new[end].store(ticks.0, Relaxed);
            let (place, room) = (end + 1, First(word(frame, 0)).words_before_values() + share);
            end = place + copy_within(|at| word(frame, at), room, |at, word| new[place + at].store(word, Relaxed));
            self.cell(frame.depth).set(Frame { place: place as u32, ..frame });
        }
        end
    }
}

/// The most words that any frame may have, so that all together stay within `VALUE_WORDS`.
fn even_share(wanted: impl Iterator<Item = usize> + Clone) -> usize {
    let fits = |&share: &usize| wanted.clone().map(|words| words.min(share)).sum::<usize>() <= VALUE_WORDS;
    [VALUE_WORDS, 128, 64, 32, 16, 8].into_iter().find(fits).unwrap_or(VALUE_WORDS / (2 * KEPT))
}

#[cfg(test)]
mod tests;
