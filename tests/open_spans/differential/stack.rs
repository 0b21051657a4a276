//! Random stacks of layers and filters, with one place for the recorder's layer.

use std::sync::Arc;

use fastrand::Rng;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::filter::{EnvFilter, FilterExt, Targets, dynamic_filter_fn, filter_fn};
use tracing_subscriber::layer::{Context, Filter, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::reload;

use super::program::{LEVELS, Limits};
use super::spy::Spy;
use super::switch::AnySubscriber;

type AnyLayer<S> = Box<dyn Layer<S> + Send + Sync>;
type AnyFilter<S> = Box<dyn Filter<S> + Send + Sync>;

trait Base: Subscriber + for<'a> LookupSpan<'a> + Send + Sync + Sized {}

impl<S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync> Base for S {}

/// What is put in the recorder's place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occupant {
    Nothing,
    StandIn,
    Recorder,
}

/// `root.with(below).with(middle).with(above)`.
#[derive(Debug)]
pub struct Stack {
    root: Root,
    /// It holds the recorder's place.
    middle: Tree,
    above: Option<Tree>,
}

#[derive(Debug)]
enum Root {
    Registry {
        below: Option<Tree>,
    },
    /// The subscriber of `fmt()` with this `EnvFilter`. It supports no per-layer filters.
    Fmt(String),
}

#[derive(Debug)]
enum Tree {
    Recorder,
    Spy(Spy),
    None,
    Global(Rule),
    Filtered(Box<Tree>, Rule),
    AndThen(Box<Tree>, Box<Tree>),
    Vec(Vec<Tree>),
    Some(Box<Tree>),
    Boxed(Box<Tree>),
    Reload(Box<Tree>),
}

/// A filter. Every one takes errors.
#[derive(Debug)]
enum Rule {
    Level(Level),
    Targets(String),
    Env(String),
    /// A function of the metadata, with no level hint.
    Function(Level),
    /// Takes this level, and everything inside a kept span.
    Dynamic(Level),
    And(Box<Rule>, Box<Rule>),
    Or(Box<Rule>, Box<Rule>),
    Not(Box<Rule>),
    Optional(Option<Box<Rule>>),
    Reload(Box<Rule>),
}

impl Stack {
    pub fn generate(random: &mut Rng) -> Stack {
        let is_fmt = random.u8(..8) == 0;
        let mut generator = Generator { random, per_layer_filters: !is_fmt, spies: 0, is_above_recorder: false };
        let root = match is_fmt {
            true => Root::Fmt(generator.directives(true)),
            false => Root::Registry { below: (generator.random.u8(..3) > 0).then(|| generator.tree(2)) },
        };
        let middle = generator.around_recorder(2);
        let mut above = (generator.spies == 0 || generator.random.u8(..3) == 0).then(|| generator.tree(1));
        // The recorder cannot repair what one layer above it does to the next by formatting a value that traces.
        if let Some(Tree::Spy(Spy::Neighbour { formats, .. })) = above.as_mut().map(Tree::without_filter) {
            *formats = true;
        }
        Stack { root, middle, above }
    }

    pub fn limits(&self) -> Limits {
        let (is_fmt, below) = match &self.root {
            Root::Registry { below } => (false, below.as_ref()),
            Root::Fmt(_) => (true, None),
        };
        let mut trees = [below, Some(&self.middle), self.above.as_ref()].into_iter().flatten();
        let filters_recorder = |tree: &Tree| matches!(tree, Tree::Filtered(it, _) if matches!(**it, Tree::Recorder));
        let has_recorder = |tree: &Tree| tree.any(&|tree| matches!(tree, Tree::Recorder));
        let is_reloaded = self.middle.any(&|tree| matches!(tree, Tree::Reload(tree) if has_recorder(tree)));
        let is_last = self.above.is_none() && !self.middle.any(&|tree| matches!(tree, Tree::Spy(_) | Tree::Global(_)));
        Limits {
            reload_not_last: is_reloaded && !is_last,
            global_filter: is_fmt || trees.any(|tree| tree.any(&|tree| matches!(tree, Tree::Global(_)))),
            filtered_recorder: self.middle.any(&filters_recorder),
            vec_on_fmt: is_fmt && self.middle.any(&|tree| matches!(tree, Tree::Vec(_))),
        }
    }

    /// Whether a global filter applies or not depending on what `tracing` caches, which any added layer can change.
    pub fn has_fragile_global_filter(&self) -> bool {
        let has_global = |tree: &Tree| tree.any(&|tree| matches!(tree, Tree::Global(_)));
        let chains_global = |tree: &Tree| tree.any(&|tree| matches!(tree, Tree::AndThen(..)) && has_global(tree));
        let chains_recorder = |tree: &Tree| chains_global(tree) && tree.any(&|tree| matches!(tree, Tree::Recorder));
        let is_in_vec = self.middle.any(&|tree| matches!(tree, Tree::Vec(trees) if trees.iter().any(chains_recorder)));
        // Directly on a `Registry`, `and_then` ignores the level of its first layer.
        let leaves_registry = matches!(self.root, Root::Registry { below: None })
            && self.middle.build::<tracing_subscriber::Registry>(Occupant::Nothing).is_none()
            && self.above.as_ref().is_some_and(chains_global);
        let is_vec_of_global = |tree: &Tree| matches!(tree, Tree::Vec(_)) && has_global(tree);
        let is_skipped_on_fmt =
            matches!(self.root, Root::Fmt(_)) && self.above.as_ref().is_some_and(|tree| tree.any(&is_vec_of_global));
        is_in_vec || leaves_registry || is_skipped_on_fmt
    }

