//! Carries a function's return type to a body that has moved into a closure or an async block.

use std::marker::PhantomData;

/// Stands for the type `T`, which need not have a name.
pub struct TypeOf<T>(PhantomData<fn() -> T>);

impl<T> TypeOf<T> {
    /// The only value.
    pub const NEW: TypeOf<T> = TypeOf(PhantomData);

    /// Always `None`, for a `return` that gives its type and never runs.
    #[inline(always)]
    pub fn none(&self) -> Option<T> {
        None
    }
}

/// Holds a closure while a pointer to it is coerced to `*const dyn Fn(..)`. The compiler infers the closure's signature
/// from that coercion, as it does for `Box::new(closure)`.
pub struct ClosureSlot<F>(Option<F>);

impl<F> ClosureSlot<F> {
    /// A slot before [`put`](Self::put).
    pub const EMPTY: ClosureSlot<F> = ClosureSlot(None);

    /// Stores the closure. The pointer is never read.
    #[inline(always)]
    pub fn put(&mut self, closure: F) -> *const F {
        self.0.insert(closure)
    }

    /// Gives the closure back.
    #[inline(always)]
    pub fn take(self) -> F {
        self.0.expect("the expansion has called `put`")
    }
}
