//! What to do about a cluster, and what to say of it. This is a pure function of what was observed.

mod action;
mod certificates;
mod chores;
mod control_plane;
mod egress;
mod endpoints;
mod faults;
mod fork;
mod foundation;
mod guests;
mod health;
mod host_access;
mod hosts;
mod kept_disks;
mod machines;
mod name_service;
mod placement;
mod pods;
mod pools;
mod ports;
mod power;
mod quota;
mod repair;
mod rollout;
mod sites;
mod status;
mod storage;
#[cfg(test)]
mod tests;
mod upgrade;
mod workloads;

use std::time::Duration;

pub use action::{Action, Step};
use kube::ResourceExt;

use super::observe::Observed;
use crate::{
    api::{
        Timestamp,
        addressing::Slot,
        cluster::{LocalClusterStatus, Phase, PowerState, Resolved},
        conditions::{self, READY, Reason, Verdict},
        ids,
        names::OPERATOR_FINALIZER,
        node_vm::{NodeVM, TaskKind, VmState},
        quota::Usage,
        snapshot::Source,
    },
    k8s::cache,
    kubeadm::registry_config::RegistryConfig,
    nested::{ApiState, SessionConfig, nodes},
    operator::{events::Event, expiry::Expiry, hosts::Presence, node_statuses::NodeStatuses, problem::Problem},
};

#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// `None` leaves the status as it is.
    pub report: Option<(LocalClusterStatus, NodeStatuses)>,
    /// The session with the nested cluster that should be open.
    pub link: Option<Link>,
    /// The cluster's share of its namespace's quotas from now on.
    pub granted: Option<Usage>,
    /// When a deadline passes.
    pub wake: Option<Duration>,
}

