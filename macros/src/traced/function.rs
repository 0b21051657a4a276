//! Decides what is recorded of one function, and emits the function in two versions.
//!
//! The compiler gets the version that records. Clippy and rustdoc, which run nothing, get the function as written, with
//! type checks of what it would record. They look at the shape of signatures and bodies, so any version that records
//! changes what they say: a closure hides `ptr_arg`, an added await hides `unused_async`, and even one added statement
//! draws `non_canonical_clone_impl`. `tests/attribute/differential.rs` checks that the two versions compile and lint alike.

use proc_macro2::{Ident, Literal, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, ItemFn, LitStr, Result};

use super::async_trait::AsyncTraitBody;
use super::body::{self, Instrumentation};
use super::kind::{FunctionKind, Output};
use super::options::{Args, Options, Origin, Reported};
use super::parameters;
use crate::fields::{self, Field, Style};
use crate::recording::Recording;
use crate::site::Site;
use crate::tokens::{any_token, generated_at};

pub(super) fn trace(
    mut function: ItemFn,
    mut options: Options,
    origin: Origin,
    recording: Recording,
) -> Result<TokenStream> {
    if let Some(refusal) = untraceable(&function) {
        return if origin == Origin::Inherited { Ok(function.into_token_stream()) } else { Err(refusal) };
    }
    let kind = FunctionKind::of(&mut function);
    let track_caller = function.attrs.iter().any(|attribute| attribute.path().is_ident("track_caller"));
    check_ret_and_err(
        &mut options,
        origin,
        Output::of(&function.sig, kind),
        track_caller && kind == FunctionKind::Plain,
    )?;
    let reported = [options.ret.map(|_| "return"), options.err.map(|_| "error")];
    let reported: Vec<&str> = reported.into_iter().flatten().collect();
    let all_args = matches!(options.args, Some(Args::All));
    let arguments = arguments(&mut function, kind, options.args.take());
    fields::check(&arguments, &reported)?;
    let private = options.root().private();
    // Clippy objects to any use of a variable such as `_x`, and with bare `args` that use is not the user's.
    let used: Vec<Field> =
        arguments.iter().filter(|field| !(all_args && field.name.starts_with('_'))).cloned().collect();
    let durations = options.slow.iter().chain(&options.stuck).map(|text| nanoseconds(&options, text));
    let mut checks = quote!(#(const _: ::core::primitive::u64 = #durations;)*);
    if recording == Recording::CompiledOut {
        checks.extend((!used.is_empty()).then(|| fields::compiled_out(&private, &used)));
        return Ok(with_checks(function, kind, checks));
    }
    let report = report(&options, arguments.len());
    if !used.is_empty() {
        // A branch that diverges, as the compiled-out check does, would hide the lint `unconditional_recursion`.
        let list = fields::list(&private, &used);
        checks.extend(quote!(if false { #private::check_fields(#list); }));
    }
    checks.extend(report.as_ref().and_then(|report| check_result(&private, report, &function, kind)));
    let as_written = with_checks(function.clone(), kind, checks);
    let names = arguments.iter().map(|field| field.name.as_str()).chain(reported).map(String::from);
    let site = site(&function, kind, &options, names);
    let mode = match options {
        Options { untimed: true, .. } => quote!(Untimed),
        Options { slow: Some(_), .. } => quote!(Watched),
        _ => quote!(Timed),
    };
    Instrumentation { root: options.root(), site, mode, arguments, report, track_caller }.rewrite(&mut function, kind);
    Ok(quote!(#[cfg(any(doc, clippy))] #as_written #[cfg(not(any(doc, clippy)))] #function))
}

/// A statement that is an error if the result cannot be recorded. There is none for a type that cannot be named.
fn check_result(
    private: &TokenStream,
    report: &TokenStream,
    function: &ItemFn,
    kind: FunctionKind,
) -> Option<TokenStream> {
    let result = kind.result_type(&function.sig)?;
    let may_be_opaque = |token: &TokenTree| ["impl", "!"].contains(&token.to_string().as_str());
    (!any_token(result.to_token_stream(), &may_be_opaque))
        .then(|| quote!(#private::check_report::<#report, #result>();))
}

/// The function as written, with `checks` before its body.
fn with_checks(mut function: ItemFn, kind: FunctionKind, checks: TokenStream) -> TokenStream {
    if checks.is_empty() {
        return function.into_token_stream();
    }
    // Clippy warns if these two methods have anything but their one canonical expression.
    let is_canonical =
        function.block.stmts.len() == 1 && ["clone", "partial_cmp"].iter().any(|name| function.sig.ident == name);
    let condition = is_canonical.then(|| quote!(#[cfg(not(clippy))]));
    body::add_statement(&mut function, kind, quote!(#condition { #checks };));
    function.into_token_stream()
}

/// A constant expression for a duration. The library parses it, so that the attribute and the command accept the same.
fn nanoseconds(options: &Options, text: &LitStr) -> TokenStream {
    let place = generated_at(text.span());
    let private = options.root().private_at(place);
    quote_spanned!(place=> #private::threshold_nanoseconds(#text))
}

fn untraceable(function: &ItemFn) -> Option<Error> {
    if let Some(keyword) = function.sig.constness {
        return Some(Error::new(keyword.span, "a `const fn` cannot be traced, because it may run while compiling"));
    }
    let is_naked = |attribute: &&syn::Attribute| {
        attribute.path().is_ident("unsafe") && attribute.parse_args::<Ident>().is_ok_and(|name| name == "naked")
    };
    let naked = function.attrs.iter().find(is_naked)?;
    Some(Error::new_spanned(naked, "a naked function cannot be traced, because its body is only assembly"))
}

/// Where `ret` or `err` cannot apply, drops the option if it is inherited, and refuses it if it is the function's own.
fn check_ret_and_err(options: &mut Options, origin: Origin, output: Output, needs_caller: bool) -> Result<()> {
    let obstacle = if output == Output::Never {
        Some("this function never returns, so it has no result to record")
    } else if needs_caller {
        Some("`ret` and `err` run the body in a closure, where `#[track_caller]` would report the wrong caller")
    } else {
        None
    };
    if origin == Origin::Inherited {
        options.ret = options.ret.filter(|_| obstacle.is_none() && output != Output::Unit);
        options.err = options.err.filter(|_| obstacle.is_none() && output == Output::Result);
    }
    match (options.ret.or(options.err), obstacle) {
        (Some(reported), Some(obstacle)) => Err(Error::new(reported.place, obstacle)),
        _ => Ok(()),
    }
}

fn arguments(function: &mut ItemFn, kind: FunctionKind, args: Option<Args>) -> Vec<Field> {
    let mut variables = parameters::variables(&function.sig);
    let mut this = None;
    if kind == FunctionKind::AsyncTrait
        && let Some(expanded) = AsyncTraitBody::find(&mut function.block)
    {
        variables = variables.into_iter().flat_map(|variable| expanded.original_variables(variable)).collect();
        this = expanded.renamed_self();
    }
    let mut arguments = match args {
        None => Vec::new(),
        Some(Args::All) => variables.iter().map(Field::of_variable).collect(),
        Some(Args::Listed(fields)) => fields,
    };
    this.inspect(|this| fields::rename_self(&mut arguments, this));
    for field in arguments.iter_mut().filter(|field| kind == FunctionKind::Plain && field.style == Style::Value) {
        field.is_copied = parameters::is_small_copy(&function.sig, &field.value.to_string());
    }
    arguments
}

fn site(function: &ItemFn, kind: FunctionKind, options: &Options, fields: impl Iterator<Item = String>) -> TokenStream {
    let plain = kind == FunctionKind::Plain;
    let untimed = options.untimed && plain;
    let [slow_ns, stuck_ns] = [&options.slow, &options.stuck]
        .map(|text| text.as_ref().map_or_else(|| quote!(0), |text| nanoseconds(options, text)));
    let site = Site {
        name: options.name.as_ref().map(ToTokens::to_token_stream),
        level: options.level.clone(),
        rest: quote!(untimed: #untimed, slow_ns: #slow_ns, stuck_ns: #stuck_ns,),
        ..Site::new(if plain { "Function" } else { "Async" }, function.sig.ident.span(), fields)
    };
    site.reference(&options.root().private())
}

/// The type that reports the result, in the slots from `first_slot` on.
fn report(options: &Options, first_slot: usize) -> Option<TokenStream> {
    let (root, private) = (options.root(), options.root().private());
    let returned = |Reported { style, place }, slot| {
        let style = Ident::new(&format!("By{}", style.trait_name()), Span::call_site());
        let slot = Literal::usize_unsuffixed(slot);
        let located = root.private_at(place);
        quote_spanned!(generated_at(place)=> #located::Returned<#private::#style, #slot>)
    };
    let on_ok = options.ret.map(|ret| returned(ret, first_slot));
    let Some(err) = options.err else { return on_ok };
    let on_err = returned(err, first_slot + usize::from(on_ok.is_some()));
    let on_ok = on_ok.unwrap_or_else(|| quote!(#private::Omit));
    let located = root.private_at(err.place);
    Some(quote_spanned!(generated_at(err.place)=> #located::Split<#on_ok, #on_err>))
}
