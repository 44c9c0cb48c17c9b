//! The arguments that tell a function's entries apart: all of them, but for `skip(…)`.

use proc_macro2::{Span, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Ident, Receiver, ReceiverKind, Result, Token, Type};

use crate::function::{Argument, Function};
use crate::options::{List, listed, nearest};
use crate::syntax::{borrowed, find_ident, generate, generate_at, peel_type};

const PLAIN_TYPES: [&str; 19] = [
    "bool", "char", "str", "String", "Option", "Vec", "Uuid", "i8", "i16", "i32", "i64", "i128",
    "isize", "u8", "u16", "u32", "u64", "u128", "usize",
];

pub struct Identity {
    receiver: Option<Receiver>,
    pub arguments: Vec<Argument>,
}

impl Identity {
    pub fn new(function: &Function, arguments: &[Argument], skip: Option<&List>) -> Result<Self> {
        let mut identity = Self {
            receiver: function.signature.receiver().cloned(),
            arguments: arguments.to_vec(),
        };
        let skipped = skip.map(skipped_names).transpose()?.unwrap_or_default();
        for (index, name) in skipped.iter().enumerate() {
            if skipped[..index].contains(name) {
                return Err(Error::new(
                    name.span(),
                    format!("`{name}` is skipped twice: keep one"),
                ));
            }
            if name != "self" {
                find(name, arguments)?;
                identity
                    .arguments
                    .retain(|argument| argument.ident != *name);
            } else if identity.receiver.take().is_none() {
                return Err(Error::new(
                    name.span(),
                    "this function has no `self`: take it out of `skip`",
                ));
            }
        }
        Ok(identity)
    }

    /// `self` as a `&dyn KeyPart`.
    pub fn receiver_part(&self) -> Option<TokenStream> {
        let Receiver {
            self_token, kind, ..
        } = self.receiver.as_ref()?;
        let is_pointer = match kind {
            ReceiverKind::Value => false,
            ReceiverKind::Typed(_, ty) => {
                !matches!(peel_type(ty), Type::Path(path) if path.path.is_ident("Self"))
            }
            _ => true,
        };
        // Through the pointer, as `Pin` is not `Serialize`; behind a reference, as `Self` may be unsized.
        let value = if is_pointer {
            generate_at!(self_token.span => &&*#self_token)
        } else {
            borrowed(self_token)
        };
        Some(generate!(__cache::receiver(#value)))
    }

    /// Each argument as a `&dyn KeyPart`, as elements of an array.
    pub fn argument_parts(&self) -> impl Iterator<Item = TokenStream> {
        self.arguments.iter().map(|argument| {
            let (cfg, value) = (&argument.cfg, borrowed(&argument.ident));
            if argument.ty.as_ref().is_some_and(is_surely_a_key) {
                return generate!(#cfg __cache::part(#value));
            }
            // Only a trait of its own can name the argument in the remedy.
            let name = &argument.ident;
            let message =
                format!("`{name}` cannot be part of the cache key: `{{Self}}` is not `Serialize`");
            let label =
                format!("if this does not affect the result, add `skip({name})` to `#[cached]`");
            generate! {
                #cfg {
                    #[diagnostic::on_unimplemented(
                        message = #message,
                        label = #label,
                        note = "if it does, its type needs `serde::Serialize`"
                    )]
                    trait KeyArgument: __cache::KeyPart {}
                    #[diagnostic::do_not_recommend]
                    impl<T: __cache::KeyPart> KeyArgument for T {}
                    #value as &dyn KeyArgument
                }
            }
        })
    }

    /// The attribute that code which reads the arguments needs, if any.
    pub fn allowances(&self) -> Option<TokenStream> {
        let mut names = self
            .arguments
            .iter()
            .map(|argument| argument.ident.to_string());
        names
            .any(|name| name.starts_with('_'))
            .then(|| generate!(#[allow(clippy::used_underscore_binding)]))
    }
}

/// Such an argument needs no error that suggests skipping it, which takes time to compile.
fn is_surely_a_key(ty: &Type) -> bool {
    let is_other = |word: &Ident| {
        let word = word.to_string();
        !word.ends_with("Id") && !PLAIN_TYPES.contains(&word.as_str())
    };
    find_ident(ty, is_other).is_none()
}

fn skipped_names(skip: &List) -> Result<Vec<Ident>> {
    let names = |input: ParseStream| input.parse_terminated(Ident::parse_any, Token![,]);
    let expected = |span: Span| {
        Error::new(
            span,
            "`skip` takes names of whole arguments, such as `skip(self, db)`",
        )
    };
    match names.parse2(skip.items.clone()) {
        Ok(names) if names.is_empty() => Err(expected(skip.name.span())),
        Ok(names) => Ok(names.into_iter().collect()),
        Err(error) => Err(expected(error.span())),
    }
}

/// The argument that an option names.
pub fn find<'a>(name: &Ident, arguments: &'a [Argument]) -> Result<&'a Argument> {
    arguments
        .iter()
        .find(|argument| argument.ident == *name)
        .ok_or_else(|| {
            let names: Vec<_> = arguments
                .iter()
                .map(|argument| argument.ident.to_string())
                .collect();
            let names = names.iter().map(String::as_str);
            let remedy = match nearest(&name.to_string(), names.clone()) {
                _ if name == "_" => "a `_` parameter is never part of the key".to_owned(),
                Some(near) => format!("did you mean `{near}`?"),
                None if arguments.is_empty() => "it has none".to_owned(),
                None => format!("it has {}", listed(names)),
            };
            Error::new(
                name.span(),
                format!("this function has no argument `{name}`: {remedy}"),
            )
        })
}
