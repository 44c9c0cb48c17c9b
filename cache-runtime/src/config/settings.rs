//! The settings by name: the one list from which files and the environment are both read.

use serde_json::Value;

use super::value::{codec, duration, exact_text, flag, quoted, size, text, urls};
use super::{Config, NamespaceConfig};

pub(super) struct Setting<T> {
    pub name: &'static str,
    pub assign: fn(&mut T, &Value) -> Result<(), String>,
}

macro_rules! settings {
    ($($field:ident: $read:expr,)*) => {
        &[$(Setting {
            name: stringify!($field),
            assign: |target, value| $read(value).map(|read| target.$field = read),
        },)*]
    };
}

pub(super) const OF_CACHE: &[Setting<Config>] = settings! {
    redis_url: text,
    redis_cluster: urls,
    redis_sentinel: urls,
    sentinel_primary: text,
    sentinel_user: text,
    sentinel_password: exact_text,
    tls_ca_file: path,
    tls_cert_file: path,
    tls_key_file: path,
    prefix: text,
    timeout: duration,
    max_staleness: duration,
    max_value_bytes: size,
    codec: codec,
    compress_above: size,
};

pub(super) const OF_NAMESPACE: &[Setting<NamespaceConfig>] = settings! {
    ttl: duration,
    jitter: duration,
    negative_ttl: duration,
    again_after: duration,
    enabled: flag,
};

fn path(value: &Value) -> Result<Option<std::path::PathBuf>, String> {
    Ok(text(value)?.map(Into::into))
}

pub(super) fn names<T>(settings: &[Setting<T>]) -> impl Iterator<Item = &'static str> + Clone {
    settings.iter().map(|setting| setting.name)
}

/// The error for a name that is none of `known`: with the one that was meant, or else with all.
pub(super) fn unknown(name: &str, known: impl Iterator<Item = impl AsRef<str>>) -> String {
    let known: Vec<String> = known.map(|name| name.as_ref().to_owned()).collect();
    let distance = |known: &str| strsim::osa_distance(&name.to_lowercase(), &known.to_lowercase());
    let nearest = known.iter().min_by_key(|known| distance(known));
    let remedy = match nearest.filter(|nearest| distance(nearest) <= 2) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("expected one of {}", known.join(", ")),
    };
    format!("unknown setting {}: {remedy}", quoted(name))
}
