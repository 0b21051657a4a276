//! Threads that enter and leave the program's signal handler while another ends the process.

use loom::cell::Cell;
use loom::thread;

use crate::atomic::{check, leak};
use crate::ending_owner::{EndingOwner, Handler, NO_ENDING, Words};

/// The owner, and the live file's ending. loom fails a model in which two threads touch that at once.
struct Ending(EndingOwner<2>, Cell<Words>);

impl Ending {
    fn new() -> &'static Ending {
        leak(Ending(EndingOwner::new(), Cell::new(NO_ENDING)))
    }

    fn locked(&self, work: impl Fn()) {
        while self.0.try_locked(&work).is_none() {
            thread::yield_now();
        }
    }

    fn enter(&self, tid: u64) {
        self.locked(|| self.0.enter(Handler { tid, signal: 11 }, tid, [tid; 5], |words| self.1.set(words)));
    }

    fn repair_a_fault(&self, tid: u64) {
        self.enter(tid);
        self.locked(|| self.0.leave(|handler, _| handler.tid == tid, |words| self.1.set(words)));
    }
}

#[test]
fn a_repaired_fault_leaves_the_ending_of_the_thread_that_is_still_in_the_handler() {
    check(|| {
        let ending = Ending::new();
        let repaired = thread::spawn(move || ending.repair_a_fault(2));
        ending.enter(1);
        repaired.join().unwrap();
        assert_eq!(ending.1.get(), [1; 5]);
    });
}

#[test]
fn no_handler_replaces_the_real_ending() {
    check(|| {
        let ending = Ending::new();
        let repaired = thread::spawn(move || ending.repair_a_fault(2));
        ending.locked(|| {
            ending.0.finish();
            ending.1.set([9; 5]);
        });
        repaired.join().unwrap();
        assert_eq!(ending.1.get(), [9; 5]);
    });
}
