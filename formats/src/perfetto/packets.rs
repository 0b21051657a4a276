//! The timeline as Perfetto's packets.

use aftertrace_core::trace::{Catalog, SiteId, ThreadId};

use super::annotations::Annotations;
use super::proto::{Proto, Tag};
use crate::timeline::{Canvas, Lane, Mark, Phase, Task, Track};

const PACKET: Tag = Tag(1);

mod packet {
    use super::Tag;
    pub(super) const CLOCK_SNAPSHOT: Tag = Tag(6);
    pub(super) const TIMESTAMP: Tag = Tag(8);
    pub(super) const SEQUENCE: Tag = Tag(10);
    pub(super) const EVENT: Tag = Tag(11);
    pub(super) const INTERNED: Tag = Tag(12);
    pub(super) const FLAGS: Tag = Tag(13);
    pub(super) const TRACK: Tag = Tag(60);
}

mod track {
    use super::Tag;
    pub(super) const UUID: Tag = Tag(1);
    pub(super) const NAME: Tag = Tag(2);
    pub(super) const PROCESS: Tag = Tag(3);
    pub(super) const THREAD: Tag = Tag(4);
    pub(super) const PARENT: Tag = Tag(5);
    pub(super) const PID: Tag = Tag(1);
    pub(super) const TID: Tag = Tag(2);
    pub(super) const THREAD_NAME: Tag = Tag(5);
    pub(super) const PROCESS_NAME: Tag = Tag(6);
}

mod event {
    use super::Tag;
    pub(super) const CATEGORY_IID: Tag = Tag(3);
    pub(super) const ANNOTATION: Tag = Tag(4);
    pub(super) const TYPE: Tag = Tag(9);
    pub(super) const NAME_IID: Tag = Tag(10);
    pub(super) const TRACK: Tag = Tag(11);
    pub(super) const NAME: Tag = Tag(23);
    pub(super) const LOCATION_IID: Tag = Tag(34);
    pub(super) const FLOW: Tag = Tag(47);
}

mod interned {
    use super::Tag;
    pub(super) const CATEGORIES: Tag = Tag(1);
    pub(super) const NAMES: Tag = Tag(2);
    pub(super) const LOCATIONS: Tag = Tag(4);
    pub(super) const IID: Tag = Tag(1);
    pub(super) const FILE: Tag = Tag(2);
    pub(super) const LINE: Tag = Tag(4);
}

mod clock {
    use super::Tag;
    pub(super) const READING: Tag = Tag(1);
    pub(super) const ID: Tag = Tag(1);
    pub(super) const TIME: Tag = Tag(2);
    pub(super) const REALTIME: u64 = 1;
    /// The clock of every packet that names none.
    pub(super) const BOOTTIME: u64 = 6;
}

const SEQUENCE: u64 = 1;
/// Without these two flags, interned names read as null.
const STATE_CLEARED: u64 = 1;
const NEEDS_STATE: u64 = 2;
const PROCESS_UUID: u64 = 1;
/// The trace processor's times are signed.
const LATEST: u64 = i64::MAX as u64;

/// Packets that have not been put out yet.
#[derive(Debug, Default)]
pub(super) struct Packets {
    pub(super) out: Proto,
    annotations: Annotations,
    sites: Vec<Option<InternedSite>>,
}

/// Which tables have a site, besides that of names.
#[derive(Clone, Copy, Debug)]
struct InternedSite {
    category: bool,
    location: bool,
}

fn uuid(track: Track) -> u64 {
    match track {
        Track::Process => 2,
        Track::Thread(thread) => 3 + 2 * u64::from(thread.0),
        Track::Span(_, lane) => 4 + 2 * lane.0,
    }
}

impl Packets {
    fn packet(&mut self, tag: Tag, fill: impl FnOnce(&mut Proto)) {
        self.out.message(PACKET, |out| {
            out.uint(packet::SEQUENCE, SEQUENCE);
            out.message(tag, fill);
        });
    }

    fn child_track(&mut self, child: Track, name: impl std::fmt::Display) {
        self.packet(packet::TRACK, |out| {
            out.uint(track::UUID, uuid(child));
            out.uint(track::PARENT, PROCESS_UUID);
            out.display(track::NAME, name);
        });
    }

