//! The state of a whole cluster, and the goal that the plan works towards.

use std::rc::Rc;

use k8s_openapi::api::core::v1::Taint;
use kube::ResourceExt;

use super::{
    Fork, Group, NodePhase, NodeState, Prerequisite, Quorum, fork, lifetime, pools, rollback, sleep, upgrade, usage,
};
use crate::{
    api::{
        Timestamp,
        addressing::Slot,
        cluster::{ExpiryAction, LocalClusterSpec, LocalClusterStatus, PowerState, Resolved, Schedulable},
        conditions::api_time,
        ids::{self, Uid},
        names::{OPERATOR_FINALIZER, POOL_LABEL},
        upkeep::{EtcdMember, StorageServer},
    },
    k8s::ObjectExt,
    nested::{ApiState, nodes},
    operator::{cluster::observe::Observed, expiry::Expiry, problem::Problem},
};

/// What the plan is to bring about.
#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    /// The cluster is new. It gets its finalizer before anything is created for it.
    AddFinalizer,
    /// The cluster is being deleted, and nothing of it is left. Someone else's finalizer keeps the object.
    Nothing,
    /// The cluster is being deleted.
    TearDown,
    /// The cluster has expired, and is to be deleted.
    Expire,
    /// `spec.paused` is true.
    Pause,
    /// The cluster is a fork that cannot begin.
    WaitForSnapshot(Prerequisite),
    /// The cluster is being restored, and its VMs are to go.
    RollBack,
    Stop,
    Hibernate,
    Run,
}

pub struct ClusterState<'a> {
    pub observed: &'a Observed,
    pub now: Timestamp,
    pub name: String,
    pub spec: &'a LocalClusterSpec,
    /// The stored status, plus what follows from the observation alone, such as the time of expiry.
    pub status: LocalClusterStatus,
    /// The settings that the nodes are to have. An upgrade begins when the version here changes.
    pub resolved: Resolved,
    pub goal: Goal,
    pub expiry: Option<Expiry>,
    /// Set while the cluster is a fork whose VMs have yet to get the snapshot's files.
    pub fork: Option<Fork<'a>>,
    /// Whether the nested API can be asked, and its answers trusted.
    pub api_is_up: bool,
    /// One for each NodeVM, sorted by slot.
    pub nodes: Vec<Rc<NodeState>>,
    /// The control plane, and then each pool.
    pub groups: Vec<Group>,
    /// etcd's members before this plan.
    pub quorum: Quorum,
    /// Why the version in the spec is not followed yet.
    pub upgrade_problem: Option<Problem>,
    /// Why the cluster runs on although it is to be hibernated.
    pub hibernation_problem: Option<Problem>,
}

/// The goal of a cluster that is new, deleted, expired or paused. These come before `spec.powerState`.
fn overriding_goal(observed: &Observed, expiry: Option<&Expiry>) -> Option<Goal> {
    let cluster = &*observed.cluster;
    let is_gone = observed.vms.is_empty() && observed.sites.is_empty() && observed.service.is_none();
    match (cluster.has_finalizer(OPERATOR_FINALIZER), cluster.is_deleting()) {
        (false, false) => Some(Goal::AddFinalizer),
        (false, true) if is_gone => Some(Goal::Nothing),
        (_, true) => Some(Goal::TearDown),
        (true, false) => match expiry.filter(|expiry| expiry.has_passed()) {
            Some(_) if cluster.spec.expiry_action == ExpiryAction::Hibernate => Some(Goal::Hibernate),
            // A lifetime that the owner did not know of must not delete the cluster.
            Some(expiry) if expiry.is_imposed => Some(Goal::Stop),
            Some(_) => Some(Goal::Expire),
            None => cluster.spec.paused.then_some(Goal::Pause),
        },
    }
}

/// Records that kubeadm has made the cluster. A new cluster and a fork have the etcd members that they began with.
fn note_initialization(observed: &Observed, status: &mut LocalClusterStatus) {
    let joined = || observed.vms.iter().filter(|vm| vm.is_control_plane() && vm.is_provisioned());
    if joined().next().is_some() {
        status.initialized_at.get_or_insert(api_time(observed.now));
    }
    if status.initialized_at.is_some() && status.etcd_members.is_empty() {
        status.etcd_members = joined().map(|vm| EtcdMember { slot: vm.spec.slot, uid: vm.uid_str().into() }).collect();
    }
}

