//! Keeps the thread-local state of other layers' per-layer filters correct.
//!
//! When `tracing` calls `enabled`, each per-layer filter stores its verdict in one bit of a thread-local. The next span
//! or event on that thread consumes the bits, whichever callsite they were for. Between the two, the program evaluates
//! field expressions and layers format values, and that code may trace too. A console at `info` never meets this alone,
//! because its callsites are cached as always or never enabled. It does once the recorder enables `debug`.
//!
//! The bits are private to `tracing-subscriber`. So this module tracks which callsite they are for, and when that is
//! the wrong one, calls `enabled` again to rewrite them.

use std::cell::{Cell, RefCell};
use std::ptr;

use tracing_core::{Dispatch, Event, Metadata};

use super::placement::Stack;
use crate::subscriber::log;
use crate::subscriber::trie::Trie;
use crate::sys::{AtomicRef, thread};

/// How deeply waiting spans and events can nest before the outermost is forgotten.
const MAX_WAITING: usize = 8;
/// A span or event may never be delivered, as when a field expression returns early. It is forgotten after its
/// verdicts have been restored this many times.
const MAX_RESTORES: u16 = 256;
/// Values of `State::last_asked` that are no callsite's address.
const CONSUMED: usize = 0;
const OVERWRITTEN: usize = 1;

/// The metadata of span callsites, keyed by its address. `enabled` only borrows the metadata.
static SPAN_CALLSITES: Trie<AtomicRef<Metadata<'static>>> = Trie::new();

thread_local! {
    static STATE: State = const {
        State {
            last_asked: Cell::new(CONSUMED),
            is_formatting: Cell::new(false),
            is_asking: Cell::new(false),
            redispatched: Cell::new(0),
            waiting: [const { Cell::new(Waiting { address: 0, event: None, restores: 0 }) }; MAX_WAITING],
            depth: Cell::new(0),
        }
    };
    /// The target of the innermost waiting `log` record, which its callsite's metadata does not have.
    static LOG_TARGET: RefCell<String> = const { RefCell::new(String::new()) };
}

struct State {
    /// The address of the metadata that the filters' verdicts are for.
    last_asked: Cell<usize>,
    /// Whether the recorder is formatting the program's values.
    is_formatting: Cell<bool>,
    /// Whether this module is calling `enabled`.
    is_asking: Cell<bool>,
    /// The address of the event that this module is dispatching.
    redispatched: Cell<usize>,
    /// A stack of `depth` entries, innermost last.
    waiting: [Cell<Waiting>; MAX_WAITING],
    depth: Cell<usize>,
}

/// A span from its `enabled`, or an event from its `event_enabled`, until it is delivered to this layer.
#[derive(Clone, Copy)]
struct Waiting {
    /// The address of its metadata.
    address: usize,
    event: Option<&'static Metadata<'static>>,
    restores: u16,
}

pub(super) fn register(metadata: &'static Metadata<'static>) {
    // The callsite of `span_enabled!` looks like a span's, but no span follows.
    if metadata.is_span() && !metadata.name().starts_with("enabled ") {
        SPAN_CALLSITES.insert(address(metadata) as u64).inspect(|node| node.value.set(Some(metadata)));
    }
}

/// Notes a call of `enabled`. Returns false for a span that exists only because the recorder is formatting a value.
#[inline]
pub(super) fn on_enabled(metadata: &Metadata<'_>, tracks_spans: bool) -> bool {
    STATE.with(|state| {
        state.last_asked.set(address(metadata));
        if !metadata.is_span() || state.is_asking.get() {
            return true;
        }
        if tracks_spans && !state.is_formatting.get() {
            state.push(address(metadata), None);
        }
        !state.is_formatting.get()
    })
}

