//! Random operations on spans, over several threads, are recorded as a reference layer on a `Registry` sees them.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use aftertrace::trace::{Datum, Kind, Record};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use tracing::field::{Empty, Field};
use tracing::span::{self, Attributes, EnteredSpan, Id};
use tracing::{Dispatch, Event, Span, info, info_span};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::traces::Trace;
use crate::{recorders, recording};

const THREADS: usize = 3;
const TARGET: &str = "random";

#[derive(Clone, Copy, Debug)]
enum Parent {
    Contextual,
    Root,
    Explicit(Index),
}

#[derive(Clone, Copy, Debug)]
enum Operation {
    New(Parent),
    Event(Parent),
    Enter(Index),
    Exit(Index),
    Clone(Index),
    Drop(Index),
    Current,
    Record(Index, i64),
    Follow(Index, Index),
}

fn operation() -> impl Strategy<Value = Operation> {
    let index = any::<Index>;
    let parent =
        || prop_oneof![3 => Just(Parent::Contextual), 1 => Just(Parent::Root), 2 => index().prop_map(Parent::Explicit)];
    prop_oneof![
        4 => parent().prop_map(Operation::New),
        2 => parent().prop_map(Operation::Event),
        4 => index().prop_map(Operation::Enter),
        3 => index().prop_map(Operation::Exit),
        1 => index().prop_map(Operation::Clone),
        4 => index().prop_map(Operation::Drop),
        1 => Just(Operation::Current),
        2 => (index(), any::<i64>()).prop_map(|(span, value)| Operation::Record(span, value)),
        1 => (index(), index()).prop_map(|(span, cause)| Operation::Follow(span, cause)),
    ]
}

/// Each span and event has its step's number as the field `n`.
fn apply(operation: Operation, n: usize, spans: &mut Vec<Span>, entered: &mut Vec<EnteredSpan>) {
    let none = Span::none();
    let pick = |index: Index| if spans.is_empty() { &none } else { index.get(spans) };
    let explicit = |parent| if let Parent::Explicit(index) = parent { pick(index).id() } else { None };
    match operation {
        Operation::New(Parent::Contextual) => spans.push(info_span!(target: TARGET, "s", n, value = Empty)),
        Operation::New(parent) => spans.push(info_span!(target: TARGET, parent: explicit(parent), "s", n, value = -1)),
        Operation::Event(Parent::Contextual) => info!(target: TARGET, n),
        Operation::Event(parent) => info!(target: TARGET, parent: explicit(parent), n),
        Operation::Enter(index) => entered.push(pick(index).clone().entered()),
        Operation::Exit(index) if !entered.is_empty() => drop(entered.remove(index.index(entered.len()))),
        Operation::Clone(index) => spans.push(pick(index).clone()),
        Operation::Drop(index) if !spans.is_empty() => drop(spans.remove(index.index(spans.len()))),
        Operation::Current => spans.push(Span::current()),
        Operation::Record(index, value) => _ = pick(index).record("value", value),
        Operation::Follow(span, cause) => _ = pick(span).follows_from(pick(cause)),
        Operation::Exit(_) | Operation::Drop(_) => {}
    }
}

/// Runs each step on its thread, one at a time, and then drops all spans and guards.
fn run(dispatch: &Dispatch, steps: &[(usize, Operation)]) {
    let spans = &Mutex::new(Vec::new());
    thread::scope(|threads| {
        let start = |_| {
            let ((orders, inbox), (done, reports)) = (mpsc::channel(), mpsc::channel());
            let worker = threads.spawn(move || {
                let (_default, mut entered) = (tracing::dispatcher::set_default(dispatch), Vec::new());
                for (n, operation) in inbox {
                    apply(operation, n, &mut spans.lock().unwrap(), &mut entered);
                    done.send(()).unwrap();
                }
                spans.lock().unwrap().clear();
            });
            (orders, reports, worker)
        };
        let workers: Vec<_> = (0..THREADS).map(start).collect();
        for (n, &(thread, operation)) in steps.iter().enumerate() {
            workers[thread].0.send((n, operation)).unwrap();
            workers[thread].1.recv().unwrap();
        }
        for (orders, _, worker) in workers {
            drop(orders);
            worker.join().unwrap();
        }
    });
}

