//! The long waits among the records: for locks, for wakes, and for an executor's thread. It takes one pass, and keeps a
//! bounded number of each.

use std::collections::HashMap;

use aftertrace_core::trace::conventions::Convention;
use aftertrace_core::trace::{
    Catalog, Datum, Fields, Kind, Nanos, Open, OpenFrame, Outcome, Record, SiteId, SiteKind, SpanId, Start, ThreadId,
};

use super::actor::Actor;
use super::interval::{Interval, millis};

/// Beyond this many of one kind, the shorter half is dropped.
const MOST_KEPT: usize = 4096;
/// How many futures around a woken one are woken with it.
const FARTHEST: usize = 32;
/// A wake this soon after a task has ended on the same thread is the executor's, on that task's behalf.
const JUST_ENDED: Nanos = Nanos(100_000);
/// A task that is polled this soon after a long poll on the same thread was waiting for that thread.
const JUST_AFTER: Nanos = millis(5);

#[derive(Clone)]
pub struct LockWait {
    pub waiter: Actor,
    /// It names the lock's type, and the place of the wait.
    pub site: SiteId,
    pub lock: u64,
    /// The tid of the holder as the wait began, and where that had taken the lock.
    pub holder: Option<(u64, Option<String>)>,
    pub time: Interval,
    pub is_open: bool,
}

/// A time for which a lock's holder kept others waiting.
#[derive(Clone)]
pub struct Hold {
    pub holder: Actor,
    /// It is at the place where the lock was taken.
    pub site: SiteId,
    pub lock: u64,
    pub time: Interval,
}

/// One poll of a task.
#[derive(Clone)]
pub struct Poll {
    /// The innermost call that took most of the poll.
    pub culprit: Actor,
    pub site: SiteId,
    pub span: SpanId,
    pub time: Interval,
    pub is_open: bool,
    /// The sites of the other tasks that were polled as soon as it had ended, once for each task.
    pub delayed: Vec<SiteId>,
    /// Whether one of those had been woken well before.
    pub has_delayed_a_woken_task: bool,
}

/// The time between two polls of a future.
#[derive(Clone)]
pub struct TaskWait {
    /// The future, as it was polled again.
    pub waiter: Actor,
    pub time: Interval,
    pub wake: Option<Wake>,
}

#[derive(Clone)]
pub struct Wake {
    pub time: Nanos,
    pub thread: ThreadId,
    /// `None` for the executor's own timers and I/O, for untraced code, and after a short wait.
    pub waker: Option<Actor>,
    /// The waker is only a task that had just ended on that thread, and that may have been joined.
    pub is_after_end: bool,
}

/// A span between its polls.
#[derive(Clone, Default)]
pub struct TaskState {
    pub suspended: Option<Nanos>,
    /// The first wake since the last poll began.
    pub wake: Option<Wake>,
    /// Since when the future has had no waker.
    pub abandoned: Option<Nanos>,
    /// The span in whose poll it was last polled.
    pub polled_by: Option<SpanId>,
    /// The wake that its current poll follows, for the spans inside it that have no waker of their own.
    polled_after: Option<Wake>,
}

#[derive(Default)]
struct ThreadState {
    /// The innermost long call of late, and its time.
    long_call: Option<(Actor, Interval)>,
    ended_task: Option<(Actor, Nanos)>,
    /// The last long poll, while tasks that it has delayed may still follow.
    poll: Option<Poll>,
}

pub struct WaitLog {
    /// Only what takes `least` and reaches into one of `windows` is kept.
    least: Nanos,
    windows: Vec<Interval>,
    pub lock_waits: Vec<LockWait>,
    pub holds: Vec<Hold>,
    pub polls: Vec<Poll>,
    pub task_waits: Vec<TaskWait>,
    pub tasks: HashMap<SpanId, TaskState>,
    /// When each thread last released each lock that others waited for. It forgets all of them when they are too many.
    pub releases: HashMap<(u64, ThreadId), Nanos>,
    threads: Vec<ThreadState>,
}

fn keep<T>(all: &mut Vec<T>, new: T, length: fn(&T) -> Nanos) {
    all.push(new);
    if all.len() > MOST_KEPT {
        all.select_nth_unstable_by_key(MOST_KEPT / 2, |item| std::cmp::Reverse(length(item)));
        all.truncate(MOST_KEPT / 2);
    }
}

fn lock_of(fields: Fields<'_>) -> Option<u64> {
    if let Datum::Pointer(address) | Datum::Uint(address) = fields.get(0)? { Some(address) } else { None }
}