/// Returns true if `event` can be delivered as it is. Otherwise this delivers the event, and returns false.
/// `may_miss_calls` says that `enabled` may have been called for other callsites without this layer being told.
#[inline(always)]
pub(super) fn before_event(event: &Event<'_>, stack: &Stack, may_miss_calls: bool) -> bool {
    let metadata = event.metadata();
    let is_usual = STATE.with(|state| {
        let is_usual = state.last_asked.get() == address(metadata) && state.depth.get() == 0 && !may_miss_calls;
        if is_usual {
            state.last_asked.set(CONSUMED);
            state.push(address(metadata), Some(metadata));
        }
        is_usual
    });
    is_usual || before_event_slow(event, stack, may_miss_calls)
}

/// As [`before_event`], for a `log` record, a nested event, or an event whose verdicts were overwritten.
#[inline(never)]
fn before_event_slow(event: &Event<'_>, stack: &Stack, may_miss_calls: bool) -> bool {
    let metadata = event.metadata();
    // `tracing-log` runs none of the program's code between `enabled` and the event.
    let is_log = log::is_log_callsite(metadata);
    let (has_verdicts, is_nested, is_redispatched) = STATE.with(|state| {
        let has_verdicts = state.last_asked.replace(CONSUMED) == address(metadata) && !may_miss_calls || is_log;
        (has_verdicts, state.depth.get() > 0, state.redispatched.get() == address(event))
    });
    if (is_nested || !has_verdicts) && !is_redispatched && redispatch(event, has_verdicts, stack) {
        return false;
    }
    if is_log {
        with_log_target(|target| log::copy_target(event, target));
    }
    STATE.with(|state| state.push(address(metadata), Some(metadata)));
    true
}

/// Delivers `event` to all layers from here, which is the only way to run code after the last layer has received it.
/// Returns false if it could not.
#[cold]
fn redispatch(event: &Event<'_>, has_verdicts: bool, stack: &Stack) -> bool {
    let Some(dispatch) = stack.dispatch() else { return false };
    if !has_verdicts {
        ask(|| dispatch.enabled(event.metadata()));
    }
    let outer_target = with_log_target(std::mem::take);
    STATE.with(|state| {
        let _scope = Scoped::set(&state.redispatched, address(event));
        dispatch.event(event);
    });
    with_log_target(|target| *target = outer_target);
    restore_innermost(&|metadata| dispatch.enabled(metadata));
    true
}

/// Notes that a span or event has reached this layer. Whatever began to wait after it will never be delivered.
#[inline]
pub(super) fn on_delivered(metadata: &Metadata<'_>) {
    STATE.with(|state| {
        let mut waiting = state.waiting.iter().take(state.depth.get());
        if let Some(position) = waiting.rposition(|waiting| waiting.get().address == address(metadata)) {
            state.depth.set(position);
        }
    });
}

#[inline]
pub(super) fn is_formatting() -> bool {
    STATE.with(|state| state.is_formatting.get())
}

/// Runs `record`, which formats the program's values. Returns whether that overwrote the filters' verdicts.
#[inline(always)]
pub(super) fn formatting(record: impl FnOnce()) -> bool {
    thread::with_inlined(
        &STATE,
        #[inline(always)]
        |state| {
            let _scope = Scoped::set(&state.is_formatting, true);
            let before = state.last_asked.replace(CONSUMED);
            record();
            let is_disturbed = state.last_asked.get() != CONSUMED;
            state.last_asked.set(if is_disturbed { OVERWRITTEN } else { before });
            is_disturbed
        },
    )
}

/// Restores the verdicts on `event`, for the layers that receive it after this one.
#[cold]
pub(super) fn restore_event(event: &Event<'_>, stack: &Stack) {
    let (Some(dispatch), mut target) = (stack.dispatch(), String::new()) else { return };
    if log::is_log_callsite(event.metadata()) {
        log::copy_target(event, &mut target);
        ask(|| dispatch.enabled(&log::query(event.metadata(), &target)));
    } else {
        ask(|| dispatch.enabled(event.metadata()));
    }
}

