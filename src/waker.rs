//! The waker that a traced future is polled with. It records who wakes the future, and passes the wake on at once.
//!
//! A poll first gets a [`Loan`], which is on the stack, so a future that is ready at once allocates nothing. Only a clone of
//! that makes a [`Tracker`]. Each clone owns one clone of the executor's waker, and the future owns none. So the executor
//! counts the same references as without the recorder, and drops a task that has no waker left just when it would.
//!
//! Nested futures do not wrap each other's wakers. Each wraps the executor's, so a wake costs the same at any depth.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ptr;
use std::task::{Context, RawWaker, RawWakerVTable, Waker};

use crate::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, const_fn, thread_local};
use crate::capture::wakes::{self, Wakee};

/// What the future and each clone add to a tracker's references.
const OWNER: u64 = 1;
const CLONE: u64 = 2;
const SPARE_TRACKERS: usize = 32;

thread_local! {
    /// A task that keeps calling traced functions takes their trackers from here, and so does not allocate.
    #[allow(clippy::vec_box, reason = "the allocations are what is kept")]
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro takes no constant")]
    static SPARES: RefCell<Vec<Box<Tracker>>> = RefCell::new(Vec::new());
}

static LOAN: RawWakerVTable = RawWakerVTable::new(clone_loan, wake_loan, wake_loan, |_| ());
static TRACKER: RawWakerVTable = RawWakerVTable::new(clone_tracker, wake_tracker, wake_tracker_by_ref, drop_tracker);

/// What has happened since a poll began. The marks only decide what is recorded, so they need no ordering of their own.
struct Marks {
    is_woken: AtomicBool,
    /// A waker that this future does not count can have it polled again, such as that of a future inside it.
    has_other_waker: AtomicBool,
}

impl Marks {
    #[inline(always)]
    fn new() -> Marks {
        Marks { is_woken: AtomicBool::new(false), has_other_waker: AtomicBool::new(false) }
    }

    fn is_any_set(&self) -> bool {
        self.is_woken.load(Relaxed) || self.has_other_waker.load(Relaxed)
    }
}

