//! The event classes so far, and the metadata file that declares them.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::PathBuf;

use aftertrace_core::files;
use aftertrace_core::trace::{Catalog, Process, SiteId};

use super::super::notes::site_fact;
use super::super::role::Role;
use super::declare;
use super::values::Step;

// Records that would pass one of these limits take their role's general class.
const MAX_CLASSES: u16 = 1 << 15;
const MAX_CLASSES_OF_SITE: usize = 64;
const MAX_DECLARED_BYTES: usize = 16 << 20;
/// babeltrace2 holds a time as signed nanoseconds since 1970, and converts it with a margin.
const MAX_UNIX_NS: u64 = 9_000_000_000_000_000_000;

#[derive(Debug)]
struct Class {
    id: u16,
    role: Role,
    numbered: bool,
    shape: Box<[Step]>,
}

#[derive(Debug)]
pub(super) struct Classes {
    pub(super) uuid: [u8; 16],
    path: PathBuf,
    by_site: Vec<Vec<Class>>,
    next_id: u16,
    /// A hash of each site as it was last described.
    described: HashMap<SiteId, u64>,
    declared: String,
    full: bool,
    /// What the file has: how much of `declared`, the process, and the count of untracked spans.
    saved: Option<(usize, Process, u64)>,
}

impl Classes {
    pub(super) fn new(path: PathBuf) -> Classes {
        let random = |half: u8| u128::from(RandomState::new().hash_one(half));
        let mut uuid = (random(0) << 64 | random(1)).to_le_bytes();
        // The marks of a random UUID.
        (uuid[6], uuid[8]) = (uuid[6] & 0x0f | 0x40, uuid[8] & 0x3f | 0x80);
        Classes {
            uuid,
            path,
            by_site: Vec::new(),
            next_id: Role::ALL.len() as u16,
            described: HashMap::new(),
            declared: Role::ALL.iter().map(|&role| declare::general_class(role)).collect(),
            full: false,
            saved: None,
        }
    }

    /// The latest time that a record can have.
    pub(super) fn time_limit(catalog: &Catalog) -> u64 {
        MAX_UNIX_NS.saturating_sub(catalog.process.started_unix_ns)
    }

    /// The class for such records, declared now if need be. `None` if there is no room for it.
    #[inline]
    pub(super) fn find(
        &mut self,
        catalog: &Catalog,
        site: SiteId,
        role: Role,
        numbered: bool,
        shape: &mut [Step],
    ) -> Option<u16> {
        let known = self.by_site.get(site.index()).map_or(&[][..], Vec::as_slice);
        match known.iter().find(|class| class.role == role && class.numbered == numbered && *class.shape == *shape) {
            Some(class) => Some(class.id),
            // Types matter more than a fault of one reader, so they get the rest of the room.
            None if (self.full || known.len() >= MAX_CLASSES_OF_SITE / 2)
                && shape.iter().any(|it| it.is_empty_text) =>
            {
                Step::ignore_emptiness(shape);
                self.find(catalog, site, role, numbered, shape)
            }
            None if self.full || known.len() >= MAX_CLASSES_OF_SITE => None,
            None => self.add(catalog, site, Class { id: self.next_id, role, numbered, shape: (&*shape).into() }),
        }
    }

    #[cold]
    fn add(&mut self, catalog: &Catalog, site: SiteId, class: Class) -> Option<u16> {
        self.describe(catalog, site);
        class.shape.iter().for_each(|step| self.describe(catalog, step.site));
        self.append(&declare::site_class(catalog, class.id, site, class.role, class.numbered, &class.shape))?;
        self.next_id += 1;
        self.full = self.next_id >= MAX_CLASSES;
        if site.index() >= self.by_site.len() {
            self.by_site.resize_with(site.index() + 1, Vec::new);
        }
        let id = class.id;
        self.by_site[site.index()].push(class);
        Some(id)
    }

    /// Puts the site in the metadata, unless it is there as it is now.
    pub(super) fn describe(&mut self, catalog: &Catalog, id: SiteId) {
        let hash = self.described.hasher().hash_one(catalog.site(id));
        if catalog.has_site(id) && !self.full && self.described.insert(id, hash) != Some(hash) {
            self.append(&site_fact(id, catalog.site(id)));
        }
    }

    fn append(&mut self, text: &str) -> Option<()> {
        self.full |= self.declared.len() + text.len() > MAX_DECLARED_BYTES;
        (!self.full).then(|| self.declared.push_str(text))
    }

    /// Brings the file up to date, in one step.
    pub(super) fn save(&mut self, catalog: &Catalog) -> io::Result<()> {
        let now = (self.declared.len(), &catalog.process, catalog.untracked);
        if self.saved.as_ref().is_none_or(|(length, process, untracked)| (*length, process, *untracked) != now) {
            let preamble = declare::preamble(catalog, self.uuid, catalog.process.started_unix_ns.min(MAX_UNIX_NS));
            files::replace(&self.path, (preamble + &self.declared).as_bytes())?;
            self.saved = Some((now.0, now.1.clone(), now.2));
        }
        Ok(())
    }
}
