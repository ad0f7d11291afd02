//! The next step for a snapshot, and its status. This is a pure function.

use std::{collections::BTreeSet, time::Duration};

use kube::ResourceExt;

use super::{import, observe::Observed};
use crate::{
    api::{
        cluster::LocalCluster,
        conditions::{self, HIBERNATED, READY, Reason, Verdict},
        host_snapshot::{CaptureState, HostSnapshot, Import},
        ids::HostName,
        names::{self, OPERATOR_FINALIZER, SNAPSHOT_UID_LABEL},
        quota::Usage,
        snapshot::{LocalClusterSnapshot, LocalClusterSnapshotStatus, Source, SourceNode, SourcePool},
    },
    k8s::ObjectExt,
    operator::{hosts::Presence, problem::Problem, quota, summaries::SecretState},
};

const TIME_FOR_FORKS: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub enum Step {
    AddFinalizer,
    CopyKeys,
    Capture,
    /// Create the HostSnapshot of an import.
    Import(HostName, Import),
    /// Give that a larger grant, or a new recipient.
    Amend(Import),
    /// Put the keys that the agent has found in the artifact into the Secret.
    StoreKeys,
    /// Delete a temporary snapshot.
    Expire,
    DeleteFiles,
    /// Delete the Secret, and remove the finalizer.
    Release,
}

pub struct Plan {
    /// The status is stored before the step is taken.
    pub status: Option<LocalClusterSnapshotStatus>,
    pub step: Option<Step>,
    pub granted: Option<Usage>,
}

/// Records what a fork needs to know of the cluster. `None` while nodes or etcd members are being added or removed.
fn describe(cluster: &LocalCluster, observed: &Observed) -> Option<Source> {
    let (status, first) = (cluster.status.as_ref()?, observed.vms.iter().find(|vm| vm.is_control_plane())?);
    let nodes: Vec<SourceNode> =
        (observed.vms.iter().map(|vm| (&vm.spec, vm.settings().cloned(), vm.cert_sans().to_vec())))
            .map(|(vm, settings, cert_sans)| SourceNode {
                slot: vm.slot,
                node_name: vm.node_name.clone(),
                pool: vm.pool.as_ref().map(|pool| pool.name.clone()),
                machine: vm.machine.clone(),
                setup: vm.setup.clone(),
                image: Some(vm.image.clone()).filter(|image| *image != first.spec.image),
                settings,
                cert_sans,
            })
            .collect();
    let pools: Vec<SourcePool> = observed
        .pools
        .iter()
        .map(|pool| SourcePool { name: pool.name_any(), template: pool.spec.template.clone() })
        .collect();
    let has_its_pool = |node: &SourceNode| node.pool.iter().all(|name| pools.iter().any(|pool| pool.name == *name));
    // A fork assumes that every control-plane node is a member of etcd.
    let control_plane = || observed.vms.iter().filter(|vm| vm.is_control_plane());
    let is_etcd_complete = status.etcd_members.len().max(1) == control_plane().count()
        && !control_plane().any(|vm| vm.annotations().contains_key(names::DRAINING_SINCE));
    let is_settled =
        is_etcd_complete && nodes.iter().all(has_its_pool) && !observed.vms.iter().any(|vm| vm.is_deleting());
    is_settled.then_some(Source {
        cluster_uid: cluster.id(),
        cluster_name: None,
        host: first.spec.host.clone(),
        image: first.spec.image.clone(),
        accelerator: first.spec.accelerator,
        ca_hash: status.ca_hash.clone()?,
        initialized_at: status.initialized_at.clone()?,
        certificates_expire_at: status.certificates_expire_at.clone(),
        storage_server: status.storage_server,
        resolved: status.resolved.clone()?,
        schedulable: cluster.spec.control_plane.schedulable.unwrap_or_default(),
        control_plane_labels: cluster.spec.control_plane.labels.clone(),
        egress: cluster.spec.egress(),
        dns: cluster.spec.dns.clone(),
        cert_sans: cluster.spec.cert_sans.clone(),
        workloads: cluster.spec.workloads.clone(),
        pools,
        nodes,
    })
}

