//! TLS, and the rule that a token crosses a network in plain text only on purpose.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, ServerTlsConfig};

use crate::Problem;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A peer that is cut off sends no error, so both ends ping, and give up after as long again.
pub(crate) const KEEP_ALIVE: Duration = Duration::from_secs(10);
const PLAINTEXT_HINT: &str = "use TLS, or give --plaintext if the network is one that you trust";

/// How a process protects its connections, in both directions.
#[derive(Clone, Debug, Default)]
pub struct Security {
    /// Its certificate and key, in PEM files. It serves with them, and shows them to servers.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The authority that signed its peers' certificates, in place of the system's.
    pub authority: Option<PathBuf>,
    /// Whether its clients must show a certificate from that authority.
    pub mutual: bool,
    /// Whether plain text is allowed beyond loopback.
    pub plaintext: bool,
}

impl Security {
    /// Where and how to connect to `url`.
    pub fn endpoint(&self, url: &str) -> Result<Endpoint, Problem> {
        let bad = |cause: &str| {
            Problem::invalid("url", format!("`{url}` {cause}"))
                .with_hint("give one such as https://regatta.example.com:7420")
        };
        let with_scheme =
            if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let endpoint = Endpoint::from_shared(with_scheme)
            .map_err(|_| bad("is not a URL"))?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(KEEP_ALIVE);
        match endpoint.uri().scheme_str() {
            Some("https") => {
                let mut tls = match &self.authority {
                    Some(path) => {
                        ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(path)?))
                    }
                    None => ClientTlsConfig::new().with_native_roots(),
                };
                if let Some(identity) = self.read_identity()? {
                    tls = tls.identity(identity);
                }
                endpoint.tls_config(tls).map_err(unusable_tls)
            }
            Some("http") if self.plaintext || is_loopback(&endpoint) => Ok(endpoint),
            Some("http") => Err(Problem::invalid(
                "url",
                format!("the token would travel to {url} in plain text"),
            )
            .with_hint(PLAINTEXT_HINT)),
            _ => Err(bad("is neither http nor https")),
        }
    }

    /// The TLS that a server on `address` is to use, if any.
    pub(crate) fn server_tls(&self, address: IpAddr) -> Result<Option<ServerTlsConfig>, Problem> {
        let tls = self.read_identity()?.map(|identity| ServerTlsConfig::new().identity(identity));
        match (tls, &self.authority) {
            (Some(tls), Some(authority)) if self.mutual => {
                Ok(Some(tls.client_ca_root(Certificate::from_pem(read(authority)?))))
            }
            _ if self.mutual => {
                Err(Problem::invalid("tls", "mutual TLS needs --tls-cert, --tls-key and --tls-ca"))
            }
            (None, _) if !self.plaintext && !address.is_loopback() => Err(Problem::invalid(
                "listen",
                format!(
                    "{address} is not loopback, so tokens would cross the network in plain text"
                ),
            )
            .with_hint(PLAINTEXT_HINT)),
            (tls, _) => Ok(tls),
        }
    }

    fn read_identity(&self) -> Result<Option<Identity>, Problem> {
        self.identity
            .as_ref()
            .map(|(certificate, key)| Ok(Identity::from_pem(read(certificate)?, read(key)?)))
            .transpose()
    }
}

/// Whether an endpoint is on this machine.
pub fn is_loopback(endpoint: &Endpoint) -> bool {
    let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// The innermost cause of a transport error, whose own message is only "transport error".
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

pub(crate) fn unusable_tls(error: tonic::transport::Error) -> Problem {
    Problem::invalid("tls", format!("the TLS files cannot be used: {}", causes(&error)))
}

fn read(path: &Path) -> Result<Vec<u8>, Problem> {
    fs_err::read(path)
        .map_err(|error| Problem::invalid("tls", error).with_hint("give the path of a PEM file"))
}

/// Makes ring the provider for all TLS in this process. Calling it again changes nothing.
pub fn install_crypto() {
    #[expect(
        deprecated,
        reason = "ring builds in seconds with only a C compiler; it lacks post-quantum key exchange"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
