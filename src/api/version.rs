//! Kubernetes versions: which ones nestkube runs, and which upgrades it allows.

use super::ids::string_type;

pub const DEFAULT_VERSION: &str = "v1.34.3";
/// The oldest minor version of Kubernetes 1 that `image build` can build. No later one is known not to work.
const OLDEST_MINOR: u64 = 32;

string_type! {
    /// A Kubernetes version with its leading `v`, such as `v1.34.3`.
    ///
    /// It keeps its text, because the API also accepts and stores versions that name no release, such as `v1.34.03`.
    /// A cluster with such a version must stay readable, so that its status can say what is wrong.
    KubernetesVersion
}

impl Default for KubernetesVersion {
    fn default() -> Self {
        DEFAULT_VERSION.into()
    }
}

/// Takes a version as a user types it, with or without the `v`.
impl From<&str> for KubernetesVersion {
    fn from(typed: &str) -> Self {
        Self(format!("v{}", typed.trim_start_matches('v')))
    }
}

impl KubernetesVersion {
    /// The version's numbers, if it has the form of a final release.
    fn release(&self) -> Option<semver::Version> {
        let version = semver::Version::parse(self.0.trim_start_matches('v')).ok()?;
        (version.pre.is_empty() && version.build.is_empty()).then_some(version)
    }

    /// The minor version, if this is a release of Kubernetes 1.
    pub fn minor(&self) -> Option<u64> {
        self.release().filter(|release| release.major == 1).map(|release| release.minor)
    }

    /// Why nestkube cannot build a node image of this version, or `None` if it can.
    pub fn why_unsupported(&self) -> Option<String> {
        if self.minor().is_some_and(|minor| minor >= OLDEST_MINOR) {
            return None;
        }
        Some(format!("nestkube runs the releases of Kubernetes 1 from v1.{OLDEST_MINOR}.0 on, and not {self}"))
    }

    /// Whether kubeadm allows the upgrade: `target` must be newer, and at most one minor version ahead.
    pub fn can_upgrade_to(&self, target: &Self) -> bool {
        let (Some(current), Some(target)) = (self.release(), target.release()) else { return false };
        target > current && target.major == current.major && target.minor - current.minor <= 1
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_upgrade_goes_up_by_at_most_one_minor_version() {
        for (target, is_allowed) in [
            ("v1.33.10", true),
            ("v1.34.0", true),
            ("v1.35.0", false),
            ("v1.33.3", false),
            ("v1.33.4", false),
            ("v1.32.9", false),
            ("v2.0.0", false),
            ("v1.34.0-rc.1", false),
        ] {
            assert_eq!(KubernetesVersion::from("v1.33.4").can_upgrade_to(&target.into()), is_allowed, "{target}");
        }
    }

    #[test]
    fn only_final_releases_of_the_supported_minor_versions_can_be_built() {
        for version in [DEFAULT_VERSION, "1.32.0", "v1.35.12", "v1.37.0", "v1.40.1"] {
            assert_eq!(KubernetesVersion::from(version).why_unsupported(), None);
        }
        let others = ["v1.31.9", "v2.34.0", "v1.34", "v1.34.03", "v1.34.+3", "v1.34.0-rc.1", "v1.34.0+k3s1"];
        for version in others.into_iter().chain(["v1.34.0/../x"]) {
            assert!(KubernetesVersion::from(version).why_unsupported().unwrap().ends_with(version), "{version}");
        }
    }

    #[test]
    fn a_typed_version_gets_its_v_and_a_stored_one_is_read_unchanged() {
        assert_eq!(KubernetesVersion::from("1.34.3"), "v1.34.3");
        for stored in ["v1.34.3", "v1.34.03"] {
            assert_eq!(json!(from_value::<KubernetesVersion>(json!(stored)).unwrap()), stored);
        }
    }
}
