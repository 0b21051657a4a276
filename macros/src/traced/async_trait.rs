//! Finds the user's parameters and body in a method that `async_trait` has expanded.

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use syn::{Block, Expr, Local, Stmt};

use super::kind::final_async;
use super::parameters::bound_by;
use crate::tokens::mentions;

/// The async block that `async_trait` writes: `let`s that take the parameters in, then one that runs the body.
pub(super) struct AsyncTraitBody<'a> {
    statements: &'a mut Vec<Stmt>,
    /// The index of the `let` that runs the body.
    start: usize,
}

impl<'a> AsyncTraitBody<'a> {
    pub(super) fn find(body: &'a mut Block) -> Option<AsyncTraitBody<'a>> {
        let Expr::Async(future) = final_async(body)? else { return None };
        let runs_a_block = |statement: &Stmt| match statement {
            Stmt::Local(Local { init: Some(init), .. }) => matches!(*init.expr, Expr::Block(_)),
            Stmt::Expr(last, None) => matches!(last, Expr::Block(_)),
            _ => false,
        };
        let start = future.block.stmts.iter().rposition(runs_a_block)?;
        Some(AsyncTraitBody { statements: &mut future.block.stmts, start })
    }

    /// Adds a statement that runs just before the body.
    pub(super) fn insert(self, statement: TokenStream) {
        self.statements.insert(self.start, Stmt::Expr(Expr::Verbatim(statement), None));
    }

    fn parameters(&self) -> impl Iterator<Item = &Local> {
        self.statements[..self.start].iter().filter_map(|statement| match statement {
            Stmt::Local(binding) => Some(binding),
            _ => None,
        })
    }

    /// The variable that replaces `self`, if `async_trait` has renamed it.
    pub(super) fn renamed_self(&self) -> Option<Ident> {
        self.parameters().flat_map(|binding| bound_by(&binding.pat)).find(|variable| variable == "__self")
    }

    /// The variables that the user wrote where the signature now has `variable`.
    pub(super) fn original_variables(&self, variable: Ident) -> Vec<Ident> {
        if !variable.to_string().starts_with("__arg") {
            return vec![variable];
        }
        let takes_it = |binding: &&Local| {
            binding.init.as_ref().is_some_and(|init| mentions(init.expr.to_token_stream(), &variable))
        };
        let bound = self.parameters().filter(takes_it).flat_map(|binding| bound_by(&binding.pat));
        bound.filter(|bound| *bound != variable).collect()
    }
}