/// A cluster that is still booting for the first time is finished before it sleeps. A fork can sleep from the start,
/// on its snapshot's memory.
fn is_to_sleep(spec: &LocalClusterSpec, status: &LocalClusterStatus) -> bool {
    spec.power_state != PowerState::Running
        && (status.first_ready_at.is_some() || status.has_slept || spec.from.is_some())
}

impl<'a> ClusterState<'a> {
    pub fn derive(observed: &'a Observed) -> Self {
        let spec = &observed.cluster.spec;
        let mut status = observed.cluster.status.clone().unwrap_or_default();
        status.snapshot_size = usage::snapshot_size(observed, &status);
        if spec.from.is_none() {
            status.resolved.get_or_insert_with(|| spec.resolve());
        }
        let expiry = lifetime::derive(observed, &mut status);
        let is_idle = sleep::is_due(observed, &status);
        status.asleep = false;
        let state = |status, goal| Self::new(observed, status, goal, expiry.clone());

        if let Some(goal) = overriding_goal(observed, expiry.as_ref()) {
            return state(status, goal);
        }
        if rollback::derive(observed, &mut status) {
            return state(status, Goal::RollBack);
        }
        match fork::derive(observed, &mut status) {
            Err(prerequisite) => return state(status, Goal::WaitForSnapshot(prerequisite)),
            Ok(Some(fork)) => return Self { fork: Some(fork), ..state(status, Goal::Run) },
            Ok(None) => note_initialization(observed, &mut status),
        }
        if spec.power_state == PowerState::Stopped {
            return state(status, Goal::Stop);
        }
        let mut hibernation_problem = None;
        if is_to_sleep(spec, &status) {
            hibernation_problem = usage::hibernation_problem(observed);
            if hibernation_problem.is_none() {
                return state(status, Goal::Hibernate);
            }
        }
        if is_idle && usage::hibernation_problem(observed).is_none() {
            return state(LocalClusterStatus { asleep: true, ..status }, Goal::Hibernate);
        }
        upgrade::follow_spec(spec, &mut status);
        let current = state(status, Goal::Run);
        let running = match upgrade::begin(&current) {
            Ok(None) => current,
            Ok(Some(resolved)) => state(LocalClusterStatus { resolved: Some(resolved), ..current.status }, Goal::Run),
            Err(problem) => Self { upgrade_problem: Some(problem), ..current },
        };
        Self { hibernation_problem, ..running }
    }

    fn new(observed: &'a Observed, status: LocalClusterStatus, goal: Goal, expiry: Option<Expiry>) -> Self {
        let spec = &observed.cluster.spec;
        let resolved = status.resolved.clone().unwrap_or_else(|| spec.resolve());
        let api_is_up = observed.nested.api == ApiState::Answering
            && observed.vms.iter().any(|vm| vm.is_control_plane() && vm.is_provisioned());
        let node = |vm| Rc::new(NodeState::derive(observed, &resolved, api_is_up, vm));
        let nodes = Vec::from_iter(observed.vms.iter().map(node));
        let storage_slot = status.storage_server.unwrap_or_default().slot;
        let group = |pool| Group::derive(observed, &resolved, &nodes, storage_slot, pool);
        let groups = [None].into_iter().chain(observed.pools.iter().map(Some)).map(group).collect();
        Self {
            observed,
            now: observed.now,
            name: observed.cluster.name_any(),
            spec,
            quorum: Quorum::derive(&status.etcd_members, &nodes),
            status,
            resolved,
            goal,
            expiry,
            fork: None,
            api_is_up,
            nodes,
            groups,
            upgrade_problem: None,
            hibernation_problem: None,
        }
    }

    pub fn uid(&self) -> Uid {
        self.observed.cluster.id()
    }

    /// An unguessable id, which differs for each `purpose` within a plan.
    pub fn new_id(&self, purpose: &str) -> String {
        ids::fingerprint(format!("{}{purpose}", self.observed.entropy), 32)
    }

    /// Whether kubeadm has made the cluster. From then on, the control plane's disks are the cluster.
    pub fn is_initialized(&self) -> bool {
        self.status.initialized_at.is_some()
    }

    pub fn has_expired(&self) -> bool {
        self.expiry.as_ref().is_some_and(Expiry::has_passed)
    }

