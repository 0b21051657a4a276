//! A cache whose lookups take a microsecond, but now and then many milliseconds. `docs/slow-calls.md` finds out why.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use aftertrace::traced;

const SESSIONS: u64 = 1_000_000;

#[derive(Default)]
struct Cache(Mutex<HashMap<u64, [u64; 4]>>);

impl Cache {
    #[traced]
    fn get(&self, session: u64) -> Option<[u64; 4]> {
        self.0.lock().expect("no thread panicked").get(&session).copied()
    }

    #[traced(args(session))]
    fn insert(&self, session: u64, token: [u64; 4]) {
        self.0.lock().expect("no thread panicked").insert(session, token);
    }
}

#[traced]
fn sign(session: u64) -> [u64; 4] {
    std::array::from_fn(|part| {
        (0..50).fold(session + part as u64, |hash, _| hash.wrapping_mul(0x100_0000_01b3) ^ hash >> 29)
    })
}

#[traced(args(session), slow = "20ms")]
fn authorize(cache: &Cache, session: u64) -> bool {
    cache.get(session).is_some_and(|token| token == sign(session))
}

fn main() {
    aftertrace::init();
    let (cache, logged_in) = (Cache::default(), AtomicBool::new(false));
    let log_in = || {
        for session in 0..SESSIONS {
            cache.insert(session, sign(session));
            if session % 1000 == 0 {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
        logged_in.store(true, Ordering::Relaxed);
    };
    let mut times = Vec::new();
    std::thread::scope(|threads| {
        std::thread::Builder::new().name("logins".into()).spawn_scoped(threads, log_in).expect("a thread starts");
        for request in (0..).take_while(|_| !logged_in.load(Ordering::Relaxed)) {
            let start = Instant::now();
            authorize(&cache, request * 7919 % SESSIONS);
            times.push(start.elapsed());
            std::thread::sleep(Duration::from_micros(50));
        }
    });
    times.sort();
    if let Some(slowest) = times.last() {
        println!("{} requests: median {:.1?}, slowest {slowest:.1?}", times.len(), times[times.len() / 2]);
    }
}
