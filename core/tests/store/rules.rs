//! Which files go and which stay, one case at a time.

use std::cell::Cell;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use aftertrace_core::store::draft::{draft_path, tag};
use aftertrace_core::store::{Draft, DumpKind, LiveReader, MAX_DEAD_FILES, MAX_DUMPS, Stem, Store, dumps_in};
use aftertrace_core::wire::live::{at, flag};

use crate::support::{Machine, files_in};

/// Writes 100 bytes at `path`, dated `second`.
fn plant(path: PathBuf, second: u64) -> PathBuf {
    fs::write(&path, [0; 100]).unwrap();
    let file = File::options().write(true).open(&path).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
    path
}

fn prune_to(machine: &Machine, disk: u64) {
    Store { disk, ..machine.store.clone() }.prune(None, &|notice| machine.note(notice));
}

#[test]
fn pruning_takes_the_oldest_but_spares_fatal_dumps_the_newest_ending_and_what_is_not_ours() {
    let machine = Machine::new(0);
    let ours = ["1-1-crash", "2-2-killed", "3-3-panic", "4-4-killed", "5-5-caught.1", "5-5-slow.2"];
    let path = |name: &str| machine.dumps().join(format!("shop-{name}.aftertrace"));
    let others = [plant(path("cart-1-1-slow.1"), 1), plant(machine.dumps().join("shop.aftertrace"), 1)];
    let ours: Vec<_> = (2..).zip(ours).map(|(second, name)| plant(path(name), second)).collect();
    let left_under = |cap| {
        prune_to(&machine, cap);
        ours.iter().map(|path| if path.exists() { '+' } else { '-' }).collect::<String>()
    };
    assert_eq!([600, 499, 300, 200, 0].map(left_under), ["++++++", "+-++-+", "+-++--", "--++--", "---+--"]);
    assert!(others.iter().all(|path| path.exists()) && machine.said.borrow().len() == 5);
}

#[test]
fn a_dump_from_before_the_clock_was_set_back_is_not_the_newest_ending() {
    let machine = Machine::new(0);
    let [_, newest] = [("1-1-panic", 1 << 33), ("2-2-killed", 5)]
        .map(|(name, second)| plant(machine.dumps().join(format!("shop-{name}.aftertrace")), second));
    prune_to(&machine, 0);
    assert_eq!(files_in(&machine.dumps()), [newest]);
}

#[test]
fn small_files_are_capped_by_their_number() {
    let machine = Machine::new(u64::MAX);
    let name = |number| Stem::new("shop", 7, number).dump_name(DumpKind::Exit, None);
    let dumps: Vec<_> = (0..MAX_DUMPS as u64 + 3).map(|n| plant(machine.dumps().join(name(n)), 1 + n)).collect();
    let store = Store { memory: 1 << 30, ..machine.store.clone() };
    for stem in (0..MAX_DEAD_FILES + 10).map(|_| machine.next_stem()) {
        drop(machine.complete_start(store.admit(&stem, &|notice| machine.note(notice)), stem));
    }
    assert_eq!((&machine.said.borrow()[..3], files_in(&machine.dumps()).len()), (&dumps[..3], MAX_DUMPS));
    assert_eq!(files_in(&machine.live()).len(), MAX_DEAD_FILES + 1);
}

#[test]
fn a_flood_of_dumps_is_removed_for_as_long_as_the_process_allows() {
    let machine = Machine::new(u64::MAX);
    let name = |number| Stem::new("shop", 7, number).dump_name(DumpKind::Exit, None);
    (0..1500).for_each(|number| drop(plant(machine.dumps().join(name(number)), 1 + number)));
    machine.store.recover(&|| machine.said.borrow().is_empty(), &|notice| machine.note(notice));
    assert_eq!(files_in(&machine.dumps()).len(), 1499);
    machine.store.recover(&|| true, &|notice| machine.note(notice));
    assert_eq!(files_in(&machine.dumps()).len(), MAX_DUMPS);
}

#[test]
fn workers_that_die_together_and_start_together_lose_nothing() {
    let machine = Machine::new(u64::MAX);
    drop([(); 8].map(|()| machine.start()));
    let _workers = [(); 8].map(|()| machine.start());
    machine.store.recover(&|| true, &|notice| machine.note(notice));
    assert_eq!((dumps_in(&machine.dumps()).len(), files_in(&machine.live()).len()), (8, 8));
    assert!(machine.said.borrow().is_empty());
}

