//! Every effect that the cluster controller can have.

use std::{net::Ipv4Addr, sync::Arc};

use k8s_openapi::api::core::v1::Node;

use crate::{
    api::{
        Timestamp,
        ids::{ApiUrl, TaskId},
        impairment::Impairment,
        node_vm::{Halt, NodeVM, NodeVMSpec, Task, TaskKind},
        pool::{NodePool, NodePoolSpec},
        ports::SitePort,
        site::{ClusterSite, ClusterSiteSpec},
        snapshot::LocalClusterSnapshot,
        upkeep::KeptDisk,
    },
    k8s::index::Key,
    kubeadm::{ClusterSettings, NodeSettings},
    nested::{PodView, addons::Addon},
    operator::{cluster::manifests::WantedPod, events::Event, summaries::PodSummary},
};

#[derive(Debug)]
pub struct PlannedAction {
    pub action: Action,
    /// Published if the action changed anything.
    pub event: Option<Event>,
}

#[derive(Debug)]
pub enum Action {
    AddFinalizer,
    /// Discard the kept disks, delete the Secrets, Pods and Service, and remove the finalizer.
    Release,

    /// Delete the LocalCluster, unless it has changed.
    Expire,

    /// The temporary snapshot that a fork of a cluster or of an image starts from.
    CreateSnapshot(Box<LocalClusterSnapshot>),
    /// Merge this into the cluster's spec.
    PatchSpec(serde_json::Value),

    CreateKeys,
    CopyKeys(Arc<LocalClusterSnapshot>),
    /// For the endpoint, and then the external one if there is one.
    WriteKubeconfig {
        endpoints: Vec<ApiUrl>,
        /// What the Secret is marked with, to tell when it is out of date.
        mark: String,
    },
    CreateAccessSecret {
        name: String,
        /// The public key to seal it to.
        recipient: Option<String>,
    },
    /// For a join, its token too.
    CreateTaskSecret {
        task: Task,
        cluster: Box<ClusterSettings>,
        node: NodeSettings,
        /// The public key to seal it to.
        recipient: Option<String>,
    },
    DeleteTaskSecret {
        name: String,
        join: Option<TaskId>,
    },

    CreateSite(ClusterSiteSpec),
    UpdateSite(Arc<ClusterSite>),
    DeleteSite(Arc<ClusterSite>),
    CreatePool(NodePoolSpec),
    CopyPool(String, NodePoolSpec),
    UpdatePool(Arc<NodePool>),
    DeletePool(Arc<NodePool>),
    CreateVm(NodeVMSpec),
    SetTask(Arc<NodeVM>, Task),
    SetHibernated(Arc<NodeVM>, bool),
    SetHalt(Arc<NodeVM>, Option<Halt>),
    SetImpairments(Arc<NodeVM>, Vec<Impairment>),
    /// With an id, so that it happens once.
    Reset(Arc<NodeVM>, String),
    MarkForReplacement(Arc<NodeVM>),
    BeginDrain(Arc<NodeVM>, Timestamp),
    /// Marks a node that no user has asked to remove with the cause, so that its disks are kept. With a time, its drain begins too.
    GiveUp(Arc<NodeVM>, &'static str, Option<Timestamp>),
    DeleteVm(Arc<NodeVM>),
    DiscardDisk(KeptDisk),

    // In nestkube's namespace, on a host cluster.
    CreateHostPod(WantedPod),
    DeleteHostPod(Arc<PodSummary>),
    SetEntrance(Arc<PodSummary>, bool),
    WriteService {
        /// Besides its own two.
        ports: Vec<SitePort>,
    },
    WritePrivateService {
        ports: Vec<SitePort>,
    },
    DeletePrivateService,

    // In the nested cluster.
    ApplyAddon(Addon),
    ApplyManifests,
    ForgetManifests,
    GiveAddress(Key, Ipv4Addr),
    PatchNode(Arc<Node>, serde_json::Value),
    DeleteNode(Arc<Node>),
    DeletePod(PodView),
}

impl Action {
    /// Whether the action could do harm if it was planned from a stale cache, or if the plan's status is not stored first.
    /// See [`super::Plan::needs_live_read`].
    pub fn needs_live_read(&self) -> bool {
        match self {
            Self::CreateVm(_) | Self::BeginDrain(..) | Self::GiveUp(..) | Self::DeleteVm(_) | Self::Reset(..) => true,
            Self::DiscardDisk(_) => true,
            Self::SetTask(_, task) => {
                !matches!(task.kind, TaskKind::Init | TaskKind::Join | TaskKind::Configure | TaskKind::RepairNetwork)
            }
            _ => false,
        }
    }

    /// Whether it changes what a session sees.
    pub fn is_nested(&self) -> bool {
        matches!(
            self,
            Self::ApplyAddon(_)
                | Self::GiveAddress(..)
                | Self::PatchNode(..)
                | Self::DeleteNode(_)
                | Self::DeletePod(_)
        )
    }
}
