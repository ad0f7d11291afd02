//! The cluster's CA.
//!
//! **Safety: the CA is issued once.** Its hash is in the status before any node trusts it. If its Secret is lost later,
//! a new CA would lock the operator and all users out of nodes that still work, so the cluster stalls instead.

use crate::{
    api::{
        conditions::{Reason, Verdict},
        names,
    },
    operator::{
        cluster::{
            plan::{Action, PlanBuilder},
            state::ClusterState,
        },
        problem::Problem,
        summaries::SecretState,
    },
};

pub fn ensure(cluster: &ClusterState, plan: &mut PlanBuilder) -> Result<(), Problem> {
    let observed = cluster.observed;
    let (ca, kubeconfig) = (names::ca_secret(&cluster.name), names::kubeconfig_secret(&cluster.name));
    let taken = |name: &str| {
        let message = format!("the Secret {name} belongs to something else; delete it, or rename the cluster");
        Err(Problem::stall(Reason::NameTaken, message))
    };
    match (&observed.keys, &cluster.status.ca_hash) {
        (SecretState::Ours(found), Some(recorded)) if found == recorded => {}
        (_, Some(_)) => {
            let message =
                format!("the Secret {ca} no longer holds this cluster's CA; restore it, or delete the cluster");
            return Err(Problem::lasting(Verdict::unknown(Reason::CALost, message)));
        }
        (SecretState::Foreign, None) => return taken(&ca),
        (SecretState::Ours(found), None) => plan.record(|status| status.ca_hash = Some(found.clone())),
        (SecretState::Missing, None) if observed.kubeconfig == SecretState::Foreign => {}
        (SecretState::Missing, None) => {
            plan.add(observed.origin.as_ref().map_or(Action::CreateKeys, |it| Action::CopyKeys(it.snapshot.clone())));
            return Err(Problem::wait(Reason::WaitingForInfrastructure, "issuing the CA"));
        }
    }
    if observed.kubeconfig == SecretState::Foreign { taken(&kubeconfig) } else { Ok(()) }
}
