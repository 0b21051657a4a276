use std::task::{Context, Waker};

#[cfg(traced)]
fn only_for_the_trace(number: u64) -> String {
    number.to_string()
}

#[cfg_attr(traced, aftertrace::traced(args(a, text = only_for_the_trace(a)), ret, err, slow = "1ms"))]
#[unsafe(no_mangle)]
pub fn plain(a: u64, step: fn(u64) -> u64) -> Result<u64, u8> {
    #[cfg(traced)]
    let _scope = aftertrace::scope!("scope", ?a);
    let b = step(a);
    #[cfg(traced)]
    aftertrace::event!("event", text = %only_for_the_trace(b));
    b.checked_mul(a).ok_or(1)
}

#[cfg_attr(traced, aftertrace::traced(args(key), ret))]
async fn later(key: [u8; 64], step: fn(u64) -> u64) -> u64 {
    let first = key[0];
    std::future::ready(step(first.into())).await
}

#[unsafe(no_mangle)]
pub fn poll_later(step: fn(u64) -> u64) -> (usize, bool) {
    let future = std::pin::pin!(later([1; 64], step));
    (size_of_val(&*future), future.poll(&mut Context::from_waker(Waker::noop())).is_ready())
}

#[cfg_attr(traced, aftertrace::traced(args, ret))]
pub mod block {
    #[unsafe(no_mangle)]
    pub fn inside(a: u64) -> u64 {
        a * 3
    }
}
