//! One cache line, as it moves between the threads that use it.

use aftertrace_core::trace::{SiteId, ThreadId};
use serde::Serialize;

use crate::analysis::memory::parts::PartId;

/// The most threads that are followed for a line, and the most parts for each thread. At a limit, the least used is
/// dropped.
const MAX_USERS: usize = 256;
const MAX_USES: usize = 32;

/// A bit for each byte of a line.
pub type ByteMask = u128;

/// The bytes of one access that fall in one line.
#[derive(Clone, Copy)]
pub struct LineAccess {
    pub thread: ThreadId,
    pub bytes: ByteMask,
    pub writes: bool,
    pub part: PartId,
    pub function: Option<SiteId>,
}

/// What one thread did to one part of a line.
pub struct PartUse {
    pub part: PartId,
    /// The function of the latest access.
    pub function: Option<SiteId>,
    pub bytes: ByteMask,
    pub reads: u64,
    pub writes: u64,
}

#[derive(Clone, Copy, Default)]
struct TouchedBytes {
    any: ByteMask,
    written: ByteMask,
}

impl TouchedBytes {
    fn add(&mut self, other: TouchedBytes) {
        (self.any, self.written) = (self.any | other.any, self.written | other.written);
    }

    /// Whether either side wrote a byte that the other touched.
    fn conflicts_with(self, other: TouchedBytes) -> bool {
        self.written & other.any | self.any & other.written != 0
    }
}

pub struct LineUser {
    pub thread: ThreadId,
    pub uses: Vec<PartUse>,
    accesses: u64,
    ever: TouchedBytes,
    /// What other threads have touched since this thread last took the line.
    meanwhile: TouchedBytes,
    /// What other threads had touched when this thread last took the line. It is `None` once that transfer is known to
    /// be true or false sharing.
    undecided_transfer: Option<TouchedBytes>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Sharing {
    False,
    True,
}

#[derive(Default)]
pub struct CacheLine {
    pub users: Vec<LineUser>,
    /// The last thread to use the line, and what it has touched since any other thread used the line.
    last: Option<(ThreadId, TouchedBytes)>,
    pub false_transfers: u64,
    pub true_transfers: u64,
}

impl CacheLine {
    /// A thread takes the line when it reads after another's write, or writes after another's access. That is true
    /// sharing if, before it loses the line again, it touches a byte that the others wrote or writes one that they read.
    pub fn touch(&mut self, touch: LineAccess) {
        let touched = TouchedBytes { any: touch.bytes, written: if touch.writes { touch.bytes } else { 0 } };
        let at = self.index_of(touch.thread);
        let run = self.last.filter(|&(thread, _)| thread == touch.thread).map(|(_, run)| run);
        let user = &mut self.users[at];
        if user.meanwhile.written != 0 || touch.writes && user.meanwhile.any != 0 {
            self.false_transfers += 1;
            user.undecided_transfer = Some(std::mem::take(&mut user.meanwhile));
        }
        if user.undecided_transfer.take_if(|others| touched.conflicts_with(*others)).is_some() {
            (self.false_transfers, self.true_transfers) = (self.false_transfers - 1, self.true_transfers + 1);
        }
        user.note(touch, touched);
        self.last.insert((touch.thread, run.unwrap_or_default())).1.add(touched);
        for other in self.users.iter_mut().filter(|other| other.thread != touch.thread) {
            other.meanwhile.add(touched);
            if touch.writes {
                other.undecided_transfer = None;
            }
        }
    }

    /// Finds or adds the thread's entry in `users`. A new thread counts as having missed only the last user's accesses.
    fn index_of(&mut self, thread: ThreadId) -> usize {
        self.users.iter().position(|user| user.thread == thread).unwrap_or_else(|| {
            let (uses, ever, meanwhile) = (Vec::new(), TouchedBytes::default(), self.last.unwrap_or_default().1);
            let user = LineUser { thread, uses, accesses: 0, ever, meanwhile, undecided_transfer: None };
            add_within(&mut self.users, MAX_USERS, user, |user| user.accesses)
        })
    }

    pub fn transfers(&self) -> u64 {
        self.false_transfers + self.true_transfers
    }

    /// The kind of sharing, if the line moved at least `least` times. With that many false transfers it counts as false
    /// sharing, even if there are more true ones.
    pub fn by_transfers(&self, least: u64) -> Option<Sharing> {
        let is_false = self.false_transfers >= least || self.false_transfers > self.true_transfers;
        (self.transfers() >= least).then_some(if is_false { Sharing::False } else { Sharing::True })
    }

    /// The kind of sharing among threads that each used annotated parts at least `least` times, whether or not they ran
    /// at the same time. There must be two such threads, one of which wrote.
    pub fn by_use(&self, least: u64) -> Option<Sharing> {
        let is_busy = |user: &&LineUser| {
            let annotated = user.uses.iter().filter(|it| it.part != PartId::UNANNOTATED);
            annotated.map(|it| it.reads + it.writes).sum::<u64>() >= least
        };
        let busy: Vec<_> = self.users.iter().filter(is_busy).map(|user| user.ever).collect();
        let pairs = busy.iter().enumerate().flat_map(|(at, a)| busy[..at].iter().map(move |b| (*a, *b)));
        let with_a_writer = pairs.filter(|(a, b)| a.written | b.written != 0);
        with_a_writer.map(|(a, b)| if a.conflicts_with(b) { Sharing::True } else { Sharing::False }).min()
    }
}

impl LineUser {
    fn note(&mut self, LineAccess { part, function, bytes, writes, .. }: LineAccess, touched: TouchedBytes) {
        self.accesses += 1;
        self.ever.add(touched);
        let at = self.uses.iter().position(|known| known.part == part).unwrap_or_else(|| {
            let new = PartUse { part, function, bytes, reads: 0, writes: 0 };
            add_within(&mut self.uses, MAX_USES, new, |known| known.reads + known.writes)
        });
        let known = &mut self.uses[at];
        (known.function, known.bytes) = (function, known.bytes | bytes);
        *(if writes { &mut known.writes } else { &mut known.reads }) += 1;
    }
}

/// Adds `new` to a list of at most `limit` items, dropping the one of least weight if need be. Returns its index.
fn add_within<T>(list: &mut Vec<T>, limit: usize, new: T, weight: impl Fn(&T) -> u64) -> usize {
    if list.len() == limit {
        list.swap_remove((0..limit).min_by_key(|&at| weight(&list[at])).unwrap_or(0));
    }
    list.push(new);
    list.len() - 1
}
