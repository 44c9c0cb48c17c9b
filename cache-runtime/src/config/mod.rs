//! Settings that come from a file or the environment.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::Codec;

/// The settings of [`Builder`](crate::Builder) as data. What is left out keeps its value.
#[derive(Clone, Default)]
#[allow(missing_docs)]
pub struct Config {
    pub redis_url: Option<String>,
    pub redis_cluster: Vec<String>,
    pub redis_sentinel: Vec<String>,
    pub sentinel_primary: Option<String>,
    pub sentinel_user: Option<String>,
    pub sentinel_password: Option<String>,
    pub tls_ca_file: Option<PathBuf>,
    pub tls_cert_file: Option<PathBuf>,
    pub tls_key_file: Option<PathBuf>,
    pub prefix: Option<String>,
    pub timeout: Option<Duration>,
    pub max_staleness: Option<Duration>,
    pub max_value_bytes: Option<usize>,
    pub codec: Option<Codec>,
    pub compress_above: Option<usize>,
    pub namespaces: BTreeMap<String, NamespaceConfig>,
}

/// Settings for one namespace, which win over its attributes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct NamespaceConfig {
    pub ttl: Option<Duration>,
    pub jitter: Option<Duration>,
    pub negative_ttl: Option<Duration>,
    pub again_after: Option<Duration>,
    pub enabled: Option<bool>,
}
