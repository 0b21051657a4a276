//! The program under instrumentation. Its first argument picks what it does.

use std::hint::black_box;

use aftertrace::memory::{Alloc, annotate};
use aftertrace::{Layout, traced};

#[global_allocator]
static ALLOCATOR: Alloc = Alloc::new(std::alloc::System);

#[derive(Clone, Default, Layout)]
struct Link {
    next: usize,
    visits: u64,
    unused: [u64; 2],
}

/// Each step depends on the last, so the compiler can neither merge nor drop an access.
#[inline(never)]
fn chase(links: &mut [Link], steps: usize) -> usize {
    (0..steps).fold(0, |at, _| {
        links[at].visits += 1;
        links[at].next
    })
}

#[inline(never)]
fn walk(matrix: &[u64], side: usize, [outer, inner]: [usize; 2]) -> u64 {
    let cells = (0..side).flat_map(|i| (0..side).map(move |j| matrix[i * outer + j * inner]));
    cells.fold(0, |hash, cell| hash.wrapping_mul(31) ^ cell)
}

#[traced(name = "greeting", args(times))]
#[inline(never)]
fn greet(times: usize) -> String {
    repeat(shout::shout!(hello), times)
}

#[inline(never)]
fn repeat(text: &str, times: usize) -> String {
    black_box(text.repeat(times))
}

#[traced(ret)]
#[inline(never)]
fn length(text: &str) -> usize {
    repeat(text, 1).len()
}

#[traced]
async fn later() -> String {
    repeat("soon", 1)
}

#[inline(never)]
fn fail() {
    std::panic::resume_unwind(Box::new(black_box(0)));
}

#[inline(never)]
fn versions() {
    let requirement = semver::VersionReq::parse(">=1.2.3-beta.2, <2").unwrap();
    for text in ["1.2.3-beta.11+build.5", "1.2.3-alpha", "1.10.0", "2.0.0", "01.2.3"] {
        println!("{text}: {:?}", semver::Version::parse(text).map(|version| requirement.matches(&version)));
    }
}

fn main() {
    let task = std::env::args().nth(1).unwrap();
    aftertrace::init();
    match &*task {
        "chase" => {
            let mut links: Vec<_> = (1..=64).map(|next| Link { next: next % 64, ..Link::default() }).collect();
            let _typed = annotate(&links);
            println!("{}", chase(&mut links, black_box(1_000)));
        }
        "matrix" => {
            let side = black_box(1_024);
            let matrix: Vec<_> = (0..side as u64 * side as u64).collect();
            println!("{} {}", walk(&matrix, side, black_box([side, 1])), walk(&matrix, side, black_box([1, side])));
        }
        "calls" => {
            std::panic::catch_unwind(fail).unwrap_err();
            let context = &mut std::task::Context::from_waker(std::task::Waker::noop());
            assert!(std::pin::pin!(later()).poll(context).is_ready());
            let by_user_flags = cfg!(from_the_user);
            println!("{} {} {by_user_flags} {}", length(&greet(2)), plain::count_to(3), env!("BUILT"));
        }
        "abort" => std::process::abort(),
        _ => versions(),
    }
}