/// The cluster as it is to be captured, or why it cannot be yet.
fn begin(snapshot: &LocalClusterSnapshot, observed: &Observed) -> Result<Source, Problem> {
    let name = snapshot.parent();
    let missing =
        || Problem::wait(Reason::ClusterNotFound, format!("there is no LocalCluster {name} in this namespace"));
    let cluster = observed.cluster.as_ref().ok_or_else(missing)?;
    if let Some(obstacle) = cluster.spec.snapshot_obstacle() {
        return Err(Problem::stall(Reason::SnapshotRefused, format!("{name} cannot be snapshotted: {obstacle}")));
    }
    let hosts = Vec::from_iter(BTreeSet::from_iter(observed.vms.iter().map(|vm| vm.spec.host.as_str())));
    if hosts.len() > 1 {
        let message = format!(
            "{name} cannot be snapshotted: it is spread over the hosts {}, and only one host's VMs can be paused at one \
             instant; snapshot a cluster with the placement Pack",
            hosts.join(", ")
        );
        return Err(Problem::stall(Reason::SnapshotRefused, message));
    }
    if let Some(other) = &observed.under_way {
        return Err(Problem::wait(
            Reason::Snapshotting,
            format!("waiting for the snapshot {other} of the same cluster"),
        ));
    }
    // Only the cluster's reason is quoted, because its message changes with every step of its creation.
    let reason =
        cluster.condition(READY).filter(|ready| ready.status != "True").map_or("changing", |ready| &ready.reason);
    let unready =
        || Problem::wait(Reason::ClusterNotReady, format!("waiting for {name} to be Ready or hibernated ({reason})"));
    let is_quiet = cluster.is(READY)
        || cluster.is(HIBERNATED) && observed.vms.iter().all(|vm| vm.is_provisioned() && vm.open_task().is_none());
    let source = describe(cluster, observed).filter(|_| is_quiet).ok_or_else(unready)?;
    let wanted = Usage::of_disk(source.memory());
    quota::refusal(&observed.quotas, wanted, Usage::default(), observed.granted_to_others).map_or(Ok(source), Err)
}

/// A certificate that changes between the description of a cluster and its capture may be saved in either state.
/// Its names then count as unknown, so that each fork replaces it.
fn forget_changed_cert_sans(source: &mut Source, observed: &Observed) {
    for node in &mut source.nodes {
        if observed.vms.iter().any(|vm| vm.spec.slot == node.slot && vm.cert_sans() != node.cert_sans) {
            node.cert_sans.clear();
        }
    }
}

struct Planner<'a> {
    snapshot: &'a LocalClusterSnapshot,
    observed: &'a Observed,
    files: Option<&'a HostSnapshot>,
    status: LocalClusterSnapshotStatus,
    step: Option<Step>,
}

impl Planner<'_> {
    fn capture(&mut self, source: &Source) -> Result<(), Problem> {
        let (observed, secret) = (self.observed, names::snapshot_secret(&self.snapshot.name_any()));
        let capturing = Problem::wait(Reason::Snapshotting, "saving the nodes' memory and disks");
        let has_keys = observed.keys == SecretState::Ours(source.ca_hash.clone());
        let Some(files) = self.files else {
            let cluster_exists =
                observed.cluster.as_ref().is_some_and(|cluster| cluster.uid_str() == source.cluster_uid);
            self.step = match &observed.keys {
                _ if self.status.taken_at.is_some() => {
                    return Err(Problem::stall(Reason::SnapshotLost, "its HostSnapshot was deleted"));
                }
                _ if !cluster_exists => {
                    return Err(Problem::stall(
                        Reason::SnapshotFailed,
                        "the cluster was deleted before it was captured",
                    ));
                }
                SecretState::Missing => Some(Step::CopyKeys),
                _ if has_keys => observed.files.is_none().then_some(Step::Capture),
                _ => {
                    return Err(Problem::wait(
                        Reason::NameTaken,
                        format!("the Secret {secret} belongs to something else"),
                    ));
                }
            };
            return Err(capturing);
        };
        let report = files.status.clone().unwrap_or_default();
        if report.state == CaptureState::Kept {
            (self.status.size, self.status.taken_at) = (report.size, report.taken_at);
        }
        self.check_agent(files)?;
        match report.state {
            CaptureState::Kept if has_keys => Ok(()),
            CaptureState::Kept => Err(Problem::stall(
                Reason::CALost,
                format!("the Secret {secret} no longer holds the cluster's keys; restore it"),
            )),
            _ => Err(capturing),
        }
    }

    /// Fails if the agent reports a problem, or is silent.
    fn check_agent(&self, files: &HostSnapshot) -> Result<(), Problem> {
        let report = files.status.clone().unwrap_or_default();
        match (report.state, report.reason.as_deref().and_then(Reason::parse).zip(report.message)) {
            (CaptureState::Failed, Some((reason, cause))) => {
                Err(Problem::stall(reason, format!("{cause}; delete the snapshot")))
            }
            _ if self.observed.presence != Some(Presence::Alive) => Err(Problem::passing(Verdict::unknown(
                Reason::AgentSilent,
                format!("the agent on {} is not running", files.spec.host),
            ))),
            (_, Some((reason, cause))) => Err(Problem::wait(reason, cause)),
            (_, None) => Ok(()),
        }
    }

    fn import(&mut self, image: &str) -> Result<(), Problem> {
        self.step = import::plan(self.snapshot, image, self.observed, self.files, &mut self.status)?;
        self.files.iter().try_for_each(|files| self.check_agent(files))?;
        self.status.taken_at.as_ref().map(drop).ok_or_else(|| Problem::wait(Reason::Importing, "importing its files"))
    }

    fn remove(&mut self) -> Problem {
        match (&self.observed.needed_by, self.files) {
            (Some(fork), Some(_)) => {
                return Problem::wait(Reason::Deleting, format!("waiting for the fork {fork} to get its VMs"));
            }
            (_, Some(files)) => self.step = (!files.is_deleting()).then_some(Step::DeleteFiles),
            (_, None) => self.step = Some(Step::Release),
        }
        Problem::wait(Reason::Deleting, "removing its files, which needs its host's agent unless the host is lost")
    }
}

