//! The options of `#[cached]` that are plain data, as one constant expression.

use std::time::Duration;

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident};
use syn::Result;
use syn::spanned::Spanned;

use crate::function::Argument;
use crate::options::values::{self, Time};
use crate::options::{Options, Setting};
use crate::syntax::{generate, generate_at};

const ZERO_TTL: &str =
    "`ttl` is zero, so nothing would be cached: give it a lifetime such as `\"30s\"`";
const LONG_JITTER: &str =
    "`jitter` is subtracted from `ttl`, so it must be shorter: lower it, or raise `ttl`";
const LONG_JITTER_FOR_DEFAULT: &str = "`jitter` is subtracted from `ttl`, which is one minute by default: lower it, or add a longer `ttl`";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tier {
    Both,
    Redis,
    Local,
}

impl Tier {
    pub fn from_options(options: &Options) -> Result<Self> {
        let choices = [
            ("both", Self::Both),
            ("redis", Self::Redis),
            ("local", Self::Local),
        ];
        let tier = options
            .read("tier", |tier| values::choice(tier, &choices))?
            .unwrap_or(Self::Both);
        match tier {
            Self::Both => {}
            Self::Redis => {
                let message = "`tier = \"redis\"` keeps nothing in memory: remove this limit";
                options.forbid("capacity", message)?;
                options.forbid("max_bytes", message)?;
            }
            Self::Local => options.forbid(
                "max_bytes",
                "`tier = \"local\"` encodes nothing, so it cannot count bytes: limit it with `capacity`",
            )?,
        }
        Ok(tier)
    }
}

pub fn constant(options: &Options, tier: Tier, arguments: &[Argument]) -> Result<TokenStream> {
    let time = |setting: &Setting| values::time(setting, arguments);
    let mut fields = Vec::new();
    let mut set = |name: &str, value: Option<TokenStream>| {
        let name = format_ident!("{name}");
        fields.extend(value.map(|value| generate!(#name: #value)));
    };

    let fixed_ttl = options.get("ttl").filter(|ttl| !ttl.is_closure());
    let (ttl, jitter) = (
        fixed_ttl.map(time).transpose()?,
        options.read("jitter", time)?,
    );
    let assertions = check_lifetime(options, ttl.as_ref(), jitter.as_ref())?;
    set("ttl", ttl.map(ToTokens::into_token_stream));
    set(
        "jitter",
        jitter.map(|jitter| generate!(::core::option::Option::Some(#jitter))),
    );
    for name in [
        "negative_ttl",
        "stale_while_loading",
        "stale_if_error",
        "max_wait",
    ] {
        set(
            name,
            options.read(name, time)?.map(ToTokens::into_token_stream),
        );
    }
    set(
        "capacity",
        options.read("capacity", |setting| values::count(setting, arguments))?,
    );
    set(
        "max_bytes",
        options.read("max_bytes", |setting| values::size(setting, arguments))?,
    );
    let variant = format_ident!("{tier:?}");
    set(
        "tier",
        (tier != Tier::Both).then(|| generate!(__cache::Tier::#variant)),
    );

    let settings = generate!(__cache::Options { #(#fields,)* ..__cache::Options::DEFAULT });
    Ok(if assertions.is_empty() {
        settings
    } else {
        generate!({ let options = #settings; #assertions options })
    })
}

/// Fails if literals contradict each other, and gives assertions for what only rustc can evaluate.
fn check_lifetime(
    options: &Options,
    ttl: Option<&Time>,
    jitter: Option<&Time>,
) -> Result<TokenStream> {
    let mut assertions = TokenStream::new();
    let mut assert = |setting: &Setting, condition: TokenStream, message: &str| {
        assertions
            .extend(generate_at!(setting.value.span() => ::core::assert!(#condition, #message);));
    };
    let ttl_setting = options.get("ttl");
    match ttl_setting.zip(ttl) {
        Some((setting, Time::Known(Duration::ZERO))) => return Err(setting.error(ZERO_TTL)),
        Some((setting, Time::Constant(_))) => {
            assert(setting, generate!(!options.ttl.is_zero()), ZERO_TTL);
        }
        _ => {}
    }
    if let Some((setting, jitter)) = options.get("jitter").zip(jitter) {
        let fits = generate!(options.jitter_fits());
        match (ttl, jitter) {
            (Some(Time::Known(ttl)), Time::Known(jitter)) if jitter >= ttl => {
                return Err(setting.error(LONG_JITTER));
            }
            (Some(Time::Known(_)), Time::Known(_)) => {}
            (Some(_), _) => assert(setting, fits, LONG_JITTER),
            (None, _) if ttl_setting.is_none() => assert(setting, fits, LONG_JITTER_FOR_DEFAULT),
            // A closure gives the lifetime, so only run time can tell.
            (None, _) => {}
        }
    }
    Ok(assertions)
}
