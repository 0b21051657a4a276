//! A function's parameters: their variables, and how to move them into a closure or an async block.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, FnArg, Pat, PatIdent, Signature, Type, parse_quote};

use super::kind::ungrouped;
use crate::tokens::{generated_at, local};

/// The variables that the parameters bind, in order. Those behind a `cfg` may not exist, and are left out.
pub(super) fn variables(signature: &Signature) -> Vec<Ident> {
    let patterns = signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(parameter) if !parameter.attrs.iter().any(is_cfg) => Some(&parameter.pat),
        _ => None,
    });
    patterns.flat_map(|pattern| bound_by(pattern)).collect()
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

/// Returns statements that, at the start of a `move` closure or block, take every parameter in, so that each is
/// dropped when and in the order that it would have been. The patterns move from the signature to those statements.
pub(super) fn move_inside(signature: &mut Signature) -> TokenStream {
    let mut statements = TokenStream::new();
    for (index, input) in signature.inputs.iter_mut().enumerate() {
        match input {
            // `self` cannot be bound again. Captured whole, it is dropped last, as the first parameter should be.
            FnArg::Receiver(receiver) => {
                let this = receiver.self_token;
                statements.extend(quote!(let _ = &#this;));
            }
            // A reference has no destructor, and a second binding would only make a future larger.
            FnArg::Typed(parameter) if matches!(ungrouped(&parameter.ty), Type::Reference(_)) => {}
            FnArg::Typed(parameter) => {
                let whole = matches!(*parameter.pat, Pat::Ident(PatIdent { by_ref: None, subpat: None, .. }));
                let mut outer = local(&format!("parameter_{index}"));
                outer.set_span(generated_at(parameter.pat.span()));
                let pattern = std::mem::replace(&mut *parameter.pat, parse_quote!(#outer));
                let attributes = parameter.attrs.clone();
                parameter.attrs.retain(|attribute| !attribute.path().is_ident("expect"));
                if !whole {
                    // The parts that the pattern does not bind are dropped just after its variables.
                    let conditions = attributes.iter().filter(|attribute| is_cfg(attribute));
                    statements.extend(quote!(#(#conditions)* let mut #outer = #outer;));
                }
                statements.extend(quote_spanned!(outer.span()=> #(#attributes)* let #pattern = #outer;));
            }
        }
    }
    statements
}
