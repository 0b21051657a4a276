use std::task::{Context, Poll, Waker};

fn main() {
    let mut future: std::pin::Pin<Box<dyn Future<Output = u8> + Send>> = Box::pin(chain::first(1, [3; 256]));
    assert_eq!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())), Poll::Ready(27));
    println!("{}", size_of_val(&*future));
}
