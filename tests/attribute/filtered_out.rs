//! A site that the filter leaves out evaluates nothing. The filter here changes only this module.

use std::cell::Cell;

use aftertrace::{Encoder, Value, event, scope, traced};

use crate::support::{run, spans};

thread_local!(static EVALUATED: Cell<u8> = const { Cell::new(0) });

fn counted() -> u8 {
    EVALUATED.replace(EVALUATED.get() + 1)
}

struct Counted;

impl Value for Counted {
    fn encode(&self, out: Encoder<'_>) {
        counted().encode(out);
    }
}

#[traced(args(n = counted()), ret)]
fn plain() -> Counted {
    Counted
}

#[traced(args(n = counted()), ret)]
async fn later() -> Counted {
    Counted
}

#[traced(args(n = counted()), ret)]
fn returned() -> impl Future<Output = Counted> {
    std::future::ready(Counted)
}

fn every_kind_of_site() {
    let _scope = scope!("scope", n = counted());
    event!("event", n = counted());
    let _ = (plain(), run(later()), run(returned()));
}

#[test]
fn fields_are_evaluated_once_when_on_and_never_when_off() {
    assert_eq!((spans(every_kind_of_site).len(), EVALUATED.take()), (9, 8));
    aftertrace::set_filter(concat!("trace,", module_path!(), "=off")).unwrap();
    assert_eq!((spans(every_kind_of_site).len(), EVALUATED.take()), (0, 0));
}
