use cache_runtime::{Builder, Cache};
use serde::{Deserialize, Serialize};

use super::tls::Credentials;
use super::{Topology, sentinel};

/// How to reach a deployment, in a form that can be handed to another process.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Endpoint {
    pub(super) topology: Topology,
    pub(super) urls: Vec<String>,
    pub(super) credentials: Option<Credentials>,
}

impl Endpoint {
    /// The URLs of the server, of the Sentinels, or of the Cluster's nodes.
    pub fn urls(&self) -> &[String] {
        &self.urls
    }

    /// A cache builder that points here.
    pub fn builder(&self) -> Builder {
        let builder = match self.topology {
            Topology::Standalone | Topology::Tls => Cache::builder().redis(self.urls[0].as_str()),
            Topology::Sentinel => {
                Cache::builder().redis_sentinel(self.urls.clone(), sentinel::NAME)
            }
            Topology::Cluster => Cache::builder().redis_cluster(self.urls.clone()),
        };
        match self.credentials.clone() {
            Some(Credentials {
                authority,
                certificate,
                key,
            }) => builder
                .tls_ca(authority.into_bytes())
                .tls_identity(certificate.into_bytes(), key.into_bytes()),
            None => builder,
        }
    }
}
