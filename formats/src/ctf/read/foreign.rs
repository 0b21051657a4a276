//! Turns the events of other tracers into records, following LTTng's conventions for threads, processors and calls.

use std::collections::HashMap;

use aftertrace_core::trace::{
    Batch, Datum, FieldsBuf, Kind, Level, Outcome, Site, SiteId, SiteKind, Start, Thread, ThreadId,
};

use super::decode::{Node, View};
use super::sink::{Sink, ThreadKey};
use super::stream::StreamReader;
use super::values::{Converter, Sites};
use crate::ctf::tsdl::{EventClass, Scope};

/// Context fields that go to the catalog, and are not repeated in each record.
const THREAD_FIELDS: [&str; 5] = ["vtid", "tid", "vpid", "pid", "procname"];
const CONTEXTS: [Scope; 3] = [Scope::StreamContext, Scope::EventContext, Scope::PacketContext];

/// What is remembered from one foreign event to the next.
#[derive(Debug, Default)]
pub(super) struct Foreign {
    /// By trace and event class.
    events: HashMap<(usize, usize), SiteId>,
    /// By address.
    functions: HashMap<u64, SiteId>,
    /// By thread.
    processors: Vec<Option<u32>>,
}

/// One event, and the indexes of what it belongs to.
pub(super) struct RawEvent<'a> {
    pub(super) stream: &'a StreamReader,
    pub(super) stream_index: usize,
    pub(super) trace: usize,
    pub(super) class: usize,
}

impl Foreign {
    /// Adds the event to `out`, and says which thread it was on.
    pub(super) fn read(
        &mut self,
        event: &RawEvent<'_>,
        sites: &mut Sites,
        sink: &mut Sink,
        out: &mut Batch,
    ) -> ThreadId {
        let view = event.stream.view();
        let class = &view.metadata.events[event.class];
        let thread = match context(view, ["vtid", "tid"]).and_then(Node::number) {
            Some(tid) => sink.thread(ThreadKey::Tid(tid), || Thread::new(tid, tid, "")),
            None => stream_thread(event.stream, event.stream_index, sink),
        };
        identify(view, thread, sink);
        let cpu = view.number(Scope::PacketContext, "cpu_id").map(|cpu| cpu as u32);
        if let Some(cpu) = cpu.filter(|&cpu| thread.entry(&mut self.processors).replace(cpu) != Some(cpu)) {
            sink.emit(out, thread, Kind::Cpu { cpu });
        }
        let kind = self.call(view, class, thread, sink).unwrap_or_else(|| {
            let members = |scope| view.root(scope).into_iter().flat_map(Node::children);
            let contexts = members(Scope::StreamContext).chain(members(Scope::EventContext));
            let fields = members(Scope::Payload).chain(contexts.filter(|it| !THREAD_FIELDS.contains(&it.name())));
            let site = *self.events.entry((event.trace, event.class)).or_insert_with(|| {
                let site = event_site(class, event.stream.time().is_none());
                if fields.clone().count() > FieldsBuf::MAX_SLOTS {
                    event.stream.add_damage(&mut sink.catalog, "an event has over 1024 fields; the rest are left out");
                }
                let names = fields.clone().take(FieldsBuf::MAX_SLOTS).map(Node::name);
                sites.add(&mut sink.catalog, || site.with_fields(names))
            });
            let mut converter = Converter { catalog: &mut sink.catalog, sites, out: &mut sink.fields };
            (0..FieldsBuf::MAX_SLOTS as u16).zip(fields).for_each(|(slot, field)| converter.push(slot, field));
            Kind::Event { site, parent: None }
        });
        sink.emit(out, thread, kind);
        thread
    }

    /// The entry or exit that an event of LTTng's function tracing stands for.
    fn call(&mut self, view: View<'_>, class: &EventClass, thread: ThreadId, sink: &mut Sink) -> Option<Kind> {
        let name = class.name.strip_prefix("lttng_ust_cyg_profile")?;
        let mut function = |address: u64| {
            *self.functions.entry(address).or_insert_with(|| {
                let site = Site::new(SiteKind::Function, format!("{address:#x}")).with_fields(["call_site"]);
                sink.catalog.add_site(site.with_number(address))
            })
        };
        match (name.strip_prefix("_fast").unwrap_or(name), view.number(Scope::Payload, "addr")) {
            (":func_entry", Some(address)) => {
                let site = function(address);
                if let Some(caller) = view.number(Scope::Payload, "call_site") {
                    sink.fields.push(0, Datum::Pointer(caller));
                }
                Some(Kind::Enter { site, start: Start::Recorded })
            }
            (":func_exit", address) => {
                // The fast variant does not say which function ends.
                let top = sink.assembler.stack(thread).last().map_or(SiteId::UNKNOWN, |frame| frame.site);
                Some(Kind::Exit { site: address.map_or(top, function), outcome: Outcome::Returned, above: 0 })
            }
            _ => None,
        }
    }
}

/// The thread that stands for a stream.
pub(super) fn stream_thread(stream: &StreamReader, index: usize, sink: &mut Sink) -> ThreadId {
    sink.thread(ThreadKey::Stream(index), || Thread::new(index as u64 + 1, 0, &stream.name))
}

fn context<'a, const N: usize>(view: View<'a>, names: [&str; N]) -> Option<Node<'a>> {
    names.into_iter().find_map(|name| CONTEXTS.into_iter().find_map(|scope| view.field(scope, name)))
}

/// Takes the thread's name from an event's context, and also the process's name and id if they are still unknown.
fn identify(view: View<'_>, thread: ThreadId, sink: &mut Sink) {
    if let Some(name) = context(view, ["procname"]).and_then(Node::text) {
        if sink.catalog.thread(thread).tid != 0 {
            sink.name_thread(thread, name);
        }
        if sink.catalog.process.program.is_empty() {
            sink.catalog.process.program = String::from_utf8_lossy(name).into_owned();
        }
    }
    if sink.catalog.process.pid == 0 {
        sink.catalog.process.pid = context(view, ["vpid", "pid"]).and_then(Node::number).unwrap_or(0) as u32;
    }
}

fn event_site(class: &EventClass, untimed: bool) -> Site {
    let level = match class.log_level {
        Some(..=3) => Level::Error,
        Some(4) => Level::Warn,
        Some(5..=6) | None => Level::Info,
        Some(7..=13) => Level::Debug,
        Some(_) => Level::Trace,
    };
    let provider = class.name.split_once(':').map_or("", |(provider, _)| provider);
    let mut site = Site::new(SiteKind::Event, &class.name);
    (site.level, site.untimed, site.target) = (level, untimed, provider.into());
    site
}