/// Whether the snapshot is temporary, and of no more use. One that is not taken yet is given time for its forks to appear.
fn is_spent(snapshot: &LocalClusterSnapshot, observed: &Observed) -> bool {
    let is_taken = snapshot.status.as_ref().is_some_and(|status| status.taken_at.is_some());
    let is_to_be_pulled_again = snapshot.spec.image.is_some() && observed.presence == Some(Presence::Lost);
    snapshot.spec.temporary
        && (is_to_be_pulled_again
            || !observed.is_awaited && (is_taken || observed.now > snapshot.created_at() + TIME_FOR_FORKS))
}

pub fn plan(snapshot: &LocalClusterSnapshot, observed: &Observed) -> Plan {
    let files = observed.files.as_deref().filter(|files| files.label(SNAPSHOT_UID_LABEL) == Some(snapshot.uid_str()));
    let mut planner =
        Planner { snapshot, observed, files, status: snapshot.status.clone().unwrap_or_default(), step: None };
    let outcome = match (snapshot.is_deleting(), snapshot.source()) {
        (true, _) => Err(planner.remove()),
        _ if !snapshot.has_finalizer(OPERATOR_FINALIZER) => {
            return Plan { status: None, step: Some(Step::AddFinalizer), granted: snapshot.disk().map(Usage::of_disk) };
        }
        _ if is_spent(snapshot, observed) => {
            return Plan { status: None, step: Some(Step::Expire), granted: snapshot.disk().map(Usage::of_disk) };
        }
        _ if snapshot.spec.image.is_some() && planner.status.taken_at.is_none() => {
            planner.import(snapshot.spec.image.as_deref().unwrap_or_default())
        }
        (_, Some(source)) => planner.capture(source),
        (_, None) => begin(snapshot, observed).and_then(|source| {
            planner.status.source = Some(source.clone());
            planner.capture(&source)
        }),
    };
    let Planner { mut status, step, .. } = planner;
    if let Some(source) =
        status.source.as_mut().filter(|_| snapshot.status.iter().any(|stored| stored.taken_at.is_none()))
    {
        forget_changed_cert_sans(source, observed);
    }
    let problem = outcome.err();
    let ready = problem
        .as_ref()
        .map_or_else(|| Verdict::yes(Reason::Captured, "forks can start from it"), |problem| problem.verdict.clone());
    let (stalled, generation) = (problem.is_some_and(|problem| problem.stalled), snapshot.generation());
    status.conditions = conditions::of_readiness((&ready, stalled), [], &status.conditions, generation, observed.now);
    status.observed_generation = generation;
    let has_no_files = [Reason::SnapshotFailed, Reason::SnapshotLost, Reason::SnapshotRefused].contains(&ready.reason);
    let granted =
        status.size.or(status.source.as_ref().map(Source::memory)).filter(|_| !has_no_files).map(Usage::of_disk);
    Plan { status: (step != Some(Step::Release)).then_some(status), step, granted }
}
