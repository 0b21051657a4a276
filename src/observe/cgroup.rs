//! The process's cgroup, in version 1 or 2: its memory, its CPU quota and its pressure.

use std::path::{Component, Path, PathBuf};

use aftertrace_core::store::oom_counter;
use aftertrace_core::wire::observed::{Metric, Reading};

use super::kernel_file::KernelFile;

/// Version 1 states that there is no limit as the largest signed number, rounded down to pages.
const NO_LIMIT_FROM: u64 = 1 << 62;
const PRESSURES: [(Metric, &str); 3] =
    [(Metric::CpuPressureNs, "cpu"), (Metric::MemoryPressureNs, "memory"), (Metric::IoPressureNs, "io")];

/// The open files of a cgroup. Those of a controller that the cgroup lacks are missing.
#[derive(Default)]
pub(super) struct Cgroup {
    /// The use and the limit are those of the cgroup or the ancestor that has the lowest limit.
    memory_use: KernelFile,
    memory_limit: KernelFile,
    oom_kills: KernelFile,
    pub(super) oom_kills_path: Option<PathBuf>,
    /// The lowest quota among the cgroup and its ancestors, in thousandths of a core, and that cgroup's statistics.
    cpu_quota: Option<(u64, KernelFile)>,
    pressures: [KernelFile; 3],
}

impl Cgroup {
    /// Finds the cgroup of this process. `root` is the root of the filesystem.
    pub(super) fn find(root: &Path) -> Cgroup {
        let read = |name| String::from_utf8_lossy(&std::fs::read(root.join(name)).unwrap_or_default()).into_owned();
        let (groups, mounts) = (read("proc/self/cgroup"), read("proc/self/mountinfo"));
        let unified = Hierarchy::find(root, &groups, &mounts, None);
        let of = |controller| Hierarchy::find(root, &groups, &mounts, Some(controller)).or_else(|| unified.clone());
        let mut cgroup = Cgroup::default();
        if let Some(memory) = of("memory") {
            cgroup.open_memory(&memory);
        }
        cgroup.cpu_quota = of("cpu").and_then(|cpu| {
            let (quota, folder) = cpu.folders().filter_map(|folder| Some((cpu_quota(folder)?, folder))).min()?;
            Some((quota, KernelFile::open(folder.join("cpu.stat"))))
        });
        cgroup.pressures = PRESSURES.map(|(_, name)| {
            let own = unified.as_ref().map(|it| KernelFile::open(it.folder.join(format!("{name}.pressure"))));
            own.filter(KernelFile::exists).unwrap_or_else(|| KernelFile::open(root.join("proc/pressure").join(name)))
        });
        cgroup
    }

    fn open_memory(&mut self, memory: &Hierarchy) {
        let [usage, limit, kills] = if memory.is_unified {
            ["memory.current", "memory.max", oom_counter::FILE_NAMES[0]]
        } else {
            ["memory.usage_in_bytes", "memory.limit_in_bytes", oom_counter::FILE_NAMES[1]]
        };
        // In version 2, a cgroup without the controller is charged to its nearest ancestor that has it.
        let Some(own) = memory.folders().find(|folder| folder.join(usage).exists()) else { return };
        let limits = memory.folders().filter_map(|it| Some((memory_limit(&KernelFile::open(it.join(limit)))?, it)));
        let limited = limits.min().map_or(own, |(_, folder)| folder);
        self.memory_use = KernelFile::open(limited.join(usage));
        self.memory_limit = KernelFile::open(limited.join(limit));
        self.oom_kills = KernelFile::open(own.join(kills));
        self.oom_kills_path = Some(own.join(kills));
    }

    /// Reads what changes quickly.
    pub(super) fn read_use(&self, reading: &mut Reading) {
        reading.set(Metric::CgroupBytes, self.memory_use.number(0));
        reading.set(Metric::OomKills, self.oom_kills.parse(oom_counter::parse));
        let throttled = self.cpu_quota.as_ref().and_then(|(_, stat)| {
            stat.value("throttled_usec").map(|it| it.saturating_mul(1000)).or_else(|| stat.value("throttled_time"))
        });
        reading.set(Metric::ThrottledNs, throttled);
    }

    /// Reads the limits and the pressure.
    pub(super) fn read_conditions(&self, reading: &mut Reading) {
        reading.set(Metric::CgroupLimitBytes, memory_limit(&self.memory_limit));
        reading.set(Metric::CpuQuota, self.cpu_quota.as_ref().map(|&(quota, _)| quota));
        for ((metric, _), file) in PRESSURES.into_iter().zip(&self.pressures) {
            reading.set(metric, file.stalled_ns());
        }
    }
}

fn memory_limit(file: &KernelFile) -> Option<u64> {
    file.number(0).filter(|&bytes| bytes < NO_LIMIT_FROM)
}

/// No quota is `max` in version 2, and `-1` in version 1.
fn cpu_quota(folder: &Path) -> Option<u64> {
    let open = |name| KernelFile::open(folder.join(name));
    let both = open("cpu.max");
    let (quota, period) = if both.exists() {
        (both.number(0)?, both.number(1)?)
    } else {
        (open("cpu.cfs_quota_us").number(0)?, open("cpu.cfs_period_us").number(0)?)
    };
    quota.saturating_mul(1000).checked_div(period)
}

/// Where the process is in one mounted hierarchy.
#[derive(Clone)]
struct Hierarchy {
    mount_point: PathBuf,
    folder: PathBuf,
    is_unified: bool,
}

impl Hierarchy {
    /// The hierarchy of version 1 that has `controller`, or for `None` that of version 2.
    fn find(root: &Path, groups: &str, mounts: &str, controller: Option<&str>) -> Option<Hierarchy> {
        let has_controller = |list: &str| list.split(',').any(|name| name == controller.unwrap_or(""));
        let group = groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            has_controller(controllers).then_some(Path::new(path))
        })?;
        // A later mount may hide an earlier one.
        mounts.lines().rev().find_map(|line| {
            let (mount, filesystem) = line.split_once(" - ")?;
            let is_wanted = match filesystem.split(' ').collect::<Vec<_>>()[..] {
                ["cgroup2", ..] => controller.is_none(),
                ["cgroup", _, options] => controller.is_some() && has_controller(options),
                _ => false,
            };
            let mut paths = mount.split(' ').skip(3).filter(|_| is_wanted).map(unescape);
            let (mounted, mount_point) = (paths.next()?, root.join(paths.next()?.trim_start_matches('/')));
            // A cgroup outside the process's namespace has a path that goes up.
            let below =
                group.strip_prefix(mounted).ok().filter(|it| !it.components().any(|it| it == Component::ParentDir))?;
            Some(Hierarchy { folder: mount_point.join(below), mount_point, is_unified: controller.is_none() })
        })
    }

    /// The process's cgroup, and then its ancestors as far as they are mounted.
    fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folder.ancestors().take_while(|folder| folder.starts_with(&self.mount_point))
    }
}

/// The table of mounts has these four characters in octal.
fn unescape(path: &str) -> String {
    path.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}

#[cfg(test)]
mod tests;
