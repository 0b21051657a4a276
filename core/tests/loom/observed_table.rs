//! Observations: a reader sees an entry whole or not at all, and one key gets one entry.

use loom::sync::atomic::AtomicU64;
use loom::thread;

use crate::ring::ObservedTable;
use crate::support::words;
use crate::wire::word_at;

fn table() -> ObservedTable<'static> {
    ObservedTable::new(words(6), 3, Box::leak(Box::new(AtomicU64::new(2))))
}

#[test]
fn of_two_writers_a_reader_sees_one_payload_whole() {
    loom::model(|| {
        let entry = table().get(0).unwrap();
        let other = thread::spawn(move || entry.write([7, 7]));
        let reader = thread::spawn(move || {
            let mut copy = [[0; 8]; 2];
            let length = entry.read(&mut copy).map_or(0, |state| state.words());
            let payload: Vec<_> = (0..length).map(|at| word_at(&copy, at)).collect();
            assert!([&[][..], &[7, 7], &[9]].contains(&&payload[..]), "{payload:?}");
        });
        assert!(entry.write([9]) | other.join().unwrap());
        reader.join().unwrap();
    });
}

#[test]
fn threads_that_claim_one_key_share_its_entry_and_one_of_them_publishes_it() {
    loom::model(|| {
        let table = table();
        let claim = move |key| table.claim(key, 0, |_| true).map(|claim| (claim.index, claim.is_new)).unwrap();
        let others = [5, 6].map(|key| thread::spawn(move || claim(key)));
        let (own, [same, other]) = (claim(5), others.map(|thread| thread.join().unwrap()));
        assert!(own.0 == same.0 && own.1 != same.1 && other == (1 - own.0, true));
    });
}
