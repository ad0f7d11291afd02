//! Fetching the Secrets that the operator makes for this host: a task's files, and the node-access certificates.

use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use super::Result;
use crate::api::sealing::{self, HostKey};

#[derive(Clone)]
pub struct TaskSecrets {
    /// The Secrets of nestkube's own namespace.
    api: Api<Secret>,
    /// The key to which the operator seals them, if the platform has one.
    key: Option<HostKey>,
}

impl TaskSecrets {
    pub fn new(api: Api<Secret>, key: Option<HostKey>) -> Self {
        Self { api, key }
    }

    pub fn public_key(&self) -> Option<String> {
        self.key.as_ref().map(|key| key.public().into())
    }

    /// The Secret that a spec calls `name`, decrypted, or `None` until the operator has made it.
    pub async fn get(&self, name: &str) -> Result<Option<Secret>> {
        if let Some(key) = &self.key
            && let Some(sealed) = self.fetch(&sealing::sealed_name(name, key.public())).await?
        {
            return Ok(Some(key.open(sealed)?));
        }
        // During an upgrade, the first release's operator may still lead, and that seals nothing.
        self.fetch(name).await
    }

    /// The operator grants the right to read a Secret when it creates it, so one that is forbidden does not exist yet.
    async fn fetch(&self, name: &str) -> Result<Option<Secret>> {
        match self.api.get_opt(name).await {
            Err(kube::Error::Api(status)) if status.code == 403 => Ok(None),
            found => Ok(found?),
        }
    }
}
