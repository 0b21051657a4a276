//! Comparing a slow call with a typical one, and naming the cause.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use aftertrace_core::trace::{Catalog, Nanos, ThreadId};
use serde::Serialize;

use super::breakdown::{Activity, ActivityTime, Breakdown, Overlap};
use super::selection::WholeCall;
use crate::analysis::native::{StackNamer, ThreadStack};
use crate::analysis::profile::{Profile, ProfileRow};
use crate::analysis::thread_time::{ThreadTime, waits_within};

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
}

/// What the system saw of the thread while the call had it.
pub struct OnThread {
    pub thread: ThreadId,
    pub time: ThreadTime,
    /// Where the thread was blocked for longest.
    pub wait: Option<ThreadStack>,
}

impl OnThread {
    fn of(catalog: &Catalog, call: &Breakdown, namer: &mut StackNamer<'_>) -> Option<OnThread> {
        let (thread, from, to) = call.time_on_thread()?;
        let (observations, tid) = (&catalog.observations, catalog.thread(thread).tid);
        let time = ThreadTime::of(observations, tid, from, to)?;
        let wait = waits_within(observations, tid, from, to).max_by_key(|&(_, time)| time);
        Some(OnThread { thread, time, wait: wait.map(|(sighting, _)| namer.name(sighting)) })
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
        namer: &mut StackNamer<'_>,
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
        let blocker =
            main_stretch.filter(|_| extra > Nanos(0)).and_then(|stretch| blocker(profile, target, &slow, stretch));
        let half = Nanos(slow.call.duration().0 / 2);
        let representative = slow.overlaps.values().filter_map(|calls| {
            let innermost_long = calls.iter().find(|call| call.shared >= half);
            innermost_long.or_else(|| calls.iter().max_by_key(|call| call.shared)).cloned()
        });
        let mut meanwhile: Vec<_> = representative.collect();
        meanwhile.sort_by_key(|call| {
            (call.end.is_none_or(|end| end.since(call.since).0 / 8 > half.0), Reverse(call.shared))
        });
        let on_thread = OnThread::of(&profile.summary.catalog, &slow, namer);
        Diagnosis { call: slow.call, parts, meanwhile, blocker, extra, alone, on_thread }
    }

    pub fn cause(&self) -> SlowCause {
        match self.parts.first().map(|part| part.activity) {
            _ if self.extra == Nanos(0) => SlowCause::None,
            _ if self.blocker.is_some() => SlowCause::Blocked,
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
fn blocker(profile: &Profile, target: &ProfileRow, slow: &Breakdown, stretch: (Nanos, Nanos)) -> Option<Overlap> {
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
    suspects.min_by_key(|call| call.end).cloned()
}
