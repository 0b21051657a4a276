//! Following one slow call's wait to its source, across threads and tasks.

use aftertrace_core::trace::{Nanos, SpanId, ThreadId};

use super::finding::{Finding, FindingKind};
use super::locks::{self, Holder};
use super::scene::{Scene, blocked_text, sighted_thread_text};
use super::{cpu, plain_locks, workers};
use crate::analysis::thread_time::ThreadTime;
use crate::analysis::waits::{Actor, Interval, LockWait, NativeWait, Poll, TaskWait, Wake, millis};
use crate::print::{DurationText, thread_text};

/// A queue for an asynchronous lock is a chain with a link for each waiter.
const MOST_LINKS: usize = 512;
const SHOWN_LINKS: usize = 3;
/// A task that is polled this soon after its thread was held up was waiting for that thread.
const JUST_AFTER: Nanos = millis(5);
/// As that, for a wait that was only seen from outside, up to a step before it ended.
const JUST_AFTER_SEEN: Nanos = millis(120);

/// Whose time is being explained: a span with all that is inside it, or else a thread.
#[derive(Clone, Copy)]
pub struct Subject {
    pub thread: ThreadId,
    pub span: Option<SpanId>,
}

impl Subject {
    fn of(actor: &Actor) -> Subject {
        Subject { thread: actor.thread, span: actor.task }
    }

    fn includes(&self, actor: &Actor) -> bool {
        self.span.map_or(actor.thread == self.thread, |span| actor.spans.contains(&span))
    }
}

/// What a call waited for, what that waited for, and so on.
#[derive(Default)]
pub struct Chain {
    /// A sentence for each link.
    pub links: Vec<String>,
    /// Who is at the end, if that is another traced call, and for what time it held things up.
    pub source: Option<(Actor, Interval)>,
    /// The tid of the thread at the end, if it is known only from native stacks.
    pub suspect: Option<u64>,
    /// It ends at a lock whose holder is not known.
    pub has_unknown_holder: bool,
    pub finding: Option<Finding>,
}

fn longest<T>(items: impl Iterator<Item = T>, time: Interval, of: impl Fn(&T) -> Interval) -> Option<T> {
    items.filter(|item| of(item).is_much_of(time)).max_by_key(|item| of(item).within(time).length())
}

impl Chain {
    /// `on_thread` is when the subject had a thread for longest, and which.
    pub fn of(
        scene: &Scene<'_, '_>,
        subject: Subject,
        time: Interval,
        on_thread: Option<(ThreadId, Interval)>,
    ) -> Chain {
        let (mut chain, mut next) = (Chain::default(), Some((subject, time, on_thread)));
        for _ in 0..MOST_LINKS {
            let Some((subject, time, on_thread)) = next else { break };
            next = chain.follow(scene, subject, time, on_thread);
        }
        if next.is_some() {
            chain.source = None;
        }
        if let more @ 2.. = chain.links.len().saturating_sub(2 * SHOWN_LINKS) {
            chain.links.splice(SHOWN_LINKS..SHOWN_LINKS + more, [format!("So it went on through {more} more.")]);
        }
        chain
    }

    /// Adds a link, and gives whom to follow next.
    fn follow(
        &mut self,
        scene: &Scene<'_, '_>,
        subject: Subject,
        time: Interval,
        on_thread: Option<(ThreadId, Interval)>,
    ) -> Next {
        let lock = longest(scene.log.lock_waits.iter().filter(|it| subject.includes(&it.waiter)), time, |it| it.time);
        let waits = scene.log.task_waits.iter().filter(|it| subject.span.is_some() && subject.includes(&it.waiter));
        let length = |wait: Interval| wait.within(time).length();
        match (lock, longest(waits, time, |it| it.time)) {
            (Some(lock), task) if task.is_none_or(|task| length(task.time) <= length(lock.time)) => {
                self.follow_lock(scene, lock, lock.time.within(time))
            }
            (_, Some(task)) => self.follow_task(scene, innermost(scene, task), task.time.within(time)),
            (_, None) => {
                on_thread
                    .filter(|(_, own)| own.is_much_of(time))
                    .inspect(|&(thread, own)| self.end_on_thread(scene, thread, own.within(time)));
                None
            }
        }
    }

