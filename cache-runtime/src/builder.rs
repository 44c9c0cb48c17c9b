//! From settings to a running cache.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use crate::clock::{LONGEST, RESOLUTION};
use crate::instance::Settings;
use crate::remote::{Credentials, Servers, Topology};
use crate::{Cache, Codec, Config, Error};

/// The longest string that Redis takes, less room for the envelope.
const MAX_VALUE_BYTES: usize = 500 << 20;

/// Collects the settings of a [`Cache`]. A later call wins over an earlier one.
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    servers: Option<Servers>,
    credentials: Credentials,
    settings: Settings,
    /// From [`Builder::config`], kept for [`Builder::build`] to return.
    error: Option<Error>,
}

impl Cache {
    /// Starts on a new instance. With no Redis, it caches in this process.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

fn owned(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    urls.into_iter()
        .map(|url| url.as_ref().to_owned())
        .collect()
}

impl Builder {
    /// One Redis: `redis://[[user]:password@]host[:port][/database]`, `rediss://…` for TLS (the
    /// `tls` feature), or `unix:///path`.
    pub fn redis(mut self, url: impl AsRef<str>) -> Self {
        self.servers = Some(Servers::Standalone(url.as_ref().to_owned()));
        self
    }

    /// A Redis Cluster, by some of its nodes. The first URL's login is used for all of them.
    /// Needs the `cluster` feature.
    pub fn redis_cluster(mut self, urls: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.servers = Some(Servers::Cluster(owned(urls)));
        self
    }

    /// The primary that these Sentinels watch under `primary_name`. The first URL's login and
    /// database are the primary's. Needs the `sentinel` feature.
    pub fn redis_sentinel(
        mut self,
        urls: impl IntoIterator<Item = impl AsRef<str>>,
        primary_name: impl AsRef<str>,
    ) -> Self {
        self.servers = Some(Servers::Sentinel {
            urls: owned(urls),
            primary: primary_name.as_ref().to_owned(),
        });
        self
    }

    /// The login of Sentinels that have one of their own, other than the primary's.
    pub fn sentinel_login(mut self, user: Option<&str>, password: impl AsRef<str>) -> Self {
        self.credentials.sentinel_user = user.map(str::to_owned);
        self.credentials.sentinel_password = Some(password.as_ref().to_owned());
        self
    }

    /// The PEM certificates to trust in place of the system's.
    pub fn tls_ca(mut self, pem: impl AsRef<[u8]>) -> Self {
        self.credentials.tls_ca = Some(pem.as_ref().to_vec());
        self
    }

    /// A client certificate and its private key, both PEM.
    pub fn tls_identity(mut self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        self.credentials.tls_identity =
            Some((certificate.as_ref().to_vec(), key.as_ref().to_vec()));
        self
    }

    /// What every key and channel starts with. Caches with different prefixes share nothing.
    /// The default is `cache`.
    pub fn prefix(mut self, text: impl Into<String>) -> Self {
        self.settings.prefix = text.into();
        self
    }

    /// The longest that one call waits for Redis, over all its round trips. The default is 250 ms.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout.min(LONGEST);
        self
    }

    /// The longest that memory is served without proof that other instances' invalidations arrive.
    /// The default is 1 s.
    pub fn max_staleness(mut self, bound: Duration) -> Self {
        self.settings.max_staleness = bound.min(LONGEST);
        self
    }

    /// The largest encoded value that is written to Redis or read from it. The default is 8 MiB.
    pub fn max_value_bytes(mut self, bytes: usize) -> Self {
        self.settings.format.max_bytes = bytes;
        self
    }

    /// How values are written. The default is JSON.
    pub fn codec(mut self, codec: Codec) -> Self {
        self.settings.format.codec = codec;
        self
    }

    /// Compresses values that encode to more than this, with LZ4. Needs the `compression` feature.
    pub fn compress_above(mut self, bytes: usize) -> Self {
        self.settings.format.compress_above = Some(bytes);
        self
    }

    /// Takes every setting that `config` has.
    pub fn config(self, config: Config) -> Self {
        let unchanged = self.clone();
        self.apply(config).unwrap_or_else(|error| Self {
            error: Some(error),
            ..unchanged
        })
    }

