//! Watching every thread of the process, whether it records or not: what it spends, and whether it is blocked.
//!
//! A thread whose CPU clock stands still has not run, so one cheap call tells that nothing else needs reading. Each step
//! does a bounded amount of the costlier work, and the threads that have waited longest for it go first.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;

use aftertrace_core::sys::clock;
use aftertrace_core::wire::Ticks;
use aftertrace_core::wire::observed::{ABSENT, Gap, Topic};

use super::kernel_file::KernelFile;
use super::sample_ring::{SampleRing, Step};
use super::stacks::{BlockedStacks, Stacks};
use super::still_thread::StillThread;
use crate::capture::shared::Shared;
use crate::sys::{thread, usage};

const TASKS: &str = "/proc/self/task";
/// A thread that has not run for this many steps is parked, and is checked only in turn with the others that are.
const PARKED_AFTER_STEPS: u64 = 5;
const PARKED_PER_STEP: usize = 128;
const SAMPLES_PER_STEP: usize = 32;
/// A longer list of threads is read less often: it takes one step for each this many threads.
const LISTED_PER_STEP: usize = 256;

/// A time, on both of the observer's clocks.
#[derive(Clone, Copy)]
struct Moment {
    step: Step,
    ticks: Ticks,
}

struct Watched {
    cpu_ns: u64,
    /// The first and the last time at which the clock had that value.
    still: [Moment; 2],
    /// The last sample of its times.
    sample: Option<Sample>,
}

#[derive(Clone, Copy)]
struct Sample {
    running_ns: u64,
    runnable_ns: Option<u64>,
    taken: Moment,
    /// The last time at which the thread had not run since.
    confirmed: Moment,
}

pub(super) struct Threads {
    shared: &'static Shared,
    folder: File,
    own_tid: u64,
    /// By tid.
    watched: HashMap<u64, Watched>,
    next_listing: Step,
    /// A thread has ended since the last listing, so another may have begun without a change of the count.
    has_lost_one: bool,
    /// `None` if the vitals are switched off.
    times: Option<SampleRing>,
    blocked: Option<BlockedStacks>,
}

impl Threads {
    /// Gives `None` if `/proc` is missing, or is that of a pid namespace in which the threads have other ids.
    pub(super) fn new(shared: &'static Shared, takes_times: bool, stacks: Option<&'static Stacks>) -> Option<Threads> {
        let own_pid = std::fs::read_link("/proc/self").ok()?.to_str()?.parse::<u32>().ok()?;
        Some(Threads {
            shared,
            folder: File::open(TASKS).ok().filter(|_| own_pid == std::process::id())?,
            own_tid: thread::tid(),
            watched: HashMap::new(),
            next_listing: Step(0),
            has_lost_one: false,
            times: takes_times.then(|| SampleRing::new(shared.live.observed(Topic::ThreadTimes))),
            blocked: stacks.map(BlockedStacks::new),
        })
    }

    /// How many threads the process has, the recorder's included.
    pub(super) fn count(&self) -> Option<u64> {
        // A folder has two links, and one for each folder in it.
        self.folder.metadata().ok()?.nlink().checked_sub(2).filter(|&count| count > 0)
    }

    pub(super) fn check(&mut self, step: Step) {
        self.read_clocks(step);
        if step >= self.next_listing && (self.has_lost_one || self.count() != Some(self.watched.len() as u64)) {
            self.add_new(step);
        }
        self.sample_times();
        if let Some(blocked) = &mut self.blocked {
            let is_still = |thread: &Watched| thread.still[0].step < step && thread.still[1].step == step;
            let still = self.watched.iter().filter(|(_, thread)| is_still(thread)).map(|(&tid, thread)| StillThread {
                tid,
                cpu_ns: thread.cpu_ns,
                since: thread.still[0].ticks,
                until: thread.still[1].ticks,
            });
            blocked.observe(still);
        }
    }

    /// Samples the threads' times between two steps.
    pub(super) fn sample_again(&mut self) {
        if let Some(step) = self.watched.values().map(|thread| thread.still[1].step).max() {
            self.read_clocks(step);
            self.sample_times();
        }
    }

    fn read_clocks(&mut self, step: Step) {
        let is_parked = |thread: &Watched| thread.still[1].step.0 - thread.still[0].step.0 >= PARKED_AFTER_STEPS;
        let (mut due, mut parked) = (Vec::new(), Vec::new());
        for (&tid, thread) in &self.watched {
            if is_parked(thread) { &mut parked } else { &mut due }.push((thread.still[1].step, tid));
        }
        due.extend(longest_waiting(parked, PARKED_PER_STEP));
        for (_, tid) in due {
            // The thread stands still for all of the time between the first reading's end and the last one's start.
            let (before, cpu_ns, after) = (clock::now(), usage::thread_cpu_ns(tid), clock::now());
            match (self.watched.get_mut(&tid), cpu_ns) {
                (Some(thread), Some(cpu_ns)) if thread.cpu_ns == cpu_ns => {
                    thread.still[1] = Moment { step, ticks: before };
                    let sample = thread.sample.as_mut().filter(|sample| sample.running_ns == cpu_ns);
                    sample.into_iter().for_each(|sample| sample.confirmed = Moment { step, ticks: before });
                    continue;
                }
                (Some(thread), Some(cpu_ns)) => {
                    (thread.cpu_ns, thread.still) = (cpu_ns, [Moment { step, ticks: after }; 2])
                }
                _ => self.has_lost_one |= self.watched.remove(&tid).is_some(),
            }
            self.blocked.iter_mut().for_each(|blocked| blocked.end_wait(tid));
        }
    }

