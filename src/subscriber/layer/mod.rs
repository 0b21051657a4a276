//! The recorder as one `Layer` among others.
//!
//! The other layers must receive the same spans and events with this layer as without it. `tracing-subscriber` does not
//! guarantee that: layers share one level hint and one interest for each callsite ([`placement`]), and per-layer
//! filters share thread-local state ([`filter_state`]).

mod deep_close;
mod filter_state;
mod open_spans;
mod placement;

use std::any::TypeId;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Dispatch, Event, Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Filter, Identity, Layer};
use tracing_subscriber::registry::LookupSpan;

use self::filter_state::Layers;
use self::open_spans::OpenSpans;
use self::placement::{Placement, Root, Stack};
use super::log::{self, Query};
use super::slots::Handle;
use super::{events, interest, rebuild, spans};
use crate::capture::installed_filter;

/// A `tracing-subscriber` layer that writes the same records as [`subscriber`](crate::subscriber()).
///
/// The layer applies the recorder's filter to itself alone, so other layers receive what they receive without it. Add
/// it last, and give the other layers their filters with `with_filter`: a filter that is added as a layer applies to
/// the recorder too.
///
/// `Span::current` sees every span that any layer enables, so in this example it may return a `debug` span that the
/// console does not see. Fields are recorded as they are, unless `AFTERTRACE_REDACT` names them.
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
    rebuild::follow_filter();
    RecordingLayer {
        root: Root::of::<S>(),
        stack: Stack::default(),
        interest: Filtered::new(Identity::new(), RecorderInterest),
        has_filter_id: false,
        has_outer_filter: false,
        is_passive: AtomicBool::new(false),
        open: OpenSpans::new(),
    }
}

struct RecordingLayer<S> {
    root: Root,
    stack: Stack,
    /// Only a `Filtered` can add an interest to those of the per-layer filters. It gets no spans or events, because it
    /// would look each span up in the `Registry` at every step, which costs more than the record.
    interest: Filtered<Identity, RecorderInterest, S>,
    /// Whether `interest` is registered with the `Registry`. It is not in a layer that `reload` has swapped in.
    has_filter_id: bool,
    /// Whether the program has called `with_filter` on this layer. The layer is not told what that filter rejects.
    has_outer_filter: bool,
    /// True until the first recording starts, in a placement where the layer can leave all decisions to other layers.
    /// It never turns true again, since threads may still hold filter state from callsites that the recorder enabled.
    is_passive: AtomicBool,
    open: OpenSpans,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> RecordingLayer<S> {
    /// An explicit parent that is not recorded is replaced by its nearest recorded ancestor.
    #[inline(never)]
    fn explicit_parent(&self, explicit: Option<&Id>, context: &Context<'_, S>) -> Option<Handle> {
        let nearest = || context.span_scope(explicit?)?.find_map(|span| self.open.get(&span.id()));
        self.open.get(explicit?).or_else(nearest)
    }

    #[inline]
    fn record(&self, event: &Event<'_>, context: &Context<'_, S>) {
        events::record(event, &|| self.explicit_parent(event.parent(), context));
    }

    #[inline]
    fn layers<'a>(&'a self, context: &'a Context<'_, S>) -> Layers<'a> {
        Layers { stack: &self.stack, below: context }
    }

    /// Whether other layers may have per-layer filters whose state this layer can disturb.
    #[inline]
    fn repairs_filter_state(&self) -> bool {
        self.root != Root::Fmt && !self.is_passive.load(Relaxed)
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for RecordingLayer<S> {
    fn on_layer(&mut self, subscriber: &mut S) {
        if self.root == Root::Registry {
            self.interest.on_layer(subscriber);
            self.has_filter_id = true;
        }
    }

    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        let placement = Placement::of(self, self.root, dispatch);
        if self.stack.set(dispatch, placement) {
            self.is_passive.store(placement != Placement::Unknown && installed_filter().is_none(), Relaxed);
        }
    }

    fn with_filter<F: Filter<S>>(self, filter: F) -> Filtered<Self, F, S> {
        Filtered::new(RecordingLayer { has_outer_filter: true, ..self }, filter)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.stack.placement().level_hint(self.root, interest::level_hint())
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        // Each rebuild of `tracing`'s cache comes here. It need not ask for the hint: a `Vec` stops at a layer without.
        if installed_filter().is_some() {
            self.is_passive.store(false, Relaxed);
        }
        if self.repairs_filter_state() {
            filter_state::register(metadata);
            if self.has_filter_id {
                self.interest.register_callsite(metadata);
            }
        }
        self.stack.placement().interest(self.root, metadata)
    }

    /// A `false` would disable the span or event for every layer, so the recorder's filter is applied later.
    fn enabled(&self, metadata: &Metadata<'_>, context: Context<'_, S>) -> bool {
        if log::is_query(metadata) && log::on_query(metadata) == Query::Probe {
            return false;
        }
        filter_state::on_enabled(metadata, self.repairs_filter_state(), self.layers(&context))
    }

    fn event_enabled(&self, event: &Event<'_>, context: Context<'_, S>) -> bool {
        if filter_state::is_rehearsal(event) {
            return false;
        }
        if filter_state::is_formatting() {
            // Without the recorder, the `Debug` or `Display` call that emits this event would not have been made.
            self.record(event, &context);
            return false;
        }
        !self.repairs_filter_state() || filter_state::before_event(event, self.layers(&context), self.has_outer_filter)
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let was_waiting = filter_state::on_delivered(event.metadata());
        let is_disturbed = filter_state::formatting(|| self.record(event, &context));
        filter_state::after_event(event, was_waiting, is_disturbed, self.layers(&context));
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        deep_close::on_new_span();
        let metadata = attributes.metadata();
        filter_state::on_delivered(metadata);
        let parent = || self.explicit_parent(attributes.parent(), &context);
        let is_disturbed = filter_state::formatting(|| self.open.begin(id, attributes, &parent));
        filter_state::after_new_span(metadata, is_disturbed, self.layers(&context));
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if self.open.get(id).is_some_and(|span| filter_state::formatting(|| spans::update(span, values))) {
            filter_state::restore_waiting(self.layers(&context));
        }
    }

    fn on_follows_from(&self, id: &Id, cause: &Id, _: Context<'_, S>) {
        spans::follows(self.open.get(id), self.open.get(cause));
    }

    fn on_enter(&self, id: &Id, _: Context<'_, S>) {
        self.open.enter(id);
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        self.open.exit(id);
        filter_state::restore_waiting(self.layers(&context));
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        self.open.close(&id);
        filter_state::restore_waiting(self.layers(&context));
        if deep_close::count_close() {
            deep_close::close_parent_in_loop(&id, &context, &self.stack);
        }
    }

    /// `tracing-subscriber` asks by downcasting whether a layer has a per-layer filter, and so does [`Stack`] whether
    /// the layer is behind a lock.
    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        if id == TypeId::of::<Stack>() {
            return Some(std::ptr::from_ref(&self.stack).cast());
        }
        // SAFETY: the pointer is into `self`, as the caller expects.
        unsafe { self.interest.downcast_raw(id) }.filter(|_| self.root == Root::Registry)
    }
}

struct RecorderInterest;

impl<S> Filter<S> for RecorderInterest {
    fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        interest::wants(metadata)
    }

    /// Never `always`, which would let `tracing` skip `enabled`. Only that call overwrites the filter state that an
    /// earlier `enabled!` has left behind. Combined with this answer, another layer's `always` becomes `sometimes` too.
    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        if interest::of(metadata).is_never() { Interest::never() } else { Interest::sometimes() }
    }
}
