//! `#[traced]`.
//!
//! A block only marks each of its items with the hidden attribute `inherited`, after the item's other attributes. An
//! item's own `#[traced]` therefore expands first and removes the mark, under any name and behind any `cfg_attr`; and
//! a macro such as `async_trait` has had its turn by the time a function is traced.

mod body;
mod function;
mod options;
mod parameters;
mod shape;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Attribute, Error, ImplItem, Item, Result, TraitItem, parse_quote};

use self::options::Options;
use crate::Recording;
use crate::tokens::private;

/// Where an item's options come from. What a block's options cannot do for an item is passed over, not refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Own,
    Inherited,
}

pub(crate) fn expand(options: TokenStream, item: TokenStream, origin: Origin, recording: Recording) -> TokenStream {
    // The item stays, so that one mistake gives one error.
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
    if let Some(at) = attributes.iter().position(is_mark) {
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

fn is_mark(attribute: &Attribute) -> bool {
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
