//! The ConfigMaps and Secrets that a cluster's spec names. They lack nestkube's label, so they are polled, not watched.

use std::{
    collections::BTreeMap,
    fmt,
    io::Read,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt};

use crate::{
    api::{cluster::LocalCluster, ids, workloads::Proxy},
    k8s::{ObjectExt, manifests},
    kubeadm::{pki::ClusterKeys, registry_config::Logins},
    nested::Object,
    operator::{Operator, Result},
};

/// How long the sources are cached: a little less than the time between two reconciles of a settled cluster.
pub const FRESH_FOR: Duration = Duration::from_secs(10);
/// For all of a cluster's manifests together, once they are unpacked.
const MAX_MANIFEST_BYTES: usize = 8 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const LOGINS_KEY: &str = ".dockerconfigjson";
/// The keys of a Secret with a proxy's login, as in one of the type kubernetes.io/basic-auth.
pub const USER_KEY: &str = "username";
pub const PASSWORD_KEY: &str = "password";
const MAX_PROXY_LOGIN_BYTES: usize = 4096;

/// An `Err` tells the user what is wrong with one of the objects.
#[derive(Clone, Debug)]
pub struct Sources {
    /// The digest of the manifests, if there are any. Their text is too large to keep in memory.
    pub manifests: Result<Option<String>, String>,
    pub logins: Result<Logins, String>,
}

impl Default for Sources {
    fn default() -> Self {
        Self { manifests: Ok(None), logins: Ok(Logins::default()) }
    }
}

/// What was last read for a cluster.
#[derive(Clone)]
pub struct CachedSources {
    generation: i64,
    read_at: Instant,
    sources: Sources,
}

type Entries = BTreeMap<String, Vec<u8>>;

/// The name of an object in a cluster's namespace. It is displayed for messages, as in "the Secret login".
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    ConfigMap(&'a str),
    Secret(&'a str),
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ConfigMap(name) => write!(f, "the ConfigMap {name}"),
            Self::Secret(name) => write!(f, "the Secret {name}"),
        }
    }
}

impl Source<'_> {
    /// `None` if the object does not exist.
    pub(super) async fn entries(self, operator: &Operator, cluster: &LocalCluster) -> Result<Option<Entries>> {
        let (client, namespace) = (operator.client.clone(), cluster.namespace().unwrap_or_default());
        Ok(match self {
            Self::Secret(name) => {
                let secret = Api::<Secret>::namespaced(client, &namespace).get_opt(name).await?;
                secret.map(|secret| secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect())
            }
            Self::ConfigMap(name) => Api::<ConfigMap>::namespaced(client, &namespace).get_opt(name).await?.map(|map| {
                let binary = map.binary_data.into_iter().flatten().map(|(key, value)| (key, value.0));
                map.data.into_iter().flatten().map(|(key, value)| (key, value.into_bytes())).chain(binary).collect()
            }),
        })
    }
}

/// Unpacks `bytes` if they are gzipped. It stops after `limit` bytes.
fn unpacked(bytes: Vec<u8>, limit: usize) -> std::io::Result<Vec<u8>> {
    if !bytes.starts_with(&GZIP_MAGIC) {
        return Ok(bytes);
    }
    let mut text = Vec::new();
    flate2::read::MultiGzDecoder::new(bytes.as_slice()).take(limit as u64).read_to_end(&mut text).map(|_| text)
}

/// The texts of `spec.manifests`, in order.
pub struct Texts(Vec<Text>);

struct Text {
    /// How to name it in a message.
    origin: String,
    is_secret: bool,
    bytes: Vec<u8>,
}

