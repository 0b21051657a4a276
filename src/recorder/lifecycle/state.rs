//! The recorder's lifecycle: one state in one atomic byte, and one table of its transitions.
//!
//! A transition is a compare-and-swap, so signal handlers and fork handlers may make one, and when several threads
//! race to start or to end the recording, exactly one of them gets the job.

use crate::atomic::Ordering::{AcqRel, Acquire};
use crate::atomic::{AtomicU8, const_fn};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    NotStarted,
    /// A thread is inside `init`.
    Starting,
    Recording,
    /// A signal handler is saving a crash, and no chunk is reused meanwhile.
    Frozen,
    /// A thread is completing the dumps and the outputs, for an exit or for `shutdown`.
    Ending,
    /// The ending is saved and the outputs are complete. Threads still record, so a later crash is saved too.
    Ended,
    /// `shutdown` has ended the recording for good.
    ShutDown,
    /// The parent had called `init`. This process records nothing until it calls `init` itself.
    ForkedChild,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Start,
    StartSucceeded,
    StartFailed,
    Crash,
    CrashSaved,
    /// `exit`, `shutdown`, or a panic that is about to abort with no signal handler.
    End,
    EndSaved,
    /// `shutdown` is about to return.
    ShutDown,
    /// The process is a child that `fork` has just made.
    Fork,
}

impl State {
    pub(crate) const ALL: [State; 8] = {
        use State::*;
        [NotStarted, Starting, Recording, Frozen, Ending, Ended, ShutDown, ForkedChild]
    };

    /// The table of transitions. `None` means that the event is refused, and the state stays.
    pub(crate) const fn after(self, event: Event) -> Option<State> {
        use State::*;
        Some(match (self, event) {
            (NotStarted | ForkedChild, Event::Start) => Starting,
            (Starting, Event::StartSucceeded) => Recording,
            (Starting, Event::StartFailed) => NotStarted,
            (Recording | Ending | Ended, Event::Crash) => Frozen,
            (Frozen, Event::CrashSaved) => Ended,
            (Recording, Event::End) => Ending,
            (Ending, Event::EndSaved) => Ended,
            (Frozen | Ending | Ended, Event::ShutDown) => ShutDown,
            (Starting | Recording | Frozen | Ending | Ended | ShutDown, Event::Fork) => ForkedChild,
            _ => return None,
        })
    }

    /// Whether threads write records.
    pub(crate) const fn records(self) -> bool {
        matches!(self, State::Recording | State::Frozen | State::Ending | State::Ended)
    }

    /// Whether the ending is saved, so that nobody need wait for it.
    pub(crate) const fn has_ended(self) -> bool {
        matches!(self, State::Ended | State::ShutDown)
    }
}

/// The current [`State`].
pub(crate) struct Lifecycle(AtomicU8);

impl Lifecycle {
    const_fn! {
        pub(crate) fn new() -> Lifecycle {
            Lifecycle(AtomicU8::new(State::NotStarted as u8))
        }
    }

    pub(crate) fn state(&self) -> State {
        // Acquire: pairs with the release in `apply`, so that a thread sees all that was done before the transition.
        decode(self.0.load(Acquire))
    }

    /// Makes the transition for `event`, and gives the state before it: as an error if the event was refused.
    pub(crate) fn apply(&self, event: Event) -> Result<State, State> {
        let next = |code| decode(code).after(event).map(|state| state as u8);
        // AcqRel: pairs with the other transitions and with `state`.
        self.0.fetch_update(AcqRel, Acquire, next).map(decode).map_err(decode)
    }
}

fn decode(code: u8) -> State {
    State::ALL[usize::from(code) % State::ALL.len()]
}
