//! What the options of `#[cached]` say, once they are known to make sense together.

use proc_macro2::{Span, TokenStream};
use syn::{Expr, Result};

use super::identity::{self, Identity};
use super::settings::{self, Tier};
use crate::function::{Argument, Function};
use crate::key;
use crate::namespace::Namespace;
use crate::options::{Grammar, Options, Setting, import_runtime, values};
use crate::syntax::variable;

const CACHED: Grammar = Grammar {
    name: "#[cached]",
    examples: &[
        "ns = \"user\"",
        "ttl = \"30s\"",
        "jitter = \"5s\"",
        "negative_ttl = \"10s\"",
        "skip(db)",
        "key = id",
        "depends_on(ns = \"user\", key = id)",
        "tier = \"local\"",
        "capacity = 10_000",
        "max_bytes = \"64MiB\"",
        "batch = ids",
        "name = \"user\"",
        "version = 2",
        "stale_while_loading = \"10s\"",
        "stale_if_error = \"5m\"",
        "stale_when = |error| …",
        "store_if = |value| …",
        "verify = false",
        "max_wait = \"5s\"",
        "cache = self.cache",
        "crate = my_facade::cache",
    ],
    hints: &[
        ("namespace", "write `ns`"),
        ("time", "write `ttl = \"30s\"`"),
        ("size", "write `capacity`"),
        ("max_size", "write `capacity`"),
        ("tags", "write `depends_on(ns = …, key = …)`"),
        ("keys", "for one entry per id, write `batch = ids`"),
        (
            "result",
            "a `Result` is recognised by its type, and an `Err` is never stored",
        ),
        (
            "option",
            "an `Option` is recognised by its type, and `None` lives for `negative_ttl`",
        ),
        (
            "skip_all",
            "name each argument in `skip(…)`, so that a new one is not left out unasked",
        ),
        ("on", "it belongs to `#[invalidates]`"),
        ("again_after", "it belongs to `#[invalidates]`"),
    ],
};

const DEPENDS_ON: Grammar = Grammar {
    name: "depends_on",
    examples: &["ns = \"user\"", "key = id"],
    hints: &[
        ("namespace", "write `ns`"),
        ("keys", "repeat `depends_on(…)` for each key"),
    ],
};

/// A namespace, and the key within it if one is given.
pub struct Path {
    pub namespace: Namespace,
    pub key: Option<Expr>,
}

pub struct Cached {
    pub import: TokenStream,
    pub path: Path,
    pub depends_on: Vec<Path>,
    pub identity: Identity,
    pub batch: Option<Argument>,
    pub name: Option<String>,
    pub version: String,
    pub cache: TokenStream,
    pub own_cache: bool,
    /// A constant expression for the options that are plain data.
    pub settings: TokenStream,
    /// The name of the marker type that says which traits the value needs.
    pub storage: &'static str,
    pub ttl_of: Option<Expr>,
    pub store_if: Option<Expr>,
    pub stale_when: Option<Expr>,
    /// The option that makes sense only if the function returns a `Result`.
    pub needs_result: Option<Span>,
}

impl Cached {
    pub fn parse(tokens: TokenStream, function: &Function) -> Result<Self> {
        let options = Options::parse(&CACHED, tokens)?;
        let arguments = function.arguments();
        let callback = |setting: &Setting| values::callback(setting, &arguments);
        let path = Path::from_options(&options, &arguments, Span::call_site())?;
        let depends_on = options.lists("depends_on").map(|list| {
            let options = Options::parse(&DEPENDS_ON, list.items.clone())?;
            Path::from_options(&options, &arguments, list.name.span())
        });
        let identity = Identity::new(function, &arguments, options.lists("skip").next())?;
        let tier = Tier::from_options(&options)?;
        let stale_if_error = options.get("stale_if_error");
        if stale_if_error.is_none() {
            let message = "`stale_when` picks the errors for `stale_if_error`: add that, with how long an old value may serve";
            options.forbid("stale_when", message)?;
        }
        Ok(Self {
            import: import_runtime(options.get("crate"))?,
            path,
            depends_on: depends_on.collect::<Result<_>>()?,
            batch: options.read("batch", |setting| batch(setting, &arguments, &identity))?,
            identity,
            name: options.read("name", values::text)?,
            version: options
                .read("version", values::version)?
                .unwrap_or_default(),
            cache: options.cache(),
            own_cache: options.get("cache").is_some(),
            settings: settings::constant(&options, tier, &arguments)?,
            storage: storage(&options, tier)?,
            ttl_of: options
                .get("ttl")
                .filter(|ttl| ttl.is_closure())
                .map(callback)
                .transpose()?,
            store_if: options.read("store_if", callback)?,
            stale_when: options.read("stale_when", callback)?,
            needs_result: stale_if_error.map(|setting| setting.name.span()),
        })
    }
}

impl Path {
    fn from_options(options: &Options, arguments: &[Argument], owner: Span) -> Result<Self> {
        let key = options.read("key", |key| {
            if key.is_closure() {
                return Err(key.error("a reader's key is needed before there is a value: write an expression over the arguments"));
            }
            key::refuse_quoted_arguments(&key.value, arguments)?;
Ok(key.value.clone())
        })?;
        Ok(Self {
            namespace: Namespace::from_options(options, arguments, owner)?,
            key,
        })
    }

    pub fn usage(&self) -> TokenStream {
        self.namespace
            .usage(self.key.as_ref().map(key::names).as_deref())
    }
}

fn storage(options: &Options, tier: Tier) -> Result<&'static str> {
    let verify = options.read("verify", values::flag)?;
    if tier == Tier::Local && verify == Some(true) {
        options.forbid(
            "verify",
            "`tier = \"local\"` encodes nothing, so there is nothing to verify: remove `verify`",
        )?;
    }
    Ok(match (tier, verify) {
        (Tier::Local, _) => "Unencoded",
        (_, Some(false)) => "Unverified",
        _ => "Verified",
    })
}

fn batch(setting: &Setting, arguments: &[Argument], identity: &Identity) -> Result<Argument> {
    let ident = variable(&setting.value).ok_or_else(|| {
        setting.error("`batch` takes the name of the argument that holds the ids")
    })?;
    let ids = identity::find(ident, arguments)?;
    if !identity
        .arguments
        .iter()
        .any(|argument| argument.ident == *ident)
    {
        return Err(setting.error(format!(
            "the ids tell a batch's entries apart: take `{ident}` out of `skip`"
        )));
    }
    if ids.ty.is_none() {
        return Err(setting.error(format!(
            "`{ident}` is part of a pattern: make it a parameter of its own, a slice or a `Vec`"
        )));
    }
    Ok(ids.clone())
}
