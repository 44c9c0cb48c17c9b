//! The annotated function. Its body stays unparsed, so that rustc alone judges it.

mod arguments;
mod desugared;
mod fingerprint;
mod returns;

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Attribute, Error, Ident, Result, ReturnType, Signature, Token, Type, Visibility};

pub use self::arguments::{Argument, bindings};
use self::desugared::Desugared;
pub use self::returns::Returns;
use crate::syntax::{generate, generate_at, refill};

/// The names of the attributes that this crate defines.
const OUR_ATTRIBUTES: [&str; 2] = ["cached", "invalidates"];

pub struct Function {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    pub signature: Signature,
    /// The block as it was written.
    block: Group,
    inner_attributes: Vec<Attribute>,
    /// The block of the async code, which is the function's own unless it is `desugared`.
    body: Group,
    desugared: Option<Desugared>,
    /// What awaiting a call gives.
    pub returns: Returns,
}

impl Parse for Function {
    fn parse(input: ParseStream) -> Result<Self> {
        let not_a_function =
            |_| Error::new(Span::call_site(), "this attribute goes on an `async fn`");
        let attributes = input.call(Attribute::parse_outer)?;
        let visibility = input.parse()?;
        let signature: Signature = input.parse().map_err(not_a_function)?;
        if input.peek(Token![;]) {
            let message = "this method has no body: put the attribute on its implementations";
            return Err(Error::new(signature.ident.span(), message));
        }
        let block = braces(input.parse()?)?;
        let split = |input: ParseStream| Ok((input.call(Attribute::parse_inner)?, input.parse()?));
        let (inner_attributes, statements): (_, TokenStream) = split.parse2(block.stream())?;

        let desugared = match signature.asyncness {
            Some(_) => None,
            None => Desugared::recognize(&signature, statements.clone()),
        };
        let statements = desugared.as_ref().map_or(statements, Desugared::statements);
        let mut body = Group::new(Delimiter::Brace, statements);
        body.set_span(block.span());
        let returns = Returns::new(match (&desugared, &signature.output) {
            (Some(desugared), _) => desugared.output.clone(),
            (None, ReturnType::Type(_, ty)) => Type::clone(ty),
            (None, ReturnType::Default) => syn::parse_quote_spanned!(signature.ident.span()=> ()),
        });
        Ok(Self {
            attributes,
            visibility,
            signature,
            block,
            inner_attributes,
            body,
            desugared,
            returns,
        })
    }
}

/// A `$body:block` of `macro_rules!` arrives inside an invisible group.
fn braces(token: TokenTree) -> Result<Group> {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::None => {
            braces(syn::parse2(group.stream())?)
        }
        TokenTree::Group(group) => Ok(group),
        other => Err(Error::new(other.span(), "expected the function's body")),
    }
}

impl Function {
    pub fn require_async(&self) -> Result<()> {
        if self.signature.asyncness.is_some() || self.desugared.is_some() {
            return Ok(());
        }
        let message = if desugared::output(&self.signature).is_some() {
            "make this an `async fn`, or make its whole body one `async move` block"
        } else {
            "the cache may have to wait for Redis: make this an `async fn`"
        };
        Err(Error::new(self.signature.fn_token.span, message))
    }

    /// Removes the attributes of this crate that are written below the one being expanded.
    pub fn take_our_attributes(&mut self) -> Vec<(Ident, Attribute)> {
        let mut ours = Vec::new();
        self.attributes.retain(|attribute| {
            let name = attribute
                .path()
                .segments
                .last()
                .map(|segment| &segment.ident);
            let name = name.filter(|name| OUR_ATTRIBUTES.iter().any(|our| name == our));
            ours.extend(name.map(|name| (name.clone(), attribute.clone())));
            name.is_none()
        });
        ours
    }

    /// The variables that the parameters bind, in order and without `self`.
    pub fn arguments(&self) -> Vec<Argument> {
        let pattern_of = |ident: &Ident| self.desugared.as_ref()?.pattern_of(ident);
        arguments::collect(&self.signature, pattern_of)
    }

    /// A digest of the signature, the body and the names of the arguments that make the identity.
    pub fn fingerprint(&self, identity: &[Argument]) -> String {
        let Self {
            signature, block, ..
        } = self;
        let identity = identity.iter().map(|argument| &argument.ident);
        fingerprint::of(quote!(#signature #block #(#identity)*))
    }

    /// An expression for the module path and name, for people to read.
    pub fn label(&self) -> TokenStream {
        let name = format!("::{}", self.signature.ident);
        generate!(::core::concat!(::core::module_path!(), #name))
    }

    /// The body as an async block that runs `prologue` first.
    pub fn future(&self, prologue: &TokenStream) -> TokenStream {
        let (returns, body) = (&self.returns.nameable, &self.body);
        let never_taken = generate_at!(self.returns.start => return never);
        // The return that is never taken gives `?` and coercions their target type. As a match arm
        // the body keeps its own braces, and with them its edition, without `unused_braces`.
        generate! {
            async move {
                if let ::core::option::Option::Some(never) = ::core::option::Option::None::<#returns> {
                    #never_taken;
                }
                #prologue
                match () { () => #body }
            }
        }
    }

    /// The function, with `statements` in the place of its async code.
    pub fn with_body(&self, statements: &TokenStream) -> TokenStream {
        let inner_attributes = &self.inner_attributes;
        let statements = match &self.desugared {
            Some(desugared) => &desugared.around(statements),
            None => statements,
        };
        self.with_block(&refill(
            &self.block,
            &quote!(#(#inner_attributes)* #statements),
        ))
    }

    pub fn unchanged(&self) -> TokenStream {
        self.with_block(&self.block)
    }

    fn with_block(&self, block: &impl ToTokens) -> TokenStream {
        let Self {
            attributes,
            visibility,
            signature,
            ..
        } = self;
        quote!(#(#attributes)* #visibility #signature #block)
    }
}

/// The error for `#[cached]` and `#[invalidates]` on one function, on the lower of the two.
pub fn reads_and_writes(lower: &Ident) -> Error {
    Error::new(
        lower.span(),
        "a function cannot be both `#[cached]` and `#[invalidates]`, since a hit would skip the \
         write: split it into a read and a write",
    )
}
