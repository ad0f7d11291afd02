//! The one place where a cluster's conditions are worked out.

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;

use super::{
    Planner, egress,
    foundation::Ground,
    guests::{MAX_TRIES, task_failure},
    health,
    machines::is_leaving,
};
use crate::{
    api::{
        addressing::Slot,
        cluster::{Cni, Phase},
        conditions::{
            self, ACCELERATED, CONTROL_PLANE_READY, EGRESS_HEALTHY, EXPIRING, HIBERNATED, PORTS_PUBLISHED, READY,
            Reason, STAGES, STOPPED, Truth, Verdict,
        },
        machine::{Acceleration, Accelerator, Machine},
        names::ProcessRole,
        node_vm::{NodeVM, VmState},
        site::ClusterSite,
    },
    k8s::cache,
    nested::{ApiState, addons::Addon, nodes},
    operator::{
        hosts::Presence,
        node_statuses::{NodeStatus, NodeStatuses},
        problem::Problem,
    },
};

/// How long a new session may take to learn the truth, before what the last operator knew is given up.
const WARM_UP: Duration = Duration::from_secs(30);

fn no(reason: Reason, message: impl Into<String>) -> Option<Problem> {
    Some(Problem::passing(Verdict::no(reason, message)))
}

/// Why a node's VM is not running, by its agent's report.
fn reported_problem(vm: &NodeVM) -> Option<Problem> {
    let (name, status) = (&vm.spec.node_name, vm.status.clone().unwrap_or_default());
    let reason = status.reason.as_deref().and_then(Reason::parse);
    let message = status.message.map(|message| format!("{name}: {message}"));
    match (status.state, reason, message) {
        _ if vm.spec.hibernated => no(Reason::Restoring, format!("{name} is being restored")),
        _ if vm.is_to_rest() => no(Reason::Booting, format!("{name} is booting")),
        (VmState::Running, ..) => None,
        (state, Some(reason), Some(message)) => {
            Some(Problem { verdict: Verdict::no(reason, message), stalled: state == VmState::Failed })
        }
        (VmState::Booting | VmState::Stopped, ..) => no(Reason::Booting, format!("{name} is booting")),
        (VmState::Hibernated, ..) => no(Reason::Restoring, format!("{name} is being restored")),
        _ => no(Reason::WaitingForInfrastructure, format!("{name} is waiting for its disk")),
    }
}

/// Why kubeadm has not finished on a node.
fn kubeadm_problem(vm: &NodeVM) -> Option<Problem> {
    let name = &vm.spec.node_name;
    let (working, failed) = if vm.spec.slot == Slot::FIRST {
        (Reason::Initializing, Reason::InitFailed)
    } else {
        (Reason::Joining, Reason::JoinFailed)
    };
    match (&vm.spec.task, task_failure(vm)) {
        _ if vm.is_provisioned() => None,
        (None, _) => no(Reason::WaitingForControlPlane, format!("{name} is waiting for the control plane")),
        (Some(task), Some(failure)) => Some(Problem {
            verdict: Verdict::no(failed, format!("{name}, in try {} of {MAX_TRIES}, {failure}", task.attempt)),
            stalled: task.attempt >= MAX_TRIES,
        }),
        (Some(task), None) => {
            let step = vm.task_status().map_or("starting", |task| &task.step);
            let retry = task
                .previous_failure
                .as_ref()
                .map(|failure| format!(" (try {} of {MAX_TRIES}). The last try {failure}", task.attempt));
            no(working, format!("{name}: {step}{}", retry.unwrap_or_default()))
        }
    }
}

