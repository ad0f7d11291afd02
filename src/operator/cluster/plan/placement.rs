//! Which host a cluster begins on, with which node image and accelerator.

use super::{Planner, foundation::Ground, rollout::Group};
use crate::{
    api::{
        addressing::Slot,
        cluster::Resolved,
        conditions::Reason,
        image::{ImageChoice, NodeImageInfo},
        machine::{Acceleration, Accelerator, Machine},
        version::KubernetesVersion,
    },
    operator::{
        cluster::{manifests::WantedPod, observe::Host},
        problem::Problem,
    },
};

pub struct Offer<'a> {
    pub host: &'a Host,
    pub image: NodeImageInfo,
    pub accelerator: Accelerator,
}

/// Keeps those that pass `test`, if any does.
pub fn prefer<T>(all: &mut Vec<T>, test: impl Fn(&T) -> bool) {
    if all.iter().any(&test) {
        all.retain(test);
    }
}

impl<'a> Planner<'a> {
    /// The cluster's host, or else one that could run it. If none could, the reason that may pass is given first.
    pub(super) fn placement(&mut self, groups: &[Group<'_>]) -> Result<Offer<'a>, Problem> {
        if let Some(source) = self.source {
            return self.place_fork(source);
        }
        let (observed, on_nodes) = (self.observed, self.observed.settings.pods.is_some());
        let (home, control_plane) = (observed.site().and_then(|site| observed.host(&site.spec.host)), &groups[0]);
        let candidates = match home {
            Some(home) => vec![home],
            None => self.candidate_hosts().filter(|host| self.may_begin_on(host)).collect(),
        };
        let (mut offers, mut problems) = (Vec::new(), Vec::new());
        for host in candidates {
            match self.suitability(host) {
                Ok((image, accelerator)) => offers.push(Offer { host, image, accelerator }),
                Err(problem) => problems.push(problem),
            }
        }
        prefer(&mut offers, |offer| self.is_open(offer.host, &control_plane.placement));
        prefer(&mut offers, |offer| offer.accelerator == Accelerator::Kvm);
        let Some(first) = offers.first() else {
            return Err(problems.into_iter().min_by_key(|problem| problem.stalled).unwrap_or_else(|| self.no_host()));
        };
        if !on_nodes || home.is_some() {
            return Ok(offers.swap_remove(0));
        }
        // The scheduler places the control plane's Pod, and the first site follows that.
        let wanted = WantedPod {
            occupant: control_plane.occupant(Slot::FIRST, first.accelerator),
            placement: control_plane.placement.clone(),
            hosts: offers.iter().map(|offer| offer.host.name.clone()).collect(),
        };
        let node = self.schedule(wanted, "the control plane")?;
        offers.into_iter().find(|offer| offer.host.name == node).ok_or_else(|| self.no_host())
    }

    fn no_host(&self) -> Problem {
        let place = self.observed.site().map(|site| format!(" on {}", site.spec.host)).unwrap_or_default();
        let advice = match self.observed.settings.pods {
            Some(_) => "look at the agents' DaemonSet",
            None => "start `nestkube serve` or `nestkube agent`",
        };
        Problem::wait(Reason::NoHost, format!("no agent is running{place}; {advice}"))
    }

    fn suitability(&self, host: &Host) -> Result<(NodeImageInfo, Accelerator), Problem> {
        let name = &host.name;
        // Every node is like the newest of the control plane, whatever the host has gained or lost since.
        let first = self.control_planes().min_by_key(|vm| self.has_old_version(vm)).map(|vm| &vm.spec);

        let in_use = host.status.images.iter().find(|image| first.is_some_and(|first| first.image == image.id));
        if let (Some(first), Some(image)) = (first, in_use) {
            return Ok((image.clone(), first.accelerator));
        }
        if host.status.architecture.is_none() {
            return Err(Problem::wait(Reason::WaitingForInfrastructure, format!("{name} has not reported yet")));
        }
        if !host.status.missing_tools.is_empty() {
            return Err(Problem::wait(
                Reason::ToolMissing,
                format!("on {name}: {}", host.status.missing_tools.join("; ")),
            ));
        }
        if let Some(lan) =
            self.observed.cluster.spec.network.bridge.as_ref().filter(|it| !host.status.bridges.contains(&it.name))
        {
            let advice = match host.status.is_node {
                true => "only bare metal has Bridged clusters".into(),
                false => format!("its admin can allow that with --allow-bridge {}", lan.name),
            };
            let message = format!("{name} does not let clusters join the bridge {}; {advice}", lan.name);
            return Err(Problem::stall(Reason::BridgeForbidden, message));
        }
        let Resolved { kubernetes_version, control_plane_machine, .. } = &self.resolved;
        Ok((self.newest_image(host, kubernetes_version, control_plane_machine)?.clone(), self.accelerator_on(host)?))
    }

    /// The id of the node image for a group's new VMs. One whose selector leads elsewhere gets what is there.
    pub(super) fn image_for(&self, ground: &Ground<'_>, group: &Group<'_>) -> Result<String, Problem> {
        let is_elsewhere = !ground.host.matches(&group.placement);
        let selected = self.candidate_hosts().filter(|host| is_elsewhere && host.matches(&group.placement));
        let found = selected.map(|host| self.image_on(host, ground, &group.machine)).min_by_key(Result::is_err);
        found.unwrap_or_else(|| self.image_on(ground.host, ground, &group.machine))
    }

    /// It is that of the cluster's other VMs which chose the same.
    pub(super) fn image_on(&self, host: &Host, ground: &Ground<'_>, machine: &Machine) -> Result<String, Problem> {
        let equipment = &machine.equipment;
        if equipment.nested_virtualization == Some(true) && ground.accelerator == Accelerator::Kvm && !host.status.nests
        {
            let message =
                format!("nestedVirtualization needs nested=1 for the module kvm_intel or kvm_amd on {}", host.name);
            return Err(Problem::stall(Reason::NestingUnavailable, message));
        }
        if equipment.performance_counters == Some(true) && ground.accelerator != Accelerator::Kvm {
            let message = "performanceCounters needs KVM, and this cluster is emulated";
            return Err(Problem::stall(Reason::KVMUnavailable, message));
        }
        let version = &self.resolved.kubernetes_version;
        let is_there = |id: &String| {
            host.status.images.iter().any(|image| image.id == *id && image.kubernetes_version == *version)
        };
        let alike = self
            .observed
            .vms
            .iter()
            .find(|vm| vm.spec.machine.equipment.image == equipment.image && is_there(&vm.spec.image));
        alike.map_or_else(
            || self.newest_image(host, version, machine).map(|image| image.id.clone()),
            |vm| Ok(vm.spec.image.clone()),
        )
    }

    pub(super) fn newest_image<'h>(
        &self,
        host: &'h Host,
        version: &KubernetesVersion,
        machine: &Machine,
    ) -> Result<&'h NodeImageInfo, Problem> {
        let name = &host.name;
        let choice = ImageChoice { version, name: machine.equipment.image.as_deref() };
        let wanted = |image: &&NodeImageInfo| image.choice() == choice;
        let pinned = host.status.images.iter().filter(wanted).find(|it| host.status.pinned_images.contains(&it.id));
        // An image's version is known only once it is pulled, so any of them may be this cluster's.
        if pinned.is_none() && !host.status.image_pulls.is_empty() {
            let pulls = host.status.image_pulls.join("; ");
            return Err(Problem::wait(Reason::ImageMissing, format!("{name} is waiting for its node images: {pulls}")));
        }
        let Some(image) = pinned.or_else(|| host.status.images.iter().find(wanted)) else {
            if let Some(cause) = version.why_unsupported() {
                return Err(Problem::stall(Reason::UnsupportedVersion, format!("kubernetesVersion: {cause}")));
            }
            let advice = match host.status.is_node {
                true => "add one to the chart's nodeImages".into(),
                false => format!("run `{}` there", choice.build_command()),
            };
            return Err(Problem::wait(Reason::ImageMissing, format!("{name} has no {choice}; {advice}")));
        };
        Ok(image)
    }

    fn accelerator_on(&self, host: &Host) -> Result<Accelerator, Problem> {
        let (name, cause) = (&host.name, host.status.accelerator_message.as_deref().unwrap_or_default());
        let may_emulate = !self.observed.settings.policy.forbid_emulation;
        let forbidden = "the admin does not allow emulation";
        match (self.resolved.acceleration, host.status.accelerator) {
            (Acceleration::Emulated, _) | (Acceleration::Auto, Some(Accelerator::Emulated)) if may_emulate => {
                Ok(Accelerator::Emulated)
            }
            (Acceleration::Emulated, _) => {
                Err(Problem::stall(Reason::EmulationForbidden, format!("acceleration is Emulated, but {forbidden}")))
            }
            (_, Some(Accelerator::Kvm)) => Ok(Accelerator::Kvm),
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
}
