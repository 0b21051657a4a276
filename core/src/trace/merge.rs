//! Which thread has the earliest record.

use std::hint::select_unpredictable;

use crate::trace::ThreadId;

#[derive(Clone, Copy, Debug)]
struct Node {
    tick: u64,
    thread: u32,
}

/// A thread with no records left.
const DONE: Node = Node { tick: u64::MAX, thread: u32::MAX };

/// A tournament tree. Unlike a heap, it takes no branch that depends on the times, which no processor can predict.
#[derive(Debug)]
pub struct TimeMerge {
    /// The second half has the threads, and node `n` is the lesser of `2n` and `2n + 1`.
    nodes: Vec<Node>,
}

impl Default for TimeMerge {
    fn default() -> TimeMerge {
        TimeMerge { nodes: vec![DONE; 2] }
    }
}

impl TimeMerge {
    /// The earliest tick, and its thread. Of equal ones it is the first thread's.
    #[inline(always)]
    pub fn first(&self) -> Option<(u64, ThreadId)> {
        entry(self.nodes[1])
    }

    /// As [`first`](Self::first), of all threads but this one, which has been set.
    #[inline(always)]
    pub fn first_but(&self, thread: ThreadId) -> Option<(u64, ThreadId)> {
        let (mut node, mut least) = (self.nodes.len() / 2 + thread.index(), DONE);
        while node > 1 {
            least = lesser(least, self.nodes[node ^ 1]);
            node /= 2;
        }
        entry(least)
    }

    /// Gives the tick of a thread's next record, if it has one.
    #[inline(always)]
    pub fn set(&mut self, thread: ThreadId, tick: Option<u64>) {
        if thread.index() >= self.nodes.len() / 2 {
            self.grow(thread.index() + 1);
        }
        let mut least = tick.map_or(DONE, |tick| Node { tick, thread: thread.0 });
        let mut node = self.nodes.len() / 2 + thread.index();
        while node > 1 {
            self.nodes[node] = least;
            least = lesser(least, self.nodes[node ^ 1]);
            node /= 2;
        }
        self.nodes[1] = least;
    }

    #[cold]
    fn grow(&mut self, threads: usize) {
        let (half, old) = (threads.next_power_of_two(), &self.nodes[self.nodes.len() / 2..]);
        let mut nodes = vec![DONE; 2 * half];
        nodes[half..][..old.len()].copy_from_slice(old);
        (1..half).rev().for_each(|node| nodes[node] = lesser(nodes[2 * node], nodes[2 * node + 1]));
        self.nodes = nodes;
    }
}

/// Field by field, since the compiler makes a branch of choosing anything wider than a register.
#[inline(always)]
fn lesser(one: Node, other: Node) -> Node {
    let is_other = (other.tick < one.tick) | (other.tick == one.tick) & (other.thread < one.thread);
    Node {
        tick: select_unpredictable(is_other, other.tick, one.tick),
        thread: select_unpredictable(is_other, other.thread, one.thread),
    }
}

#[inline(always)]
fn entry(Node { tick, thread }: Node) -> Option<(u64, ThreadId)> {
    (thread != DONE.thread).then_some((tick, ThreadId(thread)))
}
