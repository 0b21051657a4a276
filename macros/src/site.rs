//! The static that describes a place in the program, or a type.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Error, LitStr, Result};

const LEVELS: [&str; 5] = ["Error", "Warn", "Info", "Debug", "Trace"];

/// The variant of `Level` that `text` names.
pub(crate) fn level(text: &LitStr) -> Result<Ident> {
    let found = LEVELS.iter().find(|name| name.eq_ignore_ascii_case(&text.value()));
    let unknown = || Error::new(text.span(), r#"the levels are "error", "warn", "info", "debug" and "trace""#);
    found.map(|name| format_ident!("{name}")).ok_or_else(unknown)
}

/// The description from which a `Callsite` static is generated.
pub(crate) struct Site {
    /// A variant of `SiteKind`.
    pub(crate) kind: &'static str,
    /// A constant string, or `None` for the path of the enclosing function.
    pub(crate) name: Option<TokenStream>,
    /// A constant string, or `None` for the module's path.
    pub(crate) target: Option<TokenStream>,
    /// The span that gives the site's file and line.
    pub(crate) place: Span,
    pub(crate) level: Option<Ident>,
    /// Each field's name, and for a flag its bits.
    pub(crate) fields: Vec<(String, Option<TokenStream>)>,
    /// Initialisers for other members of `Meta`, each followed by a comma.
    pub(crate) rest: TokenStream,
}

impl Site {
    pub(crate) fn new(kind: &'static str, place: Span, fields: impl IntoIterator<Item = String>) -> Site {
        let fields = fields.into_iter().map(|name| (name, None)).collect();
        Site { kind, name: None, target: None, place, level: None, fields, rest: TokenStream::new() }
    }

    /// An expression of type `&'static Callsite`. Its items are in a block of their own, since items are not hygienic.
    pub(crate) fn reference(&self, private: &TokenStream) -> TokenStream {
        let Site { name, target, level, rest, .. } = self;
        let kind = format_ident!("{}", self.kind);
        let (marker_function, name) = match name {
            Some(name) => (None, quote!(Literal(#name))),
            None => (
                Some(quote!(
                    fn here() -> &'static str {
                        ::core::any::type_name_of_val(&here)
                    }
                )),
                quote!(Inner(here)),
            ),
        };
        let target = target.clone().unwrap_or_else(|| quote!(::core::module_path!()));
        let level = level.clone().unwrap_or_else(|| format_ident!("Info"));
        let (file, line) = (quote_spanned!(self.place=> ::core::file!()), quote_spanned!(self.place=> ::core::line!()));
        let fields = self.fields.iter().map(|(name, bits)| match bits {
            Some(bits) => quote!(#private::FieldMeta { number: #bits, ..#private::FieldMeta::named(#name) }),
            None => quote!(#private::FieldMeta::named(#name)),
        });
        quote!({
            #marker_function
            static __AFTERTRACE_META: #private::Meta<'static> = #private::Meta {
                kind: #private::SiteKind::#kind,
                name: #private::Name::#name,
                target: #target,
                file: #file,
                line: #line,
                level: #private::Level::#level,
                fields: &[#(#fields),*],
                #rest
                ..#private::Meta::BLANK
            };
            static __AFTERTRACE_SITE: #private::Callsite = #private::Callsite::new(&__AFTERTRACE_META);
            &__AFTERTRACE_SITE
        })
    }
}
