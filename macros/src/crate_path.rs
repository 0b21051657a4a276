//! The path by which generated code names the `aftertrace` crate.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, LitStr, Path, Result, Token};

/// `::aftertrace`, unless the option `crate = path` says otherwise.
#[derive(Clone)]
pub(crate) struct CratePath(TokenStream);

impl CratePath {
    /// The path of the module that expansions use.
    pub(crate) fn private(&self) -> TokenStream {
        quote!(#self::__private)
    }

    /// The same path, as part of a type whose errors should be shown at `place`.
    pub(crate) fn private_at(&self, place: Span) -> TokenStream {
        let relocate = |mut token: TokenTree| {
            token.set_span(token.span().located_at(place));
            token
        };
        self.private().into_iter().map(relocate).collect()
    }
}

/// Whether `attribute` is the hidden attribute `name`, under any path to the crate.
pub(crate) fn is_private_attribute(attribute: &Attribute, name: &str) -> bool {
    attribute.path().segments.iter().rev().take(2).map(|segment| &segment.ident).eq([name, "__private"].iter())
}

impl Default for CratePath {
    fn default() -> CratePath {
        CratePath(quote!(::aftertrace))
    }
}

/// Parses what follows the word `crate`. The path may be in quotes, as serde and tokio have it.
impl Parse for CratePath {
    fn parse(input: ParseStream<'_>) -> Result<CratePath> {
        let path = input.parse::<Token![=]>().and_then(|_| match input.parse::<Option<LitStr>>()? {
            Some(quoted) => quoted.parse_with(Path::parse_mod_style),
            None => Path::parse_mod_style(input),
        });
        let path = path.map_err(|error| Error::new(error.span(), "expected a path, as in `crate = recorder`"))?;
        Ok(CratePath(path.into_token_stream()))
    }
}

impl ToTokens for CratePath {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.0.to_tokens(tokens);
    }
}