/// The parts of a waker, which do not own it.
#[derive(Clone, Copy)]
struct Parts(*const (), &'static RawWakerVTable);

impl Parts {
    fn of(waker: &Waker) -> Parts {
        Parts(waker.data(), waker.vtable())
    }

    fn equals(self, other: Parts) -> bool {
        self.0 == other.0 && ptr::eq(self.1, other.1)
    }

    /// # Safety
    /// A waker with these parts must exist for as long as the result is used.
    unsafe fn borrow(self) -> ManuallyDrop<Waker> {
        // SAFETY: the parts are those of a valid waker, which is not dropped here.
        ManuallyDrop::new(unsafe { Waker::new(self.0, self.1) })
    }
}

/// What the clones of one future's waker share.
struct Tracker {
    references: AtomicU64,
    executor: Parts,
    marks: Marks,
    site: AtomicU32,
    /// The future's span while it is suspended, or else 0.
    span: AtomicU64,
    /// The span that has been recorded as having no waker, or 0.
    reported: AtomicU64,
}

impl Tracker {
    /// A tracker that has only its owner.
    fn create(executor: Parts) -> *mut Tracker {
        let [references, span, reported] = [OWNER, 0, 0].map(AtomicU64::new);
        let new = Tracker { references, executor, marks: Marks::new(), site: AtomicU32::new(0), span, reported };
        Box::into_raw(match SPARES.try_with(|spares| spares.try_borrow_mut().ok()?.pop()) {
            Ok(Some(mut spare)) => {
                *spare = new;
                spare
            }
            _ => Box::new(new),
        })
    }

    /// # Safety
    /// The caller gives up `reference`, which it has.
    unsafe fn release(tracker: *const Tracker, reference: u64) {
        // AcqRel: pairs with the other releases, so the last one follows every use, and with the acquires that look for
        // clones.
        // SAFETY: the reference keeps the tracker alive until this subtraction.
        if unsafe { &*tracker }.references.fetch_sub(reference, AcqRel) == reference {
            // SAFETY: it came from a box, and nothing refers to it any more.
            let spare = unsafe { Box::from_raw(tracker.cast_mut()) };
            let _may_be_ending = SPARES.try_with(|spares| {
                spares.try_borrow_mut().ok().filter(|it| it.len() < SPARE_TRACKERS).map(|mut it| it.push(spare))
            });
        }
    }

    fn suspended(&self) -> Option<Wakee> {
        // Acquire: pairs with the release in `Loan::suspend`, which follows the site and the marks.
        let span = Some(self.span.load(Acquire)).filter(|&span| span != 0)?;
        Some(Wakee { site: self.site.load(Relaxed), span })
    }

    /// Records the first wake after a poll. One during a poll is recorded as the poll ends.
    fn note_wake(&self) {
        if !self.marks.is_woken.load(Relaxed) {
            self.marks.is_woken.store(true, Relaxed);
            self.suspended().into_iter().for_each(wakes::woken);
        }
    }

    /// Records that the future cannot be woken, if it has no more than `references`.
    fn report_if_abandoned(&self, references: u64) {
        // Acquire: pairs with `release`, by which a clone that has woken the future goes after setting its mark.
        let has_no_more = || self.references.load(Acquire) == references;
        // A poll may make a new clone just before its span is read.
        let wakee = has_no_more().then(|| self.suspended()).flatten().filter(|_| has_no_more());
        if let Some(wakee) = wakee.filter(|it| !self.marks.is_any_set() && wakes::expects_waker(it.site))
            && self.reported.swap(wakee.span, Relaxed) == 0
        {
            wakes::waker_gone(wakee);
        }
    }

    /// Notes that the future is being polled or dropped.
    fn end_suspension(&self, is_polled: bool) {
        self.span.store(0, Relaxed);
        if self.reported.load(Relaxed) != 0 {
            let wakee = Wakee { site: self.site.load(Relaxed), span: self.reported.swap(0, Relaxed) };
            wakes::needed_no_waker(wakee, is_polled);
        }
    }

    /// Makes `clone` one of the tracker's. An executor whose clones differ from each other gets its own back.
    fn adopt(tracker: *const Tracker, shared: &Tracker, clone: Waker) -> RawWaker {
        let parts = Parts::of(&ManuallyDrop::new(clone));
        if !parts.equals(shared.executor) {
            shared.marks.has_other_waker.store(true, Relaxed);
            return RawWaker::new(parts.0, parts.1);
        }
        shared.references.fetch_add(CLONE, Relaxed);
        RawWaker::new(tracker.cast(), &TRACKER)
    }
}

/// A future's reference to its tracker, if it has one.
pub(crate) struct WakerSlot(AtomicPtr<Tracker>);

impl WakerSlot {
    const_fn! {
        #[inline(always)]
        pub(crate) fn new() -> WakerSlot {
            WakerSlot(AtomicPtr::new(ptr::null_mut()))
        }
    }

    /// The tracker. The owner's reference keeps it alive.
    #[inline(always)]
    fn get(&self) -> *mut Tracker {
        // Acquire: pairs with the exchange in `get_or_create`, since a poll may lend its waker to other threads.
        self.0.load(Acquire)
    }

    fn get_or_create(&self, executor: Parts) -> *mut Tracker {
        Some(self.get()).filter(|tracker| !tracker.is_null()).unwrap_or_else(|| {
            let new = Tracker::create(executor);
            // SAFETY: a tracker that has lost the race was never shared.
            let give_up = |_: &_| unsafe { Tracker::release(new, OWNER) };
            self.0.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire).inspect_err(give_up).err().unwrap_or(new)
        })
    }

    #[inline(never)]
    fn clear(&mut self, is_polled: bool) {
        let tracker = self.get();
        self.0.store(ptr::null_mut(), Relaxed);
        // SAFETY: the slot had the owner's reference, and no loan borrows the slot.
        unsafe {
            (*tracker).end_suspension(is_polled);
            Tracker::release(tracker, OWNER);
        }
    }

    /// Readies the tracker for another poll under `given`, and says whether it can be that poll's waker. Then
    /// `will_wake` holds from poll to poll, as it does without the recorder.
    #[inline(never)]
    fn resume(&mut self, given: &Waker) -> bool {
        // SAFETY: the caller has found a tracker in the slot.
        let (tracker, executor) = (unsafe { &*self.get() }, executor_of(given));
        if tracker.executor.0 != executor.0 {
            self.clear(true);
            return false;
        }
        tracker.end_suspension(true);
        tracker.marks.is_woken.store(false, Relaxed);
        tracker.marks.has_other_waker.store(false, Relaxed);
        tracker.executor.equals(executor)
    }
}

