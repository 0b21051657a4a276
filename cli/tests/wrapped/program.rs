//! A random program. Its threads take turns, so a seed always gives the same records in the same order.

use std::sync::{Condvar, Mutex, MutexGuard};

use aftertrace::traced;
use fastrand::Rng;
use tracing::field::Empty;
use tracing::{Span, info, info_span};

pub const THREADS: [&str; 3] = ["busy", "steady", "quiet"];
/// The values of the fields `key`, `late` and `return` are below this.
pub const KEYS: u64 = 6;
const STEPS: u64 = 7_000;
const MOST_SPANS: usize = 8;
const DEEPEST: usize = 5;

struct Shared {
    rng: Rng,
    /// The thread whose turn it is, or `None` once the program is done.
    turn: Option<usize>,
    /// How many steps have been taken. Each call and event records it as `n`, which identifies the record.
    steps: u64,
    /// The spans that any thread may enter, record on or close.
    spans: Vec<Span>,
}

static SHARED: Mutex<Option<Shared>> = Mutex::new(None);
static TURN_CHANGED: Condvar = Condvar::new();

struct Worker {
    number: usize,
    /// The lock, which the worker holds during its turn.
    shared: Option<MutexGuard<'static, Option<Shared>>>,
}

/// The threads stay where they are when `main` returns, so the recording ends with open calls and spans.
pub fn random_program() {
    aftertrace::init();
    tracing::subscriber::set_global_default(aftertrace::subscriber()).unwrap();
    let rng = Rng::with_seed(std::env::var("SEED").unwrap().parse().unwrap());
    *SHARED.lock().unwrap() = Some(Shared { rng, turn: Some(0), steps: 0, spans: Vec::new() });
    for (number, name) in THREADS.into_iter().enumerate() {
        let work = move || {
            let mut worker = Worker { number, shared: Some(wait_for(Some(number), SHARED.lock().unwrap())) };
            loop {
                worker.step(0);
            }
        };
        std::thread::Builder::new().name(name.into()).spawn(work).unwrap();
    }
    drop(wait_for(None, SHARED.lock().unwrap()));
}

fn wait_for(turn: Option<usize>, lock: MutexGuard<'static, Option<Shared>>) -> MutexGuard<'static, Option<Shared>> {
    TURN_CHANGED.wait_while(lock, |shared| shared.as_ref().unwrap().turn != turn).unwrap()
}

#[traced(args(n, key), ret)]
fn call(n: u64, key: u64, worker: &mut Worker, depth: usize) -> u64 {
    worker.some_steps(depth);
    worker.shared().rng.u64(..KEYS)
}

impl Worker {
    fn shared(&mut self) -> &mut Shared {
        self.shared.as_mut().unwrap().as_mut().unwrap()
    }

    fn some_steps(&mut self, depth: usize) {
        let count = if depth < DEEPEST { self.shared().rng.usize(..5) } else { 0 };
        (0..count).for_each(|_| self.step(depth + 1));
    }

    fn step(&mut self, depth: usize) {
        let Shared { rng, steps, spans, .. } = self.shared();
        *steps += 1;
        let (n, key, span) = (*steps, rng.u64(..KEYS), rng.choice(&*spans).cloned().unwrap_or_else(Span::none));
        match rng.u32(..100) {
            _ if n >= STEPS => self.pass_turn(None),
            0..20 => _ = call(n, key, self, depth),
            20..42 => info!(n, key, "note"),
            42..47 => info!(parent: &span, n, "aside {key}"),
            47..67 => span.in_scope(|| self.some_steps(depth)),
            67..74 => _ = span.record("late", key),
            74..92 => {
                spans.push(match rng.u32(..8) {
                    0..2 => info_span!("child", key, late = Empty),
                    2 => info_span!(parent: &span, "child", key, late = Empty),
                    _ => info_span!(parent: None, "root", key, late = Empty),
                });
                // The first span seldom closes, so some spans outlive the rings.
                if spans.len() > MOST_SPANS {
                    let first = usize::from(rng.u32(..50) > 0);
                    spans.remove(rng.usize(first..spans.len()));
                }
            }
            _ => {
                let next = [0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2][rng.usize(..12)];
                drop(span);
                self.pass_turn(Some(next));
            }
        }
    }

    fn pass_turn(&mut self, next: Option<usize>) {
        self.shared().turn = next;
        TURN_CHANGED.notify_all();
        self.shared = self.shared.take().map(|lock| wait_for(Some(self.number), lock));
    }
}
