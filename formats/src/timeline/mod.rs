//! Records as a timeline viewer wants them: slices that nest strictly, and instants, on named tracks.
//!
//! Perfetto's UI opens both its own protobuf and Chrome's JSON, so the two are encodings of this one picture.

mod lanes;

use std::collections::HashSet;

use aftertrace_core::trace::{
    Catalog, Cause, Datum, Fields, Kind, Level, Nanos, Omissions, Outcome, Record, SiteId, SpanId, Start, ThreadId,
};

use self::lanes::Lanes;
pub(crate) use self::lanes::{Lane, Task};
use crate::nested::Nested;

/// Above every id that Linux gives a thread.
const FIRST_SPARE_TID: u32 = 1 << 22;

/// Where a [`Mark`] is drawn.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Track {
    Thread(ThreadId),
    Span(SpanId, Lane),
    Process,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Begin,
    End,
    Instant,
}

/// An argument that is ours rather than the program's. Its name starts with `@`, and needs no escaping.
pub(crate) type Note<'a> = Option<(&'static str, Datum<'a>)>;

/// An instant, or one end of a slice.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark<'a> {
    pub(crate) phase: Phase,
    pub(crate) time: Nanos,
    pub(crate) track: Track,
    /// Names the fields, and the mark itself unless it has a label. It is in the catalog, or is the unknown site.
    pub(crate) site: SiteId,
    pub(crate) label: Option<&'a str>,
    pub(crate) fields: Fields<'a>,
    pub(crate) notes: &'a [Note<'a>],
    /// Marks with the same span here are joined by arrows.
    pub(crate) flow: Option<SpanId>,
}

/// An encoding of the timeline. A track is described before its first mark, and again if it gets another name.
pub(crate) trait Canvas {
    fn process(&mut self, catalog: &Catalog, pid: u32, name: &str);
    fn thread(&mut self, thread: ThreadId, pid: u32, tid: u32, name: &str);
    fn lane(&mut self, catalog: &Catalog, lane: Lane, task: Task);
    fn mark(&mut self, catalog: &Catalog, mark: &Mark<'_>);
}

#[derive(Debug, Default)]
pub(crate) struct Timeline {
    nested: Nested,
    tracks: Tracks,
}

#[derive(Debug, Default)]
struct Tracks {
    now: Nanos,
    pid: u32,
    /// Counts batches, so that a thread's name is looked at once in each.
    round: u64,
    threads: Vec<ThreadTrack>,
    tids: HashSet<u32>,
    spare_tids: u32,
    lanes: Lanes,
    memory_records: u64,
    cpu_records: u64,
}

#[derive(Debug, Default)]
struct ThreadTrack {
    round: u64,
    /// 0 until the thread is described.
    tid: u32,
    name: String,
}

impl Timeline {
    /// Comes before the records of each batch.
    pub(crate) fn prepare(&mut self, catalog: &Catalog, canvas: &mut impl Canvas) {
        let tracks = &mut self.tracks;
        if tracks.round == 0 {
            let process = &catalog.process;
            // Viewers take process 0 for the kernel's idle task.
            tracks.pid = viewable_id(process.pid.into()).unwrap_or(1);
            canvas.process(catalog, tracks.pid, if process.program.is_empty() { "process" } else { &process.program });
        }
        tracks.round += 1;
    }

    #[inline]
    pub(crate) fn push(&mut self, catalog: &Catalog, record: Record<'_>, canvas: &mut impl Canvas) {
        self.tracks.describe_thread(catalog, record.thread, canvas);
        self.nested.push(record, |record| self.tracks.draw(catalog, record, canvas));
    }

    /// Marks the ending, and says what was not drawn.
    pub(crate) fn finish(&mut self, catalog: &Catalog, canvas: &mut impl Canvas) -> Omissions {
        self.prepare(catalog, canvas);
        catalog.threads().for_each(|(thread, _)| self.tracks.describe_thread(catalog, thread, canvas));
        self.tracks.draw_ending(catalog, canvas);
        let mut omissions = Omissions::default();
        omissions.add("memory records left out", self.tracks.memory_records);
        omissions.add("processor numbers left out", self.tracks.cpu_records);
        omissions
    }

