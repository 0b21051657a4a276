//! `#[traced]`.
//!
//! On a block, the attribute only adds the hidden attribute `inherited` to each item, after the item's other attributes.
//! An item's own `#[traced]` therefore expands first and removes `inherited`, even if it is renamed or inside a
//! `cfg_attr`. A macro such as `async_trait` has also expanded by the time that a function is traced.

mod body;
mod function;
mod kind;
mod options;
mod parameters;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Attribute, Error, ImplItem, Item, Result, TraitItem, parse_quote};

use self::options::Options;
pub(crate) use self::options::Origin;
use crate::recording::Recording;
use crate::tokens::private;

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
    let mut inherited_level = None;
    if let Some(at) = attributes.iter().position(is_inherited) {
        let outer: Options = attributes.remove(at).parse_args()?;
        inherited_level = outer.level.filter(|_| options.level.is_none());
    }
    if options.skip {
        return Ok(item.into_token_stream());
    }
    if let Item::Fn(function) = item {
        options.level = options.level.or(inherited_level);
        return function::trace(function, options, origin, recording);
    }
    options.check_for_block()?;
    if recording == Recording::On {
        let (private, level) = (private(), inherited_level.iter().map(ToString::to_string));
        mark_items(&mut item, &parse_quote!(#[#private::inherited(#(level = #level,)* #written)]));
    }
    Ok(item.into_token_stream())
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

fn is_inherited(attribute: &Attribute) -> bool {
    attribute.path().segments.iter().map(|segment| &segment.ident).eq(["aftertrace", "__private", "inherited"].iter())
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
