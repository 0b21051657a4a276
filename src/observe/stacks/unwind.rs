//! Walking a stack from a thread's registers.

use std::ops::Range;

use aftertrace_core::sys::clock;

use super::frames::{Frame, Frames};
use super::loaded::Loaded;
use super::memory::{Blocks, Memory};
use super::module_table::ModuleTable;
use super::rules::Rule;
use crate::sys::registers::{Registers, STACK_POINTER};

const MODULES: usize = 16;
const PLACES: usize = 128;
/// A stack that overflowed may have millions of frames. After this long, its outer ones are given up.
const MAX_NS: u64 = 250_000_000;
/// A corrupt stack could go round in circles through signal frames, since only those may lead to another stack.
const MAX_SIGNAL_FRAMES: usize = 16;

/// The memory that an [`Unwinder`] works in. It is too large for the own stack of a thread that has failed.
pub(super) struct Workspace {
    blocks: Blocks,
    known: Known,
}

impl Workspace {
    pub(super) const EMPTY: Workspace = Workspace {
        blocks: Blocks::EMPTY,
        known: Known { modules: [const { None }; MODULES], addresses: [0; PLACES], places: [None; PLACES], added: 0 },
    };
}

/// What has been looked up. It lasts for one unwinder, since a library may be unloaded and another put in its place.
struct Known {
    /// Each with the range of its code and its number.
    modules: [Option<(Loaded, Range<u64>, u16)>; MODULES],
    addresses: [u64; PLACES],
    /// By the index of their address.
    places: [Option<Place>; PLACES],
    added: usize,
}

/// An address in a module's code.
#[derive(Clone, Copy)]
struct Place {
    frame: Frame,
    rule: Option<Rule>,
    /// Whether a call can return to the next byte.
    ends_call: bool,
}

/// Unwinds stacks that do not change while it lasts.
pub(super) struct Unwinder<'a> {
    memory: Memory<'a>,
    known: &'a mut Known,
    table: &'a ModuleTable,
}

impl<'a> Unwinder<'a> {
    /// Gives `None` if the system does not let the process read its own memory.
    pub(super) fn new(workspace: &'a mut Workspace, table: &'a ModuleTable) -> Option<Unwinder<'a>> {
        let Workspace { blocks, known } = workspace;
        known.modules.fill(None);
        (known.addresses, known.added) = ([0; PLACES], 0);
        Some(Unwinder { memory: Memory::open(blocks)?, known, table })
    }

    /// The frames that can be trusted, from the one that `registers` are of.
    pub(super) fn unwind(&mut self, registers: &Registers) -> Frames {
        let (mut frames, mut registers, mut trusted) = (Frames::new(), *registers, None);
        let (mut was_called, mut signal_frames, deadline) = (false, 0, clock::monotonic_ns() + MAX_NS);
        while frames.count() % 64 != 63 || clock::monotonic_ns() < deadline {
            // A return address may lie in the next function, if the call is its function's last instruction.
            let place = self.place(registers.pc.wrapping_sub(was_called.into()));
            let is_signal_frame = place.is_some_and(|it| it.rule.is_some_and(|rule| rule.is_signal_frame));
            if was_called && !is_signal_frame && !place.is_some_and(|place| place.ends_call) {
                break;
            }
            frames.push(place.map_or(Frame::UNKNOWN, |place| place.frame));
            let Some(rule) = place.map_or_else(|| self.rule_without_code(registers.pc), |place| place.rule) else {
                break;
            };
            if rule.is_outermost(was_called) {
                frames.is_complete = true;
                return frames;
            }
            if !self.supply_frame_pointer(&rule, &mut registers) {
                trusted.get_or_insert(frames.count());
            }
            let Some(caller) = rule.apply(&self.memory, &registers) else { break };
            signal_frames += usize::from(is_signal_frame);
            // On AArch64 a function that has made no call need not have a frame.
            let least = registers.values[STACK_POINTER].map(|own| own.saturating_add(was_called.into()));
            if signal_frames > MAX_SIGNAL_FRAMES || !is_signal_frame && caller.values[STACK_POINTER] < least {
                break;
            }
            (registers, was_called) = (caller, !is_signal_frame);
        }
        // A guess counts only if it has led all the way out.
        trusted.inspect(|&count| frames.truncate(count));
        frames
    }

    /// After a call through a bad pointer the caller is at hand. Code that was made at run time has unknown frames.
    fn rule_without_code(&self, pc: u64) -> Option<Rule> {
        self.memory.array::<1>(pc).is_none().then(Rule::at_entry)
    }

    /// Gives `registers` a frame pointer if `rule` needs one that they lack. Says `false` if it is a mere guess.
    #[cfg(target_arch = "x86_64")]
    fn supply_frame_pointer(&self, rule: &Rule, registers: &mut Registers) -> bool {
        use crate::sys::registers::FRAME_POINTER;
        let is_needed = rule.frame.base == super::rules::Base::Register(FRAME_POINTER as u8);
        let stack_pointer =
            registers.values[STACK_POINTER].filter(|_| is_needed && registers.values[FRAME_POINTER].is_none());
        let guess = stack_pointer.and_then(|it| super::x86::guess_frame_pointer(&self.memory, rule, registers.pc, it));
        guess.is_none_or(|guess| {
            registers.values[FRAME_POINTER] = Some(guess.frame_pointer);
            guess.is_confirmed
        })
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn supply_frame_pointer(&self, _rule: &Rule, _registers: &mut Registers) -> bool {
        true
    }

    fn place(&mut self, address: u64) -> Option<Place> {
        let known = &self.known.addresses[..self.known.added.min(PLACES)];
        if let Some(index) = known.iter().position(|&known| known == address) {
            return self.known.places[index];
        }
        let place = self.module(address).map(|(module, number)| Place {
            frame: Frame::new(number, address.wrapping_sub(module.bias)),
            rule: Rule::find(&self.memory, &module, address),
            ends_call: ends_call(&self.memory, address),
        });
        let index = self.known.added % PLACES;
        (self.known.addresses[index], self.known.places[index]) = (address, place);
        self.known.added += 1;
        place
    }

    fn module(&mut self, address: u64) -> Option<(Loaded, u16)> {
        let modules = &mut self.known.modules;
        if let Some(&(module, _, number)) = modules.iter().flatten().find(|(_, code, _)| code.contains(&address)) {
            return Some((module, number));
        }
        let (module, code) = Loaded::with_code_at(&self.memory, address)?;
        let number = self.table.number(&self.memory, &module);
        modules.rotate_right(1);
        modules[0] = Some((module, code, number));
        Some((module, number))
    }
}

#[cfg(target_arch = "x86_64")]
fn ends_call(memory: &Memory<'_>, last_byte: u64) -> bool {
    super::x86::call_before(memory, last_byte + 1).is_some()
}

/// The instruction is `bl`, or `blr` with or without authentication.
#[cfg(target_arch = "aarch64")]
fn ends_call(memory: &Memory<'_>, last_byte: u64) -> bool {
    let instruction = memory.array(last_byte & !3).map(u32::from_le_bytes);
    instruction.is_some_and(|it| it >> 26 == 0b10_0101 || it & 0xfeff_0000 == 0xd63f_0000)
}
