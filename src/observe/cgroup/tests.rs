//! The files are laid out as the kernel's `cgroup-v2.rst`, `cgroup-v1/memory.rst`, `sched-bwc.rst` and `psi.rst` describe.

use super::*;

const PRESSURE: &str =
    "some avg10=0.00 avg60=0.00 avg300=0.00 total=7\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=3\n";

fn read(files: &[(&str, &str)]) -> Vec<(Metric, u64)> {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let (cgroup, mut reading) = (Cgroup::find(root.path()), Reading::default());
    cgroup.read_use(&mut reading);
    cgroup.read_conditions(&mut reading);
    Metric::ALL.into_iter().filter_map(|metric| Some((metric, reading.get(metric)?))).collect()
}

#[test]
fn version_2_takes_the_lowest_limits_among_the_ancestors() {
    let found = read(&[
        ("proc/self/cgroup", "0::/shop.slice/web:1.service/worker\n"),
        (
            "proc/self/mountinfo",
            "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 / /c\\040g rw shared:4 - cgroup2 cgroup2 rw\n",
        ),
        ("c g/shop.slice/memory.max", "1000\n"),
        ("c g/shop.slice/memory.current", "900\n"),
        ("c g/shop.slice/memory.events", "low 0\nhigh 0\nmax 9\noom 9\noom_kill 9\n"),
        ("c g/shop.slice/cpu.max", "max 100000\n"),
        ("c g/shop.slice/web:1.service/memory.max", "max\n"),
        ("c g/shop.slice/web:1.service/memory.current", "400\n"),
        ("c g/shop.slice/web:1.service/memory.events", "low 0\nhigh 0\nmax 4\noom 3\noom_kill 2\noom_group_kill 0\n"),
        ("c g/shop.slice/web:1.service/cpu.max", "50000 100000\n"),
        ("c g/shop.slice/web:1.service/cpu.stat", "usage_usec 5\nnr_periods 8\nnr_throttled 4\nthrottled_usec 6\n"),
        ("c g/shop.slice/web:1.service/worker/cpu.pressure", PRESSURE),
    ]);
    let expected = [
        (Metric::CgroupBytes, 900),
        (Metric::CgroupLimitBytes, 1000),
        (Metric::OomKills, 2),
        (Metric::CpuQuota, 500),
        (Metric::ThrottledNs, 6000),
        (Metric::CpuPressureNs, 7000),
    ];
    assert_eq!(found, expected);
}

#[test]
fn version_1_in_a_container_that_mounts_only_its_own_cgroup() {
    let found = read(&[
        ("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/ab\n3:memory:/docker/ab\n1:name=systemd:/\n0::/\n"),
        (
            "proc/self/mountinfo",
            "31 30 0:27 /docker/ab /cg/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n\
             32 30 0:28 /docker/ab /cg/memory ro master:9 - cgroup cgroup rw,memory\n\
             33 30 0:29 / /cg/cpuset ro - cgroup cgroup rw,cpuset\n",
        ),
        ("cg/memory/memory.usage_in_bytes", "4096\n"),
        ("cg/memory/memory.limit_in_bytes", "8192\n"),
        ("cg/memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n"),
        ("cg/cpu,cpuacct/cpu.cfs_quota_us", "200000\n"),
        ("cg/cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
        ("cg/cpu,cpuacct/cpu.stat", "nr_periods 8\nnr_throttled 4\nthrottled_time 6\n"),
        ("proc/pressure/io", PRESSURE),
    ]);
    let expected = [
        (Metric::CgroupBytes, 4096),
        (Metric::CgroupLimitBytes, 8192),
        (Metric::OomKills, 1),
        (Metric::CpuQuota, 2000),
        (Metric::ThrottledNs, 6),
        (Metric::IoPressureNs, 7000),
    ];
    assert_eq!(found, expected);
}

#[test]
fn what_is_unlimited_or_not_offered_is_absent() {
    let mounts = "31 30 0:27 / /cg ro - cgroup cgroup rw,cpu,memory\n";
    let found = read(&[
        ("proc/self/cgroup", "3:cpu,memory:/\n"),
        ("proc/self/mountinfo", mounts),
        ("cg/memory.usage_in_bytes", "0\n"),
        ("cg/memory.limit_in_bytes", "9223372036854771712\n"),
        ("cg/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\n"),
        ("cg/cpu.cfs_quota_us", "-1\n"),
        ("cg/cpu.cfs_period_us", "100000\n"),
        ("cg/cpu.stat", "throttled_time 0\n"),
    ]);
    assert_eq!(found, [(Metric::CgroupBytes, 0)]);
    assert_eq!(read(&[]), []);
    let outside = [
        ("proc/self/cgroup", "0::/../other\n"),
        ("proc/self/mountinfo", "30 22 0:26 / /cg rw - cgroup2 cgroup2 rw\n"),
        ("cg/memory.current", "1\n"),
    ];
    assert_eq!(read(&outside), []);
}
