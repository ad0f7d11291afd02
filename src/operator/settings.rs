//! The operator's settings, from its flags and environment.

use std::path::PathBuf;

use ipnet::IpNet;
use k8s_openapi::api::core::v1::Toleration;

use crate::api::{
    names::SYSTEM_NAMESPACE,
    units::{Size, Span},
};

#[derive(Clone, Debug)]
pub struct Settings {
    /// nestkube's own namespace.
    pub namespace: String,
    pub policy: Policy,
    /// Set on a host cluster, where VMs and gateways run in Pods, and unset on bare metal.
    pub pods: Option<Pods>,
}

impl Settings {
    pub fn on_bare_metal(policy: Policy) -> Self {
        Self { namespace: SYSTEM_NAMESPACE.into(), policy, pods: None }
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Policy {
    /// Run new clusters on KVM or not at all.
    #[arg(long, env = "NESTKUBE_FORBID_EMULATION", value_parser = clap::builder::BoolishValueParser::new())]
    pub forbid_emulation: bool,
    /// A range that guests cannot reach unless a quota allows it. May be repeated, or be a list with commas.
    #[arg(long, env = "NESTKUBE_HOST_RANGE", value_name = "CIDR", value_delimiter = ',')]
    pub host_range: Vec<IpNet>,
    /// A registry, or a path in one, from which snapshots may be pulled. May be repeated, or be a list with commas.
    #[arg(long, env = "NESTKUBE_ALLOW_SNAPSHOT_REGISTRY", value_name = "PREFIX", value_delimiter = ',', value_parser = registry_prefix)]
    pub allow_snapshot_registry: Vec<String>,
    /// How many clusters to watch, and how many more while they change. The rest are polled every 15 seconds.
    #[arg(long, env = "NESTKUBE_WATCHED_CLUSTERS", value_name = "COUNT", default_value_t = 16)]
    pub watched_clusters: u16,
    /// How long after its agent's Lease has run out a host counts as lost. Deletions then stop waiting for it.
    #[arg(long, env = "NESTKUBE_HOST_LOST_AFTER", value_name = "TIME", default_value = "5m")]
    pub host_lost_after: Span,
}

fn registry_prefix(text: &str) -> Result<String, &'static str> {
    let prefix = text.trim().trim_end_matches('/');
    let is_plain = !prefix.is_empty() && !prefix.contains(['*', '@', ' ']) && !prefix.contains("//");
    is_plain.then(|| prefix.into()).ok_or("give a registry with an optional path, such as registry.example.com/team")
}

impl Policy {
    /// Whether a snapshot may have this `image`. A bare digest names no registry.
    pub fn allows_snapshot(&self, image: &str) -> bool {
        let is_within = |prefix: &String| image.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(['/', '@']));
        !image.contains('@') || self.allow_snapshot_registry.iter().any(is_within)
    }
}

/// How to make the Pods of VMs and gateways. The chart sets these.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "On a host cluster")]
pub struct Pods {
    /// Run VMs and gateways in Pods of this image, which must be the agents' own.
    #[arg(long, value_name = "IMAGE", required = false, requires_all = ["pod_state_dir", "agent_service_account"])]
    pub pod_image: String,
    /// The agents' state folder, as a path on their Nodes.
    #[arg(long, value_name = "FOLDER", required = false, requires = "pod_image")]
    pub pod_state_dir: PathBuf,
    /// The agents' service account, which is given the right to read each task Secret.
    #[arg(long, value_name = "NAME", required = false, requires = "pod_image")]
    pub agent_service_account: String,
    /// The Pods' imagePullPolicy.
    #[arg(long, value_name = "POLICY", requires = "pod_image", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub pod_image_pull_policy: Option<String>,
    /// One of the Pods' imagePullSecrets. May be repeated.
    #[arg(long, value_name = "NAME", requires = "pod_image")]
    pub pod_image_pull_secret: Vec<String>,
    /// One of the Pods' tolerations. May be repeated.
    #[arg(long, value_name = "JSON", requires = "pod_image", value_parser = |text: &str| serde_json::from_str::<Toleration>(text))]
    pub pod_toleration: Vec<Toleration>,
    /// The Pods' priorityClassName.
    #[arg(long, value_name = "NAME", requires = "pod_image")]
    pub pod_priority_class: Option<String>,
    /// How many virtual CPUs share one CPU of a Node. A VM's Pod requests its CPUs divided by this.
    #[arg(long, value_name = "RATIO", requires = "pod_image", default_value_t = DEFAULT_CPU_OVERCOMMIT, value_parser = clap::value_parser!(u32).range(1..=100))]
    pub pod_cpu_overcommit: u32,
    /// The amounts that a namespace gets where none of its LocalClusterQuotas sets them. {} means no limit.
    #[arg(long, env = "NESTKUBE_DEFAULT_QUOTA", value_name = "JSON", requires = "pod_image", default_value = DEFAULT_QUOTA, value_parser = |text: &str| serde_json::from_str::<DefaultQuota>(text))]
    pub default_quota: DefaultQuota,
}

pub(super) const DEFAULT_CPU_OVERCOMMIT: u32 = 10;

/// The chart's default, repeated here because `helm upgrade --reuse-values` does not pick up new default values.
const DEFAULT_QUOTA: &str =
    r#"{"clusters":10,"cpus":64,"memory":"64Gi","disk":"1Ti","loadBalancers":2,"nodePorts":40}"#;

/// The amounts of a LocalClusterQuota. It has no lifetimes, so that it never ends a cluster.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DefaultQuota {
    pub clusters: Option<u32>,
    pub cpus: Option<u32>,
    pub memory: Option<Size>,
    pub disk: Option<Size>,
    pub load_balancers: Option<u32>,
    pub node_ports: Option<u32>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_comes_only_from_below_an_allowed_path() {
        let allowed = ["registry.test/team/", " other.test"].map(|text| registry_prefix(text).unwrap());
        let policy = Policy { allow_snapshot_registry: allowed.into(), ..Policy::default() };
        let allows = |repository: &str| policy.allows_snapshot(&format!("{repository}@sha256:0"));
        assert!(["registry.test/team", "registry.test/team/a", "other.test/a"].into_iter().all(allows));
        assert!(
            !["registry.test/teams", "registry.test/a", "other.test.evil/a", "other.test:1/a"].into_iter().any(allows)
        );
        assert!(!Policy::default().allows_snapshot("registry.test/a@sha256:0"));
        assert!(["", "*", "https://registry.test"].into_iter().all(|text| registry_prefix(text).is_err()));
    }

    #[test]
    fn the_default_quota_is_the_charts() {
        let mut values: serde_json::Value =
            serde_saphyr::from_str(include_str!("../../charts/nestkube/values.yaml")).unwrap();
        assert_eq!(values["defaultQuota"].as_object_mut().unwrap().remove("enabled"), Some(true.into()));
        assert_eq!(values["defaultQuota"], DEFAULT_QUOTA.parse::<serde_json::Value>().unwrap());
    }
}
