//! Seeded sequences of starts, dumps, deaths, full disks and cleaners. The bounds of docs/deployment.md are checked after
//! every step. Other steps run in the middle of a start, a dump or a conversion, as other processes would.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use aftertrace_core::store::draft::tag;
use aftertrace_core::store::{
    Draft, DumpKind, LiveReader, MAX_DEAD_FILES, MAX_DUMPS, Notice, Stem, Store, live_files_in,
};

use crate::support::{MEMORY, Machine, Process, files_in};

/// The largest dump.
const DUMP: u64 = 4000;
/// Files that are not `shop`'s, though their names come close.
const FOREIGN: [&str; 6] = [
    "live/shop-cart-1-1.live",
    "live/shop-2-2.live",
    "dumps/shop.aftertrace",
    "dumps/shop-cart-1-1-crash.aftertrace",
    "dumps/.shop-cart-1-1.fatal.part",
    "dumps/.shop-1-1.notes.part",
];

struct Model {
    machine: Machine,
    random: Cell<u64>,
    /// The most processes that run at once.
    peak: u64,
    /// How many run, with those that are in the middle of a step.
    running: Cell<u64>,
    /// How many steps are under way.
    depth: Cell<u32>,
    /// Each process that is between steps, with the dump of a panic that it has not decided on.
    idle: RefCell<Vec<(Process, Option<Draft>)>>,
    /// The recordings that were there at the last check.
    known: RefCell<Vec<PathBuf>>,
    /// The files that a cleaner or their owner has removed.
    excused: RefCell<HashSet<PathBuf>>,
    last_ending: RefCell<Option<Stem>>,
    /// Whether every process dies before its background thread does anything.
    never_recovers: bool,
}

