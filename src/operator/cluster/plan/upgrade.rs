//! Following the spec's version and count of control-plane nodes. Once they are resolved, nodes are replaced to match.

use super::{Planner, foundation::Ground, machines::is_leaving};
use crate::{
    api::{cluster::KubeProxy, conditions::Reason, image::NodeImageInfo, node_vm::NodeVM, version::KubernetesVersion},
    nested::addons::{Addon, KUBE_PROXY},
    operator::problem::Problem,
};

impl<'a> Planner<'a> {
    pub(super) fn image_of(&self, vm: &NodeVM) -> Option<&'a NodeImageInfo> {
        self.observed.hosts.iter().flat_map(|host| &host.status.images).find(|image| image.id == vm.spec.image)
    }

    pub(super) fn has_old_version(&self, vm: &NodeVM) -> bool {
        self.image_of(vm).is_some_and(|image| image.kubernetes_version != self.resolved.kubernetes_version)
    }

    /// No worker is made or replaced meanwhile: no kubelet may be newer than an API server.
    pub(super) fn is_upgrading_control_plane(&self) -> bool {
        self.control_planes().any(|vm| self.has_old_version(vm))
    }

    fn is_upgrading(&self) -> bool {
        self.observed.vms.iter().any(|vm| self.has_old_version(vm))
    }

    /// The add-ons whose images differ from one version to the next.
    pub(super) fn versioned_addons(&self, ground: &Ground<'_>) -> Vec<Addon> {
        let is_upgrading = self.is_upgrading();
        let was_upgraded = is_upgrading || self.observed.nested.addons.contains_key(KUBE_PROXY);
        let proxy = (was_upgraded && self.resolved.kube_proxy != KubeProxy::None)
            .then(|| Addon::kube_proxy(&ground.image, is_upgrading));
        proxy.into_iter().chain([Addon::dns_probe(&ground.image, is_upgrading)]).collect()
    }

    /// The first release's node image lacks the programs with which members come and go.
    pub(super) fn single_node_image(&self) -> Option<Problem> {
        let image = self.control_planes().find_map(|vm| self.image_of(vm).filter(|image| !image.has_storage()))?;
        let command = image.choice().build_command();
        let message =
            format!("this control plane cannot get another node; run `{command}`, and create the cluster anew");
        Some(Problem::stall(Reason::ImageTooOld, message))
    }

    /// Why the cluster cannot begin to go to `wanted` yet.
    fn upgrade_obstacle(&self, wanted: &KubernetesVersion) -> Result<(), Problem> {
        let (observed, current) = (self.observed, &self.resolved.kubernetes_version);
        if !current.can_upgrade_to(wanted) {
            let message = format!("kubernetesVersion can go from {current} only up, and by one minor version at most");
            return Err(Problem::stall(Reason::UpgradeRefused, message));
        }
        self.single_node_image().map_or(Ok(()), Err)?;
        for host in self.open_sites().filter_map(|site| observed.host(&site.spec.host)) {
            for group in self.groups().iter().filter(|group| group.replicas > 0) {
                self.newest_image(host, wanted, &group.machine)?;
            }
        }
        let is_settled = |vm: &NodeVM| self.is_available(vm) && !is_leaving(vm) && self.image_of(vm).is_some();
        if self.is_upgrading() || !observed.vms.iter().all(|vm| is_settled(vm)) {
            return Err(Problem::wait(
                Reason::Upgrading,
                format!("the upgrade to {wanted} begins once every node is Ready on {current}"),
            ));
        }
        self.free_slots().next().map(drop).ok_or_else(|| self.lack_of_slots())
    }

    pub(super) fn follow_spec(&mut self) {
        let spec = &self.observed.cluster.spec;
        let unset = if spec.from.is_some() { self.resolved.control_plane_replicas } else { 1 };
        let replicas = spec.control_plane.replicas.unwrap_or(unset);
        match self.single_node_image().filter(|_| replicas > 1) {
            Some(problem) => self.upkeep.push(problem),
            None => self.resolved.control_plane_replicas = replicas,
        }
        // Until the cluster has begun, a mistyped version can also be corrected by leaving it out.
        let has_begun = self.status.ca_hash.is_some() || spec.from.is_some() || !self.observed.vms.is_empty();
        let default = (!has_begun).then(KubernetesVersion::default);
        let wanted = spec.wanted_version().or(default);
        if let Some(wanted) = wanted.filter(|wanted| *wanted != self.resolved.kubernetes_version) {
            match if self.observed.vms.is_empty() { Ok(()) } else { self.upgrade_obstacle(&wanted) } {
                Ok(()) => self.resolved.kubernetes_version = wanted,
                Err(problem) => self.upkeep.push(problem),
            }
        }
        self.resolved.placement = self.cluster_placement();
        self.status.resolved = Some(self.resolved.clone());
    }
}
