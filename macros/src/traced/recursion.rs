//! Finds the functions that the lint `unconditional_recursion` may apply to.

use proc_macro2::TokenTree;
use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Item, ItemFn, Signature};

use super::return_type;
use crate::tokens::any_token;

/// The lint does not look into closures. So a function that calls itself records its result without one, if the body
/// can only end by giving its last expression.
pub(super) fn is_simple(function: &ItemFn) -> bool {
    let may_leave_early = |token: &TokenTree| match token {
        TokenTree::Ident(word) => ["return", "loop", "exit", "abort"].iter().any(|name| word == name),
        TokenTree::Punct(mark) => matches!(mark.as_char(), '?' | '!'),
        _ => false,
    };
    let mut search = Search { signature: &function.sig, is_found: false };
    search.visit_block_mut(&mut function.block.clone());
    search.is_found
        && !any_token(function.block.to_token_stream(), &may_leave_early)
        && !return_type::has_macro(&function.sig)
}

/// Looks for `name(..)`, `Self::name(..)` or `self.name(..)`.
struct Search<'a> {
    signature: &'a Signature,
    is_found: bool,
}

impl VisitMut for Search<'_> {
    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        let name = &self.signature.ident;
        self.is_found |= match expression {
            Expr::Call(call) => match path_of(&call.func)[..] {
                [only] => only == name && self.signature.receiver().is_none(),
                [first, second] => first == "Self" && second == name,
                _ => false,
            },
            Expr::MethodCall(call) => {
                call.method == *name && matches!(path_of(&call.receiver)[..], [only] if only == "self")
            }
            _ => false,
        };
        visit_mut::visit_expr_mut(self, expression);
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}

/// The names in a path, or none for any other expression.
fn path_of(expression: &Expr) -> Vec<&syn::Ident> {
    match expression {
        Expr::Path(named) => named.path.segments.iter().map(|segment| &segment.ident).collect(),
        Expr::Group(group) => path_of(&group.expr),
        _ => Vec::new(),
    }
}