    pub fn build(&self, occupant: Occupant) -> AnySubscriber {
        match &self.root {
            Root::Registry { below: None } => self.add_middle(tracing_subscriber::registry(), occupant),
            Root::Registry { below: Some(below) } => {
                self.add_middle(tracing_subscriber::registry().with(below.build(occupant).unwrap()), occupant)
            }
            Root::Fmt(filter) => {
                let console = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::sink);
                // The console's formatting would add to what the program's `Debug` impls emit.
                let fields = tracing_subscriber::fmt::format::debug_fn(|_, _, _| Ok(()));
                self.add_middle(console.fmt_fields(fields).finish(), occupant)
            }
        }
    }

    /// The recorder recognises some placements by their types, so those are not boxed.
    fn add_middle<S: Base>(&self, base: S, occupant: Occupant) -> AnySubscriber {
        match (&self.middle, self.middle.build(occupant)) {
            (_, None) => self.add_above(base),
            (Tree::Recorder, _) if occupant == Occupant::Recorder => self.add_above(base.with(aftertrace::layer())),
            (Tree::Vec(trees), _) => self.add_above(base.with(Tree::build_all(trees, occupant))),
            (_, Some(layer)) => self.add_above(base.with(layer)),
        }
    }

    fn add_above<S: Base>(&self, base: S) -> AnySubscriber {
        match &self.above {
            Some(above) => Arc::new(base.with(above.build(Occupant::Nothing).unwrap())),
            None => Arc::new(base),
        }
    }
}

impl Tree {
    /// Returns `None` if the tree holds nothing but the recorder's empty place.
    fn build<S: Base>(&self, occupant: Occupant) -> Option<AnyLayer<S>> {
        Some(match self {
            Tree::Recorder => match occupant {
                Occupant::Nothing => return None,
                Occupant::StandIn => Spy::StandIn.boxed(),
                Occupant::Recorder => aftertrace::layer().boxed(),
            },
            Tree::Spy(spy) => spy.boxed(),
            Tree::None => None::<AnyLayer<S>>.boxed(),
            Tree::Global(rule) => rule.as_layer(),
            Tree::Filtered(tree, rule) if matches!(**tree, Tree::Recorder) && occupant == Occupant::Recorder => {
                aftertrace::layer().with_filter(rule.as_filter()).boxed()
            }
            Tree::Filtered(tree, rule) => tree.build(occupant)?.with_filter(rule.as_filter()).boxed(),
            Tree::AndThen(first, second) => match (first.build(occupant), second.build(occupant)) {
                (Some(first), Some(second)) => first.and_then(second).boxed(),
                (first, second) => first.or(second)?,
            },
            Tree::Vec(trees) => Some(Tree::build_all(trees, occupant)).filter(|layers| !layers.is_empty())?.boxed(),
            Tree::Some(tree) => Some(tree.build(occupant)?).boxed(),
            Tree::Boxed(tree) => tree.build(occupant)?,
            Tree::Reload(tree) => reload::Layer::new(tree.build(occupant)?).0.boxed(),
        })
    }

    fn build_all<S: Base>(trees: &[Tree], occupant: Occupant) -> Vec<AnyLayer<S>> {
        trees.iter().filter_map(|tree| tree.build(occupant)).collect()
    }

    fn any(&self, test: &dyn Fn(&Tree) -> bool) -> bool {
        test(self)
            || match self {
                Tree::Recorder | Tree::Spy(_) | Tree::None | Tree::Global(_) => false,
                Tree::Filtered(tree, _) | Tree::Some(tree) | Tree::Boxed(tree) | Tree::Reload(tree) => tree.any(test),
                Tree::AndThen(first, second) => first.any(test) || second.any(test),
                Tree::Vec(trees) => trees.iter().any(|tree| tree.any(test)),
            }
    }

    fn without_filter(&mut self) -> &mut Tree {
        if let Tree::Filtered(tree, _) = self { tree } else { self }
    }
}

impl Rule {
    fn as_filter<S: Base>(&self) -> AnyFilter<S> {
        match self {
            &Rule::Level(level) => Box::new(LevelFilter::from(level)),
            Rule::Targets(text) => Box::new(text.parse::<Targets>().unwrap()),
            Rule::Env(text) => Box::new(EnvFilter::new(text)),
            &Rule::Function(level) => Box::new(filter_fn(up_to(level))),
            &Rule::Dynamic(level) => Box::new(dynamic_filter_fn(up_to_or_in_kept(level))),
            Rule::And(first, second) => Box::new(first.as_filter().and(second.as_filter())),
            Rule::Or(first, second) => Box::new(first.as_filter().or(second.as_filter())),
            Rule::Not(rule) => Box::new(rule.as_filter().not().or(LevelFilter::ERROR)),
            Rule::Optional(rule) => Box::new(rule.as_ref().map(|rule| rule.as_filter())),
            Rule::Reload(rule) => Box::new(reload::Layer::new(rule.as_filter()).0),
        }
    }

