//! Bare-metal mode: operator and agent in one process, on the embedded host API or on one that the user names.

pub mod background;
pub mod backups;
pub mod etcd_failure;
mod host_api;
mod host_pki;
pub mod leadership;
mod reserve;
pub mod restore;
mod withdrawal;

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    time::Duration,
};

use kube::{Client, config::Kubeconfig};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::{
    agent,
    host::{self, Context, files, folders::Folders, process},
    k8s::{self, clock, connect, install},
    operator,
    telemetry::{self, LogFormat, Metrics, Readiness},
};
use host_api::HostApi;
use leadership::Leadership;
use withdrawal::Withdrawal;

const DEFAULT_METRICS_PORT: u16 = 9213;
const HOUSEKEEPING_PERIOD: Duration = Duration::from_secs(10);
/// The file that names the state folder's host API.
const BOUND_TO: &str = "bound-to";
/// What that file holds for the embedded host API, in place of a server's URL.
const EMBEDDED: &str = "the embedded host API";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Host(#[from] host::Error),
    #[error(transparent)]
    Client(#[from] k8s::Error),
    #[error(transparent)]
    Agent(#[from] agent::Error),
    #[error(transparent)]
    Pki(#[from] crate::kubeadm::Error),
    #[error("cannot set up metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    #[error("{program} did not start. The end of {log}:\n{last_lines}")]
    Start { program: &'static str, log: String, last_lines: String },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

fn refused<T>(message: String) -> Result<T> {
    Err(host::Error::Refused(message).into())
}

#[derive(Clone, Debug, clap::Args)]
pub struct Endpoints {
    /// Where to serve /metrics, /healthz and /readyz [default: 127.0.0.1:9213, or a free port if that is taken]
    #[arg(long, env = "NESTKUBE_METRICS_ADDRESS", value_name = "ADDRESS:PORT", value_parser = listen_address)]
    metrics_address: Option<SocketAddr>,
    /// How to write logs.
    #[arg(long, env = "NESTKUBE_LOG_FORMAT", default_value = "text", ignore_case = true)]
    log_format: LogFormat,
}

/// Parses ADDRESS:PORT, and also Go's `:8080`, which is what users of other operators type.
fn listen_address(text: &str) -> Result<SocketAddr, std::net::AddrParseError> {
    text.strip_prefix(':').map_or_else(|| text.parse(), |port| format!("0.0.0.0:{port}").parse())
}

/// The running metrics and health endpoints of a process.
pub struct Telemetry {
    pub metrics: Metrics,
    pub readiness: Readiness,
    pub address: SocketAddr,
}

impl Endpoints {
    pub async fn start(&self) -> Result<Telemetry> {
        telemetry::start_logging(self.log_format);
        let wanted = self.metrics_address.unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_METRICS_PORT).into());
        let listener = match TcpListener::bind(wanted).await {
            Err(_) if self.metrics_address.is_none() => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await,
            bound => bound,
        };
        let listener = listener.doing(format_args!("serve metrics on {wanted}"))?;
        let address = listener.local_addr().doing("read the metrics address")?;
        let (metrics, readiness) = (Metrics::new()?, Readiness::default());
        tokio::spawn(telemetry::serve(listener, metrics.clone(), readiness.clone()));
        tracing::info!("metrics are at http://{address}/metrics");
        Ok(Telemetry { metrics, readiness, address })
    }
}

/// Returns when the process is asked to end.
pub async fn stopped() {
    let terminated = async { signal(SignalKind::terminate()).ok()?.recv().await };
    tokio::select! { Some(()) = terminated => {}, _ = tokio::signal::ctrl_c() => {} }
}

/// Runs `work` until it ends or the process is asked to.
pub async fn until_stopped(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::select! { biased; () = stopped() => Ok(()), ended = work => ended }
}

/// Writes the file unless it has that text already, which also succeeds on a full disk.
pub fn write_if_changed(path: &Path, text: &str) -> host::Result<()> {
    let is_unchanged = files::read(path).is_ok_and(|old| old.as_deref() == Some(text));
    if is_unchanged { Ok(()) } else { files::write(path, text) }
}

/// Whether the state folder was last served on the embedded host API.
pub fn is_embedded(folders: &Folders) -> host::Result<bool> {
    Ok(files::read(&folders.state.join(BOUND_TO))?.as_deref() == Some(EMBEDDED))
}

/// Ties the state folder to a host API, named by its URL or `None` for the embedded one.
///
/// To another host API this folder's VMs would be orphans, and the agent would stop them all.
fn bind_state(folders: &Folders, server: Option<&str>) -> Result<()> {
    let (path, server) = (folders.state.join(BOUND_TO), server.unwrap_or(EMBEDDED));
    match files::read(&path)? {
        Some(bound) if bound == server => Ok(()),
        Some(bound) if !files::subfolders(&folders.vms())?.is_empty() => refused(format!(
            "the VMs in {} belong to {bound}, not to {server}; use that, or another --state-dir",
            folders.state.display()
        )),
        _ => Ok(files::write(&path, server)?),
    }
}

/// Runs `serve` on the cluster of `external`, or else on the embedded host API. Stopping it stops no VM.
pub async fn run(
    folders: Folders,
    external: Option<Kubeconfig>,
    settings: (agent::Settings, operator::Policy),
    endpoints: Endpoints,
) -> Result<()> {
    folders.open_state()?;
    files::create_folder(&folders.serve())?;
    let Some(_claim) = process::claim(&folders.serve())? else {
        let state = folders.state.display();
        return refused(format!(
            "another `nestkube serve` already uses {state}; stop it first, or choose another --state-dir"
        ));
    };
    background::remove_ready_file(&folders)?;
    let telemetry = endpoints.start().await?;
    if let Some(kubeconfig) = external {
        bind_state(&folders, Some(&connect::server(kubeconfig.clone()).await?))?;
        let text = serde_saphyr::to_string(&kubeconfig).map_err(crate::kubeadm::Error::from)?;
        reserve::with_room(&folders, async || Ok(write_if_changed(&folders.host_kubeconfig(), &text)?)).await?;
        let client = connect::client(kubeconfig).await?;
        install::install(&client).await?;
        clock::follow(&client).await;
        return until_stopped(run_controllers(client, &folders, settings, &telemetry)).await;
    }

    bind_state(&folders, None)?;
    let mut host_api = reserve::with_room(&folders, async || HostApi::prepare(&folders).await).await?;
    let served = until_stopped(async {
        let client = host_api.start().await?;
        let backups = host_api.backups();
        tokio::select! {
            ended = run_controllers(client.clone(), &folders, settings, &telemetry) => ended,
            () = host_api.supervise(&client) => Ok(()),
            () = backups.maintain(client.clone()) => Ok(()),
        }
    });
    let served = served.await;
    host_api.stop().await;
    served
}

/// Runs the operator and the agent, for ever.
async fn run_controllers(
    client: Client,
    folders: &Folders,
    (settings, policy): (agent::Settings, operator::Policy),
    telemetry: &Telemetry,
) -> Result<()> {
    let (host_name, is_external) = (folders.host_name()?, !is_embedded(folders)?);
    let operator_settings = operator::Settings::on_bare_metal(policy);
    let namespace = operator_settings.namespace.clone();
    Withdrawal::new(&client, &namespace, &host_name).with_vms_in(folders).run().await;
    let place = agent::Place { namespace, node: None };
    let agent = agent::start(client.clone(), place, folders.clone(), settings, telemetry.metrics.clone()).await?;
    // The lock on the state folder makes this identity unique, so the next `serve` leads at once.
    let leadership = Leadership::new(&client, &operator_settings, host_name.into());
    let operator = leadership.run(operator_settings, telemetry.metrics.clone(), is_external);
    if is_external {
        reserve::refill_without_etcd(folders);
    }
    telemetry.readiness.set(true);
    reserve::with_room(folders, async || Ok(background::write_ready_file(folders, telemetry.address)?)).await?;
    tracing::info!("ready; the host API's kubeconfig is {}", folders.host_kubeconfig().display());
    tokio::join!(agent, operator, housekeeping(folders, is_external));
    Ok(())
}

/// Limits the size of the log, and refills the disk reserve unless the embedded host API's supervisor does that.
async fn housekeeping(folders: &Folders, is_external: bool) {
    loop {
        tokio::time::sleep(HOUSEKEEPING_PERIOD).await;
        background::trim_log(folders);
        if is_external {
            reserve::refill_without_etcd(folders);
        }
    }
}
