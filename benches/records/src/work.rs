//! The functions that are measured. Each exists twice: for calls back to back, and with a pause inside.

use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Waker};

use aftertrace::{Builder, traced};
use tracing::subscriber::set_global_default;
use tracing_subscriber::layer::{Layer, SubscriberExt};

use crate::{bare_ring, clock};

/// One thing to measure.
pub struct Work {
    pub name: &'static str,
    /// How many records one call makes in the recorder's rings.
    pub records: u64,
    pub back_to_back: Function,
    pub with_pause: Function,
}

/// All works take the same arguments, so that passing them is no part of what recording adds.
#[derive(Clone, Copy)]
pub struct Function(fn(u64, u64, &str) -> u64);

impl Function {
    #[inline(always)]
    pub fn call(self, number: u64) {
        self.0(number, number + 7, "0123456789abcdef");
    }
}

macro_rules! work {
    ($name:literal, $records:literal, $function:ident) => {
        Work {
            name: $name,
            records: $records,
            back_to_back: Function($function::<false>),
            with_pause: Function($function::<true>),
        }
    };
}

pub const UNTRACED: Work = work!("no tracer", 0, untraced);
pub const BARE_RING: Work = work!("bare ring", 0, in_bare_ring);
pub const CALL: Work = work!("call", 2, call);
pub const ARGUMENTS: Work = work!("call with two u64 and a 16-byte string", 2, call_with_arguments);
pub const SPAN: Work = work!("tracing span with two u64", 4, span);
const EVENT: Work = work!("tracing event with two u64", 1, tracing_event);
const MESSAGE: Work = work!("tracing event with two u64 and a message", 1, tracing_message);
const ALL: &[Work] = &[
    CALL,
    ARGUMENTS,
    work!("untimed call", 2, untimed_call),
    work!("call that the filter has turned off", 0, turned_off),
    work!("event! with two u64", 1, event),
    work!("async fn, polled once", 4, poll_once),
    SPAN,
    EVENT,
    MESSAGE,
];

pub fn named(name: &str) -> &'static Work {
    ALL.iter().find(|work| work.name == name).expect("the work exists")
}

/// The global subscriber of a process. A scoped subscriber would make `tracing` itself slower.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setup {
    Subscriber,
    Layer,
    /// A `Registry` with a layer that does nothing. Its cost is taken off that of the recorder's layer.
    Registry,
}

impl Setup {
    pub const ALL: [Setup; 3] = [Setup::Subscriber, Setup::Layer, Setup::Registry];

    pub fn name(self) -> &'static str {
        match self {
            Setup::Subscriber => "subscriber",
            Setup::Layer => "layer",
            Setup::Registry => "registry",
        }
    }

    pub fn named(name: &str) -> Setup {
        Setup::ALL.into_iter().find(|setup| setup.name() == name).expect("the setup exists")
    }

    pub fn works(self) -> &'static [Work] {
        if self == Setup::Subscriber { ALL } else { &[SPAN, EVENT, MESSAGE] }
    }

    pub fn install(self, builder: Builder) {
        struct Nothing;
        impl<S: tracing::Subscriber> Layer<S> for Nothing {}

        bare_ring::create();
        builder.try_init().expect("recording starts");
        let installed = match self {
            Setup::Subscriber => set_global_default(aftertrace::subscriber()),
            Setup::Layer => set_global_default(tracing_subscriber::registry().with(aftertrace::layer())),
            Setup::Registry => set_global_default(tracing_subscriber::registry().with(Nothing)),
        };
        installed.expect("it is the first subscriber");
    }

    /// How many records one call of each of its works makes.
    pub fn records(self) -> u64 {
        if self == Setup::Registry { 0 } else { self.works().iter().map(|work| work.records).sum() }
    }
}

/// The row of a table for the layer's share of `work`.
pub fn layer_row(work: &Work) -> String {
    format!("{}, layer over a Registry", work.name)
}

#[inline(always)]
fn body<const PAUSES: bool>(number: u64) -> u64 {
    if PAUSES {
        clock::uncounted_pause();
    }
    black_box(number)
}

#[inline(never)]
fn untraced<const PAUSES: bool>(number: u64, _: u64, _: &str) -> u64 {
    body::<PAUSES>(number)
}

#[inline(never)]
fn in_bare_ring<const PAUSES: bool>(number: u64, _: u64, _: &str) -> u64 {
    bare_ring::store(1);
    let result = body::<PAUSES>(number);
    bare_ring::store(2);
    result
}

#[traced]
#[inline(never)]
fn call<const PAUSES: bool>(number: u64, _: u64, _: &str) -> u64 {
    body::<PAUSES>(number)
}

#[traced(args)]
#[inline(never)]
fn call_with_arguments<const PAUSES: bool>(id: u64, size: u64, key: &str) -> u64 {
    body::<PAUSES>(id)
}

#[traced(untimed)]
#[inline(never)]
fn untimed_call<const PAUSES: bool>(number: u64, _: u64, _: &str) -> u64 {
    body::<PAUSES>(number)
}

#[traced(level = "trace")]
#[inline(never)]
fn turned_off<const PAUSES: bool>(number: u64, _: u64, _: &str) -> u64 {
    body::<PAUSES>(number)
}

#[inline(never)]
fn event<const PAUSES: bool>(number: u64, size: u64, _: &str) -> u64 {
    aftertrace::event!("hit", id = number, size);
    body::<PAUSES>(number)
}

#[inline(never)]
fn poll_once<const PAUSES: bool>(number: u64, _: u64, _: &str) -> u64 {
    #[traced]
    async fn async_call<const PAUSES: bool>(number: u64) -> u64 {
        body::<PAUSES>(number)
    }
    u64::from(pin!(async_call::<PAUSES>(number)).poll(&mut Context::from_waker(Waker::noop())).is_ready())
}

/// The span is created, entered, left and closed.
#[inline(never)]
fn span<const PAUSES: bool>(number: u64, size: u64, _: &str) -> u64 {
    let _entered = tracing::info_span!("request", id = number, size).entered();
    body::<PAUSES>(number)
}

#[inline(never)]
fn tracing_event<const PAUSES: bool>(number: u64, size: u64, _: &str) -> u64 {
    tracing::info!(id = number, size);
    body::<PAUSES>(number)
}

#[inline(never)]
fn tracing_message<const PAUSES: bool>(number: u64, size: u64, _: &str) -> u64 {
    tracing::info!(id = number, size, "cache hit");
    body::<PAUSES>(number)
}
