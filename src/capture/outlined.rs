//! Where the fast paths are compiled.

/// Whether fast paths are compiled as part of the program's crates. There the compiler can reach a thread-local with one
/// instruction, and write values straight into the ring. It is not so in debug builds, where only this crate may be
/// optimised; nor with the compiler's hooks, which would be called in the middle of a record.
pub(crate) const COMPILES_IN_CALLER: bool = !cfg!(any(debug_assertions, feature = "hooks"));

/// Evaluates an expression of the given variables in a function that is never inlined, and that is compiled where
/// [`COMPILES_IN_CALLER`] says. If it were inlined, every traced function would grow, and the compiler could keep the
/// address of the thread's state while a stackful coroutine moves to another thread.
macro_rules! outlined {
    (|$($variable:ident: $type:ty),*| -> $result:ty $body:block) => {{
        #[inline(never)]
        fn in_caller<const IS_GENERIC: bool>($($variable: $type),*) -> $result $body
        #[inline(never)]
        fn in_library($($variable: $type),*) -> $result $body
        if $crate::capture::COMPILES_IN_CALLER { in_caller::<true>($($variable),*) } else { in_library($($variable),*) }
    }};
}

pub(crate) use outlined;

/// Has the compiler lay the calling branch out away from the fast path.
#[cold]
#[inline(always)]
pub(crate) fn unusual() {}