impl Plan {
    /// Whether it could do harm if the cache is behind, so that what it rests on is first asked for again.
    ///
    /// A new cluster creates its VMs without asking, unless the operator has created some that the cache does not show yet.
    pub fn needs_fresh_view(&self, has_unseen_vms: bool) -> bool {
        match &self.report {
            Some((status, _)) if status.phase == Phase::Deleting => false,
            Some((status, _)) if status.initialized_at.is_none() && !has_unseen_vms => {
                self.steps.iter().any(|step| step.action.is_delicate() && !matches!(step.action, Action::CreateVm(_)))
            }
            _ => self.steps.iter().any(|step| step.action.is_delicate()),
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Link {
    pub endpoint: String,
    pub config: SessionConfig,
}

/// A plan in the making. The other files of this folder each add their part.
struct Planner<'a> {
    observed: &'a Observed,
    resolved: Resolved,
    status: LocalClusterStatus,
    /// By the VMs that exist, and those that this plan creates.
    in_use: Usage,
    /// The URL at which the operator reaches the nested API.
    dial: Option<String>,
    /// What a fork is made from, until its VMs exist.
    source: Option<&'a Source>,
    expiry: Option<Expiry>,
    over_quota: Option<Problem>,
    /// Why a missing VM has no host yet.
    unplaced: Option<Problem>,
    /// Why the cluster is not published as `spec.expose` asks, or lacks its `network.hostServices`.
    unexposed: Option<Problem>,
    /// `PortsPublished`, for a cluster that has anything to publish.
    ports_verdict: Option<Verdict>,
    /// How the nodes are to pull images, once that is known.
    registry_config: Option<RegistryConfig>,
    /// What is being done to the cluster as a whole, or cannot be.
    upkeep: Vec<Problem>,
    /// The nodes that have an unfinished chore in this plan, also one that waits for its next try.
    busy_nodes: Vec<Slot>,
    /// The nodes whose repair is held back, each with the cause.
    unrepaired: Vec<(Slot, String)>,
    /// Whether this plan already has a change of etcd's members.
    changes_members: bool,
    plan: Plan,
}

pub fn plan(observed: &Observed) -> Plan {
    let cluster = &*observed.cluster;
    let mut status = cluster.status.clone().unwrap_or_default();
    // Only repair keeps them, so their time starts anew after whatever kept it from looking.
    status.not_ready_nodes.clear();
    let discards = kept_disks::update(&mut status.kept_disks, observed);
    status.snapshot_size = quota::snapshot_size(observed, &status);
    let resolved = status.resolved.clone().unwrap_or_else(|| cluster.spec.resolve());
    if cluster.spec.from.is_none() {
        status.resolved = Some(resolved.clone());
    }
    let mut planner = Planner {
        observed,
        resolved,
        status,
        in_use: Usage::of(observed.vms.iter().map(|vm| &vm.spec.machine)),
        dial: None,
        source: None,
        expiry: None,
        over_quota: None,
        unplaced: None,
        unexposed: None,
        ports_verdict: None,
        registry_config: None,
        upkeep: Vec::new(),
        busy_nodes: Vec::new(),
        unrepaired: Vec::new(),
        changes_members: false,
        plan: Plan { steps: discards, granted: observed.held(), ..Plan::default() },
    };
    planner.count_down();
    match (cache::has_finalizer(cluster, OPERATOR_FINALIZER), cache::is_deleting(cluster)) {
        // Someone else's finalizer may hold a cluster whose own was stripped.
        (false, true) if observed.vms.is_empty() && observed.sites.is_empty() && observed.service.is_none() => {}
        (false, false) => planner.act(Action::AddFinalizer),
        (_, true) => planner.tear_down(),
        (true, false) if planner.has_expired() => planner.expire(),
        (true, false) if cluster.spec.paused => {
            planner.keep_ranges_closed();
            planner.report_obstacle(
                Problem::passing(Verdict::unknown(Reason::Paused, "spec.paused is true")),
                Some(Phase::Paused),
            );
        }
        (true, false) => planner.build(),
    }
    planner.plan
}

impl Planner<'_> {
    fn act(&mut self, action: Action) {
        self.plan.steps.push(Step { action, event: None });
    }

    fn act_with_event(&mut self, action: Action, event: Event) {
        self.plan.steps.push(Step { action, event: Some(event) });
    }

    fn wake_in(&mut self, time: Duration) {
        self.plan.wake = Some(self.plan.wake.map_or(time, |wake| wake.min(time)));
    }

    /// If it has not, the next plan is made then.
    fn has_come(&mut self, time: Timestamp) -> bool {
        let left = self.observed.now.duration_until(time);
        if left.is_positive() {
            self.wake_in(left.unsigned_abs());
        }
        !left.is_positive()
    }

    fn name(&self) -> String {
        self.observed.cluster.name_any()
    }

    /// An unguessable id, which differs for each `purpose` within a plan.
    fn new_id(&self, purpose: &str) -> String {
        ids::fingerprint(format!("{}{purpose}", self.observed.entropy), 32)
    }

    /// Whether the nested API can be asked, and its view trusted.
    fn api_is_up(&self) -> bool {
        self.observed.nested.api == ApiState::Answering && self.control_plane().is_some_and(|vm| vm.is_provisioned())
    }

    /// Whether the nested API has this VM's Node as Ready.
    fn is_ready(&self, vm: &NodeVM) -> bool {
        self.observed.nested.nodes.get(&vm.spec.node_name).is_some_and(|node| nodes::readiness(node).is_ok())
    }

    /// Whether the node does its work, by all that is known of it.
    fn is_available(&self, vm: &NodeVM) -> bool {
        self.observed.nested.api == ApiState::Answering
            && vm.is_provisioned()
            && vm.state() == VmState::Running
            && vm.spec.halt.is_none()
            && !cache::is_deleting(vm)
            && self.is_ready(vm)
            && !self.has_failing_api_server(vm)
            && self.lasting_fault(vm).is_none()
    }

    fn build(&mut self) {
        if let Err(obstacle) = self.begin_fork().and_then(|()| self.build_on_foundation()) {
            self.keep_ranges_closed();
            self.report_obstacle(obstacle, None);
        }
    }

    fn build_on_foundation(&mut self) -> Result<(), Problem> {
        let mut pool_problem = None;
        if self.source.is_none() {
            pool_problem = self.shorthand_pool();
            self.note_initialization();
            if self.observed.cluster.spec.power_state == PowerState::Stopped {
                self.stop();
                return Ok(());
            }
            match self.is_to_sleep().then(|| self.sleep_problem()) {
                Some(None) => {
                    self.hibernate();
                    return Ok(());
                }
                problem => pool_problem = pool_problem.or(problem.flatten()),
            }
            self.follow_spec();
            self.inject_faults();
        }
        let groups = self.groups();
        self.upkeep.extend(self.placement_problem(&groups));
        if self.source.is_none() {
            self.shrink(&groups, |_| true);
        }
        let ground = self.foundation(&groups)?;
        let mut size_problem = None;
        match self.source {
            Some(source) => self.create_forked_vms(&ground, source),
            None => size_problem = self.grow(&ground, &groups),
        }
        if !self.is_to_sleep() {
            self.wake_up();
        }
        self.pods(&groups);
        self.publish_services(&ground);
        self.choose_registry_config(&ground);
        if self.source.is_none() && !self.has_sleepers() {
            self.note_replacements();
            self.move_displaced(&groups);
            self.evacuate(&ground);
            self.repair_nodes();
            self.shrink_control_plane(&groups[0]);
            self.keep_storage();
            self.renew_certificates();
        }
        self.guests(&ground);
        let workloads_problem = self.workloads(&ground);
        self.name_service(&ground);
        if self.source.is_none() && !self.has_sleepers() {
            self.update_cert_sans();
        }
        self.put_joins_first();
        self.report(&ground, pool_problem.or(size_problem).or(self.over_quota.clone()), workloads_problem);
        if let Some(link) = &mut self.plan.link {
            link.config.changing = !conditions::is_true(&self.status.conditions, READY);
        }
        Ok(())
    }

    /// A new API server takes seconds for each write, and a join's token should not queue behind any.
    /// The join's own writes bring the next plan, which has the rest.
    fn put_joins_first(&mut self) {
        let starts_a_join = |step: &Step| match &step.action {
            Action::SetTask(_, task) | Action::CreateTaskSecret { task, .. } => task.kind == TaskKind::Join,
            _ => false,
        };
        if self.plan.steps.iter().any(starts_a_join) {
            self.plan.steps.retain(|step| !matches!(step.action, Action::ApplyAddon(_) | Action::PatchNode(..)));
        }
    }

    /// Needs no Secret and no nested API, and creates nothing.
    fn tear_down(&mut self) {
        let observed = self.observed;
        let pools =
            Vec::from_iter(observed.pools.iter().filter(|pool| cache::is_owned_by(&***pool, &*observed.cluster)));
        for vm in observed.vms.iter().filter(|vm| !cache::is_deleting(&***vm)) {
            self.act(Action::DeleteVm(vm.clone()));
        }
        for pool in pools.iter().copied().filter(|pool| !cache::is_deleting(&***pool)) {
            self.act(Action::DeletePool(pool.clone()));
        }
        if observed.vms.is_empty() {
            for site in self.open_sites() {
                self.act(Action::DeleteSite(site.clone()));
            }
        }
        let message = match observed.sites.iter().find(|site| observed.presence(&site.spec.host) == Presence::Silent) {
            Some(site) => format!(
                "waiting for the agent on {}, which is not running, for at most {}",
                site.spec.host, observed.settings.policy.host_lost_after
            ),
            None if !observed.vms.is_empty() => "removing the VMs".into(),
            None if !observed.sites.is_empty() => "removing the network".into(),
            None if !pools.is_empty() => "removing the NodePools".into(),
            None => return self.act(Action::Release),
        };
        self.report_obstacle(Problem::passing(Verdict::no(Reason::Deleting, message)), Some(Phase::Deleting));
    }
}
