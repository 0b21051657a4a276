// Run under `-Cinstrument-coverage`. All counts are compared; those after `//~` must be among them.
use std::future::ready;
use std::task::{Context, Poll, Waker};

#[traced(args, ret, err)]
fn plain(n: u8) -> Result<u8, u8> {
    let mut total = 0;
    for step in 0..n {
        total += step; //~ 3
    }
    if n > 5 {
        total = u8::try_from(300 + u32::from(n)).map_err(|_| 1)?; //~ 0
    }
    if n == 1 {
        return Err(1); //~ 1
    }
    Ok(total)
}

#[traced(args, ret, err)]
async fn later(
    n: u8,
    _: String,
) -> Result<u8, u8> {
    let mut total = 0;
    for step in 0..n {
        total += step; //~ 3
    }
    if n > 5 {
        total = u8::try_from(300 + u32::from(n)).map_err(|_| 1)?; //~ 0
    }
    if n == 1 {
        return Err(ready(1).await); //~ 1
    }
    Ok(total)
}

// It keeps its `async` keyword.
#[traced(args, ret)]
#[must_use]
async fn kept(n: u8) -> u8 {
    if n > 5 {
        0 //~ 0
    } else {
        ready(n).await //~ 2
    }
}

#[traced(ret)]
fn long_signature(
    n: u8,
) -> u8 {
    if n > 5 { 0 } else { n }
}

#[traced(ret)]
fn recursive(n: u8) -> u8 {
    match n {
        0 => 0, //~ 2
        9 => 9, //~ 0
        _ => recursive(n - 1),
    }
}

#[traced(args, ret)]
fn returned(n: u8) -> impl Future<Output = u8> {
    if n > 5 {
        return ready(0); //~ 0
    }
    ready(n)
}

#[traced(args, ret)]
fn ends_in_async(n: u8) -> impl Future<Output = u8> {
    let n = n + 1;
    async move {
        if n > 5 {
            return 0; //~ 0
        }
        n
    }
}

#[traced]
async fn never_polled() -> u8 {
    1 //~ 0
}

#[traced(ret)]
fn never_called() -> u8 {
    1 //~ 0
}

#[traced(ret)]
async fn never_called_later() -> u8 {
    1 //~ 0
}

fn run<F: Future>(future: F) {
    assert!(matches!(std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())), Poll::Ready(_)));
}

fn main() {
    aftertrace::init();
    for n in [1, 2] {
        let _ = (plain(n), long_signature(n), recursive(n), never_polled());
        run(later(n, String::new()));
        run(kept(n));
        run(returned(n));
        run(ends_in_async(n));
    }
}
