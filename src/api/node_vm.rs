//! The internal `NodeVM` resource: one VM. The operator writes its spec, and an agent its status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    addressing::Slot,
    conditions::Reason,
    health::Finding,
    ids::{HostName, ImageId, TaskId, Uid},
    impairment::{Impairment, ImpairmentReport},
    machine::{Accelerator, Machine},
    names::GIVEN_UP,
    never_observed,
    units::Size,
    workloads::Mount,
};

const ID: &str = "^[a-z0-9][-a-z0-9]{0,62}$";
/// The prefix of a reset's id if the guest is to shut down cleanly first.
pub const CLEAN_REBOOT: &str = "reboot-";
/// The digest of a node's settings after a failed Configure task. It matches no real settings, so the task is repeated.
const UNKNOWN_SETTINGS: &str = "unknown";

/// The desired state of the VM. Only the operator writes it.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "NodeVM", namespaced, plural = "nodevms")]
#[kube(derive = "PartialEq")]
#[kube(status = "NodeVMStatus", category = "nestkube", doc = "Internal: the virtual machine of one node.")]
#[serde(rename_all = "camelCase")]
pub struct NodeVMSpec {
    /// The LocalCluster that the node belongs to.
    pub cluster_name: String,
    /// The VMHost that runs the VM.
    pub host: HostName,
    /// The node's number in its cluster, which determines its MAC address, IP address and pod subnet.
    pub slot: Slot,
    /// The name of the Node in the cluster, and the guest's host name.
    #[schemars(regex(pattern = ID))]
    pub node_name: String,
    /// The NodePool of a worker. A control-plane node has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolRef>,
    /// The size of the VM.
    pub machine: Machine,
    /// A digest of the `files`, `sysctls` and `preKubeadmCommands` that its pool had when the VM was created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    /// The id of the node image that backs the VM's root disk.
    #[schemars(regex(pattern = ID))]
    pub image: ImageId,
    /// The accelerator that the VM uses.
    pub accelerator: Accelerator,
    /// For a node of a fork: the UID of the HostSnapshot that it starts from. It is a copy of that snapshot's node in the same slot.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = ID))]
    pub snapshot: Option<Uid>,
    /// Whether the VM's memory should be saved to disk and its QEMU process stopped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hibernated: bool,
    /// Why the VM should not run. Shutdown is a clean stop of the cluster. PowerOff and Pause come from a NodeFault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Halt>,
    /// The ids of the latest resets. Whenever the last id changes, the agent resets the VM once. If that id starts with `reboot-`, the guest is shut down cleanly first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resets: Vec<String>,
    /// The NodeFaults that the agent is to apply while the VM runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub impairments: Vec<Impairment>,
    /// The host folders that are mounted in the VM.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<Mount>,
    /// For a node of a fork: a digest of the registry and proxy settings that it had in the snapshot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
    /// For a control-plane node of a fork: the extra names that its API server's certificate had in the snapshot. Empty means unknown.
    #[serde(rename = "certSANs", default, skip_serializing_if = "Vec::is_empty")]
    pub cert_sans: Vec<String>,
    /// The latest task for the agent to run inside the guest.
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
    pub uid: Uid,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    /// The task's id. The agent runs each id once, so a retry has a new id.
    #[schemars(regex(pattern = ID))]
    pub id: TaskId,
    /// What the task does.
    #[serde(rename = "type")]
    pub kind: TaskKind,
    /// The Secret in nestkube's namespace that holds the task's files. It is deleted after use.
    pub secret_name: String,
    /// The number of this attempt, starting at 1.
    pub attempt: u32,
    /// The slot of the other node that the task concerns, such as the etcd member to remove.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<Slot>,
    /// When the operator created this attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
    /// Why the previous attempt failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_failure: Option<String>,
    /// A digest of the registry and proxy settings that the node has after the task. Unset means that it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
    /// The extra names that the certificate of the node's API server has after the task. Empty means unknown.
    #[serde(rename = "certSANs", default, skip_serializing_if = "Vec::is_empty")]
    pub cert_sans: Vec<String>,
    /// Whether this RenewCertificates task only gives the API server a certificate with `certSANs`.
    // This is not a `TaskKind`, because an agent that has yet to be upgraded could not parse the NodeVM, and would stop its VM.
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
    /// Whether the task turns a new VM into a Kubernetes node.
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

/// The state that the agent last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeVMStatus {
    /// The `metadata.generation` that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// The state of the VM. Running means that the guest answers. Pending means that no QEMU process runs yet.
    #[serde(default)]
    pub state: VmState,
    /// Why the VM is not running, or was last restarted, as a condition reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Details of the reason, or the last error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The node's address in the cluster's network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The number of times that the VM has booted again from its disk.
    #[serde(default)]
    pub restarts: u32,
    /// The host's memory that the VM really takes, to within a tenth. Pages that it shares with other forks count in part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    /// The progress of the latest task that the guest has begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskStatus>,
    /// For each type of task, the last one that has ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub task_outcomes: Vec<TaskOutcome>,
    /// The problems that the health checks in the guest have found. They are reported only while the VM is Running.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// Which of `spec.impairments` are in effect.
    #[serde(default, skip_serializing_if = "ImpairmentReport::is_empty")]
    pub impairments: ImpairmentReport,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskStatus {
    /// The task's id.
    pub id: TaskId,
    /// The state of the task.
    pub state: TaskState,
    /// The step that is running, or that failed.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskOutcome {
    /// The task, as the spec had it.
    pub task: Task,
    /// How it ended.
    pub result: TaskStatus,
}

/// One try of a task, from the spec or from an outcome.
#[derive(Clone, Copy)]
pub struct TaskTry<'a> {
    pub task: &'a Task,
    /// `None` until the guest has begun it.
    pub status: Option<&'a TaskStatus>,
}

