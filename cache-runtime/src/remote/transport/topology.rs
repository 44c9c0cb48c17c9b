//! The user's description of Redis, checked, and how to open a connection to one of its nodes.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo,
    ProtocolVersion,
};

use super::errors;
use crate::remote::{Credentials, Servers};
use crate::{Error, background};

/// A host and port that a Sentinel or a Cluster named, or `None` for the server in the URL.
pub(super) type Address = Option<(Box<str>, u16)>;

pub(super) enum Kind {
    Standalone,
    #[cfg(feature = "cluster")]
    Cluster,
    #[cfg(feature = "sentinel")]
    Sentinel(super::sentinel::Group),
}

pub(crate) struct Topology {
    pub(super) kind: Kind,
    /// Never empty. The first lends its login, database and TLS settings to every node.
    pub(super) seeds: Vec<ConnectionInfo>,
    timeout: Duration,
}

impl Topology {
    pub(crate) fn parse(
        servers: &Servers,
        credentials: &Credentials,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let (kind, urls) = match servers {
            Servers::Standalone(url) => (Kind::Standalone, std::slice::from_ref(url)),
            #[cfg(feature = "cluster")]
            Servers::Cluster(urls) => (Kind::Cluster, &urls[..]),
            #[cfg(feature = "sentinel")]
            Servers::Sentinel { urls, primary } => (
                Kind::Sentinel(super::sentinel::Group::new(primary, credentials)?),
                &urls[..],
            ),
            #[cfg(not(feature = "cluster"))]
            Servers::Cluster(_) => return Err(Error::missing_feature("Redis Cluster", "cluster")),
            #[cfg(not(feature = "sentinel"))]
            Servers::Sentinel { .. } => {
                return Err(Error::missing_feature("Redis Sentinel", "sentinel"));
            }
        };
        let seeds = urls
            .iter()
            .map(|url| parse_url(url.trim(), credentials))
            .collect::<Result<Vec<_>, _>>()?;
        if seeds.is_empty() {
            return Err(Error::config("the list of Redis URLs is empty"));
        }
        Ok(Self {
            kind,
            seeds,
            timeout,
        })
    }

    pub(crate) fn database(&self) -> i64 {
        self.seeds[0].redis_settings().db()
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout
    }

    /// How long a connection may stay silent before it is given up. Callers wait less; a busy
    /// moment should cost one of them its timeout, not everybody the link.
    pub(crate) fn patience(&self) -> Duration {
        self.timeout.max(Duration::from_secs(1))
    }

    pub(super) fn node(&self, address: &Address) -> ConnectionInfo {
        let seed = self.seeds[0].clone();
        let Some((to_host, to_port)) = address else {
            return seed;
        };
        let mut addr = seed.addr().clone();
        match &mut addr {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                (*host, *port) = (to_host.to_string(), *to_port);
            }
            _ => addr = ConnectionAddr::Tcp(to_host.to_string(), *to_port),
        }
        seed.set_addr(addr)
    }

    /// The connection is driven by the runtime that this is called on.
    pub(super) async fn connect(
        &self,
        node: ConnectionInfo,
        config: AsyncConnectionConfig,
    ) -> Result<MultiplexedConnection, Error> {
        let config = config
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let address = node.addr().to_string();
        let connect = async {
            Client::open(node)?
                .get_multiplexed_async_connection_with_config(&config)
                .await
        };
        // A handshake takes several round trips.
        within(2 * self.patience(), "the connection", Box::pin(connect))
            .await
            .map_err(|error| error.at(&address))
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    doing: &str,
    request: impl Future<Output = redis::RedisResult<T>>,
) -> Result<T, Error> {
    let result = background::timeout(limit, request)
        .await
        .map_err(|_| Error::timeout())?;
    result.map_err(|error| errors::failure(&error, doing))
}

fn parse_url(url: &str, credentials: &Credentials) -> Result<ConnectionInfo, Error> {
    let is_tls = url.starts_with("rediss://") || url.starts_with("valkeys://");
    if is_tls && cfg!(not(feature = "tls")) {
        return Err(Error::missing_feature("a rediss:// URL", "tls"));
    }
    if !is_tls && (credentials.tls_ca.is_some() || credentials.tls_identity.is_some()) {
        return Err(Error::config(
            "TLS certificates are set, but the Redis URL does not start with rediss://",
        ));
    }
    let is_host_and_port = !url.contains('/')
        && url
            .rsplit_once(':')
            .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let url = if is_host_and_port {
        &format!("redis://{url}")
    } else {
        url
    };
    // The parser's error is left out because it can quote the password.
    let info = url.into_connection_info().map_err(|_| {
        Error::config(
            "a Redis URL is not valid: expected redis://[[user]:password@]host[:port][/database], \
             rediss://… or unix:///path, with special characters in the password percent-encoded",
        )
    })?;
    let settings = info
        .redis_settings()
        .clone()
        .set_protocol(ProtocolVersion::RESP2)
        .set_skip_set_lib_name();
    let info = info
        .set_redis_settings(settings)
        .set_tcp_settings(TcpSettings::default().set_nodelay(true));
    #[cfg(feature = "tls")]
    if is_tls {
        return with_certificates(info, credentials);
    }
    Ok(info)
}

#[cfg(feature = "tls")]
fn with_certificates(
    info: ConnectionInfo,
    credentials: &Credentials,
) -> Result<ConnectionInfo, Error> {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    // Without a provider rustls panics. One that the application has installed stays.
    let _installed = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let chains = credentials
        .tls_ca
        .iter()
        .chain(credentials.tls_identity.iter().map(|(chain, _)| chain));
    if chains
        .into_iter()
        .any(|pem| CertificateDer::from_pem_slice(pem).is_err())
    {
        return Err(Error::config("a TLS certificate is not in PEM format"));
    }
    let certificates = redis::TlsCertificates {
        root_cert: credentials.tls_ca.clone(),
        client_tls: (credentials.tls_identity.clone()).map(|(client_cert, client_key)| {
            redis::ClientTlsConfig {
                client_cert,
                client_key,
            }
        }),
    };
    let client = Client::build_with_tls(info, certificates).map_err(|_| {
        Error::config("a TLS certificate or private key cannot be read; both must be PEM")
    })?;
    Ok(client.get_connection_info().clone())
}
