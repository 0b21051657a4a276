//! Finding calls and spans that have been open for longer than their site's `stuck`.
//!
//! Recording pays nothing for it: each thread's current chunk and the open table already say what is open.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use aftertrace_core::native::{Decoder, cause_words};
use aftertrace_core::ring::{FrameSink, Live, SCRATCH_WORDS, Snapshot};
use aftertrace_core::sys::clock;
use aftertrace_core::trace::{Batch, Catalog, Cause, Nanos, Open, SiteId, SpanId};
use aftertrace_core::wire::chunk::{Dropped, Drops, Header, drops_at};
use aftertrace_core::wire::frame::FrameKind;
use aftertrace_core::wire::live::thread;
use aftertrace_core::wire::status::{self, EndingBlock, SyncPoint, cause};
use aftertrace_core::wire::{ThreadNumber, word_at};

/// A call can escape one poll, when its thread changes chunks just then, so it is forgotten only after this many.
const POLLS_REMEMBERED: u8 = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Call(ThreadNumber, SiteId),
    Span(SpanId),
}

/// Reports each stuck call once.
#[derive(Default)]
pub(super) struct StuckWatch {
    next_poll: Option<Instant>,
    /// When each was reported, and for how many more polls that is remembered.
    reported: HashMap<Subject, (Nanos, u8)>,
}

impl StuckWatch {
    /// If a poll is due, gives the endings for what has got stuck since the last one, the longest open first.
    pub(super) fn poll(&mut self, live: Live<'_>) -> Vec<EndingBlock<&'static str>> {
        let started = Instant::now();
        if self.next_poll.is_some_and(|next| started < next) {
            return Vec::new();
        }
        let now = clock::sync_point();
        let (catalog, open) = read_open(live, now);
        let time = catalog.ending.time.unwrap_or_default();
        let number = |thread| ThreadNumber(catalog.thread(thread).number);
        let calls = open.stacks().flat_map(|(thread, stack)| {
            let calls = stack.iter().filter(|frame| frame.span.is_none());
            calls.map(move |frame| (Subject::Call(number(thread), frame.site), frame.site, thread, frame.since))
        });
        let spans = open.spans().into_iter().map(|span| (Subject::Span(span.span), span.site, span.thread, span.since));
        let mut found = Vec::new();
        for (subject, site, thread, since) in calls.chain(spans) {
            let duration = time.since(since);
            if catalog.site(site).stuck.is_none_or(|limit| duration <= limit) {
                continue;
            }
            let earlier = self.reported.get(&subject).map(|&(at, _)| at).filter(|&at| since <= at);
            self.reported.insert(subject, (earlier.unwrap_or(time), POLLS_REMEMBERED));
            if earlier.is_none() {
                let ((cause, details), thread) = (cause_words(Cause::Stuck { site, duration }), Some(number(thread)));
                found.push(EndingBlock { cause, details, ticks: Some(now.ticks), thread, ..EndingBlock::default() });
            }
        }
        self.reported.retain(|_, (_, polls)| polls.checked_sub(1).map(|left| *polls = left).is_some());
        let shortest = catalog.sites().filter_map(|(_, site)| site.stuck).min().unwrap_or_default();
        // However many threads and spans there are, polling takes a twentieth of one processor at most.
        let pause = Duration::from_nanos(shortest.0 / 4).min(Duration::from_secs(1)).max(20 * started.elapsed());
        self.next_poll = Some(started + pause);
        found.sort_by_key(|ending| std::cmp::Reverse(ending.details[1]));
        found
    }
}

fn read_open(live: Live<'_>, now: SyncPoint) -> (Catalog, Open) {
    let (mut decoder, mut scratch) = (Decoder::default(), vec![[0; 8]; SCRATCH_WORDS]);
    let words = Snapshot { live, scratch: &mut scratch, sink: &mut decoder }.status();
    decoder.frame(FrameKind::STATUS, &scratch[..words]);
    let entries = scratch[status::WORDS..words].chunks_exact(thread::WORDS);
    let drops: HashMap<_, _> =
        entries.map(|entry| (ThreadNumber(word_at(entry, thread::NUMBER)), drops_at(entry, thread::DROPS))).collect();
    Snapshot { live, scratch: &mut scratch, sink: &mut decoder }.open(now.ticks);
    for chunk in live.chunks().filter(|chunk| !chunk.commit().is_sealed()) {
        let Some(commit) = chunk.read(&mut scratch) else { continue };
        let header = Header::decode(&scratch);
        // A thread that is being refused its next chunk may have left its calls unseen.
        let is_refused = |now: &Drops| {
            [Dropped::NoRoom, Dropped::Crashing].iter().any(|&it| now[it as usize] > header.drops[it as usize])
        };
        if !drops.get(&header.thread).is_some_and(is_refused) {
            decoder.frame(FrameKind::PIECE, &scratch[..commit.words()]);
        }
    }
    let running = EndingBlock { cause: cause::RUNNING, ticks: Some(now.ticks), ..EndingBlock::default() };
    Snapshot { live, scratch: &mut scratch, sink: &mut decoder }.describe(Some(now), Some(&running));
    decoder.finish();
    let (mut open, mut batch, mut more) = (Open::new(), Batch::new(), true);
    while more {
        batch.clear();
        more = decoder.fill(&mut batch).unwrap_or(false);
        batch.iter().for_each(|record| drop(open.push(record)));
    }
    (decoder.catalog().clone(), open)
}
