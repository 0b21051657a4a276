//! Finds the recorder's span for an id of the `Registry`, without a lookup in the `Registry`.

use std::num::NonZeroU64;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tracing_core::span::{Attributes, Id};

use crate::capture::outlined;
use crate::subscriber::slots::Handle;
use crate::subscriber::spans;
use crate::subscriber::trie::{Node, Trie};

/// The handles of recorded spans, by their ids in the registry.
///
/// The values need no memory ordering: the program can pass an id to another thread only after the id was added.
pub(super) struct OpenSpans(Trie<AtomicU64>);

impl OpenSpans {
    pub(super) fn new() -> OpenSpans {
        OpenSpans(Trie::new())
    }

    #[inline]
    pub(super) fn begin(&self, id: &Id, attributes: &Attributes<'_>, explicit_parent: &dyn Fn() -> Option<Handle>) {
        let open = self;
        outlined!(|open: &OpenSpans,
                   id: &Id,
                   attributes: &Attributes<'_>,
                   explicit_parent: &dyn Fn() -> Option<Handle>|
         -> () {
            open.begin_inline(id, attributes, explicit_parent);
        });
    }

    #[inline(always)]
    fn begin_inline(&self, id: &Id, attributes: &Attributes<'_>, explicit_parent: &dyn Fn() -> Option<Handle>) {
        let span = spans::begin(
            attributes,
            #[inline(always)]
            || spans::parent(attributes.is_contextual(), explicit_parent),
        );
        // The registry keeps parents open.
        let Some(handle) = span.and_then(|span| spans::open(attributes, span, None)) else { return };
        if let Some(node) = self.0.insert(id.into_u64()) {
            node.value.store(handle.0.get(), Relaxed);
        }
    }

    #[inline]
    pub(super) fn get(&self, id: &Id) -> Option<Handle> {
        handle_in(self.0.find(id.into_u64())?)
    }

    #[inline]
    pub(super) fn enter(&self, id: &Id) {
        if let Some(span) = self.get(id) {
            spans::enter(span);
        }
    }

    #[inline]
    pub(super) fn exit(&self, id: &Id) {
        if let Some(span) = self.get(id) {
            spans::exit(span);
        }
    }

    #[inline]
    pub(super) fn close(&self, id: &Id) {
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
