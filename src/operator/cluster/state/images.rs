//! Which node images a host offers, and whether it can run a given VM.

use crate::{
    api::{
        conditions::Reason,
        ids::ImageId,
        image::{ImageChoice, NodeImageInfo},
        machine::{Accelerator, Machine},
        version::KubernetesVersion,
    },
    operator::{cluster::observe::Host, problem::Problem},
};

/// The image that `host` offers for a version and a machine: a pinned one, or else its newest.
pub fn newest<'h>(
    host: &'h Host,
    version: &KubernetesVersion,
    machine: &Machine,
) -> Result<&'h NodeImageInfo, Problem> {
    let name = &host.name;
    let choice = ImageChoice { version, name: machine.equipment.image.as_deref() };
    let matching = || host.status.images.iter().filter(|image| image.serves(choice));
    let pinned = matching().find(|image| host.status.pinned_images.contains(&image.id));
    // An image's version is known only once it is pulled, so any pull may bring the one that this cluster needs.
    if pinned.is_none() && !host.status.image_pulls.is_empty() {
        let pulls = host.status.image_pulls.join("; ");
        return Err(Problem::wait(Reason::ImageMissing, format!("{name} is waiting for its node images: {pulls}")));
    }
    if let Some(image) = pinned.or_else(|| matching().next()) {
        return Ok(image);
    }
    if let Some(cause) = version.why_unsupported() {
        return Err(Problem::stall(Reason::UnsupportedVersion, format!("kubernetesVersion: {cause}")));
    }
    let advice = match host.status.is_node {
        true => "add one to the chart's nodeImages".into(),
        false => format!("run `{}` there", choice.build_command()),
    };
    Err(Problem::wait(Reason::ImageMissing, format!("{name} has no {choice}; {advice}")))
}

/// Whether `host` has the tools, the image with this id and the accelerator that a VM needs.
/// Refuses a machine that asks for what the host or the accelerator does not have.
pub fn check_equipment(host: &Host, machine: &Machine, accelerator: Accelerator) -> Result<(), Problem> {
    let (equipment, has_kvm) = (&machine.equipment, accelerator.tuning().runs_on_host_cpu);
    if equipment.nested_virtualization == Some(true) && has_kvm && !host.status.nests {
        let message =
            format!("nestedVirtualization needs nested=1 for the module kvm_intel or kvm_amd on {}", host.name);
        return Err(Problem::stall(Reason::NestingUnavailable, message));
    }
    if equipment.performance_counters == Some(true) && !has_kvm {
        let message = "performanceCounters needs KVM, and this cluster is emulated";
        return Err(Problem::stall(Reason::KVMUnavailable, message));
    }
    Ok(())
}

pub fn can_run(host: &Host, image: &ImageId, machine: &Machine, accelerator: Accelerator) -> bool {
    let status = &host.status;
    let has_kvm = status.accelerator == Some(Accelerator::Kvm)
        && (status.nests || machine.equipment.nested_virtualization != Some(true));
    status.missing_tools.is_empty()
        && status.images.iter().any(|it| it.id == *image)
        && (has_kvm || !accelerator.tuning().runs_on_host_cpu)
}
