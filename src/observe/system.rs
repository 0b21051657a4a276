//! The observations that come from Linux.

use aftertrace_core::wire::observed::{Gap, Metric, Reading};

use super::sample_ring::{Level, Step};
use super::stacks::Stacks;
use super::threads::Threads;
use super::vitals::{self, VitalsFiles};
use crate::capture::shared::Shared;

/// The parts that are switched on, and that the system allows.
#[derive(Default)]
pub(super) struct System {
    files: Option<VitalsFiles>,
    threads: Option<Threads>,
}

impl System {
    pub(super) fn new(
        shared: &'static Shared,
        takes_vitals: bool,
        stacks: Option<&'static Stacks>,
        has_own_descriptors: bool,
    ) -> System {
        if !takes_vitals && stacks.is_none() {
            return System::default();
        }
        if !has_own_descriptors {
            shared.live.note_gap(Gap::SharedDescriptors);
            return System::default();
        }
        let threads = Threads::new(shared, takes_vitals, stacks);
        if threads.is_none() {
            shared.live.note_gap(Gap::NoProc);
        }
        System { files: takes_vitals.then(|| VitalsFiles::new(shared.live)), threads }
    }

    pub(super) fn read_vitals(&mut self, level: Level, reading: &mut Reading) {
        vitals::read_usage(level, reading);
        self.files.iter_mut().for_each(|files| files.read(level, reading));
        reading.set(Metric::Threads, self.threads.as_ref().and_then(Threads::count));
    }

    pub(super) fn sample_threads(&mut self) {
        self.threads.iter_mut().for_each(Threads::sample_again);
    }

    pub(super) fn check_threads(&mut self, step: Step) {
        self.threads.iter_mut().for_each(|threads| threads.check(step));
    }
}
