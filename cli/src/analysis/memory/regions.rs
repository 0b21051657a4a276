//! Which annotation covers an address.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

/// A search looks at no more than this many annotations of similar length that start before an address.
const MAX_OVERLAP: usize = 64;
const RECENT: usize = 8;

/// The end and value of each annotation, by its start and serial number.
type LengthClass<T> = BTreeMap<(u64, u64), (u64, T)>;

/// The annotations that are in force, each with a value. Where several cover an address, the smallest counts, and of
/// equally small ones the latest.
pub struct Regions<T> {
    /// The annotations, grouped by the logarithm of their length, which bounds how far back a search must look.
    by_length: BTreeMap<u32, LengthClass<T>>,
    /// For each start address, the serial numbers and ends of its annotations, the latest last.
    by_start: HashMap<u64, Vec<(u64, u64)>>,
    /// How many annotations start or end at each address. A search gives the same answer for all addresses between two
    /// edges.
    edges: BTreeMap<u64, u32>,
    serial: u64,
    recent: [(Range<u64>, Option<T>); RECENT],
    oldest: usize,
}

impl<T: Copy> Regions<T> {
    pub fn new() -> Regions<T> {
        let (by_length, by_start, edges) = Default::default();
        Regions { by_length, by_start, edges, serial: 0, recent: [const { (0..0, None) }; RECENT], oldest: 0 }
    }

    pub fn add(&mut self, range: Range<u64>, value: T) {
        self.serial += 1;
        self.by_start.entry(range.start).or_default().push((self.serial, range.end));
        let key = (range.start, self.serial);
        self.class(&range).insert(key, (range.end, value));
        [range.start, range.end].into_iter().for_each(|edge| *self.edges.entry(edge).or_default() += 1);
        self.forget(&range);
    }

    /// Removes the latest annotation that starts at `start`.
    pub fn remove(&mut self, start: u64) {
        let Some(here) = self.by_start.get_mut(&start) else { return };
        let Some((serial, end)) = here.pop() else { return };
        if here.is_empty() {
            self.by_start.remove(&start);
        }
        self.class(&(start..end)).remove(&(start, serial));
        for edge in [start, end] {
            match self.edges.get_mut(&edge) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.edges.remove(&edge)),
            }
        }
        self.forget(&(start..end));
    }

    fn class(&mut self, range: &Range<u64>) -> &mut LengthClass<T> {
        self.by_length.entry((range.end - range.start).max(1).ilog2()).or_default()
    }

    fn forget(&mut self, changed: &Range<u64>) {
        let stale = self.recent.iter_mut().filter(|(known, _)| known.start < changed.end && changed.start < known.end);
        stale.for_each(|(known, _)| *known = 0..0);
    }

    #[inline(always)]
    pub fn find(&mut self, address: u64) -> Option<T> {
        match self.recent.iter().find(|(known, _)| address.wrapping_sub(known.start) < known.end - known.start) {
            Some(&(_, found)) => found,
            None => self.search(address),
        }
    }

    #[inline(never)]
    fn search(&mut self, address: u64) -> Option<T> {
        let found = self.by_length.iter().find_map(|(&log, class)| {
            let earliest = address.saturating_sub(u64::MAX >> (63 - log));
            let near = class.range((earliest, 0)..=(address, u64::MAX)).rev().take(MAX_OVERLAP);
            let covering = near.filter(|(_, (end, _))| address < *end);
            covering.min_by_key(|&(&(start, serial), &(end, _))| (end - start, !serial)).map(|(_, &(_, value))| value)
        });
        let start = self.edges.range(..=address).next_back().map_or(0, |(&edge, _)| edge);
        let end = self.edges.range(address.saturating_add(1)..).next().map_or(u64::MAX, |(&edge, _)| edge);
        self.recent[self.oldest] = (start..end, found);
        self.oldest = (self.oldest + 1) % RECENT;
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_plain_list() {
        let (mut regions, mut list, mut state) = (Regions::new(), Vec::<(Range<u64>, u32)>::new(), 1u64);
        let mut below = |limit: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) % limit
        };
        for step in 0..20_000 {
            let address = below(200);
            match below(8) {
                0 if list.len() < 30 => {
                    list.push((address..address + below(70), step));
                    regions.add(list[list.len() - 1].0.clone(), step);
                }
                1 if !list.is_empty() => {
                    let start = list[address as usize % list.len()].0.start;
                    list.remove(list.iter().rposition(|(range, _)| range.start == start).unwrap());
                    regions.remove(start);
                }
                _ => {
                    let covering = list.iter().rev().filter(|(range, _)| range.contains(&address));
                    let expected = covering.min_by_key(|(range, _)| range.end - range.start).map(|&(_, step)| step);
                    assert_eq!(regions.find(address), expected);
                }
            }
        }
    }
}