    fn add_new(&mut self, step: Step) {
        self.has_lost_one = false;
        let Ok(listing) = std::fs::read_dir(TASKS) else {
            self.next_listing = Step(step.0 + 100);
            return self.shared.live.note_gap(Gap::NoProc);
        };
        for tid in listing.map_while(Result::ok).filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            if let Some(cpu_ns) = (!self.watched.contains_key(&tid)).then(|| usage::thread_cpu_ns(tid)).flatten() {
                self.watched
                    .insert(tid, Watched { cpu_ns, still: [Moment { step, ticks: clock::now() }; 2], sample: None });
            }
        }
        self.next_listing = Step(step.0 + 1 + (self.watched.len() / LISTED_PER_STEP) as u64);
    }

    /// Samples the times of the threads that have run since their last sample.
    fn sample_times(&mut self) {
        let Some(times) = &mut self.times else { return };
        let has_run = |thread: &Watched| thread.sample.is_none_or(|sample| sample.running_ns != thread.cpu_ns);
        let moved = self.watched.iter().filter(|(_, thread)| has_run(thread) && thread.cpu_ns != 0);
        let moved = moved.filter(|&(&tid, _)| tid != self.own_tid);
        let moved = moved.map(|(&tid, thread)| (thread.sample.map_or(thread.still[0], |it| it.taken).step, tid));
        for (_, tid) in longest_waiting(moved.collect(), SAMPLES_PER_STEP) {
            let Some(thread) = self.watched.get_mut(&tid) else { continue };
            let step = thread.still[1].step;
            let runnable_ns = KernelFile::open(format!("{TASKS}/{tid}/schedstat")).parse(parse_runnable);
            let Some(running_ns) = usage::thread_cpu_ns(tid) else { continue };
            let taken = Moment { step, ticks: clock::now() };
            let sample = Sample { running_ns, runnable_ns, taken, confirmed: taken };
            let mut push = |at: Moment, previous, of: Sample| {
                let words = [at.ticks.0, tid, of.running_ns, of.runnable_ns.unwrap_or(ABSENT)];
                times.push(at.step.level_after(Some(previous)), words);
                at.step
            };
            let previous = thread.sample.replace(sample).map_or(Step(step.0.saturating_sub(1)), |last| {
                let idle_until = last.idle_until(sample, self.shared);
                idle_until.map_or(last.taken.step, |until| push(until, last.taken.step, last))
            });
            push(taken, previous, sample);
        }
    }
}

impl Sample {
    /// Until when this sample's values still held, given the `next` one. The kernel counts a wait for a processor only
    /// when it ends, so the thread may have been runnable while its clock stood still.
    fn idle_until(self, next: Sample, shared: &Shared) -> Option<Moment> {
        let runnable_ns = next.runnable_ns.zip(self.runnable_ns).map_or(0, |(next, last)| next.saturating_sub(last));
        let busy = shared.tick_rate().ticks(runnable_ns + next.running_ns.saturating_sub(self.running_ns));
        let ticks = self.confirmed.ticks.min(Ticks(next.taken.ticks.0.saturating_sub(busy)));
        (ticks > self.taken.ticks).then_some(Moment { ticks, ..self.confirmed })
    }
}

/// The `most` threads with the earliest steps.
fn longest_waiting(mut threads: Vec<(Step, u64)>, most: usize) -> Vec<(Step, u64)> {
    if threads.len() > most {
        threads.select_nth_unstable(most);
        threads.truncate(most);
    }
    threads
}

/// The file has the time spent running, the time spent on a run queue, and the number of turns. A kernel that does not
/// keep them gives three zeros.
fn parse_runnable(text: &str) -> Option<u64> {
    let mut numbers = text.split(' ').skip(1).map(|number| number.parse::<u64>().ok());
    let (runnable, turns) = (numbers.next()??, numbers.next()??);
    (turns > 0).then_some(runnable)
}

#[cfg(test)]
mod tests {
    #[test]
    fn runnable_time_is_absent_where_the_kernel_does_not_keep_it() {
        assert_eq!(
            ["81 1362416 1", "5 0 2", "0 0 0", ""].map(super::parse_runnable),
            [Some(1362416), Some(0), None, None]
        );
    }
}
