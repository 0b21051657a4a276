//! The reports on memory, and whole-program instrumentation.

mod cache;
mod heap;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod instrument;
#[path = "../cli/run.rs"]
#[allow(dead_code, reason = "these tests use a part")]
mod run;
mod sharing;
#[path = "../support/traces.rs"]
mod traces;

use aftertrace::trace::{Access, Field, Kind, Origin, Region, Site, SiteId, SiteKind, Start, ThreadId};
use traces::Trace;

/// Records that come 10 ns after each other.
impl Trace {
    fn next(&mut self, thread: ThreadId, kind: Kind) {
        self.push(10 * (self.records.len() as u64 + 1), thread, kind, &[]);
    }

    fn load(&mut self, thread: ThreadId, address: u64, size: u32) {
        self.next(thread, Kind::Read(Access { address, size, atomic: false, unaligned: false }));
    }

    fn store(&mut self, thread: ThreadId, address: u64, size: u32) {
        self.next(thread, Kind::Write(Access { address, size, atomic: false, unaligned: false }));
    }

    /// A type whose fields have these offsets and sizes.
    fn layout(&mut self, name: &str, size: u64, fields: &[(&str, u64, u64)]) -> SiteId {
        let mut site = Site::new(SiteKind::Type, name);
        site.number = size;
        for &(name, offset, size) in fields {
            let mut field = Field::new(name);
            (field.number, field.size) = (offset, size);
            site.fields.push(field);
        }
        self.catalog.add_site(site)
    }

    fn annotate(&mut self, thread: ThreadId, site: SiteId, address: u64, count: u64) {
        let (origin, start) = (Origin::Annotation, Start::Recorded);
        self.next(thread, Kind::Annotate(Region { site, address, count, origin, start }));
    }

    fn within(&mut self, thread: ThreadId, function: &str, body: impl FnOnce(&mut Trace)) {
        let known = self.catalog.sites().find(|(_, site)| site.name == function).map(|(id, _)| id);
        let site = known.unwrap_or_else(|| self.site(SiteKind::Function, function, &[]));
        self.next(thread, Kind::Enter { site, start: Start::Recorded });
        body(self);
        self.exit(10 * (self.records.len() as u64 + 1), thread, site);
    }
}

#[test]
fn a_trace_without_memory_records_says_how_to_get_them() {
    let mut trace = Trace::new();
    let main = trace.thread("main");
    trace.within(main, "f", |_| ());
    let folder = run::Folder::with(&trace);
    for (command, advice) in [("cache", "--instrument memory"), ("sharing", "--instrument memory"), ("heap", "::Alloc")]
    {
        assert!(folder.words(&format!("{command} t.aftertrace")).contains(advice), "{command}");
    }
    assert_eq!(
        folder.failure("sharing t.aftertrace --fail"),
        (1, "error: the trace has no memory accesses to check\n".into())
    );
}

#[test]
fn absurd_records_and_names_do_no_harm() {
    let mut trace = Trace::new();
    let threads = [trace.thread("\u{1b}[31m"), trace.thread("b")];
    for (name, size) in traces::HOSTILE_TEXT.iter().zip([0, 1, 3, u64::MAX].into_iter().cycle()) {
        let site = trace.layout(name, size, &[(name, u64::MAX, u64::MAX), (name, 1, u64::MAX), ("empty", 0, 0)]);
        for (address, count) in [(0, u64::MAX), (u64::MAX, 2), (u64::MAX - 70, u64::MAX), (5, 0)] {
            trace.annotate(threads[0], site, address, count);
            for thread in threads {
                trace.within(thread, &format!("{name}()"), |trace| {
                    [0, 200].into_iter().for_each(|size| trace.store(thread, address, size))
                });
            }
        }
    }
    let folder = run::Folder::with(&trace);
    for command in ["cache", "sharing --min-transfers 1", "heap"] {
        let arguments = format!("{command} t.aftertrace");
        assert!(!folder.text(&arguments).contains(|c: char| c.is_control() && c != '\n'), "{command}");
        assert_eq!(folder.json(&arguments)["kind"], command.split(' ').next().unwrap());
    }
}