    /// Ends every open slice as unfinished, after everything else.
    pub(crate) fn close_slices(&mut self, catalog: &Catalog, canvas: &mut impl Canvas) {
        let (tracks, time) = (&mut self.tracks, catalog.ending.time.unwrap_or_default());
        let time = time.max(tracks.now);
        self.nested.finish(|record| tracks.draw(catalog, Record { time, ..record }, canvas));
        let mut open: Vec<_> = tracks.lanes.open().collect();
        open.sort_unstable();
        for (span, site) in open.into_iter().rev() {
            let end = Kind::End { site, span, outcome: Outcome::Unfinished };
            tracks.draw(catalog, Record::new(time, ThreadId::default(), end), canvas);
        }
    }
}

impl Tracks {
    #[inline]
    fn describe_thread(&mut self, catalog: &Catalog, id: ThreadId, canvas: &mut impl Canvas) {
        if std::mem::replace(&mut id.entry(&mut self.threads).round, self.round) != self.round {
            self.name_thread(catalog, id, canvas);
        }
    }

    fn name_thread(&mut self, catalog: &Catalog, id: ThreadId, canvas: &mut impl Canvas) {
        let (thread, track) = (catalog.thread(id), &mut self.threads[id.index()]);
        if track.tid != 0 && track.name == thread.name {
            return;
        }
        // The system reuses its ids, and viewers would draw two threads that share one as the same thread.
        let mut wanted = viewable_id(thread.tid);
        while track.tid == 0 {
            let tid = wanted.take().unwrap_or_else(|| {
                self.spare_tids += 1;
                FIRST_SPARE_TID + self.spare_tids
            });
            track.tid = if self.tids.insert(tid) { tid } else { 0 };
        }
        track.name.clone_from(&thread.name);
        let name = if thread.name.is_empty() { &format!("thread {}", thread.number) } else { &thread.name };
        canvas.thread(id, self.pid, track.tid, name);
    }

    #[inline]
    fn draw(&mut self, catalog: &Catalog, record: Record<'_>, canvas: &mut impl Canvas) {
        let Record { time, thread, kind, fields } = record;
        self.now = time;
        let site = kind.site().filter(|&site| catalog.has_site(site)).unwrap_or(SiteId::UNKNOWN);
        let track = Track::Thread(thread);
        let instant = Mark { phase: Phase::Instant, time, track, site, label: None, fields, notes: &[], flow: None };
        let (begin, end) = (Mark { phase: Phase::Begin, ..instant }, Mark { phase: Phase::End, ..instant });
        match kind {
            Kind::Enter { start, .. } => canvas.mark(catalog, &Mark { notes: &[start_note(start)], ..begin }),
            Kind::Exit { outcome, .. } | Kind::Suspend { outcome, .. } => {
                canvas.mark(catalog, &Mark { notes: &[outcome_note(outcome)], ..end });
            }
            Kind::Resume { span, start, .. } => {
                let notes = &[span_note("@span", Some(span)), start_note(start)];
                canvas.mark(catalog, &Mark { notes, flow: Some(span), ..begin });
            }
            Kind::Begin { span, parent, start, .. } => {
                let (lane, new_in) = self.lanes.begin(site, span, parent);
                if let Some(task) = new_in {
                    canvas.lane(catalog, lane, task);
                }
                let notes = &[span_note("@span", Some(span)), span_note("@parent", parent), start_note(start)];
                canvas.mark(catalog, &Mark { track: Track::Span(span, lane), notes, flow: Some(span), ..begin });
            }
            Kind::End { span, outcome, .. } => {
                let Some(lane) = self.lanes.end(span) else { return };
                canvas.mark(catalog, &Mark { track: Track::Span(span, lane), notes: &[outcome_note(outcome)], ..end });
            }
            Kind::Update { span, .. } | Kind::Follows { span, .. } => {
                let track = self.lanes.of(span).map_or(track, |lane| Track::Span(span, lane));
                let cause = if let Kind::Follows { cause, .. } = kind { Some(cause) } else { None };
                let notes = &[span_note("@span", Some(span)), span_note("@cause", cause)];
                canvas.mark(catalog, &Mark { track, label: Some(kind.name()), notes, ..instant });
            }
            Kind::Event { parent, .. } => {
                let level = catalog.site(site).level;
                let level = text_note("@level", if level == Level::Info { "" } else { level.name() });
                canvas.mark(catalog, &Mark { notes: &[span_note("@parent", parent), level], ..instant });
            }
            Kind::Lost { count, cause } => {
                let notes = &[(count > 0).then_some(("@count", Datum::Uint(count))), text_note("@cause", cause.name())];
                canvas.mark(catalog, &Mark { label: Some("lost records"), notes, ..instant });
            }
            Kind::Read(_) | Kind::Write(_) | Kind::Annotate(_) | Kind::Release { .. } => self.memory_records += 1,
            Kind::Cpu { .. } => self.cpu_records += 1,
            Kind::Reserved(never) => never.unreachable(),
        }
    }

