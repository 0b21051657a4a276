//! What the models share.

use crate::atomic::AtomicU64;
use crate::ring::{Chunk, FrameSink, Live, Snapshot};
use crate::wire::Word;
use crate::wire::chunk::Commit;
use crate::wire::frame::FrameKind;
use crate::wire::live::{LiveLayout, Table, at, open, thread};
use crate::wire::observed::Topic;

/// Runs `model` in every interleaving that has at most `preemptions`.
pub(crate) fn check(preemptions: usize, model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 5000;
    builder.check(model);
}

/// Zeros that, like a recording's mapping, are never freed.
pub(crate) fn words(count: usize) -> &'static [AtomicU64] {
    Vec::from_iter((0..count).map(|_| AtomicU64::new(0))).leak()
}

/// A chunk's commit word and the words after it.
pub(crate) fn read(chunk: Chunk<'_>) -> Option<(Commit, Vec<u64>)> {
    let mut copy = [[0; 8]; 8];
    let commit = chunk.read(&mut copy)?;
    assert_eq!(u64::from_le_bytes(copy[0]), commit.0);
    Some((commit, numbers(&copy[1..commit.words()])))
}

pub(crate) fn numbers(words: &[Word]) -> Vec<u64> {
    words.iter().copied().map(u64::from_le_bytes).collect()
}

/// A live file with one thread slot, a few words for sites, two open entries and no chunks.
pub(crate) fn live() -> Live<'static> {
    let mut end = at::OBSERVED + 2 * Topic::ALL.len();
    let mut table = |stride: usize, count: usize| {
        end += stride * count;
        Table { offset: end - stride * count, stride, count }
    };
    let (threads, sites, open, chunks) = (table(thread::WORDS, 1), table(1, 8), table(open::STRIDE, 2), table(1, 0));
    Live::create(
        words(end),
        LiveLayout {
            threads,
            sites,
            open,
            small_open: Table::NONE,
            history: Table::NONE,
            observed: Topic::ALL.map(|_| Table::NONE),
            chunks,
        },
    )
}

/// The frames that `copy` gives.
pub(crate) fn frames(live: Live<'_>, copy: impl FnOnce(&mut Snapshot<'_>)) -> Vec<(FrameKind, Vec<u64>)> {
    struct Frames(Vec<(FrameKind, Vec<u64>)>);
    impl FrameSink for Frames {
        fn frame(&mut self, kind: FrameKind, words: &[Word]) {
            self.0.push((kind, numbers(words)));
        }
    }
    let mut sink = Frames(Vec::new());
    copy(&mut Snapshot { live, scratch: &mut vec![[0; 8]; 128], sink: &mut sink });
    sink.0
}
