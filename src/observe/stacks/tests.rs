//! The unwinder on this process's own stack, and on garbage.

use std::hint::black_box;

use aftertrace_core::ring::Live;
use aftertrace_core::sys::memory::Mapping;
use aftertrace_core::wire::live::LiveLayout;
use aftertrace_core::wire::observed::sighting::{self, occasion};
use aftertrace_core::wire::observed::{Topic, stack};
use aftertrace_core::wire::{Ticks, word_at};

use super::frames::{Frame, Frames};
use super::module_table::ModuleTable;
use super::sightings::{Sighting, WaitTable};
use super::unwind::{Unwinder, Workspace};
use crate::sys::registers::{Registers, STACK_POINTER};

fn live(bytes: u64) -> Live<'static> {
    let layout = LiveLayout::within(bytes);
    Live::create(Mapping::anonymous(layout.words()).unwrap().leak(), layout)
}

fn unwind(table: &ModuleTable, registers: &Registers) -> Frames {
    Unwinder::new(&mut Box::new(Workspace::EMPTY), table).unwrap().unwind(registers)
}

#[inline(never)]
fn at_depth(depth: usize, work: &mut dyn FnMut(&Registers)) {
    if depth == 0 {
        Registers::with_current(work)
    } else {
        at_depth(depth - 1, work)
    }
    black_box(depth);
}

#[test]
fn a_deep_stack_keeps_both_ends_and_counts_the_frames_between() {
    let table = ModuleTable::new(live(1 << 20));
    let [shallow, deep] = [1, 1001].map(|depth| {
        let mut frames = None;
        at_depth(depth, &mut |registers| frames = Some(unwind(&table, registers)));
        frames.unwrap()
    });
    assert!(shallow.is_complete && deep.is_complete);
    assert_eq!(deep.count(), shallow.count() + 1000);
    let [shallow, deep] = [shallow, deep].map(|stack| stack.frames().collect::<Vec<_>>());
    assert_eq!((deep.len(), &deep[..3]), (stack::MAX_FRAMES, &shallow[..3]));
    assert_eq!(deep[deep.len() - 8..], shallow[shallow.len() - 8..]);
}

#[test]
fn garbage_ends_the_stack_and_is_never_stored() {
    let table = ModuleTable::new(live(1 << 20));
    at_depth(8, &mut |real| {
        // Real words of the stack make return addresses and frame pointers that get past the first checks.
        let (source, mut bytes) = (crate::sys::own_memory::OwnMemory::open().unwrap(), [0; 2048]);
        assert!(source.read(real.values[STACK_POINTER].unwrap(), &mut bytes));
        let real_words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
        let mut past_the_first = 0;
        for seed in 0..1000 {
            let (mut random, mut garbage) = (fastrand::Rng::with_seed(seed), vec![0u64; 512]);
            let (start, mut word) = (garbage.as_ptr().addr() as u64, |start: u64| match random.u8(..8) {
                0 => random.u64(..),
                1 => start + 8 * random.u64(..512),
                2 => real.pc.wrapping_add_signed(random.i64(-100_000..100_000)),
                3 => u64::MAX - random.u64(..64),
                _ => real_words[random.usize(..real_words.len())],
            });
            garbage.fill_with(|| word(start));
            let mut registers = Registers::at(word(start), if seed % 8 == 0 { word(start) } else { start });
            if seed % 2 == 0 {
                registers.values.iter_mut().for_each(|value| _ = value.get_or_insert(word(start)));
            }
            let frames = unwind(&table, &registers);
            past_the_first += usize::from(frames.count() > 1);
            let is_in_a_file = |frame: Frame| frame.0 % (1 << stack::MODULE_SHIFT) < 1 << 30;
            assert!(frames.frames().all(is_in_a_file), "seed {seed}: {frames:?}");
            black_box(garbage);
        }
        assert!(past_the_first > 10, "{past_the_first}");
    });
}

#[test]
fn a_full_table_keeps_the_waits_that_last_and_the_longest_that_have_ended() {
    let live = live(1 << 20);
    let mut table = WaitTable::new(live);
    let mut add = |tid: u64, length: u64, ends: bool| {
        let mut frames = Frames::new();
        frames.push(Frame::new(1, tid));
        let wait = Sighting { until: Ticks(tid * 10 + length), ..Sighting::new(tid, [0; 2], Ticks(tid * 10)) };
        table.add(wait, Some(&frames)).filter(|_| ends).inspect(|&index| table.end(index));
        frames.key()
    };
    let kept = [(1, occasion::BLOCKED, add(1, 1, false)), (2, occasion::WAS_BLOCKED, add(2, 9000, true))];
    (3..1000).for_each(|tid| _ = add(tid, 1, true));
    let payloads = |topic| {
        let read = |entry: aftertrace_core::ring::ObservedEntry<'_>| {
            let mut words = vec![[0; 8]; entry.room()];
            entry.read(&mut words).map(|_| words)
        };
        live.observed(topic).entries().filter_map(read).collect::<Vec<_>>()
    };
    let parts = |words: &Vec<_>| [sighting::TID, sighting::OCCASION, sighting::STACK].map(|at| word_at(words, at));
    for (tid, occasion, key) in kept {
        assert!(payloads(Topic::Sightings).iter().any(|words| parts(words) == [tid, occasion, key]), "{tid}");
        assert!(payloads(Topic::Stacks).iter().any(|words| word_at(words, 0) == key), "{tid}");
    }
    assert!(payloads(Topic::Sightings).iter().any(|words| parts(words)[0] == 999));
}
