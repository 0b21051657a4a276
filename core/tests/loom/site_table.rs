//! Sites get distinct ids, are read whole, and are there for whoever has seen a record of them.

use std::rc::Rc;

use loom::thread;

use crate::atomic::Ordering::{Acquire, Release};
use crate::ring::Live;
use crate::support::{check, frames, live, words};
use crate::wire::site::Lead;

/// Each entry's id and its one word.
fn sites(live: Live<'_>) -> Vec<(u32, u64)> {
    let words = frames(live, |snapshot| _ = snapshot.sites(0)).pop().map_or(Vec::new(), |(_, words)| words);
    words.chunks(2).map(|entry| (Lead(entry[0]).id(), entry[1])).collect()
}

#[test]
fn a_site_is_whole_and_is_found_by_whoever_saw_its_id() {
    check(1, || {
        let (live, record) = (live(), &words(1)[0]);
        let table = Rc::new(live.site_table(1));
        let add = move |word: u64| table.add(1, [word].into_iter(), |_| true).unwrap();
        let other = thread::spawn({
            let add = add.clone();
            move || add(10)
        });
        let recorder = thread::spawn(move || record.store(add(20).into(), Release));
        let reader = thread::spawn(move || (record.load(Acquire) as u32, sites(live)));
        let other = other.join().unwrap();
        recorder.join().unwrap();
        let (recorded, seen) = reader.join().unwrap();
        let mut all = [(other, 10), (record.load(Acquire) as u32, 20)];
        all.sort_unstable();
        assert_eq!((sites(live), all.map(|(id, _)| id)), (all.to_vec(), [1, 2]));
        assert!(seen.iter().all(|site| all.contains(site)), "{seen:?}");
        assert!(recorded == 0 || seen.contains(&(recorded, 20)), "{seen:?} lacks {recorded}");
    });
}
