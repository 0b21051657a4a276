//! Setting a slow call beside a typical one, and naming the cause.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use aftertrace_core::trace::{Catalog, Nanos, Printable};

use super::breakdown::{Doing, Overlap, Part, Probe};
use super::selection::Call;
use crate::analysis::profile::{Profile, Row};
use crate::print::{Count, Lasting, call_text, location, thread_text};

pub struct Finding {
    pub call: Call,
    /// The one with the most extra time first.
    pub parts: Vec<Compared>,
    /// For each other thread, the call that best says what it was doing. The longest overlap is first, but calls
    /// that far outlast this one, such as a thread's main loop, are last.
    pub meanwhile: Vec<Overlap>,
    /// The call elsewhere that it seems to have waited for.
    pub blocker: Option<Overlap>,
    /// How much longer it took than the typical call.
    extra: Nanos,
    /// Whether it is the only call, so that all its time counts as extra.
    pub alone: bool,
}

pub struct Compared {
    pub doing: Doing,
    pub this: Part,
    pub typical: Part,
}

impl Compared {
    pub fn extra(&self) -> i128 {
        i128::from(self.this.time) - i128::from(self.typical.time)
    }
}

impl Finding {
    pub fn new(profile: &Profile, target: &Row, slow: Probe, typical: &Probe) -> Finding {
        let alone = target.durations.count() == 1 && slow.call.closing == typical.call.closing;
        let part = |probe: &Probe, doing| probe.parts.get(&doing).cloned().unwrap_or_default();
        let usual = |doing| if alone { Part::default() } else { part(typical, doing) };
        let doings: BTreeSet<_> = slow.parts.keys().chain(typical.parts.keys()).copied().collect();
        let compare = |doing| Compared { doing, this: part(&slow, doing), typical: usual(doing) };
        let mut parts: Vec<_> =
            doings.into_iter().map(compare).filter(|it| it.this.time + it.typical.time > 0).collect();
        parts.sort_by_key(|part| Reverse(part.extra()));
        let extra = slow.call.duration().since(if alone { Nanos(0) } else { typical.call.duration() });
        let main_stretch =
            parts.first().map(|part| part.this.longest).filter(|(from, to)| to.since(*from).0 > extra.0 / 3);
        let blocker =
            main_stretch.filter(|_| extra > Nanos(0)).and_then(|stretch| blocker(profile, target, &slow, stretch));
        let half = Nanos(slow.call.duration().0 / 2);
        let telling = slow.overlaps.values().filter_map(|calls| {
            let innermost_long = calls.iter().find(|call| call.shared >= half);
            innermost_long.or_else(|| calls.iter().max_by_key(|call| call.shared)).cloned()
        });
        let mut meanwhile: Vec<_> = telling.collect();
        meanwhile.sort_by_key(|call| {
            (call.end.is_none_or(|end| end.since(call.since).0 / 8 > half.0), Reverse(call.shared))
        });
        Finding { call: slow.call, parts, meanwhile, blocker, extra, alone }
    }

    /// The cause as one word.
    pub fn cause(&self) -> &'static str {
        match self.parts.first().map(|part| part.doing) {
            _ if self.extra == Nanos(0) => "none",
            _ if self.blocker.is_some() => "blocked",
            Some(Doing::Running(site)) if site != self.call.site => "child",
            Some(Doing::Waiting(_)) => "wait",
            Some(Doing::Lost) => "lost",
            _ => "self",
        }
    }

    /// The cause in plain words.
    pub fn verdict(&self, catalog: &Catalog) -> String {
        let Some(main) = self.parts.first().filter(|_| self.extra > Nanos(0)) else {
            return "It took no longer than the typical call.".to_owned();
        };
        let name = |site| Printable(&catalog.site(site).name);
        let at = |site| location(catalog.site(site)).map(|place| format!(" at {place}")).unwrap_or_default();
        let (here, usual) = (main.this.calls, main.typical.calls);
        let place = match main.doing {
            Doing::Running(site) if site == self.call.site => "its own code, or an untraced call or wait".to_owned(),
            Doing::Running(site) if usual == 0 && !self.alone => {
                format!("{}{}, which the typical call does not reach", name(site), at(site))
            }
            Doing::Running(site) if usual > 0 && here >= 2 * usual => {
                format!("{}{}, called {} times against {}", name(site), at(site), Count(here), Count(usual))
            }
            Doing::Running(site) => format!("{}{}", name(site), at(site)),
            Doing::Waiting(site) => format!("waiting in {}{}, on no thread", name(site), at(site)),
            Doing::Lost => "a stretch whose records are lost".to_owned(),
        };
        let extra = if self.alone { "whole" } else { "extra" };
        let share = match Nanos(main.this.time.saturating_sub(main.typical.time)) {
            most if most.0 >= self.extra.0 - self.extra.0 / 20 => format!("The {extra}"),
            most => format!("{} of the {extra}", Lasting(most)),
        };
        let mut verdict = format!("{share} {} went to {place}.", Lasting(self.extra));
        if let Some(Overlap { thread, site, fields, since, end: Some(end), .. }) = &self.blocker {
            verdict += &format!(
                " It was most likely held up by {}{} on {}, which ran for {} and ended {} before this call went on.",
                call_text(catalog, *site, fields.as_fields()),
                at(*site),
                thread_text(catalog, *thread),
                Lasting(end.since(*since)),
                Lasting(main.this.longest.1.since(*end)),
            );
        }
        verdict
    }
}

/// The unusual call that covers most of `stretch` and ends shortly before it does.
///
/// Whoever holds a lock ends before those who wait for it, so the first to end is taken. That also clears a call
/// that is itself the holder: everything that it held up ends after its stretch.
fn blocker(profile: &Profile, target: &Row, slow: &Probe, stretch: (Nanos, Nanos)) -> Option<Overlap> {
    let length = stretch.1.since(stretch.0).0;
    let is_unusual = |call: &Overlap, duration: Nanos| {
        let durations = profile.rows.iter().find(|row| row.site == call.site).map(|row| &row.durations);
        let is_rare = durations.map_or(0, |all| all.count()) <= target.durations.count() / 20;
        // A span's own durations include its waits, so they say nothing of one poll.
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
