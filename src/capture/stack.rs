//! A thread's private stack of open calls and resumed spans, from which each new chunk gets its checkpoint.
//!
//! A deep stack keeps its outermost and its innermost frames, and one frame, the gap, counts those between. A frame does
//! not hold its arguments. It knows where its opening record is in the current chunk, and each checkpoint copies that
//! record into the next chunk.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::ring::store_all;
use aftertrace_core::wire::Ticks;
use aftertrace_core::wire::record::{First, SpanStep, action, copy_within, kind, site_word};
use aftertrace_core::wire::site::MAX_SITES;
use aftertrace_core::wire::value::{Head, Tag};

/// How many frames a checkpoint keeps at each end.
const KEPT: usize = 64;
/// Any `u8` is an index, so the fast path checks no bounds. Index 0 holds no frame.
const CELLS: usize = 1 << u8::BITS;
/// The words of a checkpoint that values may take. Beyond that, each frame with values gets an even share.
const VALUE_WORDS: usize = 640;
/// The most words of a checkpoint. A frame has its ticks and at most four words before its values; the gap has four.
pub(super) const CHECKPOINT_WORDS: usize = 2 * KEPT * 5 + 4 + VALUE_WORDS;

/// What tells a frame from others: a span's id, or the serial number and the site of a call or a scope.
///
/// The site alone would not do, since calls of one site end in any order when stackful coroutines share a thread. Below
/// its serial number, a call's key has the bits of its short exit record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Key(pub(super) u64);

impl Key {
    const SPAN: u64 = 1;
    /// What a serial number of 1 adds to a key.
    const SERIAL: u64 = First::short(0, MAX_SITES).0;
    const NONE: Key = Key(0);
    const GAP: Key = Key(8);

    /// A call that the compiler's hooks report has no guard to hold a serial number, so its key may recur.
    #[inline(always)]
    pub(super) const fn hooked_call(site: u32) -> Key {
        Key(First::short(action::EXIT, site).0)
    }

    #[inline(always)]
    pub(super) const fn span(id: u64) -> Key {
        Key(id << 1 | Self::SPAN)
    }

    #[inline(always)]
    pub(super) const fn exit_record(self) -> First {
        First(self.0 % Self::SERIAL)
    }

    /// The site of a call's key.
    #[inline(always)]
    pub(super) const fn site(self) -> u32 {
        self.exit_record().site()
    }

    #[inline(always)]
    fn span_id(self) -> Option<u64> {
        (self.0 & Self::SPAN != 0).then_some(self.0 >> 1)
    }

    fn serial(self) -> Option<u64> {
        Some(self.0 - self.0 % Self::SERIAL).filter(|&serial| serial != 0 && self.span_id().is_none())
    }

    fn may_recur(self) -> bool {
        self.span_id().is_none() && self.serial().is_none()
    }

    /// Whether both are calls, and this one was entered first. Serial numbers wrap around.
    fn precedes(self, other: Key) -> bool {
        self.serial().zip(other.serial()).is_some_and(|(first, second)| second.wrapping_sub(first).cast_signed() > 0)
    }
}

/// A frame that [`Stack::find`] has found. A checkpoint moves frames, so it is valid only until the next chunk.
#[derive(Clone, Copy)]
pub(super) struct Found {
    index: usize,
    /// How many frames are above it.
    pub(super) above: u32,
}

#[repr(C)]
pub(super) struct Stack {
    /// The index of the innermost frame.
    top: Cell<u8>,
    /// The serial number of the last call or scope, as the key of site 0.
    serial: Cell<u64>,
    keys: [Cell<Key>; CELLS],
    /// When each frame began. For the gap, it is how many frames that stands for.
    ticks: [Cell<u64>; CELLS],
    /// Where each frame's opening record is in the current chunk.
    places: [Cell<u16>; CELLS],
}

impl Stack {
    pub(super) const fn new() -> Stack {
        Stack {
            top: Cell::new(0),
            serial: Cell::new(Key::hooked_call(0).0),
            keys: [const { Cell::new(Key::NONE) }; CELLS],
            ticks: [const { Cell::new(0) }; CELLS],
            places: [const { Cell::new(0) }; CELLS],
        }
    }

