//! Tells from a function's syntax whether it is a call or a future, and what it returns.

use syn::{
    Block, Expr, GenericArgument, ItemFn, PathArguments, PathSegment, ReturnType, Signature, Stmt, Type, TypeParamBound,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FunctionKind {
    Plain,
    AsyncFn,
    /// An async method that `async_trait` has expanded.
    AsyncTrait,
    /// The body ends in `async {}` or `Box::pin(async {})`.
    EndsInAsync,
    /// Returns `impl Future`, made in some other way.
    ImplFuture,
}

impl FunctionKind {
    pub(super) fn of(function: &mut ItemFn) -> FunctionKind {
        let signature = &function.sig;
        if signature.asyncness.is_some() {
            FunctionKind::AsyncFn
        } else if final_async(&mut function.block).is_some() {
            let expanded = signature.generics.lifetimes().any(|parameter| parameter.lifetime.ident == "async_trait");
            if expanded { FunctionKind::AsyncTrait } else { FunctionKind::EndsInAsync }
        } else if returned(signature).is_some_and(is_only_a_future) {
            FunctionKind::ImplFuture
        } else {
            FunctionKind::Plain
        }
    }

    /// Whether tracing moves the body into a closure or an async block.
    pub(super) fn moves_body(self, records_result: bool) -> bool {
        matches!(self, FunctionKind::AsyncFn | FunctionKind::ImplFuture)
            || self == FunctionKind::Plain && records_result
    }

    /// The type that `ret` and `err` record, if the signature names it.
    pub(super) fn result_type(self, signature: &Signature) -> Option<&Type> {
        match self {
            FunctionKind::Plain | FunctionKind::AsyncFn => returned(signature),
            _ => future_output(returned(signature)?, Aliases::Unknown),
        }
    }
}

/// The async block that a body ends in, boxed or not.
pub(super) fn final_async(body: &mut Block) -> Option<&mut Expr> {
    fn find(expression: &mut Expr) -> Option<&mut Expr> {
        match expression {
            Expr::Async(_) => Some(expression),
            Expr::Group(group) => find(&mut group.expr),
            Expr::Call(call) if is_box_pin(&call.func) => call.args.first_mut().and_then(find),
            _ => None,
        }
    }
    match body.stmts.last_mut()? {
        Stmt::Expr(last, None) => find(last),
        _ => None,
    }
}

fn is_box_pin(function: &Expr) -> bool {
    let Expr::Path(function) = function else { return false };
    function.path.segments.iter().rev().take(2).map(|segment| &segment.ident).eq(["pin", "Box"].iter())
}

/// Whether this is `impl Future` with no further bound that the tracing wrapper would fail to meet.
fn is_only_a_future(returned: &Type) -> bool {
    let Type::ImplTrait(opaque) = returned else { return false };
    let traits = opaque.bounds.iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => bound.path.segments.last().map(|segment| &segment.ident),
        _ => None,
    });
    traits.filter(|name| !["Send", "Sync", "Unpin"].iter().any(|auto| name == auto)).eq(["Future"].iter())
}

/// The declared return type, out of the invisible group that `macro_rules!` puts round it.
pub(super) fn returned(signature: &Signature) -> Option<&Type> {
    match &signature.output {
        ReturnType::Default => None,
        ReturnType::Type(_, returned) => Some(ungrouped(returned)),
    }
}

pub(super) fn ungrouped(mut outer: &Type) -> &Type {
    while let Type::Group(group) = outer {
        outer = &group.elem;
    }
    outer
}

/// The sort of type that a function returns, or that its future outputs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Output {
    Unit,
    Never,
    /// A type whose name ends in `Result`.
    Result,
    Other,
}

impl Output {
    pub(super) fn of(signature: &Signature, kind: FunctionKind) -> Output {
        let Some(mut output) = returned(signature) else { return Output::Unit };
        if !matches!(kind, FunctionKind::Plain | FunctionKind::AsyncFn) {
            output = future_output(output, Aliases::Guess).unwrap_or(output);
        }
        match ungrouped(output) {
            Type::Never(_) => Output::Never,
            Type::Tuple(tuple) if tuple.elems.is_empty() => Output::Unit,
            Type::Path(named) if named.path.segments.last().is_some_and(is_result) => Output::Result,
            _ => Output::Other,
        }
    }
}

fn is_result(name: &PathSegment) -> bool {
    name.ident.to_string().ends_with("Result")
}

/// What to make of an alias such as `BoxFuture<'_, T>`, whose output may be `T` or a type that wraps `T`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Aliases {
    Guess,
    Unknown,
}

/// The `T` of `impl Future<Output = T>`, `Pin<Box<dyn Future<Output = T>>>` or `BoxFuture<'_, T>`.
fn future_output(future: &Type, aliases: Aliases) -> Option<&Type> {
    fn inside(segment: &PathSegment, aliases: Aliases) -> Option<&Type> {
        let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return None };
        arguments.args.iter().find_map(|argument| match argument {
            GenericArgument::AssocType(output) if output.ident == "Output" => Some(&output.ty),
            GenericArgument::Type(inner) if segment.ident == "Pin" || segment.ident == "Box" => {
                future_output(inner, aliases)
            }
            GenericArgument::Type(output) if aliases == Aliases::Guess => Some(output),
            _ => None,
        })
    }
    let bounds = match ungrouped(future) {
        Type::Path(named) => return inside(named.path.segments.last()?, aliases),
        Type::ImplTrait(opaque) => &opaque.bounds,
        Type::TraitObject(object) => &object.bounds,
        _ => return None,
    };
    bounds.iter().find_map(|bound| match bound {
        TypeParamBound::Trait(bound) => inside(bound.path.segments.last()?, aliases),
        _ => None,
    })
}
