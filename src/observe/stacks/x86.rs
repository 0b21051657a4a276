//! What the instructions of x86-64 tell an unwinder: whether an address follows a call, and how large a frame is.

use super::memory::Memory;
use super::rules::{Base, Rule};

/// How much of a function's start is searched for the instruction that makes its frame.
const PROLOGUE_BYTES: usize = 96;
/// How much of it is searched for instructions that make the frame's size vary.
const READ_BYTES: usize = 2048;
/// How far above the expected place a return address is looked for: in a frame whose size varies, and in one that may
/// only have pushed the arguments of a call.
const VARYING_BYTES: u64 = 64 << 10;
const ARGUMENT_BYTES: u64 = 128;

/// The call that returns to some address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Call {
    To(u64),
    /// Its target was in a register, or at an address that was.
    Indirect,
}

/// The call that ends at `address`, if the bytes before it are one.
pub(super) fn call_before(memory: &Memory<'_>, address: u64) -> Option<Call> {
    let bytes: [u8; 7] = memory.array(address.checked_sub(7)?)?;
    let [_, second, third, offset @ ..] = bytes;
    let target = address.wrapping_add_signed(i32::from_le_bytes(offset).into());
    let is_indirect = |length: usize| {
        let (opcode, operand) = (bytes[7 - length], bytes[8 - length]);
        let (mode, has_index) = (operand >> 6, operand & 7 == 4 && operand >> 6 != 3);
        let has_no_base = mode == 0 && has_index && bytes.get(9 - length).is_some_and(|index| index & 7 == 5);
        let displacement = if has_no_base { 4 } else { [0, 1, 4, 0][usize::from(mode)] };
        opcode == 0xff && operand >> 3 & 7 == 2 && length == 2 + usize::from(has_index) + displacement
    };
    match (second, third) {
        (0xff, 0x15) => Some(memory.word(target).map_or(Call::Indirect, Call::To)),
        (_, 0xe8) => Some(Call::To(target)),
        _ => (2..=7).any(is_indirect).then_some(Call::Indirect),
    }
}

/// A value for a frame pointer that is not known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Guess {
    pub(super) frame_pointer: u64,
    /// The return address above it is where it should be, and follows a call of this very function.
    pub(super) is_confirmed: bool,
}

/// Works out the frame pointer of the function that `rule` is of. The kernel does not tell it for a blocked thread.
///
/// The first return address above the stack pointer will not do, because it may be left over from an earlier call. So
/// the search starts above the frame that the function's first instructions have made.
pub(super) fn guess_frame_pointer(memory: &Memory<'_>, rule: &Rule, pc: u64, stack_pointer: u64) -> Option<Guess> {
    (rule.frame.offset == 16).then_some(())?;
    let saved = rule.registers.iter().filter(|it| it.base == Base::Frame).map(|it| it.offset.unsigned_abs()).max()?;
    let prologue = rule.frame_pointer_from?;
    let mut code = [0; READ_BYTES];
    let code = &mut code[..usize::try_from(pc.checked_sub(prologue)?).ok()?.min(READ_BYTES)];
    memory.read(prologue, code)?;
    let reserved = reserved_bytes(&code[..code.len().min(PROLOGUE_BYTES)]);
    // A return address is always 8 bytes off an aligned place, for which a compiler may push one more word.
    let expected =
        stack_pointer.checked_add(u64::from(saved) + reserved)?.checked_next_multiple_of(16)?.checked_sub(8)?;
    let call_at = |slot: u64| call_before(memory, memory.word(slot)?);
    let calls_function =
        |&slot: &u64| matches!(call_at(slot), Some(Call::To(to)) if behind_stub(memory, to) == rule.function);
    let search = |bytes| (expected..expected.saturating_add(bytes)).step_by(16).find(calls_function);
    let (slot, is_confirmed) = match has_varying_frame(code) {
        true => (search(VARYING_BYTES)?, false),
        // The function may have been called through a pointer, or by a jump from another one.
        false => {
            search(ARGUMENT_BYTES).map(|slot| (slot, true)).or_else(|| call_at(expected).map(|_| (expected, false)))?
        }
    };
    Some(Guess { frame_pointer: slot.checked_sub(8)?, is_confirmed })
}

/// The function that a stub of the procedure linkage table jumps to, or else `target` itself.
fn behind_stub(memory: &Memory<'_>, target: u64) -> u64 {
    let jump = |code: [u8; 11]| {
        let rest = code.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(&code);
        let rest = rest.strip_prefix(b"\xf2").unwrap_or(rest).strip_prefix(b"\xff\x25")?;
        let end = target.checked_add((code.len() - rest.len() + 4) as u64)?;
        memory.word(end.wrapping_add_signed(i32::from_le_bytes(*rest.first_chunk()?).into()))
    };
    memory.array(target).and_then(jump).unwrap_or(target)
}

/// Whether `code` seems to align the stack pointer, or to subtract or move a register into it.
fn has_varying_frame(code: &[u8]) -> bool {
    code.windows(3).any(|bytes| match *bytes {
        [0x48, 0x81 | 0x83, 0xe4] => true,
        [0x48 | 0x4c, 0x29 | 0x89, operands] => operands & 0xc7 == 0xc4,
        _ => false,
    })
}

/// How much the first `sub rsp` in `code` takes, with those that follow it to touch each page of a large frame.
fn reserved_bytes(code: &[u8]) -> u64 {
    let Some(start) = (0..code.len()).find(|&at| subtraction(&code[at..]).is_some()) else { return 0 };
    let (mut code, mut total) = (&code[start..], 0);
    while let Some((bytes, rest)) = subtraction(code) {
        total += bytes;
        let Some(rest) = rest.strip_prefix(b"\x48\xc7\x04\x24\0\0\0\0") else { break };
        code = rest;
    }
    total
}

fn subtraction(code: &[u8]) -> Option<(u64, &[u8])> {
    match *code {
        [0x48, 0x83, 0xec, bytes @ 0..0x80, ref rest @ ..] => Some((bytes.into(), rest)),
        // Adding -128 is shorter than subtracting 128.
        [0x48, 0x83, 0xc4, 0x80, ref rest @ ..] => Some((128, rest)),
        [0x48, 0x81, 0xec, a, b, c, d @ 0..0x80, ref rest @ ..] => {
            Some((u32::from_le_bytes([a, b, c, d]).into(), rest))
        }
        _ => None,
    }
}
