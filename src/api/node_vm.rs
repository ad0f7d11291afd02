//! The internal `NodeVM` resource: one VM, asked for by the operator and reported on by an agent.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    addressing::Slot,
    conditions::Reason,
    health::Finding,
    machine::{Accelerator, Machine},
    names::GIVEN_UP,
    never_observed,
    workloads::Mount,
};

const ID: &str = "^[a-z0-9][-a-z0-9]{0,62}$";
/// How the id of a reset starts if the guest is to shut down cleanly first.
pub const CLEAN_REBOOT: &str = "reboot-";
/// Stands for the digest of a node's settings after a Configure task that failed. It matches no wanted settings.
const UNKNOWN_SETTINGS: &str = "unknown";

/// The wanted VM. Only the operator writes it.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "NodeVM", namespaced, plural = "nodevms")]
#[kube(derive = "PartialEq")]
#[kube(status = "NodeVMStatus", category = "nestkube", doc = "Internal: the virtual machine of one node.")]
#[serde(rename_all = "camelCase")]
pub struct NodeVMSpec {
    /// The LocalCluster that the node belongs to.
    pub cluster_name: String,
    /// The VMHost that runs the VM.
    pub host: String,
    /// The node's number, which fixes its MAC, address and pod subnet.
    pub slot: Slot,
    /// The name of the Node in the cluster, and the guest's host name.
    #[schemars(regex(pattern = ID))]
    pub node_name: String,
    /// The NodePool of a worker. A control-plane node has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolRef>,
    /// The size of the VM.
    pub machine: Machine,
    /// The id of the node image under the VM's disk.
    #[schemars(regex(pattern = ID))]
    pub image: String,
    /// What the VM runs on.
    pub accelerator: Accelerator,
    /// For a node of a fork: the UID of the HostSnapshot whose node in the same slot it starts as.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = ID))]
    pub snapshot: Option<String>,
    /// Whether its memory is to be on disk, and no QEMU is to run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hibernated: bool,
    /// What keeps it from running: a clean shutdown, or a NodeFault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Halt>,
    /// The ids of the latest resets. The VM is reset once whenever the last one changes, after a clean shutdown if that starts with `reboot-`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resets: Vec<String>,
    /// The host folders that it shares.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<Mount>,
    /// For a node of a fork: a digest of the registry and proxy settings that it starts with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
    /// For a control-plane node of a fork: the names that nestkube had added to its API server's certificate. Empty means unknown.
    #[serde(rename = "certSANs", default, skip_serializing_if = "Vec::is_empty")]
    pub cert_sans: Vec<String>,
    /// The latest work to do inside the guest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<Task>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Halt {
    Shutdown,
    PowerOff,
    Pause,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PoolRef {
    /// The NodePool's name.
    pub name: String,
    /// The NodePool's UID.
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    /// The agent runs each id once. A retry has a new id.
    #[schemars(regex(pattern = ID))]
    pub id: String,
    /// What the task does.
    #[serde(rename = "type")]
    pub kind: TaskKind,
    /// The Secret in nestkube's namespace that holds the task's files. It is deleted after use.
    pub secret_name: String,
    /// Which try this is, from 1.
    pub attempt: u32,
    /// The slot of the other node that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<Slot>,
    /// When this try was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
    /// How the try before this one failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_failure: Option<String>,
    /// A digest of the registry and proxy settings that the node has after it. Unset stands for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
    /// The names that nestkube has added to the certificate of the node's API server, after this task. Empty means unknown.
    #[serde(rename = "certSANs", default, skip_serializing_if = "Vec::is_empty")]
    pub cert_sans: Vec<String>,
    /// Whether this RenewCertificates task only gives the API server a certificate with `certSANs`.
    // Not a type of its own, because an agent that has yet to be upgraded could not read the NodeVM, and would stop its VM.
    #[serde(rename = "setsCertSANs", default, skip_serializing_if = "std::ops::Not::not")]
    pub sets_cert_sans: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TaskKind {
    Init,
    Join,
    RepairNetwork,
    Configure,
    JoinControlPlane,
    ElectLeaders,
    RemoveMember,
    ExportStorage,
    FetchStorage,
    ServeStorage,
    RenewCertificates,
}

impl TaskKind {
    /// Whether it makes a node of a fresh VM.
    pub fn provisions(self) -> bool {
        matches!(self, Self::Init | Self::Join | Self::JoinControlPlane)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VmState {
    #[default]
    Pending,
    Booting,
    Running,
    Unresponsive,
    Paused,
    Hibernated,
    Restoring,
    Stopped,
    Failed,
}

/// What the agent last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeVMStatus {
    /// The generation that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// Running means that the guest answers. Pending means that nothing runs yet.
    #[serde(default)]
    pub state: VmState,
    /// Why the VM is not running, or was last restarted, as a condition reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The figures behind the reason, or the last error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The node's address in the cluster's network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// How often the VM was started again from its disk.
    #[serde(default)]
    pub restarts: u32,
    /// The progress of the latest task that the guest has begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskStatus>,
    /// What the health checks in the guest find wrong, while the VM is Running.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskStatus {
    /// The task's id.
    pub id: String,
    /// How far it is.
    pub state: TaskState,
    /// The step that runs, or that failed.
    pub step: String,
    /// The last lines of a failed task's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_lines: Option<String>,
    /// How long a finished task ran, by the guest's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub milliseconds: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TaskState {
    Running,
    Succeeded,
    Failed,
}

impl NodeVM {
    pub fn state(&self) -> VmState {
        self.status.as_ref().map(|status| status.state).unwrap_or_default()
    }

    /// Why it does not run, or was last restarted.
    pub fn reason(&self) -> Option<Reason> {
        Reason::parse(self.status.as_ref()?.reason.as_deref()?)
    }

    /// The progress of the task in the spec, once the guest has begun it.
    pub fn task_status(&self) -> Option<&TaskStatus> {
        let wanted = self.spec.task.as_ref()?;
        self.status.as_ref()?.task.as_ref().filter(|reported| reported.id == wanted.id)
    }

    pub fn task_state(&self) -> Option<TaskState> {
        self.task_status().map(|task| task.state)
    }

    /// Whether its task has failed only because the node restarted, as in a power cut. The task runner names that step.
    pub fn task_was_interrupted(&self) -> bool {
        self.task_status().is_some_and(|task| task.state == TaskState::Failed && task.step == "restart")
    }

    /// The task in the spec, until it has succeeded or failed.
    pub fn open_task(&self) -> Option<&Task> {
        self.spec.task.as_ref().filter(|_| matches!(self.task_state(), None | Some(TaskState::Running)))
    }

    /// The digest of the settings that it has, or that its task is giving it.
    pub fn settings(&self) -> Option<&String> {
        self.spec.task.as_ref().map_or(self.spec.settings.as_ref(), |task| task.settings.as_ref())
    }

    /// The digest for a further task to record, which must not hide that the last Configure task has not succeeded.
    pub fn confirmed_settings(&self) -> Option<String> {
        let is_configuring = self.spec.task.as_ref().is_some_and(|task| task.kind == TaskKind::Configure);
        match is_configuring && self.task_state() != Some(TaskState::Succeeded) {
            true => Some(UNKNOWN_SETTINGS.into()),
            false => self.settings().cloned(),
        }
    }

    /// Why nestkube replaces the node without a user having asked. Its disks are then kept.
    pub fn given_up(&self) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(GIVEN_UP).map(String::as_str)
    }

    /// The names that nestkube has added to its API server's certificate. Empty if they are not known for sure: on a node
    /// of an earlier release, and from the start of a change until that has succeeded.
    pub fn cert_sans(&self) -> &[String] {
        match &self.spec.task {
            Some(task) if task.sets_cert_sans && self.task_state() != Some(TaskState::Succeeded) => &[],
            Some(task) => &task.cert_sans,
            None => &self.spec.cert_sans,
        }
    }

    /// Whether kubeadm may have made a Node of it.
    pub fn has_begun(&self) -> bool {
        self.spec.task.is_some() || self.spec.snapshot.is_some()
    }

    /// Whether the agent has ended its QEMU, and has not been asked for another.
    pub fn is_asleep(&self) -> bool {
        self.spec.hibernated && self.state() == VmState::Hibernated && self.is_current()
    }

    /// Likewise, after a clean shutdown.
    pub fn is_shut_down(&self) -> bool {
        self.spec.halt == Some(Halt::Shutdown) && self.state() == VmState::Stopped && self.is_current()
    }

    pub fn is_to_rest(&self) -> bool {
        self.spec.hibernated || self.spec.halt == Some(Halt::Shutdown)
    }

    /// Whether it takes none of its host's memory and CPUs.
    pub fn is_at_rest(&self) -> bool {
        self.is_asleep() || self.is_shut_down()
    }

    /// Whether the agent has acted on this very spec.
    pub fn is_current(&self) -> bool {
        self.status.as_ref().is_some_and(|status| Some(status.observed_generation) == self.metadata.generation)
    }

    /// `spec.resets` after one more. It keeps enough of them to tell a NodeFault that has had its reset.
    pub fn resets_with(&self, id: String) -> Vec<String> {
        let earlier = &self.spec.resets;
        [&earlier[earlier.len().saturating_sub(15)..], &[id]].concat()
    }

    pub fn is_control_plane(&self) -> bool {
        self.spec.pool.is_none()
    }

    /// Whether kubeadm has finished on this node. Any later task implies that it has.
    pub fn is_provisioned(&self) -> bool {
        self.spec.task.as_ref().map_or(self.spec.snapshot.is_some(), |task| {
            !task.kind.provisions() || self.task_state() == Some(TaskState::Succeeded)
        })
    }
}
