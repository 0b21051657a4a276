//! A replaceable reference that can be read anywhere, a signal handler included.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

/// An atomic `Option<&'static T>`. All its operations are sequentially consistent, and so pair with each other.
pub(crate) struct Leaked<T: 'static>(AtomicPtr<T>, PhantomData<&'static T>);

impl<T> Leaked<T> {
    pub(crate) const fn none() -> Leaked<T> {
        Leaked(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or came from a `&'static T` in `raw`.
        unsafe { self.0.load(SeqCst).as_ref() }
    }

    pub(crate) fn set(&self, value: Option<&'static T>) {
        self.0.store(raw(value), SeqCst);
    }

    /// Stores `new` if this still holds `old`, and says whether it did.
    pub(crate) fn replace(&self, old: Option<&'static T>, new: Option<&'static T>) -> bool {
        self.0.compare_exchange(raw(old), raw(new), SeqCst, SeqCst).is_ok()
    }
}

fn raw<T>(value: Option<&'static T>) -> *mut T {
    value.map_or(ptr::null_mut(), |value| ptr::from_ref(value).cast_mut())
}
