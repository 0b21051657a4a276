//! Small tools for generated code.
//!
//! Generated tokens carry the macro's span, which lints ignore, and the user's tokens keep their own spans. The macros
//! therefore need no `#[allow]`, which would hide the user's lints and clash with a `#[forbid]`.

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};

/// A variable that the user's code cannot name. Hygiene does not cover constants and statics, so it has a prefix too.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(&format!("__aftertrace_{name}"), Span::mixed_site())
}

/// A span that counts as generated, but shows errors at `place`.
pub(crate) fn generated_at(place: Span) -> Span {
    Span::mixed_site().located_at(place)
}

/// Replaces each identifier `from` in `tokens` with `to`.
pub(crate) fn rename(tokens: TokenStream, from: &str, to: &Ident) -> TokenStream {
    let rename_one = |tree| match tree {
        TokenTree::Ident(ident) if ident == from => TokenTree::Ident(to.clone()),
        TokenTree::Group(group) => {
            let mut renamed = Group::new(group.delimiter(), rename(group.stream(), from, to));
            renamed.set_span(group.span());
            TokenTree::Group(renamed)
        }
        other => other,
    };
    tokens.into_iter().map(rename_one).collect()
}

/// Whether `test` holds for any token in `tokens`, at any depth.
pub(crate) fn any_token(tokens: TokenStream, test: &impl Fn(&TokenTree) -> bool) -> bool {
    tokens.into_iter().any(|token| match &token {
        TokenTree::Group(group) => any_token(group.stream(), test),
        _ => test(&token),
    })
}

/// Whether the identifier `name` occurs anywhere in `tokens`.
pub(crate) fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    any_token(tokens, &|token| matches!(token, TokenTree::Ident(ident) if ident == name))
}
