//! The records about locks that threads wait for.
#![forbid(unsafe_code)]

use std::num::NonZeroU32;
use std::panic::Location;
use std::time::Duration;

use aftertrace_core::ring::OpenIndex;
use aftertrace_core::sys::clock;
use aftertrace_core::trace::conventions::{HOLD, LOCK_TARGET, RELEASE, RELEASE_FIELDS, WAIT_FIELDS, WAIT_PREFIX};
use aftertrace_core::trace::{Outcome, SiteKind};
use aftertrace_core::wire::Ticks;

use crate::__private::AsDisplay;
use crate::capture::{Active, FieldMeta, Meta, OwnScope, Parent, SharedSpan, event_in, kept_event, shared, site_at};
pub(super) use crate::sys::thread::cached_tid as tid;
use crate::value::with_buffer;

type Place = Option<&'static Location<'static>>;

/// How often a waiter looks for the holder's name.
pub(super) const LOOKS: usize = 8;

const BLANK: Meta<'static> = Meta { target: LOCK_TARGET, ..Meta::BLANK };
const LOCK_FIELD: FieldMeta<'static> = FieldMeta::named(RELEASE_FIELDS[0]);

/// A lock's address.
#[derive(Clone, Copy)]
pub(super) struct Lock(pub(super) *const ());

/// The span of a hold, as two words.
pub(super) struct HoldSpan(pub(super) [u64; 2]);

pub(super) fn now() -> u64 {
    clock::now().0
}

/// `guarded` is empty if the type is not known.
pub(super) fn wait_site([kind, guarded]: [&'static str; 2], place: Place) -> Option<Active> {
    static WAIT: Meta<'static> = Meta {
        kind: SiteKind::Scope,
        fields: &[LOCK_FIELD, FieldMeta::named(WAIT_FIELDS[1]), FieldMeta::named(WAIT_FIELDS[2])],
        ..BLANK
    };
    match guarded {
        "" => site_at(&WAIT, place, kind, format_args!("{WAIT_PREFIX}{kind}")),
        _ => site_at(&WAIT, place, guarded, format_args!("{WAIT_PREFIX}{kind}<{guarded}>")),
    }
}

/// `holder` is the tid of the thread that has the lock, and where it took it.
pub(super) fn begin_wait(site: Active, Lock(lock): Lock, holder: Option<(u32, Place)>) -> OwnScope {
    with_buffer(3, |values| {
        values.push(0, &lock);
        if let Some((tid, place)) = holder {
            values.push(1, &tid);
            place.inspect(|place| values.push(2, &AsDisplay(format_args!("{}:{}", place.file(), place.line()))));
        }
        OwnScope::enter(site, values.words())
    })
}

pub(super) fn begin_hold(Lock(lock): Lock, place: Place) -> Option<HoldSpan> {
    static SPAN: Meta<'static> = Meta { kind: SiteKind::Span, fields: &[LOCK_FIELD], ..BLANK };
    let site = site_at(&SPAN, place, HOLD, format_args!("{HOLD}"))?;
    let (span, _) = with_buffer(1, |values| {
        values.push(0, &lock);
        SharedSpan::begin(site.id(), Parent::Explicit(SharedSpan::default()), false, values.words())
    })?;
    Some(HoldSpan([span.id, u64::from(span.site) << 32 | u64::from(span.entry.map_or(0, |entry| entry.0.get()))]))
}

pub(super) fn end_hold(HoldSpan([id, rest]): HoldSpan) {
    SharedSpan { id, site: (rest >> 32) as u32, entry: NonZeroU32::new(rest as u32).map(OpenIndex) }.end(
        Outcome::Returned,
        &[],
        false,
        None,
    );
}

/// `since` is when the holder began to keep others waiting. The long history keeps the release of a long hold.
pub(super) fn release(Lock(lock): Lock, place: Place, since: u64) {
    static EVENT: Meta<'static> =
        Meta { kind: SiteKind::Event, fields: &[LOCK_FIELD, FieldMeta::named(RELEASE_FIELDS[1])], ..BLANK };
    let Some((site, shared)) = site_at(&EVENT, place, RELEASE, format_args!("{RELEASE}")).zip(shared::get()) else {
        return;
    };
    let nanoseconds = shared.nanoseconds(Ticks(since), clock::now());
    with_buffer(2, |values| {
        values.push(0, &lock);
        values.push(1, &Duration::from_nanos(nanoseconds));
        let record = if shared.keeps(nanoseconds) { kept_event } else { event_in };
        record(site.id(), Parent::Contextual, values.words());
    });
}
