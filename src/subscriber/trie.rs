//! A lock-free map from 64-bit keys to values that are changed in place. Finding a key writes nothing.
//!
//! A key's hash picks a path through a tree, and the key is stored in the first free node on that path. Nodes are
//! never moved or freed, so the map stays at its peak size.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use once_cell::race::OnceBox;

use crate::capture::unusual;

const ROOT_BITS: u32 = 10;
const BRANCH_BITS: u32 = 2;
/// `Registry` reuses the low bits of its ids and counts generations in the high ones. Leaving the high bits out of
/// the hash makes a thread reuse the same few nodes, which stay in its cache. Only speed depends on this.
const UNHASHED_BITS: u32 = 16;
const FREE: u64 = 0;
/// 2^64 over the golden ratio.
pub(super) const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// The map. The key 0 is reserved: it marks a free node.
pub(super) struct Trie<V> {
    roots: Branches<V, { 1 << ROOT_BITS }>,
}

/// Threads race to fill this cell and none waits, so a fork or a signal in the middle of filling it cannot deadlock.
type Branches<V, const N: usize> = OnceBox<[Node<V>; N]>;

/// A place for one key.
#[derive(Default)]
pub(super) struct Node<V> {
    key: AtomicU64,
    pub(super) value: V,
    children: Branches<V, { 1 << BRANCH_BITS }>,
}

impl<V: Default> Trie<V> {
    pub(super) const fn new() -> Trie<V> {
        Trie { roots: OnceBox::new() }
    }

    #[inline(always)]
    pub(super) fn find(&self, key: u64) -> Option<&Node<V>> {
        let mut path = Path::of(key);
        let mut node = &self.roots.get()?[path.next_index(ROOT_BITS)];
        while node.key.load(Relaxed) != key {
            unusual();
            node = &node.children.get()?[path.next_index(BRANCH_BITS)];
        }
        Some(node)
    }

    /// Finds or adds `key`. If keys are ever removed from this map, `key` must not be in it yet, and the node that it
    /// gets still holds an earlier key's value.
    #[inline]
    pub(super) fn insert(&self, key: u64) -> Option<&Node<V>> {
        let mut path = Path::of(key);
        let mut node = &get_or_grow(&self.roots)?[path.next_index(ROOT_BITS)];
        while !node.claim(key) {
            node = &get_or_grow(&node.children)?[path.next_index(BRANCH_BITS)];
        }
        Some(node)
    }
}

impl<V> Node<V> {
    #[inline(always)]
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

/// A key's hash, of which each level of the tree takes the next few bits.
struct Path(u64);

impl Path {
    #[inline]
    fn of(key: u64) -> Path {
        Path(key.wrapping_mul(HASH_MULTIPLIER << UNHASHED_BITS))
    }

    #[inline]
    fn next_index(&mut self, bits: u32) -> usize {
        let index = self.0 >> (u64::BITS - bits);
        self.0 <<= bits;
        index as usize
    }
}

#[inline]
fn get_or_grow<V: Default, const N: usize>(branches: &Branches<V, N>) -> Option<&[Node<V>; N]> {
    branches.get().or_else(|| grow(branches))
}

/// Builds the nodes on the heap, since the root array is too large for a small stack.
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
        // The last few keys differ only in bits that are not hashed.
        let keys = || (1..20_000).chain((1..20).map(|high| high << 48 | 1));
        keys().for_each(|key| trie.insert(key).unwrap().value.store(!key, Relaxed));
        for key in keys() {
            assert_eq!(trie.find(key).unwrap().value.load(Relaxed), !key);
            assert_eq!(trie.insert(key).unwrap().value.load(Relaxed), !key);
        }
        assert!(trie.find(20_000).is_none());
    }
}