    fn as_layer<S: Base>(&self) -> AnyLayer<S> {
        match self {
            &Rule::Level(level) => Box::new(LevelFilter::from(level)),
            Rule::Targets(text) => Box::new(text.parse::<Targets>().unwrap()),
            Rule::Env(text) => Box::new(EnvFilter::new(text)),
            &Rule::Function(level) => Box::new(filter_fn(up_to(level))),
            &Rule::Dynamic(level) => Box::new(dynamic_filter_fn(up_to_or_in_kept(level))),
            combinator => unreachable!("{combinator:?} is not a layer"),
        }
    }
}

fn up_to(level: Level) -> impl Fn(&Metadata<'_>) -> bool {
    move |metadata| *metadata.level() <= level
}

fn up_to_or_in_kept<S: Base>(level: Level) -> impl Fn(&Metadata<'_>, &Context<'_, S>) -> bool {
    move |metadata, context| {
        let in_kept = || context.lookup_current().is_some_and(|span| span.scope().any(|span| span.name() == "kept"));
        *metadata.level() <= level || in_kept()
    }
}

struct Generator<'a> {
    random: &'a mut Rng,
    per_layer_filters: bool,
    spies: usize,
    is_above_recorder: bool,
}

/// Trees are generated in the order in which they receive an event.
impl Generator<'_> {
    fn tree(&mut self, depth: u32) -> Tree {
        let inner = |generator: &mut Self| Box::new(generator.tree(depth - 1));
        match self.random.u8(..if depth == 0 { 10 } else { 20 }) {
            0..6 if self.per_layer_filters => Tree::Filtered(Box::new(self.spy()), self.rule(1)),
            0..7 => self.spy(),
            7 => Tree::None,
            8..10 => Tree::Global(self.rule(0)),
            10..12 if self.per_layer_filters => Tree::Filtered(inner(self), self.rule(1)),
            10..15 => Tree::AndThen(inner(self), inner(self)),
            15..18 => Tree::Vec((0..self.random.u8(1..4)).map(|_| *inner(self)).collect()),
            18 => Tree::Some(inner(self)),
            _ => Tree::Reload(inner(self)),
        }
    }

    fn around_recorder(&mut self, depth: u32) -> Tree {
        let inner = |generator: &mut Self| Box::new(generator.around_recorder(depth - 1));
        match self.random.u8(..if depth == 0 { 6 } else { 16 }) {
            choice @ 0..6 => {
                self.is_above_recorder = true;
                let is_filtered = choice == 0 && self.per_layer_filters;
                if is_filtered { Tree::Filtered(Box::new(Tree::Recorder), self.rule(1)) } else { Tree::Recorder }
            }
            6..8 => Tree::AndThen(Box::new(self.tree(1)), inner(self)),
            8..10 => Tree::AndThen(inner(self), Box::new(self.tree(1))),
            10..13 => {
                let mut trees: Vec<_> = (0..self.random.u8(..3)).map(|_| self.tree(0)).collect();
                trees.push(*inner(self));
                trees.extend((0..self.random.u8(..2)).map(|_| self.tree(0)));
                Tree::Vec(trees)
            }
            13 => Tree::Some(inner(self)),
            14 => Tree::Boxed(inner(self)),
            _ => Tree::Reload(inner(self)),
        }
    }

    fn spy(&mut self) -> Tree {
        self.spies += 1;
        Tree::Spy(Spy::Neighbour { number: self.spies, formats: !self.is_above_recorder && self.random.bool() })
    }

    fn rule(&mut self, depth: u32) -> Rule {
        let inner = |generator: &mut Self| Box::new(generator.rule(depth - 1));
        match self.random.u8(..if depth == 0 { 10 } else { 15 }) {
            0..4 => Rule::Level(self.level()),
            4..6 => Rule::Targets(self.directives(false)),
            6..8 => Rule::Env(self.directives(true)),
            8 => Rule::Function(self.level()),
            9 => Rule::Dynamic(self.level()),
            10 => Rule::And(inner(self), inner(self)),
            11 => Rule::Or(inner(self), inner(self)),
            12 => Rule::Not(inner(self)),
            13 => Rule::Optional((self.random.u8(..4) > 0).then(|| inner(self))),
            _ => Rule::Reload(inner(self)),
        }
    }

    fn directives(&mut self, may_name_spans: bool) -> String {
        let span =
            if may_name_spans && self.random.bool() { format!(",[kept]={}", self.level()) } else { String::new() };
        format!("{},lib={}{span}", self.level(), self.level())
    }

    fn level(&mut self) -> Level {
        LEVELS[self.random.usize(..LEVELS.len())]
    }
}
