//! Runs the program's `Debug` and `Display` code, and keeps its output in a buffer of fixed size.

use std::cell::Cell;
use std::fmt::{self, Write};
use std::mem::MaybeUninit;

use super::word::Word;

/// A `Debug` may call a traced function that records the same value by `Debug`. This limit ends that recursion.
const MAX_NESTING: u8 = 2;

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
    let mut sink = Sink { buffer: bytes, len: 0, full: false };
    let cut = sink.write_fmt(arguments).is_err() || sink.full;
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
    full: bool,
}

impl Write for Sink<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // Code that ignores the error must not add a later, shorter piece after the gap.
        if self.full {
            return Err(fmt::Error);
        }
        let buffer = &mut self.buffer[self.len..];
        self.full = text.len() > buffer.len();
        let kept = if self.full { prefix(text, buffer.len()) } else { text.as_bytes() };
        buffer.iter_mut().zip(kept).for_each(|(place, &byte)| *place = MaybeUninit::new(byte));
        self.len += kept.len();
        if self.full { Err(fmt::Error) } else { Ok(()) }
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
