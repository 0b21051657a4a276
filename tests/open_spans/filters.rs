//! What is enabled and when, beside other subscribers and layers, and for `log`.

use std::fmt::{self, Debug};
use std::thread;

use tracing::level_filters::LevelFilter;
use tracing::{Span, debug, info, info_span, trace};

use crate::subjects::{Named, Sandbox, named};
use crate::traces::Trace;
use crate::{RECORDERS, recorder, start};

pub const SUBJECTS: &[Named] = named![
    changes_the_filter,
    changes_the_filter_from_another_thread,
    traces_before_init,
    logs,
    logs_to_made_up_targets,
    prints_values_that_trace,
    has_a_console,
];
pub const TESTS: &[Named] = named![
    a_new_filter_takes_effect_at_once,
    a_scoped_subscriber_follows_a_filter_set_elsewhere,
    spans_work_before_init,
    log_records_have_their_own_target_and_place,
    made_up_targets_are_bounded_and_still_filtered,
    values_may_trace_through_the_global_subscriber,
    the_layer_and_a_console_each_keep_their_level,
];

fn recorded(subject: &str, variables: &[(&str, &str)]) -> (Trace, String) {
    let sandbox = Sandbox::new();
    let stderr = sandbox.run_well(subject, &[&[("AFTERTRACE_OUT", "out.aftertrace")], variables].concat());
    (sandbox.trace("out.aftertrace"), stderr)
}

#[track_caller]
fn assert_lines(subject: &str, expected: &[&str]) {
    for &recorder in RECORDERS {
        assert_eq!(recorded(subject, &[recorder]).0.lines(), expected, "{recorder:?}");
    }
}

fn speak(round: u64) {
    info!(target: "shop", round);
    debug!(target: "shop::db", round);
    info!(target: "hyper", round);
}

fn changes_the_filter() {
    start();
    let span = info_span!(target: "hyper", "open");
    assert_eq!(LevelFilter::current(), LevelFilter::INFO);
    speak(1);
    aftertrace::set_filter("shop=debug,hyper=off").unwrap();
    assert_eq!(LevelFilter::current(), LevelFilter::DEBUG);
    assert!(tracing::enabled!(target: "shop", tracing::Level::DEBUG));
    assert!(!tracing::enabled!(target: "hyper", tracing::Level::ERROR));
    speak(2);
    aftertrace::set_filter("off").unwrap();
    assert_eq!(LevelFilter::current(), LevelFilter::OFF);
    speak(3);
    drop(span);
}

fn a_new_filter_takes_effect_at_once() {
    for &recorder in RECORDERS {
        let trace = recorded("changes_the_filter", &[recorder]).0;
        #[rustfmt::skip]
        assert_eq!(trace.lines(), [
            "begin open", "event shop(round=1)", "event hyper(round=1)",
            "event shop(round=2)", "event shop::db(round=2)", "end open",
        ]);
        assert_eq!(trace.catalog.process.filtered_sites, 4, "each of the sites, once");
    }
}

fn changes_the_filter_from_another_thread() {
    aftertrace::try_init().unwrap();
    let _default = tracing::dispatcher::set_default(&recorder());
    speak(1);
    thread::spawn(|| aftertrace::set_filter("shop::db=debug").unwrap()).join().unwrap();
    speak(2);
}

fn a_scoped_subscriber_follows_a_filter_set_elsewhere() {
    let expected = ["event shop(round=1)", "event hyper(round=1)", "event shop::db(round=2)"];
    assert_lines("changes_the_filter_from_another_thread", &expected);
}

fn traces_before_init() {
    tracing::dispatcher::set_global_default(recorder()).unwrap();
    let early = info_span!("early", late = tracing::field::Empty).entered();
    assert_eq!(Span::current().id(), early.id());
    assert_eq!(early.is_disabled(), std::env::var_os(crate::LAYER).is_some());
    speak(1);
    aftertrace::try_init().unwrap();
    early.record("late", 1);
    info_span!("child").in_scope(|| speak(2));
    assert_eq!(Span::current().id(), early.id());
}

fn spans_work_before_init() {
    #[rustfmt::skip]
    assert_lines("traces_before_init", &[
        "begin child", "resume child", "event shop(round=2)", "event hyper(round=2)", "suspend child", "end child",
    ]);
}

const LOG_LINE: u32 = line!() + 6;

fn logs() {
    start();
    tracing_log::LogTracer::init().unwrap();
    for round in 0..2 {
        log::debug!(target: "shop::db", "round {round}");
        log::debug!(target: "other", "too verbose");
        log::error!(target: "hyper", "switched off");
    }
}

