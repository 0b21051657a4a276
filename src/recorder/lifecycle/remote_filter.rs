//! Changing the filter because `aftertrace filter` has asked for it, and changing it back.
//!
//! The maintenance thread notices that a change is due, and a short-lived thread makes it. A change runs the program's
//! `tracing` layers and is recorded as an event, and the maintenance thread may do neither.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use aftertrace_core::ring::{FilterAnswer, FilterRequest};
use aftertrace_core::sys::clock;
use aftertrace_core::trace::{Level, SiteKind};

use super::control;
use crate::capture::self_tracing_guard::SelfTracingGuard;
use crate::capture::shared::Shared;
use crate::capture::{self, DynamicSite, FieldMeta, Filter, Meta, Name};
use crate::sys::spawn::spawn;
use crate::value::with_buffer;

const NEVER: u64 = u64::MAX;

pub(super) struct RemoteFilter {
    shared: &'static Shared,
    /// Whether a change is under way. Its thread alone writes `expires_ns`.
    is_changing: AtomicBool,
    /// When the temporary filter ends, on the monotonic clock.
    expires_ns: AtomicU64,
    changed_site: DynamicSite,
    expired_site: DynamicSite,
}

impl RemoteFilter {
    pub(super) fn new(shared: &'static Shared) -> RemoteFilter {
        let (is_changing, changed_site, expired_site) = Default::default();
        RemoteFilter { shared, is_changing, expires_ns: AtomicU64::new(NEVER), changed_site, expired_site }
    }

    /// Starts the change that is due, if any. It is for the maintenance thread.
    pub(super) fn poll(&'static self) {
        // Acquire: pairs with the release at the end of a change, which has set `expires_ns`.
        if self.is_changing.load(Acquire) {
            return;
        }
        let mailbox = self.shared.live.filter_mailbox();
        if clock::monotonic_ns() >= self.expires_ns.load(Relaxed) {
            let _tried_again_at_the_next_poll = self.start(|| self.expire());
        } else if let Some((ticket, request)) = mailbox.take()
            && let Err(error) = self.start(move || mailbox.answer(ticket, &self.apply(&request)))
        {
            mailbox.answer(ticket, &Err(format!("it cannot start a thread for the change: {error}")));
        }
    }

    fn start(&'static self, change: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
        self.is_changing.store(true, Relaxed);
        let started = spawn(c"aftertrace-ctl", move || {
            let _guard = SelfTracingGuard::begin();
            // A layer of the program may panic.
            let _hook_has_reported = std::panic::catch_unwind(std::panic::AssertUnwindSafe(change));
            // Release: pairs with the acquire in `poll`.
            self.is_changing.store(false, Release);
        });
        started.inspect_err(|_| self.is_changing.store(false, Relaxed))
    }

    fn apply(&self, request: &FilterRequest) -> FilterAnswer {
        let filter: Filter = request.filter.parse()?;
        let warning = filter.likely_mistake().unwrap_or_default();
        let mut control = control::lock();
        let previous = capture::installed_filter().ok_or("its recording has ended")?;
        let lasting = control.lasting_filter.unwrap_or(previous);
        let duration = request.duration_ns.map(Duration::from_nanos);
        record(&self.changed_site, "filter changed", &filter, previous, duration);
        control.install_filter(self.shared, filter);
        control.lasting_filter = duration.map(|_| lasting);
        let expires_ns = request.duration_ns.map_or(NEVER, |duration| clock::monotonic_ns().saturating_add(duration));
        self.expires_ns.store(expires_ns, Relaxed);
        Ok(warning)
    }

    fn expire(&self) {
        self.expires_ns.store(NEVER, Relaxed);
        let mut control = control::lock();
        if let Some((lasting, temporary)) = control.lasting_filter.zip(capture::installed_filter()) {
            control.install_filter(self.shared, lasting.clone());
            record(&self.expired_site, "filter expired", lasting, temporary, None);
        }
    }
}

/// Records a change, whatever either filter says.
fn record(site: &DynamicSite, name: &str, filter: &Filter, previous: &Filter, duration: Option<Duration>) {
    let meta = Meta {
        kind: SiteKind::Event,
        name: Name::Literal(name),
        target: "aftertrace::filter",
        file: file!(),
        line: line!(),
        level: Level::Warn,
        fields: &[FieldMeta::named("filter"), FieldMeta::named("previous"), FieldMeta::named("for")],
        ..Meta::BLANK
    };
    let Some(site) = site.unfiltered(|describe| describe(&meta)) else { return };
    with_buffer(3, |values| {
        values.push(0, filter.text());
        values.push(1, previous.text());
        if let Some(duration) = duration {
            values.push(2, &duration);
        }
        capture::event(site.id(), values.words());
    });
}
