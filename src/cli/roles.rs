//! The long-running commands: `serve`, `operator` and `agent`.

use rustix::process::{Resource, Rlimit};

use super::{Result, Target};
use crate::{
    agent,
    api::{ids, names::SYSTEM_NAMESPACE},
    host::store,
    image::{Builder, Upstream},
    k8s::{clock, install, policies},
    operator,
    serve::{self, Endpoints, leadership::Leadership},
};

#[derive(Debug, clap::Args)]
pub struct Serve {
    #[command(flatten)]
    settings: agent::Settings,
    #[command(flatten)]
    policy: operator::Policy,
    #[command(flatten)]
    endpoints: Endpoints,
    /// The conda channel from which missing programs of the embedded host API come: a name, or the URL of a mirror.
    #[arg(long, env = "NESTKUBE_CONDA_CHANNEL", default_value = "conda-forge")]
    conda_channel: String,
}

#[derive(Debug, clap::Args)]
struct Role {
    /// nestkube's own namespace, for Leases, task Secrets and Pods.
    #[arg(long, env = "NESTKUBE_SYSTEM_NAMESPACE", value_name = "NAME", default_value = SYSTEM_NAMESPACE)]
    system_namespace: String,
    #[command(flatten)]
    endpoints: Endpoints,
}

#[derive(Debug, clap::Args)]
pub struct Operator {
    #[command(flatten)]
    role: Role,
    #[command(flatten)]
    policy: operator::Policy,
    #[command(flatten)]
    pods: Option<operator::Pods>,
}

#[derive(Debug, clap::Args)]
pub struct Agent {
    #[command(flatten)]
    role: Role,
    #[command(flatten)]
    settings: agent::Settings,
    /// On a host cluster: the Node that this agent runs on. VMs and gateways then run in Pods.
    #[arg(long, env = "NESTKUBE_NODE_NAME", value_name = "NAME", value_parser = node_name)]
    #[arg(conflicts_with_all = ["publish_address", "allow_mount", "allow_bridge", "overcommit_forks"])]
    node_name: Option<String>,
}

fn node_name(text: &str) -> Result<String, &'static str> {
    let fits_a_label = (1..=63).contains(&text.len());
    fits_a_label.then(|| text.into()).ok_or("nestkube needs Node names of 1 to 63 characters")
}

/// Raises the limit on open files to its maximum. The usual 1,024 are too few for the connections of many clusters.
fn allow_many_connections() {
    let most = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}

pub async fn serve(target: &Target, Serve { settings, policy, endpoints, conda_channel }: Serve) -> Result {
    allow_many_connections();
    let (folders, external) = (target.folders.clone(), target.named()?);
    // `up` fetches the host API's programs too, but after an upgrade systemd or `down` may start `serve` first.
    if external.is_none() && store::host_api_programs(&folders).current()?.is_none() {
        Builder::new(&folders, &conda_channel, Upstream::default())
            .host_api_programs(&|step: &str| eprintln!("{step}"))?;
    }
    Ok(serve::run(folders, external, (settings, policy), endpoints).await?)
}

pub async fn operator(target: &Target, Operator { role, policy, pods }: Operator) -> Result {
    allow_many_connections();
    let client = target.connect().await?.client;
    install::require(&client, &role.system_namespace).await?;
    let telemetry = role.endpoints.start().await?;
    if pods.is_some() {
        policies::wait_for_operator_policy(&client, &role.system_namespace).await?;
    }
    clock::follow(&client).await;
    let settings = operator::Settings { namespace: role.system_namespace, policy, pods };
    let identity = format!("{}-{}", rustix::system::uname().nodename().to_string_lossy(), ids::random(4));
    let leadership = Leadership::new(&client, &settings, identity);
    telemetry.readiness.set(true);
    let running = async {
        leadership.run(settings, telemetry.metrics, true).await;
        Ok(())
    };
    let ended = serve::until_stopped(running).await;
    leadership.hand_over().await;
    Ok(ended?)
}

pub async fn agent(target: &Target, Agent { role, settings, node_name }: Agent) -> Result {
    allow_many_connections();
    let client = target.connect().await?.client;
    install::require(&client, &role.system_namespace).await?;
    let telemetry = role.endpoints.start().await?;
    if node_name.is_some() {
        policies::wait_for_agent_policy(&client, &role.system_namespace).await?;
    }
    let place = agent::Place { namespace: role.system_namespace, node: node_name };
    let running = async {
        let agent = agent::start(client, place, target.folders.clone(), settings, telemetry.metrics).await?;
        telemetry.readiness.set(true);
        agent.await;
        Ok(())
    };
    Ok(serve::until_stopped(running).await?)
}