impl Texts {
    pub async fn read(operator: &Operator, cluster: &LocalCluster) -> Result<Result<Self, String>> {
        let (mut texts, mut room) = (Vec::new(), MAX_MANIFEST_BYTES);
        for source in &cluster.spec.workloads.manifests {
            let name = match &source.secret {
                Some(secret) => Source::Secret(secret),
                None => Source::ConfigMap(source.config_map.as_deref().unwrap_or_default()),
            };
            let found = name.entries(operator, cluster).await?;
            let Some(found) = found.filter(|found| !found.is_empty()) else {
                return Ok(Err(format!("{name}, which manifests names, is missing or empty")));
            };
            for (key, bytes) in found {
                let origin = format!("{key} in {name}");
                let bytes = match unpacked(bytes, room + 1) {
                    Ok(bytes) if bytes.len() <= room => bytes,
                    Ok(_) => {
                        let limit = MAX_MANIFEST_BYTES >> 20;
                        return Ok(Err(format!("with {name}, the manifests are larger than {limit} MiB")));
                    }
                    Err(cause) => return Ok(Err(format!("{origin} is a damaged gzip file: {cause}"))),
                };
                room -= bytes.len();
                texts.push(Text { origin, is_secret: source.secret.is_some(), bytes });
            }
        }
        Ok(Ok(Self(texts)))
    }

    pub fn digest(&self, salt: &str) -> String {
        let digests: String = self.0.iter().map(|text| ids::fingerprint(&text.bytes, 64)).collect();
        ids::fingerprint(format!("{salt}{digests}"), 16)
    }

    pub fn parse(&self) -> Result<Vec<Object>, String> {
        let mut objects = Vec::new();
        for Text { origin, is_secret, bytes } in &self.0 {
            let parsed = manifests::parse_third_party(bytes).map_err(|cause| match is_secret {
                // The parser's error quotes its input, which must not get from a Secret into the cluster's status.
                true => format!("{origin} is no valid manifest"),
                false => format!("{origin} is no valid manifest: {cause}"),
            })?;
            objects.extend(parsed.into_iter().map(|content| Object { content, is_secret: *is_secret }));
        }
        Ok(objects)
    }
}

/// A salt for the digests of Secrets. Everyone who may view a cluster can read those digests, and without a salt could
/// use them to confirm a guess at a password. It derives from the CA's key, so a fork has the same one as its parent.
pub fn salt(keys: &ClusterKeys) -> String {
    ids::fingerprint(keys.authority().0.key, 32)
}

async fn logins(operator: &Operator, cluster: &LocalCluster, salt: String) -> Result<Result<Logins, String>> {
    let mut logins = Logins::salted(salt);
    for credential in cluster.spec.workloads.registries.iter().flat_map(|registries| &registries.credentials) {
        let name = Source::Secret(&credential.secret);
        let found = name.entries(operator, cluster).await?;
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
        let name = Source::Secret(secret);
        let found = name.entries(operator, cluster).await?;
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
    let (wanted, generation) = (&cluster.spec.workloads, cluster.generation());
    let has_any = !wanted.manifests.is_empty()
        || wanted.registries.iter().any(|registries| !registries.credentials.is_empty())
        || wanted.proxy.iter().flat_map(Proxy::secrets).next().is_some();
    let Some(salt) = keys.filter(|_| has_any && !cluster.is_deleting()).map(salt) else {
        return Ok(Sources::default());
    };
    let parsed_digest = match operator.memory.with(cluster, |memory| memory.sources.clone()) {
        Some(cached) if cached.generation == generation && cached.read_at.elapsed() < FRESH_FOR => {
            return Ok(cached.sources);
        }
        Some(cached) => cached.sources.manifests.ok().flatten(),
        None => None,
    };
    let manifests = Box::pin(Texts::read(operator, cluster)).await?.and_then(|texts| {
        let digest = (!texts.0.is_empty()).then(|| texts.digest(&salt));
        if digest != parsed_digest {
            texts.parse()?;
        }
        Ok(digest)
    });
    let sources = Sources { manifests, logins: Box::pin(logins(operator, cluster, salt)).await? };
    let cached = CachedSources { generation, read_at: Instant::now(), sources: sources.clone() };
    operator.memory.with(cluster, |memory| memory.sources = Some(cached));
    Ok(sources)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gzipped_manifest_is_unpacked_only_up_to_the_limit_and_a_damaged_one_is_refused() {
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(&[b'a'; 5000][..], Default::default()).read_to_end(&mut packed).unwrap();
        assert_eq!([6000, 100].map(|limit| unpacked(packed.clone(), limit).unwrap().len()), [5000, 100]);
        assert!(unpacked(packed[..packed.len() - 4].into(), 6000).is_err());
        assert_eq!(unpacked("plain".into(), 6000).unwrap(), b"plain");
    }
}