    fn apply(mut self, config: Config) -> Result<Self, Error> {
        self.servers = servers(&config)?.or(self.servers);
        if let Some(password) = config.sentinel_password {
            self = self.sentinel_login(config.sentinel_user.as_deref(), password);
        } else if config.sentinel_user.is_some() {
            return Err(Error::config("sentinel_user needs sentinel_password"));
        }
        if let Some(file) = config.tls_ca_file {
            self = self.tls_ca(read("tls_ca_file", &file)?);
        }
        self = match (config.tls_cert_file, config.tls_key_file) {
            (Some(cert), Some(key)) => {
                self.tls_identity(read("tls_cert_file", &cert)?, read("tls_key_file", &key)?)
            }
            (None, None) => self,
            _ => return Err(Error::config("tls_cert_file and tls_key_file go together")),
        };
        self = config.prefix.into_iter().fold(self, Self::prefix);
        self = config.timeout.into_iter().fold(self, Self::timeout);
        self = config
            .max_staleness
            .into_iter()
            .fold(self, Self::max_staleness);
        self = config
            .max_value_bytes
            .into_iter()
            .fold(self, Self::max_value_bytes);
        self = config.codec.into_iter().fold(self, Self::codec);
        self = config
            .compress_above
            .into_iter()
            .fold(self, Self::compress_above);
        self.settings.overrides.extend(config.namespaces);
        Ok(self)
    }

    /// Returns at once and needs no runtime. The cache connects in the background, and goes on
    /// trying for as long as it lives.
    ///
    /// # Errors
    ///
    /// Only for a bad setting, which the error names. A Redis that is down is not one.
    pub fn build(self) -> Result<Cache, Error> {
        self.error.map_or(Ok(()), Err)?;
        validate(&self.settings)?;
        let parse = |servers| Topology::parse(servers, &self.credentials, self.settings.timeout);
        let topology = self.servers.as_ref().map(parse).transpose()?;
        Ok(Cache::start(self.settings, topology))
    }
}

fn servers(config: &Config) -> Result<Option<Servers>, Error> {
    let url = config
        .redis_url
        .clone()
        .filter(|url| !url.trim().is_empty());
    match (url, &config.redis_cluster[..], &config.redis_sentinel[..]) {
        (url, [], []) => Ok(url.map(Servers::Standalone)),
        (None, urls, []) => Ok(Some(Servers::Cluster(urls.to_vec()))),
        (None, [], urls) => match config.sentinel_primary.clone() {
            Some(primary) => Ok(Some(Servers::Sentinel {
                urls: urls.to_vec(),
                primary,
            })),
            None => Err(Error::config(
                "redis_sentinel needs sentinel_primary, the name that the Sentinels know",
            )),
        },
        _ => Err(Error::config(
            "only one of redis_url, redis_cluster and redis_sentinel can be set",
        )),
    }
}

fn read(setting: &str, file: &Path) -> Result<Vec<u8>, Error> {
    std::fs::read(file).map_err(|error| {
        Error::config(format!(
            "{setting}: cannot read {}: {error}",
            file.display()
        ))
    })
}

fn validate(settings: &Settings) -> Result<(), Error> {
    let ensure =
        |holds: bool, otherwise: &'static str| holds.then_some(()).ok_or(Error::config(otherwise));
    ensure(!settings.prefix.trim().is_empty(), "the prefix is empty")?;
    ensure(
        !settings.timeout.is_zero(),
        "the timeout is zero, so Redis could never answer",
    )?;
    ensure(
        settings.max_staleness >= 2 * RESOLUTION,
        "max_staleness must be at least 20ms; for no staleness at all use tier = \"redis\"",
    )?;
    ensure(
        (1..=MAX_VALUE_BYTES).contains(&settings.format.max_bytes),
        "max_value_bytes must be between 1 and 500 MiB",
    )?;
    if settings.format.compress_above.is_some() && cfg!(not(feature = "compression")) {
        return Err(Error::missing_feature("compress_above", "compression"));
    }
    match settings
        .overrides
        .iter()
        .find(|(_, overrides)| overrides.ttl == Some(Duration::ZERO))
    {
        Some((namespace, _)) => Err(Error::config(format!(
            "the ttl of namespace {namespace:?} is zero; to stop caching it, set enabled = false"
        ))),
        None => Ok(()),
    }
}

/// Leaves out URLs and credentials.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("prefix", &self.settings.prefix)
            .field("redis", &self.servers.is_some())
            .finish_non_exhaustive()
    }
}
