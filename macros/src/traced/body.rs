//! Rewrites a function's body so that it records.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ItemFn};

use super::async_trait::AsyncTraitBody;
use super::kind::{FunctionKind, final_async};
use super::moved_body::{self, prepend, replace, replace_moved, with_first};
use super::{async_keyword, parameters, recursion, return_type};
use crate::crate_path::CratePath;
use crate::fields::{self, Field};
use crate::tokens::{generated_at, local};

/// The words that a returned future reserves for each encoded argument, and for all of them together.
const SAVED_WORDS_EACH: usize = 16;
const SAVED_WORDS_MAX: usize = 256;

/// The pieces of code that record one function.
pub(super) struct Instrumentation {
    pub(super) root: CratePath,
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
    pub(super) fn rewrite(mut self, function: &mut ItemFn, kind: FunctionKind) {
        match kind {
            FunctionKind::Plain => self.plain(function),
            FunctionKind::AsyncFn => self.async_fn(function),
            FunctionKind::AsyncTrait => self.async_trait(function),
            FunctionKind::EndsInAsync => self.ends_in_async(function),
            FunctionKind::ImplFuture => self.impl_future(function),
        }
    }

    fn plain(&self, function: &mut ItemFn) {
        let (private, site, mode) = (&self.root.private(), &self.site, &self.mode);
        let (active, call, result) = (local("active"), local("call"), local("result"));
        let guard = quote!(#private::Call::<#private::#mode>);
        let enter = if self.arguments.is_empty() && self.report.is_some() {
            // The site's id may be flagged for its result, and an entry without arguments does not look for flags.
            quote!(#guard::enter(#active.without_flags()))
        } else if self.arguments.is_empty() {
            quote!(#guard::enter(#active))
        } else {
            let list = fields::list(private, &self.arguments);
            quote!(#private::enter(#active, #list))
        };
        // A `match` would add an unreachable branch, which hides the lint `unconditional_recursion`.
        let enter = quote!(if let ::core::option::Option::Some(#active) = #private::Callsite::active(#site) {
            #enter
        } else {
            #guard::NONE
        });
        let Some(report) = &self.report else { return prepend(&mut function.block, quote!(let #call = #enter;)) };
        let (declare, type_of) = return_type::type_of(private, &function.sig);
        if recursion::is_simple(function) {
            // The statement keeps the lint `unused_braces` off a body that is one expression.
            let (body, named) = (with_first(&function.block, quote!(let () = ();)), return_type::named(&function.sig));
            // The second arm keeps `unreachable_code` off what follows a body that diverges. It can never match, so it
            // adds no path that avoids the recursion.
            let body = quote!(match () { () => #body, () => ::core::option::Option::unwrap(#type_of.none()) });
            let finish = quote!(#private::exit_and_report::<_, #report, _>(#call, #result));
            return replace(function, quote!(let #call = #enter; let #result: #named = #body; #finish));
        }
        let body = moved_body::closure(function, &call.to_token_stream(), quote!(*#call = #enter;));
        let run = quote!(#private::call_and_report::<#private::#mode, #report, _>(#type_of, #body));
        replace_moved(function, quote!(#declare #run));
    }

    fn async_fn(&mut self, function: &mut ItemFn) {
        let (this, bind_self) = parameters::replace_mutable_self(function).unzip();
        this.inspect(|this| fields::rename_self(&mut self.arguments, this));
        return_type::restore_closure_bounds(&self.root.private(), &function.sig, &mut function.block);
        let (declare, type_of) = return_type::type_of(&self.root.private(), &function.sig);
        let (first_return, (begin, begin_inside)) = (return_type::unreached_return(&type_of), self.begin_inside());
        let body = moved_body::async_block(function, bind_self.as_ref(), quote!(#first_return #begin_inside));
        let traced = self.traced(&begin, &body, function.block.brace_token.span.join());
        if async_keyword::must_stay(function) {
            return replace_moved(function, quote!(#declare #traced.await));
        }
        async_keyword::remove(&mut function.sig);
        replace_moved(function, traced);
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
        let (private, (begin, save)) = (&self.root.private(), self.begin_saved());
        let (saved, slot, future) = (local("saved"), local("slot"), local("future"));
        let first = quote!(#save *#slot = ::core::option::Option::Some(#begin););
        let run = if self.track_caller {
            with_first(&function.block, first).into_token_stream()
        } else {
            let body = moved_body::closure(function, &TokenStream::new(), first);
            quote!(#private::call_once(#body))
        };
        let traced =
            self.traced(&saved.to_token_stream(), &future.to_token_stream(), function.block.brace_token.span.join());
        let body = quote!(
            let mut #saved = ::core::option::Option::None;
            let #slot = &mut #saved;
            let #future = #run;
            #traced
        );
        if self.track_caller { replace(function, body) } else { replace_moved(function, body) }
    }

    fn wrap_final_async(&self, function: &mut ItemFn, begin: &TokenStream) {
        if let Some(future) = final_async(&mut function.block) {
            *future = Expr::Verbatim(self.traced(begin, &future.to_token_stream(), future.span()));
        }
    }

    /// Wraps `future`. An error in its type or lifetime is shown at `place`.
    fn traced(&self, begin: &TokenStream, future: &TokenStream, place: Span) -> TokenStream {
        let (private, place) = (self.root.private_at(place), generated_at(place));
        let report = self.report.clone().unwrap_or_else(|| quote!(#private::Omit));
        quote_spanned!(place=> #private::trace_future::<#report, _, _>(#begin, #future))
    }

    /// For a future that owns the arguments, returns its `Begin` value and the statement that must run first inside it.
    fn begin_inside(&self) -> (TokenStream, TokenStream) {
        let (private, site, active) = (&self.root.private(), &self.site, local("active"));
        if self.arguments.is_empty() {
            return (site.clone(), TokenStream::new());
        }
        let list = fields::list(private, &self.arguments);
        let statement = quote!(if let ::core::option::Option::Some(#active) = #private::site_inside() {
            #private::begin_inside(#active, #list);
        });
        (quote!(#private::BeginInside(#site)), statement)
    }

    /// For a future that a plain function returns, returns a variable for its `Begin` value and the code that sets it.
    fn begin_saved(&self) -> (Ident, TokenStream) {
        let (private, site, begin) = (&self.root.private(), &self.site, local("begin"));
        if self.arguments.is_empty() {
            return (begin.clone(), quote!(let #begin = #site;));
        }
        let words = (self.arguments.len() * SAVED_WORDS_EACH).min(SAVED_WORDS_MAX);
        let (list, found) = (fields::list(private, &self.arguments), local("site"));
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

/// Puts `statement` where the function's parameters are in scope under the user's names.
pub(super) fn add_statement(function: &mut ItemFn, kind: FunctionKind, statement: TokenStream) {
    match AsyncTraitBody::find(&mut function.block).filter(|_| kind == FunctionKind::AsyncTrait) {
        Some(expanded) => expanded.insert(statement),
        None => prepend(&mut function.block, statement),
    }
}
