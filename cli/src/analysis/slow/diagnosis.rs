//! Comparing a slow call with a typical one, and naming the cause.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use aftertrace_core::trace::{Nanos, ThreadId};
use serde::Serialize;

use super::breakdown::{Activity, ActivityTime, Breakdown, Overlap};
use super::selection::WholeCall;
use crate::analysis::findings::{Chain, Finding, Scene, Subject};
use crate::analysis::native::ThreadStack;
use crate::analysis::profile::{Profile, ProfileRow};
use crate::analysis::thread_time::{ThreadTime, waits_within};
use crate::analysis::waits::{Interval, NativeWait, WaitKind, millis};

const NOTABLY_SLOW: Nanos = millis(50);

pub struct Diagnosis {
    pub call: WholeCall,
    /// The activity with the most extra time comes first.
    pub parts: Vec<ComparedActivity>,
    /// For each other thread, the call that best says what the thread was doing. The longest overlap is first, but calls
    /// that far outlast this one, such as a thread's main loop, are last.
    pub meanwhile: Vec<Overlap>,
    /// The call on another thread that this call seems to have waited for.
    pub blocker: Option<Overlap>,
    /// How much longer the call took than the typical one.
    pub extra: Nanos,
    /// Whether the rings have no other call of the function, so that all its time counts as extra.
    pub alone: bool,
    pub on_thread: Option<OnThread>,
    /// What the call waited for, from the call itself to the source.
    pub chain: Chain,
}

/// What the system saw of the thread while the call had it.
pub struct OnThread {
    pub thread: ThreadId,
    pub time: ThreadTime,
    /// Where the thread was blocked for longest.
    pub wait: Option<ThreadStack>,
}

impl OnThread {
    fn of(call: &Breakdown, scene: &Scene<'_, '_>) -> Option<OnThread> {
        let (thread, from, to) = call.time_on_thread()?;
        let (observations, tid) = (scene.observations(), scene.tid(thread));
        let time = ThreadTime::of(observations, tid, from, to)?;
        let wait = waits_within(observations, tid, from, to).max_by_key(|&(_, time)| time);
        Some(OnThread { thread, time, wait: wait.map(|(sighting, _)| scene.namer.borrow_mut().name(sighting)) })
    }
}

/// Where most of the extra time went.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SlowCause {
    None,
    Blocked,
    Child,
    Wait,
    Lost,
    #[serde(rename = "self")]
    OwnCode,
}

pub struct ComparedActivity {
    pub activity: Activity,
    pub this: ActivityTime,
    pub typical: ActivityTime,
}

impl ComparedActivity {
    pub fn extra(&self) -> i128 {
        i128::from(self.this.time) - i128::from(self.typical.time)
    }
}

impl Diagnosis {
    pub fn new(
        profile: &Profile,
        target: &ProfileRow,
        slow: Breakdown,
        typical: &Breakdown,
        scene: &Scene<'_, '_>,
    ) -> Diagnosis {
        let is_typical = slow.call.closing == typical.call.closing;
        let alone = target.durations.count() == 0 || target.durations.count() == 1 && is_typical;
        let part = |breakdown: &Breakdown, activity| breakdown.parts.get(&activity).cloned().unwrap_or_default();
        let usual = |activity| if alone { ActivityTime::default() } else { part(typical, activity) };
        let activities: BTreeSet<_> = slow.parts.keys().chain(typical.parts.keys()).copied().collect();
        let compare = |activity| ComparedActivity { activity, this: part(&slow, activity), typical: usual(activity) };
        let mut parts: Vec<_> =
            activities.into_iter().map(compare).filter(|it| it.this.time + it.typical.time > 0).collect();
        parts.sort_by_key(|part| Reverse(part.extra()));
        let extra = slow.call.duration().since(if alone { Nanos(0) } else { typical.call.duration() });
        let main_stretch = parts
            .first()
            .filter(|part| !matches!(part.activity, Activity::Lost | Activity::Inside(_)))
            .map(|part| part.this.longest)
            .filter(|(from, to)| to.since(*from).0 > extra.0 / 3);
        let on_thread = slow.time_on_thread().map(|(thread, from, to)| (thread, Interval { from, to }));
        let subject = Subject { thread: slow.call.thread, span: slow.call.span };
        let chain =
            if extra > Nanos(0) { Chain::of(scene, subject, slow.call.time(), on_thread) } else { Chain::default() };
        let by_timing =
            || main_stretch.filter(|_| extra > Nanos(0)).and_then(|it| blocker(profile, target, &slow, it, scene));
        let blocker = match (&chain.source, chain.suspect) {
            (Some((actor, time)), _) => Overlap::of_actor(actor, *time, slow.call.time()),
            (None, Some(tid)) => slow
                .overlaps
                .values()
                .flatten()
                .find(|it| scene.tid(it.thread) == tid && it.shared.0 > extra.0 / 3)
                .cloned(),
            (None, None) => (chain.links.is_empty() || chain.has_unknown_holder).then(by_timing).flatten(),
        };
        let half = Nanos(slow.call.duration().0 / 2);
        let representative = slow.overlaps.values().filter_map(|calls| {
            let innermost_long = calls.iter().find(|call| call.shared >= half);
            innermost_long.or_else(|| calls.iter().max_by_key(|call| call.shared)).cloned()
        });
        let mut meanwhile: Vec<_> = representative.collect();
        meanwhile.sort_by_key(|call| {
            (call.end.is_none_or(|end| end.since(call.since).0 / 8 > half.0), Reverse(call.shared))
        });
        let on_thread = OnThread::of(&slow, scene);
        Diagnosis { call: slow.call, parts, meanwhile, blocker, extra, alone, on_thread, chain }
    }