/// Restores the verdicts after this layer has received a new span. The layers above have yet to receive that span, so
/// they need its verdicts. The layers below, which `ask_below` asks, need those of whatever is waiting around it.
#[inline]
pub(super) fn after_new_span(span: &Metadata<'_>, is_disturbed: bool, stack: &Stack, ask_below: Enabled<'_>) {
    #[cold]
    fn restore(span: &Metadata<'_>, is_disturbed: bool, stack: &Stack, ask_below: Enabled<'_>) {
        let Some(dispatch) = stack.dispatch() else { return };
        if is_disturbed {
            ask(|| dispatch.enabled(span));
        }
        restore_innermost(&|waiting| {
            let is_enabled = ask_below(waiting);
            if !is_enabled {
                // A global filter's refusal has cleared the verdicts of the layers above too.
                dispatch.enabled(span);
            }
            is_enabled
        });
    }
    if is_disturbed || is_anything_waiting() {
        restore(span, is_disturbed, stack, ask_below);
    }
}

/// Restores the verdicts on the innermost waiting span or event, if there is one.
#[inline]
pub(super) fn restore_waiting(stack: &Stack) {
    #[cold]
    fn restore(stack: &Stack) {
        stack.dispatch().inspect(|dispatch: &Dispatch| restore_innermost(&|metadata| dispatch.enabled(metadata)));
    }
    if is_anything_waiting() {
        restore(stack);
    }
}

/// Calls `enabled` on some layers.
type Enabled<'a> = &'a dyn Fn(&Metadata<'_>) -> bool;

/// Forgets the waiting entries that a global filter has rejected, and restores the verdicts on the innermost other one.
fn restore_innermost(enabled: Enabled<'_>) {
    STATE.with(|state| {
        while let Some(position) = state.depth.get().checked_sub(1) {
            let waiting = state.waiting[position].get();
            if waiting.restores < MAX_RESTORES && ask(|| waiting.is_enabled(enabled)) {
                return state.waiting[position].set(Waiting { restores: waiting.restores + 1, ..waiting });
            }
            state.depth.set(position);
        }
    });
}

/// Runs `enabled` such that this layer does not take the call for the program's.
fn ask(enabled: impl FnOnce() -> bool) -> bool {
    STATE.with(|state| {
        let _scope = Scoped::set(&state.is_asking, true);
        let is_enabled = enabled();
        state.last_asked.set(OVERWRITTEN);
        is_enabled
    })
}

#[inline]
fn is_anything_waiting() -> bool {
    STATE.with(|state| state.depth.get() > 0)
}

/// Returns the default while the thread is ending, or if a signal handler finds the target borrowed.
fn with_log_target<R: Default>(work: impl FnOnce(&mut String) -> R) -> R {
    let result = LOG_TARGET.try_with(|target| target.try_borrow_mut().ok().map(|mut target| work(&mut target)));
    result.ok().flatten().unwrap_or_default()
}

#[inline(always)]
fn address<T>(value: &T) -> usize {
    ptr::from_ref(value).addr()
}

impl State {
    #[inline]
    fn push(&self, address: usize, event: Option<&'static Metadata<'static>>) {
        let mut depth = self.depth.get();
        if depth >= MAX_WAITING {
            self.waiting.windows(2).for_each(|pair| pair[0].set(pair[1].get()));
            depth = MAX_WAITING - 1;
        }
        self.waiting[depth].set(Waiting { address, event, restores: 0 });
        self.depth.set(depth + 1);
    }
}

impl Waiting {
    fn is_enabled(self, enabled: Enabled<'_>) -> bool {
        match self.event {
            Some(event) if log::is_log_callsite(event) => {
                enabled(&log::query(event, &with_log_target(|it| it.clone())))
            }
            Some(event) => enabled(event),
            None => SPAN_CALLSITES.find(self.address as u64).and_then(|node| node.value.get()).is_some_and(enabled),
        }
    }
}

/// Gives a cell its earlier value back when dropped, also if the program's code panics.
struct Scoped<'a, T: Copy>(&'a Cell<T>, T);

impl<'a, T: Copy> Scoped<'a, T> {
    #[inline(always)]
    fn set(cell: &'a Cell<T>, value: T) -> Self {
        Scoped(cell, cell.replace(value))
    }
}

impl<T: Copy> Drop for Scoped<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}
