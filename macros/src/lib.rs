//! The attribute and derives of `aftertrace`. Use them through that crate, which documents them.
//!
//! Under `--cfg aftertrace_off`, that crate exports each `NAME_off` macro in place of `NAME`.
#![forbid(unsafe_code)]

mod crate_path;
mod derive;
mod fields;
mod layout;
mod recording;
mod site;
mod tokens;
mod traced;
mod tracepoint;

use proc_macro::TokenStream;

use recording::Recording;
use tracepoint::Tracepoint;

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

/// The attribute that a traced block puts on each of its items, to pass the block's options on.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn inherited(options: TokenStream, item: TokenStream) -> TokenStream {
    traced::expand(options.into(), item.into(), traced::Origin::Inherited, Recording::On).into()
}

/// `traced`, once it has moved behind a function's other attributes.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn deferred(options: TokenStream, item: TokenStream) -> TokenStream {
    traced::expand(options.into(), item.into(), traced::Origin::Deferred, Recording::On).into()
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
    or_error(syn::parse(input).map(|call: Tracepoint| call.scope(Recording::On)))
}

#[doc(hidden)]
#[proc_macro]
pub fn scope_off(input: TokenStream) -> TokenStream {
    or_error(syn::parse(input).map(|call: Tracepoint| call.scope(Recording::CompiledOut)))
}

#[doc(hidden)]
#[proc_macro]
pub fn event(input: TokenStream) -> TokenStream {
    or_error(syn::parse(input).map(|call: Tracepoint| call.event(Recording::On)))
}

#[doc(hidden)]
#[proc_macro]
pub fn event_off(input: TokenStream) -> TokenStream {
    or_error(syn::parse(input).map(|call: Tracepoint| call.event(Recording::CompiledOut)))
}

fn or_error(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}
