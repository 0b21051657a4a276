//! All that findings are drawn from, and the phrases that they share.

use std::cell::RefCell;

use aftertrace_core::trace::conventions::WAIT_PREFIX;
use aftertrace_core::trace::observations::Observations;
use aftertrace_core::trace::{Catalog, Nanos, Printable, SiteId, ThreadId};

use super::finding::{Culprit, Finding};
use crate::analysis::native::{NativeFrame, StackNamer};
use crate::analysis::thread_time::ThreadTime;
use crate::analysis::waits::{Actor, Interval, NativeWait, NativeWaits, WaitLog};
use crate::print::{DurationText, Timestamp, call_text, location, plural, thread_text};

const NAMED_WAITERS: usize = 3;

pub struct Scene<'s, 'a> {
    pub catalog: &'a Catalog,
    pub log: &'s WaitLog,
    pub native: NativeWaits<'a>,
    pub namer: &'s RefCell<StackNamer<'a>>,
    /// The end of the recording.
    pub end: Nanos,
}

/// What a thread did for some time, as far as the system saw.
pub struct Doing<'s, 'a> {
    /// Such as `blocked in read in shop::load`, or `running`.
    pub text: String,
    pub state: RunState,
    pub wait: Option<&'s NativeWait<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunState {
    Running,
    Runnable,
    Blocked,
}

impl<'a> Scene<'_, 'a> {
    pub fn observations(&self) -> &'a Observations {
        &self.catalog.observations
    }

    pub fn tid(&self, thread: ThreadId) -> u64 {
        self.catalog.thread(thread).tid
    }

    /// `shop::save(id=7) on thread 2 (worker)`, or only the thread.
    pub fn actor_text(&self, actor: &Actor) -> String {
        let thread = thread_text(self.catalog, actor.thread);
        actor.call.as_ref().map_or(thread.clone(), |it| {
            format!("{} on {thread}", call_text(self.catalog, it.site, it.fields.as_fields()))
        })
    }

    /// `shop::save(id=7)`, or else the thread.
    pub fn call_text(&self, actor: &Actor) -> String {
        let call = actor.call.as_ref().map(|it| call_text(self.catalog, it.site, it.fields.as_fields()));
        call.unwrap_or_else(|| thread_text(self.catalog, actor.thread))
    }

    pub fn culprit(&self, actor: &Actor) -> Option<Culprit> {
        actor.call.as_ref().map(|call| Culprit::of_site(self.catalog.site(call.site)))
    }

    /// `Mutex<shop::Cart>`, from the site of a wait for it.
    pub fn lock_text(&self, wait: SiteId) -> String {
        let name = self.catalog.site(wait).name.trim_start_matches(WAIT_PREFIX);
        // A label has the place after the name.
        Printable(name.split('@').next().unwrap_or(name)).to_string()
    }

    /// ` at src/cart.rs:12`, if that is known.
    pub fn at(&self, site: SiteId) -> String {
        location(self.catalog.site(site)).map(|place| format!(" at {place}")).unwrap_or_default()
    }

    /// `for 1.20s so far`, or `for 300ms at 12.500000s`.
    pub fn when(&self, time: Interval, is_ongoing: bool) -> String {
        let length = DurationText(time.length());
        if is_ongoing { format!("for {length} so far") } else { format!("for {length} at {}s", Timestamp(time.from)) }
    }

    pub fn doing(&self, tid: u64, time: Interval) -> Option<Doing<'_, 'a>> {
        if let Some(wait) =
            self.native.longest_within(tid, time).filter(|wait| wait.time.within(time).length().0 > time.length().0 / 5)
        {
            return Some(Doing { text: blocked_text(wait), state: RunState::Blocked, wait: Some(wait) });
        }
        let ThreadTime { running, runnable, blocked, .. } =
            ThreadTime::of(self.observations(), tid, time.from, time.to)?;
        let states = [
            (running, RunState::Running, "running"),
            (runnable, RunState::Runnable, "waiting for a processor"),
            (blocked, RunState::Blocked, "blocked"),
        ];
        let (_, state, text) = states.into_iter().find(|(bounds, ..)| bounds.min_ns > time.length().0 / 2)?;
        Some(Doing { text: text.to_owned(), state, wait: None })
    }

    /// Adds a wait's thread and its stack to the evidence.
    pub fn attach(&self, finding: &mut Finding, wait: &NativeWait<'_>) {
        finding.stacks.push(self.namer.borrow_mut().name(wait.sighting));
        finding.tids.extend(Some(wait.sighting.tid).filter(|tid| !finding.tids.contains(tid)));
    }
}

/// `blocked in clock_nanosleep in shop::load at src/db.rs:7`.
pub fn blocked_text(wait: &NativeWait<'_>) -> String {
    let call = match wait.sighting.call.as_str() {
        "" => "blocked".to_owned(),
        _ if wait.is_for_lock() => "waiting for a lock".to_owned(),
        "nanosleep" | "clock_nanosleep" => "asleep".to_owned(),
        call => format!("blocked in {}", Printable(call)),
    };
    call + &wait.function().map(|frame| format!(" in {}", frame_text(frame))).unwrap_or_default()
}

/// `shop::load at src/db.rs:7`.
pub fn frame_text(frame: &NativeFrame) -> String {
    let place = frame
        .function
        .file
        .as_ref()
        .zip(frame.function.line)
        .map(|(file, line)| format!(" at {}:{line}", Printable(file)));
    format!("{}{}", Printable(&frame.label()), place.unwrap_or_default())
}

/// `thread "worker" (tid 4243)`.
pub fn sighted_thread_text(wait: &NativeWait<'_>) -> String {
    format!("thread \"{}\" (tid {})", Printable(&wait.sighting.name), wait.sighting.tid)
}

/// `shop::get (3 threads), shop::set, and 2 more`. `noun` is what each of `names` is one of.
pub fn tally(names: impl IntoIterator<Item = String>, noun: &str) -> String {
    let mut counts = std::collections::BTreeMap::<String, u64>::new();
    names.into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let text = |(name, count): &(String, u64)| {
        if *count > 1 { format!("{name} ({})", plural(*count, noun)) } else { name.clone() }
    };
    let rest: u64 = counts.iter().skip(NAMED_WAITERS).map(|&(_, count)| count).sum();
    let parts = counts.iter().take(NAMED_WAITERS).map(text).chain((rest > 0).then(|| format!("and {rest} more")));
    parts.collect::<Vec<_>>().join(", ")
}
