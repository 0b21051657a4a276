//! Traced futures on executors.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use aftertrace::task;
use futures_lite::future::yield_now;

use crate::recording::capture_with_wakers;
use crate::{records_with, start};

#[test]
fn a_wake_lies_between_two_polls() {
    start();
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let mut future = pin!(task("receive", receiver));
    let mut context = Context::from_waker(Waker::noop());
    assert!(future.as_mut().poll(&mut context).is_pending());
    sender.send(7).unwrap();
    assert_eq!(future.poll(&mut context), Poll::Ready(Ok(7)));
    let kinds = ["begin", "resume", "suspend", "wake", "resume", "suspend", "end"];
    assert_eq!(records_with(" receive"), kinds.map(|kind| format!("{kind} receive")));
}

#[test]
fn a_task_keeps_its_waker_from_poll_to_poll_and_follows_a_new_one() {
    struct Named(&'static str, Arc<Mutex<Vec<&'static str>>>);
    impl Wake for Named {
        fn wake(self: Arc<Self>) {
            self.1.lock().unwrap().push(self.0);
        }
    }

    start();
    let (woken, kept, mut changes) = (Arc::default(), Mutex::new(Waker::noop().clone()), 0);
    let [first, second] = ["first", "second"].map(|name| Waker::from(Arc::new(Named(name, Arc::clone(&woken)))));
    let keep = poll_fn(|context| {
        let mut kept = kept.lock().unwrap();
        changes += usize::from(!kept.will_wake(context.waker()));
        kept.clone_from(context.waker());
        Poll::<()>::Pending
    });
    let mut future = Box::pin(task("outer", task("inner", keep)));
    for waker in [&first, &first, &first, &second, &second] {
        assert!(future.as_mut().poll(&mut Context::from_waker(waker)).is_pending());
        kept.lock().unwrap().wake_by_ref();
    }
    drop(future);
    assert_eq!((changes, &woken.lock().unwrap()[..]), (2, &["first", "first", "first", "second", "second"][..]));
}

/// `async-executor` runs tasks in the order of their wakes.
#[test]
fn tasks_run_in_the_same_order_as_untraced_ones() {
    let order = |seed, is_traced| {
        let (order, lock, mut random) =
            (Mutex::new(Vec::new()), tokio::sync::Mutex::new(()), fastrand::Rng::with_seed(seed));
        let executor = async_executor::LocalExecutor::new();
        for number in 0..6 {
            let (order, lock, steps) = (&order, &lock, [(); 5].map(|()| random.bool()));
            let body = async move {
                for takes_lock in steps {
                    let _held = if takes_lock { Some(lock.lock().await) } else { None };
                    yield_now().await;
                    order.lock().unwrap().push(number);
                }
            };
            if is_traced { executor.spawn(task("worker", body)).detach() } else { executor.spawn(body).detach() }
        }
        while executor.try_tick() {}
        drop(executor);
        order.into_inner().unwrap()
    };
    start();
    (0..20).for_each(|seed| assert_eq!((order(seed, true), 30), (order(seed, false), order(seed, false).len())));
}

#[test]
fn a_waiting_task_holds_no_more_of_the_executors_wakers_than_an_untraced_one() {
    struct Executor;
    impl Wake for Executor {
        fn wake(self: Arc<Self>) {
            drop(self);
        }
    }

    start();
    let (executor, (sender, receiver)) = (Arc::new(Executor), tokio::sync::oneshot::channel::<()>());
    let mut future = pin!(task("outer", task("inner", receiver)));
    assert!(future.as_mut().poll(&mut Context::from_waker(&Waker::from(executor.clone()))).is_pending());
    assert_eq!(Arc::strong_count(&executor), 2);
    drop(sender);
    assert!(future.poll(&mut Context::from_waker(Waker::noop())).is_ready());
    assert_eq!(Arc::strong_count(&executor), 1);
}

/// As `async-io` does for a socket, the slot wakes the waker that it replaces.
#[test]
fn two_futures_that_share_a_slot_do_not_wake_each_other_for_ever() {
    start();
    let slot = Mutex::new(None::<Waker>);
    let read = || {
        poll_fn(|context| {
            let replaced = slot.lock().unwrap().replace(context.waker().clone());
            replaced.filter(|old| !old.will_wake(context.waker())).into_iter().for_each(Waker::wake);
            Poll::<()>::Pending
        })
    };
    let executor = async_executor::LocalExecutor::new();
    executor.spawn(futures_lite::future::zip(task("one reader", read()), task("another", read()))).detach();
    assert!((0..1000).take_while(|_| executor.try_tick()).count() < 110);
}

#[test]
fn a_waker_that_an_inner_future_has_left_behind_is_not_gone() {
    start();
    let fetch_waker = task("fetch the waker", poll_fn(|context| Poll::Ready(context.waker().clone())));
    let mut future = pin!(task("relies on it", async {
        let _kept = fetch_waker.await;
        std::future::pending::<()>().await;
    }));
    let mut forgetful = pin!(task("forgetful", std::future::pending::<()>()));
    let says_gone = |future: Pin<&mut dyn Future<Output = ()>>| {
        let trace = capture_with_wakers(|| assert!(future.poll(&mut Context::from_waker(Waker::noop())).is_pending()));
        trace.lines().contains(&"event waker(gone=true)".to_owned())
    };
    assert_eq!([says_gone(future.as_mut()), says_gone(forgetful.as_mut())], [false, true]);
}
