//! Mistakes and unusual orders in setting up: no `init`, `log` before the filter, and filters with errors.

use tracing::level_filters::LevelFilter;
use tracing::{info, warn};
use tracing_log::{AsLog, LogTracer};

use crate::subjects::{Named, Sandbox, named};
use crate::{RECORDERS, recorder};

pub const SUBJECTS: &[Named] =
    named![may_start_late, logs_around_changes, has_its_own_logger, uses_a_faulty_filter, uses_a_cart];
pub const TESTS: &[Named] = named![
    a_program_that_never_starts_is_told_once,
    log_follows_the_filter,
    a_log_level_that_the_program_chose_stays,
    the_valid_parts_of_a_filter_hold,
    a_misspelt_level_gets_a_warning,
    a_function_is_filtered_by_its_whole_name,
];

const OUT: (&str, &str) = ("AFTERTRACE_OUT", "out.aftertrace");

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some()
}

fn may_start_late() {
    drop(recorder());
    tracing::dispatcher::set_global_default(recorder()).unwrap();
    info!("early");
    if is_set("START") {
        aftertrace::Builder::new().enabled(is_set("ENABLED")).init();
    }
}

fn a_program_that_never_starts_is_told_once() {
    for &recorder in RECORDERS {
        let stderr = Sandbox::new().run_well("may_start_late", &[recorder]);
        assert!(stderr.lines().count() == 1 && stderr.contains("never called `aftertrace::init()`"), "{stderr}");
        for variables in [&[("START", "1"), ("ENABLED", "1")][..], &[("START", "1")], &[("AFTERTRACE", "off")]] {
            assert_eq!(Sandbox::new().run_well("may_start_late", &[variables, &[recorder]].concat()), "");
        }
    }
}

fn logs_around_changes() {
    tracing::dispatcher::set_global_default(recorder()).unwrap();
    // This is what `tracing-subscriber`'s `init` does.
    LogTracer::init_with_filter(LevelFilter::current().as_log()).unwrap();
    aftertrace::try_init().unwrap();
    log::info!(target: "shop", "started");
    for filter in ["debug", "off", "warn", "trace"] {
        aftertrace::set_filter(filter).unwrap();
        log::debug!(target: "shop", "{filter}");
    }
    log::set_max_level(log::LevelFilter::Warn);
    for filter in ["info", "debug"] {
        aftertrace::set_filter(filter).unwrap();
        log::info!(target: "shop", "beyond the program's own level");
    }
}

fn log_follows_the_filter() {
    for &recorder in RECORDERS {
        let sandbox = Sandbox::new();
        sandbox.run_well("logs_around_changes", &[OUT, recorder]);
        let expected = ["started", "debug", "trace"].map(|message| format!("event shop(message={message})"));
        assert_eq!(sandbox.trace(OUT.1).lines(), expected, "{recorder:?}");
    }
}

fn has_its_own_logger() {
    /// It relies on `log`'s maximum level.
    struct Printer;
    impl log::Log for Printer {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }
        fn log(&self, record: &log::Record<'_>) {
            eprintln!("{}", record.args());
        }
        fn flush(&self) {}
    }
    log::set_logger(&Printer).unwrap();
    log::set_max_level(log::LevelFilter::Info);
    crate::start();
    aftertrace::set_filter("debug").unwrap();
    log::info!("plain");
    log::debug!("detailed");
}

fn a_log_level_that_the_program_chose_stays() {
    for &recorder in RECORDERS {
        assert_eq!(Sandbox::new().run_well("has_its_own_logger", &[recorder]), "plain\n");
    }
}

fn uses_a_faulty_filter() {
    let builder = || aftertrace::Builder::new().filter(&std::env::var("BUILT").unwrap_or_default());
    if is_set("IS_INVALID") {
        assert!(builder().try_init().is_err());
        builder().init();
        assert!(aftertrace::set_filter("trace,app[request]=trace").is_err());
    } else {
        builder().try_init().unwrap();
    }
    tracing::dispatcher::set_global_default(recorder()).unwrap();
    warn!(target: "shop", "secret");
    info!(target: "app", "plain");
    warn!(target: "app", "warning");
}

fn the_valid_parts_of_a_filter_hold() {
    for variable in ["AFTERTRACE_FILTER", "BUILT"] {
        let (sandbox, filter) = (Sandbox::new(), (variable, "warn,app[request]=trace,shop=off"));
        let stderr = sandbox.run_well("uses_a_faulty_filter", &[OUT, filter, ("IS_INVALID", "1")]);
        assert!(stderr.lines().count() == 1 && stderr.contains("`app[request]=trace` is not"), "{stderr}");
        let trace = sandbox.trace(OUT.1);
        assert_eq!(trace.lines(), ["event app(message=warning)"]);
    }
}

fn a_misspelt_level_gets_a_warning() {
    for variable in ["AFTERTRACE_FILTER", "BUILT"] {
        let stderr = Sandbox::new().run_well("uses_a_faulty_filter", &[(variable, "inof")]);
        assert!(stderr.lines().count() == 1 && stderr.contains("did you mean the level `info`?"), "{stderr}");
    }
}

struct Cart;

#[aftertrace::traced]
impl Cart {
    fn add(&self) {}
    fn address(&self) {}
}

fn uses_a_cart() {
    aftertrace::Builder::new().filter("info,open_spans::setup::Cart::add=off").try_init().unwrap();
    Cart.add();
    Cart.address();
}

fn a_function_is_filtered_by_its_whole_name() {
    let sandbox = Sandbox::new();
    sandbox.run_well("uses_a_cart", &[OUT]);
    let expected = ["enter", "exit"].map(|kind| format!("{kind} open_spans::setup::Cart::address"));
    assert_eq!(sandbox.trace(OUT.1).lines(), expected);
}