    /// The key for a new call or scope of `site`.
    #[inline(always)]
    pub(super) fn next_call(&self, site: u32) -> Key {
        let serial = self.serial.get().wrapping_add(Key::SERIAL);
        self.serial.set(serial);
        Key(serial | First::short(0, site).0)
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.top.get() == u8::MAX
    }

    #[inline]
    pub(super) fn make_room(&self) {
        if self.is_full() {
            self.drop_middle();
        }
    }

    /// Adds a frame to a stack that is not full.
    #[inline(always)]
    pub(super) fn push(&self, key: Key, ticks: Ticks, place: usize) {
        let top = self.top.get().wrapping_add(1);
        self.keys[top as usize].set(key);
        self.ticks[top as usize].set(ticks.0);
        self.places[top as usize].set(place as u16);
        self.top.set(top);
    }

    #[inline(always)]
    pub(super) fn is_top(&self, key: Key) -> bool {
        self.keys[self.top.get() as usize].get().0 == key.0
    }

    /// Removes the frame that [`is_top`](Self::is_top) has found.
    #[inline(always)]
    pub(super) fn pop(&self) {
        self.top.set(self.top.get().wrapping_sub(1));
    }

    /// The frame with `key`. If that may be one that was not kept, the innermost of those stands for it.
    #[inline]
    pub(super) fn find(&self, key: Key) -> Option<Found> {
        let index = self.frames().rfind(|&index| [key, Key::GAP].contains(&self.keys[index].get()))?;
        let found = Found { index, above: (self.top() - index) as u32 };
        Some(if self.is_gap(index) { self.find_past_gap(key, found).unwrap_or(found) } else { found })
    }

    /// The same among the outermost frames. The gap is the better guess for a key that is not found, or that recurs.
    #[cold]
    fn find_past_gap(&self, key: Key, gap: Found) -> Option<Found> {
        // Each return from a deep recursion is newer than all the outermost frames, and needs no search.
        if gap.above == 0 && key.may_recur() || self.keys[gap.index - 1].get().precedes(key) {
            return None;
        }
        let mut found = (1..gap.index).filter(|&index| self.keys[index].get() == key);
        let index = found.next().filter(|_| found.next().is_none())?;
        let between = (gap.index - index - 1) as u64 + self.ticks[gap.index].get();
        Some(Found { index, above: gap.above.saturating_add(between.try_into().unwrap_or(u32::MAX)) })
    }

    /// When the frame began, if it was kept.
    #[inline]
    pub(super) fn began(&self, frame: Found) -> Option<Ticks> {
        (!self.is_gap(frame.index)).then(|| Ticks(self.ticks[frame.index].get()))
    }

    /// When the top frame began.
    #[inline(always)]
    pub(super) fn top_began(&self) -> Ticks {
        Ticks(self.ticks[self.top.get() as usize].get())
    }

    /// Where the opening record of a frame that was kept is in the current chunk.
    pub(super) fn place(&self, frame: Found) -> usize {
        self.places[frame.index].get().into()
    }

    /// Writes the frames into `into` as in a checkpoint, but without their values, and says how many words they took. If
    /// they do not all fit, those in the middle are left out.
    pub(super) fn names(&self, chunk: &[AtomicU64], into: &mut [u64]) -> usize {
        let length = |index: usize| if self.keys[index].get().span_id().is_some() { 4 } else { 2 };
        let frames = || self.frames().filter(|&index| !self.is_gap(index));
        let (mut room, mut shown) = (into.len(), [false; CELLS]);
        // An event belongs to the innermost span, so that must be there.
        let span = frames().rfind(|&index| self.keys[index].get().span_id().is_some());
        for index in span.into_iter().chain(frames().zip(frames().rev()).flat_map(|(outer, inner)| [outer, inner])) {
            let Some(left) = room.checked_sub(if shown[index] { 0 } else { length(index) }) else { break };
            (room, shown[index]) = (left, true);
        }
        frames().filter(|&index| shown[index]).fold(0, |end, index| {
            let (key, ticks) = (self.keys[index].get(), self.ticks[index].get());
            let words = match key.span_id() {
                Some(span) => {
                    [ticks, First::extended(kind::RESUME, 0, 3).0, self.site_word_of_span(chunk, index), span]
                }
                None => [ticks, First::short(action::ENTER, key.site()).0, 0, 0],
            };
            into[end..][..length(index)].copy_from_slice(&words[..length(index)]);
            end + length(index)
        })
    }

