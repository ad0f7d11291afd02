//! The names that the guest program and the rest of nestkube must agree on.

/// The program's file name on the host, beside `nestkube`. It is named after the DNS probe, its first job.
pub const FILE_NAME: &str = "nestkube-probe";

/// What `--version` prints. Raise the number when a script needs a command that the program did not have.
pub const VERSION: &str = concat!("nestkube-probe ", env!("CARGO_PKG_VERSION"), ", commands 2");

/// The user that the service on every node acts as.
pub const NODE_SERVICE_USER: &str = "nestkube:node-service";
/// The CNI plugin that keeps a pod from starting until its NetworkPolicies apply.
pub const POLICY_PLUGIN: &str = "nestkube-policies";
/// The provisioner of the volumes that every node can mount, and their driver.
pub const SHARED_PROVISIONER: &str = "nestkube.dev/nfs";
/// The provisioner of the volumes that stay on one node.
pub const LOCAL_PROVISIONER: &str = "nestkube.dev/local";
/// On such a volume: the name of its node.
pub const VOLUME_NODE_LABEL: &str = "nestkube.dev/node";
/// On a volume whose data nobody can keep: `lost`, or `ephemeral` if it ends with its pod.
pub const VOLUME_DATA_LABEL: &str = "nestkube.dev/data";
