//! The recorder as a whole `Subscriber`, with no `Registry` under it.

use tracing_core::span::{Attributes, Current, Id, Record};
use tracing_core::{Event, Interest, LevelFilter, Metadata, Subscriber};

use super::log::{self, Query};
use super::slots::Handle;
use super::{events, interest, rebuild, spans};
use crate::capture::{Parent, installed_filter, outlined};

/// While nothing records, spans up to this level still have ids, so that `Span::current` works as it will later.
const IDLE_LEVEL: LevelFilter = if cfg!(aftertrace_off) { LevelFilter::OFF } else { LevelFilter::INFO };
/// The id of a span that got no slot. It names slot 0, which is never used.
const NO_SPAN: u64 = 1 << 32;

/// A `tracing` subscriber that records spans and events, and does nothing else. It costs less than the layer.
/// Nothing is recorded until the program calls [`init`](crate::init).
///
/// The recorder's filter decides what is enabled. Fields are recorded as they are, unless `AFTERTRACE_REDACT` names them.
/// To keep a console or an exporter as well, use `layer` instead.
///
/// ```no_run
/// aftertrace::init();
/// tracing::subscriber::set_global_default(aftertrace::subscriber())?;
/// tracing::info_span!("request", id = 7).in_scope(|| tracing::info!("started"));
/// # Ok::<(), tracing::subscriber::SetGlobalDefaultError>(())
/// ```
pub fn subscriber() -> impl Subscriber + Send + Sync + std::fmt::Debug {
    rebuild::follow_filter();
    Standalone
}

#[derive(Debug)]
struct Standalone;

impl Subscriber for Standalone {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if is_kept_while_idle(metadata) { Interest::always() } else { interest::of(metadata) }
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        if log::is_query(metadata) {
            return log::on_query(metadata) == Query::Wanted;
        }
        is_kept_while_idle(metadata) || interest::wants(metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        interest::level_hint().or(Some(IDLE_LEVEL))
    }

    #[inline]
    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        outlined!(|attributes: &Attributes<'_>| -> Id { new_span(attributes) })
    }

    fn record(&self, span: &Id, values: &Record<'_>) {
        spans::update(handle(span), values);
    }

    fn record_follows_from(&self, span: &Id, cause: &Id) {
        spans::follows(Some(handle(span)), Some(handle(cause)));
    }

    #[inline]
    fn event(&self, event: &Event<'_>) {
        events::record(event, &|| event.parent().map(handle));
    }

    #[inline]
    fn enter(&self, span: &Id) {
        spans::enter(handle(span));
    }

    #[inline]
    fn exit(&self, span: &Id) {
        spans::exit(handle(span));
    }

    fn clone_span(&self, span: &Id) -> Id {
        handle(span).retain();
        span.clone()
    }

    #[inline]
    fn try_close(&self, span: Id) -> bool {
        spans::release(handle(&span))
    }

    fn current_span(&self) -> Current {
        let current = spans::current().and_then(|handle| Some((handle, handle.slot()?.contents()?.metadata)));
        current.map_or_else(Current::none, |(handle, metadata)| Current::new(id(handle), metadata))
    }
}

#[inline(always)]
fn new_span(attributes: &Attributes<'_>) -> Id {
    let explicit = || attributes.parent().map(handle);
    let mut current = None;
    let span = spans::begin(
        attributes,
        #[inline(always)]
        || match attributes.is_contextual() {
            true => {
                current = Some(spans::current());
                Parent::Contextual
            }
            false => spans::parent(false, explicit),
        },
    );
    let parent = current.unwrap_or_else(|| if attributes.is_contextual() { spans::current() } else { explicit() });
    let opened = spans::open(attributes, span.unwrap_or_default(), parent.filter(|parent| parent.retain()));
    opened.map_or_else(|| Id::from_u64(NO_SPAN), id)
}

fn is_kept_while_idle(metadata: &Metadata<'_>) -> bool {
    installed_filter().is_none() && metadata.is_span() && *metadata.level() <= IDLE_LEVEL
}

#[inline]
fn handle(id: &Id) -> Handle {
    Handle(id.into_non_zero_u64())
}

#[inline]
fn id(handle: Handle) -> Id {
    Id::from_non_zero_u64(handle.0)
}
