//! What vitals and native stacks cost: the CPU time of the recorder's own thread, with both on and with both off.

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(10);

pub fn run(is_on: bool) {
    aftertrace::Builder::new().vitals(is_on).stacks(is_on).init();
    measure("idle");
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        // A pool whose threads each work a little and then block, often long enough to have their stacks taken.
        for worker in 0..32 {
            let is_over = &is_over;
            scope.spawn(move || {
                while !is_over.load(Relaxed) {
                    let start = Instant::now();
                    while black_box(start.elapsed()) < Duration::from_millis(3) {}
                    thread::sleep(Duration::from_millis(10 * worker));
                }
            });
        }
        measure("32 busy threads");
        is_over.store(true, Relaxed);
    });
    (0..1000).for_each(|_| {
        drop(thread::spawn(|| {
            loop {
                thread::park()
            }
        }))
    });
    measure("1,000 new parked threads");
    measure("1,000 parked threads");
}

fn measure(label: &str) {
    thread::sleep(Duration::from_millis(20));
    let (before, start) = (recorder_cpu_ns(), Instant::now());
    thread::sleep(WINDOW);
    let elapsed = start.elapsed();
    println!("{label:28}{:6.2}% of a core", (recorder_cpu_ns() - before) as f64 / elapsed.as_nanos() as f64 * 100.0);
}

fn recorder_cpu_ns() -> u64 {
    let tasks = std::fs::read_dir("/proc/self/task").expect("this group needs Linux").flatten();
    let read = |task: &std::fs::DirEntry, name| std::fs::read_to_string(task.path().join(name)).unwrap_or_default();
    let own = tasks.filter(|task| read(task, "comm").starts_with("aftertrace"));
    own.filter_map(|task| read(&task, "schedstat").split(' ').next()?.parse::<u64>().ok()).sum()
}
