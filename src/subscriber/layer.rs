//! The recorder as one `Layer` among others.

use std::any::TypeId;
use std::num::NonZeroU64;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Filter, Identity, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::slots::Handle;
use super::trie::{Node, Trie};
use super::{events, interest, spans};
use crate::capture::Parent;

/// A `tracing-subscriber` layer that writes the same records as [`subscriber`](crate::subscriber()).
///
/// It carries the recorder's filter as a per-layer filter, so it hides nothing from other layers. Give those layers
/// their own filters with `with_filter`: a filter that is added as a layer applies to the recorder too.
///
/// `Span::current` sees every span that any layer enables, so in this example it may return a `debug` span that the
/// console does not see. Fields are recorded as they are, secrets included.
///
/// ```no_run
/// use tracing_subscriber::{filter::LevelFilter, fmt, prelude::*};
///
/// aftertrace::Builder::new().filter("debug").init();
/// tracing_subscriber::registry()
///     .with(fmt::layer().with_filter(LevelFilter::INFO))
///     .with(aftertrace::layer())
///     .init();
/// ```
pub fn layer<S>() -> impl Layer<S> + Send + Sync
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    interest::follow_filter();
    RecordingLayer { gate: Filtered::new(Identity::new(), RecordersFilter), open: OpenSpans(Trie::new()) }
}

/// Only `Filtered` can take part in per-layer filtering, but it looks each span up in the registry at every step, which
/// costs more than the record. So `gate` wraps a layer that does nothing, and gets only the calls that
/// update its filter state.
struct RecordingLayer<S> {
    gate: Filtered<Identity, RecordersFilter, S>,
    open: OpenSpans,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> RecordingLayer<S> {
    /// An explicit parent that is not recorded is replaced by its nearest recorded ancestor.
    #[inline]
    fn parent(&self, contextual: bool, explicit: Option<&Id>, context: &Context<'_, S>) -> Parent {
        spans::parent(contextual, || {
            let nearest = || context.span_scope(explicit?)?.find_map(|span| self.open.get(&span.id()));
            self.open.get(explicit?).or_else(nearest)
        })
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for RecordingLayer<S> {
    fn on_layer(&mut self, subscriber: &mut S) {
        self.gate.on_layer(subscriber);
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        self.gate.register_callsite(metadata)
    }

    fn enabled(&self, metadata: &Metadata<'_>, context: Context<'_, S>) -> bool {
        self.gate.enabled(metadata, context)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.gate.max_level_hint()
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        self.gate.on_new_span(attributes, id, context.clone());
        self.open.begin(id, attributes, &|| self.parent(attributes.is_contextual(), attributes.parent(), &context));
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, _: Context<'_, S>) {
        self.open.get(id).inspect(|&span| spans::update(span, values));
    }

    fn on_follows_from(&self, id: &Id, cause: &Id, _: Context<'_, S>) {
        spans::follows(self.open.get(id), self.open.get(cause));
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        self.gate.on_event(event, context.clone());
        events::record(event, || self.parent(event.is_contextual(), event.parent(), &context));
    }

    fn on_enter(&self, id: &Id, _: Context<'_, S>) {
        self.open.enter(id);
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        self.open.exit(id);
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        self.open.close(&id);
    }

    /// This is how `tracing-subscriber` learns that a layer has a filter of its own.
    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the gate gives pointers into itself, which lives as long as `self`.
        unsafe { self.gate.downcast_raw(id) }
    }
}

/// The handles of recorded spans, by their ids in the registry. Nothing here is generic, so it is compiled once.
///
/// The values need no memory ordering: the program can pass an id to another thread only after the id was added.
struct OpenSpans(Trie<AtomicU64>);

impl OpenSpans {
    fn begin(&self, id: &Id, attributes: &Attributes<'_>, parent: &dyn Fn() -> Parent) {
        // The registry keeps parents open.
        let handle = spans::begin(attributes, parent).and_then(|span| spans::open(attributes, span, None));
        if let Some((handle, node)) = handle.and_then(|handle| Some((handle, self.0.insert(id.into_u64())?))) {
            node.value.store(handle.0.get(), Relaxed);
        }
    }

    #[inline]
    fn get(&self, id: &Id) -> Option<Handle> {
        handle_in(self.0.find(id.into_u64())?)
    }

    fn enter(&self, id: &Id) {
        if let Some(span) = self.get(id) {
            spans::enter(span);
        }
    }

    fn exit(&self, id: &Id) {
        if let Some(span) = self.get(id) {
            spans::exit(span);
        }
    }

    fn close(&self, id: &Id) {
        if let Some(node) = self.0.find(id.into_u64()) {
            handle_in(node).map(spans::release);
            node.remove();
        }
    }
}

#[inline]
fn handle_in(node: &Node<AtomicU64>) -> Option<Handle> {
    NonZeroU64::new(node.value.load(Relaxed)).map(Handle)
}

struct RecordersFilter;

impl<S> Filter<S> for RecordersFilter {
    fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        interest::wants(metadata)
    }

    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        interest::of(metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        interest::level_hint().or(Some(LevelFilter::OFF))
    }
}
