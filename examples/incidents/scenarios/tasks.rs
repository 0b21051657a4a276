//! Tasks that hold up their executor, and tasks that are held up.

use std::future::poll_fn;
use std::hint::black_box;
use std::pin::pin;
use std::task::Poll;

use aftertrace::traced;
use tokio::time::sleep;

use super::shop::{self, CALM, millis};

/// Stands for a library that does blocking I/O.
#[inline(never)]
fn read_tax_table() -> u64 {
    std::thread::sleep(millis(600));
    black_box(19)
}

pub fn blocking_call() {
    #[tracing::instrument]
    async fn refresh_taxes() {
        sleep(CALM).await;
        black_box(read_tax_table());
    }

    shop::open(1, drop).spawn(refresh_taxes());
}

pub fn blocking_call_untraced() {
    shop::runtime(2).spawn(async {
        sleep(CALM).await;
        black_box(read_tax_table());
    });
}

pub fn blocking_call_smol() {
    static EXECUTOR: async_executor::Executor<'_> = async_executor::Executor::new();

    let (orders, mut inbox) = tokio::sync::mpsc::unbounded_channel();
    let pack = aftertrace::task("pack", async move { while inbox.recv().await.is_some() {} });
    EXECUTOR.spawn(pack).detach();
    shop::thread("executor", || futures_lite::future::block_on(EXECUTOR.run(std::future::pending::<()>())));
    shop::thread("orders", move || {
        for order in 0.. {
            std::thread::sleep(millis(10));
            orders.send(order).expect("the packer runs");
            if order == 30 {
                EXECUTOR.spawn(aftertrace::task("refresh taxes", async { read_tax_table() })).detach();
            }
        }
    });
}

pub fn long_computation() {
    #[traced]
    fn render_report() {
        shop::compute_for(millis(500));
    }

    #[traced]
    async fn report() {
        sleep(CALM).await;
        render_report();
    }

    shop::open(1, drop).spawn(report());
}

pub fn lost_waker() {
    /// It returns `Pending` and keeps no waker.
    #[traced(args)]
    async fn await_payment(order: u64) {
        poll_fn(|_| Poll::<()>::Pending).await;
    }

    #[traced]
    async fn check_out() {
        sleep(CALM).await;
        await_payment(41).await;
    }

    shop::open(2, drop).spawn(check_out());
}

/// A future is first in the queue for a lock when its owner stops polling it, and asks for the same lock.
pub fn forgotten_future() {
    static CART: tokio::sync::Mutex<u64> = tokio::sync::Mutex::const_new(0);

    #[traced]
    async fn save_cart() {
        *CART.lock().await += 1;
    }

    #[traced]
    async fn session() {
        let (held, mut saving) = (CART.lock().await, pin!(save_cart()));
        let _timed_out = tokio::time::timeout(millis(100), &mut saving).await;
        drop(held);
        *CART.lock().await = 0;
    }

    shop::open(2, drop).spawn(session());
}
