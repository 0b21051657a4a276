//! The waker of traced futures: every wake reaches the executor, and what is recorded is true.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};

use loom::thread;

use crate::atomic::check;
use crate::waker::{Loan, WakerSlot};

/// What stands in for the library's `capture::wakes`.
pub(crate) mod wakes {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Wakee {
        pub(crate) site: u32,
        pub(crate) span: u64,
    }

    fn record(what: &'static str, wakee: Wakee) {
        assert_eq!(wakee, super::WAKEE);
        super::RECORDS.lock().unwrap().push(what);
    }

    pub(crate) fn woken(wakee: Wakee) {
        record("woken", wakee);
    }

    pub(crate) fn waker_gone(wakee: Wakee) {
        record("gone", wakee);
    }

    pub(crate) fn expects_waker(_site: u32) -> bool {
        true
    }

    pub(crate) fn poll_begins() {}
    pub(crate) fn waker_spent(_task: *const ()) {}
    pub(crate) fn poll_is_pending(_site: u32, _task: *const ()) {}
    pub(crate) fn needed_no_waker(_: Wakee, _is_polled: bool) {}
}

const WAKEE: wakes::Wakee = wakes::Wakee { site: 3, span: 7 };

loom::lazy_static! {
    static ref RECORDS: Mutex<Vec<&'static str>> = Mutex::default();
}

#[derive(Default)]
struct Executor(AtomicUsize);

impl Wake for Executor {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// Polls a future that is pending, and gives what `poll` makes of its waker.
fn poll_once<R>(slot: &mut WakerSlot, executor: &Arc<Executor>, poll: impl FnOnce(&Waker) -> R) -> R {
    let waker = Waker::from(executor.clone());
    let loan = Loan::new(slot, &waker);
    let result = loan.poll(true, &mut Context::from_waker(&waker), |context| poll(context.waker()));
    loan.suspend(WAKEE);
    result
}

fn on_another_thread(waker: &Waker, action: fn(Waker)) -> thread::JoinHandle<()> {
    let waker = waker.clone();
    thread::spawn(move || action(waker))
}

#[test]
fn a_wake_that_races_with_the_end_of_a_poll_is_passed_on_and_is_no_lost_waker() {
    check(|| {
        let (mut slot, executor) = (WakerSlot::new(), Arc::<Executor>::default());
        let threads =
            poll_once(&mut slot, &executor, |it| [Waker::wake, drop].map(|action| on_another_thread(it, action)));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!((executor.0.load(SeqCst), Arc::strong_count(&executor)), (1, 1));
        assert!(!RECORDS.lock().unwrap().contains(&"gone"));
    });
}

#[test]
fn a_wake_after_a_poll_is_recorded_and_the_waker_may_outlive_its_future() {
    check(|| {
        let (mut slot, executor) = (WakerSlot::new(), Arc::<Executor>::default());
        let [first, second] = poll_once(&mut slot, &executor, |waker| [waker.clone(), waker.clone()]);
        let late = thread::spawn(move || second.wake());
        first.wake();
        drop(slot);
        late.join().unwrap();
        assert_eq!((executor.0.load(SeqCst), Arc::strong_count(&executor)), (2, 1));
        assert!(RECORDS.lock().unwrap().iter().all(|&record| record == "woken"));
    });
}

#[test]
fn a_wake_from_the_last_poll_may_come_during_the_next() {
    check(|| {
        let (mut slot, executor) = (WakerSlot::new(), Arc::<Executor>::default());
        let old = poll_once(&mut slot, &executor, |waker| on_another_thread(waker, Waker::wake));
        let kept = poll_once(&mut slot, &executor, Waker::clone);
        old.join().unwrap();
        assert!(!RECORDS.lock().unwrap().contains(&"gone"));
        drop((slot, kept));
        assert_eq!((executor.0.load(SeqCst), Arc::strong_count(&executor)), (1, 1));
    });
}

#[test]
fn the_loss_of_the_last_waker_is_recorded_once() {
    check(|| {
        let (mut slot, executor) = (WakerSlot::new(), Arc::<Executor>::default());
        let kept = poll_once(&mut slot, &executor, Waker::clone);
        thread::spawn(move || drop(kept)).join().unwrap();
        assert_eq!(*RECORDS.lock().unwrap(), ["gone"]);
    });
}
