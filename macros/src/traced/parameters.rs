//! A function's parameters: their variables, and how to move them into a closure or an async block.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, Expr, ExprAssign, ExprPath, FieldPat, FnArg, Item, ItemFn, Macro, Meta, Pat, PatIdent, PatType,
    Signature, Type, parse_quote,
};

use super::kind::ungrouped;
use crate::tokens::{any_token, generated_at, local};

/// The variables that the parameters bind, in order. Those behind a `cfg` may not exist, and are left out.
pub(super) fn variables(signature: &Signature) -> Vec<Ident> {
    let parameters = signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(parameter) if !parameter.attrs.iter().any(is_cfg) => Some(parameter),
        _ => None,
    });
    parameters.flat_map(|parameter| variables_of(&parameter.pat, Some(&parameter.ty))).collect()
}

/// As [`bound_by`], but without unit structs: naming one would make and drop a second value. `declared` is the
/// pattern's type, if the signature shows it.
fn variables_of(pattern: &Pat, declared: Option<&Type>) -> Vec<Ident> {
    let untyped = |part| variables_of(part, None);
    match (pattern, declared.map(ungrouped)) {
        (Pat::Ident(PatIdent { ident, by_ref: None, mutability: None, subpat: None, .. }), declared) => {
            if is_unit_struct(ident, declared) {
                Vec::new()
            } else {
                vec![ident.clone()]
            }
        }
        (Pat::Reference(outer), Some(Type::Reference(declared))) => variables_of(&outer.pat, Some(&declared.elem)),
        (Pat::Reference(outer), _) => untyped(&outer.pat),
        (Pat::Paren(outer), _) => variables_of(&outer.pat, declared),
        (Pat::Tuple(_) | Pat::Slice(_), Some(Type::Reference(declared))) => variables_of(pattern, Some(&declared.elem)),
        (Pat::Tuple(parts), Some(Type::Tuple(types))) if parts.elems.len() == types.elems.len() => parts
            .elems
            .iter()
            .zip(&types.elems)
            .flat_map(|(part, declared)| variables_of(part, Some(declared)))
            .collect(),
        (Pat::Slice(parts), Some(Type::Array(array))) => {
            parts.elems.iter().flat_map(|part| variables_of(part, Some(&array.elem))).collect()
        }
        (Pat::Tuple(parts), _) => parts.elems.iter().flat_map(untyped).collect(),
        (Pat::Slice(parts), _) => parts.elems.iter().flat_map(untyped).collect(),
        (Pat::TupleStruct(parts), _) => parts.elems.iter().flat_map(untyped).collect(),
        (Pat::Struct(parts), _) => {
            let of_field = |field: &FieldPat| match field.colon_token {
                Some(_) => variables_of(&field.pat, None),
                None => bound_by(&field.pat),
            };
            parts.fields.iter().flat_map(of_field).collect()
        }
        _ => bound_by(pattern),
    }
}

/// A unit struct has the name of its type. Where that name is not shown, a name in camel case is taken for one.
fn is_unit_struct(name: &Ident, declared: Option<&Type>) -> bool {
    let text = name.to_string();
    text.starts_with(char::is_uppercase)
        && match declared {
            Some(Type::Path(named)) if !named.path.is_ident("Self") => {
                named.path.segments.last().is_some_and(|last| last.ident == *name)
            }
            None | Some(Type::Path(_)) => text.contains(char::is_lowercase),
            Some(_) => false,
        }
}

/// The variables that one pattern binds.
pub(super) fn bound_by(pattern: &Pat) -> Vec<Ident> {
    struct Collect(Vec<Ident>);
    impl VisitMut for Collect {
        fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
            self.0.push(binding.ident.clone());
            visit_mut::visit_pat_ident_mut(self, binding);
        }
    }
    let mut found = Collect(Vec::new());
    found.visit_pat_mut(&mut pattern.clone());
    found.0
}

fn is_cfg(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg")
}

/// The variable of the pattern `name` or `mut name`. A capitalised name may be a unit struct, which binds nothing.
fn sole_variable(pattern: &Pat) -> Option<&PatIdent> {
    let Pat::Ident(binding @ PatIdent { by_ref: None, subpat: None, .. }) = pattern else { return None };
    (!binding.ident.to_string().starts_with(char::is_uppercase)).then_some(binding)
}

