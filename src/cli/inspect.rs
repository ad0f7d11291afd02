//! `nestkube list` and `nestkube status`.

use kube::{Api, ResourceExt, api::ListParams};
use serde_json::json;

use super::{Result, Target, confirmed, terminal};
use crate::{
    api::{
        cluster::LocalCluster,
        conditions::{self, DNS_HEALTHY, READY, RECONCILING, STALLED},
        names::CLUSTER_UID_LABEL,
        node_vm::NodeVM,
        units::Size,
    },
    k8s::ObjectExt,
};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
}

#[derive(Debug, clap::Args)]
pub struct List {
    /// List those of every namespace.
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// The output format.
    #[arg(short, long, default_value = "table")]
    pub output: Format,
}

#[derive(Debug, clap::Args)]
pub struct Status {
    /// The cluster.
    name: String,
    /// The output format.
    #[arg(short, long, default_value = "table")]
    output: Format,
}

pub fn heading(titles: &str) -> Vec<String> {
    titles.split(' ').map(String::from).collect()
}

pub async fn list(target: &Target, arguments: List) -> Result {
    let host = target.connect().await?;
    let api: Api<LocalCluster> = if arguments.all_namespaces { Api::all(host.client.clone()) } else { host.api() };
    let operator_is_live = confirmed::check_operator(&target.folders, &host).await?;
    let mut clusters = api.list(&ListParams::default()).await?.items;
    clusters.iter_mut().for_each(|cluster| confirmed::withhold_unconfirmed(cluster, operator_is_live));
    if arguments.output == Format::Json {
        clusters.iter_mut().for_each(|cluster| cluster.metadata.managed_fields = None);
        return terminal::json(&json!({"apiVersion": "v1", "kind": "List", "items": clusters}));
    }
    if clusters.is_empty() {
        eprintln!("No clusters. `nestkube up` creates one.");
        return Ok(());
    }
    let vms: Api<NodeVM> = if arguments.all_namespaces { Api::all(host.client.clone()) } else { host.api() };
    let vms = vms.list(&ListParams::default()).await?.items;
    let used_memory = |cluster: &LocalCluster| {
        let own = vms.iter().filter(|vm| operator_is_live && vm.label(CLUSTER_UID_LABEL) == Some(cluster.uid_str()));
        let used: Size = own.filter_map(NodeVM::used_memory).sum();
        if used == Size::default() { "-".into() } else { used.to_string() }
    };
    let mut rows = vec![heading("NAMESPACE NAME PHASE NODES DNS VERSION ACCELERATOR MEMORY REASON EXPIRES")];
    for cluster in clusters {
        let status = cluster.status.clone().unwrap_or_default();
        let condition = |kind: &str| conditions::find(&status.conditions, kind);
        rows.push(vec![
            cluster.namespace().unwrap_or_default(),
            cluster.name_any(),
            format!("{:?}", status.phase),
            format!("{}/{}", status.ready_nodes, status.nodes),
            condition(DNS_HEALTHY).map(|dns| dns.status.clone()).unwrap_or_default(),
            status.resolved.as_ref().map(|resolved| resolved.kubernetes_version.to_string()).unwrap_or_default(),
            status.accelerator.map(|accelerator| accelerator.as_str().into()).unwrap_or_default(),
            used_memory(&cluster),
            condition(READY).map(|ready| ready.reason.clone()).unwrap_or_default(),
            status.expires_at.as_ref().map(|end| end.0.to_string()).unwrap_or_default(),
        ]);
    }
    terminal::result(terminal::table(&rows))
}

pub async fn status(target: &Target, arguments: Status) -> Result {
    let host = target.connect().await?;
    let operator_is_live = confirmed::check_operator(&target.folders, &host).await?;
    let mut cluster = host.cluster(&arguments.name).await?;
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
    let summary = format!(
        "{} is {:?}: {} of {} nodes are Ready{endpoint}",
        arguments.name, status.phase, status.ready_nodes, status.nodes
    );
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
