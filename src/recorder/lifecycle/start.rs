//! Starting a recording.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::store::{JournalEntry, Stem, places};
use aftertrace_core::sys::clock::{self, TickRate};
use aftertrace_core::sys::user;
use aftertrace_core::wire::live::{LiveLayout, at};

use super::ending::StoredEnding;
use super::global::{self, LIFECYCLE, Recorder};
use super::state::Event;
use super::{crash, exit, fork, maintenance_thread, never_started, panic_hook};
use crate::capture;
use crate::capture::shared::{self, Shared};
use crate::recorder::config::{Builder, Clock, Settings, WhenFull};
use crate::recorder::dumps::{DumpQueue, DumpWriter, RecentPanics};
use crate::recorder::error::Error;
use crate::recorder::live_file::{LiveFile, ProcessInfo};
use crate::recorder::recording::Recording;
use crate::recorder::stream::{self, OutputLock, Sink, WriterThread};
use crate::sys::process;

/// Decides whether to go on despite a problem: `init` does, and `try_init` does not.
type Tolerate<'a> = &'a mut dyn FnMut(Error) -> Result<(), Error>;
/// The outputs, each with its name for messages.
type Sinks = Vec<(String, Sink)>;

pub(crate) fn start(mut builder: Builder, tolerate: Tolerate<'_>) -> Result<(), Error> {
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    never_started::note_init_call();
    if !user::is_privileged() {
        builder.settings.override_from(|name| std::env::var_os(name), &mut builder.problems);
    }
    if cfg!(aftertrace_off) || !builder.settings.enabled {
        return Ok(());
    }
    // These come before the lock is taken: another thread may fork meanwhile, or call `init` from within the loader.
    if !IS_PREPARED.swap(true, Relaxed) {
        fork::install();
        process::stay_loaded();
    }
    let mut control = global::control();
    LIFECYCLE.apply(Event::Start).map_err(|_| Error::new("recording has already started"))?;
    let created = create(builder, tolerate);
    if let Ok(recorder) = created {
        install(recorder);
    }
    let _is_starting = LIFECYCLE.apply(if created.is_ok() { Event::StartSucceeded } else { Event::StartFailed });
    let Recording { shared, settings, .. } = created?.recording;
    shared::set(Some(shared));
    control.install_filter(shared, settings.filter.clone());
    // The program may crash before its next hook, and its dump should show `main` all the same.
    #[cfg(all(feature = "hooks", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    crate::hooks::catch_up();
    Ok(())
}

