//! A client for JSON over HTTPS with a client certificate, which is how both etcd and the API server are called.

use std::{
    io::{BufRead, BufReader},
    net::SocketAddr,
    path::Path,
    sync::Arc,
    time::Duration,
};

use http::{Method, Request, Response, StatusCode, Uri};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use ureq::{
    Agent, Body,
    config::Config,
    tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig},
    unversioned::{
        resolver::{ResolvedSocketAddrs, Resolver},
        transport::{Connector, NextTimeout, RustlsConnector},
    },
};

use super::{
    error::{Context, Result, fail},
    keepalive::Keepalive,
    node,
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);

/// PEM files. The certificate and its key may be in the same one.
pub struct Credentials<'a> {
    pub authority: &'a Path,
    pub certificate: &'a Path,
    pub key: &'a Path,
}

impl Credentials<'_> {
    fn load(&self) -> Result<TlsConfig> {
        let certificate = |path: &Path| {
            Certificate::from_pem(node::read(path)?.as_bytes()).doing(format_args!("parse {}", path.display()))
        };
        let key = PrivateKey::from_pem(node::read(self.key)?.as_bytes());
        let key = key.doing(format_args!("parse {}", self.key.display()))?;
        Ok(TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&[certificate(self.authority)?]))
            .client_cert(Some(ClientCert::new_with_certs(&[certificate(self.certificate)?], key)))
            .unversioned_rustls_crypto_provider(Arc::new(crypto_provider()))
            .build())
    }
}

/// The default offers P-384 too, which a server would choose and which is many times slower.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but the rest of nestkube is built on it too")]
fn crypto_provider() -> CryptoProvider {
    CryptoProvider { kx_groups: vec![ring::kx_group::X25519, ring::kx_group::SECP256R1], ..ring::default_provider() }
}

/// Connects to one address, whatever name the server's certificate is checked for.
#[derive(Debug)]
struct FixedAddress(SocketAddr);

impl Resolver for FixedAddress {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> std::result::Result<ResolvedSocketAddrs, ureq::Error> {
        let mut addresses = self.empty();
        addresses.push(self.0);
        Ok(addresses)
    }
}

/// The body of an error, from etcd and from the API server alike.
#[derive(Deserialize)]
struct Refusal {
    message: String,
}

pub struct Client {
    agent: Agent,
    origin: String,
    impersonated: Option<&'static str>,
}

impl Client {
    /// The server's certificate must be for `name`. `timeout` limits each request, until the end of its response.
    pub fn new(name: &str, address: SocketAddr, credentials: &Credentials<'_>, timeout: Duration) -> Result<Self> {
        let config = Agent::config_builder()
            .tls_config(credentials.load()?)
            .proxy(None)
            .http_status_as_error(false)
            .timeout_connect(Some(HANDSHAKE_TIMEOUT))
            .timeout_global(Some(timeout))
            .build();
        let agent =
            Agent::with_parts(config, Keepalive(address).chain(RustlsConnector::default()), FixedAddress(address));
        Ok(Self { agent, origin: format!("https://{name}:{}", address.port()), impersonated: None })
    }

    /// Makes every request to the API server act as this user.
    pub fn impersonating(self, impersonated: Option<&'static str>) -> Self {
        Self { impersonated, ..self }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.parse(path, self.send(Method::GET, path, Vec::new(), None)?)
    }

    /// The lines of a response that the server keeps open, as they come.
    pub fn get_lines(&self, path: &str) -> Result<impl Iterator<Item = std::io::Result<String>>> {
        Ok(BufReader::new(self.send(Method::GET, path, Vec::new(), None)?.into_body().into_reader()).lines())
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.parse(path, self.send(Method::POST, path, encode(body)?, None)?)
    }

    /// Creates an object, unless one of its name exists.
    pub fn create(&self, path: &str, object: &impl Serialize) -> Result {
        self.send(Method::POST, path, encode(object)?, Some(StatusCode::CONFLICT)).map(drop)
    }

    /// Applies a JSON merge patch.
    pub fn patch(&self, path: &str, patch: &impl Serialize) -> Result {
        self.send(Method::PATCH, path, encode(patch)?, None).map(drop)
    }

    /// Deletes an object, if it exists.
    pub fn delete(&self, path: &str) -> Result {
        self.send(Method::DELETE, path, Vec::new(), Some(StatusCode::NOT_FOUND)).map(drop)
    }

    fn send(&self, method: Method, path: &str, body: Vec<u8>, harmless: Option<StatusCode>) -> Result<Response<Body>> {
        let url = format!("{}{path}", self.origin);
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let mut request = Request::builder().method(method).uri(&url).header("Content-Type", content_type);
        if let Some(user) = self.impersonated {
            request = request.header("Impersonate-User", user);
        }
        let request = request.body(body).doing(format_args!("call {url}"))?;
        let mut response = self.agent.run(request).doing(format_args!("call {url}"))?;
        let status = response.status();
        if status.is_success() || Some(status) == harmless {
            return Ok(response);
        }
        let text = response.body_mut().read_to_string().unwrap_or_default();
        let cause = serde_json::from_str::<Refusal>(&text).map_or(text, |refusal| refusal.message);
        fail(format!("{url} answered {status}: {}", cause.trim()))
    }

    fn parse<T: DeserializeOwned>(&self, path: &str, response: Response<Body>) -> Result<T> {
        serde_json::from_reader(BufReader::new(response.into_body().into_reader()))
            .doing(format_args!("read the answer of {}{path}", self.origin))
    }
}

fn encode(body: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(body).doing("encode a request")
}
