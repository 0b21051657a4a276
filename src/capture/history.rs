//! What follows a rare record, just after it has been written to the ring: a copy in the long history, and perhaps a dump.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::sys::{keeping_errno, memory};
use aftertrace_core::wire::history::{NAME_WORDS, WRAPPER_WORDS, at};
use aftertrace_core::wire::record::{First, copy_within, kind, site_word};
use aftertrace_core::wire::{ThreadNumber, Ticks};

use super::local::Local;
use super::shared::Shared;
use super::slow_calls::SlowCall;

/// The most words for the frames around a record: 16 calls, or 8 spans.
const SURROUNDING_WORDS: usize = 32;
/// The words that a call's or span's result is guaranteed beside its arguments.
const RESULT_WORDS: usize = 12;
/// The maintenance thread is woken each time that this share of the entries has been taken.
const WAKE_SHARE: usize = 32;

/// How a call or a span began.
pub(super) struct Opening<'a> {
    pub(super) thread: ThreadNumber,
    pub(super) ticks: Ticks,
    /// The opening record, word by word.
    pub(super) record: &'a dyn Fn(usize) -> u64,
}

/// Asks for a dump if a call or span that has just ended was over its limit. `own_ns` is the limit in its attribute, or 0.
/// Gives its duration if the long history should keep it.
pub(super) fn judge_duration(local: &Local, shared: &Shared, site: u32, began: Ticks, own_ns: u64) -> Option<u64> {
    let nanoseconds = shared.nanoseconds(began, local.clock.last());
    let is_slow =
        shared.rules.slow_ns(site).or((own_ns != 0).then_some(own_ns)).is_some_and(|limit| nanoseconds > limit);
    if is_slow {
        trigger_dump(local, shared, site, nanoseconds);
    }
    shared.rules.keeps(nanoseconds).then_some(nanoseconds.max(1))
}

/// Asks the maintenance thread for a dump, because of the thread's last record. `nanoseconds` is 0 for an event.
pub(super) fn trigger_dump(local: &Local, shared: &Shared, site: u32, nanoseconds: u64) {
    if shared.slow_calls.post(SlowCall { site, thread: local.number(), ended: local.clock.last(), nanoseconds }) {
        shared.allocator.background_work.notify_all();
    }
}

/// Keeps `record`, the thread's last, with the names of the frames that are on its stack. If it ends a call or a span,
/// that must have left the stack, and `ends` has its opening and its duration.
#[cold]
#[inline(never)]
pub(super) fn keep(local: &Local, shared: &Shared, site: u32, record: &[AtomicU64], ends: Option<(Opening<'_>, u64)>) {
    let Some(free) = shared.history_intake.admit(site) else { return };
    let Some(entry) = keeping_errno(|| shared.history.allocate(memory::commit_pages)) else {
        shared.history_intake.note_collected(site);
        return shared.history_intake.note_freed();
    };
    let wrapper = wrap(local, site, record, ends);
    shared.history.entry(entry).fill(local.number(), local.clock.last(), |at| wrapper.get(at).copied().unwrap_or(0));
    shared.history_intake.add(entry);
    if (free as usize).is_multiple_of((shared.history.capacity() / WAKE_SHARE).max(1)) {
        shared.allocator.background_work.notify_all();
    }
}

fn wrap(local: &Local, site: u32, record: &[AtomicU64], ends: Option<(Opening<'_>, u64)>) -> [u64; WRAPPER_WORDS] {
    let record = |at: usize| record.get(at).map_or(0, |word| word.load(Relaxed));
    let mut words = [0; WRAPPER_WORDS];
    let mut end = at::FRAMES + local.stack.names(local.chunk(), &mut words[at::FRAMES..][..SURROUNDING_WORDS]);
    if let Some((opening, nanoseconds)) = ends {
        (words[at::DURATION], words[at::BEGIN_THREAD], words[end]) = (nanoseconds, opening.thread.0, opening.ticks.0);
        let room = &mut words[end + 1..WRAPPER_WORDS - First(record(0)).words().min(RESULT_WORDS)];
        end += 1 + copy_within(opening.record, room.len(), |at, word| room[at] = word);
    }
    words[at::FRAME_WORDS] = (end - at::FRAMES) as u64;
    let room = &mut words[end..];
    let length = copy_within(record, room.len(), |at, word| room[at] = word);
    room[0] = First(room[0]).unpaired().0;
    local.with_header(|header, records| {
        (words[at::RECORDS_BEFORE], words[at::TID]) = (records.saturating_sub(1), header.tid);
        words[at::NAME..at::FRAMES].copy_from_slice(&header.short_name::<NAME_WORDS>());
    });
    (words[0], words[at::SITE]) = (First::extended(kind::KEPT, 0, end + length).0, site_word(site, 0));
    words
}