fn log_records_have_their_own_target_and_place() {
    for &recorder in RECORDERS {
        let trace = recorded("logs", &[("AFTERTRACE_FILTER", "info,shop=debug,hyper=off"), recorder]).0;
        assert_eq!(trace.lines(), ["event shop::db(message=round 0)", "event shop::db(message=round 1)"]);
        let sites = trace.catalog.sites().filter(|(_, site)| site.target == "shop::db");
        let places: Vec<_> = sites.map(|(_, site)| (&*site.file, site.line, site.level.name())).collect();
        assert_eq!((places, trace.catalog.process.filtered_sites), (vec![(file!(), LOG_LINE, "debug")], 2));
    }
}

fn logs_to_made_up_targets() {
    start();
    tracing_log::LogTracer::init().unwrap();
    (0..5000).for_each(|n| log::info!(target: &format!("user{n}"), "hello"));
    log::info!(target: "other", "not wanted");
}

fn made_up_targets_are_bounded_and_still_filtered() {
    let trace = recorded("logs_to_made_up_targets", &[("AFTERTRACE_FILTER", "user=info")]).0;
    let lines = trace.lines();
    assert_eq!((lines.len(), &*lines[4095]), (5000, "event user4095(message=hello)"));
    assert!(lines[4999].starts_with(r#"event log event(message=hello, log.target="user4999""#), "{}", lines[4999]);
}

/// It records itself each time that it is printed.
struct Endless;

impl Debug for Endless {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        info!(name: "inner", value = ?Endless);
        f.write_str(Span::current().metadata().map_or("none", |span| span.name()))
    }
}

fn prints_values_that_trace() {
    start();
    info_span!("outer").in_scope(|| drop(info_span!("span", value = ?Endless)));
}

fn values_may_trace_through_the_global_subscriber() {
    #[rustfmt::skip]
    assert_lines("prints_values_that_trace", &[
        "begin outer", "resume outer", "event inner(value=…)", "event inner(value=outer)",
        "begin span(value=outer)", "end span", "suspend outer", "end outer",
    ]);
}

fn has_a_console() {
    #[cfg(feature = "layer")]
    {
        use tracing_subscriber::fmt::layer;
        use tracing_subscriber::prelude::*;
        use tracing_subscriber::registry;
        fn console<S>() -> impl tracing_subscriber::Layer<S>
        where
            S: tracing::Subscriber + for<'a> tracing_subscriber::registry::LookupSpan<'a>,
        {
            layer().without_time().with_ansi(false).with_level(false).with_writer(std::io::stderr)
        }
        match std::env::var("CONSOLE").unwrap().as_str() {
            "info" => registry().with(console().with_filter(LevelFilter::INFO)).with(aftertrace::layer()).init(),
            "first" => registry().with(console()).with(aftertrace::layer()).init(),
            _ => registry().with(aftertrace::layer()).with(console()).init(),
        }
    }
    aftertrace::Builder::new().filter("debug,hyper=off").try_init().unwrap();
    let outer = info_span!("outer");
    let hidden = info_span!(target: "hyper", parent: &outer, "hidden");
    let child = info_span!(parent: &hidden, "child");
    speak(1);
    trace!(target: "deep", round = 1);
    drop((outer, hidden, child));
}

fn the_layer_and_a_console_each_keep_their_level() {
    let everything = "shop: round=1\nshop::db: round=1\nhyper: round=1\ndeep: round=1\n";
    let consoles = [("info", "shop: round=1\nhyper: round=1\n"), ("first", everything), ("last", everything)];
    for (console, printed) in consoles.into_iter().filter(|_| cfg!(feature = "layer")) {
        let (trace, stderr) = recorded("has_a_console", &[("CONSOLE", console)]);
        assert_eq!(stderr, printed);
        #[rustfmt::skip]
        assert_eq!(trace.lines(), [
            "begin outer", "begin child", "event shop(round=1)", "event shop::db(round=1)", "end child", "end outer",
        ]);
        let begin = |record: aftertrace::trace::Record<'_>| match record.kind {
            aftertrace::trace::Kind::Begin { span, parent, .. } => Some((span, parent)),
            _ => None,
        };
        let begins: Vec<_> = trace.records.iter().filter_map(begin).collect();
        assert_eq!(begins[1].1, Some(begins[0].0), "a parent that is filtered out gives way to its own");
    }
}
