//! A real console prints the same beside the recorder's layer, on or off, as it does alone.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing::span::Id;
use tracing::{Event, Level, Metadata, Span, Subscriber, debug, debug_span, error, info, info_span};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, Filter};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, fmt, registry, reload};

use crate::subjects::{Named, Sandbox, named};

pub const SUBJECTS: &[Named] = named![
    asks_and_nests,
    chains_onto_the_console,
    extends_fmt,
    swaps_the_layer_in,
    reloads_during_an_event,
    starts_after_a_vec,
    filters_by_fields,
    closes_a_poisoned_span,
    drops_a_long_chain,
    shows_the_level
];
pub const TESTS: &[Named] = named![
    queries_and_nested_calls_neither_hide_nor_reveal_lines,
    and_then_does_not_limit_the_console,
    the_subscriber_of_fmt_takes_the_layer,
    reload_can_swap_the_layer_in,
    a_reload_during_an_event_does_not_deadlock,
    a_vec_without_a_level_hint_follows_a_later_start,
    a_filter_of_events_keeps_its_verdict,
    a_poisoned_span_closes,
    a_long_chain_of_spans_closes_in_order_on_a_small_stack,
    usual_placements_keep_the_exact_level,
];

fn console<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    fmt::layer().without_time().with_ansi(false).with_level(false).with_target(false).with_writer(std::io::stderr)
}

fn start() {
    aftertrace::Builder::new().filter("debug").try_init().unwrap();
}

/// Checks what the console prints with the recorder on and off, and the events that are recorded.
#[track_caller]
fn assert_prints(subject: &str, variables: &[(&str, &str)], printed: &str, recorded: &[&str]) {
    let sandbox = Sandbox::new();
    for switch in ["off", "on"] {
        let variables = [&[("AFTERTRACE", switch), ("AFTERTRACE_OUT", "out.aftertrace")], variables].concat();
        assert_eq!(sandbox.run_well(subject, &variables), printed, "{variables:?}");
    }
    let lines = sandbox.trace("out.aftertrace").lines();
    let events: Vec<_> =
        lines.iter().filter_map(|line| line.split_once("(message=")?.1.split([',', ')']).next()).collect();
    assert_eq!(events, recorded);
}

fn secret() -> u32 {
    debug!("fetching");
    1234
}

struct Chatty;

impl std::fmt::Debug for Chatty {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        info!("formatting");
        f.write_str("chatty")
    }
}

fn asks_and_nests() {
    start();
    let mut _default = None;
    let last = || registry().with(console().with_filter(LevelFilter::INFO)).with(aftertrace::layer());
    match std::env::var("STACK").unwrap().as_str() {
        "last" => last().init(),
        "first" => registry().with(aftertrace::layer()).with(console().with_filter(LevelFilter::INFO)).init(),
        _ => _default = Some(last().set_default()),
    }
    let _is_enabled = tracing::enabled!(Level::DEBUG);
    error!("after a query");
    let _is_enabled = log::log_enabled!(log::Level::Debug);
    let _request = info_span!("request").entered();
    debug!(pin = secret(), "paying");
    debug_span!("payment", pin = secret()).in_scope(|| info!("paid"));
    debug!(value = ?Chatty, "hidden");
}

fn queries_and_nested_calls_neither_hide_nor_reveal_lines() {
    for stack in ["last", "first", "scoped"] {
        let mut recorded = vec!["after a query", "fetching", "paying", "fetching", "paid", "formatting", "hidden"];
        // Under a scoped subscriber, `tracing` drops what is emitted from inside a layer.
        recorded.retain(|&message| stack != "scoped" || message != "formatting");
        assert_prints("asks_and_nests", &[("STACK", stack)], "after a query\nrequest: paid\n", &recorded);
    }
}

fn speak() {
    info!("plain");
    debug!("detailed");
    tracing::trace!("minute");
}

fn chains_onto_the_console() {
    start();
    registry().with(console().and_then(aftertrace::layer())).init();
    speak();
}

