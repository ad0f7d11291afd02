//! Creates clients from kubeconfigs.

use std::{path::Path, sync::Arc, time::Duration};

use futures::{FutureExt, TryFutureExt};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector};
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{ConfigExt, retry::RetryPolicy},
    config::{KubeConfigOptions, Kubeconfig},
};
use tokio_rustls::rustls::{client::Resumption, pki_types::ServerName};
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt, retry::RetryLayer};

use super::{Error, Result, limits::Budget, proxy::Proxy};
use crate::api::names::OPERATOR_PROTOCOL;

const IDLE_CONNECTION: Duration = Duration::from_millis(300);
/// The smallest cache in which rustls keeps the sessions of one server.
const RESUMABLE_SESSIONS: usize = 16;

fn unusable(cause: impl ToString) -> Error {
    Error::Kubeconfig(cause.to_string())
}

/// The kubeconfig at `path`, or else the one that kubectl would use, with `context` as its current one.
pub fn load(path: Option<&Path>, context: Option<&str>) -> Result<Kubeconfig> {
    let mut kubeconfig = path.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(unusable)?;
    if let Some(context) = context {
        kubeconfig.current_context = Some(context.into());
    }
    Ok(kubeconfig)
}

/// Returns the current context's settings without a proxy, and separately its cluster's `proxy-url`.
async fn configure(mut kubeconfig: Kubeconfig) -> Result<(Config, Option<String>)> {
    let current = kubeconfig.contexts.iter().find(|named| Some(&named.name) == kubeconfig.current_context.as_ref());
    let name = current.and_then(|named| named.context.as_ref()).map(|context| &context.cluster);
    let cluster =
        kubeconfig.clusters.iter_mut().find(|named| Some(&named.name) == name).and_then(|named| named.cluster.as_mut());
    // The placeholder keeps kube from reading HTTPS_PROXY, which it would refuse if malformed even where it is not
    // needed.
    let proxy_url = cluster.and_then(|cluster| cluster.proxy_url.replace("unused".into()));
    let mut config =
        Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.map_err(unusable)?;
    (config.connect_timeout, config.proxy_url) = (Some(Duration::from_secs(10)), None);
    Ok((config, proxy_url.filter(|url| !url.is_empty())))
}

/// As in kubectl, a kubeconfig's `proxy-url` is always used, whatever the environment says.
fn build(config: Config, proxy_url: Option<String>) -> Result<Client> {
    let proxy = match proxy_url {
        Some(url) => Some(Proxy::parse("the kubeconfig's proxy-url", &url)?),
        None => Proxy::from_environment(&config.cluster_url)?,
    };
    let Some(proxy) = proxy else { return Ok(Client::try_from(config)?) };

    let tunnel = tower::service_fn(move |server| proxy.clone().connect(server).boxed());
    let mut https = TimeoutConnector::new(config.rustls_https_connector_with_connector(tunnel)?);
    https.set_connect_timeout(config.connect_timeout);
    https.set_write_timeout(config.write_timeout);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(RetryLayer::new(RetryPolicy::server_retry()))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(https));
    Ok(Client::new(service, config.default_namespace))
}

pub async fn client(kubeconfig: Kubeconfig) -> Result<Client> {
    let (config, proxy_url) = configure(kubeconfig).await?;
    build(config, proxy_url)
}

/// The URL of the current context's API server.
pub async fn server(kubeconfig: Kubeconfig) -> Result<String> {
    Ok(configure(kubeconfig).await?.0.cluster_url.to_string())
}

/// Creates clients that share their connections. A client takes tens of kilobytes, so none is kept between uses.
#[derive(Clone)]
pub struct Dialer(Arc<dyn Fn() -> Client + Send + Sync>);

impl Dialer {
    pub fn client(&self) -> Client {
        self.0()
    }
}

/// Creates a dialer for a nested cluster. Its clients use no proxy and never retry. There may be a thousand of them, so
/// they close idle connections quickly, and limit every response to a [`Budget`].
pub async fn direct(document: serde_json::Value) -> Result<Dialer> {
    let (config, _) = configure(serde_json::from_value(document).map_err(unusable)?).await?;
    let name = ServerName::try_from(config.tls_server_name.clone().unwrap_or_default()).map_err(unusable)?;
    let mut tls = config.rustls_client_config()?;
    // Every round of probes opens a new connection, and resuming a session spares both sides the signatures.
    tls.resumption = Resumption::in_memory_sessions(RESUMABLE_SESSIONS);
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    tcp.set_nodelay(true);
    tls.alpn_protocols = vec!["http/1.1".into(), OPERATOR_PROTOCOL.into()];
    let https = HttpsConnector::new(tcp, tls, true, Arc::new(FixedServerNameResolver::new(name)));
    let mut http = legacy::Client::builder(TokioExecutor::new());
    http.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_CONNECTION).pool_max_idle_per_host(1);
    let service = config.base_uri_layer().layer(http.build(https));
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let budget = Budget::of(&request);
        service.clone().oneshot(request).map_ok(move |response| budget.enforce(response.map(axum::body::Body::new)))
    });
    Ok(Dialer(Arc::new(move || Client::new(service.clone(), "default"))))
}

/// The client of the Pod that this process runs in, if it runs in one.
pub fn in_cluster() -> Option<Result<Client>> {
    Some(build(Config::incluster().ok()?, None))
}

/// Whether the API server says that it is ready, within a few seconds.
pub async fn is_ready(client: &Client) -> bool {
    let Ok(request) = http::Request::get("/readyz").body(Vec::new()) else { return false };
    matches!(tokio::time::timeout(Duration::from_secs(5), client.request_text(request)).await, Ok(Ok(_)))
}
