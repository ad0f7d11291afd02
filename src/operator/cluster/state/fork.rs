//! The start of a fork, whose settings, pools and VMs are its snapshot's. Once its VMs have their files, a fork is a
//! cluster like any other.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{certificates, inheritance};
use crate::{
    api::{
        cluster::{LocalCluster, LocalClusterSpec, LocalClusterStatus, Resolved},
        conditions::{self, READY, Reason, STALLED},
        machine::{Acceleration, Equipment, Machine},
        names,
        origin::{RestoreState, RestoreStatus, awaited_snapshot},
        snapshot::{LocalClusterSnapshot, LocalClusterSnapshotSpec, Source, SourceNode},
    },
    k8s::ObjectExt,
    operator::{
        cluster::{
            objects,
            observe::{Observed, Origin},
        },
        platform::prefer,
        problem::Problem,
    },
};

pub struct Fork<'a> {
    pub origin: &'a Origin,
    /// The cluster that the snapshot was taken of.
    pub source: &'a Source,
}

/// What a fork needs before it can have VMs.
#[derive(Clone, Debug, PartialEq)]
pub enum Prerequisite {
    Snapshot(Box<LocalClusterSnapshot>),
    /// This merge patch of its spec.
    Settings(Value),
    Other(Problem),
}

impl From<Problem> for Prerequisite {
    fn from(problem: Problem) -> Self {
        Self::Other(problem)
    }
}

/// Returns the fork if its VMs have yet to get their files, and copies what it inherits into `status`.
///
/// A cluster that is being restored is such a fork too, once its own VMs are gone.
pub fn derive<'a>(observed: &'a Observed, status: &mut LocalClusterStatus) -> Result<Option<Fork<'a>>, Prerequisite> {
    let cluster = &*observed.cluster;
    let Some(name) = awaited_snapshot(cluster).filter(|_| status.initialized_at.is_none()) else { return Ok(None) };
    let is_restored = status.restore.as_ref().is_some_and(RestoreStatus::is_under_way);
    if observed.origin.is_none()
        && status.snapshot_uid.is_none()
        && let Some(snapshot) = temporary_snapshot(observed, name.clone())?
    {
        return Err(Prerequisite::Snapshot(snapshot.into()));
    }
    let Fork { origin, source } = usable_snapshot(observed, status, &name)?;
    if !is_restored {
        check_spec(cluster, &origin.snapshot, source)?;
        let expiry = certificates::expiry_from(&source.initialized_at, &source.certificates_expire_at);
        certificates::check_saved(&expiry, observed.now, "take a new snapshot")?;
    }
    if let Some(patch) = inheritance::missing(&cluster.spec, source).filter(|_| status.snapshot_uid.is_none()) {
        return Err(Prerequisite::Settings(patch));
    }
    status.snapshot_uid = Some(origin.snapshot.id());
    // A snapshot that was taken on KVM, or on another host, can boot on either accelerator, unless the fork insists.
    let inherited =
        Some(source.resolved.acceleration).filter(|it| *it == Acceleration::Emulated && !source.is_imported());
    let acceleration = cluster.spec.acceleration.or(inherited).unwrap_or(Acceleration::Auto);
    let placement = cluster.spec.placement.clone().or(source.resolved.placement.clone());
    status.resolved = Some(Resolved { acceleration, placement, ..source.resolved.clone() });

    let has_its_files = |node: &SourceNode| {
        observed.vms.iter().any(|vm| vm.spec.slot == node.slot && vm.status.iter().any(|it| it.address.is_some()))
    };
    if source.nodes.iter().all(has_its_files) {
        status.initialized_at = Some(source.initialized_at.clone());
        status.certificates_expire_at =
            Some(certificates::expiry_from(&source.initialized_at, &source.certificates_expire_at));
        status.restore.iter_mut().filter(|_| is_restored).for_each(|restore| restore.state = RestoreState::Done);
        status.storage_server = source.storage_server;
        return Ok(None);
    }
    if let Some(name) = origin.taken.first() {
        let message =
            format!("the fork needs the name of the NodePool {name}, which it did not make; delete one of the two");
        return Err(Problem::stall(Reason::NameTaken, message).into());
    }
    Ok(Some(Fork { origin, source }))
}

/// The snapshot that a fork of a cluster or of an image has to create.
fn temporary_snapshot(observed: &Observed, name: String) -> Result<Option<LocalClusterSnapshot>, Problem> {
    let cluster = &*observed.cluster;
    let (mut metadata, from) = (objects::owned_by(cluster, name, &[]), cluster.spec.from.clone().unwrap_or_default());
    let spec = match (from.cluster, from.image) {
        (Some(parent), _) => LocalClusterSnapshotSpec::of_cluster(parent),
        (_, Some(image)) => {
            let (platform, placement) =
                (observed.settings.platform(), cluster.spec.placement.clone().unwrap_or_default());
            let mut hosts = platform.candidate_hosts(observed);
            prefer(&mut hosts, |host| platform.admits(host, &placement));
            let hosts =
                Vec::from_iter(hosts.iter().filter(|host| host.matches(&placement)).map(|host| host.name.as_str()));
            if hosts.is_empty() {
                return Err(Problem::wait(Reason::NoHost, "no agent is running on a host that the cluster may use"));
            }
            metadata.annotations = Some([(names::HOSTS_ANNOTATION.into(), hosts.join(","))].into());
            // Other forks share it.
            metadata.owner_references = None;
            LocalClusterSnapshotSpec::of_image(image)
        }
        _ => return Ok(None),
    };
    Ok(Some(LocalClusterSnapshot { metadata, spec: spec.temporary(), status: None }))
}

fn check_spec(fork: &LocalCluster, snapshot: &LocalClusterSnapshot, source: &Source) -> Result<(), Problem> {
    let copies = snapshot.pools_for(fork);
    let workers = copies.iter().find(|(copy, _)| *copy == names::owned_pool(&fork.name_any()));
    let found = contradictions(&fork.spec, source, workers.map(|(_, pool)| Machine::resolve(&pool.template.machine)));
    if found.is_empty() {
        return Ok(());
    }
    let (snapshot, fields) = (snapshot.name_any(), found.join("; "));
    let message = format!("the spec contradicts the snapshot {snapshot}; recreate the cluster without {fields}");
    Err(Problem::stall(Reason::SnapshotMismatch, message))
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
    let unmet = |found: Option<Machine>, wanted| found.filter(|found| !found.meets(wanted)).map(describe);
    let fields = [
        ("kubernetesVersion", differs(spec.wanted_version(), kubernetes_version)),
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
