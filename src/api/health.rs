//! What the health checks inside a node can find.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The component or disk of the node that does not work.
    pub part: Part,
    /// What is wrong with that part.
    pub symptom: Symptom,
}

// Causes come before their effects, and findings are reported in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Part {
    RootDisk,
    VolumeDisk,
    Containerd,
    ContainerRuntime,
    Kubelet,
    Etcd,
    APIServer,
    ControllerManager,
    Scheduler,
    KubeProxy,
    CNIConfig,
    CNIPlugin,
    APIConnection,
    NodeService,
    VolumeProvisioner,
    NFSServer,
    HealthChecks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Symptom {
    Full,
    ReadOnly,
    NotRunning,
    Frozen,
    Missing,
    Failing,
    LeaseNotRenewed,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let part = match self.part {
            Part::RootDisk => "the root disk",
            Part::VolumeDisk => "the volumes' disk",
            Part::Containerd => "containerd",
            Part::ContainerRuntime => "crun or containerd's shim",
            Part::Kubelet => "the kubelet",
            Part::Etcd => "etcd",
            Part::APIServer => "kube-apiserver",
            Part::ControllerManager => "kube-controller-manager",
            Part::Scheduler => "kube-scheduler",
            Part::KubeProxy => "kube-proxy",
            Part::CNIConfig => "the CNI config in /etc/cni/net.d",
            Part::CNIPlugin => "a CNI plugin in /opt/cni/bin",
            Part::APIConnection => "the connection to the API server",
            Part::NodeService => "nestkube-node.service, for NetworkPolicies and local volumes,",
            Part::VolumeProvisioner => "the volume provisioner",
            Part::NFSServer => "the volumes' NFS server",
            Part::HealthChecks => "nestkube's health check",
        };
        let symptom = match self.symptom {
            Symptom::Full => "is full",
            Symptom::ReadOnly => "is read-only",
            Symptom::NotRunning => "is not running",
            Symptom::Frozen => "is frozen",
            Symptom::Missing => "is missing",
            Symptom::Failing => "fails",
            Symptom::LeaseNotRenewed => "has stopped renewing its Lease",
        };
        write!(formatter, "{part} {symptom}")
    }
}
