//! DNS: when CoreDNS and the probe go in, what the session is to prove, and the repair of a stray CoreDNS pod.

use super::{
    Action, Link, Planner,
    foundation::Ground,
    guests::{MAX_TRIES, has_given_up, task_failure},
    machines::{draining_since, is_leaving},
};
use crate::{
    api::{
        cluster::{Cni, KubeProxy},
        conditions::{Reason, Verdict},
        ids,
        node_vm::{NodeVM, Task, TaskKind, TaskState, VmState},
    },
    nested::{PodView, SessionConfig, addons::Addon, dns, nodes},
    operator::{events::Event, problem::Problem},
};

/// Enough for both CoreDNS pods to go astray twice.
const MAX_REPAIRS: usize = 4;

impl<'a> Planner<'a> {
    /// A digest of the egress and the upstreams that the spec asks for, once the gateways have them.
    pub(super) fn name_service_in_force(&self) -> Option<String> {
        let (wanted, reports) = (Some(self.wanted_network().name_service()), self.site_reports());
        wanted.clone().filter(|_| !reports.is_empty() && reports.iter().all(|report| report.name_service == wanted))
    }

    /// The gateway passes such a server over.
    pub(super) fn forbidden_upstream(&self) -> Option<Problem> {
        let network = self.wanted_network();
        let server = network.upstreams.iter().find(|server| !network.may_ask(**server))?;
        let message = format!(
            "dns.upstreams has {server}, which is in the host's own ranges; remove it, or have a quota's allowedEgressCIDRs allow it"
        );
        Some(Problem::stall(Reason::UpstreamForbidden, message))
    }

    fn dns_settings(&self) -> dns::Settings {
        dns::Settings {
            ranges: self.resolved.ranges,
            domain: self.resolved.domain.clone(),
            check_names: self.observed.cluster.spec.dns.check_names.clone(),
            name_service: self.name_service_in_force(),
            own_cni: self.resolved.cni == Cni::None,
            first_proof: self
                .observed
                .cluster
                .status
                .as_ref()
                .is_none_or(|status| status.first_ready_at.is_none() || status.has_slept),
        }
    }

    fn staying(&self) -> impl Iterator<Item = &'a NodeVM> + use<'a> {
        self.observed.vms.iter().map(|vm| &**vm).filter(|vm| !is_leaving(vm))
    }

    /// Whether a node will be Ready soon without anyone's help.
    fn is_on_its_way(&self, vm: &NodeVM) -> bool {
        let node = self.observed.nested.nodes.get(&vm.spec.node_name);
        let has_hope = match vm.is_provisioned() {
            true => node.is_some_and(|node| nodes::has_just_joined(node, self.observed.now)),
            false => !has_given_up(vm),
        };
        has_hope && !self.is_ready(vm) && matches!(vm.state(), VmState::Booting | VmState::Running)
    }

    /// While no node has the user's CNI, there is nothing to run CoreDNS on.
    fn cni_problem(&self) -> Option<Problem> {
        let mut nodes = self.observed.nested.nodes.values();
        let lacks = self.resolved.cni == Cni::None && nodes.all(|node| nodes::lacks_cni(node));
        lacks.then(|| Problem::wait(Reason::WaitingForCNI, "CoreDNS starts once the nodes have a CNI"))
    }

    pub(super) fn name_service(&mut self, ground: &Ground<'_>) {
        // Until its clock is set, a restored API server takes the operator's certificate for one of the future.
        let may_answer = |vm: &NodeVM| match self.is_restoring() {
            true => self.source.is_none() && !self.has_sleepers() && vm.state() == VmState::Running,
            false => vm.task_status().is_some() || vm.is_provisioned(),
        };
        if let Some(endpoint) = self.dial.clone().filter(|_| self.control_plane().is_some_and(|vm| may_answer(vm))) {
            let draining =
                self.observed.vms.iter().filter(|vm| draining_since(vm).is_some()).map(|vm| vm.spec.node_name.clone());
            self.plan.link = Some(Link {
                endpoint,
                config: SessionConfig {
                    dns: self.dns_settings(),
                    draining: draining.collect(),
                    lost_volumes: self.is_looking_for_lost_volumes(),
                    changing: true,
                },
            });
        }
        if !self.api_is_up() {
            return;
        }
        self.versioned_addons(ground).into_iter().for_each(|addon| self.want_addon(addon));
        self.want_addon(Addon::dns_service(&self.resolved.ranges));
        // CoreDNS comes last, so that its pods spread over the nodes instead of both landing on the first.
        if !self.staying().any(|vm| self.is_on_its_way(vm)) && self.cni_problem().is_none() {
            let replicas = self
                .staying()
                .filter(|vm| self.observed.nested.nodes.contains_key(&vm.spec.node_name))
                .count()
                .clamp(1, 2);
            self.want_addon(Addon::coredns(&ground.image, &self.resolved.ranges, &self.resolved.domain, replicas));
        }
        if self.observed.cluster.spec.dns.repair {
            self.repair_dns();
        }
    }

