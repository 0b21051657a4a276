// Every symbol that LLVM's ThreadSanitizer pass can call. An atomic operation, or a copy, is replaced by its hook,
// which must therefore do it.
//
// This file is also compiled without the standard library, and linked after `core`: it may use only `sink`, and
// nothing that can panic.
//
// The callers are generated code. Each pointer is one that the replaced instruction was about to use in the same way,
// which is all that these functions need for safety.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{self, Release, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, compiler_fence, fence};

use super::sink;

/// The pass's code for the strongest ordering. Whatever is weaker may be served by something stronger.
const SEQ_CST: c_int = 5;

/// Defines functions under the symbols that their lists of parts spell, after `__tsan_`.
macro_rules! hooks {
    ($([$($part:literal),+] $parameters:tt $(-> $result:ty)? $body:block)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("__tsan_", $($part),+))]
            unsafe extern "C" fn hook $parameters $(-> $result)? $body
        };
    )*};
}

macro_rules! accesses {
    ($($size:literal)*) => {$(
        accesses!(@with "" $size false);
        accesses!(@with "unaligned_" $size true);
    )*};
    (@with $prefix:literal $size:literal $unaligned:literal) => {
        hooks! {
            [$prefix, "read", $size](at: usize) { sink::plain(false, at, $size, $unaligned) }
            [$prefix, "write", $size](at: usize) { sink::plain(true, at, $size, $unaligned) }
            [$prefix, "volatile_read", $size](at: usize) { sink::plain(false, at, $size, $unaligned) }
            [$prefix, "volatile_write", $size](at: usize) { sink::plain(true, at, $size, $unaligned) }
            [$prefix, "read_write", $size](at: usize) {
                sink::plain(false, at, $size, $unaligned);
                sink::plain(true, at, $size, $unaligned);
            }
        }
    };
}

accesses!(1 2 4 8 16);

/// An operation that reads and writes is one write: it takes the cache line once, even if a comparison fails.
macro_rules! atomics {
    ($($bits:literal $int:ident $atomic:ident),*) => {$(
        hooks! {
            ["atomic", $bits, "_load"](at: &$atomic, _order: c_int) -> $int {
                seen(false, at).load(SeqCst)
            }
            ["atomic", $bits, "_store"](at: &$atomic, value: $int, order: c_int) {
                if order == SEQ_CST { seen(true, at).store(value, SeqCst) } else { seen(true, at).store(value, Release) }
            }
            ["atomic", $bits, "_compare_exchange_val"](at: &$atomic, old: $int, new: $int, _: c_int, _: c_int) -> $int {
                let (Ok(found) | Err(found)) = seen(true, at).compare_exchange(old, new, SeqCst, SeqCst);
                found
            }
        }
        atomics!(@updates $bits $int $atomic: "exchange" swap, "fetch_add" fetch_add, "fetch_sub" fetch_sub,
            "fetch_and" fetch_and, "fetch_or" fetch_or, "fetch_xor" fetch_xor, "fetch_nand" fetch_nand);
    )*};
    (@updates $bits:literal $int:ident $atomic:ident: $($name:literal $method:ident),*) => {
        hooks! {$(
            ["atomic", $bits, "_", $name](at: &$atomic, value: $int, _order: c_int) -> $int {
                seen(true, at).$method(value, SeqCst)
            }
        )*}
    };
}

atomics!(8 u8 AtomicU8, 16 u16 AtomicU16, 32 u32 AtomicU32, 64 u64 AtomicU64, 128 u128 AtomicU128);

#[inline(always)]
fn seen<T>(writes: bool, atomic: &T) -> &T {
    sink::atomic(writes, core::ptr::from_ref(atomic).addr(), size_of::<T>() as u32);
    atomic
}

unsafe extern "C" {
    fn memmove(to: *mut c_void, from: *const c_void, size: usize) -> *mut c_void;
    fn memset(to: *mut c_void, byte: c_int, size: usize) -> *mut c_void;
}

/// # Safety
/// As for `memmove`, which also serves for `memcpy`: LLVM lets that copy a range onto itself.
#[inline(always)]
unsafe fn copy(to: *mut c_void, from: *const c_void, size: usize) -> *mut c_void {
    sink::range(false, from.addr(), size);
    sink::range(true, to.addr(), size);
    // SAFETY: the caller's promise.
    unsafe { memmove(to, from, size) }
}

