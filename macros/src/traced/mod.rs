//! `#[traced]`.
//!
//! On a block, the attribute only adds the hidden attribute `inherited` to each item, after the item's other attributes.
//! An item's own `#[traced]` therefore expands first and removes `inherited`, even if it is renamed or inside a
//! `cfg_attr`. A macro such as `async_trait` has also expanded by the time that a function is traced.

mod async_keyword;
mod async_trait;
mod body;
mod function;
mod kind;
mod moved_body;
mod options;
mod parameters;
mod recursion;
mod return_type;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Attribute, Error, ImplItem, Item, ItemFn, Result, TraitItem, parse_quote};

use self::kind::FunctionKind;
use self::options::Options;
pub(crate) use self::options::Origin;
use crate::crate_path::is_private_attribute;
use crate::recording::Recording;

pub(crate) fn expand(options: TokenStream, item: TokenStream, origin: Origin, recording: Recording) -> TokenStream {
    // The item is emitted beside the error, so that its users get no errors of their own.
    try_expand(options, item.clone(), origin, recording).unwrap_or_else(|error| {
        let error = error.into_compile_error();
        quote!(#error #item)
    })
}

fn try_expand(written: TokenStream, item: TokenStream, origin: Origin, recording: Recording) -> Result<TokenStream> {
    let mut options: Options = syn::parse2(written.clone())?;
    let mut item: Item = syn::parse2(item)?;
    let Some(attributes) = traceable(&mut item) else {
        // Another macro may have turned a marked item into something else.
        if origin == Origin::Inherited || options.skip {
            return Ok(item.into_token_stream());
        }
        let message = "`#[traced]` goes on a function with a body, an impl block, a trait or an inline module";
        return Err(Error::new(Span::call_site(), message));
    };
    let from_block = attributes.iter().position(|attribute| is_private_attribute(attribute, "inherited"));
    let from_block =
        from_block.map(|at| attributes.remove(at).parse_args::<Options>()).transpose()?.unwrap_or_default();
    if options.skip {
        return Ok(item.into_token_stream());
    }
    // A hidden attribute gets the options that were written here, and those that hold from the enclosing block.
    let level = from_block.level.iter().filter(|_| options.level.is_none()).map(ToString::to_string);
    let root = from_block.root.iter().filter(|_| options.root.is_none());
    let passed_on = quote!(#(level = #level,)* #(crate = #root,)* #written);
    options.level = options.level.or(from_block.level);
    options.root = options.root.or(from_block.root);
    let private = options.root().private();
    if let Item::Fn(mut function) = item {
        if origin == Origin::Own && recording == Recording::On && must_expand_last(&mut function, &options) {
            function.attrs.push(parse_quote!(#[#private::deferred(#passed_on)]));
            return Ok(function.into_token_stream());
        }
        return function::trace(function, options, origin, recording);
    }
    options.check_for_block()?;
    if recording == Recording::On {
        mark_items(&mut item, &parse_quote!(#[#private::inherited(#passed_on)]));
    }
    Ok(item.into_token_stream())
}

/// Whether tracing would take a pattern out of the signature before another attribute macro has read it.
fn must_expand_last(function: &mut ItemFn, options: &Options) -> bool {
    function.attrs.iter().any(async_keyword::may_be_macro)
        && parameters::any_is_renamed(&function.sig)
        && FunctionKind::of(function).moves_body(options.ret.or(options.err).is_some())
}

/// The attributes of an item that can be traced.
fn traceable(item: &mut Item) -> Option<&mut Vec<Attribute>> {
    match item {
        Item::Fn(function) => Some(&mut function.attrs),
        Item::Impl(block) => Some(&mut block.attrs),
        Item::Trait(block) => Some(&mut block.attrs),
        Item::Mod(module) if module.content.is_some() => Some(&mut module.attrs),
        _ => None,
    }
}

fn mark_items(block: &mut Item, mark: &Attribute) {
    match block {
        Item::Impl(block) => {
            for item in &mut block.items {
                if let ImplItem::Fn(function) = item {
                    function.attrs.push(mark.clone());
                }
            }
        }
        Item::Trait(block) => {
            for item in &mut block.items {
                if let TraitItem::Fn(function @ syn::TraitItemFn { default: Some(_), .. }) = item {
                    function.attrs.push(mark.clone());
                }
            }
        }
        Item::Mod(module) => {
            let items = module.content.iter_mut().flat_map(|(_, items)| items);
            items.filter_map(traceable).for_each(|attributes| attributes.push(mark.clone()));
        }
        _ => {}
    }
}
