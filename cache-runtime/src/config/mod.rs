//! Settings that come from a file or the environment.

mod env;
mod file;
mod settings;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::Codec;

/// The settings of [`Builder`](crate::Builder) as data, for
/// [`Builder::config`](crate::Builder::config). What is left out keeps its value.
///
/// It is read from any self-describing serde format, or by [`Config::from_env`]. Durations need a
/// unit (`"30s"`, `"1h 30m"`), sizes may have one (`"8 MiB"`), a blank value is an absent one, and
/// an unknown field is an error. With no Redis URL the cache lives in the process.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use cache_runtime::{Cache, Config};
///
/// let config: Config = serde_json::from_str(
///     r#"{ "timeout": "100ms", "namespaces": { "user": { "ttl": "1h 30m" } } }"#,
/// )?;
/// let cache = Cache::builder().config(config).build()?;
/// # Ok(()) }
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Config {
    /// The URL of one Redis. Set at most one of this, `redis_cluster` and `redis_sentinel`.
    pub redis_url: Option<String>,
    /// The URLs of some nodes of a Redis Cluster.
    pub redis_cluster: Vec<String>,
    /// The URLs of the Sentinels. The first one's login and database are the primary's.
    pub redis_sentinel: Vec<String>,
    /// The name under which the Sentinels watch the primary.
    pub sentinel_primary: Option<String>,
    /// The user of Sentinels that have a login of their own.
    pub sentinel_user: Option<String>,
    /// The password of Sentinels that have a login of their own.
    pub sentinel_password: Option<String>,
    /// A PEM file of the certificates to trust in place of the system's.
    pub tls_ca_file: Option<PathBuf>,
    /// A PEM file of the client's certificate.
    pub tls_cert_file: Option<PathBuf>,
    /// A PEM file of that certificate's private key.
    pub tls_key_file: Option<PathBuf>,
    /// What every key and channel starts with.
    pub prefix: Option<String>,
    /// The longest that one call waits for Redis.
    pub timeout: Option<Duration>,
    /// The longest that memory is served without proof that invalidations arrive.
    pub max_staleness: Option<Duration>,
    /// The largest encoded value that is written to Redis or read from it.
    pub max_value_bytes: Option<usize>,
    /// How values are written: `"json"` or `"msgpack"`.
    pub codec: Option<Codec>,
    /// Values that encode to more bytes than this are compressed.
    pub compress_above: Option<usize>,
    /// Settings for single namespaces, by name.
    pub namespaces: BTreeMap<String, NamespaceConfig>,
}

/// Settings for one namespace, which win over its attributes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NamespaceConfig {
    /// The longest an entry lives. It also replaces a lifetime that is taken from the value.
    pub ttl: Option<Duration>,
    /// Up to this much is subtracted from each lifetime. At or above the TTL it is half of that.
    pub jitter: Option<Duration>,
    /// The lifetime of `None`. Zero turns it off.
    pub negative_ttl: Option<Duration>,
    /// When an invalidation is repeated. Zero turns it off.
    pub again_after: Option<Duration>,
    /// With `false`, cached functions run their bodies. Writes still invalidate.
    pub enabled: Option<bool>,
}

/// Hides URLs whole, since in a malformed one the password can be anywhere.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hide = |_: &String| "(hidden)";
        let hide_all = |urls: &[String]| urls.iter().map(hide).collect::<Vec<_>>();
        f.debug_struct("Config")
            .field("redis_url", &self.redis_url.as_ref().map(hide))
            .field("redis_cluster", &hide_all(&self.redis_cluster))
            .field("redis_sentinel", &hide_all(&self.redis_sentinel))
            .field("sentinel_primary", &self.sentinel_primary)
            .field("sentinel_user", &self.sentinel_user)
            .field(
                "sentinel_password",
                &self.sentinel_password.as_ref().map(hide),
            )
            .field("tls_ca_file", &self.tls_ca_file)
            .field("tls_cert_file", &self.tls_cert_file)
            .field("tls_key_file", &self.tls_key_file)
            .field("prefix", &self.prefix)
            .field("timeout", &self.timeout)
            .field("max_staleness", &self.max_staleness)
            .field("max_value_bytes", &self.max_value_bytes)
            .field("codec", &self.codec)
            .field("compress_above", &self.compress_above)
            .field("namespaces", &self.namespaces)
            .finish()
    }
}
