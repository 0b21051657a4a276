//! Calls and scopes: guards that write an entry when made, and an exit when dropped.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::trace::Outcome;
use aftertrace_core::wire::Ticks;
use aftertrace_core::wire::record::{First, action, kind, site_word};

use super::callsite::Active;
use super::extended::Extended;
use super::history::{self, Opening};
use super::local::{self, Local, Room, WriteRequest};
use super::outlined::outlined;
use super::payload::Payload;
use super::site_rules::REDACTED;
use super::stack::Key;
use super::unwinding::is_unwinding;
use super::{redaction, shared};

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
pub struct Entered(u64);

impl Entered {
    /// A call's key does not use this bit. So a guard that has it matches no frame, and exits by the slow path.
    const WHILE_PANICKING: u64 = 4;

    #[inline(always)]
    fn new(key: Key) -> Entered {
        Entered(if is_unwinding() { key.0 | Self::WHILE_PANICKING } else { key.0 })
    }

    /// Records an entry with encoded arguments.
    #[inline(always)]
    pub fn with(site: u32, timed: bool, values: &[u64]) -> Entered {
        if timed { enter_timed_with(site, values) } else { enter_untimed_with(site, values) }
    }

    /// The fast path of [`with`](Self::with). It gives `None` if nothing was written.
    #[inline(always)]
    pub fn try_with(site: u32, timed: bool, values: impl Payload) -> Option<Entered> {
        if site & REDACTED != 0 {
            return None;
        }
        local::try_with(
            #[inline(always)]
            |local| {
                let (room, words) = local.try_reserve_with(2, values, timed).filter(|_| !local.stack.is_full())?;
                let key = local.stack.next_call(site);
                Extended::new(kind::ENTER, 0, [site_word(site, 0)]).commit(local, room, words, 1);
                local.push_frame(key, room);
                Some(key)
            },
        )
        .map(Entered::new)
    }

    #[inline(always)]
    fn key(self) -> Key {
        Key(self.0 & !Self::WHILE_PANICKING)
    }

    /// A call that a destructor makes while a panic unwinds is not itself unwound.
    #[inline(always)]
    fn is_unwound(self) -> bool {
        is_unwinding() && self.0 & Self::WHILE_PANICKING == 0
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
        Call::of(site, if M::TIMED { enter_timed(site.id) } else { enter_untimed(site.id) })
    }

    /// The guard of an entry that has been recorded with arguments.
    #[inline(always)]
    pub fn of(site: Active, entered: Entered) -> Self {
        Call(entered, M::of(site))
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
            match redaction::covers_results() {
                true => exit_redacted(self.0, M::TIMED, self.1.slow_ns(), values),
                false => exit_with(self.0, M::TIMED, self.1.slow_ns(), values),
            }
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
    #[inline(always)]
    pub fn of(call: Call<Timed>) -> Scope {
        Scope { _call: call, not_send: PhantomData }
    }
}

/// A scope of the recorder's own. A [`Scope`] would have this crate compile the fast paths that are meant to be
/// [compiled in the program's crates](super::COMPILES_IN_CALLER), and the compiler would then give the program these copies.
pub(crate) struct OwnScope(Entered);

impl OwnScope {
    pub(crate) fn enter(site: Active, values: &[u64]) -> OwnScope {
        OwnScope(enter_timed_with(site.id, values))
    }
}

impl Drop for OwnScope {
    fn drop(&mut self) {
        if self.0.0 != 0 {
            exit_with(self.0, true, 0, &[]);
        }
    }
}

#[inline(always)]
fn enter_timed(site: u32) -> Entered {
    outlined!(|site: u32| -> Entered { enter(site, true) })
}

#[inline(always)]
fn enter_untimed(site: u32) -> Entered {
    outlined!(|site: u32| -> Entered { enter(site, false) })
}

#[inline(always)]
fn exit_timed(entered: Entered) {
    outlined!(|entered: Entered| -> () { exit(entered, true) });
}

#[inline(always)]
fn exit_untimed(entered: Entered) {
    outlined!(|entered: Entered| -> () { exit(entered, false) });
}

#[inline(never)]
fn enter_timed_with(site: u32, values: &[u64]) -> Entered {
    Entered::try_with(site, true, values).unwrap_or_else(|| enter_slowly(site, true, values))
}

#[inline(never)]
fn enter_untimed_with(site: u32, values: &[u64]) -> Entered {
    Entered::try_with(site, false, values).unwrap_or_else(|| enter_slowly(site, false, values))
}

/// Calls that the compiler's hooks report. They have no guard, and may be inside the allocator.
#[cfg(all(feature = "hooks", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) mod hooked {
    use aftertrace_core::wire::chunk::Dropped;

    use super::{Entered, Key, Naming, WriteRequest, local, try_enter, write_short_entry};

    /// Records an entry, and gives what `exit` needs: 0 if it was not written.
    #[inline(always)]
    pub(crate) fn enter(site: u32) -> u32 {
        let is_written = try_enter(site, true, Naming::SiteOnly).is_some() || enter_slowly(site);
        if is_written { site << 1 | u32::from(super::is_unwinding()) } else { 0 }
    }

    #[cold]
    #[inline(never)]
    fn enter_slowly(site: u32) -> bool {
        let request = WriteRequest { lost_on_failure: 2, may_allocate: false, ..WriteRequest::of(1) };
        let written = local::with(2, |local| {
            let room = if local.is_recorder_thread() { None } else { local.reserve(request) }?;
            local.stack.make_room();
            write_short_entry(local, room, Key::hooked_call(site), site);
            Some(())
        });
        written.is_some()
    }

    #[inline(always)]
    pub(crate) fn exit(entered: u32) {
        let while_panicking = u64::from(entered & 1) * Entered::WHILE_PANICKING;
        super::exit(Entered(Key::hooked_call(entered >> 1).0 | while_panicking), true);
    }

