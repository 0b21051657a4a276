//! The attribute and derives of `aftertrace`. Use them through that crate, which documents them.
//!
//! Each `_off` macro is what that crate exports in place of its namesake under `--cfg aftertrace_off`.
#![forbid(unsafe_code)]

mod derive;
mod duration;
mod fields;
mod layout;
mod point;
mod site;
mod tokens;
mod traced;

use proc_macro::TokenStream;

use point::Point;

/// Whether to generate recording code, or only what keeps the program's lints the same.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Recording {
    On,
    CompiledOut,
}

#[expect(missing_docs, reason = "rustdoc would append this to the text on the re-export")]
#[proc_macro_attribute]
pub fn traced(options: TokenStream, item: TokenStream) -> TokenStream {
    traced::expand(options.into(), item.into(), traced::Origin::Own, Recording::On).into()
}

/// This build has `--cfg aftertrace_off`, so the attribute records nothing.
#[proc_macro_attribute]
pub fn traced_off(options: TokenStream, item: TokenStream) -> TokenStream {
    traced::expand(options.into(), item.into(), traced::Origin::Own, Recording::CompiledOut).into()
}

/// What a traced block puts on each of its items.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn inherited(options: TokenStream, item: TokenStream) -> TokenStream {
    traced::expand(options.into(), item.into(), traced::Origin::Inherited, Recording::On).into()
}

#[expect(missing_docs, reason = "rustdoc would append this to the text on the re-export")]
#[proc_macro_derive(Value, attributes(value))]
pub fn derive_value(item: TokenStream) -> TokenStream {
    or_error(syn::parse(item).and_then(|item| derive::expand(&item)))
}

/// The derive itself lives in `aftertrace-macros`.
#[proc_macro_derive(Layout, attributes(layout))]
pub fn derive_layout(item: TokenStream) -> TokenStream {
    or_error(syn::parse(item).and_then(|item| layout::expand(&item)))
}

#[doc(hidden)]
#[proc_macro]
pub fn scope(input: TokenStream) -> TokenStream {
    or_error(syn::parse(input).map(|point: Point| point.scope(Recording::On)))
}

#[doc(hidden)]
#[proc_macro]
pub fn scope_off(input: TokenStream) -> TokenStream {
    or_error(syn::parse(input).map(|point: Point| point.scope(Recording::CompiledOut)))
}

#[doc(hidden)]
#[proc_macro]
pub fn event(input: TokenStream) -> TokenStream {
    or_error(syn::parse(input).map(|point: Point| point.event(Recording::On)))
}

#[doc(hidden)]
#[proc_macro]
pub fn event_off(input: TokenStream) -> TokenStream {
    or_error(syn::parse(input).map(|point: Point| point.event(Recording::CompiledOut)))
}

fn or_error(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}