#[derive(Clone, Default)]
struct Reference(Arc<Mutex<Vec<String>>>);

/// A span's field `n`.
struct Number(String);

fn values(record: impl FnOnce(&mut dyn tracing::field::Visit)) -> Vec<String> {
    let mut values = Vec::new();
    record(&mut |field: &Field, value: &dyn Debug| values.push(format!("{field}={value:?}")));
    values
}

fn number(id: &Id, context: &Context<'_, Registry>) -> String {
    context.span(id).unwrap().extensions().get::<Number>().unwrap().0.clone()
}

impl Reference {
    fn tell(&self, line: String) {
        self.0.lock().unwrap().push(line);
    }
}

impl Layer<Registry> for Reference {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, Registry>) {
        let (span, values) = (context.span(id).unwrap(), values(|visitor| attributes.record(visitor)));
        span.extensions_mut().insert(Number(values[0].clone()));
        let parent = span.parent().map(|parent| number(&parent.id(), &context));
        self.tell(format!("begin {} in {parent:?}", values.join(", ")));
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, Registry>) {
        let parent = context.event_span(event).map(|parent| number(&parent.id(), &context));
        self.tell(format!("event {} in {parent:?}", values(|visitor| event.record(visitor)).join(", ")));
    }

    fn on_record(&self, id: &Id, record: &span::Record<'_>, context: Context<'_, Registry>) {
        self.tell(format!("update {}: {}", number(id, &context), values(|visitor| record.record(visitor)).join(", ")));
    }

    fn on_follows_from(&self, id: &Id, cause: &Id, context: Context<'_, Registry>) {
        self.tell(format!("{} follows {}", number(id, &context), number(cause, &context)));
    }

    fn on_close(&self, id: Id, context: Context<'_, Registry>) {
        self.tell(format!("end {}", number(&id, &context)));
    }
}

/// The recording, in the format of the reference layer's lines.
fn retell(trace: &Trace) -> Vec<String> {
    let mut numbers = HashMap::new();
    let line = |record: Record<'_>| {
        let site = record.kind.site().filter(|&site| trace.catalog.site(site).target == TARGET)?;
        let values = record.fields.display(&trace.catalog, site);
        if let (Kind::Begin { span, .. }, Some(Datum::Uint(n))) = (record.kind, record.fields.get(0)) {
            numbers.insert(span, format!("n={n}"));
        }
        Some(match record.kind {
            Kind::Begin { parent, .. } | Kind::Event { parent, .. } => {
                format!("{} {values} in {:?}", record.kind.name(), parent.map(|parent| &numbers[&parent]))
            }
            Kind::Update { span, .. } => format!("update {}: {values}", numbers[&span]),
            Kind::Follows { span, cause, .. } => format!("{} follows {}", numbers[&span], numbers[&cause]),
            Kind::End { span, .. } => format!("end {}", numbers[&span]),
            _ => return None,
        })
    };
    trace.records.iter().filter_map(line).collect()
}

#[test]
fn parents_fields_and_closes_are_those_of_registry() {
    let (recorders, reference) = (recorders(), Reference::default());
    let registry = Dispatch::new(Registry::default().with(reference.clone()));
    let config = Config { cases: 40, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let check = |steps: Vec<(usize, Operation)>| {
        run(&registry, &steps);
        let expected = std::mem::take(&mut *reference.0.lock().unwrap());
        for recorder in &recorders {
            prop_assert_eq!(&retell(&recording::capture_all(|| run(recorder, &steps))), &expected);
        }
        Ok(())
    };
    runner.run(&prop::collection::vec((0..THREADS, operation()), 1..120), check).unwrap();
}
