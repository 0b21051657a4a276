//! A replaceable reference that can be read anywhere, a signal handler included.

use std::marker::PhantomData;
use std::ptr;

use crate::atomic::Ordering::{Release, SeqCst};
use crate::atomic::{AtomicPtr, const_fn};

/// An atomic `Option<&'static T>`. Its operations are sequentially consistent unless they say otherwise.
pub(crate) struct AtomicRef<T: 'static>(AtomicPtr<T>, PhantomData<&'static T>);

impl<T> AtomicRef<T> {
    const_fn! {
        pub(crate) fn none() -> AtomicRef<T> {
            AtomicRef(AtomicPtr::new(ptr::null_mut()), PhantomData)
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or came from a `&'static T` in `raw`.
        unsafe { self.0.load(SeqCst).as_ref() }
    }

    pub(crate) fn set(&self, value: Option<&'static T>) {
        self.0.store(raw(value), SeqCst);
    }

    /// As [`set`](Self::set), but only a release store, which is cheaper. It pairs with the load in [`get`](Self::get).
    #[inline(always)]
    pub(crate) fn set_release(&self, value: Option<&'static T>) {
        self.0.store(raw(value), Release);
    }

    /// Stores `new` if this still holds `old`, and says whether it did.
    pub(crate) fn replace(&self, old: Option<&'static T>, new: Option<&'static T>) -> bool {
        self.0.compare_exchange(raw(old), raw(new), SeqCst, SeqCst).is_ok()
    }
}

impl<T> Default for AtomicRef<T> {
    fn default() -> AtomicRef<T> {
        AtomicRef::none()
    }
}

fn raw<T>(value: Option<&'static T>) -> *mut T {
    value.map_or(ptr::null_mut(), |value| ptr::from_ref(value).cast_mut())
}
