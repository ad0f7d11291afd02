//! Resetting a node that hangs, and rebooting or replacing one that stays NotReady. It is the agent that restarts a VM which ends.

use std::sync::Arc;

use super::{Action, Planner, Step, guests::has_given_up, machines::is_leaving};
use crate::{
    api::{
        SignedDuration, Timestamp,
        cluster::Cni,
        conditions::{Reason, api_time},
        node_vm::{CLEAN_REBOOT, NodeVM, VmState},
        pool::Repair,
        upkeep::{NotReadyNode, Repairs},
    },
    k8s::cache,
    nested::nodes,
    operator::{events::Event, hosts::Presence, problem::Problem},
};

const MAX_REPAIRS: u32 = 5;
/// It doubles with each repair in a row.
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(30);
const FORGOTTEN_IF_WELL: SignedDuration = SignedDuration::from_hours(1);
const FORGOTTEN: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Copy, PartialEq)]
enum Remedy {
    /// For a guest that cannot shut down.
    Reset,
    Reboot,
    /// Destroys the node's disks, so only `repairAction` chooses it.
    Replace,
    /// Replaces a node whose disk is lost, and keeps whatever is left of that.
    GiveUp,
}

impl Planner<'_> {
    pub(super) fn repair_settings(&self, vm: &NodeVM) -> Repair {
        if vm.is_control_plane() {
            self.observed.cluster.spec.control_plane.repair
        } else {
            self.template_of(vm).repair
        }
    }

    /// What would help a node, if its trouble is its own. One that waits for its host, or for the control plane, has none.
    fn remedy(&self, vm: &NodeVM) -> Option<Remedy> {
        let node = self.observed.nested.nodes.get(&vm.spec.node_name);
        let awaits_cni = self.resolved.cni == Cni::None && node.is_some_and(|node| nodes::lacks_cni(node));
        let works = self.api_is_up() && (self.is_ready(vm) || awaits_cni) && !self.has_failing_api_server(vm);
        let may_replace = self.repair_settings(vm).may_replace();
        // Even one that is leaving must run once more, for its volumes to be copied.
        let is_needed = !is_leaving(vm) || vm.is_control_plane() && vm.spec.slot == self.storage().slot;
        match vm.state() {
            _ if self.is_spared(vm) || vm.spec.halt.is_some() || !vm.is_current() => None,
            VmState::Unresponsive if !works && (self.api_is_up() || vm.is_control_plane()) => Some(Remedy::Reset),
            VmState::Failed if vm.reason() == Some(Reason::BootFailed) && !may_replace => {
                (is_needed && (vm.is_provisioned() || self.is_member(vm))).then_some(Remedy::Reset)
            }
            // A disruption budget may hold its pods for as long as they are not ready.
            VmState::Running if is_leaving(vm) && !vm.is_control_plane() && vm.is_provisioned() => {
                (self.api_is_up() && !works && self.drain_obstacle(vm).is_some()).then_some(Remedy::Reboot)
            }
            _ if !self.api_is_up() || is_leaving(vm) => None,
            VmState::Failed if matches!(vm.reason(), Some(Reason::BootFailed | Reason::DiskLost)) => {
                let remedy = if may_replace { Remedy::Replace } else { Remedy::GiveUp };
                (vm.is_provisioned() || self.is_member(vm)).then_some(remedy)
            }
            VmState::Running if vm.is_provisioned() => {
                (!works).then_some(if may_replace { Remedy::Replace } else { Remedy::Reboot })
            }
            VmState::Running => (may_replace && self.is_member(vm) && has_given_up(vm)).then_some(Remedy::Replace),
            _ => None,
        }
    }

    /// Why a repair that is due is not made.
    fn brake(&self, vm: &NodeVM, remedy: Remedy) -> Option<String> {
        let is_counted =
            |vm: &&Arc<NodeVM>| !vm.is_control_plane() && vm.is_provisioned() && !is_leaving(vm) && !self.is_spared(vm);
        let workers = || self.observed.vms.iter().filter(is_counted);
        let (down, all) = (workers().filter(|vm| !self.is_available(vm)).count(), workers().count());
        match remedy {
            _ if self.status.repairs.as_ref().is_some_and(|repairs| repairs.count >= MAX_REPAIRS) => {
                Some(format!("{MAX_REPAIRS} repairs in a row have not helped, so the next is a day after the last"))
            }
            Remedy::Reset | Remedy::Reboot => None,
            _ if !vm.is_control_plane() => (down > 1 && down * 2 >= all)
                .then(|| format!("{down} of {all} workers are down at once, which new ones would hardly mend")),
            _ if self.status.etcd_members.len() == 1 => {
                Some("it is the only control-plane node, and its disk is the cluster".into())
            }
            _ => (!self.can_do_without(vm.spec.slot)).then(|| "etcd has no quorum without it".into()),
        }
    }

    fn begin_repair(&mut self, vm: &Arc<NodeVM>, remedy: Remedy, after: Repair) {
        let (name, now) = (&vm.spec.node_name, self.observed.now);
        let count = self.status.repairs.as_ref().map_or(0, |repairs| repairs.count);
        self.status.repairs = Some(Repairs { count: count + 1, last: api_time(now) });
        let (action, doing, state) = match remedy {
            Remedy::Reset => (Action::Reset(vm.clone(), self.new_id("reset")), "resetting", "has not answered"),
            Remedy::Reboot => {
                let id = format!("{CLEAN_REBOOT}{}", self.new_id("reset"));
                (Action::Reset(vm.clone(), id), "rebooting", "has not been Ready")
            }
            Remedy::GiveUp => {
                (Action::GiveUp(vm.clone(), "its disk is lost", Some(now)), "replacing", "has had no disk")
            }
            Remedy::Replace => (Action::BeginDrain(vm.clone(), now), "replacing", "has not been Ready"),
        };
        self.changes_members |= vm.is_control_plane();
        self.act_with_event(
            action,
            Event::warning("Repairing", format!("{doing} {name}, which {state} for {}", after.repair_after)),
        );
    }

    /// A node that is about to be repaired stalls nothing, and one that is not says why.
    pub(super) fn with_repair(&self, vm: &NodeVM, problem: Problem) -> Problem {
        let Some((_, why)) = self.unrepaired.iter().find(|(slot, _)| *slot == vm.spec.slot) else {
            let is_reset =
                |step: &Step| matches!(&step.action, Action::Reset(reset, _) if reset.spec.slot == vm.spec.slot);
            let is_due = self.is_sent_away(vm)
                || self.plan.steps.iter().any(is_reset)
                || self.status.not_ready_nodes.iter().any(|it| it.uid == cache::uid(vm));
            return Problem { stalled: problem.stalled && !is_due, ..problem };
        };
        let message = format!("{}. It is not repaired: {why}", problem.verdict.message);
        match problem.stalled {
            true => Problem::stall(problem.verdict.reason, message),
            false => Problem::wait(Reason::RepairHalted, message),
        }
    }

    /// A node's time runs only while the operator can see that it is unwell. Anything else starts it anew.
    pub(super) fn repair_nodes(&mut self) {
        let before: &[NotReadyNode] =
            self.observed.cluster.status.as_ref().map_or(&[], |status| &status.not_ready_nodes);
        let (observed, now) = (self.observed, self.observed.now);
        let is_paused =
            |vm: &NodeVM| vm.spec.halt.is_none() && [VmState::Paused, VmState::Restoring].contains(&vm.state());
        let heard = || observed.vms.iter().filter(|vm| observed.presence(&vm.spec.host) == Presence::Alive);
        if heard().next().is_none() || heard().any(|vm| is_paused(vm)) {
            return;
        }
        let since_last = |repairs: &Repairs| now.duration_since(repairs.last.0);
        let is_well = observed.vms.iter().all(|vm| self.is_available(vm));
        self.status
            .repairs
            .take_if(|repairs| since_last(repairs) >= if is_well { FORGOTTEN_IF_WELL } else { FORGOTTEN });
        for vm in heard().filter(|vm| !cache::is_deleting(&***vm)) {
            let Some(remedy) = self.remedy(vm) else { continue };
            let (settings, uid) = (self.repair_settings(vm), cache::uid(&**vm));
            if !settings.auto_repair {
                continue;
            }
            let since = before.iter().find(|it| it.uid == uid).map_or(api_time(now), |it| it.since.clone());
            let backed_off = |repairs: &Repairs| repairs.last.0 + FIRST_PAUSE * (1 << repairs.count.min(MAX_REPAIRS));
            let turn: Option<Timestamp> = self.status.repairs.as_ref().map(backed_off);
            if self.has_come(since.0 + settings.repair_after.0) {
                if let Some(why) = self.brake(vm, remedy) {
                    self.unrepaired.push((vm.spec.slot, why));
                } else if turn.is_none_or(|turn| self.has_come(turn)) {
                    self.begin_repair(vm, remedy, settings);
                    continue;
                }
            }
            self.status.not_ready_nodes.push(NotReadyNode { uid: uid.into(), since });
        }
    }
}
