//! The panic hook, which runs in front of the program's own.

use std::panic::PanicHookInfo;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::state::State;
use super::{crash, exit, global};

/// Whether our hook exists: installed, or owned by a later hook that calls it. A forked child inherits it.
static EXISTS: AtomicBool = AtomicBool::new(false);

/// Puts our hook in front of the current one, unless it exists.
pub(super) fn install() {
    // A thread that is panicking may not change the hook.
    if !std::thread::panicking() && !EXISTS.swap(true, Relaxed) {
        let hook = Hook { earlier: std::panic::take_hook() };
        std::panic::set_hook(Box::new(move |info| hook.run(info)));
    }
}

struct Hook {
    earlier: Box<dyn Fn(&PanicHookInfo<'_>) + Send + Sync>,
}

impl Hook {
    fn run(&self, info: &PanicHookInfo<'_>) {
        on_panic(info, &self.earlier);
    }
}

/// A program that sets a hook of its own drops ours, which then goes in front of the new one. `set_hook` releases its
/// lock before it drops the old hook, so this cannot deadlock.
impl Drop for Hook {
    fn drop(&mut self) {
        EXISTS.store(false, Relaxed);
        install();
    }
}

fn on_panic(info: &PanicHookInfo<'_>, earlier: &dyn Fn(&PanicHookInfo<'_>)) {
    let recorder =
        global::recorder().filter(|it| it.recording.settings.dump_on_panic && global::state() == State::Recording);
    // A test's thread has the test's name, of which the system keeps only the start.
    let thread = recorder.filter(|it| it.runs_several_tests).map(|_| std::thread::current());
    let test = thread.as_ref().and_then(|thread| thread.name());
    let Some((recorder, panic)) = recorder.and_then(|it| Some((it, it.panics.record(it.recording, info, test)?)))
    else {
        return earlier(info);
    };
    if let Some((stacks, ticks)) = recorder.stacks.zip(panic.ending().ticks) {
        stacks.take_at_panic(ticks);
    }
    if cfg!(panic = "unwind") {
        recorder.dump_queue.post_panic(panic, recorder.has_maintenance_thread.load(Relaxed));
        return recorder.dump_queue.during_panic_hook(|| earlier(info));
    }
    // The earlier hook may take long to print a backtrace, and other threads would lap their rings meanwhile.
    recorder.recording.shared.allocator.freeze();
    earlier(info);
    if !(crash::IS_HANDLED && recorder.recording.settings.dump_on_signal) {
        exit::end_for_abort(recorder, &panic);
    }
}
