//! Breaking one call down: where its time went, and what other threads did meanwhile.

use std::collections::BTreeMap;

use aftertrace_core::trace::{
    Catalog, Closed, FieldsBuf, Kind, Nanos, Open, OpenFrame, Outcome, Record, SiteId, SpanId, Start, Step, ThreadId,
    Tracker,
};

use super::selection::WholeCall;
use crate::analysis::waits::{Actor, Interval};

/// How many overlapping calls are kept for each thread.
const KEPT_OVERLAPS: usize = 16;

/// What a call was doing at some time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// This function or span was innermost on its stack.
    Running(SiteId),
    /// The span was on no stack, and this was the newest open one among it and its descendants.
    Waiting(SiteId),
    /// This descendant from the long history was open, but its polls are lost.
    Inside(SiteId),
    /// The records are lost.
    Lost,
}

#[derive(Clone, Default)]
pub struct ActivityTime {
    pub time: u64,
    /// How many times the activity's function was called.
    pub calls: u64,
    /// The start and end of the activity's longest unbroken stretch.
    pub longest: (Nanos, Nanos),
}

/// A call, or one poll of a span, that ran at the same time as the examined call and is no part of it.
#[derive(Clone)]
pub struct Overlap {
    pub thread: ThreadId,
    pub site: SiteId,
    pub fields: FieldsBuf,
    pub since: Nanos,
    /// `None` if the trace does not have its end.
    pub end: Option<Nanos>,
    pub shared: Nanos,
}

impl Overlap {
    /// The traced call of `actor`, which held up a call of `during` for `time`.
    pub fn of_actor(actor: &Actor, time: Interval, during: Interval) -> Option<Overlap> {
        let (call, shared) = (actor.call.as_ref()?, time.within(during).length());
        Some(Overlap {
            thread: actor.thread,
            site: call.site,
            fields: call.fields.clone(),
            since: time.from,
            end: Some(time.to),
            shared,
        })
    }

    /// How much of the time from `from` to `to` this call was open.
    pub fn during(&self, (from, to): (Nanos, Nanos)) -> Nanos {
        self.end.map_or(to, |end| end.min(to)).since(self.since.max(from))
    }
}

/// When a span and its descendants ran on one thread.
#[derive(Clone, Copy, Default)]
struct Polls {
    /// The time of all that have ended.
    total: u64,
    last_since: Nanos,
    /// `None` while the last one is running.
    last_end: Option<Nanos>,
}

pub struct Breakdown {
    pub call: WholeCall,
    pub parts: BTreeMap<Activity, ActivityTime>,
    /// Inner calls come before those that contain them.
    pub overlaps: BTreeMap<ThreadId, Vec<Overlap>>,
    /// What the call is doing, and since when.
    activity: Option<(Activity, Nanos)>,
    /// The time of the call's latest record.
    seen: Nanos,
    /// For a span: the site and start of the span and of its open descendants, by the numbers of their opening records.
    family: BTreeMap<u64, (SiteId, Start)>,
    /// The same spans by id, each with the number of its opening record.
    members: Tracker<(), u64>,
    /// The spans of the family that are on a stack, in the order in which they resumed.
    running: Vec<(ThreadId, SpanId)>,
    polls: BTreeMap<ThreadId, Polls>,
    /// The longest time for which a span's family kept one thread.
    longest_poll: Option<(ThreadId, Nanos, Nanos)>,
}

impl Breakdown {
    pub fn new(call: WholeCall) -> Breakdown {
        let (parts, overlaps, family, members, running, polls) = Default::default();
        Breakdown {
            seen: call.since,
            call,
            parts,
            overlaps,
            activity: None,
            family,
            members,
            running,
            polls,
            longest_poll: None,
        }
    }

