//! Writes a claim's Secret and status, and deletes the claim when it has expired.

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Resource, ResourceExt};

use super::{observe::Observed, plan::Plan};
use crate::{
    api::{claim::LocalClusterClaim, names},
    k8s::{ObjectExt, writes},
    operator::{Operator, Result, cluster::objects, events, summaries::ENDPOINT_ANNOTATION},
};

pub async fn apply(operator: &Operator, claim: &LocalClusterClaim, observed: &Observed, plan: &Plan) -> Result<()> {
    let client = &operator.client;
    if let Some(cluster) = observed.cluster.as_ref().filter(|_| plan.copies_kubeconfig) {
        let secrets: Api<Secret> = Api::namespaced(client.clone(), &claim.namespace().unwrap_or_default());
        let original = secrets.get(&names::kubeconfig_secret(&cluster.name_any())).await?;
        let mut copy = objects::cluster_api_secret(cluster, names::kubeconfig_secret(&claim.name_any()));
        copy.metadata.owner_references = claim.controller_owner_ref(&()).map(|owner| vec![owner]);
        let endpoints = original.annotation(ENDPOINT_ANNOTATION).unwrap_or_default();
        copy.annotations_mut().insert(ENDPOINT_ANNOTATION.into(), endpoints.into());
        writes::apply(&secrets, &Secret { data: original.data, ..copy }).await?;
    }
    let before = claim.status.clone().unwrap_or_default();
    if before != plan.status {
        let updated = LocalClusterClaim { status: Some(plan.status.clone()), ..claim.clone() };
        let stored = events::write_status(client, &updated, &before.conditions, &plan.status.conditions).await?;
        if stored && before.kubeconfig_secret.is_none() && plan.status.kubeconfig_secret.is_some() {
            operator.metrics.claim_served(observed.now.duration_since(claim.created_at()).as_secs_f64());
        }
    } else if plan.has_expired {
        writes::delete_unchanged(&writes::api_of(client, claim), claim).await?;
    }
    Ok(())
}