#[test]
fn files_that_their_finder_did_not_save_go_at_the_next_start() {
    let machine = Machine::new(u64::MAX);
    let dead = [(); 8].map(|()| machine.start()).map(|process| process.path.clone());
    drop(machine.start());
    drop(machine.start());
    assert!(dead[7].exists() && files_in(&machine.live()).len() == 3);
    assert!(dead[..7].iter().rev().eq(&*machine.said.borrow()));
}

#[test]
fn a_file_is_converted_by_one_process_and_a_stopped_conversion_leaves_no_draft() {
    let machine = Machine::new(u64::MAX);
    let dead = machine.start().path.clone();
    let (say, writes, rival_writes) =
        (&|notice: aftertrace_core::store::Notice<'_>| panic!("{notice}"), Cell::new(0), Cell::new(0));
    machine.store.recover(&|| writes.replace(writes.get() + 1) < 3, say);
    assert!(dead.exists() && files_in(&machine.dumps()).is_empty());
    let with_rival = || {
        if dead.exists() && !files_in(&machine.dumps()).is_empty() {
            rival_writes.set(0);
            machine.store.recover(&|| rival_writes.replace(rival_writes.get() + 1) < u32::MAX, say);
            // It asks once before each file, and once before it prunes.
            assert_eq!(rival_writes.get(), 2);
        }
        true
    };
    machine.store.recover(&with_rival, say);
    assert!(!dead.exists() && files_in(&machine.dumps()).len() == 1 && rival_writes.get() == 2);
}

#[test]
fn drafts_go_only_when_their_writer_is_dead() {
    let machine = Machine::new(0);
    let (running, dead, elsewhere) = (machine.start(), machine.start().stem.clone(), Stem::new("shop", 9, 9));
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let draft = |stem, tag, second| plant(draft_path(&machine.dumps(), stem, tag), second);
    let locked = Draft::write(&machine.dumps(), &elsewhere, None, |file| file.set_len(100)).unwrap();
    // Version 0.1.0 locks none of its drafts.
    let mut staying = vec![draft(&running.stem, tag::CAUGHT, 1), draft(&running.stem, "7-0", 1)];
    staying.extend([draft(&elsewhere, tag::OLD_FATAL, now), draft(&elsewhere, "9-0", now), locked.path().into()]);
    let mut going = vec![draft(&elsewhere, tag::FATAL, now), draft(&elsewhere, "9-1", 1)];
    going.extend([draft(&dead, tag::CAUGHT, now), draft(&dead, tag::OLD_FATAL, now)]);
    machine.store.recover(&|| true, &|notice| machine.note(notice));
    staying.push(machine.dumps().join(dead.dump_name(DumpKind::Killed, None)));
    [&mut staying, &mut going, &mut machine.said.borrow_mut()].into_iter().for_each(|paths| paths.sort());
    assert_eq!((files_in(&machine.dumps()), machine.said.take()), (staying, going));
}

#[test]
fn a_name_that_is_taken_is_refused_and_its_file_stays() {
    let machine = Machine::new(0);
    let first = machine.start();
    assert!(machine.store.admit(&first.stem, &|_| ()).live_file.is_err());
    assert!(files_in(&machine.live()) == [first.path.clone()] && LiveReader::open(&first.path).unwrap().is_running());
}

#[test]
fn a_discarded_or_emptied_file_goes_without_a_dump() {
    let machine = Machine::new(u64::MAX);
    machine.start().live().header()[at::FLAGS].fetch_or(flag::DISCARDED, Relaxed);
    fs::write(machine.live().join("shop-1-1.live"), "").unwrap();
    machine.store.recover(&|| true, &|notice| panic!("{notice}"));
    assert_eq!([files_in(&machine.live()).len(), files_in(&machine.dumps()).len()], [0, 0]);
}

#[test]
fn a_live_file_of_the_first_release_becomes_a_dump_under_its_own_name() {
    let (machine, stem) = (Machine::new(u64::MAX), Stem::new("shop", u32::MAX, 1_700_000_000_000));
    let path = machine.start().path.clone();
    let mut bytes = fs::read(&path).unwrap();
    // That release leaves the flags 0. Without heartbeats, the file has been silent since its start.
    bytes[8 * at::FLAGS..8 * at::STATUS].fill(0);
    fs::remove_file(path).and_then(|()| fs::write(machine.live().join(stem.live_name()), bytes)).unwrap();
    machine.store.recover(&|| true, &|notice| panic!("{notice}"));
    assert_eq!(files_in(&machine.dumps()), [machine.dumps().join("shop-4294967295-1700000000000-killed.aftertrace")]);
}