    fn follow_lock(&mut self, scene: &Scene<'_, '_>, wait: &LockWait, time: Interval) -> Next {
        let (who, lock, at) = (scene.call_text(&wait.waiter), scene.lock_text(wait.site), scene.at(wait.site));
        let waited = format!("{who} waited {} for {lock}{at}", DurationText(wait.time.length()));
        let holds =
            || scene.log.holds.iter().filter(|hold| hold.lock == wait.lock && hold.holder.thread != wait.waiter.thread);
        let Some(hold) = longest(holds(), time, |hold| hold.time) else {
            self.links.push(format!("{waited}. No one holder is known to have kept it for much of that time."));
            (self.source, self.has_unknown_holder) = (None, true);
            return None;
        };
        let holder = Holder::of_hold(scene, hold);
        let place = holder.place.as_ref().map(|place| format!(" took at {place} and")).unwrap_or_default();
        self.links.push(format!(
            "{waited}, which {}{place} held for {}.",
            holder.name(scene).0,
            DurationText(hold.time.length())
        ));
        let waits: Vec<_> = scene
            .log
            .lock_waits
            .iter()
            .filter(|it| it.lock == wait.lock && it.time.within(hold.time).length() > Nanos(0))
            .collect();
        self.finding = locks::long_hold(scene, &holder, &waits, false).or(self.finding.take());
        self.source = Some((hold.holder.clone(), hold.time));
        let (thread, time) = (hold.holder.thread, hold.time.within(time));
        Some((Subject { thread, span: None }, time, Some((thread, time))))
    }

    fn follow_task(&mut self, scene: &Scene<'_, '_>, wait: &TaskWait, time: Interval) -> Next {
        let (who, thread) = (scene.call_text(&wait.waiter), wait.waiter.thread);
        let woken = wait.wake.as_ref().map_or(time.to, |wake| wake.time.clamp(time.from, time.to));
        let (asleep, ready) = (Interval { to: woken, ..time }, Interval { from: woken, ..time });
        // After a long poll the executor also fires the timers that have come due, for tasks that joined nothing.
        let follows_long_poll =
            |wake: &&Wake| wake.is_after_end && poll_before(scene, thread, time, wait.time.to).is_some();
        let waker = wait
            .wake
            .as_ref()
            .filter(|wake| !follows_long_poll(wake))
            .and_then(|wake| Some((wake.waker.as_ref()?, wake)));
        if ready.length() > asleep.length() {
            self.links.push(format!("{who} was woken, but not polled for {}.", DurationText(ready.length())));
            return self.follow_executor(scene, thread, ready, wait.time.to);
        }
        if let Some((waker, wake)) = waker {
            let (length, name) = (DurationText(asleep.length()), scene.actor_text(waker));
            let verb = if wake.is_after_end { "had ended" } else { "woke it" };
            self.links.push(format!("{who} waited {length} until {name} {verb}."));
            self.source = Some((waker.clone(), asleep));
            // A task had its thread only since its poll began. A plain call had it all along.
            let since = waker.call.as_ref().filter(|_| waker.task.is_some()).map_or(asleep.from, |call| call.since);
            return Some((Subject::of(waker), asleep, Some((waker.thread, Interval { from: since, to: woken }))));
        }
        // A timer cannot wake a task while the thread that drives it is held up.
        let before = self.links.len();
        let next = self.follow_executor(scene, thread, time, wait.time.to);
        let cause = match (self.links.len() > before, &wait.wake) {
            (true, _) => "until its executor's thread was free".to_owned(),
            (false, Some(wake)) => {
                format!("for a timer, I/O or untraced code on {}", thread_text(scene.catalog, wake.thread))
            }
            (false, None) if before == 0 => return None,
            (false, None) => "for something that is not recorded".to_owned(),
        };
        self.links.insert(before, format!("{who} waited {} {cause}.", DurationText(time.length())));
        next
    }

    /// Looks for what kept `thread` during `time`, until just before it `polled` a task.
    fn follow_executor(&mut self, scene: &Scene<'_, '_>, thread: ThreadId, time: Interval, polled: Nanos) -> Next {
        let waits = scene.native.0.iter().filter(|it| it.sighting.tid == scene.tid(thread) && it.is_in_task());
        if let Some(poll) = poll_before(scene, thread, time, polled) {
            self.links.push(format!(
                "{} kept that thread for {}.",
                scene.actor_text(&poll.culprit),
                DurationText(poll.time.length())
            ));
            self.finding = workers::long_poll(scene, poll).or(self.finding.take());
            self.source = Some((poll.culprit.clone(), poll.time));
            let time = poll.time.within(time);
            return Some((Subject { thread, span: None }, time, Some((thread, time))));
        }
        let waits = waits.filter(|it| it.time.to <= polled && polled.since(it.time.to) <= JUST_AFTER_SEEN);
        match waits
            .max_by_key(|it| it.time.within(time).length())
            .filter(|it| it.time.within(time).length().0 > time.length().0 / 5)
        {
            Some(wait) => {
                self.finding =
                    workers::blocks_worker(wait).then(|| workers::blocked_task(scene, wait)).or(self.finding.take());
                self.source = None;
                self.links
                    .push(format!("Another task kept that thread for at least {}.", DurationText(wait.time.length())));
                self.end_in_wait(scene, thread, wait);
            }
            None => _ = self.end_if_starved(scene, thread, time),
        }
        None
    }

