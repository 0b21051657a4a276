//! Calls of one function that end in another order than they began, as they do in stackful coroutines.

use aftertrace::trace::Kind;
use aftertrace::traced;
use corosensei::{Coroutine, Yielder};

use crate::recording::capture;

#[traced]
fn bare(yielder: &Yielder<(), ()>) {
    yielder.suspend(());
}

#[traced(args(one = 1), ret, slow = "1h")]
fn with_values(yielder: &Yielder<(), ()>) {
    yielder.suspend(());
}

#[test]
fn each_exit_closes_its_own_call() {
    for function in [bare, with_values] {
        let trace = capture(|| {
            let mut waiting = [(); 4].map(|()| Coroutine::new(move |yielder, ()| function(yielder)));
            // The last call begins at the depth that the third had, while the third is still open.
            for index in [0, 1, 2, 0, 3, 2, 1, 3] {
                waiting[index].resume(());
            }
        });
        let open_above = trace.records.iter().filter_map(|record| match record.kind {
            Kind::Exit { above, .. } => Some(above),
            _ => None,
        });
        assert_eq!(Vec::from_iter(open_above), [2, 1, 1, 0]);
    }
}
