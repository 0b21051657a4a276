//! The thread table, the totals, the heartbeat and the ending never give a reader words that do not belong together.

use loom::thread;

use crate::atomic::Ordering::Relaxed;
use crate::ring::Live;
use crate::support::{check, frames, live, numbers, words};
use crate::wire::chunk::Dropped;
use crate::wire::live::thread::{DROPS, NUMBER, TID};
use crate::wire::live::{HEADER_WORDS, LiveLayout};
use crate::wire::status::{self, EndingBlock, SyncPoint, at, cause};
use crate::wire::{ThreadNumber, Ticks};

/// The retired drops, and the number, tid and drops of the running thread.
fn status(live: Live<'_>) -> (u64, Option<[u64; 3]>) {
    let mut words = Vec::new();
    frames(live, |snapshot| {
        let used = snapshot.status();
        words = numbers(&snapshot.scratch[..used]);
    });
    let slot = Some(&words[status::WORDS..]).filter(|slot| !slot.is_empty());
    (words[at::RETIRED_DROPS], slot.map(|slot| [slot[NUMBER], slot[TID], slot[DROPS]]))
}

#[test]
fn drops_are_counted_once_and_for_their_own_thread() {
    check(1, || {
        let live = live();
        let join = move |number: u64| {
            let (_, slot, _) = live.claim_thread(number * 10, || ThreadNumber(number)).unwrap();
            slot.count_dropped(Dropped::NoRoom, number * 100);
            slot
        };
        let first = join(1);
        let threads = thread::spawn(move || {
            live.retire_thread(first, 0);
            join(2);
        });
        let reader = thread::spawn(move || status(live));
        threads.join().unwrap();
        let seen = reader.join().unwrap();
        assert!(
            matches!(seen, (0, Some([1, 0 | 10, 0 | 100])) | (0 | 100, None | Some([2, 0 | 20, 0 | 200]))),
            "{seen:?}"
        );
    });
}

#[test]
fn a_heartbeat_is_of_one_moment() {
    check(1, || {
        let live = live();
        let point = |time: u64| SyncPoint { ticks: Ticks(time), monotonic_ns: time, unix_ns: time };
        live.heartbeat(point(1));
        let writer = thread::spawn(move || (2..=3).for_each(|time| live.heartbeat(point(time))));
        let reader = thread::spawn(move || live.last_heartbeat());
        writer.join().unwrap();
        let seen = reader.join().unwrap();
        assert!(seen.is_none_or(|seen| (1..=3).any(|time| seen == point(time))), "{seen:?}");
    });
}

#[test]
fn an_ending_comes_with_its_details() {
    check(2, || {
        let live = Live::create(words(HEADER_WORDS), LiveLayout::within(0));
        let ending = EndingBlock { cause: cause::SIGNAL, details: [11, 0], ..EndingBlock::default() };
        let writer = thread::spawn(move || live.set_ending(&ending));
        let reader = thread::spawn(move || live.ending().map(|block| block[1].load(Relaxed)));
        writer.join().unwrap();
        assert!(matches!(reader.join().unwrap(), None | Some(11)));
    });
}