    /// Marks the ending on the process, where it is easy to find, and on its thread, under the calls that were open.
    fn draw_ending(&mut self, catalog: &Catalog, canvas: &mut impl Canvas) {
        let ending = &catalog.ending;
        let (label, detail) = match ending.cause {
            Cause::Unrecorded if ending.time.is_none() => return,
            Cause::Unrecorded => ("last sign of life".into(), None),
            Cause::Running => ("still running".into(), None),
            Cause::Exit { status } => ("exit".into(), status.map(|status| ("@status", Datum::Int(status.into())))),
            Cause::Shutdown => ("shutdown".into(), None),
            Cause::Panic => ("crash: panic".into(), None),
            Cause::Signal { signal, address } => {
                (format!("crash: signal {signal}"), address.map(|address| ("@address", Datum::Pointer(address))))
            }
            Cause::StackOverflow => ("crash: stack overflow".into(), None),
            Cause::Requested => ("dump: requested".into(), None),
            Cause::Slow { site, duration } | Cause::Stuck { site, duration } => (
                format!("dump: {} {}", ending.cause.name(), catalog.site(site).name),
                Some(("@duration_ns", Datum::Uint(duration.0))),
            ),
            Cause::Reserved(never) => never.unreachable(),
        };
        let mark = Mark {
            phase: Phase::Instant,
            time: ending.time.unwrap_or(self.now),
            track: Track::Process,
            site: SiteId::UNKNOWN,
            label: Some(&label),
            fields: Fields::EMPTY,
            notes: &[text_note("@message", &ending.message), text_note("@location", &ending.location), detail],
            flow: None,
        };
        canvas.mark(catalog, &mark);
        if let Some(thread) = ending.thread.filter(|thread| thread.index() < self.threads.len()) {
            self.describe_thread(catalog, thread, canvas);
            canvas.mark(catalog, &Mark { track: Track::Thread(thread), ..mark });
        }
    }
}

/// Viewers keep the ids of processes and threads as positive 32-bit numbers.
fn viewable_id(id: u64) -> Option<u32> {
    (1..=i32::MAX as u64).contains(&id).then_some(id as u32)
}

fn text_note<'a>(name: &'static str, text: &'a str) -> Note<'a> {
    (!text.is_empty()).then(|| (name, Datum::Str(text.into())))
}

fn span_note(name: &'static str, span: Option<SpanId>) -> Note<'static> {
    span.map(|span| (name, Datum::Uint(span.get())))
}

fn start_note(start: Start) -> Note<'static> {
    text_note("@start", start.remark()?)
}

fn outcome_note(outcome: Outcome) -> Note<'static> {
    if outcome == Outcome::Returned { None } else { text_note("@outcome", outcome.name()) }
}
