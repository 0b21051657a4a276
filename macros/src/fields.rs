//! The fields of `args(..)`, `scope!` and `event!`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, Expr, LitStr, Member, Result, Token};

use crate::tokens::{generated_at, rename};

/// With more fields, a record's buffer could not guarantee each of them space for a 128-bit integer.
const MAX_FIELDS: usize = 64;

/// Which trait records a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Value,
    Debug,
    Display,
}

impl Style {
    /// The style that `Value`, `Debug` or `Display` names.
    pub(crate) fn named(name: &Ident) -> Option<Style> {
        [Style::Value, Style::Debug, Style::Display].into_iter().find(|style| name == style.trait_name())
    }

    pub(crate) fn trait_name(self) -> &'static str {
        match self {
            Style::Value => "Value",
            Style::Debug => "Debug",
            Style::Display => "Display",
        }
    }

    /// Wraps the expression `reference` so that it is a `Value` which records in this style.
    pub(crate) fn wrap(self, private: &TokenStream, reference: &TokenStream) -> TokenStream {
        match self {
            Style::Value => reference.clone(),
            Style::Debug => quote!(#private::AsDebug(#reference)),
            Style::Display => quote!(#private::AsDisplay(#reference)),
        }
    }

    fn parse_sigil(input: ParseStream<'_>) -> Result<Style> {
        Ok(if input.parse::<Option<Token![?]>>()?.is_some() {
            Style::Debug
        } else if input.parse::<Option<Token![%]>>()?.is_some() {
            Style::Display
        } else {
            Style::Value
        })
    }
}

/// A field as the user writes it: `x`, `?x` or `%x`, or with a name, as in `name = ?expression`.
#[derive(Clone)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) place: Span,
    pub(crate) style: Style,
    pub(crate) value: TokenStream,
    /// The value is known to be `Copy`. Passing it saves storing it, and then passing its address.
    pub(crate) is_copied: bool,
}

impl Field {
    /// The field that records a variable under its own name.
    pub(crate) fn of_variable(variable: &Ident) -> Field {
        let name = variable.unraw().to_string();
        Field { name, place: variable.span(), style: Style::Value, value: variable.to_token_stream(), is_copied: false }
    }
}

impl Parse for Field {
    fn parse(input: ParseStream<'_>) -> Result<Field> {
        if parse_name(&input.fork()).is_ok() {
            let name = parse_name(input)?;
            let style = Style::parse_sigil(input)?;
            let value: Expr = input.parse()?;
            return Ok(Field { name, place: value.span(), style, value: value.into_token_stream(), is_copied: false });
        }
        let style = Style::parse_sigil(input)?;
        let value: Expr = input.parse()?;
        let name =
            implied_name(&value).ok_or_else(|| Error::new_spanned(&value, "this needs a name: `name = value`"))?;
        Ok(Field { name, place: value.span(), style, value: value.into_token_stream(), is_copied: false })
    }
}

/// Parses `a =`, `a.b =` or `"text" =`.
fn parse_name(input: ParseStream<'_>) -> Result<String> {
    let name = if input.peek(LitStr) {
        input.parse::<LitStr>()?.value()
    } else {
        let parts = Punctuated::<Ident, Token![.]>::parse_separated_nonempty_with(input, Ident::parse_any)?;
        parts.iter().map(|part| part.unraw().to_string()).collect::<Vec<_>>().join(".")
    };
    if input.peek(Token![==]) {
        return Err(input.error("expected `=`"));
    }
    input.parse::<Token![=]>()?;
    Ok(name)
}

/// The name of a variable, or of a field of one, such as `self.id`.
fn implied_name(value: &Expr) -> Option<String> {
    match value {
        Expr::Group(group) => implied_name(&group.expr),
        Expr::Path(path) => Some(path.path.get_ident()?.unraw().to_string()),
        Expr::Field(field) => Some(match &field.member {
            Member::Named(name) => format!("{}.{}", implied_name(&field.base)?, name.unraw()),
            Member::Unnamed(index) => format!("{}.{}", implied_name(&field.base)?, index.index),
        }),
        _ => None,
    }
}

/// Refuses too many fields, and a name that is used twice or is `reserved`.
pub(crate) fn check(fields: &[Field], reserved: &[&str]) -> Result<()> {
    if let Some(extra) = fields.get(MAX_FIELDS) {
        return Err(Error::new(extra.place, format!("a record has at most {MAX_FIELDS} fields")));
    }
    for (index, Field { name, place, .. }) in fields.iter().enumerate() {
        if reserved.contains(&name.as_str()) || fields[..index].iter().any(|earlier| earlier.name == *name) {
            return Err(Error::new(*place, format!("two fields are named `{name}`: write `other_name = ..`")));
        }
    }
    Ok(())
}

/// Makes the fields use `variable` where they say `self`.
pub(crate) fn rename_self(fields: &mut [Field], variable: &Ident) {
    for field in fields {
        field.value = rename(std::mem::take(&mut field.value), "self", variable);
    }
}

/// The fields' values, borrowed or copied, as `(first, (second, ()))`.
pub(crate) fn list(private: &TokenStream, fields: &[Field]) -> TokenStream {
    fields.iter().rfold(quote!(()), |rest, Field { place, style, value, is_copied, .. }| {
        let first = match is_copied {
            true => value.clone(),
            false => style.wrap(private, &quote_spanned!(generated_at(*place)=> &(#value))),
        };
        quote!((#first, #rest))
    })
}

/// A statement that checks the fields' types and uses their variables, and compiles to nothing.
pub(crate) fn compiled_out(private: &TokenStream, fields: &[Field]) -> TokenStream {
    let list = list(private, fields);
    quote!(if false { #private::compiled_out(#list); })
}
