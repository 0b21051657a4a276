//! Marking reads and writes by hand.
#![forbid(unsafe_code)]

use aftertrace_core::wire::record::{ATOMIC, UNALIGNED, action};

use crate::capture::memory::access;

/// The bytes that an access touches. A reference or a pointer converts to it; nothing is ever read through it.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    address: usize,
    size: usize,
    flags: u32,
}

impl Place {
    /// `size` bytes from `address` on.
    #[inline(always)]
    pub const fn new(address: usize, size: usize) -> Place {
        Place { address, size, flags: 0 }
    }

    /// The same bytes, touched by an atomic operation.
    #[inline(always)]
    #[must_use]
    pub const fn atomic(self) -> Place {
        Place { flags: self.flags | ATOMIC, ..self }
    }

    /// The same bytes, touched without regard to alignment. A pointer that is not aligned says so by itself.
    #[inline(always)]
    #[must_use]
    pub const fn unaligned(self) -> Place {
        Place { flags: self.flags | UNALIGNED, ..self }
    }

    #[inline(always)]
    fn record(self, action: u32) {
        if !cfg!(aftertrace_off) {
            access(action, self.flags, self.address as u64, self.size as u64);
        }
    }
}

impl<T: ?Sized> From<&T> for Place {
    #[inline(always)]
    fn from(value: &T) -> Place {
        Place::new(std::ptr::from_ref(value).addr(), size_of_val(value))
    }
}

impl<T: ?Sized> From<&mut T> for Place {
    #[inline(always)]
    fn from(value: &mut T) -> Place {
        Place::from(&*value)
    }
}

impl<T> From<*const T> for Place {
    #[inline(always)]
    fn from(pointer: *const T) -> Place {
        let place = Place::new(pointer.addr(), size_of::<T>());
        if pointer.is_aligned() { place } else { place.unaligned() }
    }
}

impl<T> From<*mut T> for Place {
    #[inline(always)]
    fn from(pointer: *mut T) -> Place {
        Place::from(pointer.cast_const())
    }
}

/// Records a read of `place`, without making one.
///
/// ```
/// use aftertrace::memory::{self, Place};
///
/// let (prices, ready) = ([3u32, 5, 8], std::sync::atomic::AtomicBool::new(true));
/// memory::read(&prices[1]);
/// memory::read(&prices[..2]);
/// memory::read(Place::from(&ready).atomic());
/// ```
#[inline(always)]
pub fn read(place: impl Into<Place>) {
    place.into().record(action::READ);
}

/// Records a write of `place`, without making one.
#[inline(always)]
pub fn write(place: impl Into<Place>) {
    place.into().record(action::WRITE);
}