hooks! {
    ["init"]() { sink::instrumented() }
    ["func_exit"]() { sink::exit() }
    ["atomic_thread_fence"](_order: c_int) { fence(SeqCst) }
    ["atomic_signal_fence"](_order: c_int) { compiler_fence(SeqCst) }
    ["memcpy"](to: *mut c_void, from: *const c_void, size: usize) -> *mut c_void {
        // SAFETY: the program was about to make this copy.
        unsafe { copy(to, from, size) }
    }
    ["memmove"](to: *mut c_void, from: *const c_void, size: usize) -> *mut c_void {
        // SAFETY: as above.
        unsafe { copy(to, from, size) }
    }
    ["memset"](to: *mut c_void, byte: c_int, size: usize) -> *mut c_void {
        sink::range(true, to.addr(), size);
        // SAFETY: the program was about to fill this range.
        unsafe { memset(to, byte, size) }
    }
    // The pass emits the rest for C++ and Objective-C, whose code may be linked in.
    ["vptr_read"](at: usize) { sink::plain(false, at, 8, false) }
    ["vptr_update"](at: usize, _table: usize) { sink::plain(true, at, 8, false) }
    ["ignore_thread_begin"]() {}
    ["ignore_thread_end"]() {}
}

/// The argument is where the function was called from. This hook's own return address is in the function itself.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __tsan_func_entry(_caller: usize) {
    #[cfg(target_arch = "x86_64")]
    core::arch::naked_asm!("mov rdi, [rsp]", "jmp {}", sym sink::enter);
    #[cfg(target_arch = "aarch64")]
    core::arch::naked_asm!("mov x0, x30", "b {}", sym sink::enter);
}

/// What the stable library lacks. The pass asks for it only where the program used the same instructions.
#[repr(C, align(16))]
struct AtomicU128(core::cell::UnsafeCell<u128>);

macro_rules! updates {
    ($($method:ident |$old:tt, $value:ident| $new:expr),*) => {$(
        #[inline(always)]
        fn $method(&self, $value: u128, _: Ordering) -> u128 {
            let mut expected = 0;
            loop {
                let $old = expected;
                match self.compare_exchange(expected, $new, SeqCst, SeqCst) {
                    Ok(found) => return found,
                    Err(found) => expected = found,
                }
            }
        }
    )*};
}

impl AtomicU128 {
    updates! {
        swap |_, value| value,
        fetch_add |old, value| old.wrapping_add(value),
        fetch_sub |old, value| old.wrapping_sub(value),
        fetch_and |old, value| old & value,
        fetch_or |old, value| old | value,
        fetch_xor |old, value| old ^ value,
        fetch_nand |old, value| !(old & value)
    }

    #[inline(always)]
    fn load(&self, _: Ordering) -> u128 {
        let (Ok(found) | Err(found)) = self.compare_exchange(0, 0, SeqCst, SeqCst);
        found
    }

    #[inline(always)]
    fn store(&self, value: u128, order: Ordering) {
        self.swap(value, order);
    }

    #[inline(always)]
    fn compare_exchange(&self, old: u128, new: u128, _: Ordering, _: Ordering) -> Result<u128, u128> {
        let (low, high): (u64, u64);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the cell is aligned and is touched only atomically. `rbx`, which the compiler keeps, is put back.
        unsafe {
            core::arch::asm!(
                "xchg rsi, rbx", "lock cmpxchg16b xmmword ptr [rdi]", "mov rbx, rsi",
                in("rdi") self.0.get(), inout("rsi") new as u64 => _, in("rcx") (new >> 64) as u64,
                inout("rax") old as u64 => low, inout("rdx") (old >> 64) as u64 => high, options(nostack),
            );
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: the cell is aligned and is touched only atomically. The load is atomic only if a store succeeds after
        // it, so a failed comparison stores what it found.
        unsafe {
            core::arch::asm!(
                "2: ldaxp {low}, {high}, [{at}]", "cmp {low}, {old_low}", "ccmp {high}, {old_high}, #0, eq",
                "csel {put_low}, {new_low}, {low}, eq", "csel {put_high}, {new_high}, {high}, eq",
                "stlxp {failed:w}, {put_low}, {put_high}, [{at}]", "cbnz {failed:w}, 2b",
                at = in(reg) self.0.get(), old_low = in(reg) old as u64, old_high = in(reg) (old >> 64) as u64,
                new_low = in(reg) new as u64, new_high = in(reg) (new >> 64) as u64, low = out(reg) low,
                high = out(reg) high, put_low = out(reg) _, put_high = out(reg) _, failed = out(reg) _, options(nostack),
            );
        }
        let found = u128::from(high) << 64 | u128::from(low);
        if found == old { Ok(found) } else { Err(found) }
    }
}
