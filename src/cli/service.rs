//! `nestkube service`: the URLs of a cluster's Services, as they are from where the command runs.

use std::{net::IpAddr, time::Duration};

use serde_json::json;
use url::{Host, Url};

use super::{
    Result, Target, confirmed, fail,
    listing::{Format, heading},
    naming::ClusterName,
    progress::Progress,
    target::{self, HostApi},
    terminal, wait,
};
use crate::api::{SignedDuration, ports::ServiceStatus, unconfirmed};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the NodePort and LoadBalancer Services, each with its URL or the reason why it has none.
    List {
        #[command(flatten)]
        cluster: ClusterName,
        /// The output format.
        #[arg(short, long, default_value = "table")]
        output: Format,
    },
    /// Wait until a Service is published, and print the URL of each of its ports.
    #[command(allow_missing_positional = true)]
    Url {
        #[command(flatten)]
        cluster: ClusterName,
        /// The Service in it, as NAME or NAMESPACE/NAME.
        service: String,
        /// How long to wait, such as 90s.
        #[arg(long, default_value = "1m", value_name = "DURATION")]
        timeout: SignedDuration,
    },
}

/// Why the cluster's published ports cannot be reached from here.
async fn obstacle(endpoint: &str) -> Option<&'static str> {
    let url = Url::parse(endpoint).ok()?;
    let ip: IpAddr = match url.host()? {
        Host::Ipv4(ip) => ip.into(),
        Host::Ipv6(ip) => ip.into(),
        Host::Domain(_) => return None,
    };
    if !ip.is_loopback() {
        return None;
    }
    let address = (ip, url.port_or_known_default()?);
    let connected = tokio::time::timeout(Duration::from_secs(5), tokio::net::TcpStream::connect(address)).await;
    let advice =
        "it is published on its host's loopback, and nothing answers there on this machine; see --publish-address";
    (!matches!(connected, Ok(Ok(_)))).then_some(advice)
}

/// The cluster's Services as seen from this machine. Each has either a `url`, or the `reason` why it has none.
async fn from_here(host: &HostApi, name: &str, operator_is_live: bool) -> Result<Vec<ServiceStatus>> {
    let status = host.cluster(name).await?.status.unwrap_or_default();
    let endpoint = status.endpoint.unwrap_or_default();
    let needs_external = target::is_service_url(&endpoint) && !target::is_in_pod();
    let mut obstacle = obstacle(&endpoint).await;
    if needs_external && status.external_endpoint.is_none() {
        obstacle = Some("only the host cluster's Pods can reach it; set spec.expose.type and spec.network.ports");
    }
    if !operator_is_live || unconfirmed::is_withdrawn(&status.conditions) {
        obstacle = Some("no running operator has confirmed it");
    }
    let for_here = |mut service: ServiceStatus| {
        let external = service.external_url.take();
        let private = (needs_external && service.url.is_some() && external.is_none())
            .then_some("only Pods of the cluster's namespace can reach it; list its node port in spec.network.ports");
        service.url = if needs_external { external } else { service.url }.filter(|_| obstacle.is_none());
        let reason = service.reason.unwrap_or_else(|| obstacle.or(private).unwrap_or("it is being published").into());
        ServiceStatus { reason: service.url.is_none().then_some(reason), ..service }
    };
    Ok(status.services.into_iter().map(for_here).collect())
}

pub async fn run(target: &Target, command: Command) -> Result {
    let host = target.connect().await?;
    let mut operator_is_live = confirmed::check_operator(&target.folders, &host).await?;
    let (Command::List { cluster, .. } | Command::Url { cluster, .. }) = &command;
    let name = cluster.resolve(&host).await?;
    match command {
        Command::List { output, .. } => list(&name, from_here(&host, &name, operator_is_live).await?, output),
        Command::Url { service, timeout, .. } => {
            let wanted = service.split_once('/').unwrap_or(("default", &service));
            let (progress, mut ports) = (Progress::new(), Vec::new());
            let waiting = wait::until(&progress, async || {
                ports = from_here(&host, &name, operator_is_live).await?;
                ports.retain(|port| (port.namespace.as_str(), port.name.as_str()) == wanted);
                if !operator_is_live {
                    operator_is_live = confirmed::operator_is_live(&target.folders, &host).await?;
                }
                Ok(!ports.is_empty() && ports.iter().all(|port| port.url.is_some()))
            });
            tokio::time::timeout(timeout.unsigned_abs(), waiting).await.unwrap_or(Ok(()))?;
            drop(progress);
            if ports.is_empty() {
                return fail(format!("{name} has no NodePort or LoadBalancer Service {service}"));
            }
            match ports.iter().find_map(|port| Some((port.port, port.reason.as_ref()?))) {
                Some((port, reason)) => fail(format!("port {port} of {service} has no URL: {reason}")),
                None => {
                    terminal::result(String::from_iter(ports.into_iter().filter_map(|port| Some(port.url? + "\n"))))
                }
            }
        }
    }
}

fn list(name: &str, services: Vec<ServiceStatus>, output: Format) -> Result {
    if output == Format::Json {
        return terminal::json(&json!(services));
    }
    if services.is_empty() {
        eprintln!("{name} has no NodePort or LoadBalancer Service. `kubectl expose --type NodePort` makes one.");
        return Ok(());
    }
    let row = |it: ServiceStatus| {
        let url = it.url.unwrap_or_else(|| format!("none: {}", it.reason.unwrap_or_default()));
        vec![it.namespace, it.name, format!("{}/{}", it.port, it.protocol), url]
    };
    let rows = [heading("NAMESPACE NAME PORT URL")].into_iter().chain(services.into_iter().map(row));
    terminal::result(terminal::table(&Vec::from_iter(rows)))
}