fn and_then_does_not_limit_the_console() {
    assert_prints("chains_onto_the_console", &[], "plain\ndetailed\nminute\n", &["plain", "detailed"]);
}

fn extends_fmt() {
    start();
    let console =
        fmt().without_time().with_ansi(false).with_level(false).with_target(false).with_writer(std::io::stderr);
    console.finish().with(aftertrace::layer()).init();
    info_span!("job").in_scope(speak);
}

fn the_subscriber_of_fmt_takes_the_layer() {
    assert_prints("extends_fmt", &[], "job: plain\n", &["plain"]);
}

fn swaps_the_layer_in() {
    start();
    let (place, handle) = reload::Layer::new(None::<Box<dyn Layer<_> + Send + Sync>>);
    registry().with(console().with_filter(LevelFilter::INFO)).with(place).init();
    speak();
    handle.reload(Some(aftertrace::layer().boxed())).unwrap();
    let _is_enabled = tracing::enabled!(Level::DEBUG);
    speak();
    debug!(pin = secret(), "paying");
}

fn reload_can_swap_the_layer_in() {
    assert_prints("swaps_the_layer_in", &[], "plain\nplain\n", &["plain", "detailed", "fetching", "paying"]);
}

fn has_pin(event: &Event<'_>) -> bool {
    event.metadata().fields().field("pin").is_some()
}

fn reloads_during_an_event() {
    /// Wakes the reloading thread, and gives it time to queue for the lock that this thread holds.
    struct Wakes(mpsc::Sender<()>);
    impl<S: Subscriber> Layer<S> for Wakes {
        fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
            if has_pin(event) && self.0.send(()).is_ok() {
                std::thread::sleep(Duration::from_millis(100));
            }
            true
        }
    }
    start();
    let (wake, woken) = mpsc::channel();
    let (place, handle) = reload::Layer::new(vec![Wakes(wake).boxed(), aftertrace::layer().boxed()]);
    registry().with(console().with_filter(LevelFilter::INFO)).with(place).init();
    let (done, is_done) = mpsc::channel();
    let paying = std::thread::spawn(move || debug!(pin = secret(), "paying"));
    std::thread::spawn(move || done.send(woken.recv().map(|()| handle.modify(|_| ()))));
    is_done.recv_timeout(Duration::from_secs(10)).expect("the reload ends").unwrap().unwrap();
    paying.join().unwrap();
    info!("reloaded");
}

fn a_reload_during_an_event_does_not_deadlock() {
    assert_prints("reloads_during_an_event", &[], "reloaded\n", &["fetching", "paying", "reloaded"]);
}

fn starts_after_a_vec() {
    let without_hint = console().with_filter(filter_fn(|metadata| *metadata.level() <= Level::INFO));
    registry().with(vec![without_hint.boxed(), aftertrace::layer().boxed()]).init();
    speak();
    start();
    speak();
    debug!(pin = secret(), "paying");
}

fn a_vec_without_a_level_hint_follows_a_later_start() {
    assert_prints("starts_after_a_vec", &[], "plain\nplain\n", &["plain", "detailed", "fetching", "paying"]);
}

fn filters_by_fields() {
    struct NoPins;
    impl<S> Filter<S> for NoPins {
        fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, S>) -> bool {
            *metadata.level() <= Level::INFO
        }

        fn event_enabled(&self, event: &Event<'_>, _: &Context<'_, S>) -> bool {
            !has_pin(event)
        }
    }
    start();
    match std::env::var("STACK").unwrap().as_str() {
        "last" => registry().with(console().with_filter(NoPins)).with(aftertrace::layer()).init(),
        _ => registry().with(aftertrace::layer()).with(console().with_filter(NoPins)).init(),
    }
    info!(value = ?Chatty, pin = 1234, "paying");
    info!("paid");
}

fn a_filter_of_events_keeps_its_verdict() {
    for stack in ["last", "first"] {
        assert_prints("filters_by_fields", &[("STACK", stack)], "paid\n", &["formatting", "paying", "paid"]);
    }
}