impl Model {
    fn below(&self, bound: u64) -> u64 {
        self.random
            .set(self.random.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407));
        (self.random.get() >> 33) % bound
    }

    fn step(&self) {
        self.depth.set(self.depth.get() + 1);
        let idle = self.idle.borrow().len() as u64;
        match self.below(20) {
            0 if self.below(4) == 0 => self.clean(),
            1 if self.below(4) == 0 && self.running.get() < self.peak && !self.never_recovers => self.list(),
            2 => self.idle.take().into_iter().for_each(|(process, undecided)| self.kill(process, undecided)),
            3..10 if self.running.get() < self.peak => self.start(),
            _ if idle > 0 => {
                let (process, undecided) = self.idle.borrow_mut().swap_remove(self.below(idle) as usize);
                self.act(process, undecided);
            }
            _ => {}
        }
        self.depth.set(self.depth.get() - 1);
        self.check();
    }

    /// Lets other processes act.
    fn interleave(&self) {
        if self.depth.get() < 3 && self.below(3) == 0 {
            (0..=self.below(4)).for_each(|_| self.step());
        }
    }

    /// The store, now and then with a folder of dumps that takes no file.
    fn store(&self) -> Store {
        let blocked = self.machine.root.path().join(FOREIGN[2]).join("dumps");
        let dump_folder = Some(if self.below(5) == 0 { blocked } else { self.machine.dumps() });
        Store { dump_folder, ..self.machine.store.clone() }
    }

    fn say(&self, notice: Notice<'_>) {
        self.machine.note(notice);
        self.interleave();
    }

    fn start(&self) {
        self.running.set(self.running.get() + 1);
        let (stem, dies_removing) = (self.machine.next_stem(), self.below(8) == 0);
        let say = |notice: Notice<'_>| if dies_removing { resume_unwind(Box::new(())) } else { self.say(notice) };
        let admission = match catch_unwind(AssertUnwindSafe(|| self.machine.store.admit(&stem, &say))) {
            Ok(admission) => admission,
            Err(kill) if kill.is::<()>() => return self.running.set(self.running.get() - 1),
            Err(failure) => resume_unwind(failure),
        };
        self.interleave();
        if self.below(8) == 0 {
            let (draft, mut file) = admission.live_file.unwrap();
            file.write_all(&vec![0; self.below(2) as usize * MEMORY as usize]).unwrap();
            abandon(draft);
            return self.running.set(self.running.get() - 1);
        }
        let process = self.machine.complete_start(admission, stem);
        process.record(if self.below(4) == 0 { self.below(MEMORY) } else { MEMORY });
        self.idle.borrow_mut().push((process, None));
    }

    fn act(&self, process: Process, mut undecided: Option<Draft>) {
        let survives = match self.below(10) {
            0..3 if !self.never_recovers => self.recover(),
            3 => {
                undecided = undecided.or_else(|| self.write(&process, Some(tag::CAUGHT)));
                true
            }
            4 | 5 => {
                let written = self.write(&process, None).map(|draft| self.publish(&process, draft, DumpKind::Slow));
                let dies_before_pruning = written.is_some() && self.below(4) == 0;
                if !dies_before_pruning {
                    self.prune(None);
                }
                !dies_before_pruning
            }
            6 | 7 => return self.end(process, undecided),
            8 if self.below(2) == 0 => {
                self.write(&process, None).into_iter().for_each(abandon);
                false
            }
            _ => false,
        };
        if survives { self.idle.borrow_mut().push((process, undecided)) } else { self.kill(process, undecided) }
    }

    fn prune(&self, spared: Option<&Path>) {
        self.machine.store.prune(spared, &|notice| self.say(notice));
    }

    /// Converts dead files, and says `false` if the process is killed in the middle.
    fn recover(&self) -> bool {
        let (writes_left, leftovers) = (Cell::new(self.below(60)), RefCell::new(Vec::new()));
        let is_draft = |path: &PathBuf| path.to_str().unwrap().ends_with(".convert.part");
        let drafts = || files_in(&self.machine.dumps()).into_iter().filter(is_draft);
        let goes_on = || {
            if self.below(10) == 0 {
                self.interleave();
            }
            if writes_left.get() == 1 {
                leftovers.replace(drafts().collect());
            }
            writes_left.replace(writes_left.get().saturating_sub(1)) > 1
        };
        self.store().recover(&goes_on, &|notice| self.say(notice));
        // A conversion that is stopped removes its draft, and one that is killed does not.
        for path in leftovers.take().iter().filter(|path| !path.exists()) {
            fs::write(path, vec![1; self.below(DUMP) as usize]).unwrap();
        }
        writes_left.get() > 0
    }

    /// Writes a draft, unless the disk is full.
    fn write(&self, process: &Process, tag: Option<&str>) -> Option<Draft> {
        let fill = |file: &mut File| {
            file.write_all(&vec![1; 1 + self.below(DUMP) as usize])?;
            self.interleave();
            assert!(file.metadata()?.nlink() > 0, "a running process has lost its draft");
            if self.below(6) == 0 {
                Err(io::ErrorKind::StorageFull.into())
            } else {
                file.set_modified(SystemTime::now())
            }
        };
        Draft::write(&self.machine.dumps(), &process.stem, tag, fill).ok()
    }

    fn publish(&self, process: &Process, draft: Draft, kind: DumpKind) -> PathBuf {
        draft.publish(&process.stem.dump_name(kind, (!kind.is_ending()).then(|| self.below(1 << 30)))).unwrap()
    }

    /// Ends a process by success, by a panic, or by a signal, whose handler cannot prune.
    fn end(&self, process: Process, undecided: Option<Draft>) {
        let kinds = [None, Some((DumpKind::Panic, None)), Some((DumpKind::Crash, Some(tag::FATAL)))];
        if let Some((kind, tag)) = kinds[self.below(3) as usize] {
            let Some(draft) = self.write(&process, tag) else { return self.kill(process, undecided) };
            let path = self.publish(&process, draft, kind);
            self.last_ending.replace(Some(process.stem.clone()));
            if kind == DumpKind::Panic {
                self.prune(Some(&path));
            }
        }
        let _cleaner_may_have = fs::remove_file(&process.path);
        self.excused.borrow_mut().insert(process.path.clone());
        self.running.set(self.running.get() - 1);
    }

    fn kill(&self, process: Process, undecided: Option<Draft>) {
        let is_cleaned = self.excused.borrow().contains(&process.path);
        assert!(is_cleaned || process.path.exists(), "a running process has lost its live file");
        if !is_cleaned {
            assert!(undecided.as_ref().is_none_or(|draft| draft.path().exists()));
            self.last_ending.replace(Some(process.stem.clone()));
        }
        std::mem::forget(undecided);
        self.running.set(self.running.get() - 1);
    }

    /// What `aftertrace list` does. It would wait for a conversion that is under way, so it is never nested in one.
    fn list(&self) {
        for (path, _) in live_files_in(&self.machine.live()).into_iter().filter(|_| self.depth.get() == 1) {
            let reap = |file: LiveReader| file.reap(&self.machine.dumps(), None, &|notice| self.machine.note(notice));
            let _may_be_running = LiveReader::open(&path).and_then(reap);
        }
    }

    /// Removes some recordings, whoever uses them.
    fn clean(&self) {
        for path in self.known.borrow().iter().filter(|_| self.below(3) == 0) {
            let _may_be_gone = fs::remove_file(path);
            self.excused.borrow_mut().insert(path.clone());
        }
        self.last_ending.take();
    }

    fn check(&self) {
        let root = self.machine.root.path();
        let ours = |folder: PathBuf| -> Vec<_> {
            files_in(&folder).into_iter().filter(|path| !FOREIGN.iter().any(|name| path.ends_with(name))).collect()
        };
        let (live, dumps) = (ours(self.machine.live()), ours(self.machine.dumps()));
        let memory: u64 = live.iter().map(|path| path.metadata().unwrap().blocks() * 512).sum();
        let disk: u64 = dumps.iter().map(|path| path.metadata().unwrap().len()).sum();
        assert!(memory <= 3 * self.peak * MEMORY, "{memory} bytes in {live:#?}");
        assert!(disk <= self.machine.store.disk.max(2 * DUMP) + 2 * self.peak * DUMP, "{disk} bytes in {dumps:#?}");
        assert!(live.len() as u64 <= 2 * MAX_DEAD_FILES as u64 + 3 * self.peak && dumps.len() <= MAX_DUMPS);
        assert!(FOREIGN.iter().all(|name| fs::read(root.join(name)).is_ok_and(|text| text == b"not ours")));

        let endings = |stem: &Stem| {
            [DumpKind::Killed, DumpKind::Panic, DumpKind::Crash]
                .map(|it| self.machine.dumps().join(stem.dump_name(it, None)))
        };
        let is_accounted_for = |path: &PathBuf| {
            path.exists() || self.excused.borrow().contains(path) || self.machine.said.borrow().contains(path)
        };
        let recordings = live.into_iter().chain(dumps).filter(|path| path.extension().unwrap() != "part");
        for path in self.known.replace(recordings.collect()) {
            let is_converted =
                || LiveReader::stem_of(&path).is_some_and(|it| endings(&it).iter().any(is_accounted_for));
            assert!(is_accounted_for(&path) || is_converted(), "{} went in silence", path.display());
        }
        if let Some(stem) = &*self.last_ending.borrow() {
            let is_kept =
                self.machine.live().join(stem.live_name()).exists() || endings(stem).iter().any(|it| it.exists());
            assert!(is_kept, "the newest ending, {stem}, is gone");
        }
    }
}

