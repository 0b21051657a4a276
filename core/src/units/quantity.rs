//! A decimal number with a unit. Everything here is `const`, so that durations can be parsed while compiling.

/// The length of the longest unit.
const MAX_UNIT_BYTES: usize = 7;

/// The number `digits / scale`, and its unit.
pub(super) struct Quantity {
    digits: u128,
    scale: u128,
    unit: [u8; MAX_UNIT_BYTES],
    unit_len: usize,
}

impl Quantity {
    /// Parses text such as `1_000.5 ms`. Spaces may stand around the number and the unit, and underscores anywhere.
    pub(super) const fn parse(text: &str) -> Option<Quantity> {
        let mut quantity = Quantity { digits: 0, scale: 1, unit: [0; MAX_UNIT_BYTES], unit_len: 0 };
        let (mut rest, mut has_digit, mut has_point) = (skip_spaces(text.as_bytes()), false, false);
        while let [byte @ (b'0'..=b'9' | b'.' | b'_'), after @ ..] = rest {
            match *byte {
                b'_' => {}
                b'.' if has_point => return None,
                b'.' => has_point = true,
                _ if quantity.digits >= u128::MAX / 10 || quantity.scale > u128::MAX / 10 => return None,
                digit => {
                    quantity.digits = quantity.digits * 10 + (digit - b'0') as u128;
                    quantity.scale *= if has_point { 10 } else { 1 };
                    has_digit = true;
                }
            }
            rest = after;
        }
        rest = skip_spaces(rest);
        loop {
            let letter;
            (letter, rest) = match rest {
                [b'_', after @ ..] => (None, after),
                [letter @ (b'a'..=b'z' | b'A'..=b'Z'), after @ ..] => (Some(letter.to_ascii_lowercase()), after),
                // The micro sign, and the Greek letter mu in either case.
                [0xc2, 0xb5, after @ ..] | [0xce, 0xbc | 0x9c, after @ ..] => (Some(b'u'), after),
                _ => break,
            };
            match letter {
                Some(_) if quantity.unit_len == MAX_UNIT_BYTES => return None,
                Some(letter) => {
                    quantity.unit[quantity.unit_len] = letter;
                    quantity.unit_len += 1;
                }
                None => {}
            }
        }
        if has_digit && skip_spaces(rest).is_empty() { Some(quantity) } else { None }
    }

    /// The unit in lower case, with `u` for the prefix micro.
    pub(super) const fn unit(&self) -> &[u8] {
        self.unit.split_at(self.unit_len).0
    }

    pub(super) const fn is_zero(&self) -> bool {
        self.digits == 0
    }

    /// The number times `factor`, rounded down, or `None` if that is too large.
    pub(super) const fn times(&self, factor: u64) -> Option<u64> {
        match self.digits.checked_mul(factor as u128) {
            Some(product) if product / self.scale <= u64::MAX as u128 => Some((product / self.scale) as u64),
            _ => None,
        }
    }
}

/// `str::trim_start` for UTF-8 bytes, since that method is not `const`. No space takes more than three bytes.
const fn skip_spaces(mut text: &[u8]) -> &[u8] {
    loop {
        let (code, after) = match *text {
            [byte @ ..0x80, ref after @ ..] => (byte as u32, after),
            [first @ 0xc0..0xe0, last, ref after @ ..] => ((first as u32 & 0x1f) << 6 | last as u32 & 0x3f, after),
            [first @ 0xe0..0xf0, middle, last, ref after @ ..] => {
                ((first as u32 & 0xf) << 12 | (middle as u32 & 0x3f) << 6 | last as u32 & 0x3f, after)
            }
            _ => return text,
        };
        match char::from_u32(code) {
            Some(character) if character.is_whitespace() => text = after,
            _ => return text,
        }
    }
}
