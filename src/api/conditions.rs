//! Condition types, their known reasons, and how a verdict becomes a condition.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::Timestamp;

pub const READY: &str = "Ready";
pub const INFRASTRUCTURE_READY: &str = "InfrastructureReady";
pub const CONTROL_PLANE_READY: &str = "ControlPlaneReady";
pub const NODES_READY: &str = "NodesReady";
pub const DNS_HEALTHY: &str = "DNSHealthy";
pub const EGRESS_HEALTHY: &str = "EgressHealthy";
pub const ACCELERATED: &str = "Accelerated";
pub const PORTS_PUBLISHED: &str = "PortsPublished";
pub const HIBERNATED: &str = "Hibernated";
pub const STOPPED: &str = "Stopped";
pub const RESTORED: &str = "Restored";
pub const MEMORY_RESTORED: &str = "MemoryRestored";
pub const ACTIVE: &str = "Active";
pub const EXPIRING: &str = "Expiring";
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";

/// The conditions that together make `Ready`, in the order in which a new cluster reaches them.
pub const STAGES: [&str; 4] = [INFRASTRUCTURE_READY, CONTROL_PLANE_READY, NODES_READY, DNS_HEALTHY];

const MAX_MESSAGE_BYTES: usize = 4000;

macro_rules! reasons {
    ($($name:ident),* $(,)?) => {
        /// Every reason that a condition can have. docs/troubleshooting.md explains each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason { $($name),* }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),* }
            }
        }
    };
}

reasons! {
    // Healthy states.
    Ready, Running, Answering, AllNodesReady, Resolving, Forwarding, KVM, Settled, NotStalled,
    // The host.
    NoHost, AgentSilent, ToolMissing, ImageMissing, UnsupportedVersion, KVMUnavailable, EmulationRequested,
    InsufficientMemory, InsufficientDisk, InsufficientCPU, HostError, EmulationForbidden, DiskLost, Unconfirmed,
    // The host cluster.
    WaitingForPod, Unschedulable, PodNotRunning, HostAPIRefused, WaitingForAddress, ExposeUnavailable,
    QuotaExceeded, UpstreamForbidden, PlacementUnavailable, HostServicesUnavailable,
    // The cluster's own objects.
    Paused, Deleting, NameTaken, CALost, ControlPlaneLost, TooManyNodes, ClusterNotFound,
    // VMs and their network.
    WaitingForNetwork, WaitingForInfrastructure, Booting, BootFailed, GuestUnresponsive, VMCrashed,
    // Kubernetes inside them.
    Initializing, InitFailed, APIUnreachable, WaitingForControlPlane, Joining, JoinFailed, NodeMissing, NodeNotReady,
    UpdatingNodes, Draining,
    // The nodes' health.
    ComponentDown, DiskFull, DiskReadOnly, NodePressure, HealthUnknown, AllNodesCordoned, APITooLarge,
    // Changes and repairs.
    RollingOut, Upgrading, UpgradeRefused, ScalingControlPlane, MovingStorage, RenewingCertificates, TaskFailed,
    RepairHalted, VolumesUnavailable, VolumesLost, Stopping, Stopped,
    // Faults on request.
    Faulted, Injecting, Injected, Healing, Healed, NodeNotFound, DiskNotFound,
    // Ports, manifests, registries and host features.
    Published, Publishing, PortTaken, TooManyPorts, WaitingForCNI, ApplyingManifests, ManifestFailed, SourceUnusable,
    ConfigureFailed, MountForbidden, BridgeForbidden, NestingUnavailable,
    // Snapshots, forks and hibernation.
    Captured, ClusterNotReady, Snapshotting, SnapshotFailed, SnapshotLost, WaitingForSnapshot, SnapshotMismatch,
    SnapshotRefused, SnapshotIncompatible, CertificatesExpired, Restoring, Hibernating, Hibernated, BootedFromDisk,
    RollingBack, RolledBack, RestoreRefused, Importing, RegistryForbidden, PullFailed, Asleep,
    // Pools, claims and expiry.
    Filled, Filling, PoolNotFound, PoolEmpty, PoolExhausted, ClusterLost, NotDue, ExpiringSoon, Expired,
    // Egress.
    EgressPending, EgressDenied, NoDefaultRoute, PastaFailed, EgressBlocked, NoResolver, ResolverFailed, GatewayOutdated,
    // DNS.
    WaitingForNodes, ProbePending, ProbeStale, NoEndpoints, CoreDNSOutsidePodCIDR, CrossNodeUnreachable,
    ServiceUnreachable, UpstreamFailed, WrongAnswer, ProofRefused,
}