    /// First the stray config goes, and then the pod: its replacement would otherwise get a stray address too.
    fn repair_dns(&mut self) {
        let (observed, settings) = (self.observed, self.dns_settings());
        let strays = dns::stray_pods(&settings, &observed.nested, observed.now);
        for vm in observed.vms.iter().filter(|vm| vm.is_provisioned() && !is_leaving(vm)) {
            let Some(pod) = strays.iter().find(|pod| pod.node == vm.spec.node_name) else { continue };
            if !self.status.dns_repairs.contains(&pod.uid) {
                if self.status.dns_repairs.len() >= MAX_REPAIRS {
                    continue;
                }
                self.status.dns_repairs.push(pod.uid.clone());
            }
            let prefix = format!("repair-{}", ids::fingerprint(&pod.uid, 12));
            let tries =
                vm.spec.task.as_ref().filter(|task| task.id.starts_with(&prefix)).map_or(0, |task| task.attempt);
            let is_due = tries == 0 || tries < MAX_TRIES && vm.task_state() == Some(TaskState::Failed);
            if is_due && vm.open_task().is_none() {
                let (id, attempt) = (format!("{prefix}-{}", tries + 1), tries + 1);
                let task = Task { id, attempt, ..self.new_task(vm, TaskKind::RepairNetwork) };
                let note = match settings.own_cni {
                    true => format!("about to replace CoreDNS pod {}", pod.name),
                    false => format!(
                        "moving stray CNI configs on {} to /etc/cni/net.d.stray, to replace CoreDNS pod {}",
                        pod.node, pod.name
                    ),
                };
                self.act_with_event(Action::SetTask(vm.clone(), task), Event::warning("RepairingDNS", note));
            } else if tries > 0 && vm.task_state() == Some(TaskState::Succeeded) {
                self.act_with_event(
                    Action::DeletePod((*pod).clone()),
                    Event::normal("CoreDNSReplaced", format!("replacing CoreDNS pod {}", pod.name)),
                );
                let astray = |probe: &&PodView| {
                    probe.node == pod.node && probe.address.is_some_and(|it| !settings.ranges.pods.contains(&it))
                };
                for probe in observed.nested.probe_pods.iter().filter(astray) {
                    self.act(Action::DeletePod(probe.clone()));
                }
            }
        }
    }

    /// `DNSHealthy`, for a cluster whose API is up, and whether it will stay so until someone acts.
    pub(super) fn dns_verdict(&self) -> Problem {
        let (observed, settings) = (self.observed, self.dns_settings());
        if let Some(problem) = self.cni_problem() {
            return problem;
        }
        let names = self.staying().map(|vm| vm.spec.node_name.as_str());
        let joined: Vec<&str> = names.filter(|name| observed.nested.nodes.contains_key(*name)).collect();
        if settings.first_proof && joined.len() < self.wanted_nodes() as usize {
            let message = format!("{} of {} nodes have joined", joined.len(), self.wanted_nodes());
            return Problem::passing(Verdict::no(Reason::WaitingForNodes, message));
        }
        let mut verdict = dns::judge(&settings, &observed.nested, &joined, observed.now);
        if verdict.reason == Reason::ServiceUnreachable && self.resolved.kube_proxy == KubeProxy::None {
            verdict.message += ". network.kubeProxy is None, so Services wait for a replacement";
        }
        if verdict.reason != Reason::CoreDNSOutsidePodCIDR {
            return Problem::passing(verdict);
        }
        let strays = dns::stray_pods(&settings, &observed.nested, observed.now);
        let on_their_nodes = |vm: &&NodeVM| strays.iter().any(|pod| pod.node == vm.spec.node_name);
        let failed = self.staying().filter(on_their_nodes).filter(|vm| has_given_up(vm)).find_map(task_failure);
        let is_spent = self.status.dns_repairs.len() >= MAX_REPAIRS
            && !strays.iter().any(|pod| self.status.dns_repairs.contains(&pod.uid));
        let obstacle = match failed {
            _ if !observed.cluster.spec.dns.repair => {
                Some("dns.repair is false, so remove the stray config from /etc/cni/net.d and delete the pod".into())
            }
            Some(failure) => Some(format!("the repair {failure}")),
            None => is_spent
                .then(|| format!("{MAX_REPAIRS} repairs did not last, so something keeps writing to /etc/cni/net.d")),
        };
        verdict.message += &format!("; {}", obstacle.as_deref().unwrap_or("repairing"));
        Problem { verdict, stalled: obstacle.is_some() }
    }
}
