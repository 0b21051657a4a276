//! What native stacks say of a thread's wait: whether it is for a lock, and whether it holds up an executor.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use aftertrace_core::trace::Nanos;
use aftertrace_core::trace::observations::{Observations, Occasion, Sighting};

use super::interval::{Interval, millis};
use crate::analysis::native::{NativeFrame, Owner, StackNamer, ThreadStack, paths_of};

/// A wait is first seen up to this long after it began, and last seen up to this long before it ended.
const RESOLUTION: Nanos = millis(150);
/// A holder that has blocked more than this long before anybody waited may as well be a bystander.
const HOLDERS_LEAD: Nanos = millis(400);

/// The functions in which a lock's futex is the lock itself, and those of `parking_lot`, in which it is the thread's.
const FUTEX_LOCKS: [&str; 6] =
    ["lock_contended", "read_contended", "write_contended", "pthread_mutex_lock", "lll_lock_wait", "pthread_rwlock_"];
const PARKING_LOCKS: [&str; 4] = ["lock_slow", "lock_shared_slow", "lock_exclusive_slow", "wait_for_readers"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitKind {
    /// For a lock, with its futex's address if that tells it from other locks.
    Lock(Option<u64>),
    /// For something to do: a message, a connection, another thread's end.
    Work,
    /// A sleep, I/O, or room in a full channel.
    Other,
}

/// What is the same for all waits with one stack.
struct Traits {
    locks: (bool, bool),
    sends: bool,
    is_in_task: bool,
    function: Option<NativeFrame>,
}

/// A time for which a thread was seen blocked.
#[derive(Clone)]
pub struct NativeWait<'a> {
    pub sighting: &'a Sighting,
    pub kind: WaitKind,
    pub time: Interval,
    /// Whether it lasts until the end.
    pub is_open: bool,
    traits: Rc<Traits>,
}

impl NativeWait<'_> {
    /// The innermost of the program's functions.
    pub fn function(&self) -> Option<&NativeFrame> {
        self.traits.function.as_ref()
    }

    /// Whether an executor was polling a task on this thread.
    pub fn is_in_task(&self) -> bool {
        self.traits.is_in_task
    }

    pub fn is_for_lock(&self) -> bool {
        matches!(self.kind, WaitKind::Lock(_))
    }

    pub fn is_in_function_of(&self, other: &NativeWait<'_>) -> bool {
        self.function().zip(other.function()).is_some_and(|(own, other)| own.label() == other.label())
    }
}

/// A time in which threads waited for one lock, and none of them got it.
pub struct Stall<'w, 'a> {
    pub waiters: Vec<&'w NativeWait<'a>>,
    pub time: Interval,
    pub is_open: bool,
}

/// All waits of a recording up to some time, by when they began.
pub struct NativeWaits<'a>(pub Vec<NativeWait<'a>>);

impl<'a> NativeWaits<'a> {
    /// `is_current` says whether a wait that has begun by `end` still lasts then.
    pub fn new(
        observations: &'a Observations,
        end: Nanos,
        is_current: impl Fn(&Sighting) -> bool,
        namer: &mut StackNamer<'_>,
    ) -> NativeWaits<'a> {
        let mut known = HashMap::new();
        let is_wait =
            |it: &&Sighting| it.since <= end && matches!(it.occasion, Occasion::Blocked | Occasion::WasBlocked);
        let waits = observations.sightings.values().filter(is_wait).map(|sighting| {
            let traits =
                Rc::clone(known.entry(sighting.stack).or_insert_with(|| Rc::new(Traits::of(&namer.name(sighting)))));
            let kind = match (sighting.call.as_str(), traits.locks) {
                ("futex", (true, _)) => WaitKind::Lock(sighting.object),
                ("futex", (_, true)) => WaitKind::Lock(None),
                ("futex", _) if !traits.sends => WaitKind::Work,
                ("accept" | "accept4" | "epoll_wait" | "epoll_pwait" | "epoll_pwait2" | "rt_sigtimedwait", _) => {
                    WaitKind::Work
                }
                _ => WaitKind::Other,
            };
            let time = Interval { from: sighting.since, to: sighting.until.min(end) };
            NativeWait { sighting, kind, time, is_open: is_current(sighting), traits }
        });
        NativeWaits(waits.collect())
    }

    /// The wait of a thread that covers the most of `time`.
    pub fn longest_within(&self, tid: u64, time: Interval) -> Option<&NativeWait<'a>> {
        let own = self.0.iter().filter(|wait| wait.sighting.tid == tid && wait.time.within(time).length() > Nanos(0));
        own.max_by_key(|wait| wait.time.within(time).length())
    }

    /// The longest stall of each lock, and the one that lasts until the end. Locks without an address go by the function
    /// that waits.
    pub fn stalls(&self, is_wanted: impl Fn(&NativeWait<'a>) -> bool) -> Vec<Stall<'_, 'a>> {
        let mut by_lock = BTreeMap::<_, Vec<_>>::new();
        for wait in self.0.iter().filter(|wait| is_wanted(wait)) {
            if let WaitKind::Lock(address) = wait.kind {
                by_lock.entry(address.ok_or_else(|| wait.function().map(NativeFrame::label))).or_default().push(wait);
            }
        }
        by_lock.into_values().flat_map(|waits| stalls_of_lock(&waits)).collect()
    }

    /// The thread that was most likely the holder during `stall`: the only one that blocked at about its start, and
    /// went on at its end.
    pub fn suspect(&self, stall: &Stall<'_, 'a>) -> Option<&NativeWait<'a>> {
        let Interval { from, to } = stall.time;
        let fits = |wait: &&NativeWait<'a>| {
            let ends_with_it = !wait.is_open && wait.time.to.since(to).max(to.since(wait.time.to)) <= RESOLUTION;
            let is_waiter = stall.waiters.iter().any(|waiter| waiter.sighting.tid == wait.sighting.tid);
            wait.kind == WaitKind::Other
                && !is_waiter
                && wait.time.from.since(from) <= RESOLUTION
                && from.since(wait.time.from) <= HOLDERS_LEAD
                && if stall.is_open { wait.is_open } else { ends_with_it }
        };
        let mut suspects: Vec<_> = self.0.iter().filter(fits).filter(|wait| wait.function().is_some()).collect();
        // A main thread often sleeps once it has started the others.
        suspects.retain(|wait| wait.sighting.name != "main" || !stall.is_open && wait.is_in_task());
        suspects.first().copied().filter(|first| suspects.iter().all(|other| other.is_in_function_of(first)))
    }

    /// Whether the lock that `waiter` waits for hands out work: its holder waits for a message in the same function, as
    /// in a pool that shares one receiver.
    pub fn hands_out_work(&self, waiter: &NativeWait<'a>) -> bool {
        // Without debug information a thread's closure has no frame of its own, and then the threads' names must do.
        let pool = |wait: &NativeWait<'a>| {
            let sighting: &'a Sighting = wait.sighting;
            wait.function().is_none().then(|| sighting.name.trim_end_matches(char::is_numeric))
        };
        let is_fellow = |wait| waiter.is_in_function_of(wait) || pool(wait).is_some() && pool(wait) == pool(waiter);
        self.0.iter().any(|wait| wait.kind == WaitKind::Work && is_fellow(wait))
    }
}

