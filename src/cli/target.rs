//! Which folders, host API and namespace a command is about.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use k8s_openapi::{
    NamespaceResourceScope,
    api::{coordination::v1::Lease, core::v1::Secret},
};
use kube::{Api, Client, Resource, api::ListParams, config::Kubeconfig};
use url::Url;

use super::{Result, confirmed, fail};
use crate::{
    api::{
        cluster::{LocalCluster, PowerState},
        names::{self, CLUSTER_UID_LABEL, EXTERNAL_KUBECONFIG_KEY, KUBECONFIG_KEY, OPERATOR_LEASE, SYSTEM_NAMESPACE},
        node_vm::NodeVM,
        pool::NodePool,
    },
    host::{Context, folders::Folders},
    k8s::{
        self, ObjectExt,
        cache::{self, Kind},
        clock, connect, install, lease,
    },
    serve::background,
};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The namespace of the host API [default: the context's]
    #[arg(short, long, global = true)]
    namespace: Option<String>,
    /// The kubeconfig of the host API [default: the state folder's, and else kubectl's]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to use in that kubeconfig.
    #[arg(long, global = true)]
    context: Option<String>,
    /// Holds what must be kept [default: /var/lib/nestkube for root, else ~/.local/state/nestkube]
    #[arg(long, global = true, env = "NESTKUBE_STATE_DIR", value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
    /// Holds what can be made again [default: /var/cache/nestkube for root, else ~/.cache/nestkube]
    #[arg(long, global = true, env = "NESTKUBE_CACHE_DIR", value_name = "FOLDER")]
    cache_dir: Option<PathBuf>,
}

/// The folders and the host API that the global options select.
pub struct Target {
    pub folders: Folders,
    options: Options,
}

/// A client of a host API that has answered, and the namespace to use in it.
pub struct HostApi {
    pub client: Client,
    pub namespace: String,
}

impl Target {
    pub fn new(options: Options) -> Result<Self> {
        Ok(Self { folders: Folders::choose(options.state_dir.clone(), options.cache_dir.clone())?, options })
    }

    /// The namespace given with `-n`. As in kubectl, `-n ""` names none, so that the context's namespace applies.
    pub fn named_namespace(&self) -> Option<&str> {
        self.options.namespace.as_deref().filter(|namespace| !namespace.is_empty())
    }

    /// Whether `-n` was given, even an empty one.
    pub fn has_namespace_flag(&self) -> bool {
        self.options.namespace.is_some()
    }

    /// The host API that the user has named with a flag, unless that is the state folder's own.
    pub fn named(&self) -> Result<Option<Kubeconfig>> {
        let Options { kubeconfig, context, .. } = &self.options;
        let has_no_flag = kubeconfig.is_none() && context.is_none();
        if has_no_flag || kubeconfig.as_deref().is_some_and(|path| self.is_embedded_kubeconfig(path)) {
            return Ok(None);
        }
        Ok(Some(load_kubeconfig(kubeconfig.as_deref(), context.as_deref())?))
    }

    fn is_embedded_kubeconfig(&self, path: &Path) -> bool {
        let (Ok(given), Ok(own)) = (path.canonicalize(), self.folders.host_kubeconfig().canonicalize()) else {
            return false;
        };
        given == own && crate::serve::is_embedded(&self.folders).unwrap_or(false)
    }

    /// The flags that name the same host API to another process.
    pub fn naming_flags(&self) -> Result<Vec<OsString>> {
        let mut flags = Vec::new();
        if let Some(path) = &self.options.kubeconfig {
            flags.extend(["--kubeconfig".into(), std::path::absolute(path).doing("find the kubeconfig")?.into()]);
        }
        flags.extend(self.options.context.iter().flat_map(|context| ["--context".into(), context.into()]));
        Ok(flags)
    }

