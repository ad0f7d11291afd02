//! `nestkube list` and `nestkube status`.

use serde_json::json;

use super::{
    Result, Target, confirmed,
    listing::{self, Format, List, heading},
    naming::ClusterName,
    terminal,
};
use crate::{
    api::{
        cluster::LocalCluster,
        conditions::{self, DNS_HEALTHY, RECONCILING, STALLED},
        names::CLUSTER_UID_LABEL,
        node_vm::NodeVM,
        units::Size,
    },
    k8s::ObjectExt,
};

#[derive(Debug, clap::Args)]
pub struct Status {
    #[command(flatten)]
    cluster: ClusterName,
    /// The output format.
    #[arg(short, long, default_value = "table")]
    output: Format,
}

pub async fn list(target: &Target, arguments: List) -> Result {
    let host = target.connect().await?;
    let operator_is_live = confirmed::check_operator(&target.folders, &host).await?;
    let mut clusters: Vec<LocalCluster> = arguments.fetch(&host).await?;
    clusters.iter_mut().for_each(|cluster| confirmed::withhold_unconfirmed(cluster, operator_is_live));
    let needs_vms = arguments.output == Format::Table && !clusters.is_empty();
    let vms: Vec<NodeVM> = if needs_vms { arguments.fetch(&host).await? } else { Vec::new() };
    let used_memory = |cluster: &LocalCluster| {
        let own = vms.iter().filter(|vm| operator_is_live && vm.label(CLUSTER_UID_LABEL) == Some(cluster.uid_str()));
        let used: Size = own.filter_map(NodeVM::used_memory).sum();
        if used == Size::default() { "-".into() } else { used.to_string() }
    };
    let titles = "PHASE NODES DNS VERSION ACCELERATOR MEMORY REASON EXPIRES";
    arguments.show(clusters, "No clusters. `nestkube up` creates one.", titles, |cluster| {
        let status = cluster.status.clone().unwrap_or_default();
        vec![
            format!("{:?}", status.phase),
            format!("{}/{}", status.ready_nodes, status.nodes),
            conditions::find(&status.conditions, DNS_HEALTHY).map(|dns| dns.status.clone()).unwrap_or_default(),
            status.resolved.as_ref().map(|resolved| resolved.kubernetes_version.to_string()).unwrap_or_default(),
            status.accelerator.map(|accelerator| accelerator.as_str().into()).unwrap_or_default(),
            used_memory(cluster),
            listing::ready_reason(&status.conditions),
            listing::time(status.expires_at),
        ]
    })
}

pub async fn status(target: &Target, arguments: Status) -> Result {
    let host = target.connect().await?;
    let operator_is_live = confirmed::check_operator(&target.folders, &host).await?;
    let name = arguments.cluster.resolve(&host).await?;
    let mut cluster = host.cluster(&name).await?;
    confirmed::withhold_unconfirmed(&mut cluster, operator_is_live);
    let mut vms = host.vms_of(&cluster).await?;
    if arguments.output == Format::Json {
        cluster.metadata.managed_fields = None;
        vms.iter_mut().for_each(|vm| vm.metadata.managed_fields = None);
        return terminal::json(&json!({"cluster": cluster, "nodes": vms}));
    }

    let status = cluster.status.unwrap_or_default();
    let endpoint =
        status.external_endpoint.or(status.endpoint).map(|endpoint| format!(", at {endpoint}")).unwrap_or_default();
    let summary =
        format!("{name} is {:?}: {} of {} nodes are Ready{endpoint}", status.phase, status.ready_nodes, status.nodes);
    let summary = summary + &status.registry.map(|name| format!("\nIts registry is {name}")).unwrap_or_default();
    let mut nodes = vec![heading("NODE POOL ADDRESS CPUS MEMORY VM TASK")];
    for vm in &vms {
        let task = vm.spec.task.as_ref().map(|task| match vm.task_state() {
            Some(state) => format!("{:?} {state:?}", task.kind),
            None => format!("{:?} Waiting", task.kind),
        });
        nodes.push(vec![
            vm.spec.node_name.clone(),
            vm.spec.pool.as_ref().map_or("-".into(), |pool| pool.name.clone()),
            vm.status.as_ref().and_then(|status| status.address.clone()).unwrap_or_default(),
            vm.spec.machine.cpus.to_string(),
            vm.spec.machine.memory.to_string(),
            if operator_is_live { format!("{:?}", vm.state()) } else { "Unknown".into() },
            task.unwrap_or_default(),
        ]);
    }
    let mut rows = vec![heading("CONDITION STATUS REASON MESSAGE")];
    // Reconciling and Stalled repeat another condition, and are worth a row only when True.
    let shown = status
        .conditions
        .into_iter()
        .filter(|it| it.status == "True" || ![RECONCILING, STALLED].contains(&it.type_.as_str()));
    rows.extend(shown.map(|it| vec![it.type_, it.status, it.reason, it.message]));
    terminal::result(format!("{summary}\n\n{}\n{}", terminal::table(&nodes), terminal::table(&rows)))
}
