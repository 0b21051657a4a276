//! Runs the program's `Debug` and `Display` code into a fixed room.

use std::cell::Cell;
use std::fmt::{self, Write};
use std::mem::MaybeUninit;

use super::Word;

/// A `Debug` may call a traced function that records the same value by `Debug`. This ends that recursion.
const MAX_NESTING: u8 = 2;

thread_local! {
    static NESTING: Cell<u8> = const { Cell::new(0) };
}

/// What [`print`] wrote: every word that holds one of the bytes, padded with zeros.
pub(super) struct Printed {
    pub(super) bytes: usize,
    pub(super) cut: bool,
}

/// Prints into `room`. `None` if this thread is already too deep in printing.
pub(super) fn print(room: &mut [Word], arguments: fmt::Arguments<'_>) -> Option<Printed> {
    let _nested = Nested::enter()?;
    // SAFETY: the same memory, borrowed for as long; a `MaybeUninit` holds any bytes, and bytes need no alignment.
    let bytes = unsafe { std::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), size_of_val(room)) };
    let mut sink = Sink { room: bytes, len: 0, full: false };
    let cut = sink.write_fmt(arguments).is_err() || sink.full;
    let len = sink.len;
    sink.room[len..len.next_multiple_of(8)].fill(MaybeUninit::new(0));
    for word in &mut room[..len.div_ceil(8)] {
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
    room: &'a mut [MaybeUninit<u8>],
    len: usize,
    full: bool,
}

impl Write for Sink<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // Code that ignores the error must not add a later, shorter piece after the gap.
        if self.full {
            return Err(fmt::Error);
        }
        let room = &mut self.room[self.len..];
        self.full = text.len() > room.len();
        let kept = if self.full { prefix(text, room.len()) } else { text.as_bytes() };
        room.iter_mut().zip(kept).for_each(|(place, &byte)| *place = MaybeUninit::new(byte));
        self.len += kept.len();
        if self.full { Err(fmt::Error) } else { Ok(()) }
    }
}

/// One level of printing, which a panic also leaves.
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
