//! A trace of any length that is made as it is read: random call trees on threads that take turns at random.

use std::path::Path;

use aftertrace::formats::{Destination, Format, Output};
use aftertrace::trace::{
    Batch, Catalog, Error, Kind, Nanos, Outcome, Reader, Record, Site, SiteId, SiteKind, Start, Thread, ThreadId, copy,
};

const FUNCTIONS: u32 = 100;
const MAX_DEPTH: usize = 12;

pub struct Workload {
    catalog: Catalog,
    stacks: Vec<Vec<SiteId>>,
    calls_left: u64,
    now: Nanos,
    random: u64,
}

impl Workload {
    pub fn new(calls: u64, threads: u32) -> Workload {
        let mut catalog = Catalog::default();
        (catalog.process.program, catalog.process.pid) = ("workload".into(), 100);
        for number in 1..=FUNCTIONS {
            catalog.add_site(Site::new(SiteKind::Function, format!("workload::function_{number}")));
        }
        for number in 1..=u64::from(threads) {
            catalog.add_thread(Thread::new(number, 100 + number, "worker"));
        }
        Workload { catalog, stacks: vec![Vec::new(); threads as usize], calls_left: calls, now: Nanos(0), random: 7 }
    }

    /// Writes it all to `path`.
    pub fn save(mut self, format: Format, path: &Path) {
        let output = Output { format, destination: Destination::Path(path.into()) };
        copy(&mut self, &mut *output.create().expect("the file can be created")).expect("the file can be written");
    }

    fn next_record(&mut self) -> Option<Record<'static>> {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let [.., gap, function, direction, turn] = self.random.to_le_bytes();
        let thread = match self.calls_left {
            0 => self.stacks.iter().position(|stack| !stack.is_empty())?,
            _ => usize::from(turn) % self.stacks.len(),
        };
        let stack = &mut self.stacks[thread];
        let kind = if self.calls_left > 0 && (stack.is_empty() || stack.len() < MAX_DEPTH && direction < 128) {
            let site = SiteId(1 + u32::from(function) % FUNCTIONS);
            self.calls_left -= 1;
            stack.push(site);
            Kind::Enter { site, start: Start::Recorded }
        } else {
            Kind::Exit { site: stack.pop()?, outcome: Outcome::Returned, above: 0 }
        };
        self.now.0 += 20 + u64::from(gap);
        Some(Record::new(self.now, ThreadId(thread as u32), kind))
    }
}

impl Reader for Workload {
    fn read(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        while !batch.is_full()
            && let Some(record) = self.next_record()
        {
            batch.push(record);
        }
        Ok(!batch.is_empty())
    }

    fn catalog(&self) -> &Catalog {
        &self.catalog
    }
}
