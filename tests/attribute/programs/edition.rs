use std::cell::RefCell;
use std::future::Future;
use std::task::{Context, Poll, Waker};

use aftertrace::{traced, Value};

// Before 2024, a temporary of the last expression outlives the locals, but not the parameters.
#[traced(args, ret)]
fn read(cell: RefCell<u8>) -> u8 {
    *cell.borrow()
}

#[traced(args, ret)]
async fn read_later(cell: RefCell<u8>) -> u8 {
    *cell.borrow()
}

#[derive(Value)]
struct Names<'a>(&'a [&'a str]);

// Before 2024, `impl Future` captures no lifetime that it does not name, but `async fn` captures them all.
#[traced(args)]
impl<'a> Names<'a> {
    async fn after(&self, name: &str) -> &'a str {
        self.0[self.0.iter().position(|found| *found == name).unwrap() + 1]
    }
}

#[traced(args)]
fn length(text: &str) -> impl Future<Output = usize> {
    std::future::ready(text.len())
}

fn now<F: Future>(future: F) -> F::Output {
    match Box::pin(future).as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!(),
    }
}

fn main() {
    let _scope = aftertrace::scope!("main", one = 1);
    let length = length(&String::from("gone"));
    let name = now(Names(&["a", "b"]).after("a"));
    println!("{} {} {} {}", read(1.into()), now(read_later(2.into())), name, now(length));
}
