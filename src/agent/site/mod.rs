//! The `ClusterSite` controller: one gateway for each site.

mod apply;
mod observe;
mod plan;
mod ports;
mod upgrade;

use std::{sync::Arc, time::Duration};

use super::{Agent, Result};
use crate::{
    api::{
        conditions::Reason,
        site::{ClusterSite, ClusterSiteStatus},
    },
    gateway::{Gateway, Report},
    k8s::{ObjectExt, controller::Wake, crash, index::Key, writes},
};
use plan::{Plan, Step};
pub(super) use upgrade::LastMove;
use upgrade::PodReplacement;

const PERIOD: Duration = Duration::from_secs(5);
const PERIOD_WHILE_STARTING: Duration = Duration::from_millis(250);

/// The gateway of the cluster that `object` belongs to.
pub(super) fn gateway_of(agent: &Agent, object: &impl kube::Resource) -> Gateway {
    Gateway::of(&agent.folders, &super::cluster_uid(object))
}

/// This host's site of the cluster that `object` belongs to.
pub(super) fn site_of(agent: &Agent, object: &impl kube::Resource) -> Option<Arc<ClusterSite>> {
    agent.sites.find(|site| super::cluster_uid(site) == super::cluster_uid(object))
}

pub(super) async fn reconcile(agent: Arc<Agent>, site: Arc<ClusterSite>) -> Result<Wake> {
    let previous = site.status.clone().unwrap_or_default();
    let status = match converge(&agent, &site).await {
        Ok(Some(status)) => status,
        Ok(None) => return Ok(None),
        Err(error) => ClusterSiteStatus {
            observed_generation: site.generation(),
            ready: false,
            message: Some(error.to_string()),
            ..previous.clone()
        },
    };
    let is_checking_egress = status.egress.as_ref().is_some_and(|egress| egress.is(Reason::EgressPending));
    // The admission of a VM triggers a reconcile, so that wait needs no polling.
    let waits_for_a_vm = agent.platform.starts_gateways_on_demand() && !status.ready;
    let is_starting = status.message.is_none() && (!status.access_installed || is_checking_egress);
    let wake = if is_starting && !waits_for_a_vm { PERIOD_WHILE_STARTING } else { PERIOD };
    if status != previous {
        writes::replace_status(
            &writes::api_of(&agent.client, &*site),
            &ClusterSite { status: Some(status), ..(*site).clone() },
        )
        .await?;
        super::vm::wake_cluster(&agent, &*site);
    }
    Ok(Some(wake))
}

/// Takes one step after another until there is only the status to report, or `None` once the site is released.
async fn converge(agent: &Arc<Agent>, site: &ClusterSite) -> Result<Option<ClusterSiteStatus>> {
    let mut done = Vec::new();
    loop {
        let observed = observe::observe(agent, site).await?;
        let is_outdated = observed.gateway.as_ref().is_some_and(Report::is_outdated);
        if is_outdated && agent.platform.replaces_gateways() && !done.contains(&Step::StartGateway) {
            upgrade::replace_in_place(agent, site).await?;
            done.push(Step::StartGateway);
            continue;
        }
        match plan::plan(site, &observed) {
            Plan::Report(mut status) => {
                if let Some(report) = &observed.gateway {
                    let (gateway, rate_limit) = (gateway_of(agent, site), agent.settings.throughput.gateway_bandwidth);
                    if !is_outdated && report.rate_limit != rate_limit {
                        gateway.set_rate_limit(rate_limit).await?;
                    }
                    // The operator replaces the Pod, if it has another image for it. Until then this gateway serves.
                    let replacement = upgrade::pod_replacement(agent, site, report)?;
                    status.outdated = replacement == PodReplacement::Now;
                    let closed_because = replacement.closes_private_ports();
                    status.ports = ports::converge(agent, site, &gateway, report, closed_because).await?;
                    if status.idle {
                        let (first_use, wake, key) =
                            (gateway.next_use().await?, agent.wake_site.clone(), Key::of(site));
                        tokio::spawn(async move { first_use.await.then(|| wake.enqueue(key)) });
                    }
                }
                status.memory_shortage = agent.memory.shortage(&super::cluster_uid(site));
                return Ok(Some(*status));
            }
            Plan::Destroy => return apply::destroy(agent, site).await.map(|()| None),
            // A step that had no lasting effect would be repeated for ever.
            Plan::Do(step) if done.contains(&step) => {
                let cause = match step {
                    Step::Configure(_) => "the gateway does not keep the network that it is given",
                    _ => "the gateway ends as soon as it has started",
                };
                return Err(crate::host::Error::Refused(cause.into()).into());
            }
            Plan::Do(step) => {
                let _exclusive = crash::exclusive().await;
                apply::apply(agent, site, &step).await?;
                done.push(step);
            }
        }
    }
}
