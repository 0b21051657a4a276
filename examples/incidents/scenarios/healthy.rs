//! Programs with nothing wrong, which look a little like those that have a fault.

use std::hint::black_box;
use std::sync::{Arc, mpsc};
use std::thread::sleep;
use std::time::Duration;

use aftertrace::sync::{Condvar, Mutex};
use aftertrace::{gauge, traced};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};

use super::shop::{self, millis};

pub fn idle() {
    #[traced]
    async fn main() {
        tokio::spawn(aftertrace::task("hourly report", tokio::time::sleep(Duration::from_secs(3600))));
        std::future::pending().await
    }

    shop::runtime(2).spawn(main());
}

pub fn busy() {
    static SOLD: Mutex<u64> = Mutex::new(0);

    #[traced]
    async fn sell() {
        shop::compute_for(Duration::from_micros(50));
        *SOLD.lock().unwrap() += 1;
        tokio::task::yield_now().await;
    }

    let runtime = shop::open(shop::cores(), drop);
    for _ in 0..16 {
        runtime.spawn(async {
            loop {
                sell().await;
            }
        });
    }
}

pub fn batch() {
    #[traced]
    fn resize_picture() {
        shop::compute_for(millis(200));
    }

    (0..shop::cores()).for_each(|_| shop::thread("resizer", || (0..10_000).for_each(|_| resize_picture())));
}

pub fn warm_cache() {
    shop::open(2, drop);
    shop::thread("cache", || {
        for pages in 1..=100 {
            black_box(vec![1u8; 1 << 20].leak());
            gauge!("cached pages", pages);
            sleep(millis(8));
        }
    });
}

/// Most workers of a pool that shares one receiver wait for its lock.
pub fn parked_pool() {
    static JOBS: (Mutex<Vec<u64>>, Condvar) = (Mutex::new(Vec::new()), Condvar::new());

    let ((first, plain), (second, wrapped)) = (mpsc::channel::<u64>(), mpsc::channel::<u64>());
    let (plain, wrapped) = (Arc::new(std::sync::Mutex::new(plain)), Arc::new(Mutex::new(wrapped)));
    for _ in 0..4 {
        let (plain, wrapped) = (plain.clone(), wrapped.clone());
        shop::thread("plain pool", move || while plain.lock().unwrap().recv().is_ok() {});
        shop::thread("wrapped pool", move || while wrapped.lock().unwrap().recv().is_ok() {});
        shop::thread("condvar pool", || drop(JOBS.1.wait_while(JOBS.0.lock().unwrap(), |jobs| jobs.is_empty())));
    }
    shop::thread("scheduler", move || {
        while first.send(1).and(second.send(2)).is_ok() {
            sleep(millis(700));
        }
    });
}

pub fn connections() {
    #[traced]
    async fn serve(mut connection: TcpStream) {
        while connection.read_u8().await.is_ok() {}
    }

    shop::runtime(2).spawn(aftertrace::task("accept", async {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port is free");
        let address = listener.local_addr().expect("it is bound");
        let mut clients = Vec::new();
        for _ in 0..100 {
            clients.push(TcpStream::connect(address).await.expect("it listens"));
            tokio::spawn(serve(listener.accept().await.expect("a client has connected").0));
        }
        listener.accept().await.map(drop)
    }));
}

pub fn allowed_blocking() {
    #[traced]
    async fn back_up() {
        tokio::task::spawn_blocking(|| sleep(millis(400))).await.expect("it does not panic");
        tokio::task::block_in_place(|| sleep(millis(400)));
    }

    shop::open(2, drop).spawn(back_up());
}
