//! A map from words to values that are changed in place. Finding a key takes no lock and writes nothing.
//!
//! A key's hash picks a path through a tree, and the key lives in the first node of it that was free. Nodes are never
//! moved or freed, so the map is as large as it has ever had to be.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

const ROOT_BITS: u32 = 10;
const BRANCH_BITS: u32 = 2;
/// `Registry` reuses the low bits of its ids and counts generations in the high ones. With those left out of the hash,
/// a thread keeps coming back to the same few nodes. Only speed depends on this.
const HASHED_BITS: u64 = (1 << 48) - 1;
const FREE: u64 = 0;
/// 2^64 over the golden ratio.
pub(super) const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// No key is 0.
pub(super) struct Trie<V> {
    roots: Branches<V, { 1 << ROOT_BITS }>,
}

type Branches<V, const N: usize> = OnceLock<Box<[Node<V>; N]>>;

/// A place for one key.
#[derive(Default)]
pub(super) struct Node<V> {
    key: AtomicU64,
    pub(super) value: V,
    children: Branches<V, { 1 << BRANCH_BITS }>,
}

impl<V: Default> Trie<V> {
    pub(super) const fn new() -> Trie<V> {
        Trie { roots: OnceLock::new() }
    }

    #[inline]
    pub(super) fn find(&self, key: u64) -> Option<&Node<V>> {
        let mut path = Path::of(key);
        let mut node = &self.roots.get()?[path.turn(ROOT_BITS)];
        while node.key.load(Relaxed) != key {
            node = &node.children.get()?[path.turn(BRANCH_BITS)];
        }
        Some(node)
    }

    /// Finds or adds `key`. In a map that keys are removed from, it must be new, and gets some earlier key's value.
    #[inline]
    pub(super) fn insert(&self, key: u64) -> Option<&Node<V>> {
        let mut path = Path::of(key);
        let mut node = &grown(&self.roots)?[path.turn(ROOT_BITS)];
        while !node.claim(key) {
            node = &grown(&node.children)?[path.turn(BRANCH_BITS)];
        }
        Some(node)
    }
}

impl<V> Node<V> {
    #[inline]
    fn claim(&self, key: u64) -> bool {
        match self.key.load(Relaxed) {
            // Acquire: pairs with the release in `remove`, so that the last owner is done with the value.
            FREE => self.key.compare_exchange(FREE, key, Acquire, Relaxed).err().is_none_or(|other| other == key),
            other => other == key,
        }
    }

    #[cfg(feature = "layer")]
    #[inline]
    pub(super) fn remove(&self) {
        // Release: pairs with the exchange in `claim`.
        self.key.store(FREE, std::sync::atomic::Ordering::Release);
    }
}

struct Path(u64);

impl Path {
    #[inline]
    fn of(key: u64) -> Path {
        Path((key & HASHED_BITS).wrapping_mul(MIXER))
    }

    #[inline]
    fn turn(&mut self, bits: u32) -> usize {
        self.0 = self.0.rotate_left(bits);
        (self.0 % (1 << bits)) as usize
    }
}

#[inline]
fn grown<V: Default, const N: usize>(branches: &Branches<V, N>) -> Option<&[Node<V>; N]> {
    branches.get().map(|nodes| &**nodes).or_else(|| grow(branches))
}

/// Allocates before it enters the cell, since an allocator may itself trace.
#[cold]
fn grow<V: Default, const N: usize>(branches: &Branches<V, N>) -> Option<&[Node<V>; N]> {
    let nodes = std::iter::repeat_with(Node::default).take(N).collect::<Box<[_]>>().try_into().ok()?;
    Some(branches.get_or_init(|| nodes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_keeps_its_own_value() {
        let trie = Trie::<AtomicU64>::new();
        // The last few differ only in bits that are not hashed.
        let keys = || (1..20_000).chain((1..20).map(|high| high << 48 | 1));
        keys().for_each(|key| trie.insert(key).unwrap().value.store(!key, Relaxed));
        for key in keys() {
            assert_eq!(trie.find(key).unwrap().value.load(Relaxed), !key);
            assert_eq!(trie.insert(key).unwrap().value.load(Relaxed), !key);
        }
        assert!(trie.find(20_000).is_none());
    }
}
