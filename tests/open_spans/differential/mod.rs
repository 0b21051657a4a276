//! Random programs on random stacks of layers. The other layers must receive the same with the recorder's layer absent,
//! off and on, and the recorder must record what its filter takes.
//!
//! `LAYER_SEEDS=1000..5000` runs other cases.

mod program;
mod spy;
mod stack;
mod switch;

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::{set_hook, take_hook};

use aftertrace::trace::{Datum, Kind};
use fastrand::Rng;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

use self::program::{Program, StepId};
use self::spy::{Line, Observed};
use self::stack::{Occupant, Stack};
use self::switch::{Caching, Switch};
use crate::recording;
use crate::subjects::{Named, Sandbox, named};
use crate::traces::Trace;

pub const SUBJECTS: &[Named] = named![compares_stacks];
pub const TESTS: &[Named] = named![other_layers_receive_the_same_with_the_layer_absent_off_and_on];

const SEEDS: Range<u64> = 0..400;
const FILTERS: &[&str] = &["trace", "debug", "debug,lib=off", "info", "warn,app=trace", "off"];

fn other_layers_receive_the_same_with_the_layer_absent_off_and_on() {
    eprint!("{}", Sandbox::new().run_well("compares_stacks", &[]));
}

#[derive(Debug)]
struct Case {
    seed: u64,
    filter: &'static str,
    stack: Stack,
    program: Program,
}

impl Case {
    fn generate(seed: u64) -> Case {
        let random = &mut Rng::with_seed(seed);
        let stack = Stack::generate(random);
        let limits = stack.limits();
        Case { seed, filter: FILTERS[random.usize(..FILTERS.len())], program: Program::generate(random, limits), stack }
    }

    /// Runs on a new thread, so that no thread-local state is left over from the run before.
    fn run(&self, occupant: Occupant, caching: Caching) -> Observed {
        let run = || {
            Switch::install(self.stack.build(occupant), caching);
            self.program.run(caching != Caching::Normal);
            spy::take_observed()
        };
        // `tracing-subscriber` has debug assertions on its filter state. Their panics are reported with their case.
        let hook = take_hook();
        set_hook(Box::new(|_| ()));
        let observed = std::thread::scope(|scope| scope.spawn(run).join());
        set_hook(hook);
        observed.unwrap_or_else(|panic| Observed::of_panic(panic.downcast_ref::<String>().map_or("", String::as_str)))
    }

    /// The runs to compare with, or `None` if `tracing-subscriber` itself misdelivers in this case.
    fn references(&self) -> Option<References> {
        if self.stack.has_fragile_global_filter() {
            return None;
        }
        let absent = self.run(Occupant::Nothing, Caching::Normal);
        let level_when_absent = LevelFilter::current();
        let sorted = |observed: &Observed| {
            let mut lines = observed.lines_within(&absent);
            lines.sort();
            lines
        };
        if absent.panic.is_some() || sorted(&absent) != sorted(&self.run(Occupant::Nothing, Caching::Nothing)) {
            return None;
        }
        let offered = self.run(Occupant::StandIn, Caching::LevelOnly);
        // The hint of a filter that the program puts on the recorder can limit other layers, whatever layer it is on.
        let limits_others = self.stack.limits().filtered_recorder && LevelFilter::current() < level_when_absent;
        (!limits_others).then_some(References { absent, offered })
    }

    fn difference(&self, state: &str, observed: &Observed, absent: &Observed) -> Option<String> {
        if let Some(panic) = &observed.panic {
            return Some(format!("{state}: panicked with `{panic}` in {self:?}"));
        }
        let (got, expected) = (observed.lines_within(absent), absent.lines_within(absent));
        let at = (0..got.len().max(expected.len())).find(|&at| got.get(at) != expected.get(at))?;
        let text = |lines: &[Line]| lines.get(at).map_or("nothing".to_owned(), |line| line.text.clone());
        Some(format!("{state}: got `{}` for `{}` in {self:?}", text(&got), text(&expected)))
    }

