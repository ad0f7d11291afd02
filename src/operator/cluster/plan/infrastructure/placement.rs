//! Which host a cluster begins on, with which node image and accelerator.

use crate::{
    api::{
        conditions::Reason,
        image::NodeImageInfo,
        machine::{Acceleration, Accelerator},
        names::HOSTS_ANNOTATION,
        snapshot::Source,
    },
    k8s::ObjectExt,
    operator::{
        cluster::{
            observe::Host,
            plan::PlanBuilder,
            state::{ClusterState, images},
        },
        platform::{Platform, prefer},
        problem::Problem,
    },
};

pub struct Offer<'a> {
    pub host: &'a Host,
    pub image: NodeImageInfo,
    pub accelerator: Accelerator,
}

/// The host of the cluster's home site, or else one that can run the cluster. If none can, the error is a problem that
/// may pass by itself, if any host has such a one.
pub fn choose<'a>(
    cluster: &'a ClusterState,
    platform: &dyn Platform,
    plan: &mut PlanBuilder,
) -> Result<Offer<'a>, Problem> {
    let observed = cluster.observed;
    if let Some(fork) = &cluster.fork {
        return offer_for_fork(cluster, fork.source);
    }
    if let Some(home) = observed.home_site().and_then(|site| observed.host(&site.spec.host)) {
        return offer(cluster, home);
    }
    let (mut offers, mut problems) = (Vec::new(), Vec::new());
    for host in platform.candidate_hosts(observed).into_iter().filter(|host| may_begin_on(cluster, host)) {
        match offer(cluster, host) {
            Ok(offer) => offers.push(offer),
            Err(problem) => problems.push(problem),
        }
    }
    prefer(&mut offers, |offer| platform.admits(offer.host, &cluster.control_plane_group().placement));
    prefer(&mut offers, |offer| offer.accelerator == Accelerator::Kvm);
    let no_host = || {
        let place = observed.home_site().map(|site| format!(" on {}", site.spec.host)).unwrap_or_default();
        Problem::wait(Reason::NoHost, format!("no agent is running{place}; {}", platform.missing_agent_advice()))
    };
    let Some(first) = offers.first() else {
        return Err(problems.into_iter().min_by_key(|problem| problem.stalled).unwrap_or_else(no_host));
    };
    let hosts = offers.iter().map(|offer| offer.host.name.clone()).collect();
    let chosen = platform.choose_first_host(cluster, hosts, first.accelerator, plan)?;
    offers.into_iter().find(|offer| offer.host.name == chosen).ok_or_else(no_host)
}

/// The seed cluster of a LocalClusterPool names the hosts that it is meant for. Any other cluster may begin anywhere.
fn may_begin_on(cluster: &ClusterState, host: &Host) -> bool {
    let allowed = cluster.observed.cluster.annotation(HOSTS_ANNOTATION);
    allowed.is_none_or(|hosts| hosts.split(',').any(|name| name == host.name))
}

fn offer<'a>(cluster: &ClusterState, host: &'a Host) -> Result<Offer<'a>, Problem> {
    let (name, status) = (&host.name, &host.status);
    // A cluster keeps the image and the accelerator of its newest control-plane node, whatever the host has gained since.
    if let Some(newest) = cluster.control_plane_nodes().min_by_key(|node| node.has_old_version)
        && let Some(image) = status.images.iter().find(|image| image.id == newest.vm.spec.image)
    {
        return Ok(Offer { host, image: image.clone(), accelerator: newest.vm.spec.accelerator });
    }
    if status.architecture.is_none() {
        return Err(Problem::wait(Reason::WaitingForInfrastructure, format!("{name} has not reported yet")));
    }
    if !status.missing_tools.is_empty() {
        return Err(Problem::wait(Reason::ToolMissing, format!("on {name}: {}", status.missing_tools.join("; "))));
    }
    if let Some(bridge) = cluster.spec.network.bridge.as_ref().filter(|it| !status.bridges.contains(&it.name)) {
        let advice = match status.is_node {
            true => "only bare metal has Bridged clusters".into(),
            false => format!("its admin can allow that with --allow-bridge {}", bridge.name),
        };
        let message = format!("{name} does not let clusters join the bridge {}; {advice}", bridge.name);
        return Err(Problem::stall(Reason::BridgeForbidden, message));
    }
    let image = images::newest(host, &cluster.resolved.kubernetes_version, &cluster.resolved.control_plane_machine)?;
    Ok(Offer { host, image: image.clone(), accelerator: accelerator_on(cluster, host)? })
}