    /// What made the call slow, if it was slow enough for that to be more than noise.
    pub fn finding(&self) -> Option<&Finding> {
        let is_slow = self.call.triggered || self.extra >= NOTABLY_SLOW && self.extra.0 >= self.call.duration().0 / 3;
        self.chain.finding.as_ref().filter(|_| is_slow)
    }

    pub fn cause(&self) -> SlowCause {
        match self.parts.first().map(|part| part.activity) {
            _ if self.extra == Nanos(0) => SlowCause::None,
            _ if self.blocker.is_some() || self.chain.has_unknown_holder || self.chain.suspect.is_some() => {
                SlowCause::Blocked
            }
            Some(Activity::Running(site)) if site != self.call.site => SlowCause::Child,
            Some(Activity::Inside(_)) => SlowCause::Child,
            Some(Activity::Waiting(_)) => SlowCause::Wait,
            Some(Activity::Lost) => SlowCause::Lost,
            _ => SlowCause::OwnCode,
        }
    }
}

/// The unusual call that covers most of `stretch` and ends shortly before it does.
///
/// Whoever holds a lock ends before those who wait for it, so the first to end is taken. That also clears a call
/// that is itself the holder: everything that it held up ends after its stretch.
fn blocker(
    profile: &Profile,
    target: &ProfileRow,
    slow: &Breakdown,
    stretch: (Nanos, Nanos),
    scene: &Scene<'_, '_>,
) -> Option<Overlap> {
    let length = stretch.1.since(stretch.0).0;
    let is_unusual = |call: &Overlap, duration: Nanos| {
        let durations = profile.rows.iter().find(|row| row.site == call.site).map(|row| &row.durations);
        let is_rare = durations.map_or(0, |all| all.count()) <= target.durations.count() / 20;
        // A span's durations include its waits, so they do not show whether one poll was unusually long.
        let is_poll = profile.rows.iter().any(|row| row.site == call.site && row.is_span);
        is_rare
            || is_poll
            || durations.and_then(|all| all.permille(500)).is_none_or(|median| duration.0 / 3 >= median.0)
    };
    let suspects = slow.overlaps.values().flatten().filter(|call| {
        let ends_in_time = |end: Nanos| end <= stretch.1 && stretch.1.since(end).0 <= length / 3;
        call.during(stretch).0 >= length / 2
            && call.end.is_some_and(|end| ends_in_time(end) && is_unusual(call, end.since(call.since)))
    });
    suspects.filter(|call| is_no_fellow_waiter(call, stretch, scene)).min_by_key(|call| call.end).cloned()
}

/// Timing alone cannot tell a holder from the first of its waiters. So where the recording has the threads' times, they
/// must show that the call was running, or was blocked in something else than a lock.
fn is_no_fellow_waiter(call: &Overlap, (from, to): (Nanos, Nanos), scene: &Scene<'_, '_>) -> bool {
    let time = Interval { from: call.since, to: call.end.unwrap_or(to) }.within(Interval { from, to });
    let (observations, tid) = (scene.observations(), scene.tid(call.thread));
    let is_busy = |it: ThreadTime| it.running.min_ns + it.runnable.min_ns >= time.length().0 / 4;
    let is_held_up = |wait: &NativeWait<'_>| wait.kind == WaitKind::Other && wait.time.is_much_of(time);
    !scene.log.lock_waits.iter().any(|wait| wait.waiter.thread == call.thread && wait.time.is_much_of(time))
        && (observations.thread_times.is_empty()
            || ThreadTime::of(observations, tid, time.from, time.to).is_some_and(is_busy)
            || scene.native.longest_within(tid, time).is_some_and(is_held_up))
}
