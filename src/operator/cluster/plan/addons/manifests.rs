//! Applying `spec.manifests`, once for each version of them.

use crate::{
    api::conditions::Reason,
    operator::{
        cluster::{
            plan::{Action, PlanBuilder},
            state::ClusterState,
        },
        problem::Problem,
    },
};

pub fn plan(cluster: &ClusterState, plan: &mut PlanBuilder) -> Result<(), Problem> {
    let observed = cluster.observed;
    let wanted = observed.sources.manifests.as_ref().map_err(|cause| Problem::wait(Reason::SourceUnusable, cause))?;
    let Some(digest) = wanted else {
        plan.record(|status| status.manifests_digest = None);
        if observed.nested.manifests.is_some() {
            plan.add(Action::ForgetManifests);
        }
        return Ok(());
    };
    let applying = Problem::wait(Reason::ApplyingManifests, "applying the manifests");
    match observed.nested.manifests.as_ref().filter(|it| it.digest == *digest).map(|it| &it.outcome) {
        Some(Some(Ok(()))) => {
            plan.record(|status| status.manifests_digest = wanted.clone());
            Ok(())
        }
        Some(Some(Err(cause))) => Err(Problem::wait(Reason::ManifestFailed, format!("cannot apply {cause}"))),
        Some(None) => Err(applying),
        None if cluster.status.manifests_digest == *wanted || !cluster.api_is_up => Ok(()),
        None => {
            // What was applied before is about to be overwritten, in part at least.
            plan.record(|status| status.manifests_digest = None);
            plan.add(Action::ApplyManifests);
            Err(applying)
        }
    }
}
