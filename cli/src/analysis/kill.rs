//! Whether a process that left no ending was killed for its memory.

use aftertrace_core::trace::observations::{Metric, Observations};
use serde::Serialize;

/// What is known of the kernel's OOM killer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OomKill {
    /// The cgroup has counted a kill since the process was last alive, and the process held much of the memory.
    Counted,
    /// The cgroup has counted a kill, but the process was small, so the victim may have been another.
    CountedInCgroup,
    /// The cgroup has counted none.
    RuledOut,
    /// The cgroup's count is not known, but the process was close to the limit.
    NearLimit,
    Unknown,
}

/// The most memory that the process could have had: the limit of its cgroup, or else that of the machine.
pub fn memory_limit(observations: &Observations) -> Option<u64> {
    [Metric::CgroupLimitBytes, Metric::MachineBytes].into_iter().filter_map(|metric| observations.last(metric)).min()
}

impl OomKill {
    pub fn of(observations: &Observations) -> OomKill {
        // The kernel counts a kill just before it sends the signal, so the last reading may include it.
        let kills = observations.vitals.get(&Metric::OomKills);
        let before = kills.and_then(|series| series.points().rev().take(2).map(|(_, count)| count).min());
        // The cgroup's own use says little, because it includes a cache that fills up to the limit in any case.
        let used = observations.last(Metric::ResidentBytes).zip(memory_limit(observations));
        let has = |percent: u64| used.is_some_and(|(resident, limit)| resident >= limit / 100 * percent);
        match before.zip(observations.oom_kills_after_death) {
            Some((before, after)) if after > before && has(25) => OomKill::Counted,
            Some((before, after)) if after > before => OomKill::CountedInCgroup,
            Some((before, after)) if after == before => OomKill::RuledOut,
            _ if has(85) => OomKill::NearLimit,
            _ => OomKill::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use aftertrace_core::trace::Nanos;

    use super::*;

    fn verdict(resident: u64, kills: &[u64], after_death: Option<u64>) -> OomKill {
        let series = |values: &[u64]| (0..).map(Nanos).zip(values.iter().copied()).collect();
        let vitals =
            [(Metric::ResidentBytes, &[resident][..]), (Metric::CgroupLimitBytes, &[1000]), (Metric::OomKills, kills)];
        let vitals = vitals.map(|(metric, values)| (metric, series(values))).into();
        OomKill::of(&Observations { vitals, oom_kills_after_death: after_death, ..Observations::default() })
    }

    #[test]
    fn the_cgroups_count_decides_and_the_size_says_whose_kill_it_was() {
        assert_eq!(verdict(900, &[0, 3, 3], Some(4)), OomKill::Counted);
        assert_eq!(verdict(900, &[3, 3, 4], Some(4)), OomKill::Counted);
        assert_eq!(verdict(20, &[3, 3], Some(4)), OomKill::CountedInCgroup);
        assert_eq!(verdict(990, &[0, 3, 3], Some(3)), OomKill::RuledOut);
        assert_eq!(verdict(990, &[3, 3], None), OomKill::NearLimit);
        assert_eq!(verdict(500, &[], None), OomKill::Unknown);
    }
}
