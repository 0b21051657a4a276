//! Each new entry of the long history is collected once, with its contents.

use std::num::NonZeroU32;
use std::rc::Rc;

use loom::cell::Cell;
use loom::thread;

use crate::history_intake::HistoryIntake;

#[test]
fn entries_that_are_added_during_a_collection_are_collected_once() {
    loom::model(|| {
        let shared = Rc::new((HistoryIntake::new(2, 2), [Cell::new(0), Cell::new(0)]));
        let threads = [1, 2].map(|site| (site, shared.clone())).map(|(site, shared)| {
            thread::spawn(move || {
                let (intake, entries) = &*shared;
                assert!(intake.admit(site).is_some());
                entries[site as usize - 1].set(site);
                intake.add(NonZeroU32::new(site).unwrap());
            })
        });
        let ((intake, entries), mut sites) = (&*shared, Vec::new());
        let mut take = |entry: NonZeroU32| {
            sites.push(entries[entry.get() as usize - 1].get());
            entry.get()
        };
        intake.collect(&mut take);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        intake.collect(&mut take);
        sites.sort_unstable();
        assert_eq!((sites, intake.admit(1)), (vec![1, 2], None));
    });
}

#[test]
fn one_site_leaves_half_of_the_free_entries_to_the_others() {
    loom::model(|| {
        let intake = HistoryIntake::new(8, 4);
        assert_eq!([1, 2, 3].map(|site| (0..9).filter_map(|_| intake.admit(site)).count()), [4, 2, 1]);
    });
}
