//! What a program can ask of its recording: to start, to change, to be saved and to end.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::ring::store_all;
use aftertrace_core::store::{DumpKind, JournalEntry, places};
use aftertrace_core::sys::{clock, user};
use aftertrace_core::trace::Cause;
use aftertrace_core::wire::live::{LiveLayout, at};
use aftertrace_core::wire::status::{self, EndingBlock};
use aftertrace_core::wire::text;

use super::error::warn;
use super::hooks::{self, Filters, Recorder};
use super::live_file::{Identity, LiveFile};
use super::outputs::{self, Sink};
use super::recording::{Recording, SAVED, State};
use super::settings::{DumpAtExit, Settings, WhenFull};
use super::streamer::Streamer;
use super::{Builder, Error, exit};
use crate::capture::self_tracing_guard::SelfTracingGuard;
use crate::capture::shared::{self, Shared};
use crate::capture::{self, Filter};
use crate::sys::process;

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
    let mut filters = hooks::control();
    if let Some(recorder) = hooks::current() {
        install(recorder.recording.shared, &mut filters, filter);
    }
    Ok(())
}

/// Waits until what has been recorded so far is in the outputs. With no outputs it does nothing.
///
/// # Errors
/// When an output has failed, or the outputs have taken nothing for two seconds.
pub fn flush() -> Result<(), Error> {
    let Some(streamer) = hooks::current().and_then(|it| it.recording.streamer.as_ref()) else { return Ok(()) };
    if !streamer.flush() {
        return Err(Error::new("an output is stalled"));
    }
    streamer.failure().cloned().map_or(Ok(()), Err)
}

/// Saves the rings now, with `reason` as the dump's message, and gives its path; or `None` when nothing is recording.
///
/// The calling thread writes the file, and the others go on.
///
/// ```no_run
/// if let Some(path) = aftertrace::dump("the totals do not add up")? {
///     eprintln!("see {}", path.display());
/// }
/// # Ok::<(), aftertrace::Error>(())
/// ```
///
/// # Errors
/// When the dump cannot be written, or has no room under `AFTERTRACE_DISK`.
pub fn dump(reason: &str) -> Result<Option<PathBuf>, Error> {
    let Some(Recorder { recording, .. }) = hooks::current() else { return Ok(None) };
    let _guard = SelfTracingGuard::begin();
    let ending = EndingBlock { message: reason, ..Recording::ending_here(Cause::Requested) };
    let path = recording.dump(&ending, DumpKind::Requested)?;
    warn(format_args!("{SAVED} {}", path.display()));
    Ok(Some(path))
}

