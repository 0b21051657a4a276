//! Spans: work that leaves a thread's stack and comes back, perhaps on another thread.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::call::trigger_if_slow;
use super::callsite::Active;
use super::event::Extended;
use super::local::{self, Local, Plan};
use super::shared::{self, Shared};
use super::stack::Key;
use crate::ring::OpenIndex;
use crate::trace::Outcome;
use crate::wire::Ticks;
use crate::wire::record::{flag, kind, site_word};

/// Threads take ids in blocks of this many, so that they seldom share a write.
const ID_BLOCK: u64 = 256;
static ID_BLOCKS: AtomicU64 = AtomicU64::new(0);

/// A span that has begun. Its owner must end it.
#[derive(Debug)]
pub struct Span {
    id: u64,
    site: u32,
    mirror: Option<OpenIndex>,
    /// Its begin is a frame on this thread's stack, and not yet in the open table.
    in_first_stretch: bool,
    resumed: bool,
    began: Ticks,
    slow_ns: u64,
}

impl Span {
    /// Begins a span inside the thread's innermost one and resumes it, with one reading of the clock.
    #[inline(never)]
    pub fn begin_resumed(site: Active, values: &[u64]) -> Option<Span> {
        local::with(4, |local| {
            let id = next_id(local);
            let fixed = [site_word(site.id, 0), id, local.stack.current_span()];
            let record = Extended::new(kind::BEGIN, flag::PAIRED, fixed, values);
            let plan = Plan { records: 2, at_stake: 4, ..record.plan() };
            let written =
                record.append(local, plan, move |stamp| local.stack.push(Key::span(id), stamp.ticks, stamp.place));
            let Active { id: site, slow_ns } = site;
            written.then(|| Span {
                id,
                site,
                mirror: None,
                in_first_stretch: true,
                resumed: true,
                began: local.ticks(),
                slow_ns,
            })
        })
    }

    /// Puts the span on this thread's stack.
    #[inline(never)]
    pub fn resume(&mut self) {
        self.resumed = self.recording().is_some() && local::with(2, |local| self.push(local));
    }

    /// Takes the span off this thread's stack. The first time, it goes into the open table.
    #[inline(never)]
    pub fn suspend(&mut self) {
        let Some(shared) = self.recording().filter(|_| self.resumed) else { return };
        self.resumed = false;
        local::with(1, |local| {
            let Some(above) = local.stack.find(Key::span(self.id)) else { return };
            if std::mem::take(&mut self.in_first_stretch) {
                self.mirror_frame(shared, local, above);
            }
            self.pop(local, above, Outcome::Returned);
        });
    }

    /// Ends the span, with encoded results, and takes it off the stack if it is there.
    #[inline(never)]
    pub fn end(self, outcome: Outcome, values: &[u64]) {
        let Some(shared) = self.recording() else { return };
        let cleared = local::with(1 + u8::from(self.resumed), |local| {
            let above = if self.resumed { local.stack.find(Key::span(self.id)) } else { None };
            let fixed = [site_word(self.site, above.unwrap_or(0)), self.id];
            let record = Extended::new(kind::END, outcome as u8 | above.map_or(0, |_| flag::PAIRED), fixed, values);
            let records = 1 + u8::from(above.is_some());
            let written = record.append(local, Plan { records, at_stake: records, ..record.plan() }, |_| ());
            if let Some(above) = above {
                local.stack.remove(above);
            }
            if self.slow_ns != 0 && written {
                trigger_if_slow(local, self.site, self.began, self.slow_ns);
            }
            // Only a thread that could write is sure to give back its spare entries when it ends.
            self.mirror.inspect(|&entry| local.spares.unmirror(shared, entry, written));
            true
        });
        if let Some(entry) = self.mirror.filter(|_| !cleared) {
            shared.open.clear(entry);
            shared.open.release(entry);
        }
    }

    /// The recording, unless the span began in the process that this one was forked from.
    #[inline(always)]
    fn recording(&self) -> Option<&'static Shared> {
        shared::get().filter(|shared| shared.owns_site(self.site))
    }

    #[inline(always)]
    fn push(&self, local: &Local) -> bool {
        let (record, key) =
            (Extended::new(kind::RESUME, 0, [site_word(self.site, 0), self.id], &[]), Key::span(self.id));
        record.append(local, Plan { at_stake: 2, ..record.plan() }, move |stamp| {
            local.stack.push(key, stamp.ticks, stamp.place)
        })
    }

    #[inline(always)]
    fn pop(&self, local: &Local, above: u32, outcome: Outcome) {
        let record = Extended::new(kind::SUSPEND, outcome as u8, [site_word(self.site, above), self.id], &[]);
        record.append(local, record.plan(), |_| ());
        local.stack.remove(above);
    }

    /// Copies the begin record, which the frame leads to, into the open table.
    fn mirror_frame(&mut self, shared: &Shared, local: &Local, above: u32) {
        let Some(frame) = local.stack.get(above) else { return shared.count_untracked() };
        let record = local.written(frame.place as usize);
        let word = |at: usize| record.get(at).map_or(0, |word| word.load(Relaxed));
        self.mirror = local.spares.mirror(shared, local.number(), self.began, word);
    }
}

#[inline(always)]
fn next_id(local: &Local) -> u64 {
    let last = local.last_span.get();
    let id = if last % ID_BLOCK == 0 { ID_BLOCKS.fetch_add(1, Relaxed) * ID_BLOCK } else { last } + 1;
    local.last_span.set(id);
    id
}
