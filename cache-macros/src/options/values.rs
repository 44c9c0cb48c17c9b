//! The kinds of value that options take.

use std::time::Duration;

use proc_macro2::{Literal, TokenStream};
use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Error, Expr, ExprLit, ExprPath, Ident, Lit, PatIdent, Result};

use super::Setting;
use crate::function::Argument;
use crate::syntax::{find_ident, generate, peel};

/// A duration, known now or left to constant evaluation.
pub enum Time {
    Known(Duration),
    Constant(TokenStream),
}

impl ToTokens for Time {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        match self {
            Self::Known(duration) => {
                let (seconds, nanoseconds) = (duration.as_secs(), duration.subsec_nanos());
                tokens.extend(generate!(::core::time::Duration::new(#seconds, #nanoseconds)));
            }
            Self::Constant(expression) => expression.to_tokens(tokens),
        }
    }
}

impl Setting {
    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::new_spanned(&self.value, message)
    }

    pub fn literal(&self) -> Option<&Lit> {
        match peel(&self.value) {
            Expr::Lit(ExprLit { lit, .. }) => Some(lit),
            _ => None,
        }
    }

    pub fn is_closure(&self) -> bool {
        matches!(peel(&self.value), Expr::Closure(_))
    }
}

pub fn time(setting: &Setting, arguments: &[Argument]) -> Result<Time> {
    let text = match setting.literal() {
        Some(Lit::Str(text)) => text.value(),
        Some(Lit::Int(number)) if !number.suffix().is_empty() => {
            return Err(setting.error(format!("put the duration in quotes: `\"{number}\"`")));
        }
        Some(other) => {
            return Err(not_a_duration(
                setting,
                &other.to_token_stream().to_string(),
            ));
        }
        None => return constant(setting, arguments).map(Time::Constant),
    };
    humantime::parse_duration(&text)
        .map(Time::Known)
        .map_err(|_| not_a_duration(setting, &text))
}

fn not_a_duration(setting: &Setting, text: &str) -> Error {
    let text = text.trim();
    setting.error(if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        format!("a duration needs a unit: write `\"{text}s\"`, `\"{text}ms\"` or `\"{text}m\"`")
    } else {
        "expected a duration such as `\"500ms\"`, `\"30s\"` or `\"1h 30m\"`, or a `const Duration`".to_owned()
    })
}

/// A number of entries.
pub fn count(setting: &Setting, arguments: &[Argument]) -> Result<TokenStream> {
    match setting.literal() {
        Some(Lit::Int(number)) => positive(setting, number.base10_parse()?),
        Some(_) => Err(setting.error("expected a number of entries, such as `10_000`")),
        None => constant(setting, arguments),
    }
}

/// A number of bytes.
pub fn size(setting: &Setting, arguments: &[Argument]) -> Result<TokenStream> {
    let bytes = match setting.literal() {
        Some(Lit::Str(text)) => parse_size::parse_size(text.value()).ok(),
        Some(Lit::Int(number)) if matches!(number.suffix(), "" | "usize") => {
            number.base10_parse().ok()
        }
        Some(_) => None,
        None => return constant(setting, arguments),
    };
    let expected = "expected a size such as `\"64MiB\"` or `\"500 kB\"`, or a number of bytes";
    positive(setting, bytes.ok_or_else(|| setting.error(expected))?)
}

fn positive(setting: &Setting, number: u64) -> Result<TokenStream> {
    if number == 0 {
        return Err(
            setting.error("nothing fits in 0: for no memory copy, write `tier = \"redis\"`")
        );
    }
    let mut literal = Literal::u64_unsuffixed(number);
    literal.set_span(syn::spanned::Spanned::span(&setting.value));
    Ok(literal.into_token_stream())
}

/// A string that is not blank.
pub fn text(setting: &Setting) -> Result<String> {
    let name = &setting.name;
    match setting.literal() {
        Some(Lit::Str(text)) if text.value().trim().is_empty() => Err(setting.error(format!(
            "`{name}` cannot be empty: give it a name such as `\"user\"`"
        ))),
        Some(Lit::Str(text)) => Ok(text.value()),
        _ => Err(setting.error(format!("`{name}` takes a string such as `\"user\"`"))),
    }
}

