//! A layer that writes down all that it receives, with the spans that it sees around it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Debug;

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

/// Numbers the steps of a program. A span or event has its step's number as the field `n`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepId(pub u64);

thread_local! {
    static OBSERVED: RefCell<Observed> = RefCell::default();
}

/// What happened in one run.
#[derive(Default)]
pub struct Observed {
    pub lines: Vec<Line>,
    pub panic: Option<String>,
    /// The steps whose field expressions were evaluated.
    pub evaluated: BTreeSet<StepId>,
    /// The steps that the stand-in for the recorder received, with their owners.
    pub offered: BTreeMap<StepId, Vec<StepId>>,
    /// The steps whose field expressions are being evaluated now.
    owners: Vec<StepId>,
    span_steps: HashMap<Id, StepId>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub text: String,
    /// The steps in whose field expressions the line arose.
    owners: Vec<StepId>,
}

impl Observed {
    pub fn of_panic(message: &str) -> Observed {
        Observed { panic: Some(message.to_owned()), ..Observed::default() }
    }

    /// The lines, except those from field expressions that `other` did not evaluate. Whoever enables a callsite makes
    /// the program evaluate its fields, and with them whatever they emit.
    pub fn lines_within(&self, other: &Observed) -> Vec<Line> {
        let is_within = |line: &&Line| line.owners.iter().all(|owner| other.evaluated.contains(owner));
        self.lines.iter().filter(is_within).cloned().collect()
    }
}

pub fn take_observed() -> Observed {
    OBSERVED.take()
}

/// Runs `work` as the field expressions of `step`.
pub fn evaluating(step: StepId, work: impl FnOnce()) {
    OBSERVED.with_borrow_mut(|observed| {
        observed.evaluated.insert(step);
        observed.owners.push(step);
    });
    work();
    OBSERVED.with_borrow_mut(|observed| observed.owners.pop());
}

#[derive(Clone, Copy, Debug)]
pub enum Spy {
    Neighbour {
        number: usize,
        formats: bool,
    },
    /// Takes the recorder's place, and wants everything.
    StandIn,
}

impl Spy {
    fn step(self, record: &dyn Fn(&mut dyn Visit)) -> StepId {
        let mut visitor =
            Visitor { step: StepId::default(), formats: matches!(self, Spy::Neighbour { formats: true, .. }) };
        record(&mut visitor);
        visitor.step
    }

    fn write(self, what: &str, step: Option<StepId>, spans: &[Option<Vec<Id>>]) {
        OBSERVED.with_borrow_mut(|observed| match (self, step) {
            (Spy::Neighbour { number, .. }, _) => {
                let steps = |ids: &Vec<Id>| ids.iter().map(|id| observed.span_steps.get(id).map(|it| it.0)).collect();
                let spans: Vec<Vec<_>> = spans.iter().map(|ids| ids.as_ref().map(steps).unwrap_or_default()).collect();
                let text = format!("{number}: {what} {step:?} {spans:?}");
                observed.lines.push(Line { text, owners: observed.owners.clone() });
            }
            (Spy::StandIn, Some(step)) => drop(observed.offered.insert(step, observed.owners.clone())),
            (Spy::StandIn, None) => {}
        });
    }

    /// Writes a line with the ancestors of `span`, and those of the current span.
    fn see<S>(self, what: &str, step: Option<StepId>, span: Option<&Id>, context: &Context<'_, S>)
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let spans = [span.and_then(|id| context.span(id)), context.lookup_current()];
        self.write(what, step, &spans.map(|span| Some(span?.scope().map(|span| span.id()).collect())));
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Spy {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        if matches!(self, Spy::StandIn) { Interest::sometimes() } else { Interest::always() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        matches!(self, Spy::StandIn).then_some(LevelFilter::TRACE)
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let step = self.step(&|visitor| attributes.record(visitor));
        OBSERVED.with_borrow_mut(|observed| observed.span_steps.insert(id.clone(), step));
        self.see("new", Some(step), Some(id), &context);
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        self.see("event", Some(self.step(&|visitor| event.record(visitor))), event.parent(), &context);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        self.step(&|visitor| values.record(visitor));
        self.see("record", None, Some(id), &context);
    }

    fn on_follows_from(&self, _: &Id, cause: &Id, context: Context<'_, S>) {
        self.see("follows", None, Some(cause), &context);
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        self.see("enter", None, Some(id), &context);
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        self.see("exit", None, Some(id), &context);
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        self.see("close", None, Some(&id), &context);
    }
}

struct Visitor {
    step: StepId,
    formats: bool,
}

impl Visit for Visitor {
    /// The only number is `n`, or the line of a `log` record.
    fn record_u64(&mut self, _: &Field, number: u64) {
        self.step = StepId(number);
    }

    fn record_debug(&mut self, _: &Field, value: &dyn Debug) {
        if self.formats {
            drop(format!("{value:?}"));
        }
    }
}
