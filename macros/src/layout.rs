//! `#[derive(Layout)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Field, Fields, Member, Result, Type, parse_quote};

use crate::crate_path::CratePath;
use crate::tokens::{local, mentions};

/// Types whose insides a layout never describes, so their type parameters need no `Layout` bound.
const OPAQUE_TYPES: [&str; 20] = [
    "Arc",
    "AtomicPtr",
    "BTreeMap",
    "BTreeSet",
    "BinaryHeap",
    "Box",
    "Cow",
    "HashMap",
    "HashSet",
    "Mutex",
    "NonNull",
    "OnceLock",
    "Option",
    "PhantomData",
    "Rc",
    "RefCell",
    "Result",
    "RwLock",
    "Vec",
    "VecDeque",
];

pub(crate) fn expand(item: &DeriveInput) -> Result<TokenStream> {
    let root = crate_path(item)?;
    let fields = match &item.data {
        Data::Struct(data) => data.fields.clone(),
        Data::Union(data) => Fields::Named(data.fields.clone()),
        // The offsets of a variant's fields are not available on the stable compiler.
        Data::Enum(_) => Fields::Unit,
    };
    let (private, parts) = (root.private(), local("parts"));
    let (mut generics, mut additions) = (item.generics.clone(), Vec::new());
    for (field, member) in fields.iter().zip(fields.members()) {
        let (ty, opaque) = (&field.ty, is_opaque(field)?);
        // Generic code can describe a type parameter's layout only if the parameter has a `Layout` bound.
        for parameter in item.generics.type_params().map(|parameter| &parameter.ident) {
            if !opaque && may_have_parts(ty) && mentions(ty.to_token_stream(), parameter) {
                generics.make_where_clause().predicates.push(parse_quote!(#parameter: #root::Layout));
            }
        }
        let name = match &member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(index) => index.index.to_string(),
        };
        let describe = if opaque { quote!(|_| ()) } else { quote!(#private::Probe::<#ty>::DESCRIBE) };
        additions.push(quote!(#parts.field::<#ty>(#name, ::core::mem::offset_of!(Self, #member), #describe);));
    }
    let (name, (parameters, arguments, conditions)) = (&item.ident, generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        impl #parameters #root::Layout for #name #arguments #conditions {
            fn describe(#parts: &mut #private::Parts) {
                use #private::Opaque as _;
                #(#additions)*
            }
        }
    })
}

fn crate_path(item: &DeriveInput) -> Result<CratePath> {
    let mut root = CratePath::default();
    for attribute in item.attrs.iter().filter(|attribute| attribute.path().is_ident("layout")) {
        attribute.parse_nested_meta(|option| {
            if !option.path.is_ident("crate") {
                return Err(option.error("a type takes only `crate = path`; `#[layout(opaque)]` goes on a field"));
            }
            root = option.input.parse()?;
            Ok(())
        })?;
    }
    Ok(root)
}

fn is_opaque(field: &Field) -> Result<bool> {
    let mut opaque = false;
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("layout")) {
        attribute.parse_nested_meta(|option| {
            opaque = option.path.is_ident("opaque");
            if opaque { Ok(()) } else { Err(option.error("the only option is `opaque`")) }
        })?;
    }
    Ok(opaque)
}

fn may_have_parts(ty: &Type) -> bool {
    match ty {
        Type::Path(named) => {
            named.path.segments.last().is_none_or(|last| !OPAQUE_TYPES.iter().any(|it| last.ident == it))
        }
        Type::Group(inner) => may_have_parts(&inner.elem),
        Type::Paren(inner) => may_have_parts(&inner.elem),
        Type::Tuple(_) | Type::Macro(_) => true,
        _ => false,
    }
}
