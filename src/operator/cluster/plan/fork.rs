//! Starting a fork: its settings, pools and VMs are the snapshot's. Once its VMs exist, it is a cluster like any other.

use kube::ResourceExt;
use serde_json::json;

use super::{
    Action, Planner,
    certificates::{self, certificate_problem},
    foundation::Ground,
    placement::Offer,
};
use crate::{
    api::{
        cluster::{LocalClusterSpec, Resolved},
        conditions::{self, READY, Reason, STALLED},
        machine::{Acceleration, Accelerator, Equipment, Machine},
        names,
        node_vm::{NodeVMSpec, PoolRef},
        pool::NodePoolSpec,
        snapshot::{Source, SourceNode},
    },
    k8s::cache,
    operator::{cluster::observe::Origin, problem::Problem},
};

fn size(Machine { cpus, memory, disk, equipment, .. }: Machine) -> String {
    let more = if equipment == Equipment::default() { String::new() } else { format!(", with {}", json!(equipment)) };
    format!("{cpus} CPUs, {memory} of memory and {disk} of disk{more}")
}

/// Each field that is set otherwise than the snapshot has it, with what that has.
fn contradictions(spec: &LocalClusterSpec, source: &Source, workers: Option<Machine>) -> Vec<String> {
    fn differs<T: PartialEq + ToString>(wanted: Option<T>, found: &T) -> Option<String> {
        wanted.filter(|wanted| wanted != found).map(|_| found.to_string())
    }
    let Resolved { kubernetes_version, control_plane_machine, ranges, domain, cni, kube_proxy, kubeadm, .. } =
        &source.resolved;
    let accelerator = spec.acceleration.and_then(|wanted| match wanted {
        Acceleration::Auto => None,
        Acceleration::Kvm => Some(Accelerator::Kvm.as_str()),
        Acceleration::Emulated => Some(Accelerator::Emulated.as_str()),
    });
    let unmet = |found: Option<Machine>, wanted| found.filter(|found| !found.meets(wanted)).map(size);
    let fields = [
        ("kubernetesVersion", differs(spec.wanted_version(), kubernetes_version)),
        ("acceleration", differs(accelerator, &source.accelerator.as_str())),
        ("controlPlane.machine", unmet(Some(control_plane_machine.clone()), &spec.control_plane.machine)),
        ("workers.machine", unmet(workers, spec.workers.as_ref().map_or(&None, |it| &it.template.machine))),
        ("network.nodeCIDR", differs(spec.network.node_cidr, &ranges.nodes)),
        ("network.podCIDR", differs(spec.network.pod_cidr, &ranges.pods)),
        ("network.serviceCIDR", differs(spec.network.service_cidr, &ranges.services)),
        ("network.cni", differs(spec.network.cni.map(|it| json!(it)), &json!(cni))),
        ("network.kubeProxy", differs(spec.network.kube_proxy.map(|it| json!(it)), &json!(kube_proxy))),
        ("kubeadm", differs(spec.kubeadm.as_ref().map(|it| json!(it)), &json!(kubeadm.clone().unwrap_or_default()))),
        ("dns.domain", differs(spec.dns.domain.clone(), domain)),
    ];
    fields.into_iter().filter_map(|(field, found)| Some(format!("{field}, which is {} there", found?))).collect()
}

impl<'a> Planner<'a> {
    /// Sets `self.source` if the cluster is a fork whose VMs are still to be made.
    pub(super) fn begin_fork(&mut self) -> Result<(), Problem> {
        let observed = self.observed;
        let Some(from) = observed.cluster.spec.from.as_ref().filter(|_| self.status.initialized_at.is_none()) else {
            return Ok(());
        };
        let (origin, source) = self.usable_origin(&from.snapshot)?;
        let pools = origin.snapshot.pools_for(&self.name());
        let workers = pools.iter().find(|(name, _)| *name == names::owned_pool(&self.name()));
        let found = contradictions(
            &observed.cluster.spec,
            source,
            workers.map(|(_, it)| Machine::resolve(&it.template.machine)),
        );
        if !found.is_empty() {
            let message = format!(
                "the spec contradicts the snapshot {}; recreate the cluster without {}",
                from.snapshot,
                found.join("; ")
            );
            return Err(Problem::stall(Reason::SnapshotMismatch, message));
        }
        let expiry = certificates::expiry(&source.initialized_at, &source.certificates_expire_at);
        certificate_problem(&expiry, observed.now, "take a new snapshot").map_or(Ok(()), Err)?;
        self.status.snapshot_uid = origin.snapshot.uid();
        self.resolved = source.resolved.clone();
        self.status.resolved = Some(source.resolved.clone());

        let has_its_files = |node: &SourceNode| {
            observed.vms.iter().any(|vm| vm.spec.slot == node.slot && vm.status.iter().any(|it| it.address.is_some()))
        };
        if source.nodes.iter().all(has_its_files) {
            self.status.initialized_at = Some(source.initialized_at.clone());
            (self.status.certificates_expire_at, self.status.storage_server) = (Some(expiry), source.storage_server);
            return Ok(());
        }
        if let Some(name) = origin.taken.first() {
            let message =
                format!("the fork needs the name of the NodePool {name}, which it did not make; delete one of the two");
            return Err(Problem::stall(Reason::NameTaken, message));
        }
        for (name, pool) in pools.into_iter().filter(|(name, _)| observed.pools.iter().all(|it| it.name_any() != *name))
        {
            let replicas = source.nodes.iter().filter(|node| node.pool.as_ref() == Some(&pool.name)).count() as u32;
            self.act(Action::CopyPool(
                name,
                NodePoolSpec { cluster_name: self.name(), replicas, template: pool.template.clone() },
            ));
        }
        self.source = Some(source);
        Ok(())
    }

