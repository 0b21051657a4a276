//! Deadlocks and long holds of locks that record nothing, as far as native stacks show them.

use aftertrace_core::trace::{Nanos, Printable};

use super::finding::{Certainty, Culprit, Finding, FindingKind};
use super::scene::{Scene, blocked_text, frame_text, sighted_thread_text, tally};
use crate::analysis::waits::{Interval, NativeWait, Stall, WaitKind, millis};
use crate::print::plural;

/// A shorter stall may be several quick holds in a row, or its holder may not have been seen.
const LONG_STALL: Nanos = millis(250);
const EXAMINED_STALLS: usize = 64;

pub(super) fn find(scene: &Scene<'_, '_>) -> Vec<Finding> {
    let recorded: std::collections::HashSet<_> =
        scene.log.lock_waits.iter().map(|wait| scene.tid(wait.waiter.thread)).collect();
    let is_recorded = |wait: &NativeWait<'_>| {
        let mut own = scene.log.lock_waits.iter().filter(|it| scene.tid(it.waiter.thread) == wait.sighting.tid);
        recorded.contains(&wait.sighting.tid) && own.any(|it| it.time.is_much_of(wait.time))
    };
    let mut stalls = scene.native.stalls(|wait| wait.is_for_lock() && !is_recorded(wait));
    stalls.sort_by_key(|stall| (!stall.is_open, std::cmp::Reverse(stall.time.length())));
    stalls.retain(|stall| stall.time.length() >= LONG_STALL);
    stalls.truncate(EXAMINED_STALLS);
    stalls.retain(|stall| !scene.native.hands_out_work(stall.waiters[0]));
    let (stuck, others): (Vec<_>, Vec<_>) =
        stalls.iter().partition(|it| it.is_open && matches!(it.waiters[0].kind, WaitKind::Lock(Some(_))));
    let is_deadlock = stuck.len() >= 2 && stuck.iter().all(|stall| scene.native.suspect(stall).is_none());
    let held = others.into_iter().chain(stuck.iter().copied().filter(|_| !is_deadlock));
    held.map(|stall| long_hold(scene, stall)).chain(is_deadlock.then(|| deadlock(scene, &stuck))).collect()
}

fn function_text(wait: &NativeWait<'_>) -> String {
    wait.function().map_or_else(|| sighted_thread_text(wait), frame_text)
}

fn deadlock(scene: &Scene<'_, '_>, stalls: &[&Stall<'_, '_>]) -> Finding {
    let time = Interval { from: stalls.iter().map(|stall| stall.time.from).max().unwrap_or_default(), to: scene.end };
    // Those that came later are only queueing behind the first.
    let first: Vec<_> = stalls.iter().map(|stall| stall.waiters[0]).collect();
    let name = |wait: &&NativeWait<'_>| {
        wait.function().map_or_else(|| sighted_thread_text(wait), |it| Printable(&it.label()).to_string())
    };
    let (names, when) = (tally(first.iter().map(name), "thread"), scene.when(time, true));
    let summary = format!(
        "Most likely a deadlock: {names} have each waited {when} for a different lock, and no other thread seems to hold one."
    );
    let mut finding = Finding::new(FindingKind::Deadlock, Certainty::Inferred, time, true, summary);
    finding.culprit =
        first.iter().filter_map(|wait| wait.function()).map(Culprit::of_frame).min_by(|a, b| a.name.cmp(&b.name));
    for stall in stalls {
        let address = stall.waiters[0].sighting.object.unwrap_or_default();
        let waiters = tally(stall.waiters.iter().map(|wait| function_text(wait)), "thread");
        finding.evidence.push(format!("Waiting for the lock at {address:#x}: {waiters}."));
        scene.attach(&mut finding, stall.waiters[0]);
    }
    finding.evidence.push("These locks do not record their holders; those of aftertrace::sync do.".to_owned());
    finding
}

pub fn long_hold<'a>(scene: &Scene<'_, 'a>, stall: &Stall<'_, 'a>) -> Finding {
    let threads: std::collections::BTreeSet<_> = stall.waiters.iter().map(|wait| wait.sighting.tid).collect();
    let (count, when) = (plural(threads.len() as u64, "thread"), scene.when(stall.time, stall.is_open));
    let suspect = scene.native.suspect(stall);
    let holder = suspect.map_or_else(
        || "its holder is not known".to_owned(),
        |wait| {
            format!(
                "its holder was most likely {}, which was {} meanwhile",
                sighted_thread_text(wait),
                blocked_text(wait)
            )
        },
    );
    let summary = format!("{count} waited for one lock {when}; {holder}.");
    let mut finding = Finding::new(FindingKind::LockWait, Certainty::Inferred, stall.time, stall.is_open, summary);
    finding.culprit = suspect.and_then(NativeWait::function).map(Culprit::of_frame);
    finding
        .evidence
        .push(format!("Waiting: {}.", tally(stall.waiters.iter().map(|wait| function_text(wait)), "thread")));
    finding.evidence.push("This lock does not record its holder; those of aftertrace::sync do.".to_owned());
    suspect.into_iter().chain([stall.waiters[0]]).for_each(|wait| scene.attach(&mut finding, wait));
    finding.tids.extend(threads.into_iter().filter(|tid| !finding.tids.contains(tid)).collect::<Vec<_>>());
    finding
}
