//! Keeping samples for weeks in fixed memory: the older they are, the further apart.
//!
//! A table is shared by several rings, or levels. Most samples go to level 0, every eighth to level 1, every 64th to
//! level 2, and so on. So each level reaches eight times as far back as the one below.

use aftertrace_core::ring::ObservedTable;
use aftertrace_core::sys::memory::commit_pages;

const LEVELS: usize = 7;
const BITS_PER_LEVEL: u32 = 3;

/// A count of periods since the observer started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Step(pub(super) u64);

/// The ring that a sample goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Level(pub(super) usize);

impl Step {
    /// The level of a sample at this step, if the `previous` one of its series was at that step. A series that has
    /// skipped a level's turn takes it now.
    pub(super) fn level_after(self, previous: Option<Step>) -> Level {
        let changed_bits = previous.map_or(u64::MAX, |previous| previous.0 ^ self.0);
        Level(((changed_bits.max(1).ilog2() / BITS_PER_LEVEL) as usize).min(LEVELS - 1))
    }
}

/// The writing end of a table of samples.
pub(super) struct SampleRing {
    table: ObservedTable<'static>,
    written: [usize; LEVELS],
}

impl SampleRing {
    pub(super) fn new(table: ObservedTable<'static>) -> SampleRing {
        SampleRing { table, written: [0; LEVELS] }
    }

    /// Stores a sample in place of the oldest of its level.
    pub(super) fn push(&mut self, Level(level): Level, words: impl IntoIterator<Item = u64>) {
        let Some(place) = self.written[level].checked_rem(self.table.capacity() / LEVELS) else { return };
        self.written[level] = place + 1;
        // The levels are interleaved, so that the table takes its memory gradually.
        self.table.entry(place * LEVELS + level, commit_pages).map(|entry| entry.write(words));
    }
}

#[cfg(test)]
mod tests {
    use aftertrace_core::ring::Live;
    use aftertrace_core::sys::memory::Mapping;
    use aftertrace_core::wire::live::LiveLayout;
    use aftertrace_core::wire::observed::Topic;

    use super::*;

    #[test]
    fn after_three_days_the_samples_reach_back_to_the_start_and_thin_out_with_age() {
        let layout = LiveLayout::within(32 << 20);
        let table = Live::create(Mapping::anonymous(layout.words()).unwrap().leak(), layout).observed(Topic::Vitals);
        let (mut ring, mut last, end) = (SampleRing::new(table), None, 3 * 864_000);
        // The thread is sometimes late, and skips a step. Only the last steps of the lowest level matter.
        for step in (0..=end).filter(|step| step % 100 != 64 && (step % 64 < 2 || step + 2000 > end)).map(Step) {
            ring.push(step.level_after(last.replace(step)), [step.0]);
        }
        let written = table.entries().filter(|entry| entry.state().words() > 0);
        let mut steps: Vec<_> = written.map(|entry| entry.word(0).load(std::sync::atomic::Ordering::Relaxed)).collect();
        steps.sort_unstable();
        assert_eq!((steps[0], steps[steps.len() - 1]), (0, end));
        for pair in steps.windows(2) {
            let age = end - pair[0];
            assert!(pair[1] - pair[0] <= (age / 12).max(2), "{pair:?} at the age of {age}");
        }
    }
}
