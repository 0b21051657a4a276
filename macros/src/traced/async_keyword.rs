//! Decides whether a traced `async fn` keeps its keyword, or becomes a `fn` that returns `impl Future`.
//!
//! With the keyword, the function's own future awaits a wrapper around a second future that has the body. Each such
//! function then counts twice towards the compiler's `recursion_limit`, which allows a chain of only 14 of them, and
//! holds one more copy of its parameters. So the keyword stays only where its absence would show.

use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, FnArg, ItemFn, Lifetime, ParenthesizedGenericArguments, ReturnType, Signature, Token, Type, TypeBareFn,
    TypeReference, Visibility,
};

use super::return_type;

/// Whether the function would compile or lint differently without `async`.
pub(super) fn must_stay(function: &ItemFn) -> bool {
    let ItemFn { attrs, vis, sig, .. } = function;
    attrs.iter().any(|attribute| may_be_macro(attribute) || depends_on_keyword(attribute))
        || return_type::is_never(sig)
        || return_type::has_macro(sig)
        || sig.inputs.iter().any(elides_lifetime_in_impl_trait)
        || matches!(vis, Visibility::Inherited) && sig.asyncness.is_some_and(is_in_public_trait)
}

/// Turns `async fn f() -> T` into `fn f() -> impl Future<Output = T>`.
pub(super) fn remove(signature: &mut Signature) {
    let (output, end) = match &signature.output {
        ReturnType::Default => (quote!(()), None),
        ReturnType::Type(_, output) => (output.to_token_stream(), output.to_token_stream().into_iter().last()),
    };
    // Diagnostics and coverage take the signature's span from its first and last tokens, so both must be the user's.
    let end = end.map_or(signature.paren_token.span.close(), |token| token.span());
    let empty_where = signature.generics.where_clause.is_none().then(|| Token![where](end));
    if let Some(keyword) = signature.asyncness.take().filter(|_| signature.unsafety.is_none()) {
        signature.fn_token.span = keyword.span;
    }
    // This `impl` has this crate's edition, so it captures every lifetime, as an `async fn` does.
    let future = Type::Verbatim(quote!(impl ::core::future::Future<Output = #output> #empty_where));
    signature.output = ReturnType::Type(<Token![->]>::default(), Box::new(future));
}

/// Whether `attribute` may be a macro, such as `tokio::main`, which reads the function after this macro has changed it.
pub(super) fn may_be_macro(attribute: &Attribute) -> bool {
    const BUILT_IN: &[&str] = &[
        "allow",
        "cfg",
        "clippy",
        "cold",
        "deny",
        "deprecated",
        "doc",
        "expect",
        "forbid",
        "inline",
        "rustfmt",
        "warn",
    ];
    let first = attribute.path().segments.first();
    !first.is_some_and(|first| BUILT_IN.iter().any(|name| first.ident == name)) && !depends_on_keyword(attribute)
}

fn depends_on_keyword(attribute: &Attribute) -> bool {
    ["must_use", "track_caller"].iter().any(|name| attribute.path().is_ident(name))
}

/// Only an `async fn` may have a parameter such as `impl Iterator<Item = &str>`.
fn elides_lifetime_in_impl_trait(parameter: &FnArg) -> bool {
    #[derive(Default)]
    struct Search {
        in_impl_trait: bool,
        found: bool,
    }
    impl VisitMut for Search {
        fn visit_type_mut(&mut self, part: &mut Type) {
            let outer = self.in_impl_trait;
            match part {
                Type::ImplTrait(_) => self.in_impl_trait = true,
                Type::Reference(TypeReference { lifetime: None, .. }) => self.found |= outer,
                // The macro may expand to anything.
                Type::Macro(_) => self.found = true,
                _ => {}
            }
            visit_mut::visit_type_mut(self, part);
            self.in_impl_trait = outer;
        }

        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            self.found |= self.in_impl_trait && lifetime.ident == "_";
        }

        // `Fn(&str)` and `fn(&str)` bind their own lifetimes.
        fn visit_parenthesized_generic_arguments_mut(&mut self, _: &mut ParenthesizedGenericArguments) {}
        fn visit_type_bare_fn_mut(&mut self, _: &mut TypeBareFn) {}
    }
    let mut search = Search::default();
    search.visit_fn_arg_mut(&mut parameter.clone());
    search.found
}

/// The lint `async_fn_in_trait` needs the keyword on a method of a public trait. A macro is not told what encloses its
/// item, so this reads the source before the keyword. A wrong answer only selects the other correct expansion.
fn is_in_public_trait(keyword: Token![async]) -> bool {
    let place = keyword.span.unwrap();
    let source = place.local_file().and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
    let mut lines = source.lines();
    let code = lines.by_ref().take(place.line().saturating_sub(1)).filter(|line| !line.trim_start().starts_with("//"));
    let mut before = code.collect::<Vec<_>>().join("\n");
    before.extend(lines.next().unwrap_or_default().chars().take(place.column().saturating_sub(1)));
    ends_inside_public_trait(&before)
}

fn ends_inside_public_trait(source: &str) -> bool {
    let start = source.rfind("pub trait ").max(source.rfind("pub unsafe trait "));
    let Some((_, items)) = start.and_then(|start| source[start..].split_once('{')) else { return false };
    let depth = items.chars().try_fold(0usize, |depth, character| match character {
        '{' => Some(depth + 1),
        '}' => depth.checked_sub(1),
        _ => Some(depth),
    });
    depth == Some(0)
}

#[cfg(test)]
mod tests {
    use syn::parse_quote;

    use super::{elides_lifetime_in_impl_trait, ends_inside_public_trait};

    #[test]
    fn only_the_items_of_a_public_trait_are_inside_it() {
        for source in ["pub trait A { ", "mod m { pub unsafe trait A: B { fn f() { {} } "] {
            assert!(ends_inside_public_trait(source), "{source}");
        }
        for source in ["", "trait A { ", "pub trait A {} impl A for u8 { ", "pub trait A { fn f() { "] {
            assert!(!ends_inside_public_trait(source), "{source}");
        }
    }

    #[test]
    fn a_lifetime_that_any_function_may_elide_does_not_keep_the_keyword() {
        assert!(!elides_lifetime_in_impl_trait(&parse_quote!(_: (&impl Fn(&str) -> &str, impl Into<fn(&u8)>, &u8))));
        assert!(elides_lifetime_in_impl_trait(&parse_quote!(_: &impl Into<Cow<'_, str>>)));
    }
}