impl TaskTry<'_> {
    pub fn state(self) -> Option<TaskState> {
        self.status.map(|status| status.state)
    }

    /// If it has failed, this names the step and quotes the last lines of its log.
    pub fn failure(self) -> Option<String> {
        let status = self.status.filter(|status| status.state == TaskState::Failed)?;
        Some(format!("failed at \"{}\":\n{}", status.step, status.last_lines.as_deref().unwrap_or_default()))
    }

    /// Whether it has failed only because the node restarted, as in a power cut. The task runner names that step.
    pub fn was_interrupted(self) -> bool {
        self.status.is_some_and(|status| status.state == TaskState::Failed && status.step == "restart")
    }
}

impl Task {
    /// Whether this task's outcome replaces that of `other`. Setting a certificate's names is a type of its own here.
    fn supersedes(&self, other: &Self) -> bool {
        (self.kind, self.sets_cert_sans) == (other.kind, other.sets_cert_sans)
    }
}

impl NodeVM {
    pub fn state(&self) -> VmState {
        self.status.as_ref().map(|status| status.state).unwrap_or_default()
    }

    /// The host's memory that the VM really takes, once that has been measured.
    pub fn used_memory(&self) -> Option<Size> {
        self.status.as_ref()?.memory
    }

    /// Whether the agent reports the NodeFault with this UID as in effect.
    pub fn is_impaired_by(&self, fault: &str) -> bool {
        self.status.iter().flat_map(|status| &status.impairments.active).any(|id| id == fault)
    }

    /// Why the VM does not run, or was last restarted.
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

