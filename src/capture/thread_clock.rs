//! A thread's view of the clock: when it last recorded, and on which processor.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::sys::clock;
use aftertrace_core::wire::Ticks;

use super::shared::{self, Shared};
use crate::sys::processor::{self, Watch};

/// About a microsecond or two of the counter: less than it takes to move a thread to another processor.
const MIGRATION_TICKS: u32 = if cfg!(target_arch = "x86_64") { 4096 } else { 256 };
/// More ticks than any call takes.
const NEVER: u64 = 1 << 62;
/// Takes the place of the kernel's word where there is none.
static CONSTANT: AtomicU32 = AtomicU32::new(0);

/// The ticks from the thread's previous record to the one that is being written. It fits in 32 bits.
#[derive(Clone, Copy)]
pub(super) struct Delta(pub(super) u64);

#[repr(C)]
pub(super) struct ThreadClock {
    /// The time of the last record, less `offset`: the counter's reading.
    last: Cell<u64>,
    /// The thread's copy of [`clock::offset`]. A jump of the counter leads to the slow path, which refreshes it.
    offset: Cell<u64>,
    /// A record within this many ticks of the last one needs no preamble, provided that `word` still holds `word_was`.
    window: Cell<u64>,
    word: Cell<&'static AtomicU32>,
    /// Nor does a later record within this many ticks, provided that the processor's tag is still `tag_was`.
    tag_window: Cell<u64>,
    /// `offset`, less the ticks from which a call or span is left to the slow path for its length.
    notable_offset: Cell<u64>,
    word_was: Cell<u32>,
    tag_was: Cell<u32>,
    cpu: Cell<Option<u32>>,
}

impl ThreadClock {
    pub(super) const fn new() -> ThreadClock {
        ThreadClock {
            last: Cell::new(0),
            offset: Cell::new(0),
            window: Cell::new(0),
            word: Cell::new(&CONSTANT),
            tag_window: Cell::new(0),
            notable_offset: Cell::new(0),
            word_was: Cell::new(0),
            tag_was: Cell::new(0),
            cpu: Cell::new(None),
        }
    }

    /// The fast path. It gives `None` if the counter may have jumped or gone back, or the thread may have moved.
    #[inline(always)]
    pub(super) fn try_read(&self) -> Option<Delta> {
        let delta = clock::counter().0.wrapping_sub(self.last.get());
        let has_stayed = if delta < self.window.get() {
            self.word.get().load(Relaxed) == self.word_was.get()
        } else {
            delta < self.tag_window.get() && processor::tag() == self.tag_was.get()
        };
        if has_stayed { Some(Delta(delta)) } else { None }
    }

    /// Reads the clock in any circumstances, and prepares the fast path. It also gives the thread's processor, if that
    /// has changed.
    pub(super) fn read(&self) -> (Ticks, Option<u32>) {
        let (window, last) = (clock::window(), self.last());
        let mut ticks = clock::now();
        if window != 0 && ticks.0.wrapping_sub(last.0) >= window.into() {
            ticks = clock::now_checked();
        }
        self.offset.set(clock::offset());
        let notable = shared::get().and_then(Shared::notable_ticks).map_or(NEVER, |ticks| ticks.min(NEVER));
        self.notable_offset.set(self.offset.get().wrapping_sub(notable));
        self.set_last(last);
        let (cpu, watch) = processor::current().unzip();
        let brief = window.min(MIGRATION_TICKS);
        let (word, word_was, window, tag_window) = match watch {
            Some(Watch::Word(word)) => (word, cpu.unwrap_or(0), window, 0),
            Some(Watch::Tag(tag)) => {
                self.tag_was.set(tag);
                (&CONSTANT, 0, brief, window)
            }
            Some(Watch::None) => (&CONSTANT, 0, brief, 0),
            None => (&CONSTANT, 0, window, 0),
        };
        self.word.set(word);
        self.word_was.set(word_was);
        self.window.set(window.into());
        self.tag_window.set(tag_window.into());
        (ticks, cpu.filter(|_| self.cpu.replace(cpu) != cpu))
    }

    /// Whether what began at `began` and ends `delta` after the last record may be long enough for a rule to apply.
    #[inline(always)]
    pub(super) fn is_notable(&self, began: Ticks, delta: Delta) -> bool {
        let end = self.last.get().wrapping_add(delta.0);
        end.wrapping_add(self.notable_offset.get()).wrapping_sub(began.0).cast_signed() >= 0
    }

    /// The processor that [`read`](Self::read) last found.
    pub(super) fn cpu(&self) -> Option<u32> {
        self.cpu.get()
    }

    /// The time of the last record.
    #[inline(always)]
    pub(super) fn last(&self) -> Ticks {
        Ticks(self.last.get().wrapping_add(self.offset.get()))
    }

    #[inline(always)]
    pub(super) fn set_last(&self, ticks: Ticks) {
        self.last.set(ticks.0.wrapping_sub(self.offset.get()));
    }

    #[inline(always)]
    pub(super) fn advance(&self, delta: Delta) {
        self.last.set(self.last.get().wrapping_add(delta.0));
    }
}
