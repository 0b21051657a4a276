//! Calls and scopes: guards that write an entry when made, and an exit when dropped.

use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;
use std::thread::panicking;

use aftertrace_core::ring::store_all;
use aftertrace_core::trace::Outcome;
use aftertrace_core::wire::Ticks;
use aftertrace_core::wire::record::{First, action, kind, site_word};

use super::callsite::Active;
use super::extended::Extended;
use super::local::{self, Local, WriteRequest};
use super::shared;
use super::slow_calls::SlowCall;
use super::stack::Key;

/// How a function's calls are timed.
pub trait Mode: Copy {
    /// The mode of a guard that records nothing.
    const NONE: Self;
    /// Whether the clock is read.
    const TIMED: bool = true;
    /// The mode for a call of `site`.
    #[inline(always)]
    fn of(_site: Active) -> Self {
        Self::NONE
    }
    /// The duration over which the call triggers a dump, or 0.
    #[inline(always)]
    fn slow_ns(self) -> u64 {
        0
    }
}

/// Entry and exit read the clock.
#[derive(Clone, Copy, Debug)]
pub struct Timed;

/// Entry and exit do not read the clock, so only their order is recorded.
#[derive(Clone, Copy, Debug)]
pub struct Untimed;

/// As [`Timed`], and a slow call triggers a dump.
#[derive(Clone, Copy, Debug)]
pub struct Watched(u64);

impl Mode for Timed {
    const NONE: Self = Timed;
}

impl Mode for Untimed {
    const NONE: Self = Untimed;
    const TIMED: bool = false;
}

impl Mode for Watched {
    const NONE: Self = Watched(0);

    #[inline(always)]
    fn of(site: Active) -> Self {
        Watched(site.slow_ns)
    }

    #[inline(always)]
    fn slow_ns(self) -> u64 {
        self.0
    }
}

/// An entry that was written: the bits of its frame's key, and whether the thread was panicking then. 0 is none.
#[derive(Clone, Copy, Debug, Default)]
struct Entered(u64);

impl Entered {
    /// A call's key does not use this bit.
    const WHILE_PANICKING: u64 = 1 << 62;

    #[inline(always)]
    fn new(written: Option<Key>) -> Entered {
        Entered(written.map_or(0, |key| if panicking() { key.0 | Self::WHILE_PANICKING } else { key.0 }))
    }

    #[inline(always)]
    fn key(self) -> Key {
        Key(self.0 & !Self::WHILE_PANICKING)
    }

    /// A call that a destructor makes while a panic unwinds is not itself unwound.
    #[inline(always)]
    fn is_unwinding(self) -> bool {
        panicking() && self.0 & Self::WHILE_PANICKING == 0
    }
}

/// The guard of one call of a traced function.
#[derive(Debug)]
pub struct Call<M: Mode>(Entered, M);

impl<M: Mode> Call<M> {
    /// A guard that records nothing.
    pub const NONE: Self = Call(Entered(0), M::NONE);

    /// Records the entry.
    #[inline(always)]
    pub fn enter(site: Active) -> Self {
        Call(if M::TIMED { enter_timed(site.id) } else { enter_untimed(site.id) }, M::of(site))
    }

    /// Records the entry, with encoded arguments.
    #[inline(always)]
    pub fn enter_with(site: Active, values: &[u64]) -> Self {
        let enter = if M::TIMED { enter_timed_with } else { enter_untimed_with };
        Call(enter(site.id, values), M::of(site))
    }

    /// Whether the entry was recorded.
    #[inline(always)]
    pub fn is_recording(&self) -> bool {
        self.0.0 != 0
    }

    /// Records the exit, with encoded results.
    #[inline(always)]
    pub fn exit_with(self, values: &[u64]) {
        if self.is_recording() {
            exit_with(self.0, M::TIMED, self.1.slow_ns(), values);
        }
        std::mem::forget(self);
    }
}

impl<M: Mode> Drop for Call<M> {
    #[inline(always)]
    fn drop(&mut self) {
        match (self.is_recording(), self.1.slow_ns()) {
            (false, _) => {}
            (true, 0) if M::TIMED => exit_timed(self.0),
            (true, 0) => exit_untimed(self.0),
            (true, slow_ns) => exit_with(self.0, true, slow_ns, &[]),
        }
    }
}

/// The guard that [`scope!`](crate::scope) gives: the scope ends when it is dropped.
///
/// It is not `Send`, since a scope is on its thread's stack.
#[derive(Debug)]
#[must_use = "the scope ends when this is dropped; bind it, as in `let _scope = ..`"]
pub struct Scope {
    _call: Call<Timed>,
    not_send: PhantomData<*const ()>,
}

impl Scope {
    #[doc(hidden)]
    pub const NONE: Scope = Scope { _call: Call::NONE, not_send: PhantomData };

    #[doc(hidden)]
    #[inline]
    pub fn enter(site: Active, values: &[u64]) -> Scope {
        Scope { _call: Call::enter_with(site, values), not_send: PhantomData }
    }
}

// These are neither generic nor inlined, so a traced function grows by two calls, and no instrumentation reaches them.

#[inline(never)]
fn enter_timed(site: u32) -> Entered {
    enter::<true>(site)
}

#[inline(never)]
fn enter_untimed(site: u32) -> Entered {
    enter::<false>(site)
}

#[inline(never)]
fn exit_timed(entered: Entered) {
    exit::<true>(entered);
}

#[inline(never)]
fn exit_untimed(entered: Entered) {
    exit::<false>(entered);
}

