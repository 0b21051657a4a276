//! An entry of the open table has one owner, and a copy of it is of one moment.

use std::rc::Rc;

use loom::cell::Cell;
use loom::thread;

use crate::atomic::Ordering::Relaxed;
use crate::ring::{Live, OpenIndex, OpenTable, store_all};
use crate::support::{check, frames, live, numbers};
use crate::wire::frame::FrameKind;
use crate::wire::live::open::PENDING;
use crate::wire::record::{First, kind};
use crate::wire::{ThreadNumber, Ticks};

const FIRST: u64 = First::extended(kind::RELEASE, 0, 2).0;

fn fill(table: &OpenTable<'_>, entry: OpenIndex, number: u64) {
    table.entry(entry).fill(ThreadNumber(number), Ticks(number), |at| [FIRST, number][at]);
}

/// The words of the open entries, and whether they are said to be all.
fn copy(live: Live<'_>) -> (Vec<u64>, bool) {
    let frames = frames(live, |snapshot| snapshot.open(Ticks(100)));
    let of = |wanted| frames.iter().find(|(kind, _)| *kind == wanted).map(|(_, words)| words.clone());
    (of(FrameKind::OPEN).unwrap_or_default(), of(FrameKind::OPEN_COMPLETE).is_some())
}

#[test]
fn an_entry_that_is_refilled_during_a_read_is_not_mixed() {
    check(1, || {
        let live = live();
        let table = live.open_table();
        let entry = table.allocate(|_| true).unwrap();
        fill(&table, entry, 1);
        let writer = thread::spawn(move || {
            table.entry(entry).clear();
            fill(&table, entry, 2);
        });
        let reader = thread::spawn(move || {
            let mut words = [[0; 8]; 4];
            let count = live.open_entries().next()?.read(&mut words)?;
            Some(numbers(&words[..count]))
        });
        writer.join().unwrap();
        let seen = reader.join().unwrap().unwrap_or_default();
        assert!(seen.is_empty() || seen == [1, 1, FIRST, 1] || seen == [2, 2, FIRST, 2], "{seen:?}");
    });
}

#[test]
fn updates_exclude_each_other() {
    check(3, || {
        let live = live();
        let table = Rc::new(live.open_table());
        let entry = table.allocate(|_| true).unwrap();
        fill(&table, entry, 1);
        let updates = Rc::new(Cell::new(0));
        let threads = [(); 2].map(|()| (table.clone(), updates.clone())).map(|(table, updates)| {
            thread::spawn(move || {
                table.entry(entry).update(|record| {
                    updates.set(updates.get() + 1);
                    record[1].store(record[1].load(Relaxed) + 1, Relaxed);
                })
            })
        });
        let done: u64 = threads.into_iter().map(|thread| u64::from(thread.join().unwrap())).sum();
        assert!(done > 0 && updates.get() == done);
        assert_eq!(copy(live), (vec![1, 1, FIRST, 1 + done], true));
    });
}

#[test]
fn a_copy_that_misses_an_entry_under_update_is_not_called_complete() {
    check(0, || {
        let live = live();
        let table = live.open_table();
        let entry = table.allocate(|_| true).unwrap();
        fill(&table, entry, 1);
        assert!(table.entry(entry).update(|_| assert_eq!(copy(live), (vec![], false))));
    });
}

#[test]
fn a_free_entry_goes_to_one_thread() {
    check(3, || {
        let table = live().open_table();
        let entries = [(); 2].map(|()| table.allocate(|_| true).unwrap());
        entries.into_iter().for_each(|entry| table.release(entry));
        let shared = Rc::new((table, entries.map(|entry| (entry, Cell::new(false)))));
        // The second thread puts the top entry back over another, which the first must not mistake for no change.
        let threads = [1, 2].map(|wanted| (wanted, shared.clone())).map(|(wanted, shared)| {
            thread::spawn(move || {
                let (table, owned) = &*shared;
                let own = |entry, now| owned.iter().any(|(index, cell)| *index == entry && cell.replace(now) != now);
                let mut held = Vec::from_iter((0..wanted).filter_map(|_| table.allocate(|_| true)));
                assert!(held.iter().all(|&entry| own(entry, true)));
                if wanted == 2 {
                    assert!(own(held[0], false));
                    table.release(held.remove(0));
                }
                held
            })
        });
        let mut all = Vec::from_iter(threads.into_iter().flat_map(|thread| thread.join().unwrap()));
        all.extend(std::iter::from_fn(|| shared.0.allocate(|_| true)).take(3));
        assert!(all.len() == 2 && entries.iter().all(|entry| all.contains(entry)), "{all:?}");
    });
}

#[test]
fn a_pending_entry_has_one_owner_after_its_span_ends_elsewhere() {
    check(3, || {
        let table = Rc::new(live().open_table());
        let entry = table.allocate(|_| true).unwrap();
        let (marker, contents) = (table.marker(entry).unwrap(), Rc::new(Cell::new(0)));
        marker.set_pending(16, 0);
        let ender = thread::spawn({
            let (table, contents) = (table.clone(), contents.clone());
            move || table.close(entry).then(|| contents.set(contents.get() + 1)).is_some()
        });
        contents.set(1);
        let is_handed_over = !marker.is_free() && table.hand_over(entry, 16, ThreadNumber(1), Ticks(1));
        if !is_handed_over {
            contents.set(2);
        }
        assert_eq!((ender.join().unwrap(), contents.get(), marker.is_free()), (is_handed_over, 2, true));
    });
}

#[test]
fn an_entry_that_is_handed_over_during_a_read_is_pending_or_whole() {
    check(2, || {
        let live = live();
        let table = live.open_table();
        let entry = table.allocate(|_| true).unwrap();
        table.marker(entry).unwrap().set_pending(16, 0);
        let owner = thread::spawn(move || {
            assert!(table.entry(entry).update(|record| store_all(record, [FIRST, 7])));
            assert!(table.hand_over(entry, 16, ThreadNumber(7), Ticks(7)));
        });
        let mut words = [[0; 8]; 4];
        let count = live.open_entries().next().unwrap().read(&mut words);
        let seen = numbers(&words[..count.unwrap_or(0)]);
        assert!(count.is_none() || seen[0] == PENDING | 16 || seen == [7, 7, FIRST, 7], "{seen:?}");
        owner.join().unwrap();
    });
}