impl Drop for WakerSlot {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.get().is_null() {
            self.clear(false);
        }
    }
}

/// The waker of one poll.
pub(crate) struct Loan<'a> {
    given: &'a Waker,
    slot: &'a WakerSlot,
    marks: Marks,
    lends_tracker: bool,
}

impl<'a> Loan<'a> {
    #[inline(always)]
    pub(crate) fn new(slot: &'a mut WakerSlot, given: &'a Waker) -> Loan<'a> {
        wakes::poll_begins();
        let lends_tracker = !slot.get().is_null() && slot.resume(given);
        Loan { given, slot, marks: Marks::new(), lends_tracker }
    }

    /// Calls `poll` with the loan's waker if `is_lent`, or else with `context`, which the loan was made from.
    #[inline(always)]
    pub(crate) fn poll<R>(
        &self,
        is_lent: bool,
        context: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> R,
    ) -> R {
        let parts = if self.lends_tracker {
            Parts(self.slot.get().cast(), &TRACKER)
        } else {
            Parts(ptr::from_ref(self).cast(), &LOAN)
        };
        // SAFETY: the loan, the tracker and the executor's waker all outlast the poll.
        let waker = unsafe { parts.borrow() };
        let mut own = Context::from_waker(&waker);
        // One call of `poll` lets the compiler inline the future once.
        let chosen = if is_lent { ptr::from_mut(&mut own).cast::<Context<'_>>() } else { ptr::from_mut(context) };
        // SAFETY: both contexts outlast the call. `poll` takes a context of any lifetime, so it cannot keep the waker.
        poll(unsafe { &mut *chosen })
    }

    /// Notes that the poll has returned `Ready`. The future around this one may rely on a waker that it has left behind.
    #[inline(always)]
    pub(crate) fn finish(&self) {
        if !self.slot.get().is_null() || self.marks.is_woken.load(Relaxed) {
            marks_of(self.given).inspect(|outer| outer.has_other_waker.store(true, Relaxed));
        }
    }

    /// Notes that the poll has returned `Pending`.
    #[inline(never)]
    pub(crate) fn suspend(&self, wakee: Wakee) {
        wakes::poll_is_pending(wakee.site, executor_of(self.given).0);
        // SAFETY: the slot's reference keeps a tracker alive.
        let tracker = unsafe { self.slot.get().as_ref() };
        // Acquire: pairs with `release`, as in `report_if_abandoned`.
        let has_clones = tracker.is_some_and(|tracker| tracker.references.load(Acquire) != OWNER);
        let is_marked = |mark: fn(&Marks) -> &AtomicBool| {
            mark(&self.marks).load(Relaxed) || tracker.is_some_and(|tracker| mark(&tracker.marks).load(Relaxed))
        };
        let (is_woken, has_other_waker) = (is_marked(|it| &it.is_woken), is_marked(|it| &it.has_other_waker));
        let can_go_on = has_clones || is_woken || has_other_waker;
        if is_woken {
            wakes::woken(wakee);
        }
        // Only the outermost future knows whether anything in its task can be woken.
        let outer = marks_of(self.given);
        outer.filter(|_| can_go_on).inspect(|outer| outer.has_other_waker.store(true, Relaxed));
        let is_abandoned = !can_go_on && outer.is_none() && wakes::expects_waker(wakee.site);
        let tracker = if is_abandoned { self.slot.get_or_create(executor_of(self.given)) } else { self.slot.get() };
        // SAFETY: as above.
        let Some(tracker) = (unsafe { tracker.as_ref() }) else { return };
        if is_woken {
            tracker.marks.is_woken.store(true, Relaxed);
        }
        if has_other_waker {
            tracker.marks.has_other_waker.store(true, Relaxed);
        }
        tracker.site.store(wakee.site, Relaxed);
        // Release: pairs with the acquire in `suspended`.
        tracker.span.store(wakee.span, Release);
        if is_abandoned {
            tracker.report_if_abandoned(OWNER);
        }
    }
}

