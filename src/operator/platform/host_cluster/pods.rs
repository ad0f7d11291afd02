//! A Pod for each gateway and for each VM.
//!
//! **Safety: a Pod that runs a process is not replaced for being out of date.** Deleting it would cut the power of its
//! VM, or the network of all VMs on its host. A new image or a changed setting reaches a Pod only while it is idle.

use std::{sync::Arc, time::Duration};

use crate::{
    api::{
        addressing::Slot,
        conditions::Reason,
        ids::HostName,
        machine::Accelerator,
        names::ProcessRole,
        node_vm::VmState,
        placement::{Toleration, TolerationOperator},
        site::ClusterSite,
    },
    operator::{
        Pods,
        cluster::{
            manifests::{Occupant, WantedPod},
            observe::Observed,
            plan::{Action, PlanBuilder},
            state::{ClusterState, Group, sites},
        },
        events::Event,
        hosts::Presence,
        problem::Problem,
        summaries::{PodState, PodSummary},
    },
};

/// An ended Pod is replaced no sooner than this after its creation, since a kubelet that has rejected one Pod rejects
/// the next as fast.
const SHORTEST_LIFE: Duration = Duration::from_secs(10);

pub fn occupant(group: &Group, slot: Slot, accelerator: Accelerator) -> Occupant {
    Occupant::Vm { slot, group: group.id().into(), machine: group.machine.clone(), accelerator }
}

pub fn problem(pod: Option<&Arc<PodSummary>>, subject: &str) -> Option<Problem> {
    let (reason, message) = match pod.map(|pod| &pod.state) {
        Some(PodState::Running) => return None,
        Some(PodState::Unschedulable(message)) => (Reason::Unschedulable, format!("cannot be scheduled: {message}")),
        Some(PodState::Failing(cause) | PodState::Ended(cause)) => {
            (Reason::PodNotRunning, format!("does not run: {cause}"))
        }
        Some(PodState::Deleting) => (Reason::WaitingForPod, "is being replaced".into()),
        Some(PodState::Starting) | None => (Reason::WaitingForPod, "is starting".into()),
    };
    Some(Problem::wait(reason, format!("the Pod of {subject} {message}")))
}

fn find<'a>(observed: &'a Observed, wanted: &WantedPod) -> Option<&'a Arc<PodSummary>> {
    match wanted.role() {
        ProcessRole::Vm(slot) => sites::vm_pod(observed, slot),
        ProcessRole::Gateway => sites::gateway_pod(observed, wanted.site()?),
    }
}

/// Creates or replaces a Pod, and returns it if it is to stay. `is_idle` says that nothing runs in it.
fn ensure<'a>(
    observed: &'a Observed,
    settings: &Pods,
    wanted: WantedPod,
    is_idle: bool,
    plan: &mut PlanBuilder,
) -> Option<&'a Arc<PodSummary>> {
    let Some(pod) = find(observed, &wanted) else {
        plan.add(Action::CreateHostPod(wanted));
        return None;
    };
    let is_misplaced = match &pod.node {
        Some(node) => {
            !wanted.hosts.contains(node) || observed.host(node).is_some_and(|host| !host.matches(&wanted.placement))
        }
        None => pod.hosts_digest != wanted.hosts_digest(),
    };
    match &pod.state {
        PodState::Deleting => {}
        PodState::Ended(_) if observed.now < pod.created + SHORTEST_LIFE => plan.wake_in(SHORTEST_LIFE),
        PodState::Ended(cause) => {
            let note = format!("replacing the Pod {}, which ended. {cause}", pod.name);
            plan.add_with_event(Action::DeleteHostPod(pod.clone()), Event::warning("PodReplaced", note));
        }
        _ if is_misplaced || is_idle && pod.digest != wanted.digest(settings) => {
            plan.add(Action::DeleteHostPod(pod.clone()));
        }
        _ => return Some(pod),
    }
    None
}

