//! Findings: the likely causes of what went wrong, each in a sentence. A wrong one is worse than none, so each has a bar
//! that healthy programs stay under.

mod chain;
mod cpu;
mod errors;
mod finding;
mod growth;
mod locks;
mod plain_locks;
mod scene;
mod tasks;
mod workers;

use aftertrace_core::trace::{Cause, Nanos, Open};
pub use chain::{Chain, Subject};
pub use cpu::find as lack_of_processors;
pub use errors::ErrorLog;
pub use finding::{Certainty, Culprit, Finding, FindingKind, rank};
pub use scene::Scene;

use super::kill::OomKill;
use super::native::ThreadStack;
use super::waits::millis;
use crate::input::summary::Summary;

/// A hold or a poll that is shorter than this is no finding, unless it has made a call slow.
pub const LONG: Nanos = millis(100);

/// How things stood when a recording ended.
pub struct AtEnd<'a> {
    pub summary: &'a Summary,
    pub open: &'a Open,
    pub errors: &'a ErrorLog,
    pub oom_kill: Option<OomKill>,
    pub failure: Option<&'a ThreadStack>,
}

/// The findings of a whole recording, the likeliest cause first.
pub fn of_recording(
    scene: &Scene<'_, '_>,
    AtEnd { summary, open, errors, oom_kill, failure }: AtEnd<'_>,
) -> Vec<Finding> {
    let mut findings =
        [locks::find(scene, summary, open), plain_locks::find(scene), workers::find(scene), cpu::find(scene)].concat();
    // What a program leaves pending, or holds, as it ends well is no harm.
    if !matches!(scene.catalog.ending.cause, Cause::Exit { status: Some(0) } | Cause::Shutdown) {
        findings.extend(tasks::find(scene, summary, open));
        findings.extend(growth::find(scene, oom_kill, failure));
    }
    findings.extend(errors.finding(scene, !summary.tally.losses.is_empty()));
    rank(findings)
}
