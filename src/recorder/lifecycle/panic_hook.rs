//! The panic hook, which runs in front of the program's own.

use std::panic::PanicHookInfo;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::state::State;
use super::{crash, exit, global};

/// Installs the hook, unless a forked child has inherited it.
pub(super) fn install() {
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    // A thread that is panicking may not change the hook.
    if !std::thread::panicking() && !IS_INSTALLED.swap(true, Relaxed) {
        let earlier = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| on_panic(info, &earlier)));
    }
}

fn on_panic(info: &PanicHookInfo<'_>, earlier: &dyn Fn(&PanicHookInfo<'_>)) {
    let recorder =
        global::recorder().filter(|it| it.recording.settings.dump_on_panic && global::state() == State::Recording);
    let Some((recorder, panic)) = recorder.and_then(|it| Some((it, it.panics.record(info)?))) else {
        return earlier(info);
    };
    if cfg!(panic = "unwind") {
        recorder.dump_queue.post_panic(panic);
        return earlier(info);
    }
    // The earlier hook may take long to print a backtrace, and other threads would lap their rings meanwhile.
    recorder.recording.shared.allocator.freeze();
    earlier(info);
    if !(crash::IS_HANDLED && recorder.recording.settings.dump_on_signal) {
        exit::end_for_abort(recorder, &panic);
    }
}