/// Creates the outputs, the live file and the background threads.
fn create(builder: Builder, tolerate: Tolerate<'_>) -> Result<&'static Recorder, Error> {
    let Builder { settings, sinks, problems } = builder;
    problems.into_iter().try_for_each(&mut *tolerate)?;
    clock::choose(settings.clock == Clock::Auto);
    let process = ProcessInfo::of_this_process(clock::sync_point());
    let stem = process.stem();
    let dump_folder = places::dump_folder(settings.dump_dir.as_deref()).map(Some).or_else(|error| {
        tolerate(Error::new(format_args!("there is no folder for dumps: {error}; set AFTERTRACE_DIR"))).map(|()| None)
    })?;
    let mut sinks: Sinks = sinks.into_iter().map(|sink| ("the builder's output".to_owned(), sink)).collect();
    let _output_locks = create_outputs(&settings, &stem, &mut sinks, tolerate)?;
    let file = create_live_file(&settings, dump_folder.clone(), &process, tolerate)?;
    file.live.header()[at::DISK].store(settings.disk.max(1), Relaxed);
    let shared = leak(Shared::new(file.live, fork::first_site()));
    shared.allocator.grow_ahead();
    let now = clock::sync_point();
    shared.live.heartbeat(now);
    let rate = TickRate::between(process.start, now).unwrap_or(TickRate::NANOSECONDS);
    shared.set_tick_rate(rate);
    clock::keep_steady(rate);
    let writer = (!sinks.is_empty()).then(|| WriterThread::new(shared));
    let recording = leak(Recording { shared, settings, file, stem, writer, _output_locks });
    let dump_writer = leak(DumpWriter::new(recording, dump_folder));
    let recorder = leak(Recorder {
        recording,
        dump_writer,
        dump_queue: DumpQueue::new(dump_writer, fork::is_child()),
        panics: RecentPanics::default(),
        ending: StoredEnding::new(shared.live),
        has_maintenance_thread: AtomicBool::new(false),
        delegated_exit: OnceLock::new(),
    });
    spawn_threads(recorder, sinks).or_else(tolerate).inspect_err(|_| recording.file.remove())?;
    Ok(recorder)
}

/// Tells `aftertrace run` of the recording, makes it the process's, and installs the hooks that save it.
fn install(recorder: &'static Recorder) {
    static HAS_EXIT_HOOK: AtomicBool = AtomicBool::new(false);
    let Recording { settings, file, stem, .. } = recorder.recording;
    if let Some(journal) = &settings.journal {
        let [live_file, dumps] = [&file.path, &recorder.dump_writer.folder].map(|it| it.clone().unwrap_or_default());
        JournalEntry { stem: stem.clone(), live_file, dumps }.append_to(journal);
    }
    global::install(recorder);
    if !HAS_EXIT_HOOK.swap(true, Relaxed) {
        exit::install();
    }
    if settings.dump_on_panic {
        panic_hook::install();
    }
    if settings.dump_on_signal {
        crash::install(recorder);
    }
}

/// Adds the outputs that `settings` name to `sinks`.
fn create_outputs(
    settings: &Settings,
    stem: &Stem,
    sinks: &mut Sinks,
    tolerate: Tolerate<'_>,
) -> Result<Vec<OutputLock>, Error> {
    let mut locks = Vec::new();
    for output in &settings.outputs {
        let name = output.destination.to_string();
        match Sink::prepare(output, stem, settings.rotation) {
            Ok((sink, lock)) => {
                sinks.push((name, sink));
                locks.push(lock);
            }
            Err(error) => tolerate(stream::failure(&name, error))?,
        }
    }
    Ok(locks)
}

fn create_live_file(
    settings: &Settings,
    dump_folder: Option<PathBuf>,
    process: &ProcessInfo,
    tolerate: Tolerate<'_>,
) -> Result<LiveFile, Error> {
    let layout = LiveLayout::within(settings.memory);
    let store = settings.store(&process.stem().program, dump_folder);
    LiveFile::create(settings.live_dir.as_deref(), store, layout, process).or_else(|error| {
        let folder = settings.live_dir.clone().unwrap_or_else(places::default_live_folder);
        let lost = "a kill would leave no record, and `--pid` cannot see this process";
        tolerate(Error::new(format_args!("cannot create the live file in {}: {error}; {lost}", folder.display())))?;
        LiveFile::anonymous(layout, process)
            .map_err(|error| Error::new(format_args!("cannot map memory for the rings: {error}; nothing is recorded")))
    })
}

fn spawn_threads(recorder: &'static Recorder, sinks: Sinks) -> Result<(), Error> {
    let Recording { shared, settings, writer, .. } = recorder.recording;
    let streaming = writer.as_ref().map_or(Ok(()), |writer| {
        shared.allocator.set_streaming(true, settings.when_full == WhenFull::Wait);
        // With no outputs the thread's body returns at once, and releases every thread that would wait for it.
        spawn("aftertrace-out", || writer.run(sinks)).inspect_err(|_| writer.run(Vec::new()))
    });
    let maintaining = spawn("aftertrace", || maintenance_thread::run(recorder));
    recorder.has_maintenance_thread.store(maintaining.is_ok(), Relaxed);
    streaming.and(maintaining)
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

/// Signal handlers and other threads use the parts of a recording until the process ends, so they are never freed.
fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
