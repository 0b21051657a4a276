//! Words that are packed quickly, for a writer that has fallen behind: only the halves that a prediction gets wrong.
//!
//! ```text
//! u32 count of words, with the top bit set
//! for each 16 words: u32 mask, then a u32 for each bit of the mask that is set
//! ```
//!
//! A word is predicted to be the one that last followed a word like its predecessor. The low 16 bits decide which words
//! are alike, since they hold a record's kind or a value's type. Two bits of the mask for each word say whether the low and
//! the high half differ from the prediction, and the exclusive or of each such half is stored.

use super::frame::MAX_BYTES;
use super::word::Word;

/// Tells this form from byte planes, whose count never has the bit.
const FLAG: u32 = 1 << 31;
const GROUP: usize = 16;

struct Predictor {
    /// The word that last followed each context.
    followers: [u64; 256],
    context: u8,
}

impl Predictor {
    fn new() -> Predictor {
        Predictor { followers: [0; 256], context: 0 }
    }

    #[inline(always)]
    fn predict(&self) -> u64 {
        self.followers[usize::from(self.context)]
    }

    #[inline(always)]
    fn learn(&mut self, word: u64) {
        self.followers[usize::from(self.context)] = word;
        self.context = (word as u8).wrapping_add((word >> 8) as u8);
    }
}

/// Whether `packed` has this form.
pub fn recognises(packed: &[u8]) -> bool {
    packed.first_chunk().is_some_and(|count| u32::from_le_bytes(*count) & FLAG != 0)
}

/// Appends the packed form of `words` to `out`.
pub fn pack(words: &[Word], out: &mut Vec<u8>) {
    out.extend_from_slice(&(words.len() as u32 | FLAG).to_le_bytes());
    let (mut predictor, (groups, rest)) = (Predictor::new(), words.as_chunks::<GROUP>());
    // Groups of a known size are unrolled.
    groups.iter().for_each(|group| pack_group(group, &mut predictor, out));
    if !rest.is_empty() {
        pack_group(rest, &mut predictor, out);
    }
}

#[inline(always)]
fn pack_group(group: &[Word], predictor: &mut Predictor, out: &mut Vec<u8>) {
    let mut errors = [[0; 2]; GROUP];
    for (error, word) in errors.iter_mut().zip(group) {
        let word = u64::from_le_bytes(*word);
        let difference = word ^ predictor.predict();
        *error = [difference as u32, (difference >> 32) as u32];
        predictor.learn(word);
    }
    // The mask comes first, so that no store's address waits for a prediction. That would hold up all later loads.
    let errors = errors.as_flattened();
    let mut mask = errors.iter().enumerate().fold(0u32, |mask, (bit, &half)| mask | u32::from(half != 0) << bit);
    let (mut halves, mut count) = ([mask.to_le_bytes(); 1 + 2 * GROUP], 1);
    while mask != 0 {
        halves[count] = errors[mask.trailing_zeros() as usize].to_le_bytes();
        (count, mask) = (count + 1, mask & (mask - 1));
    }
    out.extend_from_slice(halves[..count].as_flattened());
}

/// Appends the words in `packed` to `out`, or gives `None` if it is not a packed form.
pub fn unpack(packed: &[u8], out: &mut Vec<Word>) -> Option<()> {
    let (halves, []) = packed.as_chunks::<4>() else { return None };
    let mut halves = halves.iter().map(|half| u32::from_le_bytes(*half));
    let count = Some((halves.next()? ^ FLAG) as usize).filter(|&count| count <= MAX_BYTES / 8)?;
    let mut predictor = Predictor::new();
    out.reserve(count);
    for start in (0..count).step_by(GROUP) {
        let mask = halves.next()?;
        for index in 0..GROUP.min(count - start) {
            let mut half = |bit: usize| if mask >> bit & 1 == 1 { halves.next().map(u64::from) } else { Some(0) };
            let word = predictor.predict() ^ half(2 * index)? ^ half(2 * index + 1)? << 32;
            predictor.learn(word);
            out.push(word.to_le_bytes());
        }
    }
    halves.next().is_none().then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(words: &[u64]) -> Vec<u8> {
        let mut packed = Vec::new();
        pack(&Vec::from_iter(words.iter().map(|word| word.to_le_bytes())), &mut packed);
        packed
    }

    #[test]
    fn it_has_the_documented_bytes() {
        let halves: [u32; 5] = [FLAG | 4, 0b10_00_01_01, 5, 5, 9];
        assert_eq!(packed(&[5, 5, 5, 9 << 32 | 5]), halves.map(u32::to_le_bytes).as_flattened());
    }

    #[test]
    fn any_count_of_words_comes_back_and_no_part_of_them_does() {
        for count in 0..70u64 {
            let words = Vec::from_iter((0..count).map(|n| (n % 7).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (n % 3 * 20)));
            let (packed, mut unpacked) = (packed(&words), Vec::new());
            assert!(recognises(&packed) && unpack(&packed, &mut unpacked).is_some());
            assert_eq!(Vec::from_iter(unpacked.into_iter().map(u64::from_le_bytes)), words);
            assert!((0..packed.len()).all(|cut| unpack(&packed[..cut], &mut Vec::new()).is_none()));
        }
    }
}