    /// Takes record `number` of the trace. `open` must already have taken it, and returned `closed`.
    #[inline]
    pub fn push(&mut self, catalog: &Catalog, open: &Open, number: u64, record: Record<'_>, closed: Option<&Closed>) {
        if record.time < self.call.since {
            return;
        }
        let is_own = number <= self.call.closing && self.follow(catalog, open, number, record);
        if let (Some(Closed::Frame(frame)), false) = (closed, is_own) {
            use Outcome::Unfinished;
            let is_unfinished = matches!(
                record.kind,
                Kind::Exit { outcome: Unfinished, .. } | Kind::Suspend { outcome: Unfinished, .. }
            );
            self.note_overlap(catalog, open, record.thread, frame, (!is_unfinished).then_some(record.time));
        }
    }

    /// Notes the calls that never ended, and gives a span the thread on which it ran longest.
    pub fn finish(&mut self, catalog: &Catalog, open: &Open) {
        for (thread, stack) in open.stacks() {
            stack.iter().rev().for_each(|frame| self.note_overlap(catalog, open, thread, frame, None));
        }
        let time = |polls: &Polls| polls.total + polls.last_end.map_or(self.call.end.since(polls.last_since).0, |_| 0);
        if let Some((&thread, _)) = self.polls.iter().max_by_key(|(_, polls)| time(polls)) {
            self.call.thread = thread;
        }
    }

    /// The thread that the call kept, from when until when. For a span that is its longest poll, if that is a good part of it.
    pub fn time_on_thread(&self) -> Option<(ThreadId, Nanos, Nanos)> {
        match self.call.span {
            None => Some((self.call.thread, self.call.since, self.call.end)),
            Some(_) => self.longest_poll.filter(|&(_, from, to)| to.since(from).0 >= self.call.duration().0 / 4),
        }
    }

    /// Updates the current activity, and says whether the record belongs to the call.
    fn follow(&mut self, catalog: &Catalog, open: &Open, number: u64, record: Record<'_>) -> bool {
        let (Record { time, thread, .. }, step) = (record, self.members.track(record));
        if let Step::Push { .. } = step {
            self.members.push(thread, ());
        }
        let is_own = match self.call.span {
            None => thread == self.call.thread,
            Some(root) => self.follow_family(root, number, thread, step),
        };
        if !is_own {
            return false;
        }
        if self.call.span.is_some() {
            self.note_poll(thread, time);
        }
        match step {
            Step::Lost => {
                self.switch(Some(Activity::Lost), self.seen);
                return true;
            }
            Step::Push { site, span: None, start } | Step::Begin { site, start, .. } if start == Start::Recorded => {
                self.parts.entry(Activity::Running(site)).or_default().calls += 1;
            }
            Step::Push { .. } | Step::Pop { .. } | Step::Begin { .. } | Step::Update { .. } | Step::End { .. } => {}
            Step::Unmatched | Step::Other => {}
        }
        // A span that has outlasted the rings may have been running at any time that it does not seem to be.
        let may_lack_polls = self.call.may_lack_records && !self.call.triggered;
        let activity = self.current_activity(catalog, open).map(|activity| match activity {
            Activity::Waiting(site) if may_lack_polls && self.is_in_kept_descendant() => Activity::Inside(site),
            Activity::Waiting(_) if may_lack_polls => Activity::Lost,
            other => other,
        });
        self.switch(activity.filter(|_| number != self.call.closing), time);
        self.seen = time;
        true
    }

    fn is_in_kept_descendant(&self) -> bool {
        self.family.len() > 1 && self.family.last_key_value().is_some_and(|(_, &(_, start))| start == Start::Kept)
    }

