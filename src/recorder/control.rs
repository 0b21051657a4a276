//! The life of the process's one recording.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::error::warn;
use super::live_file::{self, Identity, LiveFile};
use super::outputs::{self, Sink};
use super::settings::{Settings, WhenFull};
use super::streamer::Streamer;
use super::{Builder, Error, keeper};
use crate::formats::native::cause_words;
use crate::record::shared::{self, Shared};
use crate::record::{self, Filter};
use crate::ring::store_all;
use crate::sys::process::{self, AtExit};
use crate::sys::{Leaked, clock};
use crate::trace::Cause;
use crate::wire::live::Layout;
use crate::wire::status::{self, EndingBlock};
use crate::wire::text;

static RECORDER: Leaked<Recorder> = Leaked::none();
/// Every filter that has been in force, since threads may still be reading any of them. Holding it also keeps two
/// threads from starting at once.
static FILTERS: Mutex<Vec<&'static Filter>> = Mutex::new(Vec::new());

/// A recording that has started.
struct Recorder {
    shared: &'static Shared,
    file: LiveFile,
    identity: Identity,
    streamer: Option<Streamer>,
}

/// Starts recording, with the settings in the environment. There is no guard to keep: exit drains the outputs.
///
/// It never fails: it prints one warning about what is wrong, and does what it can. [`Builder`] has more settings.
///
/// ```no_run
/// aftertrace::init();
/// aftertrace::event!("started");
/// ```
pub fn init() {
    Builder::new().init();
}

/// As [`init`], but if something is wrong, it does not start.
///
/// # Errors
/// As [`Builder::try_init`].
pub fn try_init() -> Result<(), Error> {
    Builder::new().try_init()
}

/// Changes what is recorded from now on, as in `set_filter("shop=debug,hyper=off")`.
///
/// The syntax is that of `RUST_LOG`: levels by the start of a target or of a function's path. Before [`init`] it does
/// nothing.
///
/// # Errors
/// When `filter` does not parse. The old one then stays.
pub fn set_filter(filter: &str) -> Result<(), Error> {
    let filter = filter.parse().map_err(Error::new)?;
    if let Some(recorder) = RECORDER.get() {
        recorder.install(&mut filters(), filter);
    }
    Ok(())
}

/// Waits until what has been recorded so far is in the outputs. With no outputs it does nothing.
///
/// # Errors
/// When an output has failed, or the outputs have taken nothing for two seconds.
pub fn flush() -> Result<(), Error> {
    let Some(streamer) = RECORDER.get().and_then(|recorder| recorder.streamer.as_ref()) else { return Ok(()) };
    if !streamer.flush() {
        return Err(Error::new("an output is stalled"));
    }
    streamer.failure().cloned().map_or(Ok(()), Err)
}

pub(super) fn start_anyway(builder: Builder) {
    let mut problems = Vec::new();
    let stopped = start(builder, &mut |problem| {
        problems.push(problem.to_string());
        Ok(())
    });
    problems.extend(stopped.err().map(|problem| problem.to_string()));
    if !problems.is_empty() {
        warn(problems.join(". Also, "));
    }
}

pub(super) fn start_strictly(builder: Builder) -> Result<(), Error> {
    start(builder, &mut Err)
}

/// Decides whether to go on despite a problem.
type Tolerate<'a> = &'a mut dyn FnMut(Error) -> Result<(), Error>;

