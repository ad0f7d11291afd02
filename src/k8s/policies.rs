//! Keeps the operator and the agents from starting until the chart's admission policies restrict their service accounts.
//!
//! Their roles alone allow far too much, and a policy that is missing, or matches another name, fails silently. So each
//! process tries, as a dry run, a write that its role allows and its policy forbids.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use k8s_openapi::{
    NamespaceResourceScope,
    api::{authentication::v1::SelfSubjectReview, coordination::v1::Lease, core::v1::Secret},
};
use kube::{Api, Client, Resource, api::PostParams};

use super::{Result, cache::Kind, describe};

const POLL: Duration = Duration::from_secs(1);
const POLLS_BETWEEN_WARNINGS: u64 = 30;

pub async fn wait_for_agent_policy(client: &Client, namespace: &str) -> Result<()> {
    wait_until_denied::<Lease>(client, namespace, "nestkube-agent").await
}

pub async fn wait_for_operator_policy(client: &Client, namespace: &str) -> Result<()> {
    wait_until_denied::<Secret>(client, namespace, "nestkube-operator").await
}

async fn is_service_account(client: &Client) -> Result<bool> {
    let review = Api::all(client.clone()).create(&PostParams::default(), &SelfSubjectReview::default()).await?;
    let user = review.status.and_then(|status| status.user_info?.username);
    Ok(user.is_some_and(|user| user.starts_with("system:serviceaccount:")))
}

/// Returns at once for an admin who runs the program with their own kubeconfig, since no policy is meant for them.
async fn wait_until_denied<K>(client: &Client, namespace: &str, policy: &str) -> Result<()>
where
    K: Kind + Default + Resource<Scope = NamespaceResourceScope>,
{
    if !is_service_account(client).await? {
        return Ok(());
    }
    let (api, mut object) = (Api::<K>::namespaced(client.clone(), namespace), K::default());
    object.meta_mut().name = Some("nestkube-policy-check".into());
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let check = || async {
        match api.create(&dry_run, &object).await {
            Err(kube::Error::Api(status))
                if status.code == 403 && status.message.contains(&format!("Policy '{policy}'")) =>
            {
                Ok(())
            }
            Err(error) => Err(describe(&error)),
            Ok(_) => Err("a write that it forbids was allowed".to_owned()),
        }
    };
    let mut polls = 0;
    let polling = check.retry(ConstantBuilder::new().with_delay(POLL).without_max_times()).notify(|cause, _| {
        if polls % POLLS_BETWEEN_WARNINGS == 0 {
            tracing::warn!(
                cause,
                "not starting until the ValidatingAdmissionPolicy {policy} restricts this service account; \
                 install the chart's policies and their bindings, and rename neither them nor the accounts"
            );
        }
        polls += 1;
    });
    // There is no limit on the attempts, so this ends only in success.
    let _ = polling.await;
    Ok(())
}