    fn usable_origin(&self, name: &str) -> Result<(&'a Origin, &'a Source), Problem> {
        let (origin, begun_with) = (self.observed.origin.as_ref(), &self.status.snapshot_uid);
        if begun_with.is_some() && *begun_with != origin.and_then(|origin| origin.snapshot.uid()) {
            let message = format!("the snapshot {name} was deleted before the fork had its VMs; delete the cluster");
            return Err(Problem::stall(Reason::SnapshotLost, message));
        }
        let waiting =
            |why: &str| Problem::wait(Reason::WaitingForSnapshot, format!("waiting for the snapshot {name}: {why}"));
        let origin = origin.ok_or_else(|| waiting("it does not exist in this namespace"))?;
        let said = origin.snapshot.status.as_ref().map_or(&[][..], |status| &status.conditions);
        let why = conditions::find(said, READY).map_or("it is new", |ready| &ready.message);
        // A snapshot that is being deleted waits for the forks that have got this far.
        let is_promised = cache::is_deleting(&*origin.snapshot) && !self.observed.sites.is_empty();
        let is_ready = conditions::is_true(said, READY) && !cache::is_deleting(&*origin.snapshot);
        match origin.snapshot.source().filter(|_| origin.files.is_some()) {
            Some(source) if is_ready || is_promised => Ok((origin, source)),
            _ => Err(Problem { stalled: conditions::is_true(said, STALLED), ..waiting(why) }),
        }
    }

    /// A fork runs where its snapshot is.
    pub(super) fn place_fork(&self, source: &Source) -> Result<Offer<'a>, Problem> {
        let (name, accelerator) = (&source.host, source.accelerator);
        let silent = || Problem::wait(Reason::NoHost, format!("no agent is running on {name}, which has the snapshot"));
        let host = self.observed.host(name).filter(|host| host.is_alive()).ok_or_else(silent)?;
        if !host.matches(&self.placement_in(None)) {
            let message = format!("the snapshot is on {name}, which does not match placement.nodeSelector");
            return Err(Problem::wait(Reason::Unschedulable, message));
        }
        let missing =
            || Problem::wait(Reason::ImageMissing, format!("{name} has not got the node image {}", source.image));
        let image = host.status.images.iter().find(|image| image.id == source.image).ok_or_else(missing)?.clone();
        match (accelerator, host.status.accelerator) {
            (Accelerator::Kvm, Some(Accelerator::Emulated)) => {
                let cause = host.status.accelerator_message.as_deref().unwrap_or_default();
                Err(Problem::stall(
                    Reason::SnapshotIncompatible,
                    format!("the snapshot needs KVM, but on {name}: {cause}"),
                ))
            }
            (Accelerator::Emulated, _) if self.observed.settings.policy.forbid_emulation => Err(Problem::stall(
                Reason::EmulationForbidden,
                "the snapshot is emulated, which the admin does not allow",
            )),
            _ => Ok(Offer { host, image, accelerator }),
        }
    }

    /// All at once, since each is to find the others where it left them.
    pub(super) fn create_forked_vms(&mut self, ground: &Ground<'_>, source: &Source) {
        let observed = self.observed;
        let Some(origin) = &observed.origin else { return };
        let copies = origin.snapshot.pools_for(&self.name());
        for node in source.nodes.iter().filter(|node| observed.vms.iter().all(|vm| vm.spec.slot != node.slot)) {
            let copy = copies.iter().find(|(_, pool)| node.pool.as_ref() == Some(&pool.name));
            let pool = observed.pools.iter().find(|pool| copy.is_some_and(|(name, _)| pool.name_any() == *name));
            if pool.is_some() == node.pool.is_some() {
                self.act(Action::CreateVm(NodeVMSpec {
                    node_name: node.node_name.clone(),
                    pool: pool.map(|pool| PoolRef { name: pool.name_any(), uid: cache::uid(&**pool).into() }),
                    snapshot: origin.files.clone(),
                    image: node.image.as_ref().unwrap_or(&source.image).clone(),
                    settings: node.settings.clone(),
                    cert_sans: node.cert_sans.clone(),
                    hibernated: self.is_to_sleep(),
                    ..self.vm_spec(ground, node.slot, node.machine.clone())
                }));
            }
        }
    }
}
