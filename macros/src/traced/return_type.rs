//! Gives a body that has moved into a closure or an async block the type inference that it had in its function.

use proc_macro2::{Spacing, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Block, Expr, Item, PathArguments, Signature, Stmt, TraitBound, Type, TypeImplTrait, TypeMacro, TypeParamBound,
    parse_quote,
};

use super::kind::{returned, ungrouped};
use crate::tokens::local;

pub(super) fn is_never(signature: &Signature) -> bool {
    matches!(returned(signature), Some(Type::Never(_)))
}

/// Whether a macro writes part of the return type, which may then be `impl Trait` or `!`.
pub(super) fn has_macro(signature: &Signature) -> bool {
    struct Search(bool);
    impl VisitMut for Search {
        fn visit_type_macro_mut(&mut self, _: &mut TypeMacro) {
            self.0 = true;
        }
    }
    let mut search = Search(false);
    search.visit_return_type_mut(&mut signature.output.clone());
    search.0
}

/// Returns statements for the function's own block, and an expression for the `TypeOf` its return type.
pub(super) fn type_of(private: &TokenStream, signature: &Signature) -> (TokenStream, TokenStream) {
    if has_macro(signature) {
        let variable = local("return_type").into_token_stream();
        let infer = unreached_return(&variable);
        return (quote!(let #variable = #private::TypeOf::NEW; #infer), variable);
    }
    let named = named(signature);
    (TokenStream::new(), quote!(#private::TypeOf::<#named>::NEW))
}

/// A `return` that never runs. An async block has no declared type, and its first `return` gives it the one that `?`
/// and coercions need. The semicolon keeps a user's lone block from counting as needless braces.
pub(super) fn unreached_return(type_of: &TokenStream) -> TokenStream {
    let value = local("value");
    quote!(if let ::core::option::Option::Some(#value) = #type_of.none() { return #value; };)
}

/// The return type as an expression may name it, with `_` for each `impl Trait` and for `!`.
pub(super) fn named(signature: &Signature) -> TokenStream {
    struct Erase;
    impl VisitMut for Erase {
        fn visit_type_mut(&mut self, part: &mut Type) {
            match part {
                Type::ImplTrait(_) => *part = parse_quote!(_),
                // The parentheses of `&(impl A + B)` would draw a lint around `_`.
                Type::Paren(inner) if matches!(*inner.elem, Type::ImplTrait(_)) => *part = parse_quote!(_),
                _ => visit_mut::visit_type_mut(self, part),
            }
        }
    }
    match returned(signature).cloned() {
        None => quote!(()),
        Some(Type::Never(_)) => quote!(_),
        Some(mut declared) => {
            Erase.visit_type_mut(&mut declared);
            declared.into_token_stream()
        }
    }
}

/// A closure that is returned as `impl Fn(&str)` takes its signature from that bound, which `_` does not have. This
/// puts the bound on each such closure of `body`.
pub(super) fn restore_closure_bounds(private: &TokenStream, signature: &Signature, body: &mut Block) {
    let Some(declared) = returned(signature) else { return };
    let mut bounds = ClosureBounds { private, declared };
    bounds.visit_block_mut(body);
    bounds.in_block(declared, body);
}

struct ClosureBounds<'a> {
    private: &'a TokenStream,
    declared: &'a Type,
}

/// Finds the function's own `return` expressions.
impl VisitMut for ClosureBounds<'_> {
    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        match expression {
            Expr::Closure(_) | Expr::Async(_) => {}
            Expr::Return(exit) => exit.expr.iter_mut().for_each(|value| self.in_value(self.declared, value)),
            _ => visit_mut::visit_expr_mut(self, expression),
        }
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}

impl ClosureBounds<'_> {
    fn in_block(&self, expected: &Type, block: &mut Block) {
        if let Some(Stmt::Expr(last, None)) = block.stmts.last_mut() {
            self.in_value(expected, last);
        }
    }

    /// Follows `expected` into `value`, as far as the compiler passes an expected type on.
    fn in_value(&self, expected: &Type, value: &mut Expr) {
        match (ungrouped(expected), &mut *value) {
            (Type::ImplTrait(opaque), Expr::Closure(_)) => {
                if let Some(bounded) = self.with_bounds(opaque, value) {
                    *value = Expr::Verbatim(bounded);
                }
            }
            (Type::Tuple(types), Expr::Tuple(values)) => {
                types.elems.iter().zip(&mut values.elems).for_each(|(part, value)| self.in_value(part, value));
            }
            (Type::Array(array), Expr::Array(values)) => {
                values.elems.iter_mut().for_each(|value| self.in_value(&array.elem, value));
            }
            (_, Expr::Group(group)) => self.in_value(expected, &mut group.expr),
            (_, Expr::Paren(inner)) => self.in_value(expected, &mut inner.expr),
            (_, Expr::Block(inner)) => self.in_block(expected, &mut inner.block),
            (_, Expr::Unsafe(inner)) => self.in_block(expected, &mut inner.block),
            (_, Expr::Match(choice)) => choice.arms.iter_mut().for_each(|arm| self.in_value(expected, &mut arm.body)),
            (_, Expr::If(choice)) => {
                self.in_block(expected, &mut choice.then_branch);
                choice.else_branch.iter_mut().for_each(|(_, otherwise)| self.in_value(expected, otherwise));
            }
            _ => {}
        }
    }

    fn with_bounds(&self, opaque: &TypeImplTrait, closure: &Expr) -> Option<TokenStream> {
        let traits = opaque.bounds.iter().filter_map(|bound| match bound {
            TypeParamBound::Trait(bound) => Some(bound),
            _ => None,
        });
        let (private, slot) = (self.private, local("slot"));
        // A trait object can name any generic parameter, but only the `Fn` traits are sure to have one.
        if let Some(bound) = traits.clone().find(|bound| is_fn_trait(bound)) {
            return Some(quote!(#private::ClosureSlot::take({
                let mut #slot = #private::ClosureSlot::EMPTY;
                let _: *const (dyn #bound + '_) = #slot.put(#closure);
                #slot
            })));
        }
        let is_concrete = |bound: &TraitBound| {
            bound.path.segments.iter().all(|segment| !may_name_generics(segment.arguments.to_token_stream()))
        };
        traits
            .clone()
            .all(is_concrete)
            .then(|| quote!(({ fn bounded<F: #(#traits)+*>(closure: F) -> F { closure } bounded })(#closure)))
    }
}

fn is_fn_trait(bound: &TraitBound) -> bool {
    bound.path.segments.last().is_some_and(|last| {
        matches!(last.arguments, PathArguments::Parenthesized(_))
            && ["Fn", "FnMut", "FnOnce"].iter().any(|name| last.ident == name)
    })
}

/// Whether `tokens` may name `Self` or a generic parameter, which a nested function cannot use.
fn may_name_generics(tokens: TokenStream) -> bool {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let is_punctuation = |at: Option<usize>, wanted| matches!(at.and_then(|at| tokens.get(at)), Some(TokenTree::Punct(found)) if found.as_char() == wanted);
    tokens.iter().enumerate().any(|(at, token)| match token {
        TokenTree::Group(group) => may_name_generics(group.stream()),
        TokenTree::Punct(mark) => mark.as_char() == '\'' && mark.spacing() == Spacing::Joint,
        TokenTree::Ident(name) => {
            let is_item =
                name == "String" || is_punctuation(Some(at + 1), '<') || is_punctuation(at.checked_sub(1), ':');
            name == "impl" || name.to_string().starts_with(char::is_uppercase) && !is_item
        }
        TokenTree::Literal(_) => false,
    })
}