/// Calls that the compiler's hooks report. They have no guard, and may be inside the allocator.
#[cfg(all(feature = "hooks", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) mod hooked {
    use aftertrace_core::wire::chunk::Dropped;

    use super::{Entered, Key, WriteRequest, append_short_entry, local};

    /// Records an entry, and gives what `exit` needs: 0 if it was not written.
    #[inline(always)]
    pub(crate) fn enter(site: u32) -> u32 {
        let request = WriteRequest { lost_on_failure: 2, may_allocate: false, ..WriteRequest::of(1) };
        let key = Key::hooked_call(site);
        let written = local::with(2, |local| !local.is_recorder_thread() && append_short_entry(local, key, request));
        if written { site << 1 | u32::from(std::thread::panicking()) } else { 0 }
    }

    #[inline(always)]
    pub(crate) fn exit(entered: u32) {
        let while_panicking = u64::from(entered & 1) * Entered::WHILE_PANICKING;
        super::exit::<true>(Entered(Key::hooked_call(entered >> 1).0 | while_panicking));
    }

    /// Whether the thread has no frame, so that an entry now would be the outermost.
    pub(crate) fn is_stack_empty() -> bool {
        local::with(0, |local| local.stack.get(0).is_none())
    }

    /// Counts the entry and exit of a call that the hooks have no room for.
    #[cold]
    pub(crate) fn count_too_deep() {
        local::with(2, |local| local.count_dropped(Dropped::NoRoom, 2));
    }
}

#[inline(always)]
fn enter<const TIMED: bool>(site: u32) -> Entered {
    let request = WriteRequest { lost_on_failure: 2, timed: TIMED, ..WriteRequest::of(1) };
    Entered::new(local::with(2, |local| {
        let key = local.stack.next_call(site);
        append_short_entry(local, key, request).then_some(key)
    }))
}

#[inline(always)]
fn append_short_entry(local: &Local, key: Key, request: WriteRequest) -> bool {
    local.append(request, move |room: &[AtomicU64], stamp| {
        store_all(room, [First::short(action::ENTER, key.site()).after(stamp.delta)]);
        local.stack.push(key, stamp.ticks, stamp.place);
    })
}

#[inline(always)]
fn exit<const TIMED: bool>(entered: Entered) {
    let key = entered.key();
    let done = !panicking()
        && local::with(0, |local| {
            let on_top = local.stack.is_top(key) || local.stack.is_top_that_was_not_kept(key);
            if on_top {
                append_short_exit(local, action::EXIT, key.site(), TIMED);
                local.stack.pop();
            }
            on_top
        });
    if !done {
        exit_with(entered, TIMED, 0, &[]);
    }
}

/// The frame leaves the stack only afterwards: if the exit starts a chunk, the checkpoint must still have it.
#[inline(always)]
fn append_short_exit(local: &Local, action: u32, site: u32, timed: bool) -> bool {
    local.append(WriteRequest { timed, ..WriteRequest::of(1) }, move |room: &[AtomicU64], stamp| {
        store_all(room, [First::short(action, site).after(stamp.delta)]);
    })
}

#[inline(never)]
fn enter_timed_with(site: u32, values: &[u64]) -> Entered {
    enter_with(site, true, values)
}

#[inline(never)]
fn enter_untimed_with(site: u32, values: &[u64]) -> Entered {
    enter_with(site, false, values)
}

#[inline(always)]
fn enter_with(site: u32, timed: bool, values: &[u64]) -> Entered {
    let record = Extended::new(kind::ENTER, 0, [site_word(site, 0)], values);
    let written = local::with(
        2,
        #[inline(always)]
        |local| {
            let key = local.stack.next_call(site);
            let request = WriteRequest { lost_on_failure: 2, timed, ..record.request() };
            record.append(local, request, move |stamp| local.stack.push(key, stamp.ticks, stamp.place)).then_some(key)
        },
    );
    Entered::new(written)
}

#[inline(never)]
fn exit_with(entered: Entered, timed: bool, slow_ns: u64, values: &[u64]) {
    let (key, site, unwound) = (entered.key(), entered.key().site(), entered.is_unwinding());
    local::with(1, |local| {
        // A guard from before a fork has no frame.
        let Some(above) = local.stack.find(key) else { return };
        let written = if above == 0 && values.is_empty() {
            append_short_exit(local, if unwound { action::UNWOUND } else { action::EXIT }, site, timed)
        } else {
            let outcome = if unwound { Outcome::Unwound } else { Outcome::Returned };
            let record = Extended::new(kind::EXIT, outcome as u8, [site_word(site, above)], values);
            record.append(local, WriteRequest { timed, ..record.request() }, |_| ())
        };
        if let Some(frame) = local.stack.get(above).filter(|_| slow_ns != 0 && written) {
            trigger_if_slow(local, site, frame.ticks, slow_ns);
        }
        local.stack.remove(above);
    });
}

/// Asks the maintenance thread for a dump, if the last record came more than `slow_ns` after `began`.
pub(super) fn trigger_if_slow(local: &Local, site: u32, began: Ticks, slow_ns: u64) {
    let Some(shared) = shared::get() else { return };
    let nanoseconds = shared.nanoseconds(began, local.ticks());
    let call = SlowCall { site, thread: local.number(), ended: local.ticks(), nanoseconds };
    if nanoseconds > slow_ns && shared.slow_calls.post(call) {
        shared.allocator.background_work.notify_all();
    }
}
