//! Threads that race to start, end and crash.

use loom::cell::Cell;
use loom::thread;

use crate::atomic::{check, leak};
use crate::state::{Event, Lifecycle, State};

fn recording() -> &'static Lifecycle {
    let lifecycle = leak(Lifecycle::new());
    [Event::Start, Event::StartSucceeded].into_iter().for_each(|event| assert!(lifecycle.apply(event).is_ok()));
    lifecycle
}

/// Does a job if the lifecycle gives it to this thread, and says whether it did.
fn attempt(lifecycle: &Lifecycle, [begin, end]: [Event; 2], job: impl FnOnce()) -> bool {
    let has_job = lifecycle.apply(begin).is_ok();
    if has_job {
        job();
        let _may_be_overtaken = lifecycle.apply(end);
    }
    has_job
}

#[test]
fn codes_are_the_places_in_the_list() {
    assert!(State::ALL.iter().map(|&state| state as usize).eq(0..State::ALL.len()));
}

#[test]
fn a_forked_child_never_records_and_can_always_start() {
    for state in State::ALL {
        let child = state.after(Event::Fork).unwrap_or(state);
        assert!(!child.records() && child.after(Event::Start) == Some(State::Starting), "{state:?}");
    }
}

#[test]
fn a_start_follows_a_failed_one_and_whoever_sees_recording_sees_the_recorder() {
    check(|| {
        // loom fails the model if two threads touch the cell with no ordering between them.
        let (lifecycle, recorder) = (leak(Lifecycle::new()), leak(Cell::new("none")));
        let failed =
            thread::spawn(move || attempt(lifecycle, [Event::Start, Event::StartFailed], || recorder.set("bad")));
        let good =
            thread::spawn(move || attempt(lifecycle, [Event::Start, Event::StartSucceeded], || recorder.set("good")));
        if lifecycle.state().records() {
            assert_eq!(recorder.get(), "good");
        }
        let (failed, started) = (failed.join().unwrap(), good.join().unwrap());
        assert!(failed || started);
        assert_eq!(lifecycle.state(), if started { State::Recording } else { State::NotStarted });
    });
}

#[test]
fn of_an_exit_and_a_shutdown_one_does_the_work_and_the_other_sees_it_done() {
    check(|| {
        let (lifecycle, saves) = (recording(), leak(Cell::new(0)));
        let end = move |last| {
            if !attempt(lifecycle, [Event::End, last], || saves.set(saves.get() + 1)) && lifecycle.state().has_ended() {
                assert_eq!(saves.get(), 1);
            }
        };
        let other = thread::spawn(move || end(Event::ShutDown));
        end(Event::EndSaved);
        other.join().unwrap();
        assert!(saves.get() == 1 && lifecycle.state().has_ended());
    });
}

#[test]
fn crashes_are_saved_one_at_a_time_even_during_an_exit() {
    check(|| {
        let (lifecycle, saves) = (recording(), leak(Cell::new(0)));
        let crash = move || attempt(lifecycle, [Event::Crash, Event::CrashSaved], || saves.set(saves.get() + 1));
        let crashes = [thread::spawn(crash), thread::spawn(crash)];
        attempt(lifecycle, [Event::End, Event::EndSaved], || ());
        let saved = crashes.into_iter().map(|thread| thread.join().unwrap()).filter(|&saved| saved).count();
        assert!(saved > 0 && saves.get() == saved);
        assert_eq!(lifecycle.state(), State::Ended);
    });
}
