//! The four conditions that make up `Ready`. Each function returns the worst problem that it finds, or else a True verdict.
//! A problem that stalls the cluster is worse than a False one, and that is worse than an Unknown one.

use super::{Context, health, node};
use crate::{
    api::{
        cluster::KubeProxy,
        conditions::{Reason, Verdict},
        node_vm::VmState,
        site::ClusterSite,
    },
    nested::{ApiState, addons::Addon, dns, nodes},
    operator::{
        cluster::{
            plan::guests::{GuestsReport, dns_repair_obstacle},
            state::{ClusterState, addons, sites},
        },
        hosts::Presence,
        node_statuses::NodeStatus,
        problem::Problem,
    },
};

fn well(reason: Reason, message: impl Into<String>) -> Problem {
    Problem::passing(Verdict::yes(reason, message))
}

fn unknown(reason: Reason, message: impl Into<String>) -> Problem {
    Problem::passing(Verdict::unknown(reason, message))
}

/// `InfrastructureReady`: the gateways are up, all wanted VMs exist and run, and the API is published.
pub(super) fn infrastructure(context: &Context) -> Problem {
    let (cluster, report) = (context.cluster, &context.reports.infrastructure);
    let is_needed = |site: &&ClusterSite| cluster.staying_nodes().any(|node| node.vm.spec.host == site.spec.host);
    let sites =
        [report.home_site].into_iter().chain(cluster.observed.sites.iter().map(|site| &**site).filter(is_needed));
    if let Some(problem) = Problem::worst(&Vec::from_iter(sites.filter_map(|site| site_problem(context, site)))) {
        return problem.clone();
    }
    let (existing, wanted) = (cluster.staying_nodes().count(), cluster.wanted_nodes() as usize);
    let missing = (existing < wanted).then(|| {
        let counting = Problem::wait(Reason::WaitingForInfrastructure, format!("{existing} of {wanted} VMs exist"));
        context.reports.nodes.scheduling_problem.clone().unwrap_or(counting)
    });
    let of_vms =
        cluster.staying_nodes().filter_map(|it| Some(node::with_repair(context, it, node::vm_problem(context, it)?)));
    let problems = of_vms.chain(report.quota_problem.clone().or(missing)).chain(report.endpoints.problem.clone());
    Problem::worst(&Vec::from_iter(problems))
        .cloned()
        .unwrap_or(well(Reason::Running, "the network is up and every VM runs"))
}

fn site_problem(context: &Context, site: &ClusterSite) -> Option<Problem> {
    let (observed, infrastructure, host) = (context.cluster.observed, &context.reports.infrastructure, &site.spec.host);
    if observed.presence(host) != Presence::Alive {
        let message = format!("the agent on {host} has not renewed its Lease, so its reports may be out of date");
        return Some(unknown(Reason::AgentSilent, message));
    }
    let report = site.status.clone().unwrap_or_default();
    if let Some(cause) = report.message {
        return Some(Problem::wait(Reason::HostError, format!("the gateway on {host}: {cause}")));
    }
    let setting_up = Problem::wait(Reason::WaitingForNetwork, "setting up the network");
    if report.ready {
        // Once this is set up, `exec` and `logs` work, whatever is wrong with a VM.
        let has_endpoint = infrastructure.endpoints.has_kubeconfig || infrastructure.endpoints.problem.is_some();
        let is_set_up = infrastructure.dns.name_service.is_some() && report.access_installed && has_endpoint;
        return (!is_set_up).then_some(setting_up);
    }
    // An agent starts no gateway until it has admitted a VM, so what keeps it from admitting one is the cause.
    let vms = || observed.vms.iter().filter(|vm| vm.spec.host == *host);
    if vms().all(|vm| vm.status.iter().all(|status| status.address.is_none() || status.state == VmState::Pending))
        && let Some(fault) = vms().filter_map(|vm| node::agent_problem(vm)).find(|it| !it.verdict.reason.is_progress())
    {
        return Some(fault);
    }
    context.platform.pod_problem(sites::gateway_pod(observed, host), "the gateway").or(Some(setting_up))
}

/// `ControlPlaneReady`: the API answers through its published endpoint, and the kubeconfig has access to it.
pub(super) fn control_plane(context: &Context) -> Problem {
    control_plane_problem(context).unwrap_or(well(Reason::Answering, "the API answers through its published endpoint"))
}

