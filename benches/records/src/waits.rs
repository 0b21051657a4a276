//! What it costs to record wakes, and what a wrapped lock costs while nobody waits for it.

use std::cell::Cell;
use std::future::poll_fn;
use std::hint::black_box;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use aftertrace::{Builder, sync, traced};

use crate::child::{self, Figures};
use crate::times::{CALLS, ROUNDS, best, nanoseconds_each};
use crate::work::{BARE_RING, Setup};

const WAKE: &str = "wake";

pub fn print() {
    let [on, off] = ["on", "off"].map(|wakes| child::ask("waits", wakes));
    println!("\n{:<42} {:>7} {:>8} {:>7}", "Taking and releasing a free lock, ns", "plain", "wrapped", "ratio");
    for (name, times) in on.iter().filter(|(_, times)| times.len() == 2) {
        println!("{name:<42} {:>7.1} {:>8.1} {:>7.2}", times[0], times[1], times[1] / times[0]);
    }
    let [with, without] = [&on, &off].map(|figures| figures[WAKE][0] / figures[BARE_RING.name][0]);
    println!("A poll and a wake take {with:.2} bare rings, of which recording the wake is {:.2}.", with - without);
}

struct Executor;

impl Wake for Executor {
    fn wake(self: Arc<Self>) {
        black_box(self);
    }
}

#[traced]
async fn receive(channel: &Cell<Option<Waker>>) {
    poll_fn(|context| {
        channel.set(Some(context.waker().clone()));
        Poll::Pending
    })
    .await
}

pub fn measure(records_wakes: bool) -> Figures {
    Setup::Subscriber.install(Builder::new().wakes(records_wakes));
    let (channel, waker) = (Cell::new(None), Waker::from(Arc::new(Executor)));
    let mut task = pin!(receive(&channel));
    let mut poll_and_wake = |_| {
        assert!(task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        channel.take().expect("the task has left its waker").wake();
    };
    macro_rules! locks {
        ($name:literal, $plain:ty, $wrapped:ty, $($take:tt)*) => {{
            let (plain, wrapped) = (<$plain>::new(0u64), <$wrapped>::new(0u64));
            let round = |_| (
                nanoseconds_each(CALLS, |_| _ = black_box(*black_box(&plain)$($take)*)),
                nanoseconds_each(CALLS, |_| _ = black_box(*black_box(&wrapped)$($take)*)),
            );
            let (plain, wrapped): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
            ($name.to_owned(), vec![best(plain), best(wrapped)])
        }};
    }
    let bare_ring = black_box(BARE_RING.back_to_back);
    let round =
        |_| (nanoseconds_each(CALLS, |number| bare_ring.call(number)), nanoseconds_each(CALLS, &mut poll_and_wake));
    let (unit, wake): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    Figures::from([
        (BARE_RING.name.to_owned(), vec![best(unit)]),
        (WAKE.to_owned(), vec![best(wake)]),
        locks!("Mutex", std::sync::Mutex<u64>, sync::Mutex<u64>, .lock().unwrap()),
        locks!("RwLock, reading", std::sync::RwLock<u64>, sync::RwLock<u64>, .read().unwrap()),
        locks!("RwLock, writing", std::sync::RwLock<u64>, sync::RwLock<u64>, .write().unwrap()),
        locks!("parking_lot Mutex", parking_lot::Mutex<u64>, sync::parking_lot::Mutex<u64>, .lock()),
        locks!("parking_lot RwLock, reading", parking_lot::RwLock<u64>, sync::parking_lot::RwLock<u64>, .read()),
        locks!("parking_lot RwLock, writing", parking_lot::RwLock<u64>, sync::parking_lot::RwLock<u64>, .write()),
    ])
}
