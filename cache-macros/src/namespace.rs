//! The option `ns`, and the checks that a declared namespace adds to key parts.

use proc_macro2::{Span, TokenStream};
use syn::spanned::Spanned;
use syn::{Error, Expr, Result};

use crate::function::Argument;
use crate::options::{Options, values};
use crate::syntax::{borrowed, generate, generate_at, peel};

pub enum Namespace {
    Named(String),
    /// The path of a constant from `namespace!`.
    Declared(TokenStream),
}

/// A reader's key may go on after the declared parts. A writer's may not, since nothing says that
/// the two mean the same by what follows.
#[derive(Clone, Copy)]
pub enum Side {
    Reader,
    Writer,
}

impl Namespace {
    /// `owner` is where to complain if the option is missing.
    pub fn from_options(options: &Options, arguments: &[Argument], owner: Span) -> Result<Self> {
        let missing = || Error::new(owner, "the namespace is missing: add `ns = \"…\"`");
        let setting = options.get("ns").ok_or_else(missing)?;
        match peel(&setting.value) {
            Expr::Lit(_) => values::text(setting).map(Self::Named),
            Expr::Path(_) => values::constant(setting, arguments).map(Self::Declared),
            _ => Err(setting
                .error("`ns` takes a string such as `\"user\"`, or a constant from `namespace!`")),
        }
    }

    /// The constant, through a call that refuses anything else with one error.
    fn declared(&self) -> Option<TokenStream> {
        match self {
            Self::Named(_) => None,
            Self::Declared(path) => Some(generate_at!(path.span() => __cache::declared(#path))),
        }
    }

    /// The `Usage` of a site whose key has parts of these names.
    pub fn usage(&self, key: Option<&[String]>) -> TokenStream {
        let key = key.map_or_else(
            || generate!(::core::option::Option::None),
            |names| generate!(::core::option::Option::Some(&[#(#names),*])),
        );
        if let Self::Named(name) = self {
            return generate!(__cache::Usage { namespace: #name, declared: ::core::option::Option::None, key: #key });
        }
        let declared = self.declared();
        generate!(#declared.usage(#key))
    }

    /// The parts as a `&[&dyn KeyPart]`.
    pub fn parts(&self, parts: &[&Expr], side: Side) -> TokenStream {
        let parts = parts.iter().zip(1_usize..).map(|(part, position)| {
            let part = borrowed(part);
            if let Some(declared) = self.declared() {
                let check = match side {
                    Side::Reader => generate!(#declared.read_part(#position)),
                    Side::Writer => generate!(#declared.written_part(#position)),
                };
                return checked(&declared, &in_item(&check), &part);
            }
            generate!(__cache::part(#part))
        });
        generate!(&[#(#parts),*])
    }

    /// One item of `keys` as a `&dyn KeyPart`.
    pub fn item(&self, item: &TokenStream) -> TokenStream {
        if let Some(declared) = self.declared() {
            checked(&declared, &in_item(&generate!(#declared.whole_key())), item)
        } else {
            generate!(__cache::part(#item))
        }
    }

    /// An expression for whether a declaration says what each part of a key means.
    pub fn declares_key(&self) -> TokenStream {
        self.declared().map_or_else(
            || generate!(false),
            |declared| generate!(#declared.declares_key()),
        )
    }

    /// Statements that check the type of each of a reader's leading arguments that bears its
    /// declared name.
    pub fn check_default_path(&self, arguments: &[Argument]) -> TokenStream {
        let Some(declared) = self.declared() else {
            return TokenStream::new();
        };
        let checks = arguments.iter().enumerate().map(|(index, argument)| {
            let names = arguments[..=index].iter().map(Argument::name_element);
            let (cfg, value) = (&argument.cfg, borrowed(&argument.ident));
            let check = checked(
                &declared,
                &generate!(__READER.usage.argument(&[#(#names),*])),
                &value,
            );
            generate!(#cfg #check;)
        });
        checks.collect()
    }
}

/// `value` as a `&dyn KeyPart`, if it has the type that the constant `expected` picks.
fn checked(declared: &TokenStream, expected: &TokenStream, value: &TokenStream) -> TokenStream {
    generate!(#declared.expect::<{ #expected }>().part(#value))
}

/// Named directly in a const argument, a misspelt namespace would get a second error.
fn in_item(expected: &TokenStream) -> TokenStream {
    generate!(const __EXPECTED: usize = #expected; __EXPECTED)
}
