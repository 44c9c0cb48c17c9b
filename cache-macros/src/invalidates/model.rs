//! What the options of one `#[invalidates]` say.

use proc_macro2::{Span, TokenStream};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Error, Expr, Pat, Result};

use crate::function::Argument;
use crate::namespace::Namespace;
use crate::options::values::{self, Time};
use crate::options::{Grammar, Options, Setting};
use crate::syntax::peel;

const INVALIDATES: Grammar = Grammar {
    name: "#[invalidates]",
    examples: &[
        "ns = \"user\"",
        "key = id",
        "keys = ids",
        "on = \"ok\"",
        "again_after = \"2s\"",
        "cache = self.cache",
        "crate = my_facade::cache",
    ],
    hints: &[
        ("namespace", "write `ns`"),
        ("all", "without `key` it drops the whole namespace"),
        ("batch", "write `keys = ids`"),
        ("skip", "it uses only the arguments that `key` names"),
        ("ttl", "it belongs to `#[cached]`"),
    ],
};

pub struct Invalidates {
    pub options: Options,
    pub namespace: Namespace,
    pub key: Option<Key>,
    /// Where `on = "ok"` stands.
    pub only_on_ok: Option<Span>,
    pub again_after: Option<Time>,
}

/// `key` or `keys`.
pub struct Key {
    pub is_collection: bool,
    /// The closure's parameter, if the key is taken from the result.
    pub result: Option<Pat>,
    pub expression: Expr,
}

impl Invalidates {
    /// `owner` is where to complain about what is missing.
    pub fn parse(tokens: TokenStream, arguments: &[Argument], owner: Span) -> Result<Self> {
        let options = Options::parse(&INVALIDATES, tokens)?;
        if options.get("key").is_some() {
            options.forbid(
                "keys",
                "give `key` or `keys`; for both, stack a second `#[invalidates]`",
            )?;
        }
        let on = options.read("on", |on| {
            let only_on_ok = values::choice(on, &[("always", false), ("ok", true)])?;
            Ok(only_on_ok.then(|| on.value.span()))
        })?;
        Ok(Self {
            namespace: Namespace::from_options(&options, arguments, owner)?,
            key: options
                .get("key")
                .or(options.get("keys"))
                .map(|setting| Key::parse(setting, arguments))
                .transpose()?,
            only_on_ok: on.flatten(),
            again_after: options.read("again_after", |setting| values::time(setting, arguments))?,
            options,
        })
    }
}

impl Key {
    fn parse(setting: &Setting, arguments: &[Argument]) -> Result<Self> {
        let (result, expression) = match peel(&setting.value) {
            Expr::Closure(closure) if closure.inputs.len() == 1 && closure.asyncness.is_none() => {
                (closure.inputs.first().cloned(), &*closure.body)
            }
            Expr::Closure(_) => {
                let message = "this closure takes one parameter, the successful value, and can use the arguments by name: `|created| (user_id, created.id)`";
                return Err(setting.error(message));
            }
            expression => (None, expression),
        };
        crate::key::refuse_quoted_arguments(expression, arguments)?;
        if let Some(span) = early_exit(expression) {
            let message = "a key cannot return from the function: give it an `Option`, as with `.ok()`, and `None` drops every key";
            return Err(Error::new(span, message));
        }
        Ok(Self {
            is_collection: setting.name == "keys",
            result,
            expression: expression.clone(),
        })
    }
}

/// A key is evaluated in place, where `?` and `return` would skip the write or replace its result.
fn early_exit(expression: &Expr) -> Option<Span> {
    struct Exits(Option<Span>);

    impl Visit<'_> for Exits {
        fn visit_expr(&mut self, expression: &Expr) {
            match expression {
                Expr::Try(exit) => self.0 = Some(exit.question_token.span),
                Expr::Return(exit) => self.0 = Some(exit.return_token.span),
                Expr::Closure(_) | Expr::Async(_) => {}
                _ => visit::visit_expr(self, expression),
            }
        }
    }

    let mut exits = Exits(None);
    exits.visit_expr(expression);
    exits.0
}
