//! What a cluster needs before any VM: its share of the quota, a host, its CA, and a site there.

use std::sync::Arc;

use super::{Action, Planner, certificates::certificate_problem, placement::Offer, rollout::Group};
use crate::{
    api::{
        conditions::{Reason, Verdict},
        image::NodeImageInfo,
        machine::Accelerator,
        names,
        site::ClusterSite,
    },
    k8s::cache,
    operator::{cluster::observe::Host, problem::Problem, summaries::SecretState},
};

/// What the rest of the plan builds on.
pub struct Ground<'a> {
    /// That of the site which speaks for all.
    pub host: &'a Host,
    pub image: NodeImageInfo,
    pub accelerator: Accelerator,
    pub site: &'a Arc<ClusterSite>,
}

impl<'a> Planner<'a> {
    pub(super) fn foundation(&mut self, groups: &[Group<'_>]) -> Result<Ground<'a>, Problem> {
        if self.status.initialized_at.is_some()
            && !self.control_planes().any(|vm| vm.is_provisioned() && !cache::is_deleting(&**vm))
        {
            let message =
                "the control plane's NodeVM was deleted, and its disk was the cluster; delete the LocalCluster";
            return Err(Problem::stall(Reason::ControlPlaneLost, message));
        }
        if self.observed.sites.is_empty() {
            self.size_problem().map_or(Ok(()), Err)?;
        }
        if let Some(expiry) =
            self.certificates_expiry().filter(|_| self.observed.vms.iter().any(|vm| vm.spec.hibernated))
        {
            certificate_problem(&expiry, self.observed.now, "create a new cluster").map_or(Ok(()), Err)?;
        }
        if let Some(over_quota) = self.claim_quota(groups) {
            if self.plan.granted.is_none() || self.source.is_some() || self.has_sleepers() {
                return Err(over_quota);
            }
            self.over_quota = Some(over_quota);
        }
        let Offer { host, image, accelerator } = self.placement(groups)?;
        self.status.accelerator = Some(accelerator);
        if self.observed.vms.is_empty() {
            self.image_problem(&image).map_or(Ok(()), Err)?;
        }
        self.keys()?;
        let site = self.sites(host)?;
        self.publish(host, site);
        self.withhold_ungranted_service();
        Ok(Ground { host, image, accelerator, site })
    }

    /// The CA is issued once. Its hash is in the status before anything trusts it.
    fn keys(&mut self) -> Result<(), Problem> {
        let [ca, kubeconfig] = [names::ca_secret(&self.name()), names::kubeconfig_secret(&self.name())];
        let taken = |name: &str| {
            Problem::stall(
                Reason::NameTaken,
                format!("the Secret {name} belongs to something else; delete it, or rename the cluster"),
            )
        };
        match (&self.observed.keys, &self.status.ca_hash) {
            (SecretState::Ours(found), Some(recorded)) if found == recorded => {}
            (_, Some(_)) => {
                let message =
                    format!("the Secret {ca} no longer holds this cluster's CA; restore it, or delete the cluster");
                return Err(Problem::lasting(Verdict::unknown(Reason::CALost, message)));
            }
            (SecretState::Foreign, None) => return Err(taken(&ca)),
            (SecretState::Ours(found), None) => self.status.ca_hash = Some(found.clone()),
            (SecretState::Missing, None) if self.observed.kubeconfig == SecretState::Foreign => {}
            (SecretState::Missing, None) => {
                self.act(
                    self.observed
                        .origin
                        .as_ref()
                        .map_or(Action::CreateKeys, |it| Action::CopyKeys(it.snapshot.clone())),
                );
                return Err(Problem::wait(Reason::WaitingForInfrastructure, "issuing the CA"));
            }
        }
        if self.observed.kubeconfig == SecretState::Foreign { Err(taken(&kubeconfig)) } else { Ok(()) }
    }
}
