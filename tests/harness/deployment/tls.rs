use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::{Port, Relay, Scratch, Server};

/// A private CA and a certificate that it signed, for server and client alike, in PEM.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Credentials {
    fn generate() -> Result<Self, rcgen::Error> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority
            .distinguished_name
            .push(DnType::CommonName, "test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let certificate =
            CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;
        Ok(Self {
            authority: authority.pem(),
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        })
    }
}

/// The TLS side of a server, which keeps its plain port for the harness's own commands.
#[derive(Debug)]
pub struct Tls {
    credentials: Credentials,
    port: Port,
    folder: Scratch,
}

impl Tls {
    pub fn create() -> Self {
        let credentials = Credentials::generate().expect("certificates are generated");
        Self {
            credentials,
            port: Port::reserve(),
            folder: Scratch::create(),
        }
    }

    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn start_server(&self) -> Server {
        let file = |name: &str, pem: &str| {
            let path = self.folder.path().join(name);
            std::fs::write(&path, pem).expect("the file is written");
            path.display().to_string()
        };
        Server::builder()
            .args([
                "--tls-port",
                &self.port().to_string(),
                "--tls-auth-clients",
                "yes",
            ])
            .args([
                "--tls-ca-cert-file",
                &file("ca.pem", &self.credentials.authority),
            ])
            .args([
                "--tls-cert-file",
                &file("cert.pem", &self.credentials.certificate),
            ])
            .args(["--tls-key-file", &file("key.pem", &self.credentials.key)])
            .start()
    }

    pub fn relay(&self, plain_ports: impl IntoIterator<Item = u16>) -> Relay {
        let acceptor = self.acceptor().expect("the certificate is usable");
        Relay::with_front(plain_ports, move |client| {
            let handshake = acceptor.accept(client);
            async { handshake.await.ok() }
        })
    }

    fn acceptor(&self) -> Result<TlsAcceptor, Box<dyn std::error::Error>> {
        let certificate = CertificateDer::from_pem_slice(self.credentials.certificate.as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(self.credentials.key.as_bytes())?;
        // No provider is installed for the process: the cache must manage without one.
        let config =
            ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(vec![certificate], key)?;
        Ok(Arc::new(config).into())
    }
}
