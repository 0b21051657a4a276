//! Polls that kept an executor's thread from its other tasks.

use aftertrace_core::trace::{Nanos, Printable};

use super::finding::{Certainty, Culprit, Finding, FindingKind};
use super::scene::{RunState, Scene, blocked_text, sighted_thread_text, tally};
use crate::analysis::thread_time::ThreadTime;
use crate::analysis::waits::{NativeWait, Poll, millis};
use crate::print::{plural, thread_text};

/// A wait is seen at two steps at the least, which are a little under or over 100 ms apart.
const LONG_WAIT: Nanos = millis(80);
const EXAMINED: usize = 256;

pub(super) fn find(scene: &Scene<'_, '_>) -> Vec<Finding> {
    let mut polls: Vec<_> = scene.log.polls.iter().collect();
    polls.sort_by_key(|poll| (!poll.is_open, std::cmp::Reverse(poll.time.length())));
    polls.truncate(EXAMINED);
    let mut waits: Vec<_> =
        scene.native.0.iter().filter(|wait| blocks_worker(wait) && wait.time.length() >= LONG_WAIT).collect();
    waits.sort_by_key(|wait| (!wait.is_open, std::cmp::Reverse(wait.time.length())));
    waits.truncate(EXAMINED);
    waits.retain(|wait| {
        !polls.iter().any(|it| scene.tid(it.culprit.thread) == wait.sighting.tid && it.time.is_much_of(wait.time))
    });
    polls
        .into_iter()
        .filter_map(|poll| long_poll(scene, poll))
        .chain(waits.into_iter().map(|it| blocked_task(scene, it)))
        .collect()
}

/// A wait for a lock is the holder's doing, and has a finding of its own.
pub fn blocks_worker(wait: &NativeWait<'_>) -> bool {
    wait.is_in_task() && !wait.is_for_lock()
}

/// A long poll is a finding if it has delayed another task, or was blocked on a thread that polls many. Otherwise it may be
/// the only work of its thread.
pub fn long_poll(scene: &Scene<'_, '_>, poll: &Poll) -> Option<Finding> {
    let (thread, tid) = (poll.culprit.thread, scene.tid(poll.culprit.thread));
    let doing = scene.doing(tid, poll.time);
    let wait = doing.as_ref().and_then(|doing| doing.wait);
    let waits_for_lock =
        scene.log.lock_waits.iter().any(|it| it.waiter.thread == thread && it.time.is_much_of(poll.time));
    let running =
        ThreadTime::of(scene.observations(), tid, poll.time.from, poll.time.to).map_or(0, |it| it.running.min_ns);
    let is_starved = running < LONG_WAIT.0 && doing.as_ref().is_some_and(|doing| doing.state == RunState::Runnable);
    let is_blocked = wait.is_some_and(blocks_worker);
    if waits_for_lock
        || is_starved
        || wait.is_some_and(NativeWait::is_for_lock)
        || !is_blocked && poll.delayed.is_empty()
    {
        return None;
    }
    let task = Printable(&scene.catalog.site(poll.site).name);
    let (verb, when) = (if poll.is_open { "has kept" } else { "kept" }, scene.when(poll.time, poll.is_open));
    let place = match (wait.and_then(NativeWait::function), &doing) {
        (Some(_), Some(doing)) => format!("it was {}", doing.text),
        (None, Some(doing)) => format!("it was {} in {}", doing.text, scene.call_text(&poll.culprit)),
        (_, None) => format!("it was in {}", scene.call_text(&poll.culprit)),
    };
    let summary =
        format!("One poll of {task} {verb} the executor's {} {when}: {place}.", thread_text(scene.catalog, thread));
    let certainty = if is_blocked || poll.has_delayed_a_woken_task { Certainty::Recorded } else { Certainty::Inferred };
    let mut finding = Finding::new(FindingKind::BlockedWorker, certainty, poll.time, poll.is_open, summary);
    finding.culprit =
        wait.and_then(NativeWait::function).map(Culprit::of_frame).or_else(|| scene.culprit(&poll.culprit));
    if !poll.delayed.is_empty() {
        let names = poll.delayed.iter().map(|&site| Printable(&scene.catalog.site(site).name).to_string());
        let count = plural(poll.delayed.len() as u64, "task");
        finding.evidence.push(format!("{count} went on only when it had ended: {}.", tally(names, "task")));
    }
    (finding.tids, finding.spans) = (vec![tid], vec![poll.span]);
    wait.inspect(|wait| scene.attach(&mut finding, wait));
    Some(finding)
}

pub fn blocked_task(scene: &Scene<'_, '_>, wait: &NativeWait<'_>) -> Finding {
    let (verb, when) = (if wait.is_open { "has kept" } else { "kept" }, scene.when(wait.time, wait.is_open));
    let summary =
        format!("A task {verb} the executor's {} {when}: it was {}.", sighted_thread_text(wait), blocked_text(wait));
    let mut finding = Finding::new(FindingKind::BlockedWorker, Certainty::Inferred, wait.time, wait.is_open, summary);
    finding.culprit = wait.function().map(Culprit::of_frame);
    scene.attach(&mut finding, wait);
    finding
}
