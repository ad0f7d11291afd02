//! `nestkube fault`.

use kube::{ResourceExt, api::ListParams};
use serde_json::json;

use super::{
    Result, Target,
    apply::{self, Intent},
    confirmed, copies, fail,
    listing::{self, List},
    naming::NodeName,
    progress::Progress,
    target::HostApi,
    terminal, unless_interrupted,
    wait::{self, Deadline},
};
use crate::{
    api::{
        conditions::{self, READY, Reason},
        fault::{FaultAction, NodeFault, NodeFaultSpec},
        ids,
        impairment::FaultSettings,
        units::Span,
    },
    k8s::writes,
};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Inject a fault into a node, wait until it is in effect, and print its name.
    Inject(Box<Inject>),
    /// List the faults.
    List(List),
    /// End faults, wait until their nodes are rid of them, and delete them.
    Heal {
        /// The faults, as `inject` and `list` name them.
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        names: Vec<String>,
        /// Heal every fault of the namespace.
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        deadline: Deadline,
    },
}

#[derive(Debug, clap::Args)]
pub struct Inject {
    /// What happens to the node.
    #[arg(ignore_case = true)]
    action: FaultAction,
    #[command(flatten)]
    node: NodeName,
    /// How long the fault lasts before it heals by itself.
    #[arg(long, default_value = "5m")]
    duration: Span,
    /// Let the fault last until `nestkube fault heal`.
    #[arg(long, conflicts_with = "duration")]
    until_healed: bool,
    /// For the action Partition: the nodes that the node cannot reach, with commas between them [default: everything]
    #[arg(long, value_delimiter = ',', value_name = "NODES")]
    peers: Vec<String>,
    #[command(flatten)]
    settings: FaultSettings,
    #[command(flatten)]
    deadline: Deadline,
}

pub async fn run(target: &Target, command: Command) -> Result {
    let host = target.connect().await?;
    confirmed::check_operator(&target.folders, &host).await?;
    match command {
        Command::Inject(arguments) => inject(&host, *arguments).await,
        Command::List(arguments) => list(&host, arguments).await,
        Command::Heal { names, all, deadline } => {
            // A mistyped name heals nothing.
            let mut faults = if all { host.api().list(&ListParams::default()).await?.items } else { Vec::new() };
            for name in &names {
                faults.push(copies::find(&host, name).await?);
            }
            deadline.limit_with_hint("the faults", "nestkube fault list", heal(&host, &faults)).await
        }
    }
}

async fn inject(host: &HostApi, arguments: Inject) -> Result {
    let Inject { action, node, duration, until_healed, peers, settings, deadline } = arguments;
    let (cluster_name, node_name) = node.resolve(host).await?;
    let (cluster, progress) = (host.running_cluster(&cluster_name).await?, Progress::new());
    let vms = host.vms_of(&cluster).await?;
    if let Some(missing) =
        peers.iter().chain([&node_name]).find(|name| vms.iter().all(|vm| vm.spec.node_name != **name))
    {
        return fail(format!("{cluster_name} has no node {missing:?}; see `nestkube status {cluster_name}`"));
    }
    deadline.limit(&cluster_name, wait::until_awake(host, &cluster_name, &progress)).await?;
    let name = format!("{cluster_name}-{node_name}-{action:?}-{}", ids::random(2)).to_lowercase();
    let duration = (!until_healed).then_some(duration);
    let spec = NodeFaultSpec { cluster_name, node_name, action, peers, settings, duration };
    apply::all(host, &[apply::object::<NodeFault>(&name, json!(spec))], Intent::Apply).await?;

    let injecting = copies::until_ready::<NodeFault>(host, &name, &progress);
    if let Err(error) = unless_interrupted(deadline.limit(&spec.cluster_name, injecting)).await {
        // The fault would otherwise strike later, when no one expects it.
        writes::delete(&host.api(), &copies::find::<NodeFault>(host, &name).await?).await?;
        return fail(format!("{error}. The fault has been deleted"));
    }
    drop(progress);
    terminal::result(name + "\n")
}

async fn list(host: &HostApi, arguments: List) -> Result {
    let (faults, if_empty) = (arguments.fetch(host).await?, "No faults. `nestkube fault inject` makes one.");
    arguments.show(faults, if_empty, "CLUSTER NODE ACTION STATE ENDS SETTINGS", |fault: &NodeFault| {
        let (spec, status) = (fault.spec.clone(), fault.status.clone().unwrap_or_default());
        let settings = json!(spec.settings).as_object().cloned().unwrap_or_default().into_iter();
        let settings = settings.map(|(name, value)| format!("{name}={value}").replace('"', ""));
        let peers = (!spec.peers.is_empty()).then(|| format!("peers={}", spec.peers.join(",")));
        vec![
            spec.cluster_name,
            spec.node_name,
            format!("{:?}", spec.action),
            listing::ready_reason(&status.conditions),
            listing::time(status.ends_at),
            Vec::from_iter(settings.chain(peers)).join(" "),
        ]
    })
}

/// Shortens each fault's duration before it is deleted, since only a fault that exists can report that it has healed.
async fn heal(host: &HostApi, faults: &[NodeFault]) -> Result {
    let (api, progress) = (host.api::<NodeFault>(), Progress::new());
    for fault in faults {
        apply::patch_spec(host, fault, json!({"duration": "1s"})).await?;
    }
    for fault in faults {
        let name = fault.name_any();
        let healing = wait::until(&progress, async || {
            let status = api.get_opt(&name).await?.and_then(|now| now.status).filter(|it| it.started_at.is_some());
            let Some(ready) = status.as_ref().and_then(|it| conditions::find(&it.conditions, READY)) else {
                return Ok(true);
            };
            let reason = Reason::parse(&ready.reason);
            if reason == Some(Reason::Healing) {
                progress.step(&format!("{name}: {}", ready.message));
            }
            Ok(matches!(reason, Some(Reason::Healed | Reason::ClusterLost | Reason::DiskNotFound)))
        });
        healing.await?;
        writes::delete(&api, fault).await?;
        progress.step(&format!("Healed {name}"));
    }
    Ok(())
}