impl Reason {
    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|reason| reason.as_str() == text)
    }

    /// Whether the cluster is not Ready because its user has asked for that.
    pub const fn is_at_rest(self) -> bool {
        matches!(self, Self::Paused | Self::Hibernated | Self::Asleep | Self::Stopped)
    }

    /// Whether the reason is normal in a starting cluster. Checks and lookups fail until its components have started and
    /// CoreDNS has learned of a new Service.
    pub const fn is_usual_at_start(self) -> bool {
        matches!(self, Self::ComponentDown | Self::NoEndpoints | Self::ServiceUnreachable | Self::WrongAnswer)
    }

    /// Whether the reason is a step on the way to Ready rather than a fault.
    pub const fn is_progress(self) -> bool {
        matches!(
            self,
            Self::WaitingForNetwork
                | Self::WaitingForInfrastructure
                | Self::Unconfirmed
                | Self::WaitingForPod
                | Self::WaitingForAddress
                | Self::Booting
                | Self::Initializing
                | Self::WaitingForControlPlane
                | Self::Joining
                | Self::UpdatingNodes
                | Self::Draining
                | Self::WaitingForNodes
                | Self::ProbePending
                | Self::EgressPending
                | Self::Deleting
                | Self::Snapshotting
                | Self::Restoring
                | Self::Importing
                | Self::Asleep
                | Self::RollingBack
                | Self::BootedFromDisk
                | Self::Hibernating
                | Self::Hibernated
                | Self::Filling
                | Self::PoolEmpty
                | Self::Publishing
                | Self::WaitingForCNI
                | Self::ApplyingManifests
                | Self::RollingOut
                | Self::Upgrading
                | Self::ScalingControlPlane
                | Self::MovingStorage
                | Self::RenewingCertificates
                | Self::Stopping
                | Self::Stopped
                | Self::Injecting
                | Self::Healing
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Truth {
    True,
    False,
    Unknown,
}

impl Truth {
    pub const ALL: [Self; 3] = [Self::True, Self::False, Self::Unknown];

    pub const fn as_str(self) -> &'static str {
        match self {
            Self::True => "True",
            Self::False => "False",
            Self::Unknown => "Unknown",
        }
    }
}

/// A condition without its type and times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub truth: Truth,
    pub reason: Reason,
    pub message: String,
}

impl Verdict {
    pub fn yes(reason: Reason, message: impl Into<String>) -> Self {
        Self { truth: Truth::True, reason, message: message.into() }
    }

    pub fn no(reason: Reason, message: impl Into<String>) -> Self {
        Self { truth: Truth::False, reason, message: message.into() }
    }

    pub fn unknown(reason: Reason, message: impl Into<String>) -> Self {
        Self { truth: Truth::Unknown, reason, message: message.into() }
    }

    /// The verdict in another object's condition, or `None` if this release does not know its reason.
    pub fn of(condition: &Condition) -> Option<Self> {
        let truth = Truth::ALL.into_iter().find(|truth| truth.as_str() == condition.status)?;
        Some(Self { truth, reason: Reason::parse(&condition.reason)?, message: condition.message.clone() })
    }

    pub fn is_true(&self) -> bool {
        self.truth == Truth::True
    }

    /// For `EgressHealthy`: whether egress works, or `None` if that is unknown or egress is denied on purpose.
    pub fn egress_works(&self) -> Option<bool> {
        (self.truth != Truth::Unknown && self.reason != Reason::EgressDenied).then(|| self.is_true())
    }

