//! Chooses a proxy as kubectl does, and tunnels through it.
//!
//! kube's own support differs from kubectl's: it refuses an empty entry in `NO_PROXY`, does not take `example.com` to
//! cover subdomains, and lets `NO_PROXY` override a kubeconfig's `proxy-url`. It also works only for kube's own client.

use std::{
    io,
    net::IpAddr,
    pin::Pin,
    task::{Context, Poll},
};

use http::Uri;
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tower::{BoxError, ServiceExt};

use super::{Error, Result};

const SOCKS_PORT: u16 = 1080;

pub type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

#[derive(Clone, Debug)]
pub struct Proxy(Intercept);

fn without_brackets(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches(']')
}

/// Whether `destination` is dialled directly: it is on loopback, or `no_proxy` covers it.
///
/// hyper-util's matcher has curl's rules. This adds Go's: ports, `*` for addresses too, and that `.example.com` and
/// `*.example.com` cover only subdomains.
fn is_exempt(destination: &Uri, no_proxy: &str) -> bool {
    let host = without_brackets(destination.host().unwrap_or_default()).to_ascii_lowercase();
    let port = destination.port_u16().unwrap_or(if destination.scheme_str() == Some("http") { 80 } else { 443 });
    let covers = |entry: &str| {
        let (pattern, only_port) = match entry.rsplit_once(':').map(|(pattern, port)| (pattern, port.parse::<u16>())) {
            Some((pattern, Ok(port))) if entry.parse::<IpAddr>().is_err() => (without_brackets(pattern), Some(port)),
            _ => (entry, None),
        };
        let is_match = match pattern.strip_prefix('*').unwrap_or(pattern) {
            suffix if suffix.starts_with('.') => host.parse::<IpAddr>().is_err() && host.ends_with(suffix),
            _ => Matcher::builder().all("proxy").no(pattern).build().intercept(destination).is_none(),
        };
        entry == "*" || is_match && only_port.is_none_or(|only| only == port)
    };
    host == "localhost"
        || host.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
        || no_proxy.to_ascii_lowercase().split(',').map(str::trim).any(covers)
}

impl Proxy {
    /// `setting` names where `url` is from. An error does not quote the URL, which may hold a password.
    pub fn parse(setting: &'static str, url: &str) -> Result<Self> {
        let parsed = Matcher::builder().all(url).build().intercept(&Uri::from_static("https://any"));
        let is_supported = |proxy: &Intercept| !matches!(proxy.uri().scheme_str(), Some("socks4" | "socks4a"));
        parsed.filter(is_supported).map(Self).ok_or(Error::Proxy(setting))
    }

    /// The proxy that this process's environment names for `destination`.
    pub fn from_environment(destination: &Uri) -> Result<Option<Self>> {
        Self::from_variables(destination, |name| std::env::var(name).ok())
    }

    fn from_variables(destination: &Uri, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let in_either_case =
            |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|value| !value.is_empty());
        let setting = if destination.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
        in_either_case(setting)
            .filter(|_| !is_exempt(destination, &in_either_case("NO_PROXY").unwrap_or_default()))
            .map(|url| Self::parse(setting, &url))
            .transpose()
    }

    /// Opens a tunnel to `destination`, whose name the proxy resolves. An error names the proxy.
    pub async fn connect(self, destination: Uri) -> io::Result<Stream> {
        self.handshake(destination).await.map_err(|error| {
            let causes = std::iter::successors(Some(&*error as &dyn std::error::Error), |error| error.source());
            let causes = Vec::from_iter(causes.map(ToString::to_string)).join(": ");
            io::Error::other(format!("through the proxy {}: {causes}", self.0.uri()))
        })
    }

    async fn handshake(&self, destination: Uri) -> Result<Stream, BoxError> {
        let (url, mut tcp) = (self.0.uri().clone(), HttpConnector::new());
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        match url.scheme_str() {
            Some("http") => Ok(MaybeHttpsStream::Http(self.tunnel_over(tcp).oneshot(destination).await?)),
            Some("https") => {
                let tls = HttpsConnectorBuilder::new().with_provider_and_native_roots(super::tls::provider())?;
                Ok(self.tunnel_over(tls.https_only().enable_http1().wrap_connector(tcp)).oneshot(destination).await?)
            }
            _ => {
                let (host, port) = (url.host().unwrap_or_default(), url.port_u16().unwrap_or(SOCKS_PORT));
                let mut socks = SocksV5::new(format!("socks5://{host}:{port}").parse()?, tcp);
                if let Some((user, password)) = self.0.raw_auth() {
                    socks = socks.with_auth(user.into(), password.into());
                }
                Ok(MaybeHttpsStream::Http(socks.oneshot(destination).await?))
            }
        }
    }

    fn tunnel_over<C>(&self, connector: C) -> Tunnel<C> {
        let tunnel = Tunnel::new(self.0.uri().clone(), connector);
        match self.0.basic_auth() {
            Some(login) => tunnel.with_auth(login.clone()),
            None => tunnel,
        }
    }
}

/// A stream that is never half-closed, because many proxies then end the whole tunnel and the reply is lost.
/// TLS on top of it still tells the peer that the input has ended.
pub struct KeptOpen<T>(pub T);

