//! Applying a user's manifests, beside the reconcile loop, until the cluster has taken every object.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use kube::{
    Client, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
};

use super::{Error, Result, bounded};
use crate::k8s::{connect::Dialer, manifests};

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_factor(1.5)
    .with_max_delay(Duration::from_secs(30))
    .without_max_times();
/// The failures of this many tries are not reported. They may only mean that a kind, a namespace or a webhook from the
/// same manifests is not there yet.
const QUIET_TRIES: u32 = 3;

/// The progress of applying the manifests with this digest.
#[derive(Clone, Debug, PartialEq)]
pub struct Applying {
    pub digest: String,
    /// `None` while there is nothing to report.
    pub outcome: Option<Result<(), String>>,
}

pub struct Object {
    pub content: DynamicObject,
    /// Whether it came from a Secret.
    pub is_secret: bool,
}

impl Object {
    /// Describes a failure for the cluster's status.
    ///
    /// The API server's refusals quote the object's values, and people who may not read Secrets can read the status. So
    /// the refusal of anything secret is not quoted.
    fn failure(&self, error: &Error) -> String {
        let (kind, name) = (self.content.types.clone().unwrap_or_default().kind, self.content.name_any());
        match error {
            Error::Api(kube::Error::Api(status)) if self.is_secret || kind == "Secret" => {
                format!("{kind} {name}: refused with status {}; apply it with kubectl to see why", status.code)
            }
            error => format!("{kind} {name}: {error}"),
        }
    }
}

async fn apply(client: &Client, object: &DynamicObject) -> Result<()> {
    let namespace = object.namespace().unwrap_or_else(|| "default".into());
    let api = manifests::api_for(client, &namespace, object).await?;
    let api = api.ok_or_else(|| Error::Probe("the cluster has no such kind".into()))?;
    let parameters = PatchParams::apply("nestkube-manifests").force().validation_strict();
    Ok(api.patch(&object.name_any(), &parameters, &Patch::Apply(object)).await.map(drop)?)
}

/// Applies the objects, and retries those that fail. A failure blocks no other object, since it may depend on a later one.
pub(super) async fn apply_all(dialer: Dialer, mut left: Vec<Object>, report: impl Fn(Result<(), String>)) {
    for (tries, pause) in (1..).zip(BACKOFF.build()) {
        let mut first_failure = None;
        for object in std::mem::take(&mut left) {
            if let Err(error) = Box::pin(bounded(apply(&dialer.client(), &object.content))).await {
                first_failure.get_or_insert(object.failure(&error));
                left.push(object);
            }
        }
        match first_failure {
            None => return report(Ok(())),
            Some(failure) if tries > QUIET_TRIES => report(Err(failure)),
            Some(_) => {}
        }
        tokio::time::sleep(pause).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_quotes_nothing_of_a_secret() {
        let status = serde_json::json!({"code": 422, "message": "invalid value 123456"});
        let error = Error::Api(kube::Error::Api(serde_json::from_value(status).unwrap()));
        for (kind, is_secret, is_quoted) in [("Pod", false, true), ("Pod", true, false), ("Secret", false, false)] {
            let text = format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: a}}}}");
            let message =
                Object { content: manifests::parse_third_party(text.as_bytes()).unwrap().remove(0), is_secret }
                    .failure(&error);
            assert_eq!((message.starts_with(&format!("{kind} a: ")), message.contains("123456")), (true, is_quoted));
        }
    }
}
