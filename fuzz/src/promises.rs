//! What every reader promises, checked without the library's own bookkeeping.

use std::collections::{HashMap, HashSet};
use std::hint::black_box;

use aftertrace::trace::{Batch, Catalog, Error, Kind, Nanos, Reader, Record, SiteId, SpanId, ThreadId};

/// A reader that panics when the one inside breaks a promise.
pub(crate) struct Checked {
    reader: Box<dyn Reader>,
    now: Nanos,
    stacks: HashMap<ThreadId, Vec<(SiteId, Option<SpanId>)>>,
    spans: HashSet<SpanId>,
}

impl Checked {
    pub(crate) fn new(reader: Box<dyn Reader>) -> Checked {
        Checked { reader, now: Nanos(0), stacks: HashMap::new(), spans: HashSet::new() }
    }

    fn check(&mut self, record: Record<'_>) {
        let (catalog, kind) = (self.reader.catalog(), record.kind);
        assert!(record.time >= self.now, "time goes back from {:?} at {record:?}", self.now);
        self.now = record.time;
        assert!(record.thread.index() < catalog.threads().len(), "the thread of {record:?} is not in the catalog");
        if let Some(site) = kind.site() {
            let is_listed = site == SiteId::UNKNOWN || catalog.has_site(site);
            assert!(is_listed || catalog.damage_count() > 0, "{record:?} has no site, yet nothing is damaged");
            assert!(site.index() < Catalog::MAX_SITES, "{record:?} has an impossible site");
            black_box(record.fields.display(catalog, site).to_string());
        }
        let in_order = match kind {
            Kind::Begin { span, .. } => self.spans.insert(span),
            Kind::End { span, .. } => self.spans.remove(&span),
            _ => kind.span().is_none_or(|span| self.spans.contains(&span)),
        };
        assert!(in_order, "{record:?} is out of its span's order");
        let stack = self.stacks.entry(record.thread).or_default();
        match kind {
            Kind::Enter { site, .. } | Kind::Resume { site, .. } => stack.push((site, kind.span())),
            Kind::Exit { site, above, .. } | Kind::Suspend { site, above, .. } => {
                let frame = stack.len().checked_sub(1 + above as usize).map(|depth| stack.remove(depth));
                assert_eq!(frame, Some((site, kind.span())), "{record:?} closes a frame that is not there");
            }
            _ => {}
        }
    }
}

impl Reader for Checked {
    fn read(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        let more = self.reader.read(batch)?;
        assert!(more || batch.is_empty(), "the last batch has records");
        batch.iter().for_each(|record| self.check(record));
        if !more {
            let numbers: HashSet<_> = self.catalog().threads().map(|(_, thread)| thread.number).collect();
            assert_eq!(numbers.len(), self.catalog().threads().len(), "two threads have one number");
        }
        Ok(more)
    }

    fn catalog(&self) -> &Catalog {
        self.reader.catalog()
    }
}
