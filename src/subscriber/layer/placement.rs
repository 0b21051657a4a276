//! Where the layer is in its stack of layers, and which level hint and interest are harmless there.
//!
//! `tracing-subscriber` combines the answers of layers by rules that depend on how they were composed. On a `Registry`,
//! `a.and_then(b)` takes `b`'s hint alone. Under `reload`, a hint counts as a global filter's. A `Vec` takes its
//! highest interest, even over a global filter's `never`. So the layer gives its exact level only in placements that it
//! recognises, and otherwise gives answers that restrict nothing.

use std::any::type_name;
use std::ptr;

use once_cell::race::OnceBox;
use tracing_core::dispatcher::{self, WeakDispatch};
use tracing_core::subscriber::NoSubscriber;
use tracing_core::{Dispatch, Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Identity, Layer, Layered};

/// The subscriber under all layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Root {
    /// It supports per-layer filters.
    Registry,
    /// The subscriber that `fmt()` builds, which panics when it is given a per-layer filter.
    Fmt,
    /// Any other subscriber. It may or may not support per-layer filters.
    Other,
}

impl Root {
    /// Reads the root from the name of the type, because the only other way to learn whether a subscriber supports
    /// per-layer filters is to see it panic. A name that is not understood gives `Other`, which is safe with any root.
    pub(super) fn of<S>() -> Root {
        let layered = type_name::<Layered<Identity, Registry>>().split_inclusive('<').next().unwrap_or_default();
        let inner = |name: &&'static str| name.strip_prefix(layered)?.strip_suffix('>').and_then(last_argument);
        match std::iter::successors(Some(type_name::<S>()), inner).last().unwrap_or_default() {
            root if root == type_name::<Registry>() => Root::Registry,
            root if root.starts_with("tracing_subscriber::fmt::") => Root::Fmt,
            _ => Root::Other,
        }
    }
}

/// The last of a list of generic arguments, such as `C<D, E>` in `A<B>, C<D, E>`.
fn last_argument(list: &str) -> Option<&str> {
    let mut depth = 0;
    let (comma, _) = list.char_indices().rfind(|&(at, character)| {
        match character {
            '>' if list[..at].ends_with('-') => {}
            '>' | ')' | ']' => depth += 1,
            '<' | '(' | '[' => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0
    })?;
    Some(list[comma + 1..].trim_start())
}

/// How the layer was added to the subscriber under it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    /// By `with(layer)` or `with(Some(layer))`.
    Direct,
    /// As an element of a `Vec` of boxed layers that was passed to `with`.
    InVec,
    Unknown,
}

impl Placement {
    pub(super) fn of<L: Layer<S>, S: Subscriber>(layer: &L, root: Root, dispatch: &Dispatch) -> Placement {
        type Boxes<S> = Vec<Box<dyn Layer<S> + Send + Sync>>;
        let is_in = |layers: &Boxes<S>| {
            let (ours, others): (Vec<_>, Vec<_>) = layers.iter().partition(|&other| ptr::addr_eq(&**other, layer));
            // Beside a layer that is `None`, the `Vec` would pass this layer's hint off as a global filter's.
            !ours.is_empty() && others.iter().all(|other| other.max_level_hint() != Some(LevelFilter::OFF))
        };
        if root != Root::Other && (dispatch.is::<Layered<L, S>>() || dispatch.is::<Layered<Option<L>, S>>()) {
            Placement::Direct
        } else if root == Root::Registry
            && dispatch.is::<Layered<Boxes<S>, S>>()
            && dispatch.downcast_ref().is_some_and(is_in)
        {
            Placement::InVec
        } else {
            Placement::Unknown
        }
    }

    /// The layer's hint. `level` is the recorder's most verbose level, or `None` while nothing records.
    pub(super) fn level_hint(self, root: Root, level: Option<LevelFilter>) -> Option<LevelFilter> {
        match (root, self) {
            // The filter of `fmt()` is global, so a more verbose hint would gain nothing.
            (Root::Fmt, _) => None,
            (_, Placement::Direct | Placement::InVec) => level.or(Some(LevelFilter::OFF)),
            (_, Placement::Unknown) => Some(LevelFilter::TRACE),
        }
    }

    /// What `Layer::register_callsite` returns. The recorder's own interest travels with those of per-layer filters.
    pub(super) fn interest(self, root: Root, metadata: &Metadata<'_>) -> Interest {
        match self {
            // This leaves the decision to the layers below. Spans must pass through `enabled`, where the layer can
            // disable those that are created while it formats a value.
            Placement::Direct if root == Root::Fmt && metadata.is_event() => Interest::always(),
            // This leaves the decision to the other elements.
            Placement::InVec => Interest::never(),
            Placement::Direct | Placement::Unknown => Interest::sometimes(),
        }
    }
}

/// The whole stack of layers that this layer is part of.
#[derive(Default)]
pub(super) struct Stack(OnceBox<Known>);

struct Known {
    dispatch: WeakDispatch,
    placement: Placement,
    is_reentrant: bool,
}

impl Stack {
    /// Returns false if the stack was already known.
    pub(super) fn set(&self, dispatch: &Dispatch, placement: Placement) -> bool {
        // A wrapper that keeps the layer behind a lock, as `reload` does, cannot let a downcast reach into it.
        let is_reentrant = dispatch.downcast_ref::<Stack>().is_some_and(|found| ptr::eq(found, self));
        self.0.set(Box::new(Known { dispatch: dispatch.downgrade(), placement, is_reentrant })).is_ok()
    }

    pub(super) fn placement(&self) -> Placement {
        self.0.get().map_or(Placement::Unknown, |known| known.placement)
    }

    /// Whether the layer may call its dispatcher from inside a callback. Under `reload` it may not: the callback holds
    /// a read lock, and taking that lock again deadlocks once a writer waits.
    #[inline]
    pub(super) fn is_reentrant(&self) -> bool {
        self.0.get().is_some_and(|known| known.is_reentrant)
    }

    pub(super) fn reentrant_dispatch(&self) -> Option<Dispatch> {
        self.0.get().filter(|known| known.is_reentrant)?.dispatch.upgrade()
    }

    /// A layer that `reload` has swapped in is never told its dispatcher, so it takes the thread's default.
    pub(super) fn dispatch(&self) -> Option<Dispatch> {
        let default = || dispatcher::get_default(|default| (!default.is::<NoSubscriber>()).then(|| default.clone()));
        self.0.get().and_then(|known| known.dispatch.upgrade()).or_else(default)
    }
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::filter::{FilterFn, Filtered};
    use tracing_subscriber::{fmt, reload};

    use super::*;

    #[test]
    fn the_root_is_found_under_any_layers() {
        type Console<S> = Filtered<fmt::Layer<S>, FilterFn, S>;
        type Two<S> = Layered<Console<Layered<Identity, S>>, Layered<Identity, S>>;
        type Reloading = fmt::Subscriber<(), (), reload::Layer<LevelFilter, Registry>>;
        assert_eq!([Root::of::<Registry>(), Root::of::<Two<Registry>>()], [Root::Registry; 2]);
        assert_eq!([Root::of::<fmt::Subscriber>(), Root::of::<Two<Reloading>>()], [Root::Fmt; 2]);
        assert_eq!([Root::of::<Box<Registry>>(), Root::of::<Two<Result<fn() -> u8, Registry>>>()], [Root::Other; 2]);
    }
}