    pub fn is_to_sleep(&self) -> bool {
        is_to_sleep(self.spec, &self.status)
    }

    /// Whether any VM is, or is becoming, hibernated or shut down.
    pub fn has_sleeping_vms(&self) -> bool {
        self.nodes.iter().any(|node| node.vm.is_to_rest())
    }

    /// Whether all VMs are meant to run. Repairs, rollouts and renewals wait until a fork or a resume has got so far.
    pub fn is_awake(&self) -> bool {
        self.fork.is_none() && !self.has_sleeping_vms()
    }

    /// Whether the nodes have come from saved memory, or are about to, and the cluster has not been Ready since.
    pub fn is_restoring(&self) -> bool {
        self.status.has_slept || self.spec.from.is_some() && self.status.first_ready_at.is_none()
    }

    /// The nodes that are neither draining nor being deleted.
    pub fn staying_nodes(&self) -> impl Iterator<Item = &Rc<NodeState>> {
        self.nodes.iter().filter(|node| !node.is_leaving())
    }

    /// The nodes whose NodeVM is not being deleted.
    pub fn undeleted_nodes(&self) -> impl Iterator<Item = &Rc<NodeState>> {
        self.nodes.iter().filter(|node| node.phase != NodePhase::Deleting)
    }

    /// The nodes in the phase [`NodePhase::Joined`].
    pub fn joined_nodes(&self) -> impl Iterator<Item = &Rc<NodeState>> {
        self.nodes.iter().filter(|node| node.phase == NodePhase::Joined)
    }

    pub fn control_plane_nodes(&self) -> impl Iterator<Item = &Rc<NodeState>> {
        self.nodes.iter().filter(|node| node.is_control_plane)
    }

    /// The control-plane node that is furthest along. Conditions describe the control plane by this one.
    pub fn leading_control_plane_node(&self) -> Option<&Rc<NodeState>> {
        self.control_plane_nodes().min_by_key(|node| {
            let is_down = node.vm.has_begun() && !node.is_running();
            (!node.vm.is_provisioned(), node.is_leaving(), is_down)
        })
    }

    pub fn control_plane_group(&self) -> &Group {
        &self.groups[0]
    }

    pub fn node_in(&self, slot: Slot) -> Option<&Rc<NodeState>> {
        self.nodes.iter().find(|node| node.slot == slot)
    }

    pub fn wanted_workers(&self) -> u32 {
        let in_pools: usize = self.groups[1..].iter().map(|group| group.replicas).sum();
        in_pools as u32 + pools::workers_without_a_pool(self.observed).map_or(0, |(replicas, _)| replicas)
    }

    pub fn wanted_nodes(&self) -> u32 {
        self.resolved.control_plane_replicas + self.wanted_workers()
    }

    pub fn is_upgrading(&self) -> bool {
        self.nodes.iter().any(|node| node.has_old_version)
    }

    /// No worker is created or replaced meanwhile, because no kubelet may be newer than an API server.
    pub fn is_upgrading_control_plane(&self) -> bool {
        self.control_plane_nodes().any(|node| node.has_old_version)
    }

    /// The node that has the shared volumes, the loaded images and the registry, before this plan.
    pub fn storage_server(&self) -> StorageServer {
        self.status.storage_server.unwrap_or_default()
    }

    /// The labels, taints and pod subnet that a node's Node object is to have.
    pub fn wanted_node_object(&self, node: &NodeState) -> nodes::Wanted {
        let pod_subnet = self.resolved.ranges.pod_subnet(node.slot);
        let Some(pool) = &node.vm.spec.pool else {
            let is_tainted = match self.spec.control_plane.schedulable.unwrap_or_default() {
                Schedulable::Auto => self.wanted_workers() > 0,
                Schedulable::Always => false,
                Schedulable::Never => true,
            };
            let taints = Vec::from_iter(is_tainted.then(nodes::control_plane_taint));
            return nodes::Wanted { labels: self.spec.control_plane.labels.clone(), taints, pod_subnet };
        };
        let mut labels = node.template.labels.clone();
        labels.insert(POOL_LABEL.into(), pool.name.clone());
        let taints = node.template.taints.iter().map(|taint| Taint {
            key: taint.key.clone(),
            value: taint.value.clone(),
            effect: taint.effect.as_str().into(),
            time_added: None,
        });
        nodes::Wanted { labels, taints: taints.collect(), pod_subnet }
    }
}
