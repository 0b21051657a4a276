//! Reading the vitals of the process from the kernel.

use std::path::Path;

use aftertrace_core::ring::Live;
use aftertrace_core::store::oom_counter;
use aftertrace_core::wire::observed::{Metric, Reading};

use super::cgroup::Cgroup;
use super::kernel_file::KernelFile;
use super::sample_ring::Level;
use crate::sys::{limits, usage};

/// What changes slowly is read for samples of this level and above, and the cgroup is looked up again from the next.
const CONDITIONS_LEVEL: Level = Level(1);
const LOOKUP_LEVEL: Level = Level(2);
/// Listing descriptors takes about this many for each step that passes until they are listed again.
const LISTED_PER_STEP: u64 = 128;
/// This is the table of the process's main thread, not that of the calling thread.
const DESCRIPTORS: &str = "/proc/self/fd";

/// The vitals that need no file.
pub(super) fn read_usage(level: Level, reading: &mut Reading) {
    let usage = usage::of_process();
    reading.set(Metric::CpuNs, usage.map(|it| it.cpu_ns));
    reading.set(Metric::MinorFaults, usage.map(|it| it.minor_faults));
    reading.set(Metric::MajorFaults, usage.map(|it| it.major_faults));
    if level >= CONDITIONS_LEVEL {
        reading.set(Metric::DescriptorLimit, limits::descriptor_limit());
        reading.set(Metric::Cores, usage::cores());
    }
}

/// The files that the other vitals come from.
pub(super) struct VitalsFiles {
    live: Live<'static>,
    statm: KernelFile,
    cgroup: Cgroup,
    steps_until_listing: u64,
}

impl VitalsFiles {
    pub(super) fn new(live: Live<'static>) -> VitalsFiles {
        // The main thread's own file is empty once that thread has exited.
        let statm = KernelFile::open("/proc/thread-self/statm");
        VitalsFiles { live, statm, cgroup: Cgroup::default(), steps_until_listing: 0 }
    }

    pub(super) fn read(&mut self, level: Level, reading: &mut Reading) {
        // A process can be moved, and given limits, at any time. After a `chroot` only the open files still work.
        if level >= LOOKUP_LEVEL && Path::new("/proc/self/cgroup").exists() {
            self.cgroup = Cgroup::default();
            self.cgroup = Cgroup::find(Path::new("/"));
            self.cgroup.oom_kills_path.iter().for_each(|path| oom_counter::note(self.live, path));
        }
        // The file has the size, the resident pages, and those of them that belong to files or are shared.
        let pages = self.statm.parse(|text| {
            let mut numbers = text.split(' ').skip(1).map(|number| number.parse::<u64>().ok());
            numbers.next()?.zip(numbers.next()?)
        });
        reading.set(Metric::ResidentBytes, pages.map(|(resident, _)| resident * usage::page_bytes()));
        reading.set(
            Metric::AnonymousBytes,
            pages.map(|(resident, shared)| resident.saturating_sub(shared) * usage::page_bytes()),
        );
        reading.set(Metric::Descriptors, self.count_descriptors());
        self.cgroup.read_use(reading);
        if level >= CONDITIONS_LEVEL {
            self.cgroup.read_conditions(reading);
        }
        if level >= LOOKUP_LEVEL {
            let total =
                |text: &str| text.strip_prefix("MemTotal:")?.split_ascii_whitespace().next()?.parse::<u64>().ok();
            reading.set(Metric::MachineBytes, KernelFile::open("/proc/meminfo").parse(total).map(|kib| kib << 10));
        }
    }

    fn count_descriptors(&mut self) -> Option<u64> {
        // From Linux 6.2 the folder's size is the count. Before that it is 0, and the folder must be listed.
        let size = std::fs::metadata(DESCRIPTORS).ok()?.len();
        if size > 0 {
            return Some(size);
        }
        if self.steps_until_listing > 0 {
            self.steps_until_listing -= 1;
            return None;
        }
        let count = std::fs::read_dir(DESCRIPTORS).ok()?.map_while(Result::ok).count() as u64;
        self.steps_until_listing = count / LISTED_PER_STEP;
        // A main thread that has exited has no table.
        Some(count).filter(|&count| count > 0)
    }
}
