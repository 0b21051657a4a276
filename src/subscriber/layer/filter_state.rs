//! Keeps the thread-local state of other layers' per-layer filters correct.
//!
//! When `tracing` calls `enabled`, each per-layer filter stores its verdict in one bit of a thread-local. The next span
//! or event on that thread consumes the bits, whichever callsite they were for. Between the two, the program evaluates
//! field expressions and layers format values, and that code may trace too. A console at `info` never meets this alone,
//! because its callsites are cached as always or never enabled. It does once the recorder enables `debug`.
//!
//! The bits are private to `tracing-subscriber`. So this module tracks which callsite they are for, and when that is
//! the wrong one, calls `enabled` again to rewrite them. Under `reload`, it can do so only for the layers below.

use std::cell::{Cell, RefCell};
use std::ptr;

use tracing_core::{Dispatch, Event, Metadata, Subscriber};
use tracing_subscriber::layer::Context;

use super::placement::{Placement, Stack};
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
            rehearsed: Cell::new(0),
            waiting: [const { Cell::new(Waiting { address: 0, event: None, restores: 0 }) }; MAX_WAITING],
            depth: Cell::new(0),
        }
    };
    /// The targets of the `log` records in `State::waiting`, by position. Their callsites' metadata do not have them.
    static LOG_TARGETS: RefCell<[String; MAX_WAITING]> = const { RefCell::new([const { String::new() }; MAX_WAITING]) };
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
    /// The address of the event that this module is dispatching only to have filters asked about it.
    rehearsed: Cell<usize>,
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

/// The layers whose filters this module can ask.
#[derive(Clone, Copy)]
pub(super) struct Layers<'a> {
    pub(super) stack: &'a Stack,
    pub(super) below: &'a dyn Below,
}

/// The layers that were added to the subscriber before this one.
pub(super) trait Below {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool;
}

impl<S: Subscriber> Below for Context<'_, S> {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        Context::enabled(self, metadata)
    }
}

pub(super) fn register(metadata: &'static Metadata<'static>) {
    // The callsite of `span_enabled!` looks like a span's, but no span follows.
    if metadata.is_span() && !metadata.name().starts_with("enabled ") {
        SPAN_CALLSITES.insert(address(metadata) as u64).inspect(|node| node.value.set(Some(metadata)));
    }
}

/// Notes a call of `enabled`. Returns false for a span that exists only because the recorder is formatting a value,
/// or that the layers below have refused.
#[inline]
pub(super) fn on_enabled(metadata: &Metadata<'_>, tracks_spans: bool, layers: Layers<'_>) -> bool {
    STATE.with(|state| {
        state.last_asked.set(address(metadata));
        if !metadata.is_span() || state.is_asking.get() {
            return true;
        }
        if tracks_spans && !state.is_formatting.get() {
            // Learning of a refusal later would clear the verdicts of the layers above, which only the dispatcher restores.
            if !layers.stack.is_reentrant() && !layers.below.enabled(metadata) {
                return false;
            }
            state.push(address(metadata), None);
        }
        !state.is_formatting.get()
    })
}

/// Returns true if `event` can be delivered as it is. Otherwise this delivers the event, and returns false.
/// `may_miss_calls` says that `enabled` may have been called for other callsites without this layer being told.
#[inline(always)]
pub(super) fn before_event(event: &Event<'_>, layers: Layers<'_>, may_miss_calls: bool) -> bool {
    let metadata = event.metadata();
    let is_usual = STATE.with(|state| {
        let is_usual = state.last_asked.get() == address(metadata) && state.depth.get() == 0 && !may_miss_calls;
        if is_usual {
            state.last_asked.set(CONSUMED);
            state.push(address(metadata), Some(metadata));
        }
        is_usual
    });
    is_usual || before_event_slow(event, layers, may_miss_calls)
}

/// As [`before_event`], for a `log` record, a nested event, or an event whose verdicts were overwritten.
#[inline(never)]
fn before_event_slow(event: &Event<'_>, layers: Layers<'_>, may_miss_calls: bool) -> bool {
    let metadata = event.metadata();
    // `tracing-log` runs none of the program's code between `enabled` and the event.
    let is_log = log::is_log_callsite(metadata);
    let (has_verdicts, is_nested, is_redispatched) = STATE.with(|state| {
        let has_verdicts = state.last_asked.replace(CONSUMED) == address(metadata) && !may_miss_calls || is_log;
        (has_verdicts, state.depth.get() > 0, state.redispatched.get() == address(event))
    });
    if (is_nested || !has_verdicts) && !is_redispatched {
        if let Some(dispatch) = layers.stack.reentrant_dispatch() {
            redispatch(event, has_verdicts, &dispatch);
            return false;
        }
        if !has_verdicts {
            ask(|| layers.below.enabled(metadata));
        }
    }
    let position = STATE.with(|state| state.push(address(metadata), Some(metadata)));
    if is_log {
        with_log_targets(|targets| log::copy_target(event, &mut targets[position]));
    }
    true
}

/// Delivers `event` to all layers from here, which is the only way to run code after the last layer has received it.
#[cold]
fn redispatch(event: &Event<'_>, has_verdicts: bool, dispatch: &Dispatch) {
    if !has_verdicts {
        ask(|| dispatch.enabled(event.metadata()));
    }
    STATE.with(|state| {
        let _scope = Scoped::set(&state.redispatched, address(event));
        dispatch.event(event);
    });
    restore_innermost(&|metadata| dispatch.enabled(metadata));
}

