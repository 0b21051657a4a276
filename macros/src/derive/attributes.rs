//! `#[value(..)]` and `#[repr(..)]`.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, format_ident};
use syn::meta::ParseNestedMeta;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, Expr, Member, Result, Token, Type, parenthesized};

use crate::crate_path::CratePath;
use crate::fields::Style;

/// A field of a struct or a variant that is not skipped.
pub(super) struct RecordedField<'a> {
    pub(super) member: Member,
    pub(super) ty: &'a Type,
    pub(super) encoding: Encoding,
}

/// How a field is recorded.
pub(super) enum Encoding {
    Styled(Style),
    Flags(Vec<Flag>),
}

/// `NAME = bits`, or `NAME` for a constant of that name.
pub(super) struct Flag {
    pub(super) name: Ident,
    pub(super) bits: TokenStream,
}

impl Parse for Flag {
    fn parse(input: ParseStream<'_>) -> Result<Flag> {
        let name: Ident = input.parse()?;
        let bits = match input.parse::<Option<Token![=]>>()? {
            Some(_) => input.parse::<Expr>()?.into_token_stream(),
            None => name.to_token_stream(),
        };
        Ok(Flag { name, bits })
    }
}

/// A struct that is a bit mask.
pub(super) struct Mask {
    pub(super) flags: Vec<Flag>,
    /// The method that gives its bits, if they are not its one field.
    pub(super) bits: Option<Ident>,
}

fn value_attributes(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("value"))
}

fn parse_flags(option: &ParseNestedMeta<'_>) -> Result<Vec<Flag>> {
    let list;
    parenthesized!(list in option.input);
    Ok(list.parse_terminated(Flag::parse, Token![,])?.into_iter().collect())
}

pub(super) fn of_type(attributes: &[Attribute]) -> Result<(CratePath, Option<Mask>)> {
    let (mut flags, mut bits, mut root) = (None, None::<Ident>, None);
    for attribute in value_attributes(attributes) {
        attribute.parse_nested_meta(|option| {
            if option.path.is_ident("flags") && flags.is_none() {
                flags = Some(parse_flags(&option)?);
            } else if option.path.is_ident("bits") && bits.is_none() {
                bits = Some(option.value()?.parse()?);
            } else if option.path.is_ident("crate") && root.is_none() {
                root = Some(option.input.parse()?);
            } else {
                return Err(option.error("a type takes `flags(..)`, `bits = method` and `crate = path`, each once"));
            }
            Ok(())
        })?;
    }
    match (flags, bits) {
        (None, Some(method)) => Err(Error::new(method.span(), "`bits` needs `flags(..)`")),
        (flags, bits) => Ok((root.unwrap_or_default(), flags.map(|flags| Mask { flags, bits }))),
    }
}

/// Parses a field's options. Returns `None` if the field is skipped.
pub(super) fn of_field(attributes: &[Attribute]) -> Result<Option<Encoding>> {
    const EXPECTED: &str = "a field takes one of `skip`, `Debug`, `Display` and `flags(..)`";

    let mut chosen = None;
    for attribute in value_attributes(attributes) {
        attribute.parse_nested_meta(|option| {
            let name = option.path.get_ident().filter(|_| chosen.is_none()).ok_or_else(|| option.error(EXPECTED))?;
            chosen = Some(match Style::named(name) {
                Some(style) => Some(Encoding::Styled(style)),
                None if name == "flags" => Some(Encoding::Flags(parse_flags(&option)?)),
                None if name == "skip" => None,
                None => return Err(option.error(EXPECTED)),
            });
            Ok(())
        })?;
    }
    Ok(chosen.unwrap_or(Some(Encoding::Styled(Style::Value))))
}

/// Refuses `#[value(..)]` on a variant, because an ignored `skip` would leak what it was meant to hide.
pub(super) fn refuse_on_variant(attributes: &[Attribute]) -> Result<()> {
    let refusal = |attribute| Err(Error::new_spanned(attribute, "`#[value(..)]` goes on the variant's fields"));
    value_attributes(attributes).next().map_or(Ok(()), refusal)
}

/// What the derive needs of `#[repr(..)]`.
pub(super) struct Repr {
    pub(super) packed: bool,
    /// The type of an enum's discriminants.
    pub(super) integer: Ident,
}

impl Repr {
    pub(super) fn of(attributes: &[Attribute]) -> Repr {
        let mut repr = Repr { packed: false, integer: format_ident!("isize") };
        let lists = attributes.iter().filter(|attribute| attribute.path().is_ident("repr"));
        for tree in lists.filter_map(|list| list.meta.require_list().ok()).flat_map(|list| list.tokens.clone()) {
            match tree {
                TokenTree::Ident(word) if word == "packed" => repr.packed = true,
                TokenTree::Ident(word) if word.to_string().starts_with(['i', 'u']) => repr.integer = word,
                _ => {}
            }
        }
        repr
    }
}
