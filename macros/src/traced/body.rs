//! Rewrites a function's body so that it records.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::{Block, Expr, ItemFn, Local, ReturnType, Stmt, parse_quote};

use super::kind::{FunctionKind, can_drop_async_keyword, final_async, nameable_return_type};
use super::parameters::{bound_by, move_inside};
use crate::fields::{self, Field};
use crate::tokens::{local, mentions, private};

/// The words that a returned future reserves for each encoded argument, and for all of them together.
const SAVED_WORDS_EACH: usize = 16;
const SAVED_WORDS_MAX: usize = 256;

/// The pieces of code that record one function.
pub(super) struct Instrumentation {
    /// An expression for the function's `&'static Callsite`.
    pub(super) site: TokenStream,
    /// The `Mode` type of the call's guard.
    pub(super) mode: TokenStream,
    pub(super) arguments: Vec<Field>,
    /// The `Report` type that records the result.
    pub(super) report: Option<TokenStream>,
    pub(super) track_caller: bool,
}

impl Instrumentation {
    pub(super) fn rewrite(&self, function: &mut ItemFn, kind: FunctionKind) {
        match kind {
            FunctionKind::Plain => self.plain(function),
            FunctionKind::AsyncFn => self.async_fn(function),
            FunctionKind::AsyncTrait => self.async_trait(function),
            FunctionKind::EndsInAsync => self.ends_in_async(function),
            FunctionKind::ImplFuture => self.impl_future(function),
        }
    }

