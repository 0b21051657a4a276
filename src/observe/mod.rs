//! What the recorder sees without the program's help: vitals, each thread's times, and native stacks.
//!
//! The maintenance thread takes most of it, through an [`Observer`]. A thread that fails takes its own stack.
#![forbid(unsafe_code)]

#[cfg(target_os = "linux")]
mod cgroup;
#[cfg(target_os = "linux")]
mod kernel_file;
mod sample_ring;
#[cfg_attr(
    not(all(feature = "stacks", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "stacks_unsupported.rs"
)]
mod stacks;
#[cfg_attr(not(feature = "stacks"), allow(dead_code, reason = "only the unwinder reads it"))]
mod still_thread;
#[cfg_attr(not(target_os = "linux"), path = "system_unsupported.rs")]
mod system;
#[cfg(target_os = "linux")]
mod threads;
#[cfg(target_os = "linux")]
mod vitals;

use std::time::{Duration, Instant};

use aftertrace_core::ring::Live;
use aftertrace_core::sys::clock;
use aftertrace_core::wire::observed::{Gap, Metric, Reading, Topic};

use self::sample_ring::{SampleRing, Step};
pub(crate) use self::stacks::Stacks;
use self::system::System;
use crate::capture::current_gauge;
use crate::capture::shared::Shared;
use crate::memory::live_bytes;

/// The time from one [`Step`] to the next.
const PERIOD: Duration = Duration::from_millis(100);

/// Prepares the tables that recording threads write, and notes what the settings switch off. The caller has put
/// memory behind those tables.
pub(crate) fn prepare(live: Live<'_>, takes_vitals: bool, takes_stacks: bool) {
    live.observed(Topic::Gaps).entry(0, |_| true).map(|entry| entry.write([0, 0]));
    let gauges = live.observed(Topic::Gauges);
    gauges.entry(gauges.capacity().saturating_sub(1), |_| true);
    if !takes_vitals {
        live.note_gap(Gap::VitalsOff);
    }
    if !takes_stacks {
        live.note_gap(Gap::StacksOff);
    }
}

/// Takes the observations of the maintenance thread.
pub(crate) struct Observer {
    live: Live<'static>,
    started: Instant,
    last_step: Option<Step>,
    caught_up: Option<Step>,
    /// `None` if the vitals are switched off.
    vitals: Option<SampleRing>,
    gauge_values: SampleRing,
    system: System,
}

impl Observer {
    /// It opens files only if `has_own_descriptors`, because the program must not see them come and go.
    pub(crate) fn new(
        shared: &'static Shared,
        takes_vitals: bool,
        stacks: Option<&'static Stacks>,
        has_own_descriptors: bool,
    ) -> Observer {
        let live = shared.live;
        let takes_vitals = takes_vitals && live.observed(Topic::Vitals).capacity() > 0;
        Observer {
            live,
            started: Instant::now(),
            last_step: None,
            caught_up: None,
            vitals: takes_vitals.then(|| SampleRing::new(live.observed(Topic::Vitals))),
            gauge_values: SampleRing::new(live.observed(Topic::GaugeValues)),
            system: System::new(shared, takes_vitals, stacks, has_own_descriptors),
        }
    }

    /// Samples the threads' times once more, so that a dump which is about to be written has them up to its trigger. It
    /// does so at most once in a period.
    pub(crate) fn catch_up(&mut self) {
        if self.caught_up != self.last_step {
            self.caught_up = self.last_step;
            self.system.sample_threads();
        }
    }

    /// Takes one round of observations, unless this period has had one.
    pub(crate) fn poll(&mut self) {
        let step = Step((self.started.elapsed().as_nanos() / PERIOD.as_nanos()) as u64);
        let last = self.last_step.replace(step);
        if last == Some(step) {
            return;
        }
        let (level, ticks) = (step.level_after(last), clock::now());
        if let Some(vitals) = &mut self.vitals {
            let mut reading = Reading::default();
            reading.set(Metric::HeapBytes, live_bytes());
            self.system.read_vitals(level, &mut reading);
            vitals.push(level, std::iter::once(ticks.0).chain(reading.encode()));
        }
        for [key, value] in self.live.observed(Topic::Gauges).entries().filter_map(current_gauge) {
            self.gauge_values.push(level, [ticks.0, key, value]);
        }
        self.system.check_threads(step);
    }
}