fn accelerator_on(cluster: &ClusterState, host: &Host) -> Result<Accelerator, Problem> {
    let (name, cause) = (&host.name, host.status.accelerator_message.as_deref().unwrap_or_default());
    let may_emulate = !cluster.observed.settings.policy.forbid_emulation;
    let has_imports = host.status.images.iter().any(|image| image.original_id.is_some());
    let forbidden = "the admin does not allow emulation";
    match (cluster.resolved.acceleration, host.status.accelerator) {
        (Acceleration::Emulated, _) | (Acceleration::Auto, Some(Accelerator::Emulated)) if may_emulate => {
            Ok(Accelerator::Emulated)
        }
        (Acceleration::Emulated, _) => {
            Err(Problem::stall(Reason::EmulationForbidden, format!("acceleration is Emulated, but {forbidden}")))
        }
        (_, Some(Accelerator::Kvm)) => Ok(Accelerator::Kvm),
        (_, None) if host.status.is_node && host.status.image_summary.is_none() && has_imports => {
            Err(Problem::wait(Reason::ImageMissing, format!("{name} needs a node image of its own to try out KVM")))
        }
        (_, None) if !cause.is_empty() => {
            Err(Problem::wait(Reason::InsufficientDisk, format!("{name} cannot try out KVM: {cause}")))
        }
        (_, None) => Err(Problem::wait(Reason::WaitingForInfrastructure, format!("{name} is trying out KVM"))),
        (Acceleration::Auto, Some(Accelerator::Emulated)) => {
            Err(Problem::stall(Reason::KVMUnavailable, format!("{forbidden}, and on {name}: {cause}")))
        }
        (Acceleration::Kvm, Some(Accelerator::Emulated)) => {
            Err(Problem::stall(Reason::KVMUnavailable, format!("acceleration is KVM, but on {name}: {cause}")))
        }
    }
}

/// A fork runs on the host that has its snapshot, with the snapshot's image.
fn offer_for_fork<'a>(cluster: &'a ClusterState, source: &Source) -> Result<Offer<'a>, Problem> {
    let name = &source.host;
    let silent = || Problem::wait(Reason::NoHost, format!("no agent is running on {name}, which has the snapshot"));
    let host = cluster.observed.host(name).filter(|host| host.is_alive()).ok_or_else(silent)?;
    if !host.matches(&cluster.control_plane_group().placement) {
        let message = format!("the snapshot is on {name}, which does not match placement.nodeSelector");
        return Err(Problem::wait(Reason::Unschedulable, message));
    }
    let missing = || Problem::wait(Reason::ImageMissing, format!("{name} has not got the node image {}", source.image));
    let image = host.status.images.iter().find(|image| image.id == source.image).ok_or_else(missing)?.clone();
    // A fork keeps its parent's memory where it can. From another host, it would sooner boot than stay emulated.
    let may_emulate = !cluster.observed.settings.policy.forbid_emulation;
    let accelerator = match (cluster.nodes.first(), cluster.resolved.acceleration, source.accelerator) {
        // VMs that a fork already has must not differ from the rest.
        (Some(node), ..) => node.vm.spec.accelerator,
        (_, Acceleration::Auto, Accelerator::Emulated) if may_emulate && !source.is_imported() => Accelerator::Emulated,
        _ => accelerator_on(cluster, host)?,
    };
    source.nodes.iter().try_for_each(|node| images::check_equipment(host, &node.machine, accelerator))?;
    Ok(Offer { host, image, accelerator })
}
