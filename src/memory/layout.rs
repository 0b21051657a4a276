//! Where a type's fields lie, and what `#[derive(Layout)]` calls to say so.
#![forbid(unsafe_code)]

use std::any::type_name;
use std::marker::PhantomData;

use aftertrace_core::trace::SiteKind;

use crate::capture::{FieldMeta, Meta, Name};

/// A type that [`annotate`](super::annotate) can describe. Derive it; an empty impl gives a type without fields.
///
/// A field whose own type has a `Layout` is listed by its parts, as in `stats.hits`. Any other field, and one marked
/// `#[layout(opaque)]`, is one piece. An enum has no fields.
#[diagnostic::on_unimplemented(
    note = "add `#[derive(aftertrace::Layout)]` to `{Self}`, or `#[layout(opaque)]` to the field that holds it"
)]
pub trait Layout {
    #[doc(hidden)]
    fn describe(_parts: &mut Parts) {}

    #[doc(hidden)]
    #[inline(always)]
    fn extent(&self) -> Extent {
        Extent::new::<Self>(std::ptr::from_ref(self).addr(), size_of_val(self), 1)
    }
}

/// Adds a type's fields.
type Describe = fn(&mut Parts);

/// A run of elements of one type.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub(super) address: usize,
    /// Of one element.
    pub(super) size: usize,
    pub(super) count: usize,
    /// Adds the fields, and gives the type's name.
    describe: fn(&mut Parts) -> &'static str,
}

impl Extent {
    #[inline(always)]
    pub(super) fn new<T: Layout + ?Sized>(address: usize, size: usize, count: usize) -> Extent {
        let describe = |parts: &mut Parts| {
            T::describe(parts);
            type_name::<T>()
        };
        Extent { address, size, count, describe }
    }

    /// A number that only types of one name, size and list of fields share. `TypeId` would rule out borrowing types.
    /// The linker may merge functions, but only those that do the same.
    pub(super) fn type_key(self) -> u64 {
        (self.describe as usize as u64) ^ (self.size as u64).rotate_right(16)
    }

    /// Gives `take` the site of the elements' type.
    pub(super) fn with_type<R>(self, take: impl FnOnce(&Meta<'_>) -> R) -> R {
        let mut parts = Parts { path: String::new(), offset: 0, leaves: Vec::new() };
        let name = Name::Literal((self.describe)(&mut parts));
        parts.leaves.sort_by_key(|(_, field)| field.number);
        let fields: Vec<_> = parts.leaves.iter().map(|(name, field)| FieldMeta { name, ..*field }).collect();
        take(&Meta { kind: SiteKind::Type, name, number: self.size as u64, fields: &fields, ..Meta::BLANK })
    }
}

/// The innermost fields of a type, as they are collected.
#[derive(Debug)]
pub struct Parts {
    /// The path and offset of the field whose parts are being added.
    path: String,
    offset: usize,
    leaves: Vec<(String, FieldMeta<'static>)>,
}

impl Parts {
    /// Adds a field of type `T`: the parts that `describe` adds, or else the whole.
    pub fn field<T>(&mut self, name: &str, offset: usize, describe: Describe) {
        self.add(name, offset, size_of::<T>(), type_name::<T>(), describe);
    }

    fn add(&mut self, name: &str, offset: usize, size: usize, type_name: &'static str, describe: Describe) {
        if size == 0 {
            return;
        }
        let (outer_path, known) = (self.path.len(), self.leaves.len());
        self.path.extend([if outer_path == 0 { "" } else { "." }, name]);
        self.offset += offset;
        describe(self);
        if self.leaves.len() == known {
            let field = FieldMeta { name: "", type_name, number: self.offset as u64, size: size as u64 };
            self.leaves.push((self.path.clone(), field));
        }
        self.offset -= offset;
        self.path.truncate(outer_path);
    }
}

/// `Probe::<T>::DESCRIBE` is `T`'s own if it has a [`Layout`], since an inherent constant wins over [`Opaque`]'s.
#[derive(Debug)]
pub struct Probe<T>(PhantomData<T>);

impl<T: Layout> Probe<T> {
    /// Adds `T`'s fields.
    pub const DESCRIBE: Describe = T::describe;
}

/// What [`Probe`] falls back on.
pub trait Opaque {
    /// Adds no fields.
    const DESCRIBE: Describe = |_| ();
}

impl<T> Opaque for Probe<T> {}