impl<T: AsyncRead + Unpin> AsyncRead for KeptOpen<T> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, to: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, to)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for KeptOpen<T> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    use super::*;

    fn chosen(destination: &str, variables: &[(&str, &str)]) -> Result<Option<String>> {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        Ok(Proxy::from_variables(&destination.parse().unwrap(), variable)?.map(|proxy| proxy.0.uri().to_string()))
    }

    #[test]
    fn no_proxy_has_the_rules_of_kubectl() {
        for (server, no_proxy, is_direct) in [
            ("api.example.com:6443", "", false),
            ("api.example.com:6443", ", other.test,,", false),
            ("api.example.com:6443", ",other.test, example.com,", true),
            ("API.example.com:6443", ".Example.COM", true),
            ("api.example.com:6443", "*.example.com", true),
            ("example.com", "example.com", true),
            ("example.com", ".example.com,*.example.com", false),
            ("notexample.com", "example.com", false),
            ("api.example.com:6443", "example.com:6443", true),
            ("api.example.com:6443", "example.com:443", false),
            ("api.example.com", ".example.com:443", true),
            ("192.0.2.7:6443", "192.0.2.7", true),
            ("192.0.2.7:6443", "192.0.2.0/24", true),
            ("192.0.2.7:6443", "192.0.3.0/24,.2.7", false),
            ("192.0.2.7:6443", "192.0.2.7:6443", true),
            ("192.0.2.7:6443", "192.0.2.7:443", false),
            ("192.0.2.7:6443", "other.test,*", true),
            ("[2001:db8::7]:6443", "2001:db8::7", true),
            ("[2001:db8::7]:6443", "2001:db8::/32", true),
            ("[2001:db8::7]:6443", "[2001:db8::7]:6443", true),
            ("[2001:db8::7]:6443", "[2001:db8::7]:443,2001:db8::8", false),
            ("localhost:6443", "", true),
            ("127.0.0.2:6443", "", true),
            ("[::1]:6443", "", true),
            ("127.example.com", "", false),
        ] {
            let proxy = chosen(&format!("https://{server}"), &[("HTTPS_PROXY", "proxy:3128"), ("NO_PROXY", no_proxy)]);
            assert_eq!(proxy.unwrap().is_none(), is_direct, "{server} with NO_PROXY={no_proxy}");
        }
    }

    #[test]
    fn the_variable_is_that_of_the_scheme_and_upper_case_wins_unless_it_is_empty() {
        let via = |variables: &[(&str, &str)]| chosen("https://api.test", variables).unwrap();
        assert_eq!(via(&[("https_proxy", "a:1"), ("HTTPS_PROXY", "socks5://b:2")]).unwrap(), "socks5://b:2/");
        assert_eq!(via(&[("https_proxy", "a:1"), ("HTTPS_PROXY", "")]).unwrap(), "http://a:1/");
        assert_eq!(via(&[("https_proxy", "a:1"), ("no_proxy", "api.test")]), None);
        assert_eq!(via(&[("HTTP_PROXY", "a:1"), ("ALL_PROXY", "a:1")]), None);
        assert_eq!(chosen("http://api.test", &[("HTTP_PROXY", "a:1")]).unwrap().unwrap(), "http://a:1/");
    }

    #[test]
    fn an_unusable_proxy_is_an_error_where_it_is_needed_and_its_password_is_not_shown() {
        for url in ["ftp://ali:secret@proxy", "socks4://proxy", "http://ali:secret word@proxy"] {
            let error = chosen("https://api.test", &[("HTTPS_PROXY", url)]).unwrap_err().to_string();
            assert!(error.contains("HTTPS_PROXY") && !error.contains("secret"), "{error}");
            assert_eq!(chosen("https://127.0.0.1:1", &[("HTTPS_PROXY", url)]).unwrap(), None);
        }
    }

    /// Connects through a proxy that answers each message with the next of `replies`. Returns all that the proxy heard.
    async fn converse(scheme: &str, replies: &[&[u8]]) -> (io::Result<Stream>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{scheme}://ali:open%20sesame@{}", listener.local_addr().unwrap());
        let serving = async {
            let (mut client, mut heard) = (listener.accept().await.unwrap().0, Vec::with_capacity(1024));
            for reply in replies {
                client.read_buf(&mut heard).await.unwrap();
                client.write_all(reply).await.unwrap();
            }
            String::from_utf8_lossy(&heard).into_owned()
        };
        tokio::join!(
            Proxy::parse("proxy-url", &url).unwrap().connect(Uri::from_static("https://api.test:6443")),
            serving
        )
    }

    #[tokio::test]
    async fn a_proxy_gets_the_login_and_the_servers_name_and_its_refusal_is_told() {
        let (stream, heard) = converse("http", &[b"HTTP/1.1 200 OK\r\n\r\n"]).await;
        assert!(stream.is_ok() && heard.starts_with("CONNECT api.test:6443 "), "{heard}");
        assert!(heard.contains("Basic YWxpOm9wZW4gc2VzYW1l"), "{heard}");

        let (stream, heard) = converse("socks5", &[&[5, 2], &[1, 0], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]]).await;
        assert!(stream.is_ok() && heard.contains("\x03ali\x0bopen sesame") && heard.contains("api.test"), "{heard:?}");

        let (stream, _) = converse("http", &[b"HTTP/1.1 407 No\r\n\r\n"]).await;
        let error = stream.unwrap_err().to_string();
        assert!(error.contains("proxy http://127.0.0.1:") && error.contains("authorization required"), "{error}");
        assert!(!error.contains("sesame"), "{error}");
    }

    #[tokio::test]
    async fn a_stream_that_is_kept_open_is_not_half_closed() {
        let (near, mut far) = tokio::io::duplex(8);
        let mut near = KeptOpen(near);
        near.shutdown().await.unwrap();
        near.write_u8(7).await.unwrap();
        assert_eq!(far.read_u8().await.unwrap(), 7);
    }
}
