//! Running accesses through the levels of a cache, and counting in how many levels each one misses.

use super::level::CacheLevel;
use crate::analysis::memory::geometry::Geometry;

pub const MAX_LEVELS: usize = 4;

/// At index N, the number of accesses that missed in exactly N levels.
#[derive(Clone, Copy, Default)]
pub struct Counts([u64; MAX_LEVELS + 1]);

impl Counts {
    /// How many accesses reached `level`, counting from 0: those that missed in every level before it.
    pub fn reaching(&self, level: usize) -> u64 {
        self.0[level..].iter().sum()
    }

    pub fn misses(&self, level: usize) -> u64 {
        self.reaching(level + 1)
    }

    pub fn add(&mut self, other: &Counts) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }
}

/// An access to one line, and the rows that it counts in.
#[derive(Clone, Copy)]
pub struct Touch {
    pub address: u64,
    pub part: u32,
    pub function: u32,
}

pub struct Hierarchy {
    levels: Vec<CacheLevel>,
    pub by_part: Vec<Counts>,
    pub by_function: Vec<Counts>,
}

impl Hierarchy {
    /// There are from one to [`MAX_LEVELS`] levels.
    pub fn new(levels: &[Geometry]) -> Hierarchy {
        Hierarchy {
            levels: levels.iter().copied().map(CacheLevel::new).collect(),
            by_part: Vec::new(),
            by_function: Vec::new(),
        }
    }

    /// Simulates and removes all of `touches`. No level depends on a later one, so each level takes the whole list in
    /// one loop.
    pub fn run(&mut self, touches: &mut Vec<Touch>) {
        let Hierarchy { levels, by_part, by_function } = self;
        let mut count = |touch: Touch, missed: usize| {
            row(by_part, touch.part).0[missed] += 1;
            row(by_function, touch.function).0[missed] += 1;
        };
        for (missed, level) in levels.iter_mut().enumerate() {
            let mut passed_on = 0;
            for at in 0..touches.len() {
                let touch = touches[at];
                if level.touch(touch.address) {
                    count(touch, missed);
                } else {
                    touches[passed_on] = touch;
                    passed_on += 1;
                }
            }
            touches.truncate(passed_on);
        }
        touches.drain(..).for_each(|touch| count(touch, levels.len()));
    }
}

#[inline(always)]
fn row(rows: &mut Vec<Counts>, index: u32) -> &mut Counts {
    let index = index as usize;
    if index >= rows.len() {
        rows.resize(index + 1, Counts::default());
    }
    &mut rows[index]
}