    /// Whether the thread has no frame, so that an entry now would be the outermost.
    pub(crate) fn is_stack_empty() -> bool {
        local::with(0, |local| local.stack.is_empty())
    }

    /// Counts the entry and exit of a call that the hooks have no room for.
    #[cold]
    pub(crate) fn count_too_deep() {
        local::with(2, |local| local.count_dropped(Dropped::NoRoom, 2));
    }
}

/// What a call's key is made of.
#[derive(Clone, Copy)]
enum Naming {
    Serial,
    #[cfg_attr(not(feature = "hooks"), allow(dead_code))]
    SiteOnly,
}

#[inline(always)]
fn enter(site: u32, timed: bool) -> Entered {
    match try_enter(site, timed, Naming::Serial) {
        Some(entered) => entered,
        None => enter_slowly(site, timed, &[]),
    }
}

#[inline(always)]
#[expect(clippy::question_mark, reason = "in a debug build `?` is two calls")]
fn try_enter(site: u32, timed: bool, naming: Naming) -> Option<Entered> {
    local::try_with(
        #[inline(always)]
        |local| {
            let Some(room) = local.try_reserve(1, timed) else { return None };
            if local.stack.is_full() {
                return None;
            }
            let key = match naming {
                Naming::Serial => local.stack.next_call(site),
                Naming::SiteOnly => Key::hooked_call(site),
            };
            write_short_entry(local, room, key, site);
            Some(key)
        },
    )
    .map(Entered::new)
}

#[cold]
#[inline(never)]
fn enter_slowly(site: u32, timed: bool, values: &[u64]) -> Entered {
    if site & REDACTED != 0 {
        return redaction::with_fields(site, values, move |site, values| enter_slowly(site, timed, values));
    }
    let record = Extended::new(kind::ENTER, 0, [site_word(site, 0)]);
    local::with(2, |local| {
        let Some(room) = local.reserve(WriteRequest { lost_on_failure: 2, timed, ..record.request(values) }) else {
            return Entered(0);
        };
        local.stack.make_room();
        let key = local.stack.next_call(site);
        if values.is_empty() {
            write_short_entry(local, room, key, site);
        } else {
            record.write(local, room, values, 1);
            local.push_frame(key, room);
        }
        Entered::new(key)
    })
}

#[inline(always)]
fn write_short_entry(local: &Local, room: Room, key: Key, site: u32) {
    local.write_short(room, First::short(action::ENTER, site), 1);
    local.push_frame(key, room);
}

#[inline(always)]
#[expect(clippy::question_mark, reason = "in a debug build `?` is two calls")]
fn exit(entered: Entered, timed: bool) {
    let key = Key(entered.0);
    let written = !is_unwinding()
        && local::try_with(
            #[inline(always)]
            |local| {
                let Some(room) = local.try_reserve(1, timed) else { return None };
                if !local.stack.is_top(key) || timed && local.clock.is_notable(local.stack.top_began(), room.delta) {
                    return None;
                }
                local.stack.pop();
                local.write_short(room, key.exit_record(), 1);
                Some(())
            },
        )
        .is_some();
    if !written {
        exit_slowly(entered, timed);
    }
}

#[cold]
#[inline(never)]
fn exit_slowly(entered: Entered, timed: bool) {
    exit_with(entered, timed, 0, &[]);
}

#[cold]
#[inline(never)]
fn exit_redacted(entered: Entered, timed: bool, slow_ns: u64, values: &[u64]) {
    redaction::with_fields(entered.key().site(), values, |_, values| exit_with(entered, timed, slow_ns, values));
}

#[inline(never)]
fn exit_with(entered: Entered, timed: bool, slow_ns: u64, values: &[u64]) {
    let (key, site, unwound) = (entered.key(), entered.key().site(), entered.is_unwound());
    let outcome = if unwound { Outcome::Unwound } else { Outcome::Returned };
    let record = |above| Extended::new(kind::EXIT, outcome as u8, [site_word(site, above)]);
    local::with(1, |local| {
        // A guard from before a fork has no frame.
        if !local.owns_site(site) {
            return;
        }
        // The frame leaves the stack only afterwards: if the exit starts a chunk, the checkpoint must still have it.
        let room = local.reserve(WriteRequest { timed, ..record(0).request(values) });
        let Some(frame) = local.stack.find(key) else { return };
        let began = local.stack.began(frame).filter(|_| timed);
        let place = local.stack.place(frame);
        local.stack.remove(frame);
        let Some(room) = room else { return };
        let is_notable = |&began: &Ticks| slow_ns != 0 || local.clock.is_notable(began, room.delta);
        let began = began.filter(is_notable);
        if frame.above == 0 && values.is_empty() {
            local.write_short(room, First::short(if unwound { action::UNWOUND } else { action::EXIT }, site), 1);
        } else {
            record(frame.above).write(local, room, values, 1);
        }
        if let Some(began) = began {
            judge_call(local, site, (began, place), room, slow_ns);
        }
    });
}

/// Applies the rules to a call whose entry record is at `place`, and whose exit has just been written in `exit`.
#[inline(never)]
fn judge_call(local: &Local, site: u32, (began, place): (Ticks, usize), exit: Room, slow_ns: u64) {
    let Some(shared) = shared::get() else { return };
    if let Some(nanoseconds) = history::judge_duration(local, shared, site, began, slow_ns) {
        let record = &|at: usize| local.chunk().get(place + at).map_or(0, |word| word.load(Relaxed));
        let opening = Opening { thread: local.number(), ticks: began, record };
        history::keep(local, shared, site, exit.reservation.words, Some((opening, nanoseconds)));
    }
}