    fn plain(&self, function: &mut ItemFn) {
        let Instrumentation { site, mode, .. } = self;
        let (private, active, call) = (private(), local("active"), local("call"));
        let guard = quote!(#private::Call::<#private::#mode>);
        let enter = if self.arguments.is_empty() {
            quote!(#guard::enter(#active))
        } else {
            let list = fields::list(&private, &self.arguments);
            quote!(#private::enter(#active, #list))
        };
        let enter = quote!(match #private::Callsite::active(#site) {
            ::core::option::Option::Some(#active) => #enter,
            ::core::option::Option::None => #guard::NONE,
        });
        let Some(report) = &self.report else { return prepend(&mut function.block, quote!(let #call = #enter;)) };
        let returned = nameable_return_type(&function.sig);
        let body = enclose(function, quote!(*#call = #enter;));
        replace(function, quote!(#private::call_and_report::<#private::#mode, #report, #returned>(move |#call| #body)));
    }

    fn async_fn(&self, function: &mut ItemFn) {
        let (returned, value) = (nameable_return_type(&function.sig), local("value"));
        let (begin, begin_inside) = self.begin_inside();
        // An async block has no declared type. A first `return` gives it one, which `?` and coercions need.
        // The semicolon keeps an empty body from drawing the lint about needless braces.
        let declare_type = quote!(
            if let ::core::option::Option::Some(#value) = ::core::option::Option::None::<#returned> {
                return #value;
            };
        );
        let body = enclose(function, quote!(#declare_type #begin_inside));
        let traced = self.traced(&begin, &quote!(async move #body));
        if !can_drop_async_keyword(function) {
            return replace(function, quote!(#traced.await));
        }
        // Awaiting the wrapper would nest two state machines: a further copy of the parameters, and so deep a type that the
        // compiler gives up on a chain of 15 functions. This `impl` has our edition, so it captures every lifetime.
        let output = match &function.sig.output {
            ReturnType::Default => quote!(()),
            ReturnType::Type(_, output) => output.to_token_stream(),
        };
        function.sig.asyncness = None;
        function.sig.output = parse_quote!(-> impl ::core::future::Future<Output = #output>);
        replace(function, traced);
    }

    fn async_trait(&self, function: &mut ItemFn) {
        let Some(expanded) = AsyncTraitBody::find(&mut function.block) else { return self.ends_in_async(function) };
        let (begin, begin_inside) = self.begin_inside();
        expanded.insert(begin_inside);
        self.wrap_final_async(function, &begin);
    }

    fn ends_in_async(&self, function: &mut ItemFn) {
        let (begin, save) = self.begin_saved();
        self.wrap_final_async(function, &begin.into_token_stream());
        prepend(&mut function.block, save);
    }

    /// The body runs in a closure, so that a future which leaves by `return` is wrapped too. A closure would hide the
    /// caller from `#[track_caller]`, so there the body stays a block.
    fn impl_future(&self, function: &mut ItemFn) {
        let (private, (begin, save)) = (private(), self.begin_saved());
        let (saved, slot, future) = (local("saved"), local("slot"), local("future"));
        let first = quote!(#save *#slot = ::core::option::Option::Some(#begin););
        let run = if self.track_caller {
            with_first(&function.block, first).into_token_stream()
        } else {
            let body = enclose(function, first);
            quote!(#private::call_once(move || #body))
        };
        let traced = self.traced(&saved.to_token_stream(), &future.to_token_stream());
        let body = quote!(
            let mut #saved = ::core::option::Option::None;
            let #slot = &mut #saved;
            let #future = #run;
            #traced
        );
        replace(function, body);
    }

    fn wrap_final_async(&self, function: &mut ItemFn, begin: &TokenStream) {
        if let Some(future) = final_async(&mut function.block) {
            *future = Expr::Verbatim(self.traced(begin, &future.to_token_stream()));
        }
    }

    fn traced(&self, begin: &TokenStream, future: &TokenStream) -> TokenStream {
        let private = private();
        let report = self.report.clone().unwrap_or_else(|| quote!(#private::Omit));
        quote!(#private::trace_future::<#report, _, _>(#begin, #future))
    }

    /// For a future that owns the arguments, returns its `Begin` value and the statement that must run first inside it.
    fn begin_inside(&self) -> (TokenStream, TokenStream) {
        let (private, site, active) = (private(), &self.site, local("active"));
        if self.arguments.is_empty() {
            return (site.clone(), TokenStream::new());
        }
        let list = fields::list(&private, &self.arguments);
        let statement = quote!(if let ::core::option::Option::Some(#active) = #private::Callsite::active(#site) {
            #private::begin_inside(#active, #list);
        });
        (quote!(#private::BeginInside), statement)
    }

    /// For a future that a plain function returns, returns a variable for its `Begin` value and the code that sets it.
    fn begin_saved(&self) -> (Ident, TokenStream) {
        let (private, site, begin) = (private(), &self.site, local("begin"));
        if self.arguments.is_empty() {
            return (begin.clone(), quote!(let #begin = #site;));
        }
        let words = (self.arguments.len() * SAVED_WORDS_EACH).min(SAVED_WORDS_MAX);
        let (list, found) = (fields::list(&private, &self.arguments), local("site"));
        let statement = quote!(
            let #found = #site;
            let #begin = match #private::Callsite::active(#found) {
                ::core::option::Option::Some(_) => #private::SavedArguments::<#words>::new(#found, #list),
                ::core::option::Option::None => #private::SavedArguments::<#words>::NONE,
            };
        );
        (begin, statement)
    }
}

/// Adds to the body only dead code that type-checks the arguments.
pub(super) fn compile_out(function: &mut ItemFn, kind: FunctionKind, arguments: &[Field]) {
    if arguments.is_empty() {
        return;
    }
    let check = fields::compiled_out(&private(), arguments);
    match AsyncTraitBody::find(&mut function.block).filter(|_| kind == FunctionKind::AsyncTrait) {
        Some(expanded) => expanded.insert(check),
        None => prepend(&mut function.block, check),
    }
}

fn verbatim(code: TokenStream) -> Stmt {
    Stmt::Expr(Expr::Verbatim(code), None)
}

/// Makes `statements` run first. They go after any leading items, which clippy wants ahead of all statements.
fn prepend(body: &mut Block, statements: TokenStream) {
    let at = body.stmts.iter().take_while(|statement| matches!(statement, Stmt::Item(_))).count();
    body.stmts.insert(at, verbatim(statements));
}

fn with_first(body: &Block, statements: TokenStream) -> Block {
    let mut body = body.clone();
    prepend(&mut body, statements);
    body
}

/// The block of a `move` closure or async block that takes the parameters, runs `first`, and then the body.
///
/// The outer braces have this crate's edition, so temporaries of the body's last expression are dropped before the
/// parameters, in any edition. The body keeps its own braces, and with them its own edition and lints.
fn enclose(function: &mut ItemFn, first: TokenStream) -> TokenStream {
    let parameters = move_inside(&mut function.sig);
    let body = with_first(&function.block, first);
    quote!({ #parameters #body })
}

fn replace(function: &mut ItemFn, body: TokenStream) {
    function.block.stmts = vec![verbatim(body)];
}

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

    fn insert(self, statement: TokenStream) {
        self.statements.insert(self.start, verbatim(statement));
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
