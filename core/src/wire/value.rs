//! The words of a recorded value.
//!
//! A value is a head word and zero or more body words:
//!
//! ```text
//! bits 0..5 tag | bit 5 cut | bits 6..16 slot | bits 16..64 payload
//! ```
//!
//! The slot says which of its site's fields a value belongs to. Items of arrays and tuples have slot 0.

/// How many fields one site can have.
pub const MAX_SLOTS: usize = 1 << 10;
/// The largest payload that fits in a head word.
pub const MAX_PAYLOAD: u64 = (1 << 48) - 1;
/// The longest body of a struct or variant.
pub const MAX_SHAPED_WORDS: usize = (1 << 20) - 1;

/// What a value is, and so what its payload and body mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Tag {
    Null = 0,
    /// The payload is 0 or 1.
    Bool = 1,
    /// The payload is the number.
    SmallUint = 2,
    /// The payload is the number, in two's complement.
    SmallInt = 3,
    /// One body word.
    Uint = 4,
    /// One body word.
    Int = 5,
    /// Two body words, the low one first.
    Uint128 = 6,
    /// Two body words, the low one first.
    Int128 = 7,
    /// The payload is the bits.
    F32 = 8,
    /// One body word.
    F64 = 9,
    /// The payload is the code point.
    Char = 10,
    /// The payload counts bytes of UTF-8, which follow, padded with zeros.
    Str = 11,
    /// As `Str`: what `Debug` or `Display` printed.
    Formatted = 12,
    /// As `Str`, of any bytes.
    Bytes = 13,
    /// One body word.
    Pointer = 14,
    /// The payload is nanoseconds, and one body word is seconds.
    Duration = 15,
    /// The payload counts body words, which are values.
    Array = 16,
    /// As `Array`.
    Tuple = 17,
    /// As `Array`, of one value.
    Some = 18,
    /// The payload is a site (28 bits), then a count of body words (20 bits), which are values.
    Struct = 19,
    /// As `Struct`.
    Variant = 20,
    /// The payload is a site, and one body word is the bits.
    Flags = 21,
    /// A value that was left out, for its size or depth.
    Elided = 22,
}

const TAGS: [Tag; 23] = {
    use Tag::*;
    [
        Null, Bool, SmallUint, SmallInt, Uint, Int, Uint128, Int128, F32, F64, Char, Str, Formatted, Bytes, Pointer,
        Duration, Array, Tuple, Some, Struct, Variant, Flags, Elided,
    ]
};

/// The first word of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head(pub u64);

impl Head {
    const CUT: u64 = 1 << 5;
    const SHAPE_BITS: u32 = 28;

    /// Bits of `payload` beyond the 48th are dropped, which suits a small negative number.
    #[inline(always)]
    pub const fn new(tag: Tag, slot: u16, payload: u64) -> Head {
        Head(tag as u64 | (slot as u64 % MAX_SLOTS as u64) << 6 | payload << 16)
    }

    /// The head of a struct or variant whose fields take `words`.
    #[inline]
    pub const fn shaped(tag: Tag, slot: u16, shape: u32, words: usize) -> Head {
        Head::new(tag, slot, shape as u64 | (words as u64) << Self::SHAPE_BITS)
    }

    /// Marks that the end of the text, or the last items, are missing.
    #[inline(always)]
    pub const fn cut_if(self, cut: bool) -> Head {
        Head(self.0 | if cut { Self::CUT } else { 0 })
    }

    pub fn tag(self) -> Option<Tag> {
        TAGS.get((self.0 & 31) as usize).copied()
    }

    pub const fn is_cut(self) -> bool {
        self.0 & Self::CUT != 0
    }

    pub const fn slot(self) -> u16 {
        self.0 as u16 >> 6
    }

    pub const fn payload(self) -> u64 {
        self.0 >> 16
    }

    pub const fn signed_payload(self) -> i64 {
        self.0 as i64 >> 16
    }

    pub const fn shape(self) -> u32 {
        (self.payload() % (1 << Self::SHAPE_BITS)) as u32
    }

    /// How many words follow this one, or `None` for an unknown tag.
    pub fn body_words(self) -> Option<usize> {
        use Tag::*;
        let words = match self.tag()? {
            Null | Bool | SmallUint | SmallInt | F32 | Char | Elided => 0,
            Uint | Int | F64 | Pointer | Duration | Flags => 1,
            Uint128 | Int128 => 2,
            Str | Formatted | Bytes => self.payload().div_ceil(8),
            Array | Tuple | Some => self.payload(),
            Struct | Variant => self.payload() >> Self::SHAPE_BITS,
        };
        usize::try_from(words).ok()
    }
}

/// Whether `Tag::SmallInt` can hold `number`.
#[inline(always)]
pub const fn is_small_int(number: i64) -> bool {
    number << 16 >> 16 == number
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tag_reads_back() {
        for tag in TAGS {
            assert_eq!(Head::new(tag, 1023, MAX_PAYLOAD).tag(), Some(tag));
        }
        assert_eq!(Head(31).tag(), None);
    }

    #[test]
    fn a_head_has_the_documented_bits() {
        let head = Head::new(Tag::Str, 2, 9).cut_if(true);
        assert_eq!(head.0, 0x0009_00ab);
        assert_eq!((head.slot(), head.body_words()), (2, Some(2)));
        assert_eq!(Head::new(Tag::SmallInt, 0, -5i64 as u64).signed_payload(), -5);
    }
}