    /// The spans and events that reach the recorder's place in the stack, and that its filter takes. How often a
    /// value is formatted depends on the layers, so what its `Debug` impl emits is left out.
    fn expected_records(&self, offered: &Observed, on: &Observed) -> BTreeSet<StepId> {
        let filter: Targets = self.filter.parse().unwrap();
        let is_taken = |&(id, owners): &(&StepId, &Vec<StepId>)| {
            let site = self.program.site(*id);
            !site.is_in_debug
                && filter.would_enable(site.target, &site.level)
                && owners.iter().all(|owner| on.evaluated.contains(owner))
        };
        offered.offered.iter().filter(is_taken).map(|(&id, _)| id).collect()
    }
}

struct References {
    absent: Observed,
    /// A run with a plain layer in the recorder's place.
    offered: Observed,
}

fn compares_stacks() {
    let seeds = std::env::var("LAYER_SEEDS").map_or(SEEDS, |text| {
        let (start, end) = text.split_once("..").expect("LAYER_SEEDS is START..END");
        start.parse().unwrap()..end.parse().unwrap()
    });
    tracing_log::LogTracer::init().unwrap();
    let with_references = |case: Case| case.references().map(|references| (case, references));
    let cases: Vec<_> = seeds.clone().map(Case::generate).filter_map(with_references).collect();
    assert!(2 * cases.len() > seeds.count(), "only {} cases can be compared", cases.len());

    let mut failures = Vec::new();
    for (case, references) in &cases {
        failures.extend(case.difference("off", &case.run(Occupant::Recorder, Caching::Normal), &references.absent));
    }
    let mut runs = Vec::new();
    let trace = recording::capture_all(|| {
        for (case, references) in &cases {
            aftertrace::set_filter(&format!("{},open_spans=info", case.filter)).unwrap();
            aftertrace::event!("case", seed = case.seed);
            let on = case.run(Occupant::Recorder, Caching::Normal);
            failures.extend(case.difference("on", &on, &references.absent));
            runs.push(on);
        }
    });
    let recorded = recorded_steps(&trace);
    assert_eq!(recorded.len(), cases.len());
    let mut records = 0;
    for (((case, references), on), mut recorded) in cases.iter().zip(&runs).zip(recorded) {
        recorded.retain(|&id| !case.program.site(id).is_in_debug);
        let expected = case.expected_records(&references.offered, on);
        // The recorder's layer can escape a level that `and_then` imposes on a plain layer.
        let without_level = || case.expected_records(&case.run(Occupant::StandIn, Caching::Nothing), on);
        if recorded != expected && recorded != without_level() {
            failures.push(format!("recorded: {recorded:?} for {expected:?} in {case:?}"));
        }
        records += expected.len();
    }
    let count = |state| failures.iter().filter(|failure| failure.starts_with(state)).count();
    let counts = ["off", "on", "recorded"].map(|state| format!("{} {state}", count(state))).join(", ");
    failures.sort_by_key(String::len);
    failures.truncate(5);
    assert!(failures.is_empty(), "failures in {} cases: {counts}\n\n{}", cases.len(), failures.join("\n\n"));
    let lines: usize = cases.iter().map(|(_, references)| references.absent.lines.len()).sum();
    assert!(lines > 10 * cases.len() && records > 3 * cases.len(), "{lines} lines and {records} records");
    eprintln!("{} cases agree, on {lines} lines and {records} records", cases.len());
}

/// The steps that each case recorded. A `log` record has its step as its line number.
fn recorded_steps(trace: &Trace) -> Vec<BTreeSet<StepId>> {
    let mut cases = Vec::new();
    for record in trace.records.iter() {
        let (Kind::Begin { site, .. } | Kind::Event { site, .. }) = record.kind else { continue };
        let site = trace.catalog.site(site);
        if site.name == "case" {
            cases.push(BTreeSet::new());
        } else {
            let id = if let Some(Datum::Uint(id)) = record.fields.get(0) { id } else { site.line.into() };
            cases.last_mut().expect("a case has begun").insert(StepId(id));
        }
    }
    cases
}