impl Planner<'_> {
    /// The scheduler and the kubelet know best why a VM waits for its Pod.
    fn vm_problem(&self, vm: &NodeVM) -> Option<Problem> {
        let of_pod = self.pod_problem(self.pod(ProcessRole::Vm(vm.spec.slot)), &vm.spec.node_name);
        of_pod.filter(|_| vm.state() == VmState::Pending).or_else(|| reported_problem(vm))
    }

    /// What is wrong with a node long before its Node says so.
    fn unseen_problem(&self, vm: &NodeVM) -> Option<Problem> {
        let name = &vm.spec.node_name;
        let node = self.observed.nested.nodes.get(name).map(|node| &**node);
        match (self.lasting_fault(vm), health::node_fault(vm, node, &self.resolved, self.observed.now)) {
            (Some(fault), _) => no(Reason::Faulted, format!("{name} has the NodeFault {}", fault.name_any())),
            (None, Some(verdict)) => Some(Problem::passing(verdict)),
            (None, None) if self.has_failing_api_server(vm) => {
                no(Reason::NodeNotReady, format!("the API server on {name} is not ready"))
            }
            (None, None) => None,
        }
    }

    fn node_report(&self, vm: &NodeVM) -> NodeStatus {
        let name = &vm.spec.node_name;
        let node = self.observed.nested.nodes.get(name).filter(|_| self.api_is_up());
        let not_ready = self
            .vm_problem(vm)
            .or_else(|| kubeadm_problem(vm))
            .or_else(|| self.unseen_problem(vm))
            .or_else(|| match node.map(|node| nodes::readiness(node)) {
                Some(Ok(())) => None,
                Some(Err(_)) if self.resolved.cni == Cni::None && node.is_some_and(|node| nodes::lacks_cni(node)) => {
                    let advice = match self.observed.cluster.spec.workloads.manifests.is_empty() {
                        true => "; network.cni is None, so apply one, or name it in manifests",
                        false => "",
                    };
                    no(Reason::WaitingForCNI, format!("{name} is waiting for a CNI config in /etc/cni/net.d{advice}"))
                }
                Some(Err(_)) if node.is_some_and(|node| nodes::has_just_joined(node, self.observed.now)) => {
                    no(Reason::Joining, format!("{name} has joined, and is not Ready yet"))
                }
                Some(Err(cause)) => no(Reason::NodeNotReady, format!("{name} is not Ready: {cause}")),
                None if self.api_is_up() => {
                    no(Reason::NodeMissing, format!("{name} has run kubeadm, but the cluster's API has no such Node"))
                }
                None if self.is_restoring() || self.is_paused_by_agent() => {
                    no(Reason::WaitingForControlPlane, format!("{name} is waiting for the control plane"))
                }
                None => Some(Problem::passing(Verdict::unknown(
                    Reason::APIUnreachable,
                    "the cluster's API does not answer",
                ))),
            });
        let not_ready = not_ready.map(|problem| self.with_repair(vm, problem));
        let machine =
            self.pool_of(vm).map_or(vm.spec.machine.clone(), |pool| Machine::resolve(&self.template_in(pool).machine));
        let reason = if self.has_old_version(vm) { Reason::Upgrading } else { Reason::RollingOut };
        let outdated =
            self.outdated(vm, &machine).and_then(|why| no(reason, format!("{name} is to be replaced, since {why}")));
        let up_to_date =
            outdated.is_none() && node.is_some_and(|node| nodes::patch(node, &self.wanted_node(vm)).is_none());
        let problem = if is_leaving(vm) {
            let obstacle = self.drain_obstacle(vm).filter(|_| !cache::is_deleting(vm));
            no(
                Reason::Draining,
                format!("{name} is leaving{}", obstacle.map(|it| format!(": {it}")).unwrap_or_default()),
            )
        } else {
            not_ready.clone().or_else(|| self.settings_problem(vm)).or(outdated).or_else(|| {
                no(Reason::UpdatingNodes, format!("setting the labels and taints of {name}")).filter(|_| !up_to_date)
            })
        };
        NodeStatus {
            name: name.clone(),
            pool: vm.spec.pool.clone(),
            leaving: is_leaving(vm),
            ready: not_ready.is_none(),
            up_to_date,
            problem,
        }
    }

    fn site_problem(&self, site: &ClusterSite) -> Option<Problem> {
        let host = &site.spec.host;
        if self.observed.presence(host) != Presence::Alive {
            let message = format!("the agent on {host} has not renewed its Lease, so its reports may be out of date");
            return Some(Problem::passing(Verdict::unknown(Reason::AgentSilent, message)));
        }
        let report = site.status.clone().unwrap_or_default();
        // From here on, `exec` and `logs` work, whatever is wrong with a VM.
        let is_set_up = self.name_service_in_force().is_some()
            && report.access_installed
            && (self.status.kubeconfig_secret.is_some() || self.unexposed.is_some());
        let setting_up = no(Reason::WaitingForNetwork, "setting up the network");
        // An agent starts no gateway until it has admitted a VM, so what keeps that from happening is the cause.
        let vms = || self.observed.vms.iter().filter(|vm| vm.spec.host == *host);
        if !report.ready && report.message.is_none() && vms().all(|vm| vm.status.iter().all(|it| it.address.is_none()))
        {
            let mut faults = vms().filter_map(|vm| reported_problem(vm)).filter(|it| !it.verdict.reason.is_progress());
            if let Some(fault) = faults.next() {
                return Some(fault);
            }
        }
        match report.message {
            Some(cause) => no(Reason::HostError, format!("the gateway on {host}: {cause}")),
            None if !report.ready => self.pod_problem(self.gateway_pod(host), "the gateway").or(setting_up),
            None => setting_up.filter(|_| !is_set_up),
        }
    }

    fn infrastructure_problem(&self, ground: &Ground<'_>) -> Option<Problem> {
        let is_needed = |site: &&Arc<ClusterSite>| {
            self.observed.vms.iter().any(|vm| vm.spec.host == site.spec.host && !is_leaving(vm))
        };
        let sites = [ground.site].into_iter().chain(self.observed.sites.iter().filter(is_needed));
        if let Some(problem) = Problem::worst(&Vec::from_iter(sites.filter_map(|site| self.site_problem(site)))) {
            return Some(problem.clone());
        }
        let staying: Vec<&NodeVM> = self.observed.vms.iter().map(|vm| &**vm).filter(|vm| !is_leaving(vm)).collect();
        let missing =
            no(Reason::WaitingForInfrastructure, format!("{} of {} VMs exist", staying.len(), self.wanted_nodes()));
        let missing = self.over_quota.clone().or(self
            .unplaced
            .clone()
            .or(missing)
            .filter(|_| staying.len() < self.wanted_nodes() as usize));
        let of_vms = staying.iter().filter_map(|vm| Some(self.with_repair(vm, self.vm_problem(vm)?)));
        Problem::worst(&Vec::from_iter(of_vms.chain(missing).chain(self.unexposed.clone()))).cloned()
    }

    fn control_plane_problem(&self, of_workloads: &Option<Problem>) -> Option<Problem> {
        let Some(vm) = self.control_plane() else {
            return no(Reason::WaitingForInfrastructure, "the control plane has no VM yet");
        };
        let has_access = self.has_addon(&Addon::admin_access(cache::uid(&*self.observed.cluster)))
            && self.status.kubeconfig_secret.is_some();
        match &self.observed.nested.api {
            _ if self.is_paused_by_agent() => self.vm_problem(vm),
            _ if !vm.has_begun() && self.registry_config.is_none() => self.vm_problem(vm).or(of_workloads.clone()),
            _ if !vm.is_provisioned() => self.vm_problem(vm).or_else(|| kubeadm_problem(vm)),
            ApiState::Answering if has_access => None,
            ApiState::Answering => no(Reason::Initializing, "granting the kubeconfig its access"),
            ApiState::Connecting if self.is_restoring() => no(Reason::Restoring, "connecting to the cluster's API"),
            ApiState::Connecting => {
                Some(Problem::passing(Verdict::unknown(Reason::APIUnreachable, "connecting to the cluster's API")))
            }
            ApiState::TooLarge(limit) => Some(Problem::passing(Verdict::unknown(Reason::APITooLarge, limit))),
            ApiState::Failing(cause) => {
                let found = self.control_planes().filter_map(|vm| health::describe(vm, &self.resolved));
                let causes = Vec::from_iter(found.chain([cause.clone()]));
                self.lost_quorum().or(no(Reason::APIUnreachable, causes.join("; ")))
            }
        }
    }

    pub(super) fn report(&mut self, ground: &Ground<'_>, obstacle: Option<Problem>, of_workloads: Option<Problem>) {
        let nested = &self.observed.nested;
        // A restarted operator would otherwise turn a healthy cluster Unknown for the moment that it takes to look.
        let looking = nested.api == ApiState::Connecting || nested.api == ApiState::Answering && !nested.probed;
        if looking
            && self.plan.link.is_some()
            && self.observed.nested_for < WARM_UP
            && conditions::is_true(&self.status.conditions, CONTROL_PLANE_READY)
        {
            // Nothing may rely on a grant, or on a list of members, that is not stored.
            self.plan.steps.retain(|step| !step.action.is_delicate());
            return;
        }
        let nodes: Vec<NodeStatus> = self.observed.vms.iter().map(|vm| self.node_report(vm)).collect();
        let (wanted, staying) = (self.wanted_nodes(), nodes.iter().filter(|node| !node.leaving).count() as u32);
        let unsettled = no(Reason::WaitingForNodes, format!("{staying} nodes exist, and {wanted} are wanted"))
            .filter(|_| staying != wanted);
        // A node that only waits for its turn says least about what is going on.
        let (waiting, active): (Vec<&Problem>, Vec<&Problem>) = (nodes.iter().filter_map(|node| node.problem.as_ref()))
            .partition(|it| [Reason::Upgrading, Reason::RollingOut].contains(&it.verdict.reason));
        let node_problem = Problem::worst(
            obstacle.iter().chain(&self.upkeep).chain(active).chain(waiting).chain(&unsettled).chain(&of_workloads),
        );

        let old_image = match ground.image.has_storage() {
            true => "",
            false => ". Its node image is of an earlier release, and has no shared volumes",
        };
        let stages = [
            (
                self.infrastructure_problem(ground),
                Verdict::yes(Reason::Running, format!("the network is up and every VM runs{old_image}")),
            ),
            (
                self.control_plane_problem(&of_workloads),
                Verdict::yes(Reason::Answering, "the API answers through its published endpoint"),
            ),
            (
                node_problem.cloned(),
                Verdict::yes(Reason::AllNodesReady, format!("{wanted} of {wanted} nodes are Ready")),
            ),
        ];
        let dns = match (self.api_is_up(), self.status.initialized_at.is_some()) {
            (true, _) if !self.is_paused_by_agent() => self.dns_verdict(),
            _ if self.is_restoring() || self.is_paused_by_agent() => {
                Problem::passing(Verdict::unknown(Reason::ProbePending, "waiting for the nodes to run again"))
            }
            (_, true) => Problem::passing(Verdict::unknown(
                Reason::ProbeStale,
                "the probes cannot be called while the cluster's API does not answer",
            )),
            (_, false) => Problem::passing(Verdict::no(Reason::WaitingForNodes, "no node has joined")),
        };
        let dns = self.forbidden_upstream().unwrap_or(dns);
        let stall = stages.iter().filter_map(|(problem, _)| problem.as_ref()).chain([&dns]).find(|it| it.stalled);
        let (stall, dns) = (stall.map(|it| it.verdict.clone()), dns.verdict.clone());
        let [infrastructure, control_plane, all_nodes] =
            stages.map(|(problem, well)| problem.map_or(well, |problem| problem.verdict));
        if dns.is_true() && nested.dns_pods.iter().all(|pod| pod.ready) {
            self.status.dns_repairs.clear();
        }
        let verdicts = [infrastructure, control_plane, all_nodes, dns];
        self.conclude(verdicts, stall, None, NodeStatuses { obstacle, nodes, ..NodeStatuses::default() });
    }

    /// Reports that one thing keeps the whole cluster from being built or observed.
    pub(super) fn report_obstacle(&mut self, obstacle: Problem, phase: Option<Phase>) {
        let unknown = |vm: &Arc<NodeVM>| NodeStatus {
            name: vm.spec.node_name.clone(),
            pool: vm.spec.pool.clone(),
            leaving: is_leaving(vm),
            ready: false,
            up_to_date: false,
            problem: None,
        };
        let nodes = self.observed.vms.iter().map(unknown).collect();
        if matches!(
            phase,
            Some(Phase::Hibernating | Phase::Hibernated | Phase::Stopping | Phase::Stopped | Phase::Deleting)
        ) {
            self.withdraw_urls(&obstacle.verdict.message);
        }
        let (verdict, stall) = (obstacle.verdict.clone(), obstacle.stalled.then(|| obstacle.verdict.clone()));
        self.conclude(
            [(); 4].map(|()| verdict.clone()),
            stall,
            phase,
            NodeStatuses { obstacle: Some(obstacle), nodes, ..NodeStatuses::default() },
        );
    }

    fn accelerated(&self) -> Verdict {
        let host = self.observed.site().map_or(self.observed.hosts.first(), |site| self.observed.host(&site.spec.host));
        match (self.status.accelerator, self.resolved.acceleration) {
            (Some(Accelerator::Kvm), _) => Verdict::yes(Reason::KVM, "every VM runs on KVM"),
            (Some(Accelerator::Emulated), Acceleration::Emulated) => {
                Verdict::no(Reason::EmulationRequested, "acceleration is Emulated")
            }
            (Some(Accelerator::Emulated), _) => {
                let cause = host.and_then(|host| host.status.accelerator_message.as_deref());
                let cause = cause.unwrap_or("KVM did not work when the cluster was created");
                Verdict::no(
                    Reason::KVMUnavailable,
                    format!("the VMs are emulated, which is many times slower: {cause}"),
                )
            }
            (None, _) => Verdict::unknown(Reason::WaitingForInfrastructure, "the cluster has no host yet"),
        }
    }

    fn conclude(
        &mut self,
        mut stages: [Verdict; 4],
        stall: Option<Verdict>,
        phase: Option<Phase>,
        mut node_statuses: NodeStatuses,
    ) {
        let (observed, generation) = (self.observed, cache::generation(&*self.observed.cluster));
        if let Some(refusal) = &observed.refusal {
            stages[0] = Verdict::no(Reason::HostAPIRefused, format!("the host API refuses a step: {refusal}"));
        }
        let unmet = stages.iter().filter(|verdict| !verdict.is_true());
        let ready = match (&stall, unmet.min_by_key(|verdict| verdict.truth == Truth::Unknown)) {
            (Some(stall), _) => Verdict::no(stall.reason, &stall.message),
            (None, Some(unmet)) => unmet.clone(),
            (None, None) => Verdict::yes(Reason::Ready, "every node is Ready, and DNS works on each"),
        };
        if ready.is_true() {
            self.status.has_slept = false;
            self.status.first_ready_at.get_or_insert_with(|| conditions::api_time(observed.now));
        }
        self.status.phase = phase.unwrap_or(match &self.status.first_ready_at {
            _ if stall.is_some() => Phase::Stalled,
            _ if ready.is_true() => Phase::Ready,
            _ if self.status.has_slept => Phase::Resuming,
            Some(_) if stages.iter().all(|verdict| verdict.is_true() || verdict.reason.is_progress()) => {
                Phase::Updating
            }
            Some(_) => Phase::Degraded,
            None if observed.vms.iter().all(|vm| vm.state() == VmState::Pending)
                || [
                    Reason::InsufficientMemory,
                    Reason::InsufficientDisk,
                    Reason::Unschedulable,
                    Reason::QuotaExceeded,
                ]
                .contains(&ready.reason) =>
            {
                Phase::Pending
            }
            None => Phase::Provisioning,
        });
        let at_rest = match phase {
            Some(Phase::Hibernated) => Some((HIBERNATED, Verdict::yes(Reason::Hibernated, "no VM runs"))),
            Some(Phase::Hibernating) => Some((HIBERNATED, ready.clone())),
            Some(Phase::Stopped) => Some((STOPPED, Verdict::yes(Reason::Stopped, "no VM runs"))),
            Some(Phase::Stopping) => Some((STOPPED, ready.clone())),
            _ => None,
        };
        let verdicts = ([(READY, ready.clone())].into_iter().chain(STAGES.into_iter().zip(stages)))
            .chain([(ACCELERATED, self.accelerated()), (EGRESS_HEALTHY, egress::verdict(observed, self.status.phase))])
            .chain(conditions::kstatus(&ready, stall.as_ref()))
            .chain(self.ports_verdict.clone().map(|verdict| (PORTS_PUBLISHED, verdict)))
            .chain(at_rest)
            .chain(self.expiry.clone().map(|expiry| (EXPIRING, expiry.verdict)));
        self.status.conditions = verdicts
            .map(|(kind, verdict)| verdict.to_condition(kind, &self.status.conditions, generation, observed.now))
            .collect();
        self.status.observed_generation = generation;
        self.status.nodes = self.wanted_nodes();
        self.status.ready_nodes = node_statuses.nodes.iter().filter(|node| node.ready && !node.leaving).count() as u32;
        node_statuses.pools =
            observed.pools.iter().map(|pool| (cache::uid(&**pool).into(), cache::generation(&**pool))).collect();
        self.plan.report = Some((self.status.clone(), node_statuses));
    }
}
