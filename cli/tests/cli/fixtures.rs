//! Traces with known answers.

use aftertrace::trace::{
    Access, Cause, Datum, FieldsBuf, Kind, Level, LossCause, Nanos, Origin, Outcome, Region, Site, SiteId, SiteKind,
    SpanId, Start, ThreadId,
};

use crate::traces::{HOSTILE_TEXT, Trace};

pub const US: u64 = 1_000;
pub const MS: u64 = 1_000_000;

/// A site with a file and line.
pub fn located(trace: &mut Trace, kind: SiteKind, name: &str, fields: &[&str]) -> SiteId {
    let mut site = Site::new(kind, name).with_fields(fields.iter().copied());
    (site.file, site.line) = ("src/shop.rs".into(), 10 * (trace.catalog.sites().count() as u32 + 1));
    trace.catalog.add_site(site)
}

pub fn function(trace: &mut Trace, name: &str, fields: &[&str]) -> SiteId {
    located(trace, SiteKind::Function, name, fields)
}

pub fn call(trace: &mut Trace, thread: ThreadId, site: SiteId, since: u64, end: u64) {
    trace.enter(since, thread, site, &[]);
    trace.exit(end, thread, site);
}

/// A span on one thread.
#[derive(Clone, Copy)]
pub struct Task {
    pub thread: ThreadId,
    pub site: SiteId,
    pub span: SpanId,
}

impl Task {
    pub fn new(thread: ThreadId, site: SiteId, number: u64) -> Task {
        Task { thread, site, span: SpanId::new(number).unwrap() }
    }

