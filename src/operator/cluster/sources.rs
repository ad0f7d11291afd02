//! The ConfigMaps and Secrets that a cluster's spec names. They are not nestkube's own, so they are asked for, not watched.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt};

use crate::{
    api::{
        cluster::LocalCluster,
        ids,
        workloads::{Manifest, Proxy},
    },
    k8s::{cache, controller::lock, manifests},
    kubeadm::{pki::ClusterKeys, registry_config::Logins},
    nested::Object,
    operator::{Operator, Result},
};

/// A little less than the time between two reconciles of a settled cluster.
pub const FRESH_FOR: Duration = Duration::from_secs(10);
const MAX_MANIFEST_BYTES: usize = 4 << 20;
const LOGINS_KEY: &str = ".dockerconfigjson";
/// The keys of a Secret with a proxy's login, as in one of the type kubernetes.io/basic-auth.
pub const USER_KEY: &str = "username";
pub const PASSWORD_KEY: &str = "password";
const MAX_PROXY_LOGIN_BYTES: usize = 4096;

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

/// The texts of `spec.manifests`, each with what it is called and whether it is a Secret's.
pub struct Texts(Vec<(String, bool, Vec<u8>)>);

impl Texts {
    pub async fn read(operator: &Operator, cluster: &LocalCluster) -> Result<Result<Self, String>> {
        let mut texts = Vec::new();
        for source in &cluster.spec.workloads.manifests {
            let (name, found) = entries(operator, cluster, source).await?;
            let Some(found) = found.filter(|found| !found.is_empty()) else {
                return Ok(Err(format!("{name}, which manifests names, is missing or empty")));
            };
            texts.extend(
                found.into_iter().map(|(key, text)| (format!("{key} in {name}"), source.secret.is_some(), text)),
            );
            if texts.iter().map(|(.., text)| text.len()).sum::<usize>() > MAX_MANIFEST_BYTES {
                return Ok(Err(format!("with {name}, the manifests are larger than {} MiB", MAX_MANIFEST_BYTES >> 20)));
            }
        }
        Ok(Ok(Self(texts)))
    }

    pub fn digest(&self, salt: &str) -> String {
        let each = self.0.iter().map(|(.., text)| ids::fingerprint(text, 64));
        ids::fingerprint(each.fold(salt.to_owned(), |all, one| all + &one), 16)
    }

    pub fn parse(&self) -> Result<Vec<Object>, String> {
        let parse = |(name, is_secret, text): &(String, bool, Vec<u8>)| {
            // The parser quotes its input.
            let told = |cause: String| if *is_secret { String::new() } else { format!(": {cause}") };
            let objects =
                manifests::parse(text).map_err(|cause| format!("{name} is no valid manifest{}", told(cause)))?;
            Ok(Vec::from_iter(objects.into_iter().map(|content| Object { content, is_secret: *is_secret })))
        };
        Ok(self.0.iter().map(parse).collect::<Result<Vec<_>, String>>()?.into_iter().flatten().collect())
    }
}

/// Digests are stored where all who may view a cluster read them, and must not let those guess a Secret. Forks share it.
pub fn salt(keys: &ClusterKeys) -> String {
    ids::fingerprint(keys.authority().0.key, 32)
}

async fn logins(operator: &Operator, cluster: &LocalCluster, salt: String) -> Result<Result<Logins, String>> {
    let mut logins = Logins::salted(salt);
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
    for secret in cluster.spec.workloads.proxy.iter().flat_map(Proxy::secrets) {
        let source = Manifest { secret: Some(secret.clone()), config_map: None };
        let (name, found) = entries(operator, cluster, &source).await?;
        let Some(found) = found else { return Ok(Err(format!("waiting for {name}, which proxy names"))) };
        let Some((user, password)) = found.get(USER_KEY).zip(found.get(PASSWORD_KEY)) else {
            return Ok(Err(format!("{name}, which proxy names, needs the keys {USER_KEY} and {PASSWORD_KEY}")));
        };
        if user.len() + password.len() > MAX_PROXY_LOGIN_BYTES {
            return Ok(Err(format!("the login in {name} is longer than {MAX_PROXY_LOGIN_BYTES} bytes")));
        }
        logins.add_for_proxy(secret, user, password);
    }
    Ok(Ok(logins))
}

pub async fn observe(operator: &Operator, cluster: &LocalCluster, keys: Option<&ClusterKeys>) -> Result<Sources> {
    let (wanted, uid, generation) = (&cluster.spec.workloads, cache::uid(cluster), cache::generation(cluster));
    let has_any = !wanted.manifests.is_empty()
        || wanted.registries.iter().any(|it| !it.credentials.is_empty())
        || wanted.proxy.iter().flat_map(Proxy::secrets).next().is_some();
    let Some(salt) = keys.filter(|_| has_any && !cache::is_deleting(cluster)).map(salt) else {
        return Ok(Sources::default());
    };
    let known = match lock(&operator.sources).get(uid) {
        Some(Reading(of, at, sources)) if *of == generation && at.elapsed() < FRESH_FOR => return Ok(sources.clone()),
        before => before.and_then(|Reading(.., sources)| sources.manifests.clone().ok().flatten()),
    };
    let manifests = Box::pin(Texts::read(operator, cluster)).await?.and_then(|texts| {
        let digest = (!texts.0.is_empty()).then(|| texts.digest(&salt));
        if digest == known { Ok(digest) } else { texts.parse().map(|_| digest) }
    });
    let sources = Sources { manifests, logins: Box::pin(logins(operator, cluster, salt)).await? };
    lock(&operator.sources).insert(uid.into(), Reading(generation, Instant::now(), sources.clone()));
    Ok(sources)
}
