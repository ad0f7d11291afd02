//! A plan, and the builder through which the steps add to it.

use std::time::Duration;

use super::{Action, PlannedAction};
use crate::{
    api::{
        Timestamp,
        cluster::{LocalClusterStatus, Phase},
        conditions::{self, READY},
        ids::ApiUrl,
        quota::Usage,
    },
    nested::SessionConfig,
    operator::{
        cluster::state::{ClusterState, NodeState},
        events::Event,
        node_statuses::NodeStatuses,
    },
};

#[derive(Debug, Default)]
pub struct Plan {
    /// No action depends on another of the same plan, so they run in any order.
    pub actions: Vec<PlannedAction>,
    /// `None` leaves the status as it is.
    pub report: Option<(LocalClusterStatus, NodeStatuses)>,
    /// The session with the nested cluster that should be open.
    pub session: Option<WantedSession>,
    /// The cluster's share of its namespace's quotas from now on.
    pub granted: Option<Usage>,
    /// The time until the next deadline, when the cluster must be planned again.
    pub wake: Option<Duration>,
}

#[derive(Debug, PartialEq)]
pub struct WantedSession {
    pub endpoint: ApiUrl,
    pub config: SessionConfig,
}

impl Plan {
    /// Whether the cluster and its NodeVMs must be read again from the host API before the plan is carried out.
    ///
    /// **Safety: nothing irreversible rests on a stale cache.** The caches may lack the operator's own latest writes. A
    /// plan made from them could create a VM twice, or drain a second etcd member because it does not see that the first
    /// is already draining. So a plan with such an action is dropped unless a live read agrees with what was observed.
    /// The status is then written before any action, with the observed resource version as a precondition.
    ///
    /// There are two exceptions. A cluster that is being deleted has nothing left to protect. And a new cluster creates
    /// its VMs without a live read, unless the operator has created some that the cache does not show yet.
    pub fn needs_live_read(&self, has_unseen_vms: bool) -> bool {
        let mut risky = self.actions.iter().map(|planned| &planned.action).filter(|action| action.needs_live_read());
        match &self.report {
            Some((status, _)) if status.phase == Phase::Deleting => false,
            Some((status, _)) if status.initialized_at.is_none() && !has_unseen_vms => {
                risky.any(|action| !matches!(action, Action::CreateVm(_)))
            }
            _ => risky.next().is_some(),
        }
    }
}

/// The one mutable thing in planning. A step can add to it, and cannot take back what an earlier step has added.
pub struct PlanBuilder {
    now: Timestamp,
    plan: Plan,
    status: LocalClusterStatus,
}

impl PlanBuilder {
    pub fn new(cluster: &ClusterState) -> Self {
        // The time until a repair runs only while the repair step sees the node failing, and records it again.
        let status = LocalClusterStatus { not_ready_nodes: Vec::new(), ..cluster.status.clone() };
        let wake = cluster.expiry.as_ref().and_then(|expiry| expiry.wake);
        let plan = Plan { granted: cluster.observed.grant(), wake, ..Plan::default() };
        Self { now: cluster.now, plan, status }
    }

    pub fn add(&mut self, action: Action) {
        self.add_with_event(action, None);
    }

    /// The Event is published if the action changes anything.
    pub fn add_with_event(&mut self, action: Action, event: impl Into<Option<Event>>) {
        self.plan.actions.push(PlannedAction { action, event: event.into() });
    }

    /// Changes the status that will be stored. A later step that needs the value gets it from this step's report.
    pub fn record(&mut self, change: impl FnOnce(&mut LocalClusterStatus)) {
        change(&mut self.status);
    }

    /// The status with all that the steps have recorded. Only the `status` step reads it.
    pub fn recorded_status(&self) -> &LocalClusterStatus {
        &self.status
    }

    /// Sets the cluster's share of its quotas.
    pub fn grant(&mut self, usage: Option<Usage>) {
        (self.plan.granted, self.status.granted) = (usage, usage);
    }

    pub fn keep_session(&mut self, session: WantedSession) {
        self.plan.session = Some(session);
    }

    /// Asks for the next plan no later than after `time`.
    pub fn wake_in(&mut self, time: Duration) {
        self.plan.wake = Some(self.plan.wake.map_or(time, |wake| wake.min(time)));
    }

    /// Asks for the next plan no later than at `deadline`, unless that has passed.
    pub fn wake_at(&mut self, deadline: Timestamp) {
        if deadline > self.now {
            self.wake_in(self.now.duration_until(deadline).unsigned_abs());
        }
    }

    /// Whether this plan gives `node` a task.
    pub fn has_task_for(&self, node: &NodeState) -> bool {
        self.plan
            .actions
            .iter()
            .any(|planned| matches!(&planned.action, Action::SetTask(vm, _) if vm.spec.slot == node.slot))
    }

    /// Whether this plan drains or deletes `node`.
    pub fn removes(&self, node: &NodeState) -> bool {
        self.plan.actions.iter().any(|planned| match &planned.action {
            Action::DeleteVm(vm) | Action::BeginDrain(vm, _) | Action::GiveUp(vm, _, Some(_)) => {
                vm.spec.slot == node.slot
            }
            _ => false,
        })
    }

    /// Whether this plan resets or reboots `node`.
    pub fn resets(&self, node: &NodeState) -> bool {
        self.plan
            .actions
            .iter()
            .any(|planned| matches!(&planned.action, Action::Reset(vm, _) if vm.spec.slot == node.slot))
    }

    pub fn finish(mut self, report: Option<(LocalClusterStatus, NodeStatuses)>) -> Plan {
        let status = report.as_ref().map_or(&self.status, |(status, _)| status);
        if let Some(session) = &mut self.plan.session {
            session.config.changing = !conditions::is_true(&status.conditions, READY);
        }
        Plan { report, ..self.plan }
    }

    /// Finishes a plan whose status cannot be worked out yet. The actions that count on the status wait for a later plan,
    /// because nothing may rest on a grant or on a list of etcd's members that is not stored.
    pub fn finish_with_harmless_actions(mut self) -> Plan {
        self.plan.actions.retain(|planned| !planned.action.needs_live_read());
        self.finish(None)
    }
}
