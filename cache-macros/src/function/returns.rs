//! What the spelling of a return type shows. The type checker decides the rest.

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Error, GenericArgument, Generics, Ident, Lifetime, PathArguments, Result, Type, TypeImplTrait,
    TypeReference,
};

use crate::syntax::{extent, find_ident, generate_at, generated_at, peel_type};

const RESPONSE_TYPES: [&str; 6] = [
    "Response",
    "HttpResponse",
    "Json",
    "Html",
    "Redirect",
    "StatusCode",
];

pub struct Returns {
    written: Type,
    /// The type as an expression can name it, with `_` for `impl Trait`.
    pub nameable: TokenStream,
    pub start: Span,
    end: Span,
}

impl Returns {
    pub fn new(written: Type) -> Self {
        struct Infer;

        impl VisitMut for Infer {
            fn visit_type_mut(&mut self, ty: &mut Type) {
                match ty {
                    Type::ImplTrait(_) => *ty = syn::parse_quote!(_),
                    _ => visit_mut::visit_type_mut(self, ty),
                }
            }
        }

        let mut nameable = written.clone();
        Infer.visit_type_mut(&mut nameable);
        let (start, end) = extent(&written);
        Self {
            written,
            nameable: nameable.into_token_stream(),
            start,
            end,
        }
    }

    /// `variable.method()`, which errors underline as the return type.
    pub fn call_here(&self, variable: &str, method: &str) -> TokenStream {
        let variable = Ident::new(variable, generated_at(self.start));
        let method = Ident::new(method, generated_at(self.end));
        generate_at!(self.end => #variable.#method())
    }

    /// Only picks the words of an error: a type of such a name that has the traits is cached.
    pub fn looks_like_response(&self) -> bool {
        let mut value = peel_type(&self.written);
        while let Some(inner) = wrapped_value(value) {
            value = peel_type(inner);
        }
        let is_response = |ident: &Ident| RESPONSE_TYPES.iter().any(|name| ident == name);
        match value {
            Type::Path(path) => path
                .path
                .segments
                .last()
                .is_some_and(|last| is_response(&last.ident)),
            Type::Tuple(tuple) => find_ident(tuple, is_response).is_some(),
            _ => false,
        }
    }

    /// Whether the type may hold something that is not `'static`. Method lookup is blind to
    /// lifetimes, so it would pick such an error for sharing and then fail to compile.
    pub fn may_borrow(&self, generics: &Generics) -> bool {
        struct Borrows(bool);

        impl Visit<'_> for Borrows {
            fn visit_lifetime(&mut self, lifetime: &Lifetime) {
                self.0 |= lifetime.ident != "static";
            }

            fn visit_type_reference(&mut self, reference: &TypeReference) {
                self.0 |= reference.lifetime.is_none();
                visit::visit_type_reference(self, reference);
            }

            fn visit_type_impl_trait(&mut self, _: &TypeImplTrait) {
                self.0 = true;
            }
        }

        let mut borrows = Borrows(false);
        borrows.visit_type(&self.written);
        borrows.0
            || find_ident(&self.written, |ident| {
                is_unbounded_parameter(ident, generics)
            })
            .is_some()
    }

    /// Refuses the types that cannot be cached whatever they turn out to be.
    pub fn require_cacheable(&self, generics: &Generics) -> Result<()> {
        if is_parameter_or_projection(&self.written, generics) {
            return Err(Error::new_spanned(
                &self.written,
                "the cache cannot tell whether this type is a `Result`, and must not store an \
                 error: return `Result<T, E>`, `Option<T>` or another named type",
            ));
        }
        require_owned(&self.written)
    }
}

fn is_parameter(ident: &Ident, generics: &Generics) -> bool {
    generics
        .type_params()
        .any(|parameter| parameter.ident == *ident)
}

/// A type parameter of the function that is not declared `'static`.
fn is_unbounded_parameter(ident: &Ident, generics: &Generics) -> bool {
    let inline = generics.type_params().map(ToTokens::to_token_stream);
    let clauses = generics
        .where_clause
        .iter()
        .flat_map(|clause| &clause.predicates);
    let says_static = |bounds: TokenStream| {
        let subject = bounds.clone().into_iter().next();
        subject.is_some_and(|subject| *ident == subject.to_string())
            && find_ident(&bounds, |word| word == "static").is_some()
    };
    is_parameter(ident, generics)
        && !inline
            .chain(clauses.map(ToTokens::to_token_stream))
            .any(says_static)
}

fn is_parameter_or_projection(ty: &Type, generics: &Generics) -> bool {
    let Type::Path(path) = peel_type(ty) else {
        return false;
    };
    match &path.qself {
        Some(qself) => is_parameter_or_projection(&qself.ty, generics),
        None => path
            .path
            .segments
            .first()
            .is_some_and(|first| is_parameter(&first.ident, generics)),
    }
}

/// Follows the value through `Result<…>` and `Option<…>`, where they are spelled so.
fn require_owned(ty: &Type) -> Result<()> {
    let message = match peel_type(ty) {
        Type::ImplTrait(_) if find_ident(ty, is_response_trait).is_some() => {
            "an HTTP response cannot be cached: cache the DAO function that this handler calls"
        }
        Type::ImplTrait(_) => {
            "a cached value is decoded from Redis, so its type needs a name: return the concrete type"
        }
        Type::Reference(reference)
            if reference
                .lifetime
                .as_ref()
                .is_none_or(|lifetime| lifetime.ident != "static") =>
        {
            "a cached value outlives the call, so it cannot borrow: return an owned value or an `Arc`"
        }
        other => return wrapped_value(other).map_or(Ok(()), require_owned),
    };
    Err(Error::new_spanned(ty, message))
}

fn is_response_trait(ident: &Ident) -> bool {
    ident == "IntoResponse" || ident == "Responder" || ident == "Reply"
}

fn wrapped_value(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last()?;
    let PathArguments::AngleBracketed(generics) = &last.arguments else {
        return None;
    };
    match generics.args.first()? {
        GenericArgument::Type(value) if last.ident == "Result" || last.ident == "Option" => {
            Some(value)
        }
        _ => None,
    }
}
