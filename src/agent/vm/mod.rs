//! The `NodeVM` controller: a disk and a QEMU for each, and its tasks.
//!
//! A reconcile observes the VM, plans one step and applies it, until there is only a status to report. These are the
//! states that the status shows. A shutdown or a power fault makes any VM Stopped, and it boots from there.
//!
//! ```text
//! Pending --memory, image, Pod, net----> Booting --guest answers--> Running <--> Unresponsive
//!    |                                    |   ^------- QEMU ends ------| ^
//!    |                                    '--three boots--> Failed     | '-- Restoring <--.
//!    '--a fork--> Hibernated <----- memory saved ----------------------'--> Paused ------|
//!                     '--------- memory, Pod, network -----------------------------------'
//! ```

mod apply;
mod impairments;
mod monitor;
mod observe;
pub(super) mod pausing;
mod plan;
mod record;
#[cfg(test)]
pub(crate) mod simulated;
mod state;

use std::{sync::Arc, time::Duration};

pub(super) use monitor::Monitor;
pub(super) use plan::lack_of_disk;
use plan::{Plan, Step};
pub(super) use record::{Clock, Record};

use super::{Agent, Error, Result, snapshot::SHORT_PAUSE};
use crate::{
    api::{
        conditions::Reason,
        names::CLUSTER_UID_LABEL,
        node_vm::{NodeVM, NodeVMStatus, VmState},
    },
    host::process::Process,
    k8s::{
        ObjectExt,
        controller::{Wake, lock},
        crash,
        index::Key,
        writes,
    },
    vm::Vm,
};

const PERIOD: Duration = Duration::from_secs(5);
const PERIOD_WHILE_WAITING: Duration = Duration::from_millis(500);
/// A failed step may have copied a whole image, so it is not retried at once.
const PERIOD_AFTER_FAILURE: Duration = Duration::from_secs(15);

pub(super) fn instance_of(agent: &Agent, vm: &NodeVM) -> Vm {
    Vm { folder: agent.folders.vms().join(vm.uid_str()) }
}

/// Reconciles the VMs of the cluster that `object` belongs to.
pub(super) fn wake_cluster(agent: &Agent, object: &impl kube::Resource) {
    let cluster = object.label(CLUSTER_UID_LABEL);
    for vm in agent.vms.state_filter(|vm| vm.label(CLUSTER_UID_LABEL) == cluster) {
        agent.wake_vm.enqueue(Key::of(&*vm));
    }
}

pub(super) async fn reconcile(agent: Arc<Agent>, vm: Arc<NodeVM>) -> Result<Wake> {
    let previous = vm.status.clone().unwrap_or_default();
    let vm_lock = agent.vm_locks.of(&vm.id());
    let (status, period) = match vm_lock.try_acquire() {
        Some(_guard) => match converge(&agent, &vm).await? {
            Some(converged) => converged,
            None => return Ok(None),
        },
        None => (status_during_snapshot(&agent, &vm, vm_lock.paused_for()), PERIOD_WHILE_WAITING),
    };
    if status != previous {
        writes::replace_status(&writes::api_of(&agent.client, &*vm), &NodeVM { status: Some(status), ..(*vm).clone() })
            .await?;
    }
    apply::trim_logs(&agent, &vm)?;
    Ok(Some(period))
}

/// The status of a VM whose lock a snapshot has. The guest runs for most of that time, and its health checks go on.
fn status_during_snapshot(agent: &Agent, vm: &NodeVM, paused_for: Duration) -> NodeVMStatus {
    let mut status = vm.status.clone().unwrap_or_default();
    if paused_for > SHORT_PAUSE {
        (status.state, status.reason) = (VmState::Paused, Some(Reason::Snapshotting.as_str().into()));
        status.message = Some("it is paused for a snapshot".into());
    } else if status.state == VmState::Running {
        let found = lock(&agent.monitors).get(vm.uid_str()).and_then(|monitor| monitor.guest_state().findings);
        status.findings = found.unwrap_or(status.findings);
    }
    status
}

/// Takes one step after another. Returns the status and the time until the next reconcile, or `None` once the VM is gone.
async fn converge(agent: &Agent, vm: &Arc<NodeVM>) -> Result<Option<(NodeVMStatus, Duration)>> {
    loop {
        // Two VMs must not both be admitted for the same free memory, so counting it and taking it is one locked step.
        let is_admitted = Record::takes_memory(&instance_of(agent, vm).folder);
        let admission = if is_admitted { None } else { Some(agent.admission.lock().await) };
        match plan::plan(vm, &observe::observe(agent, vm).await?) {
            Plan::Report(status) => {
                let waits_for_pod = status.reason.as_deref() == Some(Reason::WaitingForPod.as_str());
                return Ok(Some((status, if waits_for_pod { PERIOD_WHILE_WAITING } else { PERIOD })));
            }
            Plan::Destroy { given_up } => {
                drop(admission);
                apply::destroy(agent, vm, given_up.as_deref()).await?;
                return Ok(None);
            }
            Plan::Do(step) => {
                if let Err(error) = take_step(agent, vm, step).await {
                    return Ok(Some((status_after_failure(agent, vm, &error)?, PERIOD_AFTER_FAILURE)));
                }
            }
        }
    }
}

async fn take_step(agent: &Agent, vm: &Arc<NodeVM>, step: Step) -> Result<()> {
    let exclusive = crash::exclusive().await;
    let journal_name = (exclusive.is_some() && step.is_action()).then(|| crash::variant(&step));
    let needs_gateway = match &step {
        Step::Admit(_) | Step::Fork(_) => true,
        Step::WriteRecord(record) => !record.asleep,
        _ => false,
    };
    let outcome = apply::apply(agent, vm, step).await;
    if needs_gateway && let Some(site) = super::site::site_of(agent, &**vm) {
        agent.wake_site.enqueue(Key::of(&*site));
    }
    if let Some(name) = journal_name {
        crash::after(|| format!("{name} {}", vm.spec.node_name));
    }
    outcome
}

/// The status of a VM for which a step has failed.
///
/// Pending and Hibernated tell the operator that no QEMU runs, and it may then replace the VM's Pod. That would kill a
/// guest, so neither is reported while there is a process.
fn status_after_failure(agent: &Agent, vm: &NodeVM, error: &Error) -> Result<NodeVMStatus> {
    tracing::warn!(namespace = vm.metadata.namespace, node = vm.spec.node_name, cluster = vm.spec.cluster_name, %error, "a step of a VM failed");
    let state = match (Process::find(&instance_of(agent, vm).folder)?, vm.state()) {
        (None, _) => VmState::Pending,
        (Some(_), VmState::Pending | VmState::Hibernated) => VmState::Booting,
        (Some(_), state) => state,
    };
    Ok(NodeVMStatus {
        observed_generation: vm.generation(),
        state,
        reason: Some(Reason::HostError.as_str().into()),
        message: Some(error.to_string()),
        ..vm.status.clone().unwrap_or_default()
    })
}
