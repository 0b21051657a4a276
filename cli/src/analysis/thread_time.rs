//! How much of some time a thread spent running, waiting for a processor, and blocked.
//!
//! The recorder samples each thread's totals. Between two samples it is not known what came when, so the result is a
//! range for each of the three.

use aftertrace_core::trace::Nanos;
use aftertrace_core::trace::observations::{Observations, Occasion, Sighting, ThreadTimes};
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Bounds {
    pub min_ns: u64,
    pub max_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct ThreadTime {
    pub time_ns: u64,
    pub duration_ns: u64,
    pub running: Bounds,
    pub runnable: Bounds,
    pub blocked: Bounds,
}

/// The time between two samples, and by how much the thread's totals rose in it.
#[derive(Clone, Copy)]
struct Stretch {
    from: Nanos,
    to: Nanos,
    running: u64,
    runnable: Option<u64>,
}

impl Stretch {
    /// Gives `None` if the totals fell, since they are then those of two threads that had the same id.
    fn between((from, first): (Nanos, ThreadTimes), (to, last): (Nanos, ThreadTimes)) -> Option<Stretch> {
        let runnable = last.runnable.zip(first.runnable).and_then(|(last, first)| last.0.checked_sub(first.0));
        Some(Stretch { from, to, running: last.running.0.checked_sub(first.running.0)?, runnable })
    }

    fn length(&self) -> u64 {
        self.to.since(self.from).0
    }

    fn inside(&self, from: Nanos, to: Nanos) -> u64 {
        self.to.min(to).since(self.from.max(from)).0
    }
}

/// For how long before the end of `stretches` the thread may already have been waiting for a processor.
fn uncounted_wait(stretches: &[Stretch]) -> u64 {
    let last_turn = stretches.iter().rposition(|stretch| stretch.running > 0).unwrap_or(0);
    stretches[last_turn..].iter().map(|stretch| stretch.length().saturating_sub(stretch.running)).sum()
}

impl ThreadTime {
    /// The thread is taken to run at `from` and at `to`, as it does when it records. Gives `None` if the samples account
    /// for less than a third of the time.
    pub fn of(observations: &Observations, tid: u64, from: Nanos, to: Nanos) -> Option<ThreadTime> {
        let points: Vec<_> =
            observations.thread_times.get(&tid).into_iter().flat_map(|series| series.points()).collect();
        let stretches: Vec<_> = points.windows(2).filter_map(|pair| Stretch::between(pair[0], pair[1])).collect();
        let (mut running, mut runnable, mut covered, mut most_awake) = (0, 0u64, 0, 0u64);
        for (index, stretch) in stretches.iter().enumerate().filter(|(_, it)| it.inside(from, to) > 0) {
            let inside = stretch.inside(from, to);
            let outside = stretch.length() - inside;
            // The kernel counts a wait for a processor only when it ends, so it may have begun in an earlier stretch.
            let earlier = if stretch.from < from { uncounted_wait(&stretches[..index]) } else { 0 };
            running += stretch.running.saturating_sub(outside).min(inside);
            runnable = runnable.saturating_add(stretch.runnable.unwrap_or(0).saturating_sub(outside + earlier));
            covered += inside;
            most_awake = most_awake
                .saturating_add(stretch.running.min(inside))
                .saturating_add(stretch.runnable.unwrap_or(inside));
        }
        let are_all_waits_counted = stretches.iter().any(|stretch| stretch.from < to && to <= stretch.to);
        let blocked = if are_all_waits_counted { covered.saturating_sub(most_awake) } else { 0 };
        let duration_ns = to.since(from).0;
        let runnable = runnable.min(duration_ns.saturating_sub(running));
        let seen_blocked =
            waits_within(observations, tid, from, to).map(|(_, time)| time.0).fold(0, u64::saturating_add);
        let blocked = blocked.max(seen_blocked).min(duration_ns.saturating_sub(running + runnable));
        let unknown = duration_ns.saturating_sub(running + runnable + blocked);
        let bounds = |min_ns| Bounds { min_ns, max_ns: min_ns + unknown };
        let [running, runnable, blocked] = [running, runnable, blocked].map(bounds);
        (unknown < duration_ns / 3 * 2).then_some(ThreadTime {
            time_ns: from.0,
            duration_ns,
            running,
            runnable,
            blocked,
        })
    }
}

/// The waits of a thread that reach into the time from `from` to `to`, each with how much of it lies there.
pub fn waits_within(
    observations: &Observations,
    tid: u64,
    from: Nanos,
    to: Nanos,
) -> impl Iterator<Item = (&Sighting, Nanos)> {
    let is_wait =
        move |it: &&Sighting| it.tid == tid && matches!(it.occasion, Occasion::Blocked | Occasion::WasBlocked);
    let waits = observations.sightings.values().filter(is_wait);
    waits.map(move |wait| (wait, wait.until.min(to).since(wait.since.max(from)))).filter(|&(_, time)| time > Nanos(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A thread is in one of the three states for each unit of time, and is sampled at random times. As in the kernel,
    /// a wait for a processor follows a sleep or a turn, is followed by a turn, and counts once it has ended.
    #[test]
    fn the_true_times_lie_within_the_bounds() {
        let mut answered = 0;
        for seed in 0..500 {
            let (mut random, mut states) = (fastrand::Rng::with_seed(seed), Vec::new());
            while states.len() < 2000 {
                for state in [2, 1, 0] {
                    let length = if state == 0 || random.bool() { random.usize(1..100) } else { 0 };
                    states.extend(std::iter::repeat_n(state, length));
                }
            }
            let total = |state, from, to| states[from..to].iter().filter(|&&it| it == state).count() as u64;
            let last_turn = |at: usize| states[..=at].iter().rposition(|&state| state == 0).unwrap_or(0);
            let sample = |at| {
                (
                    Nanos(at as u64),
                    ThreadTimes { running: Nanos(total(0, 0, at)), runnable: Some(Nanos(total(1, 0, last_turn(at)))) },
                )
            };
            let series = (0..20)
                .map(|_| random.usize(..2000))
                .chain([last_turn(1999)])
                .filter(|&at| at <= last_turn(1999))
                .map(sample)
                .collect();
            let observations = Observations { thread_times: [(7, series)].into(), ..Observations::default() };
            let from = last_turn(random.usize(300..1400));
            let to = last_turn(from + random.usize(1..500));
            let Some(time) = ThreadTime::of(&observations, 7, Nanos(from as u64), Nanos(to as u64)) else { continue };
            for (state, bounds) in [time.running, time.runnable, time.blocked].into_iter().enumerate() {
                assert!((bounds.min_ns..=bounds.max_ns).contains(&total(state, from, to)), "seed {seed}: {time:?}");
            }
            answered += 1;
        }
        assert!(answered > 100, "{answered}");
    }

    #[test]
    fn a_long_wait_for_a_processor_is_not_taken_for_being_blocked() {
        let sample = |at, running, runnable| {
            (Nanos(at), ThreadTimes { running: Nanos(running), runnable: Some(Nanos(runnable)) })
        };
        let series = [sample(0, 0, 0), sample(100, 10, 0), sample(200, 20, 180)].into_iter().collect();
        let observations = Observations { thread_times: [(7, series)].into(), ..Observations::default() };
        let time = ThreadTime::of(&observations, 7, Nanos(0), Nanos(200)).unwrap();
        assert_eq!([time.running, time.runnable, time.blocked].map(|it| it.max_ns), [20, 180, 0]);
    }
}
