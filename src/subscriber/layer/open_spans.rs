//! Finds the recorder's span for an id of the `Registry`, without a lookup in the `Registry`.

use std::num::NonZeroU64;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tracing_core::span::{Attributes, Id};

use crate::capture::Parent;
use crate::subscriber::slots::Handle;
use crate::subscriber::spans;
use crate::subscriber::trie::{Node, Trie};

/// The handles of recorded spans, by their ids in the registry. Nothing here is generic, so it is compiled once.
///
/// The values need no memory ordering: the program can pass an id to another thread only after the id was added.
pub(super) struct OpenSpans(Trie<AtomicU64>);

impl OpenSpans {
    pub(super) fn new() -> OpenSpans {
        OpenSpans(Trie::new())
    }

    pub(super) fn begin(&self, id: &Id, attributes: &Attributes<'_>, parent: &dyn Fn() -> Parent) {
        // The registry keeps parents open.
        let handle = spans::begin(attributes, parent).and_then(|span| spans::open(attributes, span, None));
        if let Some((handle, node)) = handle.and_then(|handle| Some((handle, self.0.insert(id.into_u64())?))) {
            node.value.store(handle.0.get(), Relaxed);
        }
    }

    #[inline]
    pub(super) fn get(&self, id: &Id) -> Option<Handle> {
        handle_in(self.0.find(id.into_u64())?)
    }

    pub(super) fn enter(&self, id: &Id) {
        if let Some(span) = self.get(id) {
            spans::enter(span);
        }
    }

    pub(super) fn exit(&self, id: &Id) {
        if let Some(span) = self.get(id) {
            spans::exit(span);
        }
    }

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