    #[inline]
    fn name(&mut self, catalog: &Catalog, site: SiteId) {
        let iid = u64::from(site.0) + 1;
        let known = self.sites.get(site.index()).copied().flatten();
        let InternedSite { category, location } = known.unwrap_or_else(|| self.intern(catalog, site, iid));
        self.out.uint(event::NAME_IID, iid);
        if category {
            self.out.uint(event::CATEGORY_IID, iid);
        }
        if location {
            self.out.uint(event::LOCATION_IID, iid);
        }
    }

    #[cold]
    fn intern(&mut self, catalog: &Catalog, id: SiteId, iid: u64) -> InternedSite {
        let site = catalog.site(id);
        let tables = InternedSite { category: !site.target.is_empty(), location: !site.file.is_empty() };
        self.annotations.intern(interned::NAMES, iid, &site.name);
        if tables.category {
            self.annotations.intern(interned::CATEGORIES, iid, &site.target);
        }
        if tables.location {
            self.annotations.interned.message(interned::LOCATIONS, |out| {
                out.uint(interned::IID, iid);
                out.bytes(interned::FILE, site.file.as_bytes());
                out.uint(interned::LINE, site.line.into());
            });
        }
        self.sites.resize(self.sites.len().max(id.index() + 1), None);
        self.sites[id.index()] = Some(tables);
        tables
    }
}

impl Canvas for Packets {
    fn process(&mut self, catalog: &Catalog, pid: u32, name: &str) {
        self.out.message(PACKET, |out| {
            out.uint(packet::SEQUENCE, SEQUENCE);
            out.uint(packet::FLAGS, STATE_CLEARED);
            out.message(packet::TRACK, |out| {
                out.uint(track::UUID, PROCESS_UUID);
                out.message(track::PROCESS, |out| {
                    out.uint(track::PID, pid.into());
                    out.bytes(track::PROCESS_NAME, name.as_bytes());
                });
            });
        });
        if let started @ 1..=LATEST = catalog.process.started_unix_ns {
            self.packet(packet::CLOCK_SNAPSHOT, |out| {
                for (id, time) in [(clock::BOOTTIME, 0), (clock::REALTIME, started)] {
                    out.message(clock::READING, |out| {
                        out.uint(clock::ID, id);
                        out.uint(clock::TIME, time);
                    });
                }
            });
        }
    }

    fn thread(&mut self, thread: ThreadId, pid: u32, tid: u32, name: &str) {
        self.packet(packet::TRACK, |out| {
            out.uint(track::UUID, uuid(Track::Thread(thread)));
            out.message(track::THREAD, |out| {
                out.uint(track::PID, pid.into());
                out.uint(track::TID, tid.into());
                out.bytes(track::THREAD_NAME, name.as_bytes());
            });
        });
    }

    /// Perfetto draws tracks of one name as one, with a row for each slice that overlaps another.
    fn lane(&mut self, catalog: &Catalog, lane: Lane, task: Task) {
        self.child_track(
            Track::Span(task.root, lane),
            format_args!("{} #{}", catalog.site(task.site).name, task.root.get()),
        );
    }

    #[inline]
    fn mark(&mut self, catalog: &Catalog, mark: &Mark<'_>) {
        if let Track::Process = mark.track {
            self.child_track(Track::Process, mark.label.unwrap_or_default());
        }
        let whole = self.out.open(PACKET);
        self.out.uint(packet::TIMESTAMP, mark.time.0.min(LATEST));
        self.out.uint(packet::SEQUENCE, SEQUENCE);
        self.out.uint(packet::FLAGS, NEEDS_STATE);
        let body = self.out.open(packet::EVENT);
        let event_type = match mark.phase {
            Phase::Begin => 1,
            Phase::End => 2,
            Phase::Instant => 3,
        };
        self.out.uint(event::TYPE, event_type);
        self.out.uint(event::TRACK, uuid(mark.track));
        match mark.label {
            Some(label) => self.out.bytes(event::NAME, label.as_bytes()),
            None if mark.phase != Phase::End => self.name(catalog, mark.site),
            None => {}
        }
        if let Some(span) = mark.flow {
            self.out.fixed(event::FLOW, span.get());
        }
        if !mark.fields.is_empty() {
            self.annotations.fields(&mut self.out, event::ANNOTATION, catalog, mark.site, mark.fields);
        }
        for &(name, datum) in mark.notes.iter().flatten() {
            self.annotations.named(&mut self.out, event::ANNOTATION, catalog, name, datum);
        }
        self.out.close(body);
        let Proto(definitions) = &mut self.annotations.interned;
        if !definitions.is_empty() {
            self.out.bytes(packet::INTERNED, definitions);
            definitions.clear();
        }
        self.out.close(whole);
    }
}
