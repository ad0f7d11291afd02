//! The node image of a new VM.

use crate::{
    api::{ids::ImageId, machine::Machine},
    operator::{
        cluster::{
            observe::Host,
            plan::infrastructure::InfrastructureReport,
            state::{ClusterState, Group, images},
        },
        platform::Platform,
        problem::Problem,
    },
};

/// The id of the image for a group's new VMs. A group whose selector leads away from the home host gets an image that
/// one of its own hosts has.
pub fn for_group(
    cluster: &ClusterState,
    platform: &dyn Platform,
    infrastructure: &InfrastructureReport,
    group: &Group,
) -> Result<ImageId, Problem> {
    let image_on = |host: &Host| on_host(cluster, infrastructure, host, &group.machine);
    if infrastructure.home.matches(&group.placement) {
        return image_on(infrastructure.home);
    }
    let selected = platform.candidate_hosts(cluster.observed).into_iter().filter(|host| host.matches(&group.placement));
    selected.map(image_on).min_by_key(Result::is_err).unwrap_or_else(|| image_on(infrastructure.home))
}

/// The id of the image for a VM on `host`: the one that the cluster's VMs with the same choice have, or else the newest.
pub fn on_host(
    cluster: &ClusterState,
    infrastructure: &InfrastructureReport,
    host: &Host,
    machine: &Machine,
) -> Result<ImageId, Problem> {
    images::check_equipment(host, machine, infrastructure.accelerator)?;
    let version = &cluster.resolved.kubernetes_version;
    let is_offered =
        |id: &ImageId| host.status.images.iter().any(|image| image.id == *id && image.kubernetes_version == *version);
    let mut specs = cluster.nodes.iter().map(|node| &node.vm.spec);
    match specs.find(|spec| spec.machine.equipment.image == machine.equipment.image && is_offered(&spec.image)) {
        Some(alike) => Ok(alike.image.clone()),
        None => images::newest(host, version, machine).map(|image| image.id.clone()),
    }
}
