//! The ConfigMaps and Secrets that a cluster's spec names. They are not nestkube's own, so they are asked for, not watched.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt, api::DynamicObject};

use crate::{
    api::{cluster::LocalCluster, ids, workloads::Manifest},
    client::{cache, controller::lock, manifests},
    kubeadm::pulling::Logins,
    operator::{Operator, Result},
};

/// A little less than the time between two reconciles of a settled cluster.
const FRESH_FOR: Duration = Duration::from_secs(10);
const LOGINS_KEY: &str = ".dockerconfigjson";

/// Each is `Err` with what is wrong with an object.
#[derive(Clone, Debug)]
pub struct Sources {
    /// Their digest, if there are any. Their text is too large to keep.
    pub manifests: Result<Option<String>, String>,
    pub logins: Result<Logins, String>,
}

impl Default for Sources {
    fn default() -> Self {
        Self { manifests: Ok(None), logins: Ok(Logins::default()) }
    }
}

/// What was last read for a cluster, and for which generation.
pub struct Reading(i64, Instant, Sources);

type Entries = BTreeMap<String, Vec<u8>>;

async fn entries(operator: &Operator, cluster: &LocalCluster, source: &Manifest) -> Result<(String, Option<Entries>)> {
    let (client, namespace) = (operator.client.clone(), cluster.namespace().unwrap_or_default());
    if let Some(name) = &source.secret {
        let secret = Api::<Secret>::namespaced(client, &namespace).get_opt(name).await?;
        let entries = secret.map(|it| it.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect());
        return Ok((format!("the Secret {name}"), entries));
    }
    let name = source.config_map.as_deref().unwrap_or_default();
    let entries = Api::<ConfigMap>::namespaced(client, &namespace).get_opt(name).await?.map(|map| {
        let binary = map.binary_data.into_iter().flatten().map(|(key, value)| (key, value.0));
        map.data.into_iter().flatten().map(|(key, value)| (key, value.into_bytes())).chain(binary).collect()
    });
    Ok((format!("the ConfigMap {name}"), entries))
}

/// The objects of `spec.manifests`, and their digest.
pub async fn manifests(
    operator: &Operator,
    cluster: &LocalCluster,
) -> Result<Result<(String, Vec<DynamicObject>), String>> {
    let mut objects = Vec::new();
    for source in &cluster.spec.workloads.manifests {
        let (name, found) = entries(operator, cluster, source).await?;
        let Some(found) = found else { return Ok(Err(format!("waiting for {name}, which manifests names"))) };
        let before = objects.len();
        for (key, text) in found {
            match manifests::parse(&text) {
                Ok(parsed) => objects.extend(parsed),
                // The parser quotes its input.
                Err(_) if source.secret.is_some() => return Ok(Err(format!("{key} in {name} is no valid manifest"))),
                Err(cause) => return Ok(Err(format!("{key} in {name} is no valid manifest: {cause}"))),
            }
        }
        if objects.len() == before {
            return Ok(Err(format!("{name}, which manifests names, holds no object")));
        }
    }
    Ok(Ok((ids::fingerprint(serde_json::to_vec(&objects).unwrap_or_default(), 16), objects)))
}

async fn logins(operator: &Operator, cluster: &LocalCluster) -> Result<Result<Logins, String>> {
    let mut logins = Logins::default();
    for credential in cluster.spec.workloads.registries.iter().flat_map(|registries| &registries.credentials) {
        let source = Manifest { secret: Some(credential.secret.clone()), config_map: None };
        let (name, found) = entries(operator, cluster, &source).await?;
        let added = match found.as_ref().map(|entries| entries.get(LOGINS_KEY)) {
            None => Err(format!("waiting for {name}, which registries.credentials names")),
            Some(None) => {
                Err(format!("{name} has no {LOGINS_KEY}; make it with `kubectl create secret docker-registry`"))
            }
            Some(Some(config)) => {
                logins.add(&String::from_utf8_lossy(config)).map_err(|cause| format!("{LOGINS_KEY} in {name} {cause}"))
            }
        };
        if let Err(problem) = added {
            return Ok(Err(problem));
        }
    }
    Ok(Ok(logins))
}

pub async fn observe(operator: &Operator, cluster: &LocalCluster) -> Result<Sources> {
    let (wanted, uid, generation) = (&cluster.spec.workloads, cache::uid(cluster), cache::generation(cluster));
    let has_any = !wanted.manifests.is_empty() || wanted.registries.iter().any(|it| !it.credentials.is_empty());
    if !has_any || cache::is_deleting(cluster) {
        return Ok(Sources::default());
    }
    if let Some(Reading(of, at, sources)) = lock(&operator.sources).get(uid)
        && *of == generation
        && at.elapsed() < FRESH_FOR
    {
        return Ok(sources.clone());
    }
    let digest = Box::pin(manifests(operator, cluster)).await?.map(|(digest, all)| (!all.is_empty()).then_some(digest));
    let sources = Sources { manifests: digest, logins: Box::pin(logins(operator, cluster)).await? };
    lock(&operator.sources).insert(uid.into(), Reading(generation, Instant::now(), sources.clone()));
    Ok(sources)
}