impl LockWait {
    fn of(catalog: &Catalog, open: &Open, thread: ThreadId, frame: &OpenFrame, until: Nanos) -> Option<LockWait> {
        let fields = frame.fields.as_fields();
        let held_at = match fields.get(2) {
            Some(Datum::Str(text) | Datum::Formatted(text)) => Some(text.to_str().into_owned()),
            _ => None,
        };
        Some(LockWait {
            waiter: Actor::on(catalog, open, thread),
            site: frame.site,
            lock: lock_of(fields)?,
            holder: if let Some(Datum::Uint(tid)) = fields.get(1) { Some((tid, held_at)) } else { None },
            time: Interval { from: frame.since, to: until },
            is_open: false,
        })
    }
}

impl WaitLog {
    pub fn new(least: Nanos, windows: Vec<Interval>) -> WaitLog {
        let (lock_waits, holds, polls, task_waits, tasks, releases, threads) = Default::default();
        WaitLog { least, windows, lock_waits, holds, polls, task_waits, tasks, releases, threads }
    }

    fn wants(&self, time: Interval) -> bool {
        time.length() >= self.least && self.windows.iter().any(|&window| time.within(window).length() > Nanos(0))
    }

    /// Takes a record that `open` has not taken yet.
    #[inline]
    pub fn push(&mut self, catalog: &Catalog, open: &Open, record: Record<'_>) {
        let Record { time, thread, .. } = record;
        match record.kind {
            Kind::Exit { above, .. } => self.close_frame(catalog, open, record, above),
            Kind::Suspend { span, above, .. } => {
                self.close_frame(catalog, open, record, above);
                self.tasks.entry(span).or_default().suspended = Some(time);
            }
            Kind::Resume { site, span, start } => self.resume(open, record, site, span, start),
            Kind::Wake { span, .. } => self.wake(catalog, open, record, span),
            Kind::End { span, .. } => {
                self.tasks.remove(&span);
                let ended =
                    open.span(span).filter(|it| time.since(it.since) >= self.least && open.stack(thread).is_empty());
                thread.entry(&mut self.threads).ended_task = ended.map(|it| (Actor::of_span(thread, it), time));
            }
            Kind::Event { site, parent } => match (Convention::of(catalog.site(site)), parent) {
                (Some(Convention::LockRelease), _) => drop(self.release(catalog, open, record, site)),
                (Some(Convention::Waker), Some(span)) if open.span(span).is_some() => {
                    let is_gone = record.fields.get(0) == Some(Datum::Bool(true));
                    self.tasks.entry(span).or_default().abandoned = is_gone.then_some(time);
                }
                _ => {}
            },
            Kind::Enter { .. } | Kind::Begin { .. } | Kind::Update { .. } | Kind::Follows { .. } => {}
            Kind::Read(_) | Kind::Write(_) | Kind::Annotate(_) | Kind::Release { .. } => {}
            Kind::Lost { .. } | Kind::Cpu { .. } => {}
            Kind::Reserved(never) => never.unreachable(),
        }
    }

    #[inline]
    fn close_frame(&mut self, catalog: &Catalog, open: &Open, record: Record<'_>, above: u32) {
        let stack = open.stack(record.thread);
        let index = stack.len().checked_sub(above as usize + 1);
        if let Some(index) = index.filter(|&index| self.wants(Interval { from: stack[index].since, to: record.time })) {
            // A frame from the long history that ends at an unknown time may have ended long before.
            if !matches!(
                record.kind,
                Kind::Exit { outcome: Outcome::Unknown, .. } | Kind::Suspend { outcome: Outcome::Unknown, .. }
            ) {
                self.note_long_frame(catalog, open, record.thread, index, record.time, false);
            }
        }
    }

    fn note_long_frame(
        &mut self,
        catalog: &Catalog,
        open: &Open,
        thread: ThreadId,
        index: usize,
        now: Nanos,
        is_open: bool,
    ) {
        let stack = open.stack(thread);
        let (frame, time) = (&stack[index], Interval { from: stack[index].since, to: now });
        if Convention::of(catalog.site(frame.site)) == Some(Convention::LockWait) {
            let wait = LockWait::of(catalog, open, thread, frame, now).map(|wait| LockWait { is_open, ..wait });
            return wait.into_iter().for_each(|wait| keep(&mut self.lock_waits, wait, |it| it.time.length()));
        }
        let state = thread.entry(&mut self.threads);
        state.long_call.take_if(|(_, inner)| inner.within(time).length().0 < time.length().0 / 2);
        let (culprit, _) =
            state.long_call.get_or_insert_with(|| (Actor::in_frames(catalog, open, thread, &stack[..=index]), time));
        let is_future = |frame: &OpenFrame| frame.span.is_some() && catalog.site(frame.site).kind == SiteKind::Async;
        if let Some(span) = frame.span.filter(|_| is_future(frame) && !stack[..index].iter().any(is_future)) {
            let (culprit, site, delayed) = (culprit.clone(), frame.site, Vec::new());
            let poll = Poll { culprit, site, span, time, is_open, delayed, has_delayed_a_woken_task: false };
            state
                .poll
                .replace(poll)
                .into_iter()
                .for_each(|earlier| keep(&mut self.polls, earlier, |it| it.time.length()));
        }
    }

