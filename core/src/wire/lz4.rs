//! Unpacking an LZ4 block.
//!
//! Byte planes are mostly short patterns that repeat. `lz4_flex` packs them, but its decoder copies such patterns one
//! byte at a time, which would take a third of all decoding time.

/// The shortest match.
const MIN_MATCH: usize = 4;
/// Where there is room, a shorter copy is rounded up to this fixed size, which avoids a call to `memcpy`.
const SHORT: usize = 16;

/// Fills `out` from `block`, or gives `None` if that is not a block of exactly this length.
pub(super) fn unpack(mut block: &[u8], out: &mut [u8]) -> Option<()> {
    let mut at = 0;
    loop {
        let token = *block.split_off_first()?;
        let literals = length(token >> 4, &mut block)?;
        match (out.get_mut(at..)?.first_chunk_mut::<SHORT>(), block.first_chunk()) {
            (Some(to), Some(from)) if literals <= SHORT => *to = *from,
            _ => out[at..].get_mut(..literals)?.copy_from_slice(block.get(..literals)?),
        }
        (at, block) = (at + literals, &block[literals..]);
        if block.is_empty() {
            return (at == out.len()).then_some(());
        }
        let (distance, rest) = block.split_first_chunk()?;
        block = rest;
        let from = at.checked_sub(u16::from_le_bytes(*distance).into()).filter(|&from| from < at)?;
        let end = (at + MIN_MATCH).checked_add(length(token & 0xf, &mut block)?).filter(|&end| end <= out.len())?;
        if end - at <= SHORT && at - from >= SHORT && at + SHORT <= out.len() {
            out.copy_within(from..from + SHORT, at);
            at = end;
        }
        // Each copy doubles how much of the pattern there is to copy from.
        while at < end {
            let count = (at - from).min(end - at);
            out.copy_within(from..from + count, at);
            at += count;
        }
    }
}

/// Reads a length. It starts in half of a token, and continues in `block` if those four bits are all ones.
#[inline(always)]
fn length(start: u8, block: &mut &[u8]) -> Option<usize> {
    let (mut length, mut goes_on) = (usize::from(start), start == 0xf);
    while goes_on {
        let more = *block.split_off_first()?;
        (length, goes_on) = (length.checked_add(more.into())?, more == u8::MAX);
    }
    Some(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_lz4_flex_on_whole_and_damaged_blocks() {
        let mut state = 1u64;
        let mut below = |limit: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % limit
        };
        for _ in 0..300 {
            let mut plain = Vec::new();
            for _ in 0..below(8) {
                let pattern: Vec<u8> = (0..=below(40)).map(|_| below(4) as u8).collect();
                let longest = [20, 700][below(2)];
                plain.extend(pattern.iter().cycle().take(below(longest)));
            }
            let mut block = vec![0; lz4_flex::block::get_maximum_output_size(plain.len())];
            let packed = lz4_flex::block::compress_into(&plain, &mut block).unwrap();
            block.truncate(packed);
            let ours = |block: &[u8]| {
                let mut out = vec![0; plain.len()];
                unpack(block, &mut out).map(|()| out)
            };
            assert_eq!(ours(&block).as_ref(), Some(&plain));
            assert_eq!(ours(&block[..below(packed)]), None);
            for _ in 0..20 {
                let (mut damaged, mut theirs) = (block.clone(), vec![0; plain.len()]);
                damaged[below(packed)] = below(256) as u8;
                let is_whole = lz4_flex::block::decompress_into(&damaged, &mut theirs).ok() == Some(plain.len());
                assert_eq!(ours(&damaged), is_whole.then_some(theirs));
            }
        }
    }
}