/// Notes that a span or event has reached this layer. Whatever began to wait after it will never be delivered.
/// Returns whether it was waiting.
#[inline]
pub(super) fn on_delivered(metadata: &Metadata<'_>) -> bool {
    STATE.with(|state| {
        let mut waiting = state.waiting.iter().take(state.depth.get());
        let position = waiting.rposition(|waiting| waiting.get().address == address(metadata));
        position.inspect(|&position| state.depth.set(position)).is_some()
    })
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

/// Restores the verdicts after this layer has received `event`. `was_waiting` is what [`on_delivered`] returned.
#[inline]
pub(super) fn after_event(event: &Event<'_>, was_waiting: bool, is_disturbed: bool, layers: Layers<'_>) {
    #[cold]
    fn restore(event: &Event<'_>, was_waiting: bool, is_disturbed: bool, layers: Layers<'_>) {
        // Where there is a dispatcher, `redispatch` restores what is waiting.
        let Some(dispatch) = layers.stack.reentrant_dispatch() else {
            return restore_innermost(&|waiting| layers.below.enabled(waiting));
        };
        if is_disturbed {
            // Only this placement is sure to be asked `event_enabled`, and only a wrapper that forwards it does ask.
            restore_event(event, &dispatch, was_waiting && layers.stack.placement() == Placement::Direct);
        }
    }
    if is_disturbed || is_anything_waiting() {
        restore(event, was_waiting, is_disturbed, layers);
    }
}

/// Restores the verdicts on `event`, for the layers that receive it after this one.
///
/// A filter's `event_enabled` is part of its verdict, but `Dispatch` calls that only on the way to a delivery. So a
/// rehearsal dispatches the event again, and this layer stops it once the layers above have been asked.
fn restore_event(event: &Event<'_>, dispatch: &Dispatch, can_rehearse: bool) {
    if log::is_log_callsite(event.metadata()) {
        let mut target = String::new();
        log::copy_target(event, &mut target);
        ask(|| dispatch.enabled(&log::query(event.metadata(), &target)));
    } else {
        ask(|| dispatch.enabled(event.metadata()));
    }
    if can_rehearse {
        STATE.with(|state| {
            let _scope = Scoped::set(&state.rehearsed, address(event));
            dispatch.event(event);
        });
    }
}

/// Whether [`restore_event`] is dispatching `event`, which must then go no further.
#[inline]
pub(super) fn is_rehearsal(event: &Event<'_>) -> bool {
    STATE.with(|state| state.rehearsed.get() == address(event))
}

/// Restores the verdicts after this layer has received a new span. The layers above have yet to receive that span, so
/// they need its verdicts. The layers below need those of whatever is waiting around it.
#[inline]
pub(super) fn after_new_span(span: &Metadata<'_>, is_disturbed: bool, layers: Layers<'_>) {
    #[cold]
    fn restore(span: &Metadata<'_>, is_disturbed: bool, layers: Layers<'_>) {
        let dispatch = layers.stack.reentrant_dispatch();
        let restore_span = || dispatch.as_ref().is_some_and(|dispatch| dispatch.enabled(span));
        if is_disturbed {
            ask(restore_span);
        }
        restore_innermost(&|waiting| {
            let is_enabled = layers.below.enabled(waiting);
            if !is_enabled {
                // A global filter's refusal has cleared the verdicts of the layers above too.
                restore_span();
            }
            is_enabled
        });
    }
    if is_disturbed || is_anything_waiting() {
        restore(span, is_disturbed, layers);
    }
}

/// Restores the verdicts on the innermost waiting span or event, if there is one.
#[inline]
pub(super) fn restore_waiting(layers: Layers<'_>) {
    #[cold]
    fn restore(layers: Layers<'_>) {
        match layers.stack.reentrant_dispatch() {
            Some(dispatch) => restore_innermost(&|waiting| dispatch.enabled(waiting)),
            None => restore_innermost(&|waiting| layers.below.enabled(waiting)),
        }
    }
    if is_anything_waiting() {
        restore(layers);
    }
}

/// Calls `enabled` on some layers.
type Enabled<'a> = &'a dyn Fn(&Metadata<'_>) -> bool;

/// Forgets the waiting entries that a global filter has rejected, and restores the verdicts on the innermost other one.
fn restore_innermost(enabled: Enabled<'_>) {
    STATE.with(|state| {
        while let Some(position) = state.depth.get().checked_sub(1) {
            let waiting = state.waiting[position].get();
            if waiting.restores < MAX_RESTORES && ask(|| waiting.is_enabled(position, enabled)) {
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

/// Returns the default while the thread is ending, or if a signal handler finds the targets borrowed.
fn with_log_targets<R: Default>(work: impl FnOnce(&mut [String; MAX_WAITING]) -> R) -> R {
    let result = LOG_TARGETS.try_with(|targets| targets.try_borrow_mut().ok().map(|mut targets| work(&mut targets)));
    result.ok().flatten().unwrap_or_default()
}

#[inline(always)]
fn address<T>(value: &T) -> usize {
    ptr::from_ref(value).addr()
}

impl State {
    /// Returns the new entry's position.
    #[inline]
    fn push(&self, address: usize, event: Option<&'static Metadata<'static>>) -> usize {
        let mut depth = self.depth.get();
        if depth >= MAX_WAITING {
            self.forget_outermost();
            depth = MAX_WAITING - 1;
        }
        self.waiting[depth].set(Waiting { address, event, restores: 0 });
        self.depth.set(depth + 1);
        depth
    }

    #[cold]
    fn forget_outermost(&self) {
        self.waiting.windows(2).for_each(|pair| pair[0].set(pair[1].get()));
        with_log_targets(|targets| targets.rotate_left(1));
    }
}

impl Waiting {
    fn is_enabled(self, position: usize, enabled: Enabled<'_>) -> bool {
        match self.event {
            Some(event) if log::is_log_callsite(event) => {
                enabled(&log::query(event, &with_log_targets(|targets| targets[position].clone())))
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
