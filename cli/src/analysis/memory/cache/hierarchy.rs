//! Running touches of lines through the levels, and counting how far each gets.

use super::level::CacheLevel;
use crate::analysis::memory::geometry::Geometry;

pub const MAX_LEVELS: usize = 4;

/// How many touches of a line missed in exactly no level, one level, and so on.
#[derive(Clone, Copy, Default)]
pub struct Counts([u64; MAX_LEVELS + 1]);

impl Counts {
    /// How many got as far as `level`, from 0: those that missed in all before it.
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

    /// Takes all of `touches`. No level depends on a later one, so each does them all in a loop of its own.
    pub fn run(&mut self, touches: &mut Vec<Touch>) {
        let Hierarchy { levels, by_part, by_function } = self;
        let mut count = |touch: Touch, missed: usize| {
            row(by_part, touch.part).0[missed] += 1;
            row(by_function, touch.function).0[missed] += 1;
        };
        for (missed, level) in levels.iter_mut().enumerate() {
            let mut going_on = 0;
            for at in 0..touches.len() {
                let touch = touches[at];
                if level.touch(touch.address) {
                    count(touch, missed);
                } else {
                    touches[going_on] = touch;
                    going_on += 1;
                }
            }
            touches.truncate(going_on);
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