    /// This verdict as a condition, which keeps its transition time from `previous` while its status stays the same.
    pub fn to_condition(&self, kind: &str, previous: &[Condition], generation: i64, now: Timestamp) -> Condition {
        let status = self.truth.as_str();
        let unchanged = find(previous, kind).filter(|old| old.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: self.reason.as_str().into(),
            message: shorten(&self.message, MAX_MESSAGE_BYTES),
            observed_generation: Some(generation),
            last_transition_time: unchanged.map_or_else(|| api_time(now), |old| old.last_transition_time.clone()),
        }
    }
}

/// `Reconciling` and `Stalled`, as kstatus reads them, for an object with this `Ready`.
pub fn kstatus(ready: &Verdict, stall: Option<&Verdict>) -> [(&'static str, Verdict); 2] {
    let reconciling = match stall {
        Some(stall) => Verdict::no(stall.reason, ""),
        None if ready.is_true() => Verdict::no(Reason::Settled, ""),
        None if ready.reason.is_at_rest() => Verdict::no(ready.reason, ""),
        None => Verdict::yes(ready.reason, &ready.message),
    };
    let stalled = stall.map_or_else(|| Verdict::no(Reason::NotStalled, ""), |it| Verdict::yes(it.reason, &it.message));
    [(RECONCILING, reconciling), (STALLED, stalled)]
}

/// All conditions of an object that has only `Ready`, those of kstatus, and `others`.
pub fn of_readiness(
    (ready, stalled): (&Verdict, bool),
    others: impl IntoIterator<Item = (&'static str, Verdict)>,
    previous: &[Condition],
    generation: i64,
    now: Timestamp,
) -> Vec<Condition> {
    let verdicts = [(READY, ready.clone())].into_iter().chain(kstatus(ready, stalled.then_some(ready))).chain(others);
    verdicts.map(|(kind, verdict)| verdict.to_condition(kind, previous, generation, now)).collect()
}

/// `now` in the whole seconds that the API stores, so that a status equals itself once read back.
pub fn api_time(now: Timestamp) -> Time {
    Time(Timestamp::from_second(now.as_second()).unwrap_or(now))
}

pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

pub fn is_true(conditions: &[Condition], kind: &str) -> bool {
    find(conditions, kind).is_some_and(|condition| condition.status == Truth::True.as_str())
}

/// `text` in at most `bytes` printable bytes. The middle is cut, since the start has the subject and the end has the cause.
pub fn shorten(text: &str, bytes: usize) -> String {
    let text = super::text::printable(text);
    if text.len() <= bytes {
        return text;
    }
    let start = &text[..text.floor_char_boundary(bytes / 4)];
    format!("{start}...{}", &text[text.ceil_char_boundary(text.len() - (bytes - 3 - start.len()))..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let first = [Verdict::no(Reason::Booting, "a").to_condition(READY, &[], 1, at(10))];
        let reworded = Verdict::no(Reason::Joining, "b").to_condition(READY, &first, 2, at(20));
        assert_eq!((reworded.last_transition_time.0, reworded.observed_generation), (at(10), Some(2)));
        assert_eq!(
            Verdict::yes(Reason::Ready, "").to_condition(READY, &first, 2, at(20)).last_transition_time.0,
            at(20)
        );
    }

    #[test]
    fn egress_that_is_denied_on_purpose_or_not_observed_is_no_fault() {
        assert_eq!(Verdict::yes(Reason::Forwarding, "").egress_works(), Some(true));
        assert_eq!(Verdict::no(Reason::PastaFailed, "").egress_works(), Some(false));
        assert_eq!(Verdict::no(Reason::EgressDenied, "").egress_works(), None);
        assert_eq!(Verdict::unknown(Reason::Hibernated, "").egress_works(), None);
    }

    #[test]
    fn a_condition_has_no_escape_code() {
        let verdict = Verdict::no(Reason::Booting, "a\x1b]0;b\x07\r\u{9b}2J\n\té");
        assert_eq!(verdict.to_condition(READY, &[], 1, Timestamp::now()).message, "a]0;b2J\n\té");
    }

    #[test]
    fn a_long_message_keeps_its_start_and_its_end_and_whole_characters() {
        assert_eq!(shorten("node: much that went well, and the cause", 20), "node:...nd the cause");
        assert_eq!(shorten("ééééé", 8), "é...é");
    }
}
