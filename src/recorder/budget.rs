//! How much the recorder takes under resource limits, which it shares with the program.
//!
//! Rust aborts when an allocation fails. So the recorder leaves the program most of what there is, and looks for memory
//! before work that allocates.

use aftertrace_core::wire::live::LiveLayout;

use crate::sys::limits::{self, Resource};
use crate::sys::spawn::STACK_BYTES;

const MIB: u64 = 1 << 20;
/// The program keeps this much, whatever the recorder's share of the rest.
const PROGRAM_FLOOR: u64 = 16 * MIB;
/// What a dump, or a round of the writer thread, may allocate.
const WORKING_BYTES: u64 = 2 * MIB;
/// With less than this left under a limit, the recorder does nothing that allocates.
const LOW_BYTES: u64 = 8 * MIB;
/// The address space that glibc reserves for each thread that allocates.
const ARENA_BYTES: u64 = if cfg!(all(target_env = "gnu", target_pointer_width = "64")) { 64 * MIB } else { MIB };
/// The rings shrink to this size to make room for the background threads.
const SMALL_RINGS: u64 = 4 * MIB;
/// Under a lower limit on processes, the program may need every thread that it can get.
const MIN_PROCESSES: u64 = 64;

/// What a recording may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Budget {
    /// The cap on the rings and tables, or `None` if even the smallest are too large.
    pub(super) memory: Option<u64>,
    pub(super) has_threads: bool,
    /// The limit for which it is less than was asked.
    cause: Option<Resource>,
    /// The limit that leaves no room for one more thread, to map and convert dead processes' live files.
    bars_recovery: Option<Resource>,
}

impl Budget {
    /// The budget of a recording that asks for `memory`, under this process's limits.
    pub(super) fn of_this_process(memory: u64, has_outputs: bool) -> Budget {
        let mut budget = Budget::whole(memory);
        if limits::limit(Resource::Processes).is_some_and(|limit| limit < MIN_PROCESSES) {
            let cause = Some(Resource::Processes);
            budget = Budget { has_threads: false, cause, bars_recovery: cause, ..budget };
        }
        for (resource, limit) in memory_limits() {
            let used = limits::bytes_used(resource).unwrap_or(limit / 2);
            budget = budget.within(resource, limit.saturating_sub(used), has_outputs);
        }
        budget
    }

    fn whole(memory: u64) -> Budget {
        Budget { memory: Some(memory), has_threads: true, cause: None, bars_recovery: None }
    }

    /// Cuts it to a quarter of the bytes that are `left`; or to half, if outputs have been asked for.
    fn within(self, resource: Resource, left: u64, has_outputs: bool) -> Budget {
        let Some(wanted) = self.memory else { return self };
        let share =
            (left.saturating_sub(PROGRAM_FLOOR) / if has_outputs { 2 } else { 4 }).saturating_sub(WORKING_BYTES);
        let (stack, arena) = (STACK_BYTES as u64, if resource == Resource::AddressSpace { ARENA_BYTES } else { 0 });
        let thread = stack + arena + WORKING_BYTES;
        // The relay for stderr has only a stack.
        let threads = stack + (1 + u64::from(has_outputs)) * thread;
        let bars_recovery = self.bars_recovery.or((share < threads + thread + 2 * wanted).then_some(resource));
        let has_threads = self.has_threads && share >= threads + wanted.min(SMALL_RINGS);
        let memory = Some(wanted.min(share - if has_threads { threads } else { 0 }));
        let memory = memory.filter(|&bytes| bytes >= LiveLayout::MIN_BYTES);
        let is_cut = (memory, has_threads) != (self.memory, self.has_threads);
        Budget { memory, has_threads, cause: if is_cut { Some(resource) } else { self.cause }, bars_recovery }
    }

    /// Says which limit has cut it and what is lost, if anything is.
    pub(super) fn shortfall(&self, wanted: u64) -> Option<String> {
        let limit = name(self.cause?);
        let Some(memory) = self.memory else {
            return Some(format!("the limit on {limit} is low; nothing is recorded"));
        };
        let losses = [
            (memory < wanted).then(|| format!("the rings get only {} KiB", memory >> 10)),
            (!self.has_threads).then(|| "there is no background thread, so no outputs and no triggers".to_owned()),
        ];
        let losses: Vec<_> = losses.into_iter().flatten().collect();
        Some(format!("the limit on {limit} is low; {}", losses.join(", and ")))
    }

    /// Says which limit keeps the process from converting dead processes' live files, if one does.
    pub(super) fn bar_to_recovery(&self) -> Option<String> {
        let limit = name(self.bars_recovery?);
        Some(format!("the limit on {limit} is low; what earlier processes left waits for a later start"))
    }
}

fn name(resource: Resource) -> &'static str {
    match resource {
        Resource::AddressSpace => "address space (ulimit -v)",
        Resource::Data => "data (ulimit -d)",
        Resource::Processes => "processes (ulimit -u)",
    }
}

/// Whether the allocator has enough memory left for a dump, or for a round of the writer thread.
pub(super) fn can_allocate() -> bool {
    let mut probe = Vec::<u8>::new();
    let is_given = probe.try_reserve_exact(WORKING_BYTES as usize).is_ok();
    std::hint::black_box(&probe);
    is_given
}

/// Whether the process is about to reach a limit on its memory. It asks the allocator only as a last resort, since what
/// it is given is missing to other threads meanwhile.
pub(super) fn is_short_of_memory() -> bool {
    memory_limits().any(|(resource, limit)| {
        limits::bytes_used(resource).map_or_else(|| !can_allocate(), |used| limit.saturating_sub(used) < LOW_BYTES)
    })
}

/// Whether a limit on the process's memory is in force.
pub(super) fn has_memory_limit() -> bool {
    memory_limits().next().is_some()
}

fn memory_limits() -> impl Iterator<Item = (Resource, u64)> {
    [Resource::AddressSpace, Resource::Data].into_iter().filter_map(|it| Some((it, limits::limit(it)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_never_takes_more_than_its_share_and_takes_all_that_was_asked_when_there_is_room() {
        let asked = Budget::whole(32 * MIB);
        for (has_outputs, parts) in [(false, 4), (true, 2)] {
            for left in (0..1024).map(|mib| mib * MIB) {
                let budget = asked.within(Resource::AddressSpace, left, has_outputs);
                let threads = u64::from(budget.has_threads) * (1 + u64::from(has_outputs)) * ARENA_BYTES;
                let recovery = u64::from(budget.bar_to_recovery().is_none()) * (ARENA_BYTES + 32 * MIB);
                assert!(budget.memory.unwrap_or(0) + threads + recovery <= left / parts, "{left}: {budget:?}");
                let is_whole = Budget { bars_recovery: None, ..budget } == asked;
                assert_eq!(budget.shortfall(32 * MIB).is_none(), is_whole);
                assert!((left < 512 * MIB || is_whole) && (left < 832 * MIB || budget == asked));
            }
        }
    }
}