/// Ends the recording before the process ends: completes the outputs, and removes the live file.
///
/// Call it before `exec` or `_exit`, which would look like a kill. Recording cannot start again in this process.
///
/// # Errors
/// As [`flush`]. The recording has ended all the same.
pub fn shutdown() -> Result<(), Error> {
    let control = hooks::control();
    let Some(Recorder { recording, desk, is_shut_down, .. }) = hooks::own() else { return Ok(()) };
    if !recording.claim_closing() {
        drop(control);
        exit::wait_until_closed(recording);
        return Ok(());
    }
    is_shut_down.store(true, Relaxed);
    capture::install_filter(None);
    drop(control);
    let dumps = recording.settings.dump_at_exit == DumpAtExit::Always;
    let ended = exit::end(recording, desk, &Recording::ending_here(Cause::Shutdown), None, dumps);
    recording.note_closed();
    ended?;
    recording.streamer.as_ref().and_then(Streamer::failure).cloned().map_or(Ok(()), Err)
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
    if !user::is_privileged() {
        settings.override_from(|name| std::env::var_os(name), &mut problems);
    }
    if cfg!(aftertrace_off) || !settings.enabled {
        return Ok(());
    }
    hooks::prepare();
    let mut filters = hooks::control();
    if hooks::has_started() {
        return Err(Error::new("recording has already started"));
    }
    problems.into_iter().try_for_each(&mut *tolerate)?;
    clock::choose();
    let identity = Identity::of_this_process(clock::sync_point());
    let stem = identity.stem();
    let dump_folder = places::dump_folder(settings.dump_dir.as_deref()).map(Some).or_else(|error| {
        tolerate(Error::new(format_args!("there is no folder for dumps: {error}; set AFTERTRACE_DIR"))).map(|()| None)
    })?;
    let mut sinks: Vec<_> = sinks.into_iter().map(|sink| ("the builder's output".to_owned(), sink)).collect();
    let mut claims = Vec::new();
    for output in &settings.outputs {
        let name = output.destination.to_string();
        match Sink::prepare(output, &stem, settings.rotation) {
            Ok((sink, claim)) => {
                sinks.push((name, sink));
                claims.push(claim);
            }
            Err(error) => tolerate(outputs::failure(&name, error))?,
        }
    }
    let file = create_live_file(&settings, &identity, tolerate)?;
    file.live.header()[at::DISK].store(settings.disk.max(1), Relaxed);
    let shared: &'static Shared = Box::leak(Box::new(Shared::new(file.live, hooks::first_site())));
    shared.allocator.grow_ahead();
    shared.beat(clock::sync_point());
    let (streamer, state) = ((!sinks.is_empty()).then(|| Streamer::new(shared)), State::default());
    let recorder =
        Recorder::new(Recording { shared, settings, file, stem, dump_folder, streamer, _claims: claims, state });
    let recording = &recorder.recording;
    spawn_threads(recorder, sinks).or_else(tolerate).inspect_err(|_| recording.file.remove())?;
    if let Some(journal) = &recording.settings.journal {
        let [live_file, dumps] =
            [&recording.file.path, &recording.dump_folder].map(|it| it.clone().unwrap_or_default());
        JournalEntry { stem: recording.stem.clone(), live_file, dumps }.append_to(journal);
    }
    recorder.take_office();
    shared::set(Some(shared));
    install(shared, &mut filters, recording.settings.filter.clone());
    Ok(())
}

fn create_live_file(settings: &Settings, identity: &Identity, tolerate: Tolerate<'_>) -> Result<LiveFile, Error> {
    let layout = LiveLayout::within(settings.memory);
    LiveFile::create(settings.live_dir.as_deref(), layout, identity).or_else(|error| {
        let folder = settings.live_dir.clone().unwrap_or_else(places::default_live_folder);
        let lost = "a kill would leave no record, and `--pid` cannot see this process";
        tolerate(Error::new(format_args!("cannot create the live file in {}: {error}; {lost}", folder.display())))?;
        LiveFile::anonymous(layout, identity)
            .map_err(|error| Error::new(format_args!("cannot map memory for the rings: {error}; nothing is recorded")))
    })
}

fn spawn_threads(recorder: &'static Recorder, sinks: Vec<(String, Sink)>) -> Result<(), Error> {
    let recording = &recorder.recording;
    let streaming = recording.streamer.as_ref().map_or(Ok(()), |streamer| {
        recording.shared.allocator.set_streaming(true, recording.settings.when_full == WhenFull::Wait);
        // With nothing to stream to, running it here only releases whoever would wait for it.
        spawn("aftertrace-out", || streamer.run(sinks)).inspect_err(|_| streamer.run(Vec::new()))
    });
    streaming.and(spawn("aftertrace", || recorder.keep()))
}

fn install(shared: &Shared, known: &mut Filters, filter: Filter) {
    let place = known.iter().position(|known| **known == filter).unwrap_or_else(|| {
        known.push(Box::leak(Box::new(filter)));
        known.len() - 1
    });
    let text = text::encode(known[place].text(), status::FILTER_WORDS);
    store_all(&shared.live.status()[status::at::FILTER..], text);
    capture::install_filter(Some(known[place]));
}

/// Starts a thread that neither records nor takes the program's signals.
fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let silent_body = || {
        capture::never_record_here();
        body();
    };
    let spawned = process::without_signals(|| std::thread::Builder::new().name(name.to_owned()).spawn(silent_body));
    spawned.map(drop).map_err(|error| Error::new(format_args!("cannot start the thread {name}: {error}")))
}
