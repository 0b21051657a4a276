//! The lock under which a recording starts, changes its filter and shuts down.

use std::sync::{Mutex, MutexGuard, PoisonError};

use aftertrace_core::ring::store_all;
use aftertrace_core::wire::{status, text};

use crate::capture::shared::Shared;
use crate::capture::{self, Filter};
use crate::recorder::error::warn;
use crate::sys::AtomicRef;

/// A forked child makes a new lock, because the thread that held the parent's does not exist there to release it. It is
/// the standard library's, because parking_lot's global table cannot be replaced in that way.
static CONTROL: AtomicRef<Mutex<Control>> = AtomicRef::none();

/// What starting, changing the filter and shutting down do one at a time.
#[derive(Default)]
pub(crate) struct Control {
    /// Every filter that has been in force. None is freed, because a thread may still be reading it.
    filters: Vec<&'static Filter>,
    /// While a temporary filter is in force: the one that returns after it. Any other change cancels that.
    pub(super) lasting_filter: Option<&'static Filter>,
    /// `shutdown` has begun, so no filter may switch a site on again.
    is_off: bool,
}

/// For a forked child.
pub(super) fn forget_lock() {
    CONTROL.set(None);
}

pub(crate) fn lock() -> MutexGuard<'static, Control> {
    loop {
        match CONTROL.get() {
            Some(mutex) => return mutex.lock().unwrap_or_else(PoisonError::into_inner),
            None => CONTROL.replace(None, Some(Box::leak(Box::default()))),
        };
    }
}

impl Control {
    /// Puts `filter` in force, and stores its text in the live file.
    pub(crate) fn install_filter(&mut self, shared: &Shared, filter: Filter) {
        if self.is_off {
            return;
        }
        let filter = self.filters.iter().copied().find(|known| **known == filter).unwrap_or_else(|| {
            filter.likely_mistake().inspect(|mistake| warn(mistake));
            let filter = &*Box::leak(Box::new(filter));
            self.filters.push(filter);
            filter
        });
        self.lasting_filter = None;
        store_all(&shared.live.status()[status::at::FILTER..], text::encode(filter.text(), status::FILTER_WORDS));
        capture::install_filter(Some(filter));
    }

    /// Switches every site off, for good.
    pub(super) fn switch_off(&mut self) {
        self.is_off = true;
        capture::install_filter(None);
    }
}