    fn resume(&mut self, open: &Open, record: Record<'_>, site: SiteId, span: SpanId, start: Start) {
        let (now, thread, stack) = (record.time, record.thread, open.stack(record.thread));
        let polled_by = stack.iter().rev().take(FARTHEST).find_map(|frame| frame.span);
        let inherited = || self.tasks.get(&polled_by?)?.polled_after.clone();
        let state = self.tasks.get(&span);
        let (suspended, mut wake) =
            (state.and_then(|it| it.suspended), state.and_then(|it| it.wake.clone()).or_else(inherited));
        // Traced code around the executor itself is on the stack both when a timer wakes a task and when that is polled.
        if let Some(wake) = wake.as_mut().filter(|wake| wake.thread == thread) {
            wake.waker.take_if(|waker| {
                waker.call.as_ref().is_some_and(|call| stack.iter().take(FARTHEST).any(|it| it.since == call.since))
            });
        }
        let time = suspended.filter(|_| start == Start::Recorded).map(|from| Interval { from, to: now });
        if let Some((time, span)) = time.filter(|&time| self.wants(time)).zip(open.span(span)) {
            let waiter = Actor::of_span(thread, span).with_ancestors(open);
            keep(&mut self.task_waits, TaskWait { waiter, time, wake: wake.clone() }, |it| it.time.length());
        }
        if let Some((poll, time)) = thread.entry(&mut self.threads).poll.as_mut().zip(time) {
            let middle = Nanos(poll.time.from.0.midpoint(poll.time.to.0));
            let is_own =
                polled_by.is_some_and(|outer| self.tasks.get(&outer).is_some_and(|it| it.polled_after.is_some()));
            if now.since(poll.time.to) <= JUST_AFTER
                && time.from < middle
                && site != poll.site
                && !is_own
                && poll.delayed.len() < MOST_KEPT
            {
                poll.delayed.push(site);
                poll.has_delayed_a_woken_task |= wake.as_ref().is_some_and(|wake| wake.time < middle);
            }
        }
        self.tasks.insert(span, TaskState { polled_by, polled_after: wake, ..TaskState::default() });
    }

    fn wake(&mut self, catalog: &Catalog, open: &Open, Record { time, thread, .. }: Record<'_>, span: SpanId) {
        let waited = self.tasks.get(&span).and_then(|state| state.suspended).map(|since| time.since(since));
        let waker =
            (waited >= Some(self.least)).then(|| Actor::on(catalog, open, thread)).filter(|it| it.call.is_some());
        let ended = thread.entry(&mut self.threads).ended_task.take().filter(|(_, at)| time.since(*at) <= JUST_ENDED);
        let is_after_end = waker.is_none() && ended.is_some();
        let (wake, mut next) = (Wake { time, thread, waker: waker.or(ended.map(|it| it.0)), is_after_end }, Some(span));
        for _ in 0..FARTHEST {
            let Some(state) = next.and_then(|span| self.tasks.get_mut(&span)) else { return };
            state.wake.get_or_insert_with(|| wake.clone());
            (state.abandoned, next) = (None, state.polled_by);
        }
    }

    fn release(&mut self, catalog: &Catalog, open: &Open, record: Record<'_>, site: SiteId) -> Option<()> {
        let (lock, Datum::Duration(contended)) = (lock_of(record.fields)?, record.fields.get(1)?) else { return None };
        if self.releases.len() >= MOST_KEPT * 4 {
            self.releases.clear();
        }
        self.releases.insert((lock, record.thread), record.time);
        let time = Interval { from: record.time.since(Nanos(contended.as_nanos() as u64)), to: record.time };
        self.wants(time).then_some(())?;
        keep(&mut self.holds, Hold { holder: Actor::on(catalog, open, record.thread), site, lock, time }, |it| {
            it.time.length()
        });
        Some(())
    }

    /// Adds what is still open at `end`.
    pub fn finish(&mut self, catalog: &Catalog, open: &Open, end: Nanos) {
        for (thread, stack) in open.stacks() {
            for index in (0..stack.len()).rev().take(FARTHEST) {
                if self.wants(Interval { from: stack[index].since, to: end }) {
                    self.note_long_frame(catalog, open, thread, index, end, true);
                }
            }
        }
        self.polls.extend(self.threads.iter_mut().filter_map(|thread| thread.poll.take()));
    }

    /// The locks that were taken while others waited and are still held, each with its holder, place and time.
    pub fn open_holds(catalog: &Catalog, open: &Open) -> HashMap<u64, (ThreadId, SiteId, Nanos)> {
        let holds =
            open.spans().into_iter().filter(|it| Convention::of(catalog.site(it.site)) == Some(Convention::LockHold));
        holds.filter_map(|it| Some((lock_of(it.fields.as_fields())?, (it.thread, it.site, it.since)))).collect()
    }
}
