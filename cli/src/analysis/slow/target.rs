//! Which function `slow` is about.

use aftertrace_core::trace::conventions::Convention;
use aftertrace_core::trace::{Cause, Nanos, Printable, SiteId, ThreadId};

use crate::analysis::profile::{Profile, ProfileRow};
use crate::failure::Failure;
use crate::input::pattern;
use crate::print::location;

pub struct ChosenFunction {
    pub row: ProfileRow,
    /// Why the function was chosen, unless the user named it.
    pub reason: Option<&'static str>,
    pub trigger: Option<TriggeringCall>,
}

/// The call that triggered the dump.
#[derive(Clone, Copy)]
pub struct TriggeringCall {
    pub end: Nanos,
    pub duration: Nanos,
    pub thread: Option<ThreadId>,
}

impl ChosenFunction {
    /// `is_lookup` says that the profile is of what a lookup found.
    pub fn choose(profile: &Profile, name: Option<&str>, is_lookup: bool) -> Result<ChosenFunction, Failure> {
        let (catalog, timed) = (&profile.summary.catalog, profile.rows.iter().filter(|row| row.longest().is_some()));
        if let Some(reason) = profile.summary.why_empty() {
            return Err(Failure::NotFound(format!("the trace is empty, because {reason}")));
        }
        let slow_call = match catalog.ending.cause {
            Cause::Slow { site, duration } => Some((site, duration)),
            Cause::Unrecorded
            | Cause::Running
            | Cause::Exit { .. }
            | Cause::Shutdown
            | Cause::Panic
            | Cause::Signal { .. }
            | Cause::StackOverflow
            | Cause::Requested
            | Cause::Stuck { .. }
            | Cause::Event { .. } => None,
            Cause::Reserved(never) => never.unreachable(),
        };
        let (sites, reason) = match (name, slow_call) {
            (Some(name), _) => (pattern::sites(catalog, name)?, None),
            (None, Some((site, _))) if !is_lookup => (vec![site], Some("a call of it triggered the dump")),
            (None, _) => {
                // A wait for a lock is part of the call that waits.
                let timed = timed.filter(|row| Convention::of(catalog.site(row.site)).is_none());
                let (row, reason) = match is_lookup {
                    true => (
                        timed.max_by_key(|row| row.total.max(row.longest().unwrap_or_default().0)),
                        "it took longest in what matches; --name picks another",
                    ),
                    false => (timed.max_by_key(|row| spike(row)), "it has the largest spike; --name picks another"),
                };
                let problem = "no call has both its start and its end in the trace; `aftertrace why` shows open ones";
                let row = row.ok_or(Failure::NotFound(problem.into()))?;
                return Ok(ChosenFunction { row: row.clone(), reason: Some(reason), trigger: None });
            }
        };
        let name_of = |row: &ProfileRow| profile.name(row).to_owned();
        let mut rows: Vec<_> = timed.filter(|row| sites.contains(&row.site)).collect();
        // `Cart` also matches `Cart::add`, so prefer a name that equals the typed text, and then one that ends with it.
        for closeness in [|full: &str, typed: &str| full == typed, |full: &str, typed: &str| full.ends_with(typed)] {
            let is_close = |row: &&ProfileRow| name.is_some_and(|typed| closeness(&name_of(row), typed.trim()));
            if rows.iter().any(is_close) {
                rows.retain(is_close);
            }
        }
        let row = *rows.iter().max_by_key(|row| row.longest()).ok_or_else(|| no_whole_call(profile, sites[0]))?;
        if rows.iter().any(|other| name_of(other) != name_of(row)) {
            let names: Vec<_> = rows.iter().take(8).map(|row| format!("`{}`", Printable(profile.label(row)))).collect();
            return Err(Failure::Usage(format!("--name must pick one function, but it fits {}", names.join(", "))));
        }
        let shared = (rows.len() > 1)
            .then_some("it has the slowest call of those with this name; --name FILE:LINE picks another");
        let trigger = slow_call.filter(|&(site, _)| site == row.site).zip(catalog.ending.time);
        let trigger =
            trigger.map(|((_, duration), end)| TriggeringCall { end, duration, thread: catalog.ending.thread });
        Ok(ChosenFunction { row: row.clone(), reason: reason.or(shared), trigger })
    }
}

/// A sort key that is largest for a function whose slowest call is far from many ordinary ones. Among functions with
/// spikes of about one size, the one with the most calls wins, since that is the one that the rare event held up.
fn spike(row: &ProfileRow) -> (bool, u32, u64, u64) {
    let (max, median) = (row.longest().unwrap_or_default(), row.durations.permille(500).unwrap_or_default());
    let stands_out = row.durations.count() >= 10 && max.0 / 4 >= median.0;
    let excess = max.since(median).0;
    (stands_out, excess.max(1).ilog2(), row.durations.count(), max.0)
}

fn no_whole_call(profile: &Profile, site: SiteId) -> Failure {
    let site = profile.summary.catalog.site(site);
    let place = location(site).map(|place| format!(" ({place})")).unwrap_or_default();
    let problem = match site.untimed {
        true => "is untimed, so its calls have no durations",
        false => "has no call with both its start and its end in the trace; `aftertrace why` shows open ones",
    };
    Failure::NotFound(format!("`{}`{place} {problem}", Printable(&site.name)))
}
