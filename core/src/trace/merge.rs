//! Merging sources that are each in time order, such as threads or stream files.

use std::hint::select_unpredictable;

/// A time, or anything else that puts items in time order.
pub trait MergeKey: Copy + Ord {
    /// No key is greater than this one.
    const MAX: Self;
}

impl MergeKey for u64 {
    const MAX: u64 = u64::MAX;
}

impl MergeKey for i128 {
    const MAX: i128 = i128::MAX;
}

/// Knows which source has the earliest next item. Sources are numbered from 0.
///
/// It is a tournament tree. Unlike a heap, it has no branch that depends on the keys, which processors cannot predict.
#[derive(Debug)]
pub struct TimeMerge<K = u64> {
    /// Keys with their sources. The second half has a leaf for each source; node `n` is the lesser of `2n` and `2n + 1`.
    nodes: Vec<(K, u32)>,
}

impl<K: MergeKey> Default for TimeMerge<K> {
    fn default() -> Self {
        TimeMerge { nodes: vec![Self::EXHAUSTED; 2] }
    }
}

impl<K: MergeKey> TimeMerge<K> {
    /// The node of a source that has no items left.
    const EXHAUSTED: (K, u32) = (K::MAX, u32::MAX);

    /// The least key and its source. If keys are equal, the source with the lowest number wins.
    #[inline(always)]
    pub fn first(&self) -> Option<(K, usize)> {
        unless_exhausted(self.nodes[1])
    }

    /// As [`first`](Self::first), but ignoring `source`, which must have been [`set`](Self::set) before.
    #[inline(always)]
    pub fn first_except(&self, source: usize) -> Option<(K, usize)> {
        let (mut node, mut least) = (self.nodes.len() / 2 + source, Self::EXHAUSTED);
        while node > 1 {
            least = lesser(least, self.nodes[node ^ 1]);
            node /= 2;
        }
        unless_exhausted(least)
    }

    /// Sets the key of a source's next item, or `None` if the source has no more.
    #[inline(always)]
    pub fn set(&mut self, source: usize, key: Option<K>) {
        if source >= self.nodes.len() / 2 {
            self.grow(source + 1);
        }
        let mut least = key.map_or(Self::EXHAUSTED, |key| (key, source as u32));
        let mut node = self.nodes.len() / 2 + source;
        while node > 1 {
            self.nodes[node] = least;
            least = lesser(least, self.nodes[node ^ 1]);
            node /= 2;
        }
        self.nodes[1] = least;
    }

    #[cold]
    fn grow(&mut self, sources: usize) {
        let (half, old) = (sources.next_power_of_two(), &self.nodes[self.nodes.len() / 2..]);
        let mut nodes = vec![Self::EXHAUSTED; 2 * half];
        nodes[half..][..old.len()].copy_from_slice(old);
        (1..half).rev().for_each(|node| nodes[node] = lesser(nodes[2 * node], nodes[2 * node + 1]));
        self.nodes = nodes;
    }
}

/// Selects each field separately, because the compiler uses a branch to select anything wider than a register.
#[inline(always)]
fn lesser<K: MergeKey>(one: (K, u32), other: (K, u32)) -> (K, u32) {
    let is_other = (other.0 < one.0) | (other.0 == one.0) & (other.1 < one.1);
    (select_unpredictable(is_other, other.0, one.0), select_unpredictable(is_other, other.1, one.1))
}

#[inline(always)]
fn unless_exhausted<K>((key, source): (K, u32)) -> Option<(K, usize)> {
    (source != u32::MAX).then_some((key, source as usize))
}
