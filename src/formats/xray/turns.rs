//! Which thread has the earliest record.

use crate::trace::ThreadId;

/// A thread with no records left.
const DONE: u128 = u128::MAX;

/// A tournament tree. Unlike a heap, it takes no branch that depends on the times, which no processor can predict.
#[derive(Debug)]
pub(super) struct Turns {
    /// A tick above a thread's id. The second half has the threads, and node `n` is the lesser of `2n` and `2n + 1`.
    nodes: Vec<u128>,
}

impl Turns {
    pub(super) fn new(threads: usize) -> Turns {
        Turns { nodes: vec![DONE; 2 * threads.max(1)] }
    }

    #[inline(always)]
    pub(super) fn first(&self) -> Option<ThreadId> {
        (self.nodes[1] != DONE).then_some(ThreadId(self.nodes[1] as u32))
    }

    /// Gives the tick of a thread's next record, if it has one.
    #[inline(always)]
    pub(super) fn set(&mut self, thread: ThreadId, tick: Option<u64>) {
        let mut least = tick.map_or(DONE, |tick| u128::from(tick) << 64 | u128::from(thread.0));
        let mut node = self.nodes.len() / 2 + thread.index();
        while node > 1 {
            self.nodes[node] = least;
            let sibling = self.nodes[node ^ 1];
            least = std::hint::select_unpredictable(sibling < least, sibling, least);
            node /= 2;
        }
        self.nodes[1] = least;
    }
}