/// Whether `name` is a parameter whose type is written as a primitive or as `&str`.
pub(super) fn is_small_copy(signature: &Signature, name: &str) -> bool {
    const PRIMITIVES: [&str; 14] =
        ["bool", "char", "f32", "f64", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize"];
    let is_among = |ty: &Type, names: &[&str]| matches!(ty, Type::Path(ty) if ty.qself.is_none() && names.iter().any(|name| ty.path.is_ident(name)));
    signature.inputs.iter().any(|input| match input {
        FnArg::Typed(parameter) if sole_variable(&parameter.pat).is_some_and(|it| it.ident == name) => {
            match &*parameter.ty {
                Type::Reference(reference) => reference.mutability.is_none() && is_among(&reference.elem, &["str"]),
                other => is_among(other, &PRIMITIVES),
            }
        }
        _ => false,
    })
}

/// A reference has no destructor, and a second binding would only make a future larger. One that is assigned to needs
/// that binding, whose lifetime can be shorter than the parameter's.
fn needs_no_binding(parameter: &PatType) -> bool {
    let is_fixed = sole_variable(&parameter.pat).is_some_and(|variable| variable.mutability.is_none());
    matches!(ungrouped(&parameter.ty), Type::Reference(_)) && (is_fixed || matches!(*parameter.pat, Pat::Wild(_)))
}

/// Whether [`move_inside`] replaces a pattern of the signature with a generated name.
pub(super) fn any_is_renamed(signature: &Signature) -> bool {
    signature.inputs.iter().any(|input| {
        matches!(input, FnArg::Typed(parameter) if !needs_no_binding(parameter) && sole_variable(&parameter.pat).is_none())
    })
}

/// Returns statements that, at the start of a `move` closure or block, take every parameter in, so that each is
/// dropped when and in the order that it would have been. A parameter that is one variable keeps its name in the
/// signature; any other pattern moves from the signature to those statements. `bind_self` is from
/// [`replace_mutable_self`].
pub(super) fn move_inside(signature: &mut Signature, bind_self: Option<&TokenStream>) -> TokenStream {
    let statements = signature.inputs.iter_mut().enumerate().map(|(index, input)| match input {
        // `self` cannot be bound again. Captured whole, it is dropped last, as the first parameter should be.
        FnArg::Receiver(receiver) => {
            let this = receiver.self_token;
            bind_self.cloned().unwrap_or_else(|| quote!(let _ = &#this;))
        }
        FnArg::Typed(parameter) if needs_no_binding(parameter) => TokenStream::new(),
        FnArg::Typed(parameter) => bind_again(parameter, index),
    });
    statements.collect()
}

fn bind_again(parameter: &mut PatType, index: usize) -> TokenStream {
    let place = generated_at(parameter.pat.span());
    let conditions: Vec<Attribute> = parameter.attrs.iter().filter(|attribute| is_cfg(attribute)).cloned().collect();
    let (outer, whole) = match sole_variable(&parameter.pat) {
        Some(variable) => (variable.ident.clone(), None),
        None => {
            let mut outer = local(&format!("parameter_{index}"));
            outer.set_span(place);
            // The parts that the pattern does not bind are dropped just after its variables.
            (outer.clone(), Some(quote!(#(#conditions)* let mut #outer = #outer;)))
        }
    };
    let pattern = std::mem::replace(&mut *parameter.pat, parse_quote!(#outer));
    // Any other attribute belongs to a macro, as `#[case]` does to rstest, and is valid only in the signature.
    let is_built_in = |attribute: &&Attribute| {
        ["allow", "cfg", "cfg_attr", "deny", "expect", "forbid", "warn"]
            .iter()
            .any(|name| attribute.path().is_ident(name))
    };
    let attributes = parameter.attrs.iter().filter(is_built_in);
    let statements = quote_spanned!(place=> #whole #(#attributes)* let #pattern = #outer;);
    // The new binding meets an expectation. The one in the signature may or may not draw the same lint.
    for attribute in &mut parameter.attrs {
        if let Meta::List(list) = &mut attribute.meta
            && list.path.is_ident("expect")
        {
            list.path = parse_quote!(allow);
        }
    }
    statements
}

/// An async function may assign a borrow of one of its locals to `mut self`, which a captured `self` would outlive. If
/// this one may do so, the body gets a variable in place of `self`. Returns the variable and the statement that binds it.
pub(super) fn replace_mutable_self(function: &mut ItemFn) -> Option<(Ident, TokenStream)> {
    let Some(FnArg::Receiver(receiver)) = function.sig.inputs.first_mut() else { return None };
    let keyword = receiver.mutability.filter(|_| receiver.reference.is_none())?;
    let (mut replace, mut body) = (ReplaceSelf::default(), function.block.clone());
    replace.visit_block_mut(&mut body);
    let is_reference = matches!(ungrouped(&receiver.ty), Type::Reference(_));
    if replace.is_in_macro || !(is_reference || replace.is_assigned_a_borrow) {
        return None;
    }
    (function.block, receiver.mutability) = (body, None);
    let (this, variable) = (receiver.self_token, Ident::new(SELF_VARIABLE, receiver.self_token.span));
    Some((variable.clone(), quote!(let #keyword #variable = #this;)))
}

const SELF_VARIABLE: &str = "__aftertrace_self";

#[derive(Default)]
struct ReplaceSelf {
    is_assigned_a_borrow: bool,
    /// A macro may print the name, or take it from a format string, so there it cannot be replaced.
    is_in_macro: bool,
}

impl VisitMut for ReplaceSelf {
    fn visit_expr_path_mut(&mut self, expression: &mut ExprPath) {
        match expression.path.get_ident() {
            Some(this) if this == "self" => expression.path = Ident::new(SELF_VARIABLE, this.span()).into(),
            _ => {}
        }
    }

    fn visit_expr_assign_mut(&mut self, assignment: &mut ExprAssign) {
        let mut target = &*assignment.left;
        while let Expr::Field(field) = target {
            target = &field.base;
        }
        let borrows = |token: &TokenTree| matches!(token, TokenTree::Punct(mark) if mark.as_char() == '&');
        self.is_assigned_a_borrow |= matches!(target, Expr::Path(target) if target.path.is_ident("self"))
            && any_token(assignment.right.to_token_stream(), &borrows);
        visit_mut::visit_expr_assign_mut(self, assignment);
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        self.is_in_macro |= call.tokens.to_string().contains("self");
    }

    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Macro(definition) = item {
            self.visit_macro_mut(&mut definition.mac);
        }
    }
}
