//! Random programs of spans, events, `enabled!` and `log` calls, also inside field expressions and `Debug` impls.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Debug};

use fastrand::Rng;
use tracing::{Level, Span};
use tracing_log::AsLog;

use super::spy;
pub use super::spy::StepId;

pub const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];

/// Properties of the stack, under which the docs promise less.
#[derive(Clone, Copy)]
pub struct Limits {
    /// A global filter's refusal clears the verdicts of per-layer filters.
    pub global_filter: bool,
    /// The recorder's layer is not told of what a filter on it rejects.
    pub filtered_recorder: bool,
    /// The recorder's layer cannot disable a span that a `Debug` impl creates.
    pub vec_on_fmt: bool,
    /// Under `reload`, the recorder's layer restores the verdicts of the layers below it only, and there are others.
    pub reload_not_last: bool,
}

#[derive(Clone, Copy)]
pub struct Site {
    pub level: Level,
    pub target: &'static str,
    pub is_in_debug: bool,
}

pub struct Program {
    steps: Vec<Step>,
    /// Indexed by step.
    sites: Vec<Site>,
}

struct Step {
    id: StepId,
    site: Site,
    action: Action,
    /// What the step's field expressions do.
    in_fields: Vec<Step>,
    /// What the `Debug` impl of the step's value does.
    in_debug: Vec<Step>,
    /// What is done inside the span.
    body: Vec<Step>,
}

/// Kept spans outlive their step, and are used out of order. They are errors, which every generated filter takes: a
/// span that only the recorder enables does change the span tree when it is used in these ways.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Event,
    Span,
    Log,
    Enabled,
    LogEnabled,
    Keep,
    KeepChildOfKept,
    EventInKept,
    EnterKept,
    RecordInKept,
    FollowKept,
    DropKept,
}

impl Program {
    pub fn generate(random: &mut Rng, limits: Limits) -> Program {
        let mut generator = Generator { random, limits, sites: Vec::new() };
        let steps = (0..10).map(|_| generator.step(0, false, false)).collect();
        Program { steps, sites: generator.sites }
    }

    pub fn site(&self, step: StepId) -> Site {
        self.sites[step.0 as usize]
    }

    /// With `unnest`, field expressions run before their span or event, and `Debug` impls after it. No call of
    /// `tracing` is then inside another, so `tracing-subscriber` cannot confuse their filter state.
    pub fn run(&self, unnest: bool) {
        let run = Run { unnest, kept: RefCell::default() };
        run.steps(&self.steps);
    }
}

struct Generator<'a> {
    random: &'a mut Rng,
    limits: Limits,
    sites: Vec<Site>,
}

impl Generator<'_> {
    fn step(&mut self, depth: u32, is_nested: bool, is_in_debug: bool) -> Step {
        use Action::*;
        let plain = [Event, Event, Event, Span, Span, Log, Enabled, LogEnabled];
        let kept = [Keep, Keep, KeepChildOfKept, EventInKept, EnterKept, EnterKept, RecordInKept, FollowKept, DropKept];
        let actions = if is_nested || self.random.u8(..4) > 0 { &plain[..] } else { &kept };
        let action = actions[self.random.usize(..actions.len())];
        let action = if action == Span && is_in_debug && self.limits.vec_on_fmt { Event } else { action };
        let level = if plain.contains(&action) { LEVELS[self.random.usize(..LEVELS.len())] } else { Level::ERROR };
        let target = if plain.contains(&action) && self.random.bool() { "lib" } else { "app" };
        let mut step = self.leaf(action, Site { level, target, is_in_debug });
        if depth >= 2 {
            return step;
        }
        let may_nest = !self.limits.filtered_recorder && !self.limits.reload_not_last;
        if (action == Event && !self.limits.reload_not_last || action == Span && may_nest) && self.random.u8(..3) == 0 {
            step.in_fields = self.nested(depth, is_in_debug, action == Span || is_nested || !may_nest);
        }
        if matches!(action, Event | Span | Log | RecordInKept) && may_nest && self.random.u8(..4) == 0 {
            step.in_debug = self.nested(depth, true, true);
        }
        if matches!(action, Span | EnterKept) {
            step.body = (0..self.random.u8(..4)).map(|_| self.step(depth + 1, is_nested, is_in_debug)).collect();
        }
        step
    }

    /// The layer cannot act after a call of `enabled` that no span or event follows. With `must_deliver`, steps that
    /// may end so are followed by an error.
    fn nested(&mut self, depth: u32, is_in_debug: bool, must_deliver: bool) -> Vec<Step> {
        let mut steps: Vec<_> = (0..self.random.u8(1..3)).map(|_| self.step(depth + 1, true, is_in_debug)).collect();
        if must_deliver && (self.limits.global_filter || steps.iter().any(Step::only_asks)) {
            steps.push(self.leaf(Action::Event, Site { level: Level::ERROR, target: "app", is_in_debug }));
        }
        steps
    }

    fn leaf(&mut self, action: Action, site: Site) -> Step {
        let id = StepId(self.sites.len() as u64);
        self.sites.push(site);
        Step { id, site, action, in_fields: Vec::new(), in_debug: Vec::new(), body: Vec::new() }
    }
}

