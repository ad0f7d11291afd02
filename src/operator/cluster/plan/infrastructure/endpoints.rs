//! Where a cluster's API is reached, the kubeconfigs that point there, and the names that its certificate needs.

use std::{collections::BTreeSet, net::IpAddr};

use super::quota::Grant;
use crate::{
    api::{cluster::LocalClusterSpec, conditions::Reason, ids::ApiUrl, names, site::ClusterSite},
    k8s::ObjectExt,
    kubeadm::kubeconfig::LOOPBACK_NAMES,
    operator::{
        cluster::{
            observe::Host,
            plan::{Action, PlanBuilder},
            state::{ClusterState, certificates},
        },
        platform::{ApiAddresses, Platform},
        problem::Problem,
        summaries::SecretState,
    },
};

/// A part of each kubeconfig Secret's mark, so that one in another format is written anew. In v2, the key is in SEC1.
const KUBECONFIG_FORMAT: &str = "v2";

pub struct Endpoints {
    /// The URL at which the operator reaches the nested API.
    pub operator_url: Option<ApiUrl>,
    /// The names that each API server's certificate needs besides kubeadm's own. `None` until there is an endpoint.
    pub cert_sans: Option<Vec<String>>,
    /// Whether the kubeconfig Secret is up to date.
    pub has_kubeconfig: bool,
    /// Why the cluster is not published as `spec.expose` asks, or lacks its `network.hostServices`.
    pub problem: Option<Problem>,
}

pub fn publish(
    cluster: &ClusterState,
    platform: &dyn Platform,
    home: &Host,
    site: &ClusterSite,
    grant: &Grant,
    plan: &mut PlanBuilder,
) -> Endpoints {
    let is_granted =
        grant.problem.is_none() || platform.exposure(cluster.spec).fits_in(grant.usage.unwrap_or_default());
    let published = platform.publish(cluster, home, site, is_granted, plan);
    let problems = [published.problem, host_access_problem(cluster, platform, site)];
    let problem = if is_granted { Problem::worst(problems.iter().flatten()).cloned() } else { grant.problem.clone() };
    let (urls, has_kubeconfig) = match published.internal {
        Some(internal) => {
            let urls = record_addresses(internal, published.external, plan);
            let has_kubeconfig = ensure_kubeconfig(cluster, &urls, plan);
            (urls, has_kubeconfig)
        }
        None => {
            let status = &cluster.status;
            let urls: Vec<ApiUrl> = status.endpoint.iter().chain(&status.external_endpoint).cloned().collect();
            (urls, status.kubeconfig_secret.is_some())
        }
    };
    Endpoints {
        operator_url: published.operator_url,
        cert_sans: cert_sans(cluster.spec, &urls),
        has_kubeconfig,
        problem,
    }
}

/// Returns the API's URL, and then the external one if there is one.
fn record_addresses(internal: ApiAddresses, external: Option<ApiAddresses>, plan: &mut PlanBuilder) -> Vec<ApiUrl> {
    let urls = Vec::from_iter([&internal].into_iter().chain(&external).map(|it| ApiUrl::new(&it.api)));
    plan.record(|status| {
        status.endpoint = urls.first().cloned();
        status.external_endpoint = urls.get(1).cloned();
        status.node_access_endpoint = Some(internal.node_access);
        status.external_node_access_endpoint = external.map(|it| it.node_access);
    });
    urls
}

/// Returns whether the Secret is already up to date. Only then does the status name it.
fn ensure_kubeconfig(cluster: &ClusterState, urls: &[ApiUrl], plan: &mut PlanBuilder) -> bool {
    let renewal = certificates::renewal_mark(&cluster.status).map(|mark| format!(" {mark}")).unwrap_or_default();
    let mark = format!("{}{renewal} {KUBECONFIG_FORMAT}", urls.join(" "));
    let is_current = cluster.observed.kubeconfig == SecretState::Ours(mark.clone());
    plan.record(|status| status.kubeconfig_secret = is_current.then(|| names::kubeconfig_secret(&cluster.name)));
    if !is_current {
        plan.add(Action::WriteKubeconfig { endpoints: urls.to_vec(), mark });
    }
    is_current
}

/// Sorted. They include the hosts of `urls`, because many clients ignore a kubeconfig's `tls-server-name`, and verify
/// the host that they dial.
pub fn cert_sans(spec: &LocalClusterSpec, urls: &[ApiUrl]) -> Option<Vec<String>> {
    let canonical = |name: &String| name.parse::<IpAddr>().map_or_else(|_| name.clone(), |address| address.to_string());
    let mut names = BTreeSet::from(LOOPBACK_NAMES.map(String::from));
    names.extend(urls.iter().filter_map(|url| url.endpoint()?.host()).chain(spec.cert_sans.iter().map(canonical)));
    (!urls.is_empty()).then(|| names.into_iter().collect())
}

/// Why the host's loopback is not open as the spec asks.
fn host_access_problem(cluster: &ClusterState, platform: &dyn Platform, site: &ClusterSite) -> Option<Problem> {
    if let Some(problem) = platform.host_access_problem(cluster.spec) {
        return Some(problem);
    }
    let wanted = platform.host_access(cluster.spec).loopback_ports;
    let report = site.status.as_ref().filter(|report| report.ready && report.host_services != wanted)?;
    if site.spec.network.host_services == wanted && report.observed_generation == site.generation() {
        let message = "network.hostServices needs a newer gateway. The old one is replaced once every VM can move without \
                       a reboot, or when the cluster is stopped and started";
        return Some(Problem::wait(Reason::GatewayOutdated, message));
    }
    Some(Problem::wait(Reason::WaitingForNetwork, "applying network.hostServices"))
}