    /// Whether commands go to the host API of this state folder's `serve`.
    pub fn is_local(&self) -> Result<bool> {
        Ok(self.named()?.is_none() && self.folders.host_kubeconfig().exists())
    }

    /// A client of the first host API that exists: the one that a flag names, the state folder's, kubectl's, and that
    /// of the Pod in which this process runs.
    pub async fn client(&self) -> Result<Client> {
        let kubeconfig = match self.named()? {
            Some(named) => named,
            None if self.is_local()? => load_kubeconfig(Some(&self.folders.host_kubeconfig()), None)?,
            None => match (connect::load(None, None), connect::in_cluster()) {
                (Ok(default), _) => default,
                (_, Some(in_cluster)) => return Ok(in_cluster?),
                _ => return fail("there is no host API: `nestkube up` starts one, and --kubeconfig names one"),
            },
        };
        Ok(connect::client(kubeconfig).await?)
    }

    pub async fn connect(&self) -> Result<HostApi> {
        if self.is_local()?
            && let Some(failure) = crate::serve::etcd_failure::recorded(&self.folders)?
        {
            return fail(failure);
        }
        self.connect_with(self.client().await?).await
    }

    /// Like [`Self::connect`], but first starts this machine's `serve` if that runs the host API.
    pub async fn connect_or_start(&self) -> Result<HostApi> {
        if self.uses_embedded_api()? {
            background::ensure(&self.folders, &[]).await?;
        }
        self.connect().await
    }

    pub fn uses_embedded_api(&self) -> Result<bool> {
        Ok(self.is_local()? && crate::serve::is_embedded(&self.folders)?)
    }

    pub async fn connect_with(&self, client: Client) -> Result<HostApi> {
        // In a request's path, an empty namespace means all of them.
        let of_context = Some(client.default_namespace()).filter(|namespace| !namespace.is_empty());
        let namespace = self.named_namespace().or(of_context).unwrap_or("default").to_owned();
        if !names::is_name(&namespace) {
            return fail(format!("{namespace:?} is not a namespace's name: use lower-case letters, digits and dashes"));
        }
        if let Err(error) = client.apiserver_version().await {
            if self.is_local()? && !background::is_running(&self.folders)? {
                return fail(
                    "`nestkube serve` is not running, but any clusters keep running; start it, or run `nestkube up NAME`",
                );
            }
            return fail(format!("cannot reach the host API: {}", k8s::describe(&error)));
        }
        Ok(HostApi { client, namespace })
    }
}

/// Keeps only the first line of an error, which has the position and the cause. The YAML parser goes on to quote the
/// lines around that position, and those may hold a token or a key.
fn load_kubeconfig(path: Option<&Path>, context: Option<&str>) -> Result<Kubeconfig> {
    connect::load(path, context).or_else(|error| fail(error.to_string().lines().next().unwrap_or_default()))
}

/// Whether this process runs in a Pod, and so can reach a cluster through its Service.
pub fn is_in_pod() -> bool {
    std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}

/// Whether a cluster's `endpoint` is the DNS name of a Service, which only the host cluster's Pods can reach.
pub fn is_service_url(endpoint: &str) -> bool {
    Url::parse(endpoint).is_ok_and(|url| url.domain().is_some_and(|domain| domain.ends_with(".svc")))
}

impl HostApi {
    pub fn api<K: Kind + Resource<Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub fn within(&self, namespace: Option<&str>) -> Self {
        Self { client: self.client.clone(), namespace: namespace.unwrap_or(&self.namespace).into() }
    }

    pub async fn find_cluster(&self, name: &str) -> Result<Option<LocalCluster>> {
        if names::is_name(name) { Ok(self.api().get_opt(name).await?) } else { Ok(None) }
    }

    /// The cluster, unless the operator would not act on a change of its spec.
    pub async fn cluster_to_change(&self, name: &str) -> Result<LocalCluster> {
        match self.cluster(name).await? {
            cluster if cluster.spec.paused => fail(format!("{name} is paused; set spec.paused to false first")),
            cluster => Ok(cluster),
        }
    }

