//! Fetching the Secrets that the operator makes for this host: a task's files, and the node-access certificates.

use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use super::Result;
use crate::api::sealing::{self, HostKey};

#[derive(Clone)]
pub struct TaskSecrets {
    /// In nestkube's namespace.
    api: Api<Secret>,
    /// Only on a Node. On bare metal, every agent is an admin of the host API, and could read the CAs themselves.
    key: Option<HostKey>,
}

impl TaskSecrets {
    pub fn new(api: Api<Secret>, is_node: bool) -> Self {
        Self { api, key: is_node.then(HostKey::generate) }
    }

    pub fn public_key(&self) -> Option<String> {
        self.key.as_ref().map(|key| key.public().into())
    }
}

/// The right to read a Secret is given with it, so one that is forbidden does not exist yet.
async fn fetch(api: &Api<Secret>, name: &str) -> Result<Option<Secret>> {
    match api.get_opt(name).await {
        Err(kube::Error::Api(status)) if status.code == 403 => Ok(None),
        found => Ok(found?),
    }
}

/// The task Secret that a spec calls `name`, decrypted, once the operator has made it.
pub async fn task_secret(secrets: &TaskSecrets, name: &str) -> Result<Option<Secret>> {
    if let Some(key) = &secrets.key
        && let Some(sealed) = fetch(&secrets.api, &sealing::sealed_name(name, key.public())).await?
    {
        return Ok(Some(key.open(sealed)?));
    }
    // On a Node, this one is from an operator that has yet to be upgraded.
    fetch(&secrets.api, name).await
}
