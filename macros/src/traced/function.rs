//! Decides what is recorded of one function.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, ItemFn, Result};

use super::body::{self, AsyncTraitBody, Instrumentation};
use super::kind::{FunctionKind, Output};
use super::options::{Args, Options, Origin, Reported};
use super::parameters;
use crate::fields::{self, Field};
use crate::recording::Recording;
use crate::site::Site;
use crate::tokens::{generated_at, private, rename};

pub(super) fn trace(
    mut function: ItemFn,
    mut options: Options,
    origin: Origin,
    recording: Recording,
) -> Result<TokenStream> {
    if let Some(refusal) = untraceable(&function) {
        return if origin == Origin::Own { Err(refusal) } else { Ok(function.into_token_stream()) };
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
    let mut as_written = function.clone();
    // Clippy objects to any use of a variable such as `_x`, and with bare `args` that use is not the user's.
    let used: Vec<Field> =
        arguments.iter().filter(|field| !(all_args && field.name.starts_with('_'))).cloned().collect();
    body::compile_out(&mut as_written, kind, &used);
    if recording == Recording::CompiledOut {
        return Ok(as_written.into_token_stream());
    }
    let names = arguments.iter().map(|field| field.name.as_str()).chain(reported).map(String::from);
    let site = site(&function, kind, &options, names);
    let mode = match options {
        Options { untimed: true, .. } => quote!(Untimed),
        Options { slow_ns: Some(_), .. } => quote!(Watched),
        _ => quote!(Timed),
    };
    let report = report(&options, arguments.len());
    let moves_body = matches!(kind, FunctionKind::AsyncFn | FunctionKind::ImplFuture)
        || kind == FunctionKind::Plain && report.is_some();
    let shows_as_written = moves_body || used.len() < arguments.len();
    Instrumentation { site, mode, arguments, report, track_caller }.rewrite(&mut function, kind);
    if !shows_as_written {
        return Ok(function.into_token_stream());
    }
    // Moving the body changes how the signature is spelt. Rustdoc and clippy, which run nothing, get the user's own.
    Ok(quote!(#[cfg(any(doc, clippy))] #as_written #[cfg(not(any(doc, clippy)))] #function))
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
    match (args, this) {
        (None, _) => Vec::new(),
        (Some(Args::All), _) => variables.iter().map(Field::of_variable).collect(),
        (Some(Args::Listed(fields)), None) => fields,
        (Some(Args::Listed(fields)), Some(this)) => {
            fields.into_iter().map(|field| Field { value: rename(field.value, "self", &this), ..field }).collect()
        }
    }
}

fn site(function: &ItemFn, kind: FunctionKind, options: &Options, fields: impl Iterator<Item = String>) -> TokenStream {
    let plain = kind == FunctionKind::Plain;
    let untimed = options.untimed && plain;
    let (slow_ns, stuck_ns) = (options.slow_ns.unwrap_or(0), options.stuck_ns.unwrap_or(0));
    let site = Site {
        name: options.name.as_ref().map(ToTokens::to_token_stream),
        level: options.level.clone(),
        rest: quote!(untimed: #untimed, slow_ns: #slow_ns, stuck_ns: #stuck_ns,),
        ..Site::new(if plain { "Function" } else { "Async" }, function.sig.ident.span(), fields)
    };
    site.reference(&private())
}

/// The type that reports the result, in the slots from `first_slot` on.
fn report(options: &Options, first_slot: usize) -> Option<TokenStream> {
    let private = private();
    let returned = |Reported { style, place }, slot| {
        let style = Ident::new(&format!("By{}", style.trait_name()), Span::call_site());
        let slot = Literal::usize_unsuffixed(slot);
        quote_spanned!(generated_at(place)=> ::aftertrace::__private::Returned<#private::#style, #slot>)
    };
    let on_ok = options.ret.map(|ret| returned(ret, first_slot));
    let Some(err) = options.err else { return on_ok };
    let on_err = returned(err, first_slot + usize::from(on_ok.is_some()));
    let on_ok = on_ok.unwrap_or_else(|| quote!(#private::Omit));
    Some(quote_spanned!(generated_at(err.place)=> ::aftertrace::__private::Split<#on_ok, #on_err>))
}