/// The console formats a recorded value while it holds the lock of the span's extensions.
fn closes_a_poisoned_span() {
    struct Panics;
    impl std::fmt::Debug for Panics {
        fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            std::panic::resume_unwind(Box::new(()))
        }
    }
    start();
    registry().with(console()).with(aftertrace::layer()).init();
    let parent = info_span!("parent");
    let spans = || (0..40).map(|_| info_span!(parent: &parent, "child", value = tracing::field::Empty));
    let poison = |span: &Span| {
        catch_unwind(AssertUnwindSafe(|| _ = span.record("value", tracing::field::debug(Panics)))).unwrap_err()
    };
    let (closed_later, closed_by_the_panic): (Vec<_>, Vec<_>) = (spans().collect(), spans().collect());
    let panics: Vec<_> = closed_later.iter().chain(&closed_by_the_panic).map(poison).collect();
    drop(closed_later);
    let unwind = move || {
        let _spans = closed_by_the_panic;
        std::panic::resume_unwind(Box::new(panics))
    };
    catch_unwind(AssertUnwindSafe(unwind)).unwrap_err();
    info!("survived");
}

fn a_poisoned_span_closes() {
    assert_prints("closes_a_poisoned_span", &[], "survived\n", &["survived"]);
}

fn drops_a_long_chain() {
    static CLOSED: Mutex<Vec<Id>> = Mutex::new(Vec::new());
    struct Closes;
    impl<S: Subscriber> Layer<S> for Closes {
        fn on_close(&self, id: Id, _: Context<'_, S>) {
            CLOSED.lock().unwrap().push(id);
        }
    }
    start();
    registry().with(Closes).with(aftertrace::layer()).init();
    let chain = || {
        let (mut last, mut ids) = (debug_span!("retry"), Vec::new());
        for _ in 0..5000 {
            ids.extend(last.id());
            last = debug_span!(parent: &last, "retry");
        }
        let ids: Vec<_> = ids.into_iter().chain(last.id()).rev().collect();
        if std::env::var_os("UNWIND").is_some() {
            std::panic::resume_unwind(Box::new(ids));
        }
        ids
    };
    let ending = std::thread::Builder::new().stack_size(256 << 10).spawn(chain).unwrap().join();
    let innermost_first = ending.unwrap_or_else(|ids| *ids.downcast().unwrap());
    assert!(innermost_first.len() == 5001 && *CLOSED.lock().unwrap() == innermost_first);
}

fn a_long_chain_of_spans_closes_in_order_on_a_small_stack() {
    for ending in ["RETURN", "UNWIND"] {
        let sandbox = Sandbox::new();
        sandbox.run_well("drops_a_long_chain", &[("AFTERTRACE_OUT", "out.aftertrace"), (ending, "1")]);
        let lines = sandbox.trace("out.aftertrace").lines();
        assert_eq!(lines.iter().filter(|line| line.starts_with("end retry")).count(), 5001);
    }
}

fn shows_the_level() {
    start();
    let info = || console().with_filter(LevelFilter::INFO);
    match std::env::var("STACK").unwrap().as_str() {
        "direct" => registry().with(info()).with(aftertrace::layer()).init(),
        "option" => registry().with(Some(aftertrace::layer())).with(console().with_filter(LevelFilter::INFO)).init(),
        _ => registry().with(vec![info().boxed(), aftertrace::layer().boxed()]).init(),
    }
    eprint!("{} {}", LevelFilter::current(), log::max_level());
}

/// The level decides what a disabled callsite costs.
fn usual_placements_keep_the_exact_level() {
    for stack in ["direct", "option", "vec"] {
        for (switch, levels) in [("on", "debug DEBUG"), ("off", "info INFO")] {
            assert_eq!(Sandbox::new().run_well("shows_the_level", &[("STACK", stack), ("AFTERTRACE", switch)]), levels);
        }
    }
}