/// Ensures the Pod of a VM that is yet to be created, and returns the host that the scheduler has chosen for it.
pub fn schedule(
    cluster: &ClusterState,
    settings: &Pods,
    wanted: WantedPod,
    subject: &str,
    plan: &mut PlanBuilder,
) -> Result<HostName, Problem> {
    let existing = find(cluster.observed, &wanted);
    let host = ensure(cluster.observed, settings, wanted, true, plan).and_then(|pod| pod.node.clone());
    let replaced = || Problem::wait(Reason::WaitingForPod, format!("the Pod of {subject} is being replaced"));
    host.ok_or_else(|| problem(existing, subject).unwrap_or_else(replaced))
}

/// A cordon keeps new and sleeping clusters away. A cluster in service needs its Pods until its nodes have moved.
fn cordon_toleration(cluster: &ClusterState) -> Option<Toleration> {
    (cluster.status.first_ready_at.is_some() && !cluster.status.has_slept).then(|| Toleration {
        key: "node.kubernetes.io/unschedulable".into(),
        operator: TolerationOperator::Exists,
        value: None,
        effect: None,
    })
}

/// Whether the cluster's Services should lead to the gateway of `site`: no other gateway is likelier to reach the API.
fn is_entrance(cluster: &ClusterState, site: &ClusterSite) -> bool {
    let (observed, servers) = (cluster.observed, sites::api_server_slots(cluster));
    let drawbacks = |site: &ClusterSite| {
        let (host, report) = (&site.spec.host, site.status.as_ref().filter(|status| status.ready));
        let has_server =
            cluster.control_plane_nodes().any(|node| node.vm.spec.host == *host && servers.contains(&node.slot));
        let is_cut_off = report.is_some_and(|it| servers.iter().all(|slot| it.failing_api_servers.contains(slot)));
        (observed.presence(host) != Presence::Alive, report.is_none(), is_cut_off, !has_server)
    };
    sites::open(observed).all(|other| drawbacks(site) <= drawbacks(other))
}

pub fn ensure_for_gateways(cluster: &ClusterState, settings: &Pods, plan: &mut PlanBuilder) {
    let observed = cluster.observed;
    let mut tolerations = Vec::from_iter(cluster.groups.iter().flat_map(|group| group.placement.tolerations.clone()));
    tolerations.dedup();
    tolerations.extend(cordon_toleration(cluster));
    for site in sites::open(observed) {
        let (host, is_entrance) = (&site.spec.host, is_entrance(cluster, site));
        let (pod, report) = (sites::gateway_pod(observed, host), site.status.clone().unwrap_or_default());
        if let Some(pod) = pod.filter(|pod| pod.is_entrance != is_entrance) {
            plan.add(Action::SetEntrance(pod.clone(), is_entrance));
        }
        let is_idle = report.outdated || pod.is_some_and(|pod| pod.state != PodState::Running) && !report.ready;
        if !observed.presence(host).is_lost() {
            let wanted = WantedPod::on(host, Occupant::Gateway { is_entrance }, tolerations.clone());
            ensure(observed, settings, wanted, is_idle, plan);
        }
    }
}

pub fn ensure_for_vms(cluster: &ClusterState, settings: &Pods, plan: &mut PlanBuilder) {
    for node in cluster.undeleted_nodes().filter(|node| !node.vm.is_to_rest() && !node.host_presence.is_lost()) {
        let (spec, group) = (&node.vm.spec, Group::id_of(node).into());
        let occupant =
            Occupant::Vm { slot: node.slot, group, machine: spec.machine.clone(), accelerator: spec.accelerator };
        let mut tolerations = node.placement.tolerations.clone();
        tolerations.extend(cordon_toleration(cluster).filter(|_| node.vm.is_provisioned()));
        let is_idle = node.vm.state() == VmState::Pending && !cluster.is_restoring();
        ensure(cluster.observed, settings, WantedPod::on(&spec.host, occupant, tolerations), is_idle, plan);
    }
}
