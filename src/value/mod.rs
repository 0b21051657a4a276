//! Turns the program's values into the words of [`aftertrace_core::wire::value`], on the stack and in bounded time.

mod encoder;
mod formatted;
mod impls;
mod values;

pub use encoder::Encoder;
pub use values::Values;
pub(crate) use values::{MAX_WORDS, Word, with_buffer};

/// A type that can be recorded as structured data.
///
/// Derive it for structs, enums and bit masks. By hand, forward to another value or call one method of the
/// [`Encoder`]:
///
/// ```
/// use aftertrace::{Encoder, Value};
///
/// struct Card(String);
///
/// impl Value for Card {
///     fn encode(&self, out: Encoder<'_>) {
///         out.display(format_args!("card of {} digits", self.0.len()));
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be recorded, because it does not implement `aftertrace::Value`",
    label = "not a `Value`",
    note = "derive `aftertrace::Value` for it, or record it by `Debug`: `?name` for an argument, `ret(Debug)` for a \
            return value, `#[value(Debug)]` on a field"
)]
pub trait Value {
    /// Describes the value to `out`. If that is not used, the value shows as left out.
    fn encode(&self, out: Encoder<'_>);

    /// Lets a slice of `u8` be bytes rather than an array.
    #[doc(hidden)]
    #[inline]
    fn encode_slice(items: &[Self], out: Encoder<'_>)
    where
        Self: Sized,
    {
        out.array(items);
    }
}
