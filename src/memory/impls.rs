//! The layouts of the standard library's types.
#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell, UnsafeCell};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit, offset_of};
use std::num::Wrapping;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::atomic::*;
use std::sync::{Arc, Condvar, Mutex, OnceLock, RwLock};
use std::time::{Duration, Instant};

use super::layout::{Extent, Layout, Parts};

/// Types that are one piece. Each list of parameters is in brackets.
macro_rules! opaque {
    ($($parameters:tt $($type:ty),*;)*) => { $($(opaque!(@one $parameters $type);)*)* };
    (@one [$($parameters:tt)*] $type:ty) => { impl<$($parameters)*> Layout for $type {} };
}

opaque! {
    [] (), bool, char, f32, f64, u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize;
    [] AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize;
    [] AtomicI8, AtomicI16, AtomicI32, AtomicI64, AtomicIsize, Condvar, Duration, Instant;
    [T] Option<T>, OnceLock<T>, AtomicPtr<T>, VecDeque<T>, BTreeSet<T>;
    [T: ?Sized] *const T, *mut T, NonNull<T>, PhantomData<T>, RefCell<T>, Mutex<T>, RwLock<T>;
    [A, B] Result<A, B>, BTreeMap<A, B>, HashSet<A, B>;
    [K, V, S] HashMap<K, V, S>;
}

/// Types that are laid out as the `T` in them.
macro_rules! transparent {
    ($($type:ty),*) => {$(
        impl<T: Layout> Layout for $type {
            fn describe(parts: &mut Parts) {
                T::describe(parts);
            }
        }
    )*};
}

transparent!(Cell<T>, UnsafeCell<T>, ManuallyDrop<T>, MaybeUninit<T>, Wrapping<T>);

/// Types that are one piece as a field, and stand for their contents when they are annotated.
macro_rules! holders {
    ($([$($parameters:tt)*] $type:ty: $this:ident => $contents:expr;)*) => {$(
        impl<$($parameters)*> Layout for $type {
            #[inline(always)]
            fn extent(&self) -> Extent {
                let $this = self;
                Layout::extent($contents)
            }
        }
    )*};
}

holders! {
    [T: Layout + ?Sized] &T: this => &**this;
    [T: Layout + ?Sized] &mut T: this => &**this;
    [T: Layout + ?Sized] Box<T>: this => &**this;
    [T: Layout + ?Sized] Rc<T>: this => &**this;
    [T: Layout + ?Sized] Arc<T>: this => &**this;
    [T: Layout] Vec<T>: this => this.as_slice();
    [T: Layout, const N: usize] [T; N]: this => this.as_slice();
    [] str: this => this.as_bytes();
    [] String: this => this.as_bytes();
}

impl<T: Layout> Layout for [T] {
    #[inline(always)]
    fn extent(&self) -> Extent {
        Extent::new::<T>(self.as_ptr().addr(), size_of::<T>(), self.len())
    }
}

macro_rules! tuples {
    ($(($($index:tt $type:ident),*))*) => {$(
        impl<$($type: Layout),*> Layout for ($($type,)*) {
            fn describe(parts: &mut Parts) {
                $(parts.field::<$type>(stringify!($index), offset_of!(Self, $index), $type::describe);)*
            }
        }
    )*};
}

tuples!((0 A) (0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D));
