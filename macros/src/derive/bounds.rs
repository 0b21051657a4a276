//! The bounds of a derived impl.

use quote::quote;
use syn::visit_mut::{self, VisitMut};
use syn::{Generics, Ident, Type, TypePath, parse_quote};

use super::attributes::{Encoding, RecordedField};
use crate::crate_path::CratePath;
use crate::fields::Style;

/// Bounds each type parameter, or associated type of one, that a recorded field holds. Bounding the field's whole type
/// instead would send the compiler into a cycle on a recursive type.
pub(super) fn added_to(root: &CratePath, generics: &Generics, parts: &[RecordedField<'_>]) -> Generics {
    let parameters: Vec<&Ident> = generics.type_params().map(|parameter| &parameter.ident).collect();
    let mut bounded = generics.clone();
    let mut seen = Vec::new();
    for part in parts {
        let bound = match part.encoding {
            Encoding::Styled(Style::Value) => quote!(#root::Value),
            Encoding::Styled(Style::Debug) => quote!(::core::fmt::Debug),
            Encoding::Styled(Style::Display) => quote!(::core::fmt::Display),
            Encoding::Flags(_) => continue,
        };
        let mut uses = ParameterUses { parameters: &parameters, found: Vec::new() };
        uses.visit_type_mut(&mut part.ty.clone());
        for found in uses.found {
            let predicate = quote!(#found: #bound);
            if !seen.contains(&predicate.to_string()) {
                seen.push(predicate.to_string());
                bounded.make_where_clause().predicates.push(parse_quote!(#predicate));
            }
        }
    }
    bounded
}

/// Collects the type parameters, and their associated types, that occur in a type.
struct ParameterUses<'a> {
    parameters: &'a [&'a Ident],
    found: Vec<TypePath>,
}

impl ParameterUses<'_> {
    fn starts_with_parameter(&self, named: &TypePath) -> bool {
        match &named.qself {
            Some(inner) => matches!(&*inner.ty, Type::Path(inner) if self.starts_with_parameter(inner)),
            None => named.path.segments.first().is_some_and(|first| self.parameters.contains(&&first.ident)),
        }
    }
}

impl VisitMut for ParameterUses<'_> {
    fn visit_type_mut(&mut self, part: &mut Type) {
        // These types record an address or nothing, so what they point to needs no bound.
        let is_opaque = |name: &Ident| name == "PhantomData" || name == "NonNull";
        match part {
            Type::Ptr(_) => {}
            Type::Path(named) if named.path.segments.last().is_some_and(|last| is_opaque(&last.ident)) => {}
            Type::Path(named) if self.starts_with_parameter(named) => self.found.push(named.clone()),
            _ => visit_mut::visit_type_mut(self, part),
        }
    }
}