    pub fn begin(self, trace: &mut Trace, time: u64, parent: Option<Task>, values: &[Datum<'_>]) {
        let (parent, start) = (parent.map(|parent| parent.span), Start::Recorded);
        trace.push(time, self.thread, Kind::Begin { site: self.site, span: self.span, parent, start }, values);
    }

    pub fn resume(self, trace: &mut Trace, time: u64) {
        trace.push(time, self.thread, Kind::Resume { site: self.site, span: self.span, start: Start::Recorded }, &[]);
    }

    pub fn suspend(self, trace: &mut Trace, time: u64) {
        let kind = Kind::Suspend { site: self.site, span: self.span, outcome: Outcome::Returned, above: 0 };
        trace.push(time, self.thread, kind, &[]);
    }

    pub fn end(self, trace: &mut Trace, time: u64) {
        trace.push(time, self.thread, Kind::End { site: self.site, span: self.span, outcome: Outcome::Returned }, &[]);
    }
}

/// Every kind of record, an hour into a run that ends in a segmentation fault.
pub fn crash() -> Trace {
    const T: u64 = 3_600_000 * MS;
    let mut trace = Trace::new();
    let t = &mut trace;
    let (main, worker) = (t.thread("main"), t.thread("worker"));
    let (serve, add) = (function(t, "shop::serve", &["port"]), function(t, "shop::Cart::add", &["item", "error"]));
    let (price, miss) = (function(t, "shop::price", &[]), t.site(SiteKind::Event, "cache miss", &["key"]));
    let checkout = located(t, SiteKind::Async, "shop::checkout", &["id"]);
    let query = located(t, SiteKind::Async, "shop::db::query", &["table"]);
    let mut layout = Site::new(SiteKind::Type, "shop::Item");
    layout.number = 16;
    let layout = t.catalog.add_site(layout);
    t.push(MS, main, Kind::Enter { site: serve, start: Start::Restored }, &[Datum::Uint(8080)]);
    t.push(T, main, Kind::Lost { count: 12_345, cause: LossCause::Overwritten }, &[]);
    t.push(T, main, Kind::Cpu { cpu: 1 }, &[]);
    t.enter(T, main, add, &[Datum::Str("tea".into())]);
    call(t, main, price, T + 10 * US, T + 40 * US);
    t.push(T + 50 * US, main, Kind::Event { site: miss, parent: None }, &[Datum::Str("tea".into())]);
    let mut error = FieldsBuf::new();
    error.push(1, Datum::Formatted("sold out".into()));
    t.push_fields(T + 90 * US, main, Kind::Exit { site: add, outcome: Outcome::Returned, above: 0 }, &error);
    for id in 1..=6 {
        let (outer, inner) = (Task::new(worker, checkout, 2 * id - 1), Task::new(worker, query, 2 * id));
        let time = T + id * MS;
        outer.begin(t, time, None, &[Datum::Uint(id)]);
        outer.resume(t, time);
        inner.begin(t, time + 5 * US, Some(outer), &[Datum::Str("orders".into())]);
        outer.suspend(t, time + 20 * US);
    }
    let (outer, inner) = (Task::new(worker, checkout, 1), Task::new(worker, query, 2));
    t.push(T + 7 * MS, worker, Kind::Update { site: query, span: inner.span }, &[Datum::Str("users".into())]);
    t.push(T + 7 * MS, worker, Kind::Follows { site: query, span: inner.span, cause: outer.span }, &[]);
    inner.end(t, T + 7 * MS);
    outer.end(t, T + 8 * MS);
    let (origin, access) = (Origin::Heap, Access { address: 0x1000, size: 8, atomic: true, unaligned: false });
    let region = Region { site: layout, address: 0x1000, count: 4, origin, start: Start::Recorded };
    let release = Kind::Release { address: 0x1000, origin };
    for kind in [Kind::Annotate(region), Kind::Write(access), Kind::Read(access), release] {
        t.push(T + 9 * MS, main, kind, &[]);
    }
    t.enter(T + 10 * MS, main, add, &[Datum::Str("jam".into())]);
    t.catalog.untracked = 2;
    let ending = &mut t.catalog.ending;
    ending.cause = Cause::Signal { signal: 11, address: Some(8) };
    (ending.time, ending.thread) = (Some(Nanos(T + 11 * MS)), Some(main));
    trace
}

/// A reader and a writer share a lock. Once, in round 150, the writer rehashes under it for 40 ms.
pub fn rehash() -> Trace {
    let mut trace = Trace::new();
    let t = &mut trace;
    let (reader, writer, timer) = (t.thread("reader"), t.thread("writer"), t.thread("timer"));
    let (get, lock) = (function(t, "store::get", &["key"]), function(t, "store::lock", &[]));
    let (put, rehash) = (function(t, "store::put", &[]), function(t, "store::Table::rehash", &["buckets"]));
    let idle = function(t, "store::idle", &[]);
    t.enter(0, timer, idle, &[]);
    let mut now = 0;
    for round in 0..200 {
        let stall = if round == 150 { 40 * MS } else { 0 };
        t.enter(now, writer, put, &[]);
        if stall > 0 {
            t.enter(now + US, writer, rehash, &[Datum::Uint(65_536)]);
        }
        t.enter(now + 2 * US, reader, get, &[Datum::Uint(round)]);
        t.enter(now + 3 * US, reader, lock, &[]);
        now += stall;
        if stall > 0 {
            t.exit(now + US, writer, rehash);
        }
        t.exit(now + 4 * US, writer, put);
        t.exit(now + 5 * US, reader, lock);
        t.exit(now + (6 + round % 7) * US, reader, get);
        now += 20 * US;
    }
    trace
}

/// Requests that parse and then await a query. Number 7 waits for 30 ms, and number 13 parses for 20 ms.
pub fn requests() -> Trace {
    let mut trace = Trace::new();
    let t = &mut trace;
    let (first, second) = (t.thread("worker-1"), t.thread("worker-2"));
    let (handle, query) =
        (located(t, SiteKind::Async, "web::handle", &["id"]), t.site(SiteKind::Async, "db::query", &[]));
    let parse = function(t, "web::parse", &[]);
    let mut now = 0;
    for id in 1..=20 {
        let (outer, inner) = (Task::new(first, handle, 2 * id), Task::new(first, query, 2 * id + 1));
        outer.begin(t, now, None, &[Datum::Uint(id)]);
        outer.resume(t, now);
        let parsed = now + if id == 13 { 20 * MS } else { 50 * US };
        call(t, first, parse, now + 10 * US, parsed);
        inner.begin(t, parsed, Some(outer), &[]);
        inner.resume(t, parsed);
        inner.suspend(t, parsed + 5 * US);
        outer.suspend(t, parsed + 5 * US);
        now = parsed + if id == 7 { 30 * MS } else { MS };
        let [outer, inner] = [outer, inner].map(|task| Task { thread: second, ..task });
        outer.resume(t, now);
        inner.resume(t, now);
        inner.suspend(t, now + 5 * US);
        inner.end(t, now + 5 * US);
        outer.suspend(t, now + 10 * US);
        outer.end(t, now + 10 * US);
        now += 100 * US;
    }
    trace
}

/// Three requests, one each second from 22:13:21 UTC, each with a job on another thread that begins after the request has
/// ended. A request learns its user after it has logged. Request 2 fails, and its job warns.
pub fn orders() -> Trace {
    let mut trace = Trace::new();
    let t = &mut trace;
    let (web, pool) = (t.thread("web"), t.thread("pool"));
    let request = located(t, SiteKind::Span, "request", &["id", "user"]);
    let (job, pay) = (located(t, SiteKind::Async, "shop::ship", &[]), function(t, "shop::pay", &["return"]));
    let [started, failed, late] = [Level::Info, Level::Error, Level::Warn].map(|level| {
        let mut site = Site::new(SiteKind::Event, "shop").with_fields(["message", "cents"]);
        (site.level, site.target) = (level, "shop".into());
        t.catalog.add_site(site)
    });
    for (id, user) in [(1, "ada"), (2, "bob"), (3, "ada")] {
        let (time, request, job) =
            (id * 1000 * MS, Task::new(web, request, 10 * id), Task::new(pool, job, 10 * id + 1));
        let log = |t: &mut Trace, time, task: Task, site, message: &str| {
            let values = [Datum::Formatted(message.into()), Datum::Uint(100 * id)];
            t.push(time, task.thread, Kind::Event { site, parent: Some(task.span) }, &values);
        };
        request.begin(t, time, None, &[Datum::Uint(id)]);
        request.resume(t, time);
        log(t, time + 1_500, request, started, &format!("order {id} came"));
        let mut learnt = FieldsBuf::new();
        learnt.push(1, Datum::Str(user.into()));
        t.push_fields(time + MS, web, Kind::Update { site: request.site, span: request.span }, &learnt);
        t.enter(time + 2 * MS, web, pay, &[]);
        if id == 2 {
            log(t, time + 3 * MS, request, failed, "Card declined");
        }
        t.push(
            time + 4 * MS,
            web,
            Kind::Exit { site: pay, outcome: Outcome::Returned, above: 0 },
            &[Datum::Bool(id != 2)],
        );
        request.suspend(t, time + 5 * MS);
        request.end(t, time + 5 * MS);
        job.begin(t, time + 6 * MS, Some(request), &[]);
        job.resume(t, time + 6 * MS);
        log(t, time + 7 * MS, job, if id == 2 { late } else { started }, &format!("parcel {id} left"));
        job.suspend(t, time + 8 * MS);
        job.end(t, time + 8 * MS);
    }
    trace
}

/// Hostile text in every place that has text.
pub fn hostile() -> Trace {
    let mut trace = Trace::new();
    trace.catalog.process.program = HOSTILE_TEXT[..7].concat();
    trace.catalog.ending.message = HOSTILE_TEXT.concat();
    trace.catalog.ending.location = HOSTILE_TEXT.concat();
    trace.catalog.ending.cause = Cause::Panic;
    for (time, &text) in (0..).step_by(1000).zip(HOSTILE_TEXT.iter().chain(&["shard 7", "# note"])) {
        let mut site = Site::new(SiteKind::Function, text).with_fields([text]);
        site.file = text.into();
        let (thread, site) = (trace.thread(text), trace.catalog.add_site(site));
        trace.enter(time, thread, site, &[Datum::Formatted(text.into())]);
        trace.enter(time, thread, site, &[Datum::Str(text.into())]);
        trace.exit(time + 500, thread, site);
        let event = trace.site(SiteKind::Event, text, &["message", text]);
        trace.push(time + 500, thread, Kind::Event { site: event, parent: None }, &[Datum::Str(text.into()); 2]);
    }
    trace
}