fn start(Builder { mut settings, sinks, mut problems }: Builder, tolerate: Tolerate<'_>) -> Result<(), Error> {
    if !process::is_privileged() {
        settings.override_from(|name| std::env::var_os(name), &mut problems);
    }
    if cfg!(aftertrace_off) || !settings.enabled {
        return Ok(());
    }
    let mut filters = filters();
    if RECORDER.get().is_some() {
        return Err(Error::new("recording has already started"));
    }
    problems.into_iter().try_for_each(&mut *tolerate)?;
    clock::choose();
    let identity = Identity::of_this_process(clock::sync_point());
    let mut sinks: Vec<_> = sinks.into_iter().map(|sink| ("the builder's output".to_owned(), sink)).collect();
    for output in &settings.outputs {
        let name = output.destination.to_string();
        match Sink::prepare(output) {
            Ok(sink) => sinks.push((name, sink)),
            Err(error) => tolerate(outputs::failure(&name, error))?,
        }
    }
    let file = create_live_file(&settings, &identity, tolerate)?;
    let shared: &'static Shared = Box::leak(Box::new(Shared::new(file.live, 1)));
    shared.supply.grow_ahead();
    shared.beat(clock::sync_point());
    let streamer = (!sinks.is_empty()).then(|| Streamer::new(shared));
    let recorder: &'static Recorder = Box::leak(Box::new(Recorder { shared, file, identity, streamer }));
    recorder.spawn_threads(sinks, settings.when_full).or_else(tolerate).inspect_err(|_| recorder.file.remove())?;
    RECORDER.set(Some(recorder));
    process::call_at_exit::<Recorder>();
    shared::set(Some(shared));
    recorder.install(&mut filters, settings.filter);
    Ok(())
}

fn create_live_file(settings: &Settings, identity: &Identity, tolerate: Tolerate<'_>) -> Result<LiveFile, Error> {
    let layout = Layout::within(settings.memory);
    LiveFile::create(settings.live_dir.as_deref(), layout, identity).or_else(|error| {
        let folder = settings.live_dir.clone().unwrap_or_else(live_file::default_folder);
        let lost = "a kill would leave no record, and `--pid` cannot see this process";
        tolerate(Error::new(format_args!("cannot create the live file in {}: {error}; {lost}", folder.display())))?;
        LiveFile::anonymous(layout, identity)
            .map_err(|error| Error::new(format_args!("cannot map memory for the rings: {error}; nothing is recorded")))
    })
}

fn filters() -> MutexGuard<'static, Vec<&'static Filter>> {
    FILTERS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Recorder {
    fn spawn_threads(&'static self, sinks: Vec<(String, Sink)>, when_full: WhenFull) -> Result<(), Error> {
        let streaming = self.streamer.as_ref().map_or(Ok(()), |streamer| {
            self.shared.supply.set_streaming(true, when_full == WhenFull::Wait);
            // With nothing to stream to, running it here only releases whoever would wait for it.
            spawn("aftertrace-out", || streamer.run(sinks)).inspect_err(|_| streamer.run(Vec::new()))
        });
        streaming.and(spawn("aftertrace", || keeper::run(self.shared)))
    }

    fn install(&self, known: &mut Vec<&'static Filter>, filter: Filter) {
        let place = known.iter().position(|known| **known == filter).unwrap_or_else(|| {
            known.push(Box::leak(Box::new(filter)));
            known.len() - 1
        });
        let text = text::encode(known[place].text(), status::FILTER_WORDS);
        store_all(&self.shared.live.status()[status::at::FILTER..], text);
        record::install_filter(Some(known[place]));
    }
}

impl AtExit for Recorder {
    fn run(status: Option<i32>) {
        let Some(recorder) = RECORDER.get().filter(|recorder| recorder.identity.pid == std::process::id()) else {
            return;
        };
        let (cause, details) = cause_words(Cause::Exit { status });
        let (ticks, thread) = (Some(clock::now()), record::thread_number());
        recorder.shared.live.set_ending(&EndingBlock { cause, details, ticks, thread, ..EndingBlock::default() });
        if recorder.streamer.as_ref().is_some_and(|streamer| !streamer.finish()) {
            warn("an output is stalled; it lacks the last records");
        }
        if status.unwrap_or(0) == 0 {
            recorder.file.remove();
        }
    }
}

/// Starts a thread that neither records nor takes the program's signals.
fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let silent_body = || {
        record::never_record_here();
        body();
    };
    let spawned = process::without_signals(|| std::thread::Builder::new().name(name.to_owned()).spawn(silent_body));
    spawned.map(drop).map_err(|error| Error::new(format_args!("cannot start the thread {name}: {error}")))
}
