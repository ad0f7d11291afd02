//! Applying a user's manifests, beside the reconcile loop, until the cluster has taken every object.

use std::time::Duration;

use kube::{
    Client, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
};

use super::{Error, Result, bounded};
use crate::k8s::{connect::Dialer, manifests};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Until then, a failure may only mean that a kind, a namespace or a webhook from the same manifests is not there yet.
const QUIET_TRIES: u32 = 3;

/// How far the manifests with this digest are.
#[derive(Clone, Debug, PartialEq)]
pub struct Applying {
    pub digest: String,
    /// `None` while there is nothing to tell.
    pub outcome: Option<Result<(), String>>,
}

pub struct Object {
    pub content: DynamicObject,
    /// Whether it came from a Secret.
    pub is_secret: bool,
}

impl Object {
    /// The API server quotes values, and all who may view the cluster read this.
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

/// One that fails holds up no other, since it may be waiting for a later one.
pub(super) async fn apply_all(dialer: Dialer, mut left: Vec<Object>, tell: impl Fn(Result<(), String>)) {
    for tries in 1.. {
        let mut first_failure = None;
        for object in std::mem::take(&mut left) {
            if let Err(error) = Box::pin(bounded(apply(&dialer.client(), &object.content))).await {
                first_failure.get_or_insert(object.failure(&error));
                left.push(object);
            }
        }
        match first_failure {
            None => return tell(Ok(())),
            Some(failure) if tries > QUIET_TRIES => tell(Err(failure)),
            Some(_) => {}
        }
        tokio::time::sleep(LONGEST_PAUSE.min(FIRST_PAUSE * tries)).await;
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
            let told =
                Object { content: manifests::parse(text.as_bytes()).unwrap().remove(0), is_secret }.failure(&error);
            assert_eq!((told.starts_with(&format!("{kind} a: ")), told.contains("123456")), (true, is_quoted));
        }
    }
}