fn control_plane_problem(context: &Context) -> Option<Problem> {
    let (cluster, reports) = (context.cluster, context.reports);
    let Some(leader) = cluster.leading_control_plane_node() else {
        return Some(Problem::wait(Reason::WaitingForInfrastructure, "the control plane has no VM yet"));
    };
    if leader.is_frozen() {
        return node::vm_problem(context, leader);
    }
    if !leader.vm.has_begun() && reports.infrastructure.registry_config.is_none() {
        return node::vm_problem(context, leader).or(reports.addons.problem.clone());
    }
    if !leader.vm.is_provisioned() {
        return node::vm_problem(context, leader).or_else(|| node::kubeadm_problem(leader));
    }
    let has_access = addons::is_installed(cluster, &Addon::admin_access(&cluster.uid()))
        && reports.infrastructure.endpoints.has_kubeconfig;
    let connecting = "connecting to the cluster's API";
    Some(match &cluster.observed.nested.api {
        ApiState::Answering if has_access => return None,
        ApiState::Answering => Problem::wait(Reason::Initializing, "granting the kubeconfig its access"),
        ApiState::Connecting if cluster.is_restoring() => Problem::wait(Reason::Restoring, connecting),
        ApiState::Connecting => unknown(Reason::APIUnreachable, connecting),
        ApiState::TooLarge(limit) => unknown(Reason::APITooLarge, limit),
        ApiState::Failing(cause) => reports.guests.quorum.loss().unwrap_or_else(|| {
            let found = cluster.control_plane_nodes().filter_map(|node| health::describe(&node.vm, &cluster.resolved));
            Problem::wait(Reason::APIUnreachable, Vec::from_iter(found.chain([cause.clone()])).join("; "))
        }),
    })
}

/// `NodesReady`: exactly the wanted nodes exist, each is Ready and up to date, and no work on the cluster is under way.
pub(super) fn nodes(context: &Context, obstacle: &Option<Problem>, statuses: &[NodeStatus]) -> Problem {
    let (cluster, reports) = (context.cluster, context.reports);
    let (existing, wanted) = (cluster.staying_nodes().count(), cluster.wanted_nodes() as usize);
    let miscount = (existing != wanted)
        .then(|| Problem::wait(Reason::WaitingForNodes, format!("{existing} nodes exist, and {wanted} are wanted")));
    let placement_problem = context.platform.placement_problem(cluster);
    let objects = &cluster.observed.nested.nodes;
    let all_cordoned = (!objects.is_empty() && objects.values().all(|node| nodes::is_cordoned(node)))
        .then(|| Problem::wait(Reason::AllNodesCordoned, "every node is cordoned, so no new pod would run"));
    // A node that only waits to be replaced says least about what is going on.
    let (waiting, active): (Vec<&Problem>, Vec<&Problem>) = (statuses.iter().filter_map(|it| it.problem.as_ref()))
        .partition(|it| matches!(it.verdict.reason, Reason::Upgrading | Reason::RollingOut));
    let problems = (obstacle.iter())
        .chain(&cluster.upgrade_problem)
        .chain(&placement_problem)
        .chain(&reports.repair.problems)
        .chain(&reports.control_plane.problems)
        .chain(&reports.guests.problems)
        .chain(active)
        .chain(waiting)
        .chain(&miscount)
        .chain(&all_cordoned)
        .chain(&reports.addons.problem);
    Problem::worst(problems)
        .cloned()
        .unwrap_or(well(Reason::AllNodesReady, format!("{wanted} of {wanted} nodes are Ready")))
}

/// `DNSHealthy`: the probe on each node has resolved names, lately and with the gateways' current settings.
pub(super) fn dns(context: &Context) -> Problem {
    let (cluster, infrastructure) = (context.cluster, &context.reports.infrastructure);
    let is_frozen = cluster.leading_control_plane_node().is_some_and(|node| node.is_frozen());
    if let Some(problem) = &infrastructure.upstream_problem {
        problem.clone()
    } else if cluster.api_is_up && !is_frozen {
        dns_by_probes(cluster, &infrastructure.dns, &context.reports.guests)
    } else if cluster.is_restoring() || is_frozen {
        unknown(Reason::ProbePending, "waiting for the nodes to run again")
    } else if cluster.is_initialized() {
        unknown(Reason::ProbeStale, "the probes cannot be called while the cluster's API does not answer")
    } else {
        Problem::wait(Reason::WaitingForNodes, "no node has joined")
    }
}

fn dns_by_probes(cluster: &ClusterState, settings: &dns::Settings, guests: &GuestsReport) -> Problem {
    if addons::awaits_cni(cluster) {
        return Problem::wait(Reason::WaitingForCNI, "CoreDNS starts once the nodes have a CNI");
    }
    let joined = Vec::from_iter(cluster.staying_nodes().filter(|it| it.object.is_some()).map(|it| it.name.as_str()));
    if settings.first_proof && joined.len() < cluster.wanted_nodes() as usize {
        let message = format!("{} of {} nodes have joined", joined.len(), cluster.wanted_nodes());
        return Problem::wait(Reason::WaitingForNodes, message);
    }
    let mut problem = Problem::passing(dns::judge(settings, &cluster.observed.nested, &joined, cluster.now));
    match problem.verdict.reason {
        Reason::ServiceUnreachable if cluster.resolved.kube_proxy == KubeProxy::None => {
            problem.verdict.message += ". network.kubeProxy is None, so Services wait for a replacement";
        }
        Reason::CoreDNSOutsidePodCIDR => {
            let obstacle = dns_repair_obstacle(cluster, settings, &guests.dns_repairs);
            problem.verdict.message += &format!("; {}", obstacle.as_deref().unwrap_or("repairing"));
            problem.stalled = obstacle.is_some();
        }
        _ => {}
    }
    problem
}
