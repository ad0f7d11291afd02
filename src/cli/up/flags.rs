//! The flags of `up` that describe a cluster, and the fields that they set.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::spellings::{self, VersionWish};
use crate::{
    api::{
        addressing::MAX_NODES,
        cluster::LocalCluster,
        machine::{Machine, MachineSpec},
        names,
        pool::NodePool,
        ports::FixedPort,
        snapshot::Source,
        units::{Size, Span},
    },
    cli::{Result, fail, image::Sources},
};

#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct Flags {
    /// The number of nodes, control plane included. All of them run pods [default: 1, or as the cluster has]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_NODES)))]
    nodes: Option<u32>,
    /// The number of control-plane nodes: 1, 3 or 5 [default: 1]
    #[arg(long, value_name = "N", value_parser = control_plane_count)]
    control_planes: Option<u32>,
    /// The number of each node's CPUs. It cannot be changed later [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=64))]
    cpus: Option<u32>,
    /// Each node's memory, such as 4g, or 4096 in MiB. It cannot be changed later [default: 2g]
    #[arg(long, value_name = "SIZE", value_parser = spellings::size)]
    memory: Option<Size>,
    /// The size of each node's disk. It cannot be changed later [default: 20g]
    #[arg(long, alias = "disk-size", value_name = "SIZE", value_parser = spellings::size)]
    disk: Option<Size>,
    /// The version of Kubernetes, such as 1.34 or v1.34.3.
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<VersionWish>,
    /// Publish a node port at a fixed port of the host, such as 8080:30080 or 5353:30053/udp. May be repeated.
    #[arg(long, alias = "ports", value_name = "HOST:NODE", value_delimiter = ',', value_parser = spellings::port)]
    port: Vec<FixedPort>,
    /// Let pods reach this TCP port of the host's loopback, at host.nestkube.internal. May be repeated.
    #[arg(long, value_name = "PORT", value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..))]
    host_service: Vec<u16>,
    /// Delete the cluster this long after its creation, such as 4h.
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
}

fn control_plane_count(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|count| [1, 3, 5].contains(count)).ok_or("give 1, 3 or 5")
}

/// The number of control-plane nodes that the cluster is to have.
pub fn control_planes(cluster: &LocalCluster) -> u32 {
    let resolved = cluster.status.as_ref().and_then(|status| status.resolved.as_ref());
    cluster.spec.control_plane.replicas.or(resolved.map(|it| it.control_plane_replicas)).unwrap_or(1)
}

/// Whether the NodePool `pool` is changed through its cluster's `spec.workers`. A fork's copy of such a pool is not:
/// `spec.workers` would take it over, and drop its labels and taints.
pub fn is_sized_by_cluster(pool: &str, cluster: &LocalCluster, pools: &[NodePool]) -> bool {
    pool == names::owned_pool(&cluster.name_any())
        && (cluster.spec.workers.is_some() || pools.iter().all(|it| it.name_any() != pool))
}

/// How many of `nodes` are left for one NodePool.
pub fn workers_among(nodes: u32, control_planes: u32, in_other_pools: u32) -> Result<u32> {
    match (nodes.checked_sub(control_planes + in_other_pools), in_other_pools) {
        (Some(workers), _) => Ok(workers),
        (None, 0) => fail(format!("--nodes counts the {control_planes} control-plane nodes too; see --control-planes")),
        (None, _) => fail(format!(
            "the cluster already has {in_other_pools} workers in NodePools of their own; `nestkube scale --pool` scales those"
        )),
    }
}

impl Flags {
    /// The fields of a machine that the flags set, without those that `existing` has anyway. The API refuses to add a
    /// field to a control plane's machine later, even with the value that it has by default.
    fn machine(&self, existing: Option<&Machine>) -> Option<MachineSpec> {
        let spec = MachineSpec {
            cpus: self.cpus.filter(|cpus| existing.is_none_or(|it| it.cpus != *cpus)),
            memory: self.memory.filter(|memory| existing.is_none_or(|it| it.memory != *memory)),
            disk: self.disk.filter(|disk| existing.is_none_or(|it| it.disk != *disk)),
            ..MachineSpec::default()
        };
        (spec != MachineSpec::default()).then_some(spec)
    }

    /// The spec of a new cluster, or a merge patch for that of the `existing` one.
    pub fn spec(&self, existing: Option<&LocalCluster>, pools: &[NodePool], sources: &Sources) -> Result<Value> {
        let own_pool = existing.map(|cluster| names::owned_pool(&cluster.name_any()));
        let (own, others): (Vec<&NodePool>, Vec<&NodePool>) = pools.iter().partition(|it| it.metadata.name == own_pool);
        let has_workers = !own.is_empty() || existing.is_some_and(|cluster| cluster.spec.workers.is_some());
        let (mut spec, in_other_pools) = (json!({}), others.iter().map(|pool| pool.spec.replicas).sum());
        if let Some(replicas) = self.control_planes {
            spec["controlPlane"]["replicas"] = json!(replicas);
        }
        if let Some(nodes) = self.nodes {
            let control_planes = self.control_planes.or(existing.map(control_planes)).unwrap_or(1);
            let workers = workers_among(nodes, control_planes, in_other_pools)?;
            spec["controlPlane"]["schedulable"] = json!("Always");
            if workers > 0 || has_workers {
                spec["workers"]["replicas"] = json!(workers);
            }
        }
        // Workers that are added later get the same size.
        if existing.is_none() && spec["workers"].is_null() && self.machine(None).is_some() {
            spec["workers"]["replicas"] = json!(0);
        }
        if let Some(machine) = self.machine(None).filter(|_| has_workers || !spec["workers"].is_null()) {
            spec["workers"]["machine"] = json!(machine);
        }
        self.add_settings(&mut spec, existing, sources).map(|()| spec)
    }

