//! `#[derive(Value)]`.

mod attributes;
mod bounds;

use proc_macro2::{Ident, Literal, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DataEnum, DeriveInput, Error, Fields, Lit, Member, Result};

use self::attributes::{Encoding, Flag, RecordedField, Repr};
use crate::site::Site;
use crate::tokens::{generated_at, local, rename};

/// The most fields that the trace format can number in one site.
const MAX_FIELDS: usize = 1024;

pub(crate) fn expand(item: &DeriveInput) -> Result<TokenStream> {
    let out = local("out");
    let mut parts = Vec::new();
    let (root, mask) = attributes::of_type(&item.attrs)?;
    let private = &root.private();
    let body = match (&item.data, mask) {
        (Data::Struct(data), Some(mask)) => {
            let bits = match (mask.bits, data.fields.members().collect::<Vec<_>>().as_slice()) {
                (Some(method), _) => quote!(self.#method()),
                (None, [only]) => quote!(self.#only),
                (None, _) => return Err(Error::new(item.ident.span(), "a bit mask has one field, or `bits = method`")),
            };
            let flags = flags(private, &item.ident, &item.ident, &mask.flags, &bits);
            quote!(#root::Value::encode(&#flags, #out))
        }
        (Data::Struct(data), None) => {
            parts = recorded(&data.fields)?;
            encode_struct(private, item, &parts)
        }
        (Data::Enum(data), None) => encode_enum(private, item, data, &mut parts)?,
        (Data::Enum(_), Some(_)) => return Err(Error::new(item.ident.span(), "`flags` goes on a struct or a field")),
        (Data::Union(_), _) => {
            return Err(Error::new(item.ident.span(), "a union does not say which field is set: implement `Value`"));
        }
    };
    let generics = bounds::added_to(&root, &item.generics, &parts);
    let (parameters, arguments, conditions) = generics.split_for_impl();
    let name = &item.ident;
    Ok(quote! {
        #[automatically_derived]
        impl #parameters #root::Value for #name #arguments #conditions {
            fn encode(&self, #out: #root::Encoder<'_>) {
                #body
            }
        }
    })
}

fn recorded(fields: &Fields) -> Result<Vec<RecordedField<'_>>> {
    let mut parts = Vec::new();
    for (field, member) in fields.iter().zip(fields.members()) {
        if let Some(encoding) = attributes::of_field(&field.attrs)? {
            parts.push(RecordedField { member, ty: &field.ty, encoding });
        }
    }
    match parts.get(MAX_FIELDS) {
        Some(extra) => Err(Error::new(extra.ty.span(), format!("at most {MAX_FIELDS} fields can be recorded"))),
        None => Ok(parts),
    }
}

fn encode_struct(private: &TokenStream, item: &DeriveInput, parts: &[RecordedField<'_>]) -> TokenStream {
    let packed = Repr::of(&item.attrs).packed;
    let references = parts.iter().map(|RecordedField { member, ty, .. }| {
        let span = Span::call_site().located_at(ty.span());
        let this = quote_spanned!(span=> self);
        // A field of a packed struct may be misaligned, so it is copied.
        if packed { quote_spanned!(span=> &{ #this.#member }) } else { quote_spanned!(span=> &#this.#member) }
    });
    encode_parts(private, item, &quote!(encode_struct), &type_site("Struct", &item.ident, parts), parts, references)
}

fn encode_enum<'a>(
    private: &TokenStream,
    item: &DeriveInput,
    data: &'a DataEnum,
    all_parts: &mut Vec<RecordedField<'a>>,
) -> Result<TokenStream> {
    let integer = Repr::of(&item.attrs).integer;
    let enum_name = item.ident.unraw().to_string();
    let (mut last_explicit, mut since) = (quote!(0), 0u64);
    let mut arms = Vec::new();
    for variant in &data.variants {
        attributes::refuse_on_variant(&variant.attrs)?;
        if let Some((_, explicit)) = &variant.discriminant {
            (last_explicit, since) = (rename(explicit.to_token_stream(), "Self", &item.ident), 0);
        }
        let parts = recorded(&variant.fields)?;
        let site = Site {
            target: Some(enum_name.to_token_stream()),
            rest: quote!(number: (::core::convert::identity::<#integer>(#last_explicit) as u64).wrapping_add(#since),),
            ..type_site("Variant", &variant.ident, &parts)
        };
        since += 1;
        let (name, members) = (&variant.ident, parts.iter().map(|part| &part.member));
        let variable = |(slot, part): (usize, &RecordedField<'_>)| {
            Ident::new(&format!("part{slot}"), generated_at(part.ty.span()))
        };
        let variables: Vec<Ident> = parts.iter().enumerate().map(variable).collect();
        let references = variables.iter().map(ToTokens::to_token_stream);
        let encode = encode_parts(private, item, &quote!(encode_variant), &site, &parts, references);
        arms.push(quote!(Self::#name { #(#members: #variables,)* .. } => #encode,));
        all_parts.extend(parts);
    }
    Ok(if arms.is_empty() { quote!(match *self {}) } else { quote!(match self { #(#arms)* }) })
}

fn type_site(kind: &'static str, name: &Ident, parts: &[RecordedField<'_>]) -> Site {
    let fields = parts.iter().map(|part| match &part.member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    });
    Site { name: Some(name.unraw().to_string().into_token_stream()), ..Site::new(kind, name.span(), fields) }
}

fn encode_parts(
    private: &TokenStream,
    item: &DeriveInput,
    function: &TokenStream,
    site: &Site,
    parts: &[RecordedField<'_>],
    references: impl Iterator<Item = TokenStream>,
) -> TokenStream {
    let (out, values) = (local("out"), local("values"));
    let pushes = parts.iter().zip(references).enumerate().map(|(slot, (part, reference))| {
        let value = match (&part.encoding, &part.member) {
            (Encoding::Styled(style), _) => style.wrap(private, &reference),
            (Encoding::Flags(list), Member::Named(name)) => {
                flags(private, &item.ident, name, list, &quote!(*#reference))
            }
            (Encoding::Flags(list), Member::Unnamed(_)) => {
                flags(private, &item.ident, &item.ident, list, &quote!(*#reference))
            }
        };
        let slot = Literal::usize_unsuffixed(slot);
        quote_spanned!(generated_at(part.ty.span())=> #values.push(#slot, &#value);)
    });
    let (site, count) = (site.reference(private), parts.len());
    quote!(#private::#function(#out, #site, #count, |#values| { #(#pushes)* }))
}

/// A `Value` that shows the integer `bits` as flags. The constants go in a static, so `Self` in them becomes `owner`.
fn flags(private: &TokenStream, owner: &Ident, name: &Ident, list: &[Flag], bits: &TokenStream) -> TokenStream {
    let fields = list.iter().map(|Flag { name, bits }| {
        let bits = rename(bits.clone(), "Self", owner);
        // Without a type, `1 << 31` would be a negative `i32`.
        let bits = if is_untyped(bits.clone()) { quote!(::core::convert::identity::<i128>(#bits)) } else { bits };
        (name.unraw().to_string(), Some(widened(private, &bits)))
    });
    let site = Site { fields: fields.collect(), ..type_site("Flags", name, &[]) }.reference(private);
    let bits = widened(private, bits);
    quote!(#private::Flags(#site, #bits))
}

/// Converts an integer of any type to a `u64`, without sign extension.
fn widened(private: &TokenStream, integer: &TokenStream) -> TokenStream {
    let bits = local("bits");
    quote!({
        let #bits = #integer;
        #private::low_bytes(::core::mem::size_of_val(&#bits), #bits as u64)
    })
}

/// Whether an expression has only operators and literals without a suffix.
fn is_untyped(expression: TokenStream) -> bool {
    expression.into_iter().all(|tree| match tree {
        TokenTree::Literal(literal) => matches!(Lit::new(literal), Lit::Int(number) if number.suffix().is_empty()),
        TokenTree::Group(group) => is_untyped(group.stream()),
        TokenTree::Punct(_) => true,
        TokenTree::Ident(_) => false,
    })
}
