//! The names and labels by which nestkube's objects find each other.

use super::{
    addressing::Slot,
    ids::{self, HostName, Uid},
};

/// nestkube's own namespace in the host API, unless the chart is installed in another.
pub const SYSTEM_NAMESPACE: &str = "nestkube-system";
/// On the CRDs that the chart installs: its namespace.
pub const SYSTEM_NAMESPACE_ANNOTATION: &str = "nestkube.dev/system-namespace";
pub const OPERATOR_LEASE: &str = "nestkube-operator";
pub const FIELD_MANAGER: &str = "nestkube";

pub const CLUSTER_LABEL: &str = "nestkube.dev/cluster";
pub const CLUSTER_UID_LABEL: &str = "nestkube.dev/cluster-uid";
pub const POOL_LABEL: &str = "nestkube.dev/pool";
/// On the clusters and snapshots that a LocalClusterPool has made: its name, and its UID.
pub const CLUSTER_POOL_LABEL: &str = "nestkube.dev/cluster-pool";
pub const CLUSTER_POOL_UID_LABEL: &str = "nestkube.dev/cluster-pool-uid";
/// On a claimed cluster: the claim's name.
pub const CLAIM_LABEL: &str = "nestkube.dev/claim";
/// On a claimed cluster: the time of the claim.
pub const CLAIMED_AT: &str = "nestkube.dev/claimed-at";
/// On a HostSnapshot: the UID of its LocalClusterSnapshot.
pub const SNAPSHOT_UID_LABEL: &str = "nestkube.dev/snapshot-uid";
pub const HOST_LABEL: &str = "nestkube.dev/host";
pub const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";

/// On a cluster's Pod: its [`ProcessRole`].
pub const PROCESS_ROLE_LABEL: &str = "nestkube.dev/seat";
/// On a VM's Pod: the UID of its NodePool, or `control-plane`.
pub const GROUP_LABEL: &str = "nestkube.dev/group";
/// On a gateway's Pod: whether the cluster's Service selects this Pod.
pub const ENTRANCE_LABEL: &str = "nestkube.dev/entrance";
/// On the cluster from which a pool builds its snapshot, or on a snapshot to import: the hosts that may get it,
/// separated by commas.
pub const HOSTS_ANNOTATION: &str = "nestkube.dev/hosts";
/// On an object in nestkube's namespace: the namespace of the cluster that it belongs to.
pub const CLUSTER_NAMESPACE_LABEL: &str = "nestkube.dev/cluster-namespace";
/// On a Pod, a Service or an add-on: a digest of the inputs from which it was built, to tell when it is out of date.
pub const DIGEST_ANNOTATION: &str = "nestkube.dev/digest";
/// A user sets this on a Node of a cluster to have that node replaced.
pub const REPLACE_ANNOTATION: &str = "nestkube.dev/replace";
/// On a NodeVM: when its drain began.
pub const DRAINING_SINCE: &str = "nestkube.dev/draining-since";
/// On a NodeVM: why nestkube replaces it without a user having asked. Its disks then outlive the NodeVM.
pub const GIVEN_UP: &str = "nestkube.dev/given-up";
/// A user sets this on a LocalCluster to destroy kept disks: their UIDs, separated by commas.
pub const DISCARD_DISKS: &str = "nestkube.dev/discard-disks";
/// On the Pod whose eviction shows that its Node is being drained. As an annotation on a VMHost: that Pod has existed.
pub const DRAIN_SENTINEL: &str = "nestkube.dev/drain-sentinel";

pub const OPERATOR_FINALIZER: &str = "nestkube.dev/operator";
pub const AGENT_FINALIZER: &str = "nestkube.dev/agent";

/// The pattern for the name of an object that another one refers to.
pub const NAME: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub const NODE_NAME: &str = "^(control-plane|worker)-[1-9]?[0-9]$";
/// The prefix of the name of a site's first node-access Secret.
pub const FIRST_ACCESS: &str = "access-";
/// Leaves room for `-workers` inside a label value.
pub const MAX_CLUSTER_NAME: usize = 50;

/// The keys of the Secret that carries a site's node-access certificates.
pub const ACCESS_KEYS: [&str; 4] = ["ca.crt", "tls.crt", "tls.key", "admin"];
/// The keys of a task Secret: a tar archive to unpack at the guest's root, and the script to run.
pub const TASK_FILES_KEY: &str = "files.tar";
pub const TASK_SCRIPT_KEY: &str = "script";
/// The name that clients verify if they honour `tls-server-name`. Every API server's certificate has it.
pub const API_SERVER_NAME: &str = "kubernetes";
/// The name in the node-access port's certificate.
pub const ACCESS_SERVER_NAME: &str = "nestkube-nodes";

