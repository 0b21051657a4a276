//! Runs the program's `Debug` and `Display` code, and keeps its output in a buffer of fixed size.

use std::cell::Cell;
use std::fmt::{self, Write};
use std::mem::MaybeUninit;

use super::word::Word;

/// A `Debug` may call a traced function that records the same value by `Debug`. This limit ends that recursion.
const MAX_NESTING: u8 = 2;
/// Text that does not fit is discarded without an error, because some code unwraps each write. Only after this many
/// discarded writes is an error returned, so that code which prints until it fails still ends.
const MAX_DISCARDED_WRITES: u32 = 1 << 16;
/// An error is also returned once the stack is this many bytes deeper than at the first discarded write, so that
/// printing a cycle does not overflow the stack.
const MAX_STACK_GROWTH: usize = 32 << 10;

thread_local! {
    static NESTING: Cell<u8> = const { Cell::new(0) };
}

/// The text that [`print`] wrote. Its last word is padded with zeros.
pub(super) struct Printed {
    pub(super) bytes: usize,
    pub(super) cut: bool,
}

/// Prints into `buffer`. Returns `None` if this thread is already [`MAX_NESTING`] prints deep.
pub(super) fn print(buffer: &mut [Word], arguments: fmt::Arguments<'_>) -> Option<Printed> {
    let _nested = Nested::enter()?;
    // SAFETY: the same memory, borrowed for as long; a `MaybeUninit` holds any bytes, and bytes need no alignment.
    let bytes = unsafe { std::slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), size_of_val(buffer)) };
    let mut sink = Sink { buffer: bytes, len: 0, discarded_writes: 0, stack_at_cut: 0 };
    let cut = sink.write_fmt(arguments).is_err() || sink.discarded_writes > 0;
    let len = sink.len;
    sink.buffer[len..len.next_multiple_of(8)].fill(MaybeUninit::new(0));
    for word in &mut buffer[..len.div_ceil(8)] {
        // SAFETY: the text and its padding cover these words.
        word.write(u64::from_le(unsafe { word.assume_init() }));
    }
    Some(Printed { bytes: len, cut })
}

/// The whole characters among the first `limit` bytes.
#[cold]
pub(super) fn prefix(text: &str, limit: usize) -> &[u8] {
    let end = (0..=limit.min(text.len())).rfind(|&at| text.is_char_boundary(at));
    &text.as_bytes()[..end.unwrap_or(0)]
}

struct Sink<'a> {
    buffer: &'a mut [MaybeUninit<u8>],
    len: usize,
    /// How many writes were not kept whole.
    discarded_writes: u32,
    /// The position of the stack at the first of those writes.
    stack_at_cut: usize,
}

impl Sink<'_> {
    /// Counts a write that is not kept whole. After one error, every write fails.
    #[cold]
    fn discard(&mut self) -> fmt::Result {
        let local = 0u8;
        let stack = std::ptr::from_ref(std::hint::black_box(&local)).addr();
        if self.discarded_writes == 0 {
            self.stack_at_cut = stack;
        }
        // The stack grows downwards. Code that returns from a deep call is no danger.
        let is_too_deep = self.stack_at_cut.saturating_sub(stack) > MAX_STACK_GROWTH;
        if is_too_deep || self.discarded_writes >= MAX_DISCARDED_WRITES {
            self.discarded_writes = MAX_DISCARDED_WRITES;
            return Err(fmt::Error);
        }
        self.discarded_writes += 1;
        Ok(())
    }
}

impl Write for Sink<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // A later, shorter piece must not be added after the gap.
        if self.discarded_writes > 0 {
            return self.discard();
        }
        let buffer = &mut self.buffer[self.len..];
        let fits = text.len() <= buffer.len();
        let kept = if fits { text.as_bytes() } else { prefix(text, buffer.len()) };
        buffer.iter_mut().zip(kept).for_each(|(place, &byte)| *place = MaybeUninit::new(byte));
        self.len += kept.len();
        if fits { Ok(()) } else { self.discard() }
    }
}

/// Counts one level of nested printing until it is dropped, which a panic also does.
struct Nested(u8);

impl Nested {
    fn enter() -> Option<Nested> {
        let outer = NESTING.get();
        (outer < MAX_NESTING).then(|| Nested(NESTING.replace(outer + 1)))
    }
}

impl Drop for Nested {
    fn drop(&mut self) {
        NESTING.set(self.0);
    }
}