/// `waits` are by when they began. Each wait that ends means that the lock has changed hands.
fn stalls_of_lock<'w, 'a>(waits: &[&'w NativeWait<'a>]) -> Vec<Stall<'w, 'a>> {
    let mut ends: Vec<_> = waits.iter().filter(|wait| !wait.is_open).map(|wait| wait.time.to).collect();
    ends.sort_unstable();
    let stalled = |wait: &NativeWait<'a>| {
        // Waiters that get the lock one just after the other are seen to end together.
        let earlier = &ends[..ends.partition_point(|&end| end < wait.time.to || wait.is_open)];
        Interval { from: earlier.last().map_or(wait.time.from, |&end| end.max(wait.time.from)), to: wait.time.to }
    };
    let longest = |is_open: bool| {
        let time = waits
            .iter()
            .filter(|wait| wait.is_open == is_open)
            .map(|wait| stalled(wait))
            .max_by_key(|it| it.length())?;
        let waiters = waits.iter().copied().filter(|wait| wait.time.within(time).length() > Nanos(0)).collect();
        Some(Stall { waiters, time, is_open }).filter(|stall| !stall.waiters.is_empty())
    };
    [true, false].into_iter().filter_map(longest).collect()
}

impl Traits {
    fn of(stack: &ThreadStack) -> Traits {
        let own = stack.frames.iter().position(|frame| frame.owner == Owner::Program && frame.function.name.is_some());
        let inner = &stack.frames[..own.unwrap_or(stack.frames.len())];
        let has = |frames: &[NativeFrame], parts: &[&str]| frames.iter().any(|frame| mentions(frame, parts));
        let is_lock = |parts| has(inner, parts) && !has(inner, &["Condvar", "condvar"]);
        Traits {
            locks: (is_lock(&FUTEX_LOCKS), is_lock(&PARKING_LOCKS)),
            sends: inner.iter().any(|frame| frame.label().split(['<', ':']).any(|part| part == "send")),
            is_in_task: is_in_task(&stack.frames),
            function: own.map(|index| stack.frames[index].clone()),
        }
    }
}

/// Whether a frame of the runtime has one of `parts` in its name or its file.
fn mentions(frame: &NativeFrame, parts: &[&str]) -> bool {
    frame.owner != Owner::Program
        && paths_of(&frame.function).iter().any(|path| parts.iter().any(|part| path.contains(part)))
}

/// Whether the innermost frame of an executor is one that polls a task, on a thread that is meant to poll many.
fn is_in_task(frames: &[NativeFrame]) -> bool {
    const POLLS: [&str; 4] = ["tokio::runtime::task::", "async_task::raw::", "LocalPool::poll_pool", "PoolState::work"];
    const SCHEDULERS: [&str; 6] = [
        "tokio::runtime::scheduler::",
        "tokio::task::local::",
        "async_executor::",
        "async_task::raw::",
        "LocalPool::poll_pool",
        "PoolState::work",
    ];
    const MAY_BLOCK: [&str; 4] = ["block_in_place", "exit_runtime", "blocking::Executor", "rayon_core::"];
    const PARKS: [&str; 3] = ["::park::", "::driver::", "::park_"];
    let Some(poll) = frames.iter().position(|frame| mentions(frame, &POLLS)) else { return false };
    let (inner, outer) = frames.split_at(poll);
    // A worker of tokio's is itself a task of the pool for blocking work, so a scheduler inside that one polls nothing.
    let is_own_loop = |frame: &NativeFrame| frame.owner == Owner::Framework && mentions(frame, &PARKS);
    let is_idle = inner.iter().all(|frame| frame.owner != Owner::Program) && inner.iter().any(is_own_loop);
    !is_idle
        && !inner.iter().any(|frame| mentions(frame, &SCHEDULERS[..1]))
        && !frames.iter().any(|frame| mentions(frame, &MAY_BLOCK))
        && outer.iter().any(|frame| mentions(frame, &SCHEDULERS))
}
