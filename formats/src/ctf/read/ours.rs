//! Turns the events of our own writer back into the records that they were.

use aftertrace_core::trace::{Batch, Datum, Field, FieldsBuf, Site, SiteId, SiteKind, Thread};

use super::decode::{Node, View};
use super::sink::{Sink, ThreadKey};
use super::values::{Converter, Sites};
use crate::ctf::comments::{TypeComment, unescape};
use crate::ctf::event_kind::{self, EventKind, NO_THREAD, Numbers};
use crate::ctf::tsdl::Scope;

/// An event whose payload type has a comment that gives its kind.
pub(super) struct OwnEvent<'a> {
    pub(super) trace: usize,
    pub(super) kind: EventKind,
    pub(super) comment: &'a TypeComment,
    pub(super) payload: Node<'a>,
}

/// Adds the event to `out` or to the catalog. Returns `None` if our writer could not have made it.
pub(super) fn read(event: &OwnEvent<'_>, sites: &mut Sites, sink: &mut Sink, out: &mut Batch) -> Option<()> {
    let &OwnEvent { trace, kind, comment, payload } = event;
    let view = payload.view;
    let mut numbers = Numbers::default();
    let holder = if kind.site_kind().is_some() { view.root(Scope::EventContext) } else { Some(payload) };
    for (number, field) in
        numbers.iter_mut().zip(holder.into_iter().flat_map(Node::children)).take(kind.numbers().len())
    {
        *number = field.number()?;
    }
    let (key, tid) = (view.number(Scope::StreamContext, "thread")?, view.number(Scope::StreamContext, "vtid")?);
    let [number, tid] = if kind == EventKind::Thread { [numbers[0], numbers[1]] } else { [key, tid] };
    let thread = (key != u64::from(NO_THREAD))
        .then(|| sink.thread(ThreadKey::Ours(trace, key as u32), || Thread::new(number, tid, "")));
    if kind == EventKind::Thread {
        sink.name_thread(thread?, text(view, "name")?.as_bytes());
        sink.catalog.thread_mut(thread?)?.tid = tid;
    } else if kind == EventKind::Ending {
        let mut ending = event_kind::ending(numbers, thread, |site| sites.get(site))?;
        (ending.message, ending.location) = (text(view, "message")?, text(view, "location")?);
        sink.catalog.ending = ending;
    } else if let Some(site) = view.number(Scope::EventContext, "site") {
        let site = read_untyped(view, kind, site as u32, sites, sink)?;
        sink.emit(out, thread?, kind.record_kind(site, numbers)?);
    } else {
        Converter { catalog: &mut sink.catalog, sites, out: &mut sink.fields }.push_members(payload, comment);
        sink.emit(out, thread?, kind.record_kind(sites.get(comment.site), numbers)?);
    }
    Some(())
}

fn string(node: Node<'_>) -> Option<String> {
    Some(String::from_utf8_lossy(&unescape(node.bytes()?)).into_owned())
}

fn text(view: View<'_>, name: &str) -> Option<String> {
    string(view.field(Scope::Payload, name)?)
}

/// Gathers the values of an event of a general class, and gives its site, which the metadata may not describe.
fn read_untyped(view: View<'_>, kind: EventKind, id: u32, sites: &mut Sites, sink: &mut Sink) -> Option<SiteId> {
    let site_kind = kind.site_kind().unwrap_or(SiteKind::Span);
    let name = text(view, "name")?;
    let site = *sites.described.entry(id).or_insert_with(|| sink.catalog.add_site(Site::new(site_kind, name)));
    let mut grown: Option<Site> = None;
    for pair in view.field(Scope::Payload, "values")?.children() {
        let name = string(pair.children().next()?)?;
        let fields = &grown.as_ref().unwrap_or(sink.catalog.site(site)).fields;
        let slot =
            fields.iter().take(FieldsBuf::MAX_SLOTS).position(|field| field.name == name).unwrap_or(fields.len());
        if slot >= FieldsBuf::MAX_SLOTS {
            return None;
        }
        if slot == fields.len() {
            grown.get_or_insert_with(|| sink.catalog.site(site).clone()).fields.push(Field::new(name));
        }
        sink.fields.push(slot as u16, Datum::Formatted((&*unescape(pair.children().nth(1)?.bytes()?)).into()));
    }
    if let Some(grown) = grown {
        sink.catalog.set_site(site, grown);
    }
    Some(site)
}
