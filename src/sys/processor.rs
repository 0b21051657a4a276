//! Which processor the calling thread is on, and cheap ways to notice that it has moved to another.

use std::sync::atomic::AtomicU32;

pub(crate) use platform::{current, prepare};

/// How a thread can tell that it is still on the same processor, without a call.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Watch {
    /// The kernel keeps the processor's number in this word, which lasts as long as the thread.
    Word(&'static AtomicU32),
    /// [`tag`] gives this for as long as the thread stays.
    Tag(u32),
    /// There is no cheap way.
    None,
}

/// The word that Linux gives each x86-64 processor to identify it. Ask only after [`current`] has given a [`Watch::Tag`].
#[inline(always)]
pub(crate) fn tag() -> u32 {
    let tag;
    #[cfg(not(target_arch = "x86_64"))]
    {
        tag = 0;
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: `prepare` has found that the processor has the instruction, which touches no memory.
    unsafe {
        std::arch::asm!("rdtscp", out("eax") _, out("edx") _, out("ecx") tag, options(nomem, nostack, preserves_flags));
    }
    tag
}

#[cfg(target_os = "linux")]
mod platform {
    use std::sync::atomic::Ordering::Relaxed;
    use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU32};

    use super::{Watch, tag};

    const NO_AREA: isize = isize::MIN;
    /// Where `cpu_id` is in the kernel's `struct rseq`.
    const CPU_ID_OFFSET: isize = 4;
    /// The bits of a tag that hold the processor's number.
    const TAG_NUMBER: u32 = 0xfff;

    // Both are set before recording starts, which publishes them.
    /// How far glibc's area for restartable sequences is from each thread's pointer.
    static AREA_OFFSET: AtomicIsize = AtomicIsize::new(NO_AREA);
    static HAS_TAG: AtomicBool = AtomicBool::new(false);

    /// Finds out what the system offers. It takes the loader's lock.
    pub(crate) fn prepare() {
        // glibc has these from 2.35 on. Linking to them would keep programs from running on an older one.
        // SAFETY: the names end in a zero byte, and if glibc has the symbols, they are constants of these types.
        let (offset, size) = unsafe {
            let symbol = |name: &std::ffi::CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            (symbol(c"__rseq_offset").cast::<isize>().as_ref(), symbol(c"__rseq_size").cast::<u32>().as_ref())
        };
        match offset.zip(size) {
            Some((&offset, 1..)) => AREA_OFFSET.store(offset, Relaxed),
            Some(_) => {}
            // The program must not find our failure in its next `dlerror`.
            // SAFETY: it has no preconditions.
            None => _ = unsafe { libc::dlerror() },
        }
        #[cfg(target_arch = "x86_64")]
        {
            const RDTSCP: u32 = 1 << 27;
            #[allow(unused_unsafe, reason = "the function is safe from Rust 1.94 on")]
            // SAFETY: every x86-64 processor has the instruction and this leaf.
            let features = unsafe { std::arch::x86_64::__cpuid(0x8000_0001) };
            HAS_TAG.store(features.edx & RDTSCP != 0, Relaxed);
        }
    }

    /// The calling thread's processor, and how to watch it. A signal handler may call it.
    #[inline]
    pub(crate) fn current() -> Option<(u32, Watch)> {
        let from_word = kernel_word().map(|word| (word.load(Relaxed), Watch::Word(word)));
        // The number is negative if the kernel does not keep it for this thread.
        from_word.filter(|(number, _)| number.cast_signed() >= 0).or_else(|| {
            // SAFETY: it has no preconditions.
            let number = u32::try_from(unsafe { libc::sched_getcpu() }).ok()?;
            let tag = HAS_TAG.load(Relaxed).then(tag).filter(|tag| tag & TAG_NUMBER == number & TAG_NUMBER);
            Some((number, tag.map_or(Watch::None, Watch::Tag)))
        })
    }

    #[inline]
    fn kernel_word() -> Option<&'static AtomicU32> {
        let offset = Some(AREA_OFFSET.load(Relaxed)).filter(|&offset| offset != NO_AREA)?;
        // SAFETY: glibc keeps an aligned `struct rseq` at this offset for the thread's whole life, and only the kernel
        // writes this word of it, while the thread is not running. The reference is kept only in a thread-local.
        Some(unsafe { AtomicU32::from_ptr(thread_pointer()?.byte_offset(offset + CPU_ID_OFFSET)) })
    }

    #[inline]
    fn thread_pointer() -> Option<*mut u32> {
        #[allow(unused_mut, reason = "other processors have none here")]
        let mut pointer = std::ptr::null_mut::<u32>();
        // SAFETY: each is its ABI's way to read the thread pointer, and writes no memory.
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("mov {}, fs:0", inout(reg) pointer, options(readonly, nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("mrs {}, tpidr_el0", inout(reg) pointer, options(nomem, nostack, preserves_flags));
        }
        Some(pointer).filter(|pointer| !pointer.is_null())
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub(crate) fn prepare() {}

    pub(crate) fn current() -> Option<(u32, super::Watch)> {
        None
    }
}
