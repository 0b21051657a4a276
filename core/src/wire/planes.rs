//! Packed words: a `u32` count, then an LZ4 block of their byte planes.
//!
//! The words are padded with zeros to a multiple of eight. Plane 0 is the first byte of every word, plane 1 the
//! second, and so on. Most planes of a run of records are nearly constant, so they pack far better than the words.

use super::frame::MAX_BYTES;
use super::word::Word;
use super::{lz4, predicted};

/// Scratch space for packing and unpacking.
#[derive(Debug, Default)]
pub struct Planes(Vec<Word>);

impl Planes {
    /// Appends the packed form of `words` to `out`.
    pub fn pack(&mut self, words: &[Word], out: &mut Vec<u8>) {
        let blocks = words.len().div_ceil(8);
        self.0.resize(blocks * 8, [0; 8]);
        let (whole, rest) = words.as_chunks::<8>();
        let mut last = [[0; 8]; 8];
        last[..rest.len()].copy_from_slice(rest);
        for (index, block) in whole.iter().chain([&last]).take(blocks).enumerate() {
            for (plane, word) in transpose(*block).into_iter().enumerate() {
                self.0[plane * blocks + index] = word;
            }
        }
        out.extend_from_slice(&(words.len() as u32).to_le_bytes());
        let start = out.len();
        out.resize(start + lz4_flex::block::get_maximum_output_size(blocks * 64), 0);
        // Compression cannot fail with the buffer size that it asks for. An empty block would read as damage.
        let packed = lz4_flex::block::compress_into(self.0.as_flattened(), &mut out[start..]).unwrap_or(0);
        out.truncate(start + packed);
    }

    /// Appends the words in `packed` to `out`, or gives `None` if it is neither this form nor the [`predicted`] one.
    pub fn unpack(&mut self, packed: &[u8], out: &mut Vec<Word>) -> Option<()> {
        if predicted::recognises(packed) {
            return predicted::unpack(packed, out);
        }
        let (count, block) = packed.split_first_chunk()?;
        let count = Some(u32::from_le_bytes(*count) as usize).filter(|&count| count <= MAX_BYTES / 8)?;
        let blocks = count.div_ceil(8);
        self.0.resize(blocks * 8, [0; 8]);
        lz4::unpack(block, self.0.as_flattened_mut())?;
        let end = out.len() + count;
        out.reserve(blocks * 8);
        for index in 0..blocks {
            out.extend_from_slice(&transpose(std::array::from_fn(|plane| self.0[plane * blocks + index])));
        }
        out.truncate(end);
        Some(())
    }
}

/// Transposes a matrix of 8 by 8 bytes, by swapping off-diagonal blocks of 4, 2 and then 1 bytes square.
#[inline(always)]
fn transpose(block: [Word; 8]) -> [Word; 8] {
    let mut rows = block.map(u64::from_le_bytes);
    for (distance, mask) in [(4, 0x0000_0000_ffff_ffff), (2, 0x0000_ffff_0000_ffff), (1, 0x00ff_00ff_00ff_00ff)] {
        for pair in 0..4 {
            let upper = pair / distance * 2 * distance + pair % distance;
            let difference = (rows[upper] >> (8 * distance) ^ rows[upper + distance]) & mask;
            rows[upper] ^= difference << (8 * distance);
            rows[upper + distance] ^= difference;
        }
    }
    rows.map(u64::to_le_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plane_is_one_byte_of_every_word() {
        let block: [Word; 8] = std::array::from_fn(|row| std::array::from_fn(|column| (row * 10 + column) as u8));
        assert_eq!(transpose(block)[3], [3, 13, 23, 33, 43, 53, 63, 73]);
    }

    #[test]
    fn any_count_of_words_comes_back() {
        for count in 0..40u64 {
            let words: Vec<Word> = (1..=count).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes()).collect();
            let (mut planes, mut packed, mut unpacked) = (Planes::default(), Vec::new(), Vec::new());
            planes.pack(&words, &mut packed);
            assert_eq!(planes.unpack(&packed, &mut unpacked), Some(()));
            assert_eq!(unpacked, words);
        }
    }
}