impl Step {
    fn only_asks(&self) -> bool {
        matches!(self.action, Action::Enabled | Action::LogEnabled) || self.body.iter().any(Step::only_asks)
    }
}

/// Expands `$call` once for each level and target, since those are constants of a callsite.
macro_rules! at_site {
    ($site:expr, $call:expr) => {
        at_site!($site, $call, ERROR WARN INFO DEBUG TRACE)
    };
    ($site:expr, $call:expr, $($level:ident)*) => {
        match ($site.level, $site.target) {
            $((Level::$level, target) => {
                const LEVEL: Level = Level::$level;
                if target == "app" {
                    const TARGET: &str = "app";
                    $call
                } else {
                    const TARGET: &str = "lib";
                    $call
                }
            })*
        }
    };
}

struct Run {
    unnest: bool,
    kept: RefCell<Vec<Span>>,
}

impl Run {
    fn steps(&self, steps: &[Step]) {
        steps.iter().for_each(|step| self.step(step));
    }

    fn step(&self, step: &Step) {
        let (Step { id, site, .. }, value) = (step, Value { run: self, step, postponed: Cell::new(0) });
        let evaluate = || spy::evaluating(*id, || self.steps(&step.in_fields));
        if self.unnest {
            evaluate();
        }
        let n = || {
            if !self.unnest {
                evaluate();
            }
            id.0
        };
        let kept = |offset: usize| {
            let kept = self.kept.borrow();
            (id.0 as usize + offset).checked_rem(kept.len()).map_or_else(Span::none, |at| kept[at].clone())
        };
        let keep = |span| self.kept.borrow_mut().push(span);
        let (mut span, later) = (Span::none(), tracing::field::Empty);
        match step.action {
            Action::Event => at_site!(site, tracing::event!(target: TARGET, LEVEL, n = n(), ?value)),
            Action::Span => span = at_site!(site, tracing::span!(target: TARGET, LEVEL, TARGET, n = n(), ?value)),
            Action::Enabled => _ = at_site!(site, tracing::enabled!(target: TARGET, LEVEL)),
            Action::LogEnabled => _ = log::log_enabled!(target: site.target, site.level.as_log()),
            Action::Log => {
                let mut record = log::Record::builder();
                record.level(site.level.as_log()).target(site.target).line(Some(id.0 as u32));
                log::logger().log(&record.args(format_args!("{value:?}")).build());
            }
            Action::Keep => keep(tracing::error_span!(target: "app", "kept", n = id.0, later)),
            Action::KeepChildOfKept => {
                keep(tracing::error_span!(target: "app", parent: &kept(0), "kept", n = id.0, later))
            }
            Action::EventInKept => tracing::error!(target: "app", parent: &kept(0), n = id.0),
            Action::EnterKept => span = kept(0),
            Action::RecordInKept => _ = kept(0).record("later", tracing::field::debug(&value)),
            Action::FollowKept => _ = kept(0).follows_from(kept(1).id()),
            Action::DropKept => drop(self.kept.take().into_iter().skip(1).map(keep).count()),
        }
        (0..value.postponed.get()).for_each(|_| self.steps(&step.in_debug));
        span.in_scope(|| self.steps(&step.body));
    }
}

struct Value<'a> {
    run: &'a Run,
    step: &'a Step,
    /// How often the value has been formatted in a run that does not nest.
    postponed: Cell<u32>,
}

impl Debug for Value<'_> {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.run.unnest {
            self.postponed.set(self.postponed.get() + 1);
        } else {
            self.run.steps(&self.step.in_debug);
        }
        Ok(())
    }
}

impl Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.fmt(f)
    }
}

impl Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?} {} {}", self.id.0, self.action, self.site.target, self.site.level)?;
        let parts = [("fields", &self.in_fields), ("debug", &self.in_debug), ("body", &self.body)];
        parts.iter().filter(|(_, steps)| !steps.is_empty()).try_for_each(|(name, steps)| write!(f, " {name}{steps:?}"))
    }
}
