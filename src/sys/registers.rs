//! A thread's registers, numbered as unwind tables number them.

/// The general registers. On x86-64 the last number stands for the return address.
pub(crate) const COUNT: usize = if cfg!(target_arch = "x86_64") { 17 } else { 32 };
pub(crate) const STACK_POINTER: usize = if cfg!(target_arch = "x86_64") { 7 } else { 31 };
pub(crate) const FRAME_POINTER: usize = if cfg!(target_arch = "x86_64") { 6 } else { 29 };
pub(crate) const RETURN_ADDRESS: usize = if cfg!(target_arch = "x86_64") { 16 } else { 30 };

/// What is known of the registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Registers {
    pub(crate) pc: u64,
    pub(crate) values: [Option<u64>; COUNT],
}

impl Registers {
    /// Only the two that the kernel tells of a blocked thread.
    pub(crate) fn at(pc: u64, stack_pointer: u64) -> Registers {
        let mut values = [None; COUNT];
        values[STACK_POINTER] = Some(stack_pointer);
        Registers { pc, values }
    }

    /// Those at which a signal interrupted the thread.
    #[cfg(target_arch = "x86_64")]
    pub(super) fn of_context(context: &libc::mcontext_t) -> Registers {
        use libc::*;
        let low = [REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP];
        let places = low.into_iter().chain(REG_R8..=REG_R15).chain([REG_RIP]);
        let mut values = places.map(|place| context.gregs[place as usize] as u64);
        Registers { values: std::array::from_fn(|_| values.next()), pc: context.gregs[REG_RIP as usize] as u64 }
    }

    #[cfg(target_arch = "aarch64")]
    pub(super) fn of_context(context: &libc::mcontext_t) -> Registers {
        let mut values = context.regs.into_iter().chain([context.sp]);
        Registers { values: std::array::from_fn(|_| values.next()), pc: context.pc }
    }

    /// Gives `unwind` the calling thread's registers, in a frame that stays on the stack meanwhile.
    #[inline(never)]
    pub(crate) fn with_current(unwind: &mut dyn FnMut(&Registers)) {
        let (pc, stack_pointer, frame_pointer, other): (u64, u64, u64, u64);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it only copies registers. The outputs are registers that it does not read.
        unsafe {
            std::arch::asm!(
                "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", "mov rsi, rbx",
                out("rax") pc, out("rcx") stack_pointer, out("rdx") frame_pointer, out("rsi") other, options(nomem),
            );
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: as above.
        unsafe {
            std::arch::asm!(
                "adr x0, .", "mov x1, sp", "mov x2, x29", "mov x3, x30",
                out("x0") pc, out("x1") stack_pointer, out("x2") frame_pointer, out("x3") other, options(nomem),
            );
        }
        let mut registers = Registers::at(pc, stack_pointer);
        registers.values[FRAME_POINTER] = Some(frame_pointer);
        // The lazy binder of x86-64 finds its frame by rbx, and AArch64 has the return address in a register.
        registers.values[if cfg!(target_arch = "x86_64") { 3 } else { RETURN_ADDRESS }] = Some(other);
        unwind(&registers);
    }
}
