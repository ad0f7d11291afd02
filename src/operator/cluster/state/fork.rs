//! The start of a fork, whose settings, pools and VMs are its snapshot's. Once its VMs have their files, a fork is a
//! cluster like any other.

use kube::ResourceExt;
use serde_json::json;

use super::certificates;
use crate::{
    api::{
        cluster::{LocalClusterSpec, LocalClusterStatus, Resolved},
        conditions::{self, READY, Reason, STALLED},
        machine::{Acceleration, Accelerator, Equipment, Machine},
        names,
        snapshot::{Source, SourceNode},
    },
    k8s::ObjectExt,
    operator::{
        cluster::observe::{Observed, Origin},
        problem::Problem,
    },
};

pub struct Fork<'a> {
    pub origin: &'a Origin,
    /// The cluster that the snapshot was taken of.
    pub source: &'a Source,
}

/// Returns the fork if its VMs have yet to get their files, and copies what it inherits into `status`.
pub fn derive<'a>(observed: &'a Observed, status: &mut LocalClusterStatus) -> Result<Option<Fork<'a>>, Problem> {
    let (name, spec) = (observed.cluster.name_any(), &observed.cluster.spec);
    let Some(from) = spec.from.as_ref().filter(|_| status.initialized_at.is_none()) else { return Ok(None) };
    let Fork { origin, source } = usable_snapshot(observed, status, &from.snapshot)?;
    let copies = origin.snapshot.pools_for(&name);
    let workers = copies.iter().find(|(copy, _)| *copy == names::owned_pool(&name));
    let found = contradictions(spec, source, workers.map(|(_, pool)| Machine::resolve(&pool.template.machine)));
    if !found.is_empty() {
        let (snapshot, fields) = (&from.snapshot, found.join("; "));
        let message = format!("the spec contradicts the snapshot {snapshot}; recreate the cluster without {fields}");
        return Err(Problem::stall(Reason::SnapshotMismatch, message));
    }
    let expiry = certificates::expiry_from(&source.initialized_at, &source.certificates_expire_at);
    certificates::check_saved(&expiry, observed.now, "take a new snapshot")?;
    status.snapshot_uid = Some(origin.snapshot.id());
    status.resolved = Some(source.resolved.clone());

    let has_its_files = |node: &SourceNode| {
        observed.vms.iter().any(|vm| vm.spec.slot == node.slot && vm.status.iter().any(|it| it.address.is_some()))
    };
    if source.nodes.iter().all(has_its_files) {
        status.initialized_at = Some(source.initialized_at.clone());
        status.certificates_expire_at = Some(expiry);
        status.storage_server = source.storage_server;
        return Ok(None);
    }
    if let Some(name) = origin.taken.first() {
        let message =
            format!("the fork needs the name of the NodePool {name}, which it did not make; delete one of the two");
        return Err(Problem::stall(Reason::NameTaken, message));
    }
    Ok(Some(Fork { origin, source }))
}

fn usable_snapshot<'a>(observed: &'a Observed, status: &LocalClusterStatus, name: &str) -> Result<Fork<'a>, Problem> {
    let (origin, begun_with) = (observed.origin.as_ref(), status.snapshot_uid.as_deref());
    if begun_with.is_some() && begun_with != origin.map(|origin| origin.snapshot.uid_str()) {
        let message = format!("the snapshot {name} was deleted before the fork had its VMs; delete the cluster");
        return Err(Problem::stall(Reason::SnapshotLost, message));
    }
    let waiting =
        |why: &str| Problem::wait(Reason::WaitingForSnapshot, format!("waiting for the snapshot {name}: {why}"));
    let origin = origin.ok_or_else(|| waiting("it does not exist in this namespace"))?;
    let reported = origin.snapshot.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let is_usable = match origin.snapshot.is_deleting() {
        // The deletion of a snapshot waits for the forks that already have a site.
        true => !observed.sites.is_empty(),
        false => conditions::is_true(reported, READY),
    };
    match origin.snapshot.source() {
        Some(source) if is_usable && origin.files.is_some() => Ok(Fork { origin, source }),
        _ => {
            let why = conditions::find(reported, READY).map_or("it is new", |ready| &ready.message);
            Err(Problem { stalled: conditions::is_true(reported, STALLED), ..waiting(why) })
        }
    }
}

fn describe(Machine { cpus, memory, disk, equipment, .. }: Machine) -> String {
    let more = if equipment == Equipment::default() { String::new() } else { format!(", with {}", json!(equipment)) };
    format!("{cpus} CPUs, {memory} of memory and {disk} of disk{more}")
}

/// Names each field that the spec sets to another value than the snapshot has, with the snapshot's value.
fn contradictions(spec: &LocalClusterSpec, source: &Source, workers: Option<Machine>) -> Vec<String> {
    fn differs<T: PartialEq + ToString>(wanted: Option<T>, found: &T) -> Option<String> {
        wanted.filter(|wanted| wanted != found).map(|_| found.to_string())
    }
    // These values are too long to quote.
    fn unlike<T: Default + PartialEq>(wanted: &T, found: &T) -> Option<String> {
        (*wanted != T::default() && wanted != found).then(|| "different".into())
    }
    let Resolved { kubernetes_version, control_plane_machine, ranges, domain, cni, kube_proxy, kubeadm, .. } =
        &source.resolved;
    let Resolved { load_balancer, setup, .. } = &source.resolved;
    let accelerator = spec.acceleration.and_then(|wanted| match wanted {
        Acceleration::Auto => None,
        Acceleration::Kvm => Some(Accelerator::Kvm.as_str()),
        Acceleration::Emulated => Some(Accelerator::Emulated.as_str()),
    });
    let unmet = |found: Option<Machine>, wanted| found.filter(|found| !found.meets(wanted)).map(describe);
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
        ("network.loadBalancer", differs(spec.network.load_balancer.map(|it| json!(it)), &json!(load_balancer))),
        ("files", unlike(&spec.setup.files, &setup.files)),
        ("sysctls", unlike(&spec.setup.sysctls, &setup.sysctls)),
        ("preKubeadmCommands", unlike(&spec.setup.pre_kubeadm_commands, &setup.pre_kubeadm_commands)),
        ("dns.domain", differs(spec.dns.domain.clone(), domain)),
    ];
    fields.into_iter().filter_map(|(field, found)| Some(format!("{field}, which is {} there", found?))).collect()
}
