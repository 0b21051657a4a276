//! The load of `scripts/soak`: busy threads, short threads, tasks, `tracing` spans and dumps, all counted.
//!
//! ```text
//! soak run SECONDS       records, and prints how many records it made
//! soak count TRACE       prints how many records a trace has, and how many it reports as lost
//! ```

use std::error::Error;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use aftertrace::trace::{Batch, Kind, Outcome, Start};
use aftertrace::{event, traced};

static MADE: AtomicU64 = AtomicU64::new(0);

fn main() -> Result<(), Box<dyn Error>> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [mode, seconds] if mode == "run" => run(Instant::now() + Duration::from_secs(seconds.parse()?)),
        [mode, trace] if mode == "count" => count(trace),
        _ => Err("usage: soak run SECONDS | soak count TRACE".into()),
    }
}

#[traced(args)]
fn descend(depth: u64, label: &str) {
    MADE.fetch_add(2, Relaxed);
    if depth > 0 {
        descend(depth - 1, label);
    } else {
        MADE.fetch_add(1, Relaxed);
        event!("bottom", label);
    }
}

#[traced(args)]
async fn request(id: u64) {
    // Its begin and end, and the same four of the span, with the event in it.
    MADE.fetch_add(7, Relaxed);
    tracing::info_span!("query", id).in_scope(|| tracing::info!(rows = id % 7, "done"));
    tokio::time::sleep(Duration::from_millis(id % 20)).await;
    descend(id % 5, "task");
}

/// Counts the resume and suspend of each poll.
async fn counting_polls(future: impl Future<Output = ()>) {
    let mut future = std::pin::pin!(future);
    let poll = |context: &mut std::task::Context<'_>| {
        MADE.fetch_add(2, Relaxed);
        future.as_mut().poll(context)
    };
    std::future::poll_fn(poll).await;
}

fn run(end: Instant) -> Result<(), Box<dyn Error>> {
    aftertrace::Builder::new().filter("soak=info").try_init()?;
    tracing::subscriber::set_global_default(aftertrace::subscriber())?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build()?;
    let every = |pause_ms, work: &dyn Fn(u64)| {
        for round in (0..).take_while(|_| Instant::now() < end) {
            work(round);
            thread::sleep(Duration::from_millis(pause_ms));
        }
    };
    let tasks = |round: u64| {
        let tasks: Vec<_> = (0..200).map(|task| runtime.spawn(counting_polls(request(round * 200 + task)))).collect();
        tasks.into_iter().for_each(|task| runtime.block_on(task).expect("the task ends"));
    };
    thread::scope(|threads| {
        for _ in 0..32 {
            threads.spawn(|| every(50, &|round| (0..10).for_each(|_| descend(round % 200, "long-lived"))));
        }
        // A burst of several times the rings, which the output may miss.
        threads.spawn(|| every(3000, &|_| (0..20_000).for_each(|_| descend(20, "burst"))));
        threads.spawn(|| {
            every(5, &|round| thread::spawn(move || descend(round % 50, "short-lived")).join().expect("it ends"))
        });
        threads.spawn(|| every(20, &tasks));
        every(5000, &|_| drop(aftertrace::dump("soak").expect("the dump is written")));
    });
    drop(runtime);
    println!("{}", MADE.load(Relaxed));
    Ok(())
}

fn count(trace: &str) -> Result<(), Box<dyn Error>> {
    let (mut reader, mut batch) = (aftertrace::formats::open(trace)?, Batch::new());
    let (mut kept, mut lost) = (0, 0);
    while reader.read(&mut batch)? {
        for record in batch.iter() {
            // What the reader supplies in place of lost records is not counted.
            match record.kind {
                Kind::Lost { count, .. } => lost += count,
                Kind::Enter { start, .. } | Kind::Begin { start, .. } | Kind::Resume { start, .. } => {
                    kept += u64::from(start == Start::Recorded);
                }
                Kind::Exit { outcome, .. } | Kind::Suspend { outcome, .. } | Kind::End { outcome, .. } => {
                    kept += u64::from(outcome != Outcome::Unknown);
                }
                kind => kept += u64::from(matches!(kind, Kind::Event { .. })),
            }
        }
    }
    println!("{kept} {lost} {}", reader.catalog().damage_count());
    Ok(())
}
