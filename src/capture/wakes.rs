//! The records about a future's waker.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use aftertrace_core::trace::SiteKind;
use aftertrace_core::trace::conventions::{WAKER, WAKER_TARGET};
use aftertrace_core::wire::record::{kind, site_word};
use aftertrace_core::wire::value::{Head, Tag};

use super::callsite::Callsite;
use super::event::kept_event;
use super::extended::Extended;
use super::meta::{FieldMeta, Meta, Name};
use super::span::{Parent, SharedSpan};
use super::{local, shared};

/// Some libraries wake the waker that they replace, unless `will_wake` says that both are for one task. Two traced futures
/// of one task could so wake each other for ever. A site whose polls have done that this often keeps the executor's waker.
const MOST_OWN_WAKES: u8 = 100;
/// That count for each site, shared as in [`NEEDS_NO_WAKER`].
static OWN_WAKES: [AtomicU8; 1024] = [const { AtomicU8::new(0) }; 1024];
/// Whether a future of some site has been polled or dropped after its last waker was gone. Such a site needs no waker,
/// and is not reported again. Sites whose ids differ by a multiple of the length share an entry.
static NEEDS_NO_WAKER: [AtomicBool; 1024] = [const { AtomicBool::new(false) }; 1024];

/// The span of a future.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wakee {
    pub(crate) site: u32,
    pub(crate) span: u64,
}

thread_local! {
    /// The task that this thread has last woken, by a recording waker, since a traced poll last began.
    static LAST_WOKEN: Cell<*const ()> = const { Cell::new(std::ptr::null()) };
}

#[inline(always)]
fn own_wakes(site: u32) -> &'static AtomicU8 {
    &OWN_WAKES[site as usize % OWN_WAKES.len()]
}

/// Whether the futures of a site get a waker that records.
#[inline(always)]
pub(crate) fn is_on(site: u32) -> bool {
    own_wakes(site).load(Relaxed) < MOST_OWN_WAKES
}

pub(crate) fn switch(is_on: bool) {
    OWN_WAKES.iter().for_each(|count| count.store(if is_on { 0 } else { MOST_OWN_WAKES }, Relaxed));
}

#[inline(always)]
pub(crate) fn poll_begins() {
    LAST_WOKEN.set(std::ptr::null());
}

/// `task` is the data of the executor's waker, here and below.
pub(crate) fn waker_spent(task: *const ()) {
    LAST_WOKEN.set(task);
}

pub(crate) fn poll_is_pending(site: u32, task: *const ()) {
    if !task.is_null() && LAST_WOKEN.get() == task {
        let _may_be_full = own_wakes(site).fetch_update(Relaxed, Relaxed, |count| count.checked_add(1));
    }
}

/// Records that this thread wakes a future.
#[inline]
pub(crate) fn woken(Wakee { site, span }: Wakee) {
    let record = Extended::new(kind::WAKE, 0, [site_word(site, 0), span]);
    if local::try_with(|local| local.owns_site(site).then(|| record.try_append(local, ()))?).is_none() {
        woken_slowly(site, record);
    }
}

#[cold]
#[inline(never)]
fn woken_slowly(site: u32, record: Extended<2>) {
    if shared::get().is_some_and(|shared| shared.owns_site(site)) {
        local::with(1, |local| record.append(local, &[]));
    }
}

/// Whether it is worth a record that a future of this site has no waker.
pub(crate) fn expects_waker(site: u32) -> bool {
    !NEEDS_NO_WAKER[site as usize % NEEDS_NO_WAKER.len()].load(Relaxed)
}

/// Records that nothing can wake a pending future.
pub(crate) fn waker_gone(wakee: Wakee) {
    record_waker(wakee, true);
}

/// Notes that a future which had no waker has been polled or dropped all the same.
pub(crate) fn needed_no_waker(wakee: Wakee, is_polled: bool) {
    NEEDS_NO_WAKER[wakee.site as usize % NEEDS_NO_WAKER.len()].store(true, Relaxed);
    if is_polled {
        record_waker(wakee, false);
    }
}

/// Both events have one site, so that the long history never drops the second and keeps the first.
#[cold]
fn record_waker(Wakee { site, span }: Wakee, is_gone: bool) {
    static SITE: Callsite = Callsite::new(&Meta {
        kind: SiteKind::Event,
        name: Name::Literal(WAKER),
        target: WAKER_TARGET,
        fields: &[FieldMeta::named("gone")],
        ..Meta::BLANK
    });
    let parent = Parent::Explicit(SharedSpan { id: span, site, entry: None });
    SITE.active().inspect(|event| kept_event(event.id, parent, &[Head::new(Tag::Bool, 0, is_gone.into()).0]));
}
