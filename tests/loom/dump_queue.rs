//! Slow calls on their way to the maintenance thread.

use std::time::Duration;

use aftertrace_core::wire::{ThreadNumber, Ticks};
use loom::thread;

use crate::atomic::{check, leak};
use crate::slow_calls::{SlowCall, SlowCallMailbox};
use crate::sys::Notify;

/// A call whose fields all say `number`, so that a mixture of two shows.
fn call(number: u64) -> SlowCall {
    SlowCall { site: number as u32, thread: ThreadNumber(number), ended: Ticks(number), nanoseconds: number }
}

#[test]
fn each_slow_call_is_taken_whole_or_counted() {
    check(|| {
        let mailbox = leak(SlowCallMailbox::default());
        let posters = [1, 2].map(|number| thread::spawn(move || mailbox.post(call(number))));
        let early = mailbox.take();
        let accepted = posters.into_iter().map(|thread| thread.join().unwrap()).filter(|&accepted| accepted).count();
        let late = mailbox.take();
        // A count that came after the last call was taken goes with the next call.
        assert!(mailbox.post(call(3)));
        let taken: Vec<_> = [early, late, mailbox.take()].into_iter().flatten().collect();
        assert!(taken.iter().all(|(taken, _)| *taken == call(taken.nanoseconds)));
        assert_eq!(taken.len(), accepted + 1);
        assert_eq!(taken.iter().map(|(_, missed)| 1 + missed).sum::<u64>(), 3);
    });
}

#[test]
fn a_slow_call_wakes_the_maintenance_thread() {
    check(|| {
        let (mailbox, work) = (leak(SlowCallMailbox::default()), leak(Notify::default()));
        let poster = thread::spawn(move || mailbox.post(call(1)).then(|| work.notify_all()));
        let taken = loop {
            let epoch = work.epoch();
            match mailbox.take() {
                Some((taken, _)) => break taken,
                None => work.wait(epoch, Duration::MAX),
            }
        };
        assert_eq!(taken, call(1));
        poster.join().unwrap();
    });
}