fn as_loan(waker: &Waker) -> Option<&Loan<'_>> {
    // SAFETY: a waker with this table points at a loan, which outlasts it.
    ptr::eq(waker.vtable(), &LOAN).then(|| unsafe { &*waker.data().cast() })
}

fn as_tracker(waker: &Waker) -> Option<&Tracker> {
    // SAFETY: a waker with this table points at a tracker, and has a reference to it or borrows the owner's.
    ptr::eq(waker.vtable(), &TRACKER).then(|| unsafe { &*waker.data().cast() })
}

/// The marks of the traced future that `waker` is of.
fn marks_of(waker: &Waker) -> Option<&Marks> {
    as_loan(waker).map(|loan| &loan.marks).or_else(|| Some(&as_tracker(waker)?.marks))
}

/// The executor's waker behind `waker`. It exists for as long as `waker` does.
fn executor_of(mut waker: &Waker) -> Parts {
    while let Some(loan) = as_loan(waker) {
        waker = loan.given;
    }
    as_tracker(waker).map_or_else(|| Parts::of(waker), |tracker| tracker.executor)
}

// `Waker` calls each of the functions below with the data that was paired with its table.

unsafe fn clone_loan(loan: *const ()) -> RawWaker {
    // SAFETY: the loan outlasts its waker, and the given waker outlasts the loan.
    let (loan, clone) = unsafe {
        let loan = &*loan.cast::<Loan<'_>>();
        (loan, Waker::clone(&executor_of(loan.given).borrow()))
    };
    let tracker = loan.slot.get_or_create(Parts::of(&clone));
    // SAFETY: the slot's reference keeps the tracker alive.
    Tracker::adopt(tracker, unsafe { &*tracker }, clone)
}

unsafe fn wake_loan(loan: *const ()) {
    // SAFETY: as in `clone_loan`.
    let loan = unsafe { &*loan.cast::<Loan<'_>>() };
    loan.marks.is_woken.store(true, Relaxed);
    // SAFETY: as in `clone_loan`.
    unsafe { executor_of(loan.given).borrow() }.wake_by_ref();
}

unsafe fn clone_tracker(tracker: *const ()) -> RawWaker {
    // SAFETY: the waker keeps the tracker alive, and the executor's waker too.
    let (shared, executor) = unsafe { borrow_tracker(tracker) };
    Tracker::adopt(tracker.cast(), shared, Waker::clone(&executor))
}

unsafe fn wake_tracker_by_ref(tracker: *const ()) {
    // SAFETY: as in `clone_tracker`.
    let (shared, executor) = unsafe { borrow_tracker(tracker) };
    shared.note_wake();
    executor.wake_by_ref();
}

unsafe fn wake_tracker(tracker: *const ()) {
    // SAFETY: only a clone is woken by value, which owns a reference to the tracker and one of the executor's wakers.
    let executor = unsafe { consume_clone(tracker, Tracker::note_wake) };
    wakes::waker_spent(executor.data());
    executor.wake();
}

unsafe fn drop_tracker(tracker: *const ()) {
    // SAFETY: only a clone is dropped, as in `wake_tracker`.
    drop(unsafe { consume_clone(tracker, |shared| shared.report_if_abandoned(OWNER + CLONE)) });
}

/// # Safety
/// `tracker` is the data of a waker that outlasts the results.
unsafe fn borrow_tracker<'a>(tracker: *const ()) -> (&'a Tracker, ManuallyDrop<Waker>) {
    // SAFETY: a clone owns one of the executor's wakers, and a lent tracker borrows that of the poll.
    unsafe { (&*tracker.cast(), (*tracker.cast::<Tracker>()).executor.borrow()) }
}

/// Gives up a clone's reference after its `last_use`, and gives the executor's waker that it owned.
///
/// # Safety
/// `tracker` is the data of a clone, which is not used again.
unsafe fn consume_clone(tracker: *const (), last_use: impl FnOnce(&Tracker)) -> Waker {
    // SAFETY: the clone's reference lasts until it is released here.
    unsafe {
        let (shared, executor) = borrow_tracker(tracker);
        last_use(shared);
        Tracker::release(tracker.cast(), CLONE);
        ManuallyDrop::into_inner(executor)
    }
}
