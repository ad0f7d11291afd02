//! What a cluster needs before any VM: its share of the quota, a host, its CA, a network and its published addresses.

mod endpoints;
mod keys;
mod network;
mod placement;
mod ports;
mod quota;

use super::PlanBuilder;
use crate::{
    api::{
        conditions::{Reason, Verdict},
        image::NodeImageInfo,
        machine::Accelerator,
        quota::Usage,
        site::ClusterSite,
    },
    kubeadm::registry_config::RegistryConfig,
    nested::dns,
    operator::{
        cluster::{
            observe::Host,
            state::{ClusterState, certificates, slots},
        },
        platform::Platform,
        problem::Problem,
    },
};

pub use endpoints::Endpoints;
#[cfg(test)]
pub use endpoints::cert_sans;
pub use network::keep_isolated;

pub struct InfrastructureReport<'a> {
    /// The site whose gateway's addresses are published, and its host.
    pub home_site: &'a ClusterSite,
    pub home: &'a Host,
    /// The control plane's node image.
    pub image: NodeImageInfo,
    pub accelerator: Accelerator,
    /// What the cluster may use in all.
    pub granted: Option<Usage>,
    /// Set if that is less than the spec asks for.
    pub quota_problem: Option<Problem>,
    pub endpoints: Endpoints,
    /// `PortsPublished`, for a cluster that has anything to publish.
    pub ports_published: Option<Verdict>,
    /// The name by which users reach the cluster's own registry, once it is published.
    pub registry_name: Option<String>,
    /// How the nodes are to pull images. `None` while the registry's name or a login is not known.
    pub registry_config: Option<RegistryConfig>,
    /// What the DNS checks are to expect.
    pub dns: dns::Settings,
    /// Set if `dns.upstreams` has a server that the gateway must not ask.
    pub upstream_problem: Option<Problem>,
}

/// An error means that no VM can be created or looked after until that is solved.
pub fn plan<'a>(
    cluster: &'a ClusterState,
    platform: &dyn Platform,
    plan: &mut PlanBuilder,
) -> Result<InfrastructureReport<'a>, Problem> {
    check_viable(cluster)?;
    let grant = quota::claim(cluster, platform, plan)?;
    let placement::Offer { host: home, image, accelerator } = placement::choose(cluster, platform, plan)?;
    plan.record(|status| status.accelerator = Some(accelerator));
    keys::ensure(cluster, plan)?;
    let network = network::wanted(cluster, platform);
    let home_site = network::ensure_sites(cluster, platform, home, &network, plan)?;
    let endpoints = endpoints::publish(cluster, platform, home, home_site, &grant, plan);

    let published = ports::PublishedPorts { cluster, platform, home, site: home_site };
    let ports_published = ports::list_services(&published, plan);
    let registry_names = published.registry_names();
    Ok(InfrastructureReport {
        home_site,
        home,
        image,
        accelerator,
        granted: grant.usage,
        quota_problem: grant.problem,
        endpoints,
        ports_published,
        registry_config: registry_config(cluster, &registry_names),
        registry_name: registry_names.into_iter().flatten().next(),
        dns: network::dns_settings(cluster, &network),
        upstream_problem: network::upstream_problem(&network),
    })
}

/// Refuses a cluster that can never run as it is.
fn check_viable(cluster: &ClusterState) -> Result<(), Problem> {
    let has_control_plane = cluster.undeleted_nodes().any(|node| node.is_control_plane && node.vm.is_provisioned());
    if cluster.is_initialized() && !has_control_plane {
        let message = "the control plane's NodeVM was deleted, and its disk was the cluster; delete the LocalCluster";
        return Err(Problem::stall(Reason::ControlPlaneLost, message));
    }
    if let Some(problem) = slots::too_many_nodes(cluster).filter(|_| cluster.observed.sites.is_empty()) {
        return Err(problem);
    }
    match certificates::expiry(&cluster.status) {
        Some(expiry) if cluster.nodes.iter().any(|node| node.vm.spec.hibernated) => {
            certificates::check_saved(&expiry, cluster.now, "create a new cluster")
        }
        _ => Ok(()),
    }
}

fn registry_config(cluster: &ClusterState, registry_names: &Result<Vec<String>, Verdict>) -> Option<RegistryConfig> {
    let names = match registry_names {
        Ok(names) => names.as_slice(),
        // A registry whose port is taken holds back neither the nodes nor their other settings.
        Err(verdict) if verdict.reason == Reason::PortTaken => &[],
        Err(_) => return None,
    };
    let (logins, resolved) = (cluster.observed.sources.logins.as_ref().ok()?, &cluster.resolved);
    Some(RegistryConfig::new(&cluster.spec.workloads, logins, names, &resolved.ranges, &resolved.domain))
}