/// An ALPN protocol that the operator offers to a cluster's API, so that a gateway does not take it for a user.
pub const OPERATOR_PROTOCOL: &str = "nestkube-operator";

/// The user of the volume provisioner on a cluster's control plane.
pub const VOLUMES_USER: &str = "nestkube:volumes";
/// The keys of the kubeconfig Secret.
pub const KUBECONFIG_KEY: &str = "value";
pub const EXTERNAL_KUBECONFIG_KEY: &str = "external";

/// The folder, in a Node's state folder, that holds the socket directory of each Pod.
pub const SOCKET_DIRS_FOLDER: &str = "seats";

/// Which of a cluster's processes a Pod is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProcessRole {
    Gateway,
    Vm(Slot),
}

impl ProcessRole {
    pub fn name(self) -> String {
        match self {
            Self::Gateway => "gateway".into(),
            Self::Vm(slot) => slot.to_string(),
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        if name == "gateway" { Some(Self::Gateway) } else { name.parse().ok().map(|slot| Self::Vm(Slot(slot))) }
    }

    /// The directory of the socket by which the agent reaches this Pod, relative to the state folder.
    pub fn socket_dir(self, cluster_uid: &Uid) -> String {
        format!("{SOCKET_DIRS_FOLDER}/{cluster_uid}/{}", self.name())
    }
}

/// The name of a cluster's Service. The Services of all clusters are in nestkube's namespace, so the name includes a
/// digest of the UID. It has a prefix because a Service's name must start with a letter.
pub fn service(cluster: &str, cluster_uid: &Uid) -> String {
    format!("lc-{cluster}-{}", ids::fingerprint(cluster_uid.as_str(), 9))
}

/// The second Service of an exposed cluster, with the ports that are not exposed.
pub fn private_service(cluster: &str, cluster_uid: &Uid) -> String {
    format!("lp-{cluster}-{}", ids::fingerprint(cluster_uid.as_str(), 9))
}

/// The name of a cluster's Pod. A cluster has a gateway on each of its hosts, so `host` is given for a gateway.
pub fn pod(cluster: &str, cluster_uid: &Uid, role: ProcessRole, host: Option<&HostName>) -> String {
    let host = host.map(|host| format!("-{}", ids::fingerprint(host.as_str(), 8))).unwrap_or_default();
    format!("{}-{}{host}", service(cluster, cluster_uid), role.name())
}

/// The slot for which nestkube would give out this name. A user's own Node can have such a name too.
pub fn slot_of(node: &str) -> Option<Slot> {
    let number = node.strip_prefix("worker-").or(node.strip_prefix("control-plane-"))?;
    number.parse().ok().map(Slot).filter(|slot| slot.to_string() == number)
}

/// Whether `text` matches [`NAME`].
pub fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(|c| is_plain(c) || c == '-')
}

pub fn agent_lease(host: &HostName) -> String {
    format!("nestkube-agent-{host}")
}

pub fn node_vm(cluster: &str, slot: Slot) -> String {
    format!("{cluster}-{slot}")
}

pub fn site(cluster: &str, host: &HostName) -> String {
    format!("{cluster}.{host}")
}

pub fn owned_pool(cluster: &str) -> String {
    format!("{cluster}-workers")
}

pub fn ca_secret(cluster: &str) -> String {
    format!("{cluster}-ca")
}

/// The Secret with a snapshot's CA. A cluster's name has no dot, so this cannot collide with a cluster's Secret.
pub fn snapshot_secret(snapshot: &str) -> String {
    format!("{snapshot}.snapshot-ca")
}

/// The name of a fork's copy of its parent's NodePool `pool`. `pools` names all NodePools of the parent.
pub fn forked_pool(fork: &str, parent: &str, pool: &str, pools: &[&str]) -> String {
    let own = pool.strip_prefix(parent).and_then(|rest| rest.strip_prefix('-')).filter(|own| !pools.contains(own));
    let name = format!("{fork}-{}", own.unwrap_or(pool));
    if name.len() <= 63 { name } else { format!("{fork}-{}", ids::fingerprint(pool, 12)) }
}

pub fn kubeconfig_secret(cluster: &str) -> String {
    format!("{cluster}-kubeconfig")
}

pub fn admin_user(cluster_uid: &Uid) -> String {
    format!("nestkube:admin:{cluster_uid}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forks_pools_have_distinct_names_that_fit() {
        let long = "p".repeat(63);
        let pools = ["demo-workers", "gpu", "demo-gpu", &long];
        let names = pools.map(|pool| forked_pool("copy", "demo", pool, &pools));
        assert_eq!(names[..3], ["copy-workers", "copy-gpu", "copy-demo-gpu"]);
        assert!(names[3].starts_with("copy-") && names[3].len() <= 63);
    }
}