    /// Follows the span `root` and its descendants, and says whether the record belongs to one of them.
    fn follow_family(&mut self, root: SpanId, number: u64, thread: ThreadId, step: Step<(), u64>) -> bool {
        let is_member = |span: SpanId| self.members.span(span).is_some();
        match step {
            Step::Begin { site, span, parent, start } if span == root || parent.is_some_and(is_member) => {
                self.members.begin(span, number);
                self.family.insert(number, (site, start));
            }
            Step::Push { span: Some(span), .. } if is_member(span) => self.running.push((thread, span)),
            Step::Pop { span: Some(span), .. } if self.running.contains(&(thread, span)) => {
                let at = self.running.iter().rposition(|&entry| entry == (thread, span));
                at.map(|at| self.running.remove(at));
            }
            Step::End { data: opened_by, .. } => drop(self.family.remove(&opened_by)),
            // Any other record belongs to the family if one of its spans is running on the record's thread.
            Step::Push { .. }
            | Step::Pop { .. }
            | Step::Begin { .. }
            | Step::Update { .. }
            | Step::Unmatched
            | Step::Lost
            | Step::Other => return self.running.iter().any(|&(running_on, _)| running_on == thread),
        }
        true
    }

    /// Notes whether the family has just started or stopped running on `thread`.
    fn note_poll(&mut self, thread: ThreadId, time: Nanos) {
        if self.running.iter().any(|&(running_on, _)| running_on == thread) {
            let polls = self.polls.entry(thread).or_insert(Polls { last_since: time, ..Polls::default() });
            if polls.last_end.take().is_some() {
                polls.last_since = time;
            }
        } else if let Some(polls) = self.polls.get_mut(&thread).filter(|polls| polls.last_end.is_none()) {
            (polls.total, polls.last_end) = (polls.total + time.since(polls.last_since).0, Some(time));
            let candidates = self.longest_poll.into_iter().chain([(thread, polls.last_since, time)]);
            self.longest_poll = candidates.max_by_key(|&(_, from, to)| to.since(from));
        }
    }

    fn current_activity(&self, catalog: &Catalog, open: &Open) -> Option<Activity> {
        let thread = match self.call.span {
            None => Some(self.call.thread),
            Some(_) => self.running.last().map(|&(thread, _)| thread),
        };
        match thread {
            Some(thread) => {
                let innermost =
                    open.stack(thread).iter().rev().take(64).find(|frame| !catalog.site(frame.site).untimed);
                Some(Activity::Running(innermost.map_or(self.call.site, |frame| frame.site)))
            }
            None => self.family.last_key_value().map(|(_, &(site, _))| Activity::Waiting(site)),
        }
    }

    fn switch(&mut self, next: Option<Activity>, time: Nanos) {
        if self.activity.map(|(activity, _)| activity) == next {
            return;
        }
        if let Some((activity, since)) = std::mem::replace(&mut self.activity, next.map(|next| (next, time))) {
            let part = self.parts.entry(activity).or_default();
            part.time += time.since(since).0;
            if time.since(since) > part.longest.1.since(part.longest.0) {
                part.longest = (since, time);
            }
        }
    }

    fn note_overlap(
        &mut self,
        catalog: &Catalog,
        open: &Open,
        thread: ThreadId,
        frame: &OpenFrame,
        end: Option<Nanos>,
    ) {
        let call = &self.call;
        let shared = end.map_or(call.end, |end| end.min(call.end)).since(frame.since.max(call.since));
        let is_caller = thread == call.thread && (call.span.is_none() || shared == call.duration());
        // A frame that mostly held a poll of the span is that poll itself, or its caller.
        let holds_poll = self.polls.get(&thread).is_some_and(|polls| {
            frame.since <= polls.last_since
                && polls.last_end.unwrap_or(call.end).since(polls.last_since).0 > shared.0 / 2
        });
        if shared == Nanos(0) || is_caller || holds_poll || catalog.site(frame.site).untimed {
            return;
        }
        let kept = self.overlaps.entry(thread).or_default();
        if kept.len() == KEPT_OVERLAPS {
            let least = kept.iter().enumerate().min_by_key(|(_, overlap)| overlap.shared);
            let Some((at, _)) = least.filter(|(_, least)| least.shared < shared) else { return };
            kept.remove(at);
        }
        let fields = frame.span.and_then(|span| open.span(span)).map_or(&frame.fields, |span| &span.fields).clone();
        kept.push(Overlap { thread, site: frame.site, fields, since: frame.since, end, shared });
    }
}
