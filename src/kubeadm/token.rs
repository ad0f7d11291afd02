//! Bootstrap tokens: a fresh, short-lived one for each join.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use ring::hmac;

use super::pki::Authority;
use crate::api::{SignedDuration, Timestamp, conditions::api_time, ids::TaskId};

/// How long a token is valid. That is longer than a join may take, and the token is deleted as soon as the join ends.
const LIFETIME: SignedDuration = SignedDuration::from_mins(30);

pub struct Token {
    id: String,
    secret: String,
}

impl Token {
    /// The token of one join task. It is derived from the CA's key and the task's id, so a restarted operator can
    /// create or delete the same token without having stored it.
    pub fn for_task(authority: &Authority, task_id: &TaskId) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, authority.0.key.as_bytes());
        let digits = hex::encode(hmac::sign(&key, task_id.as_bytes()));
        Self { id: digits[..6].into(), secret: digits[6..22].into() }
    }

    pub fn text(&self) -> String {
        format!("{}.{}", self.id, self.secret)
    }

    pub fn secret_name(&self) -> String {
        format!("bootstrap-token-{}", self.id)
    }

    /// The Secret that makes the token valid, in the cluster's kube-system.
    pub fn to_secret(&self, now: Timestamp) -> Secret {
        let entries = [
            ("token-id", self.id.clone()),
            ("token-secret", self.secret.clone()),
            ("expiration", api_time(now + LIFETIME).0.to_string()),
            ("usage-bootstrap-authentication", "true".into()),
            ("auth-extra-groups", "system:bootstrappers:kubeadm:default-node-token".into()),
        ];
        Secret {
            metadata: ObjectMeta { name: Some(self.secret_name()), ..ObjectMeta::default() },
            type_: Some("bootstrap.kubernetes.io/token".into()),
            string_data: Some(BTreeMap::from(entries.map(|(key, value)| (key.to_owned(), value)))),
            ..Secret::default()
        }
    }
}