    /// The cluster, unless the operator would not act on a change of its nodes.
    pub async fn running_cluster(&self, name: &str) -> Result<LocalCluster> {
        let cluster = self.cluster_to_change(name).await?;
        if cluster.spec.power_state != PowerState::Running {
            return fail(format!("{name} does not run; `nestkube start {name}` starts it"));
        }
        Ok(cluster)
    }

    pub async fn cluster(&self, name: &str) -> Result<LocalCluster> {
        match self.find_cluster(name).await? {
            Some(cluster) => Ok(cluster),
            None => {
                fail(format!("there is no cluster {name:?} in the namespace {}; see `nestkube list`", self.namespace))
            }
        }
    }

    /// The cluster's NodeVMs, sorted by slot.
    pub async fn vms_of(&self, cluster: &LocalCluster) -> Result<Vec<NodeVM>> {
        let own = ListParams::default().labels(&format!("{CLUSTER_UID_LABEL}={}", cluster.uid_str()));
        let mut vms = self.api::<NodeVM>().list(&own).await?.items;
        vms.sort_by_key(|vm| vm.spec.slot);
        Ok(vms)
    }

    pub async fn pools_of(&self, cluster: &str) -> Result<Vec<NodePool>> {
        let pools = self.api::<NodePool>().list(&ListParams::default()).await?;
        Ok(pools.into_iter().filter(|pool| pool.spec.cluster_name == cluster).collect())
    }

    /// The text of the cluster's admin kubeconfig. Outside a Pod it is the external one, if the cluster has one.
    pub async fn kubeconfig(&self, name: &str) -> Result<String> {
        let not_yet = || fail(format!("{name} has no kubeconfig yet; see `nestkube status {name}`"));
        let status = self.cluster(name).await?.status.unwrap_or_default();
        let Some(secret) = &status.kubeconfig_secret else { return not_yet() };
        let is_service = status.endpoint.as_ref().is_some_and(|endpoint| is_service_url(endpoint));
        if is_service && status.external_endpoint.is_none() && !is_in_pod() {
            eprintln!(
                "warning: only the host cluster's Pods can reach {name}; set spec.expose.type to reach it from here"
            );
        }
        let mut kubeconfigs = cache::secret_text(&self.api::<Secret>().get(secret).await?);
        let external = kubeconfigs.remove(EXTERNAL_KUBECONFIG_KEY).filter(|_| !is_in_pod());
        external.or_else(|| kubeconfigs.remove(KUBECONFIG_KEY)).map_or_else(not_yet, Ok)
    }

    /// The Leases in nestkube's own namespace.
    pub async fn leases(&self) -> Result<Api<Lease>> {
        let namespace = install::chart_namespace(&self.client).await?;
        Ok(Api::namespaced(self.client.clone(), namespace.as_deref().unwrap_or(SYSTEM_NAMESPACE)))
    }

    /// The identity that holds the operator's Lease, unless that has run out.
    pub async fn operator(&self) -> Result<Option<String>> {
        let now = clock::server_time(&self.client).await?;
        let lease = self.leases().await?.get_opt(OPERATOR_LEASE).await?;
        Ok(lease.and_then(|lease| lease::holder(&lease, now).map(String::from)))
    }

    /// Warns if the operator's Lease has run out. For commands that show no condition, and need no more proof.
    pub async fn warn_without_operator(&self) {
        if let Ok(None) = self.operator().await {
            confirmed::warn_of_missing_operator();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_kubeconfig_is_refused_with_the_line_and_without_its_secrets() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "users:\n- name: me\n  user:\n\ttoken: hunter2\n").unwrap();
        let error = load_kubeconfig(Some(file.path()), None).unwrap_err().to_string();
        assert!(error.contains("line 4") && !error.contains("hunter2"), "{error}");
    }
}
