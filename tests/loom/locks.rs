//! The state beside a lock: a waiter learns a true holder, and every hold on record ends.

use std::panic::Location;
use std::sync::Mutex;

use loom::thread;

use crate::atomic::{check, leak};
use crate::contention::Access::Exclusive;
use crate::contention::{Contention, Place};

/// What stands in for the library's `sync::records`.
pub(crate) mod records {
    use std::cell::Cell;

    use super::{Place, Record, note};

    loom::thread_local!(pub(super) static TID: Cell<u32> = Cell::new(0));

    pub(crate) const LOOKS: usize = 1;
    pub(crate) struct Lock(pub(crate) *const ());
    pub(crate) struct HoldSpan(pub(crate) [u64; 2]);

    pub(crate) fn tid() -> u32 {
        TID.with(Cell::get)
    }

    pub(crate) fn now() -> u64 {
        1
    }

    pub(crate) fn wait_site(_: [&'static str; 2], _: Place) -> Option<()> {
        Some(())
    }

    pub(crate) fn begin_wait((): (), _: Lock, holder: Option<(u32, Place)>) -> bool {
        note(Record::Wait { holder: holder.map(|(tid, _)| tid) });
        true
    }

    pub(crate) fn begin_hold(_: Lock, _: Place) -> Option<HoldSpan> {
        note(Record::BeginHold);
        Some(HoldSpan([tid().into(); 2]))
    }

    pub(crate) fn end_hold(span: HoldSpan) {
        assert_eq!(span.0, [u64::from(tid()); 2], "a holder ends its own span");
        note(Record::EndHold);
    }

    pub(crate) fn release(_: Lock, _: Place, _since: u64) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Record {
    Wait { holder: Option<u32> },
    BeginHold,
    EndHold,
}

loom::lazy_static! {
    static ref RECORDS: Mutex<Vec<(u32, Record)>> = Mutex::default();
}

fn note(record: Record) {
    let tid = records::tid();
    RECORDS.lock().unwrap().push((tid, record));
}

type Lock = (loom::sync::Mutex<()>, Contention);

fn hold((mutex, contention): &Lock, tid: u32, meanwhile: impl FnOnce()) {
    records::TID.with(|own| own.set(tid));
    let place = Some(Location::caller());
    let guard = mutex.try_lock().unwrap_or_else(|_| contention.wait(["Mutex", ""], place, || mutex.lock().unwrap()));
    contention.acquired(Exclusive, place);
    meanwhile();
    contention.releasing(Exclusive);
    drop(guard);
}

#[test]
fn a_waiter_never_names_itself_and_each_hold_on_record_ends() {
    check(|| {
        let lock = leak((loom::sync::Mutex::new(()), Contention::new()));
        let other = thread::spawn(move || hold(lock, 2, || ()));
        (0..2).for_each(|_| hold(lock, 1, || ()));
        other.join().unwrap();
        let records = RECORDS.lock().unwrap().clone();
        assert!(records.iter().all(|&(tid, record)| record != Record::Wait { holder: Some(tid) }), "{records:?}");
        let holds: Vec<_> = records.iter().filter(|(_, record)| !matches!(record, Record::Wait { .. })).collect();
        assert!(
            holds.chunks(2).all(|it| it == [&(it[0].0, Record::BeginHold), &(it[0].0, Record::EndHold)]),
            "{records:?}"
        );
    });
}

#[test]
fn a_waiter_names_a_holder_that_was_there_before_it() {
    check(|| {
        let (lock, mut waiter) = (leak((loom::sync::Mutex::new(()), Contention::new())), None);
        hold(lock, 1, || {
            waiter = Some(thread::spawn(move || hold(lock, 2, || ())));
            while RECORDS.lock().unwrap().is_empty() {
                thread::yield_now();
            }
        });
        waiter.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(*RECORDS.lock().unwrap(), [(2, Record::Wait { holder: Some(1) })]);
    });
}
