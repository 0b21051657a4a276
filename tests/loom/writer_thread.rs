//! Threads that wake the writer thread and wait for it. No wait times out here, so a lost wake-up is a deadlock.

use std::time::Duration;

use loom::thread;

use crate::atomic::Ordering::Relaxed;
use crate::atomic::{AtomicBool, AtomicU32, check, leak};
use crate::backpressure::Backpressure;
use crate::flush::{FlushRequests, Request};
use crate::sys::Notify;

/// A ring and an output that each hold one number.
#[derive(Default)]
struct Stream {
    requests: FlushRequests,
    work: Notify,
    ring: AtomicU32,
    output: AtomicU32,
}

impl Stream {
    /// The writer thread's body. With `fails`, its only output fails at the first flush.
    fn run(&self, fails: bool) {
        self.requests.serve(&self.work, |request| {
            let copied = self.ring.load(Relaxed);
            if request != Request::None {
                self.output.store(copied, Relaxed);
            }
            (request == Request::None || request == Request::Flush && !fails).then_some(Duration::MAX)
        });
        self.requests.close();
    }

    fn record_and_flush(&self, number: u32) -> u32 {
        self.ring.store(number, Relaxed);
        assert!(self.requests.flush(&self.work, || false));
        self.output.load(Relaxed)
    }
}

#[test]
fn a_flush_and_a_finish_return_with_their_records_in_the_output() {
    check(|| {
        let stream = leak(Stream::default());
        let writer = thread::spawn(move || stream.run(false));
        assert_eq!(stream.record_and_flush(1), 1);
        stream.ring.store(2, Relaxed);
        stream.requests.request_finish();
        assert!(stream.requests.flush(&stream.work, || false));
        assert_eq!(stream.output.load(Relaxed), 2);
        writer.join().unwrap();
    });
}

#[test]
fn a_writer_thread_that_has_ended_keeps_nobody_waiting() {
    check(|| {
        let stream = leak(Stream::default());
        let writer = thread::spawn(move || stream.run(true));
        assert_eq!([1, 2].map(|number| stream.record_and_flush(number)), [1, 1]);
        writer.join().unwrap();
    });
}

#[test]
fn a_thread_that_waits_for_a_chunk_is_woken_when_one_is_saved() {
    check(|| wait_for_a_chunk(false));
    check(|| wait_for_a_chunk(true));
}

fn wait_for_a_chunk(is_awake: bool) {
    let (backpressure, work) = (leak(Backpressure::default()), leak(Notify::default()));
    let is_saved = leak(AtomicBool::new(false));
    let writer = thread::spawn(move || {
        work.wait(0, Duration::MAX);
        is_saved.store(true, Relaxed);
        backpressure.note_saved();
        backpressure.wake_waiters();
    });
    // Another thread may have woken the writer thread already.
    if is_awake {
        work.notify_all();
    }
    loop {
        let seen = backpressure.observe();
        if is_saved.load(Relaxed) {
            break;
        }
        assert_eq!(seen.saved, 0, "a chunk that was counted as saved cannot be claimed");
        backpressure.wait(seen, work);
    }
    writer.join().unwrap();
}