    /// A span's key has no site, so that comes from the frame's opening record.
    fn site_word_of_span(&self, chunk: &[AtomicU64], index: usize) -> u64 {
        let word = |at: usize| chunk.get(usize::from(self.places[index].get()) + at).map_or(0, |it| it.load(Relaxed));
        if First(word(0)).is_extended() { word(1) } else { SpanStep::extend(First(word(0)), 0)[1] }
    }

    #[inline]
    pub(super) fn remove(&self, frame: Found) {
        let count = &self.ticks[frame.index];
        if self.is_gap(frame.index) && count.get() > 1 {
            count.set(count.get() - 1);
        } else {
            self.move_down(frame.index + 1, frame.index);
        }
    }

    /// Moves the frames from `from` on down to `to`, over those between.
    #[inline]
    fn move_down(&self, from: usize, to: usize) {
        for (from, to) in (from..=self.top()).zip(to..) {
            self.keys[to].set(self.keys[from].get());
            self.ticks[to].set(self.ticks[from].get());
            self.places[to].set(self.places[from].get());
        }
        self.top.set((self.top() + to - from) as u8);
    }

    /// Adds the frames between the outermost and the innermost to the gap.
    #[cold]
    fn drop_middle(&self) {
        let existing = self.frames().find(|&index| self.is_gap(index));
        let (gap, first_inner) = (existing.unwrap_or(KEPT + 1), (self.top() + 1).saturating_sub(KEPT));
        if first_inner > gap {
            let stood_for = existing.map_or(1, |gap| self.ticks[gap].get());
            self.keys[gap].set(Key::GAP);
            self.ticks[gap].set(stood_for + (first_inner - gap - 1) as u64);
            self.move_down(first_inner, gap + 1);
        }
    }

    pub(super) fn clear(&self) {
        self.top.set(0);
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.top.get() == 0
    }

    #[inline(always)]
    fn top(&self) -> usize {
        self.top.get().into()
    }

    #[inline(always)]
    fn frames(&self) -> RangeInclusive<usize> {
        1..=self.top()
    }

    #[inline(always)]
    fn is_gap(&self, index: usize) -> bool {
        self.keys[index].get() == Key::GAP
    }

    /// The id of the innermost span, or 0.
    #[inline(always)]
    pub(super) fn current_span(&self) -> u64 {
        let mut index = self.top.get();
        while index > 0 {
            if let Some(id) = self.keys[index as usize].get().span_id() {
                return id;
            }
            index -= 1;
        }
        0
    }

    /// Writes the checkpoint into `new` from `start` on, copying from `old`, and gives its end. The gap becomes a frame of
    /// the site `not_kept`.
    #[inline]
    pub(super) fn checkpoint(&self, old: &[AtomicU64], new: &[AtomicU64], start: usize, not_kept: u32) -> usize {
        if self.is_empty() {
            return start;
        }
        if self.top() > 2 * KEPT {
            self.drop_middle();
        }
        let word = |index: usize, at: usize| {
            old.get(usize::from(self.places[index].get()) + at).map_or(0, |word| word.load(Relaxed))
        };
        let firsts = self.frames().filter(|&index| !self.is_gap(index)).map(|index| First(word(index, 0)));
        let share = even_share(firsts.map(|first| first.words() - first.words_before_values()));
        let (mut end, mut ticks) = (start, 0);
        for index in self.frames() {
            if self.is_gap(index) {
                let count = Head::new(Tag::SmallUint, 0, self.ticks[index].get()).0;
                store_all(&new[end..], [ticks, First::extended(kind::ENTER, 0, 3).0, site_word(not_kept, 0), count]);
                end += 4;
                continue;
            }
            ticks = self.ticks[index].get();
            new[end].store(ticks, Relaxed);
            let (place, first) = (end + 1, First(word(index, 0)));
            let store = |at: usize, word: u64| new[place + at].store(word, Relaxed);
            end = place
                + match SpanStep::remainder(first).and(self.keys[index].get().span_id()) {
                    // The span's begin stays behind in the old chunk, so its id must be spelt out.
                    Some(span) => copy_within(|at| SpanStep::extend(first, span)[at], 3, store),
                    None => copy_within(|at| word(index, at), first.words_before_values() + share, store),
                };
            self.places[index].set(place as u16);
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
