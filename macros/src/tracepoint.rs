//! `scope!` and `event!`.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, LitStr, Result, Token};

use crate::fields::{self, Field};
use crate::recording::Recording;
use crate::site::{self, Site};
use crate::tokens::local;

/// The input of either macro: the crate's path, a name and fields, with a level anywhere among them.
pub(crate) struct Tracepoint {
    private: TokenStream,
    name: Expr,
    level: Option<Ident>,
    fields: Vec<Field>,
}

impl Parse for Tracepoint {
    fn parse(input: ParseStream<'_>) -> Result<Tracepoint> {
        const NO_NAME: &str = "expected a name first, such as \"cache miss\"";

        let root: TokenTree = input.parse()?;
        let (mut name, mut level, mut fields) = (None, None, Vec::new());
        while !input.is_empty() {
            input.parse::<Token![,]>()?;
            if input.is_empty() {
                break;
            } else if parse_level(&input.fork()).is_ok() {
                let text = parse_level(input)?;
                if level.replace(site::level(&text)?).is_some() {
                    return Err(Error::new(text.span(), "`level` is given twice"));
                }
            } else if name.is_some() {
                fields.push(input.parse()?);
            } else {
                match input.parse().map_err(|error| Error::new(error.span(), NO_NAME))? {
                    Expr::Assign(field) => return Err(Error::new_spanned(field, NO_NAME)),
                    constant => name = Some(constant),
                }
            }
        }
        fields::check(&fields, &[])?;
        Ok(Tracepoint {
            private: quote!(#root::__private),
            name: name.ok_or_else(|| input.error(NO_NAME))?,
            level,
            fields,
        })
    }
}

/// Parses `level = "text"`. With any other value, `level` is a field.
fn parse_level(input: ParseStream<'_>) -> Result<LitStr> {
    syn::custom_keyword!(level);
    input.parse::<level>()?;
    input.parse::<Token![=]>()?;
    let text = input.parse()?;
    if input.is_empty() || input.peek(Token![,]) { Ok(text) } else { Err(input.error("expected `,`")) }
}

impl Tracepoint {
    pub(crate) fn scope(&self, recording: Recording) -> TokenStream {
        let private = &self.private;
        self.expand(recording, "Scope", &quote!(enter_scope), &quote!(#private::Scope::NONE))
    }

    pub(crate) fn event(&self, recording: Recording) -> TokenStream {
        self.expand(recording, "Event", &quote!(record_event), &quote!({}))
    }

    fn expand(&self, recording: Recording, kind: &'static str, record: &TokenStream, off: &TokenStream) -> TokenStream {
        let Tracepoint { private, name, level, fields } = self;
        if recording == Recording::CompiledOut {
            let check = fields::compiled_out(private, fields);
            return quote!({ const _: &str = #name; #check #off });
        }
        let site = Site::new(kind, Span::call_site(), fields.iter().map(|field| field.name.clone()));
        let site = Site { name: Some(name.to_token_stream()), level: level.clone(), ..site }.reference(private);
        let (active, list) = (local("active"), fields::list(private, fields));
        quote!(match #private::Callsite::active(#site) {
            ::core::option::Option::Some(#active) => #private::#record(#active, #list),
            ::core::option::Option::None => #off,
        })
    }
}