/// Leaves a draft as a kill does: in its place, and without its lock.
fn abandon(draft: Draft) {
    let (path, aside) = (draft.path().to_owned(), draft.path().with_file_name("aside"));
    fs::hard_link(&path, &aside).unwrap();
    drop(draft);
    fs::rename(aside, path).unwrap();
}

#[test]
fn no_sequence_of_starts_and_deaths_exceeds_the_bounds() {
    let mut removed = 0;
    for seed in 0..std::env::var("STORE_SEEDS").map_or(24, |seeds| seeds.parse().unwrap()) {
        println!("seed {seed}");
        let model = Model {
            machine: Machine::new([1, 3 * DUMP, 8 * DUMP][seed as usize % 3]),
            random: Cell::new(seed),
            peak: [1, 1, 2, 5][seed as usize / 3 % 4],
            running: Cell::new(0),
            depth: Cell::new(0),
            idle: RefCell::default(),
            known: RefCell::default(),
            excused: RefCell::default(),
            last_ending: RefCell::default(),
            never_recovers: seed / 12 % 2 == 1,
        };
        FOREIGN.iter().for_each(|name| fs::write(model.machine.root.path().join(name), "not ours").unwrap());
        (0..200).for_each(|_| model.step());
        removed += model.machine.said.borrow().len();
    }
    assert!(removed > 200, "the caps were hardly ever reached");
}
