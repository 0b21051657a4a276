//! Saying what type a range of addresses has.
#![forbid(unsafe_code)]

use super::layout::{Extent, Layout};
use crate::capture::memory::{Annotated, is_recording};
use crate::capture::self_tracing_guard::SelfTracingGuard;
use crate::capture::{SiteMap, shared};

static TYPES: SiteMap<{ 1 << 12 }> = SiteMap::new();

/// Says that `value`'s memory has its type until the guard is dropped, so that reports can name the fields that
/// accesses touch.
///
/// For a slice, an array, a `Vec` or a smart pointer, that memory is the contents. The guard borrows nothing: the value
/// can change meanwhile, and if it moves, the annotation stays behind.
///
/// ```
/// #[derive(aftertrace::Layout, Clone, Default)]
/// struct Particle {
///     position: [f32; 3],
///     mass: f32,
/// }
///
/// let mut particles = vec![Particle::default(); 100];
/// let _typed = aftertrace::memory::annotate(&particles);
/// particles[7].mass = 2.5;
/// ```
#[inline(always)]
pub fn annotate<T: Layout + ?Sized>(value: &T) -> Annotation {
    Annotation(if cfg!(aftertrace_off) { None } else { begin(value.extent()) })
}

#[inline(never)]
fn begin(extent: Extent) -> Option<Annotated> {
    // Nothing can touch an empty range, and its release could be taken for that of a neighbour at the same address.
    let shared = shared::get().filter(|_| is_recording() && extent.size != 0 && extent.count != 0)?;
    let site = TYPES.site(shared, extent.type_key(), || {
        let _guard = SelfTracingGuard::begin();
        extent.with_type(|meta| shared.register(&meta.entry()))
    });
    Annotated::begin(shared, site, extent.address as u64, extent.count as u64)
}

/// The guard that [`annotate`] gives. It can be dropped on any thread.
#[derive(Debug)]
#[must_use = "the annotation ends when this is dropped; bind it, as in `let _typed = ..`"]
pub struct Annotation(Option<Annotated>);

impl Drop for Annotation {
    #[inline(never)]
    fn drop(&mut self) {
        if let Some(annotated) = self.0.take() {
            annotated.release();
        }
    }
}