pub fn version(setting: &Setting) -> Result<String> {
    match setting.literal() {
        Some(Lit::Str(text)) => Ok(text.value()),
        Some(Lit::Int(number)) => Ok(number.base10_digits().to_owned()),
        _ => Err(setting.error("`version` takes a string or an integer, such as `2`")),
    }
}

pub fn flag(setting: &Setting) -> Result<bool> {
    match setting.literal() {
        Some(Lit::Bool(flag)) => Ok(flag.value),
        _ => Err(setting.error("expected `true` or `false`")),
    }
}

/// One of a few strings.
pub fn choice<T: Copy>(setting: &Setting, choices: &[(&str, T)]) -> Result<T> {
    let typed = text(setting).unwrap_or_default();
    let chosen = choices.iter().find(|(name, _)| *name == typed);
    chosen.map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<_> = choices
            .iter()
            .map(|(name, _)| format!("`\"{name}\"`"))
            .collect();
        setting.error(format!("`{}` is one of {}", setting.name, names.join(", ")))
    })
}

pub fn path(setting: &Setting) -> Result<TokenStream> {
    match peel(&setting.value) {
        Expr::Path(path) => Ok(path.to_token_stream()),
        _ => Err(setting.error("expected a path without quotes, such as `my_facade::cache`")),
    }
}

/// An expression that goes in a `static`.
pub fn constant(setting: &Setting, arguments: &[Argument]) -> Result<TokenStream> {
    let name = &setting.name;
    if setting.is_closure() {
        return Err(setting.error(format!(
            "`{name}` takes a literal or a constant, not a closure"
        )));
    }
    if let Some(span) = find_ident(&setting.value, |ident| ident == "Self") {
        let message = format!("`{name}` is one constant for every `Self`: write the type's name");
        return Err(Error::new(span, message));
    }
    if let Some(argument) = used_argument(&setting.value, arguments) {
        let message = format!(
            "`{name}` is fixed at compile time, so it cannot use `{argument}`: write a literal or a constant"
        );
        return Err(Error::new(argument.span(), message));
    }
    Ok(setting.value.to_token_stream())
}

/// A closure or a function that becomes a `fn` pointer.
pub fn callback(setting: &Setting, arguments: &[Argument]) -> Result<Expr> {
    let name = &setting.name;
    let subject = if name == "stale_when" {
        "error"
    } else {
        "value"
    };
    if setting.literal().is_some() {
        return Err(setting.error(format!("`{name}` takes a closure: `|{subject}| …`")));
    }
    if let Some(argument) = used_argument(&setting.value, arguments) {
        let message = format!(
            "`{name}` sees only the {subject}, so it cannot use `{argument}`: put what it needs in the {subject}"
        );
        return Err(Error::new(argument.span(), message));
    }
    Ok(setting.value.clone())
}

/// The first use of `self` or of an argument. A name that the expression binds anywhere, or uses
/// inside a macro, is left for rustc to judge.
fn used_argument(expression: &Expr, arguments: &[Argument]) -> Option<Ident> {
    #[derive(Default)]
    struct Variables {
        bound: Vec<Ident>,
        used: Vec<Ident>,
    }

    impl Visit<'_> for Variables {
        fn visit_pat_ident(&mut self, binding: &PatIdent) {
            self.bound.push(binding.ident.clone());
            visit::visit_pat_ident(self, binding);
        }

        fn visit_expr_path(&mut self, path: &ExprPath) {
            self.used.extend(path.path.get_ident().cloned());
        }
    }

    let mut variables = Variables::default();
    variables.visit_expr(expression);
    variables.used.into_iter().find(|used| {
        let is_argument =
            used == "self" || arguments.iter().any(|argument| argument.ident == *used);
        is_argument && !variables.bound.contains(used)
    })
}
