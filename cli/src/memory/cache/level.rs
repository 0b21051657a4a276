//! One level of a set-associative cache that evicts the least recently used line.

use crate::memory::geometry::Geometry;

pub struct Level {
    /// Each set's lines, the most recently used first. A line is its number plus one; 0 is an empty way.
    tags: Vec<u64>,
    ways: usize,
    sets: u64,
    pub line_bits: u32,
}

impl Level {
    pub fn new(geometry: Geometry) -> Level {
        let tags = vec![0; (geometry.size / geometry.line) as usize];
        Level { tags, ways: geometry.ways as usize, sets: geometry.sets(), line_bits: geometry.line.ilog2() }
    }

    /// Says whether the line of `address` was there. It is afterwards.
    #[inline(always)]
    pub fn touch(&mut self, address: u64) -> bool {
        let line = address >> self.line_bits;
        let set = if self.sets.is_power_of_two() { line & (self.sets - 1) } else { line % self.sets };
        // Each line moves back one way, up to where the wanted one was.
        let mut moving = line + 1;
        self.tags[set as usize * self.ways..][..self.ways].iter_mut().any(|way| {
            moving = std::mem::replace(way, moving);
            moving == line + 1
        })
    }
}
