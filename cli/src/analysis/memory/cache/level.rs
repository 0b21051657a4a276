//! One level of a set-associative cache that evicts the least recently used line.

use crate::analysis::memory::geometry::Geometry;

pub struct CacheLevel {
    /// Each set's lines, from the most to the least recently used. A set is a circular buffer, so a miss moves no
    /// lines. A tag is a line's number plus one, and 0 marks an empty way.
    tags: Vec<u64>,
    /// For each set, the way that holds its most recently used line.
    starts: Vec<u16>,
    ways: usize,
    line_bits: u32,
}

impl CacheLevel {
    pub fn new(geometry: Geometry) -> CacheLevel {
        let (sets, ways) = (geometry.sets() as usize, geometry.ways as usize);
        CacheLevel { tags: vec![0; sets * ways], starts: vec![0; sets], ways, line_bits: geometry.line.ilog2() }
    }

    /// Accesses the line of `address`, and says whether that was a hit.
    #[inline(always)]
    pub fn touch(&mut self, address: u64) -> bool {
        let (line, sets) = (address >> self.line_bits, self.starts.len() as u64);
        let set = if sets & (sets - 1) == 0 { line & (sets - 1) } else { line % sets } as usize;
        let (ring, start) = (&mut self.tags[set * self.ways..][..self.ways], usize::from(self.starts[set]));
        let tag = line + 1;
        if ring[start] == tag {
            return true;
        }
        // Without an early exit, the compiler can compare several ways at once.
        let is_there = ring.iter().fold(false, |found, &way| found | (way == tag));
        if is_there {
            // Move the accessed line to the front, and each more recent line back by one way.
            let ((older, newer), mut moving) = (ring.split_at_mut(start), tag);
            newer.iter_mut().chain(older).any(|way| {
                moving = std::mem::replace(way, moving);
                moving == tag
            });
        } else {
            let oldest = if start == 0 { self.ways } else { start } - 1;
            (ring[oldest], self.starts[set]) = (tag, oldest as u16);
        }
        is_there
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_agrees_with_a_plain_list() {
        let (mut level, mut list, mut state) = (CacheLevel::new("320,5".parse().unwrap()), Vec::new(), 1u32);
        for _ in 0..5_000 {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            let line = u64::from(state >> 29);
            assert_eq!(level.touch(64 * line), list.contains(&line));
            list.retain(|&other| other != line);
            list.insert(0, line);
            list.truncate(5);
        }
    }
}
