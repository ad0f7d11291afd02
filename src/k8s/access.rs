//! The node-access port, behind `exec`, `logs`, `shell` and `load`: one JSON request and its reply, over TLS with both
//! sides verified.

use std::{io, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned, de::Error as _};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{
    TlsAcceptor, TlsConnector,
    client::TlsStream,
    rustls::{
        ClientConfig, RootCertStore, ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
        server::WebPkiClientVerifier,
    },
};

use super::proxy::{KeptOpen, Proxy};
use crate::api::{
    ids::Endpoint,
    names::{self, ACCESS_SERVER_NAME},
};

const MAX_MESSAGE: u32 = 64 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub node: String,
    pub operation: Operation,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Operation {
    Exec {
        command: Vec<String>,
    },
    Logs {
        lines: u32,
    },
    /// The request is followed by the command's input as it is, and is answered by [`Piece`]s.
    Stream {
        command: Vec<String>,
    },
    /// Like `Stream`, but slower, and without the node's network. Standard error is streamed too.
    Attach {
        command: Vec<String>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Piece {
    Output(Bytes),
    Errors(Bytes),
    #[serde(untagged)]
    End(Reply),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Output {
    pub status: i32,
    pub stdout: Bytes,
    pub stderr: Bytes,
}

pub type Reply = Result<Output, String>;

#[derive(Debug, Default)]
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map(Self).map_err(D::Error::custom)
    }
}

pub async fn send(stream: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    stream.write_u32(json.len() as u32).await?;
    stream.write_all(&json).await?;
    stream.flush().await
}

pub async fn receive<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let (length, mut json) = (stream.read_u32().await?.min(MAX_MESSAGE), Vec::new());
    stream.take(length.into()).read_to_end(&mut json).await?;
    Ok(serde_json::from_slice(&json)?)
}

/// Ends a server's connection once the client has finished. Closing with input unread would reset the connection, and
/// lose the reply.
pub async fn close(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}

/// One side's certificates, in PEM.
pub struct Credentials<'a> {
    pub authority: &'a str,
    pub certificate: &'a str,
    pub key: &'a str,
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// Connects to `endpoint`, through the proxy that kubectl would use for the cluster's API beside it.
async fn dial(endpoint: &Endpoint) -> Result<Box<dyn Transport>, Failure> {
    let url = format!("https://{endpoint}").parse()?;
    if let Some(proxy) = Proxy::from_environment(&url)? {
        return Ok(Box::new(KeptOpen(TokioIo::new(proxy.connect(url).await?))));
    }
    let stream = TcpStream::connect(endpoint.as_str()).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

impl Credentials<'_> {
    fn parse(&self) -> Result<(RootCertStore, Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), Failure> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.authority.as_bytes())?)?;
        let chain = vec![CertificateDer::from_pem_slice(self.certificate.as_bytes())?];
        Ok((roots, chain, PrivateKeyDer::from_pem_slice(self.key.as_bytes())?))
    }

    /// Accepts any client of the same CA. Which of them is the admin is for the caller to check.
    pub fn acceptor(&self) -> Result<TlsAcceptor, Failure> {
        let (roots, chain, key) = self.parse()?;
        let provider = super::tls::server_provider();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
        let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(Arc::new(config.with_client_cert_verifier(clients).with_single_cert(chain, key)?).into())
    }

    async fn send_request(
        &self,
        endpoint: &Endpoint,
        request: &Request,
    ) -> Result<TlsStream<Box<dyn Transport>>, Failure> {
        let (roots, chain, key) = self.parse()?;
        let config =
            ClientConfig::builder_with_provider(super::tls::provider()).with_safe_default_protocol_versions()?;
        let mut config = config.with_root_certificates(roots).with_client_auth_cert(chain, key)?;
        // A gateway reads the node's slot from the ALPN field, and relays the connection to that node's host.
        config.alpn_protocols.extend(names::slot_of(&request.node).map(|slot| slot.to_string().into_bytes()));
        let connector = TlsConnector::from(Arc::new(config));
        let name = ServerName::try_from(ACCESS_SERVER_NAME)?;
        let connected = async { Ok::<_, Failure>(connector.connect(name, dial(endpoint).await?).await?) };
        let mut stream = connected.await.map_err(|error| format!("no agent answers at {endpoint}: {error}"))?;
        send(&mut stream, request).await?;
        Ok(stream)
    }

    pub async fn call(&self, endpoint: &Endpoint, request: &Request) -> Result<Output, Failure> {
        Ok(receive::<Reply>(&mut self.send_request(endpoint, request).await?).await??)
    }

    /// Runs an operation that streams: sends `input` to the command, and copies what it prints to `output`, and its
    /// errors to this process's.
    pub async fn stream(
        &self,
        endpoint: &Endpoint,
        request: &Request,
        mut input: impl AsyncRead + Unpin,
        mut output: impl AsyncWrite + Unpin,
    ) -> Result<Output, Failure> {
        let (mut from, mut to) = tokio::io::split(self.send_request(endpoint, request).await?);
        let sending = async {
            tokio::io::copy(&mut input, &mut to).await?;
            to.shutdown().await?;
            std::future::pending().await
        };
        let receiving = async {
            loop {
                match receive(&mut from).await.map_err(|error| format!("the agent hung up: {error}"))? {
                    Piece::Output(Bytes(bytes)) => {
                        match async { output.write_all(&bytes).await.and(output.flush().await) }.await {
                            // The reader has had enough, as `head` does. A shell gives that the status of SIGPIPE.
                            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                                return Ok(Output { status: 128 + libc::SIGPIPE, ..Output::default() });
                            }
                            written => written?,
                        }
                    }
                    Piece::Errors(Bytes(bytes)) => _ = io::Write::write_all(&mut io::stderr(), &bytes),
                    Piece::End(reply) => return Ok(reply?),
                }
            }
        };
        tokio::select! { biased; ended = receiving => ended, failed = sending => failed }
    }
}
