//! What the scenarios share: a runtime, and customers that keep sending requests.

use std::hint::black_box;
use std::time::{Duration, Instant};

use aftertrace::traced;
use tokio::runtime::{Builder, Runtime};

/// How long the shop runs well before a fault begins.
pub const CALM: Duration = millis(300);

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn runtime(workers: usize) -> &'static Runtime {
    let runtime = Builder::new_multi_thread().worker_threads(workers).thread_name("worker").enable_all().build();
    Box::leak(Box::new(runtime.expect("the runtime starts")))
}

/// Starts a shop with four customers, whose requests each call `work`.
pub fn open(workers: usize, work: fn(u64)) -> &'static Runtime {
    let runtime = runtime(workers);
    for customer in 0..4 {
        runtime.spawn(async move {
            for id in (customer..).step_by(4) {
                request(id, work).await;
            }
        });
    }
    runtime
}

#[traced(args(id))]
async fn request(id: u64, work: fn(u64)) {
    tokio::time::sleep(millis(5)).await;
    work(id);
}

pub fn thread(name: &str, body: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().name(name.into()).spawn(body).expect("the thread starts");
}

pub fn compute_for(time: Duration) {
    let start = Instant::now();
    while black_box(start.elapsed()) < time {}
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
