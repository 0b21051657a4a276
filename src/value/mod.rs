//! Turns the program's values into the words of [`aftertrace_core::wire::value`], on the stack.

mod encoder;
mod formatted;
mod impls;
mod plain;
mod value_trait;
mod values;
mod word;

pub use encoder::Encoder;
pub use value_trait::Value;
pub use values::Values;
pub(crate) use values::{MAX_WORDS, with_buffer};
pub(crate) use word::Word;