    /// The last try of each type of task, with the task in the spec first. The first release recorded no outcomes, so of
    /// a node that it made, only that task and the later ones are known.
    pub fn last_tries(&self) -> impl Iterator<Item = TaskTry<'_>> {
        let current = self.spec.task.as_ref();
        let outcomes = self.status.iter().flat_map(|status| &status.task_outcomes);
        let earlier = outcomes.filter(move |outcome| current.is_none_or(|task| !task.supersedes(&outcome.task)));
        let current = current.map(|task| TaskTry { task, status: self.task_status() });
        current.into_iter().chain(earlier.map(|outcome| TaskTry { task: &outcome.task, status: Some(&outcome.result) }))
    }

    /// The last try of its `kubeadm init` or `kubeadm join`.
    pub fn join_try(&self) -> Option<TaskTry<'_>> {
        self.last_tries().find(|last| last.task.kind.provisions())
    }

    /// `status.taskOutcomes` for a status whose `task` is `reported`. The agent writes both at once, so the operator never
    /// sees that a task has ended, and replaces it, before its outcome is stored.
    pub fn outcomes_with(&self, reported: Option<&TaskStatus>) -> Vec<TaskOutcome> {
        let mut outcomes = self.status.as_ref().map(|status| status.task_outcomes.clone()).unwrap_or_default();
        if let Some((task, result)) = self.spec.task.as_ref().zip(reported)
            && result.id == task.id
            && result.state != TaskState::Running
        {
            outcomes.retain(|outcome| !task.supersedes(&outcome.task));
            outcomes.push(TaskOutcome { task: task.clone(), result: result.clone() });
        }
        outcomes
    }

    /// The task in the spec, until it has succeeded or failed.
    pub fn open_task(&self) -> Option<&Task> {
        self.spec.task.as_ref().filter(|_| matches!(self.task_state(), None | Some(TaskState::Running)))
    }

    /// The digest of the registry and proxy settings that the node has, or that its task is applying.
    pub fn settings(&self) -> Option<&String> {
        self.spec.task.as_ref().map_or(self.spec.settings.as_ref(), |task| task.settings.as_ref())
    }

    /// The digest of settings for the node's next task to record.
    ///
    /// A new task replaces the previous one in the spec. If it copied the digest of a Configure task that has not
    /// succeeded, the node would seem to have those settings, and the failure would be forgotten.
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

    /// Whether the VM may have a Node in the cluster: it has had a task, or comes from a snapshot.
    pub fn has_begun(&self) -> bool {
        self.spec.task.is_some() || self.spec.snapshot.is_some()
    }

    /// Whether the VM is hibernated, and the spec still asks for that.
    pub fn is_asleep(&self) -> bool {
        self.spec.hibernated && self.state() == VmState::Hibernated && self.is_current()
    }

    /// Whether the VM has shut down cleanly, and the spec still asks for that.
    pub fn is_shut_down(&self) -> bool {
        self.spec.halt == Some(Halt::Shutdown) && self.state() == VmState::Stopped && self.is_current()
    }

    /// Whether the spec asks for the VM to be hibernated or shut down.
    pub fn is_to_rest(&self) -> bool {
        self.spec.hibernated || self.spec.halt == Some(Halt::Shutdown)
    }

    /// Whether the VM is hibernated or shut down, and so uses none of its host's memory and CPUs.
    pub fn is_at_rest(&self) -> bool {
        self.is_asleep() || self.is_shut_down()
    }

    /// Whether the status describes the current generation of the spec.
    pub fn is_current(&self) -> bool {
        self.status.as_ref().is_some_and(|status| Some(status.observed_generation) == self.metadata.generation)
    }

    /// `spec.resets` with `id` appended. The last 16 are kept, so that a NodeFault can see that its reset has happened.
    pub fn resets_with(&self, id: String) -> Vec<String> {
        let earlier = &self.spec.resets;
        [&earlier[earlier.len().saturating_sub(15)..], &[id]].concat()
    }

    pub fn is_control_plane(&self) -> bool {
        self.spec.pool.is_none()
    }

    /// Whether kubeadm has finished on this node.
    pub fn is_provisioned(&self) -> bool {
        match self.join_try() {
            Some(join) => join.state() == Some(TaskState::Succeeded),
            // A fork's node has joined in its parent. One of the first release got another task only after it had joined.
            None => self.has_begun(),
        }
    }
}
