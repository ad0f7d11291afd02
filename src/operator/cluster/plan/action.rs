//! Every effect that the cluster controller can have.

use std::{net::Ipv4Addr, sync::Arc};

use k8s_openapi::api::core::v1::Node;

use crate::{
    api::{
        Timestamp,
        node_vm::{NodeVM, NodeVMSpec, Task},
        pool::{NodePool, NodePoolSpec},
        ports::SitePort,
        site::{ClusterSite, ClusterSiteSpec},
        snapshot::LocalClusterSnapshot,
    },
    client::groups::Key,
    kubeadm::{ClusterSettings, NodeSettings},
    nested::{PodView, addons::Addon},
    operator::{cluster::manifests::WantedPod, facts::PodFacts, notice::Notice},
};

#[derive(Debug)]
pub struct Step {
    pub action: Action,
    /// Published if the action changed anything.
    pub notice: Option<Notice>,
}

#[derive(Debug)]
pub enum Action {
    AddFinalizer,
    /// Delete the Secrets, Pods and Service, and remove the finalizer.
    Release,

    /// Delete the LocalCluster, unless it has changed.
    Expire,

    CreateKeys,
    CopyKeys(Arc<LocalClusterSnapshot>),
    /// For the endpoint, and then the external one if there is one.
    WriteKubeconfig {
        endpoints: Vec<String>,
    },
    CreateAccessSecret {
        name: String,
    },
    /// For a join, its token too.
    CreateTaskSecret {
        task: Task,
        cluster: Box<ClusterSettings>,
        node: NodeSettings,
    },
    DeleteTaskSecret {
        name: String,
        join: Option<String>,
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
    BeginDrain(Arc<NodeVM>, Timestamp),
    DeleteVm(Arc<NodeVM>),

    // In nestkube's namespace, on a host cluster.
    CreateHostPod(WantedPod),
    DeleteHostPod(Arc<PodFacts>),
    /// With these ports besides its own two.
    WriteService(Vec<SitePort>),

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