    /// The spec of a new fork. Its nodes are those of the snapshot, so the flags may only describe those.
    pub fn spec_of_fork(&self, snapshot: Option<&Source>, sources: &Sources) -> Result<Value> {
        if let Some(Source { nodes, .. }) = snapshot {
            let control_planes = nodes.iter().filter(|node| node.pool.is_none()).count();
            let counts =
                [("--nodes", self.nodes, nodes.len()), ("--control-planes", self.control_planes, control_planes)];
            for (flag, wanted, found) in counts {
                if wanted.is_some_and(|wanted| wanted as usize != found) {
                    return fail(format!(
                        "the snapshot needs {flag} {found}; `nestkube scale` changes that in the fork"
                    ));
                }
            }
            if let Some(node) = nodes.iter().find(|node| !node.machine.meets(&self.machine(None))) {
                let Machine { cpus, memory, disk, .. } = node.machine;
                let name = &node.node_name;
                return fail(format!("the snapshot's {name} has {cpus} CPUs, {memory} of memory and {disk} of disk"));
            }
        }
        let mut spec = json!({});
        if self.nodes.is_some() {
            spec["controlPlane"]["schedulable"] = json!("Always");
        }
        self.add_settings(&mut spec, None, sources).map(|()| spec)
    }

    /// Sets the fields of a cluster's spec that do not depend on its workers.
    fn add_settings(&self, spec: &mut Value, existing: Option<&LocalCluster>, sources: &Sources) -> Result {
        let resolved = existing
            .map(|it| it.status.as_ref().and_then(|it| it.resolved.clone()).unwrap_or_else(|| it.spec.resolve()));
        if let Some(machine) = self.machine(resolved.as_ref().map(|it| &it.control_plane_machine)) {
            spec["controlPlane"]["machine"] = json!(machine);
        }
        if let Some(wish) = &self.kubernetes_version {
            spec["kubernetesVersion"] = json!(wish.resolve(existing, sources)?);
        }
        // A merge patch replaces a list, so it has to repeat the entries that stay.
        let network = existing.map_or_else(|| spec["network"].clone(), |cluster| json!(cluster.spec.network));
        let entries = |list: &str| network[list].as_array().cloned().unwrap_or_default().into_iter();
        if !self.port.is_empty() {
            let stays = |old: &Value| !self.port.iter().any(|new| new.clashes_with(old));
            spec["network"]["ports"] =
                entries("ports").filter(stays).chain(self.port.iter().map(|new| json!(new))).collect();
        }
        if !self.host_service.is_empty() {
            let new = Vec::from_iter(self.host_service.iter().map(|port| json!({"port": port})));
            spec["network"]["hostServices"] =
                entries("hostServices").filter(|old| !new.contains(old)).chain(new.clone()).collect();
        }
        if let Some(ttl) = self.ttl {
            spec["ttl"] = json!(ttl);
        }
        Ok(())
    }

    /// Adds the flags to a kind config's translation, which is a LocalCluster and its NodePools. kind has no sizes.
    pub fn add_to_kind(&self, objects: &mut [DynamicObject], sources: &Sources) -> Result {
        let Some((cluster, pools)) = objects.split_first_mut() else { return Ok(()) };
        self.add_settings(&mut cluster.data["spec"], None, sources)?;
        if let Some(machine) = self.machine(None) {
            let templates = pools.iter_mut().map(|pool| &mut pool.data["spec"]);
            templates.chain(cluster.data["spec"].get_mut("workers")).for_each(|it| it["machine"] = json!(machine));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        flags: Flags,
        #[command(flatten)]
        sources: Sources,
    }

    fn spec(line: &str, existing: Option<Value>) -> Value {
        let Line { flags, sources } = Line::parse_from(format!("up {line}").split_whitespace());
        let existing = existing.map(|spec| LocalCluster::new("a", serde_json::from_value(spec).unwrap()));
        flags.spec(existing.as_ref(), &[], &sources).unwrap()
    }

    #[test]
    fn every_flag_sets_its_field() {
        let line = "--nodes 4 --control-planes 3 --cpus 4 --memory 4096 --disk-size 30g --kubernetes-version 1.33 \
                    --port 8080:30080 --host-service 5432,6379 --ttl 90m";
        let machine = json!({"cpus": 4, "memory": "4Gi", "disk": "30Gi"});
        let expected = json!({
            "kubernetesVersion": "v1.33.4", "ttl": "1h30m",
            "controlPlane": {"replicas": 3, "schedulable": "Always", "machine": machine},
            "workers": {"replicas": 1, "machine": machine},
            "network": {
                "ports": [{"name": "tcp-8080", "hostPort": 8080, "nodePort": 30080, "protocol": "TCP"}],
                "hostServices": [{"port": 5432}, {"port": 6379}],
            },
        });
        assert_eq!(spec(line, None), expected);
        assert_eq!(spec("", None), json!({}));
    }

    #[test]
    fn a_port_is_added_to_those_that_a_cluster_has() {
        let existing = spec("--port 80:30080,443:30443 --host-service 1,2", None);
        let expected = spec("--port 443:30443,8080:30080,53:30053 --host-service 1,2,3", None);
        assert_eq!(spec("--port 8080:30080,53:30053 --host-service 2,3", Some(existing)), expected);
    }

    #[test]
    fn flags_that_describe_a_cluster_as_it_is_change_nothing() {
        let existing = json!({"kubernetesVersion": "v1.34.1"});
        assert_eq!(spec("--cpus 2 --memory 2g --kubernetes-version 1.34", Some(existing.clone())), existing);
    }
}
