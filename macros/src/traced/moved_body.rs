//! Moves a function's body into a closure or an async block, with its drop order, lints and coverage counts.
//!
//! Coverage counts only the code that lies within a body's span and comes from the same expansion. So the closure or
//! block takes the span of the user's braces, and the function keeps only its signature to be counted.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::token::Brace;
use syn::{Block, Expr, ItemFn, Stmt};

use super::parameters;

/// An `async move` block that takes the parameters, runs `first`, and then the body.
pub(super) fn async_block(function: &mut ItemFn, bind_self: Option<&TokenStream>, first: TokenStream) -> TokenStream {
    let (inside, braces) = (take_body(function, bind_self, first), function.block.brace_token.span.join());
    quote_spanned!(braces=> async move { #inside })
}

/// The same as a `move` closure with the parameter list `inputs`.
pub(super) fn closure(function: &mut ItemFn, inputs: &TokenStream, first: TokenStream) -> TokenStream {
    let (inside, braces) = (take_body(function, None, first), function.block.brace_token.span.join());
    quote_spanned!(braces=> move |#inputs| { #inside })
}

/// The generated braces have this crate's edition, so temporaries of the body's last expression are dropped before the
/// parameters, in any edition. The body keeps its own braces, and with them its own edition and lints.
fn take_body(function: &mut ItemFn, bind_self: Option<&TokenStream>, first: TokenStream) -> TokenStream {
    let parameters = parameters::move_inside(&mut function.sig, bind_self);
    let body = with_first(&function.block, first);
    quote!(#parameters { #body })
}

/// Makes `code` the function's body, once the user's has moved into a closure or block inside `code`.
pub(super) fn replace_moved(function: &mut ItemFn, code: TokenStream) {
    // Coverage counts a signature only if the body's span follows it, and counts the braces at the ends of that span.
    // An async function's own future would count the opening brace a second time.
    let first = function.block.stmts.first().and_then(|statement| statement.to_token_stream().into_iter().next());
    let first = first.filter(|_| function.sig.asyncness.is_some());
    function.block.brace_token = Brace(first.map_or(function.block.brace_token.span.open(), |token| token.span()));
    // The statement keeps the lint `unused_braces` off this body if another macro puts it inside a block.
    replace(function, quote!(let () = (); #code));
}

pub(super) fn replace(function: &mut ItemFn, code: TokenStream) {
    function.block.stmts = vec![Stmt::Expr(Expr::Verbatim(code), None)];
}

/// Makes `statements` run first. They go after any leading items, which clippy wants ahead of all statements.
pub(super) fn prepend(body: &mut Block, statements: TokenStream) {
    let at = body.stmts.iter().take_while(|statement| matches!(statement, Stmt::Item(_))).count();
    body.stmts.insert(at, Stmt::Expr(Expr::Verbatim(statements), None));
}

pub(super) fn with_first(body: &Block, statements: TokenStream) -> Block {
    let mut body = body.clone();
    prepend(&mut body, statements);
    body
}
