//! The `NodeVM` controller: a disk and a QEMU for each, and its tasks.
//!
//! A shutdown or a power fault makes any VM Stopped, and it boots from there.
//!
//! ```text
//! Pending --room, image, Pod, network--> Booting --guest answers--> Running <--> Unresponsive
//!    |                                    |   ^------- QEMU ends ------| ^
//!    |                                    '--three boots--> Failed     | '-- Restoring <--.
//!    '--a fork--> Hibernated <----- memory saved ----------------------'--> Paused ------|
//!                     '----------- room, Pod, network -----------------------------------'
//! ```

mod apply;
mod monitor;
mod observe;
pub(super) mod pausing;
mod plan;
mod record;
#[cfg(test)]
pub(crate) mod simulated;

use std::{sync::Arc, time::Duration};

pub(super) use monitor::Monitor;
pub(super) use plan::lack_of_disk;
use plan::{Plan, Step};
pub(super) use record::Record;

use super::{Agent, Result};
use crate::{
    api::{
        conditions::Reason,
        names::CLUSTER_UID_LABEL,
        node_vm::{NodeVM, NodeVMStatus, VmState},
    },
    host::process::Process,
    k8s::{cache, controller::Wake, crash, index::Key, writes},
    vm::Vm,
};

const PERIOD: Duration = Duration::from_secs(5);
const WHILE_WAITING: Duration = Duration::from_millis(500);
/// A failed step may have copied a whole image, so it is not tried again in a hurry.
const AFTER_FAILURE: Duration = Duration::from_secs(15);

pub(super) fn instance_of(agent: &Agent, vm: &NodeVM) -> Vm {
    Vm { folder: agent.folders.vms().join(cache::uid(vm)) }
}

/// Reconciles the VMs of the cluster that `object` belongs to.
pub(super) fn wake_cluster(agent: &Agent, object: &impl kube::Resource) {
    let cluster = cache::label(object, CLUSTER_UID_LABEL);
    for vm in agent.vms.state_filter(|vm| cache::label(vm, CLUSTER_UID_LABEL) == cluster) {
        agent.wake_vm.enqueue(Key::of(&*vm));
    }
}

pub(super) async fn reconcile(agent: Arc<Agent>, vm: Arc<NodeVM>) -> Result<Wake> {
    let previous = vm.status.clone().unwrap_or_default();
    let hold = agent.holds.of(cache::uid(&*vm)).try_lock_owned();
    let (status, wake) = loop {
        if hold.is_err() && previous.state == VmState::Hibernated {
            return Ok(Some(WHILE_WAITING));
        } else if hold.is_err() {
            let (reason, message) =
                (Some(Reason::Snapshotting.as_str().into()), Some("it is paused for a snapshot".into()));
            break (NodeVMStatus { state: VmState::Paused, reason, message, ..previous.clone() }, WHILE_WAITING);
        }
        let needs_room = !Record::takes_room(&instance_of(&agent, &vm).folder);
        let admission = if needs_room { Some(agent.admission.lock().await) } else { None };
        let step = match plan::plan(&vm, &observe::observe(&agent, &vm).await?) {
            Plan::Report(status) if status.reason.as_deref() == Some(Reason::WaitingForPod.as_str()) => {
                break (status, WHILE_WAITING);
            }
            Plan::Report(status) => break (status, PERIOD),
            Plan::Destroy { given_up } => {
                drop(admission);
                return apply::destroy(&agent, &vm, given_up.as_deref()).await.map(|()| None);
            }
            Plan::Do(step) => step,
        };
        let exclusive = crash::exclusive().await;
        let name = (exclusive.is_some() && step.is_action()).then(|| crash::variant(&step));
        let needs_gateway = matches!(step, Step::Admit(_) | Step::Fork(_));
        let outcome = apply::apply(&agent, &vm, step).await;
        if needs_gateway && let Some(site) = super::site::site_of(&agent, &*vm) {
            agent.wake_site.enqueue(Key::of(&*site));
        }
        name.into_iter().for_each(|name| crash::after(|| format!("{name} {}", vm.spec.node_name)));
        drop(exclusive);
        if let Err(error) = outcome {
            tracing::warn!(namespace = vm.metadata.namespace, node = vm.spec.node_name, cluster = vm.spec.cluster_name, %error, "a step of a VM failed");
            // Pending says that nothing runs, and the operator may then replace the VM's Pod.
            let state = match (Process::find(&instance_of(&agent, &vm).folder)?, previous.state) {
                (None, _) => VmState::Pending,
                (Some(_), VmState::Pending | VmState::Hibernated) => VmState::Booting,
                (Some(_), state) => state,
            };
            let status = NodeVMStatus {
                observed_generation: cache::generation(&*vm),
                state,
                reason: Some(Reason::HostError.as_str().into()),
                message: Some(error.to_string()),
                ..previous.clone()
            };
            break (status, AFTER_FAILURE);
        }
    };
    drop(hold);
    apply::trim_console(&agent, &vm)?;
    if status != previous {
        writes::replace_status(&writes::api_of(&agent.client, &*vm), &NodeVM { status: Some(status), ..(*vm).clone() })
            .await?;
    }
    Ok(Some(wake))
}