    fn end_on_thread(&mut self, scene: &Scene<'_, '_>, thread: ThreadId, time: Interval) {
        match scene.doing(scene.tid(thread), time) {
            _ if self.end_if_starved(scene, thread, time) => {}
            Some(doing) => match doing.wait {
                Some(wait) => self.end_in_wait(scene, thread, wait),
                None if self.links.is_empty() => {}
                None => {
                    self.links.push(format!("Meanwhile {} was {}.", thread_text(scene.catalog, thread), doing.text))
                }
            },
            None => {}
        }
    }

    fn end_if_starved(&mut self, scene: &Scene<'_, '_>, thread: ThreadId, time: Interval) -> bool {
        let runnable = ThreadTime::of(scene.observations(), scene.tid(thread), time.from, time.to)
            .map_or(0, |it| it.runnable.min_ns);
        let is_starved = runnable > time.length().0 / 5 * 2;
        if is_starved {
            let (thread, runnable) = (thread_text(scene.catalog, thread), DurationText(Nanos(runnable)));
            self.links.push(format!("Meanwhile {thread} waited for a processor for at least {runnable}."));
            // A poll is a finding only if it would have been long on a free processor too.
            let long_poll = self.finding.take().filter(|finding| finding.kind == FindingKind::BlockedWorker);
            self.finding = long_poll.or_else(|| Some(cpu::starved_during(scene, time)));
        }
        is_starved
    }

    fn end_in_wait<'a>(&mut self, scene: &Scene<'_, 'a>, thread: ThreadId, wait: &NativeWait<'a>) {
        let is_first = self.links.is_empty();
        if !wait.is_for_lock() {
            if is_first && workers::blocks_worker(wait) {
                self.finding = Some(workers::blocked_task(scene, wait));
            }
            let link = || format!("Meanwhile {} was {}.", thread_text(scene.catalog, thread), blocked_text(wait));
            return self.links.extend((!is_first).then(link));
        }
        let is_fellow =
            |other: &NativeWait<'_>| other.kind == wait.kind && other.time.within(wait.time).length() > Nanos(0);
        let stall =
            scene.native.stalls(is_fellow).into_iter().max_by_key(|stall| stall.time.within(wait.time).length());
        let Some(stall) = stall.filter(|_| !scene.native.hands_out_work(wait)) else { return };
        let suspect = scene.native.suspect(&stall);
        let holder = suspect.map_or_else(
            || "Its holder is not known".to_owned(),
            |it| format!("Its holder was most likely {}, which was {}", sighted_thread_text(it), blocked_text(it)),
        );
        self.links.push(format!(
            "Meanwhile {} was {}. {holder}.",
            thread_text(scene.catalog, thread),
            blocked_text(wait)
        ));
        (self.source, self.suspect, self.has_unknown_holder) =
            (None, suspect.map(|it| it.sighting.tid), suspect.is_none());
        self.finding = Some(plain_locks::long_hold(scene, &stall));
    }
}

/// The poll that kept `thread` for much of `time`, until just before it `polled` another task.
fn poll_before<'l>(scene: &Scene<'l, '_>, thread: ThreadId, time: Interval, polled: Nanos) -> Option<&'l Poll> {
    let polls =
        scene.log.polls.iter().filter(|it| it.culprit.thread == thread && polled.since(it.time.to) <= JUST_AFTER);
    longest(polls, time, |poll| poll.time)
}

/// Whom to follow, for what time, and when that had a thread.
type Next = Option<(Subject, Interval, Option<(ThreadId, Interval)>)>;

/// The innermost of the futures that waited together with `outer`.
fn innermost<'l>(scene: &Scene<'l, '_>, outer: &'l TaskWait) -> &'l TaskWait {
    let is_inside = |it: &&TaskWait| outer.waiter.task.is_some_and(|task| it.waiter.spans.contains(&task));
    let together =
        scene.log.task_waits.iter().filter(is_inside).filter(|it| {
            it.time.length().0 < outer.time.length().0.saturating_mul(2) && it.time.is_much_of(outer.time)
        });
    let has_same_wake =
        |it: &&TaskWait| it.wake.as_ref().map(|wake| wake.time) == outer.wake.as_ref().map(|wake| wake.time);
    together.filter(has_same_wake).max_by_key(|it| it.waiter.spans.len()).unwrap_or(outer)
}
