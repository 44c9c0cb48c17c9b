//! The list between an attribute's parentheses: which options it has, not yet what they mean.

pub mod values;

use proc_macro2::{Span, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Expr, Ident, Result, Token, parenthesized, token};

use crate::syntax::{borrowed, generate};

/// What one attribute accepts.
pub struct Grammar {
    pub name: &'static str,
    /// An example of each option. It starts with the name, and shows whether a list follows.
    pub examples: &'static [&'static str],
    /// What other libraries, or the other attribute, call an option, and what to say about it.
    pub hints: &'static [(&'static str, &'static str)],
}

/// The one option that may be given more than once.
const REPEATABLE: &str = "depends_on";

/// `name = value`
pub struct Setting {
    pub name: Ident,
    pub value: Expr,
}

/// `name(items)`
pub struct List {
    pub name: Ident,
    pub items: TokenStream,
}

#[derive(Default)]
pub struct Options {
    settings: Vec<Setting>,
    lists: Vec<List>,
}

impl Options {
    pub fn parse(grammar: &Grammar, tokens: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        let parser = |input: ParseStream| {
            while !input.is_empty() {
                options.parse_one(grammar, input)?;
                if !input.is_empty() && input.parse::<Token![,]>().is_err() {
                    return Err(input.error("expected `,` before the next option"));
                }
            }
            Ok(())
        };
        parser.parse2(tokens)?;
        Ok(options)
    }

    fn parse_one(&mut self, grammar: &Grammar, input: ParseStream) -> Result<()> {
        let name = input.call(Ident::parse_any).map_err(|error| {
            Error::new(
                error.span(),
                format!("expected an option, such as `{}`", grammar.examples[0]),
            )
        })?;
        let example = grammar.example_of(&name)?;
        if name != REPEATABLE && self.names().any(|earlier| *earlier == name) {
            return Err(Error::new(
                name.span(),
                format!("`{name}` is given twice: keep one"),
            ));
        }
        let malformed = Error::new(name.span(), format!("write this option as `{example}`"));
        if example.ends_with(')') {
            if !input.peek(token::Paren) {
                return Err(malformed);
            }
            let items;
            parenthesized!(items in input);
            self.lists.push(List {
                name,
                items: items.parse()?,
            });
        } else {
            if input.parse::<Token![=]>().is_err() || input.is_empty() || input.peek(Token![,]) {
                return Err(malformed);
            }
            self.settings.push(Setting {
                name,
                value: input.parse()?,
            });
        }
        Ok(())
    }

    fn names(&self) -> impl Iterator<Item = &Ident> {
        let lists = self.lists.iter().map(|list| &list.name);
        self.settings
            .iter()
            .map(|setting| &setting.name)
            .chain(lists)
    }

    pub fn get(&self, name: &str) -> Option<&Setting> {
        self.settings.iter().find(|setting| setting.name == name)
    }

    /// The option's value as `reader` understands it.
    pub fn read<T>(
        &self,
        name: &str,
        reader: impl FnOnce(&Setting) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(name).map(reader).transpose()
    }

    pub fn lists(&self, name: &str) -> impl Iterator<Item = &List> {
        self.lists.iter().filter(move |list| list.name == name)
    }

    /// Fails on the option, if it is given.
    pub fn forbid(&self, name: &str, message: &str) -> Result<()> {
        self.get(name).map_or(Ok(()), |setting| {
            Err(Error::new(setting.name.span(), message))
        })
    }

    /// `cache = …` as an `Option<&Cache>`. Deref coercion lets it be a place, a reference or an `Arc`.
    pub fn cache(&self) -> TokenStream {
        self.get("cache").map_or_else(
            || generate!(::core::option::Option::None),
            |setting| {
                let cache = borrowed(&setting.value);
                generate!(::core::option::Option::Some(__cache::own_cache(#cache)))
            },
        )
    }
}

/// The import through which generated code reaches the library, given the option `crate`.
pub fn import_runtime(path: Option<&Setting>) -> Result<TokenStream> {
    let path = path.map(values::path).transpose()?;
    let path = path.unwrap_or_else(|| quote::quote_spanned!(Span::call_site()=> ::cache_runtime));
    Ok(generate!(use #path::__private as __cache;))
}

impl Grammar {
    fn example_of(&self, name: &Ident) -> Result<&'static str> {
        let typed = name.to_string();
        let example = self
            .examples
            .iter()
            .find(|example| option_name(example) == typed);
        example.copied().ok_or_else(|| {
            let message = format!(
                "`{}` has no option `{typed}`: {}",
                self.name,
                self.remedy(&typed)
            );
            Error::new(name.span(), message)
        })
    }

    fn remedy(&self, typed: &str) -> String {
        if let Some((_, hint)) = self.hints.iter().find(|(name, _)| *name == typed) {
            return (*hint).to_owned();
        }
        let names = self.examples.iter().map(|example| option_name(example));
        match nearest(typed, names.clone()) {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!("it takes {}", listed(names)),
        }
    }
}

fn option_name(example: &str) -> &str {
    example.split([' ', '(']).next().unwrap_or(example)
}

/// The candidate of which `typed` is most likely a misspelling.
pub fn nearest<'a>(typed: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    candidates
        .map(|candidate| (strsim::damerau_levenshtein(&typed, candidate), candidate))
        .filter(|(distance, _)| *distance <= typed.len().div_ceil(3))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// The names in backticks, with commas between.
pub fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names
        .map(|name| format!("`{name}`"))
        .collect::<Vec<_>>()
        .join(", ")
}
