//! What must be there before objects are applied: a host API that accepts them, and their node images.

use std::collections::BTreeSet;

use kube::{Api, ResourceExt, api::DynamicObject};

use crate::{
    api::{
        cluster::LocalCluster,
        image::ImageChoice,
        pool::NodePool,
        version::KubernetesVersion,
        vm_host::{VMHost, VMHostStatus},
    },
    cli::{
        Result, Target,
        apply::{self, Intent, is_kind},
        fail,
        image::Sources,
        preflight,
        progress::Progress,
        target::HostApi,
        wait::{self, Deadline},
    },
    host::{store, tools},
    image::{Transfer, Variant, release},
    k8s::install,
    serve::background,
};

/// Connects to the host API, and starts this machine's `serve` unless another operator runs there.
///
/// Also returns whether this machine's `serve` runs the clusters.
pub async fn reach_host_api(target: &Target, sources: &Sources, progress: &Progress) -> Result<(HostApi, bool)> {
    let (folders, is_named) = (&target.folders, target.named()?.is_some());
    if is_named {
        let host = target.connect().await?;
        if install::chart_namespace(&host.client).await.is_ok_and(|chart| chart.is_some()) {
            host.warn_without_operator().await;
            return Ok((host, false));
        }
        match host.operator().await {
            Ok(Some(operator)) if folders.host_name().is_ok_and(|own| own == operator.as_str()) => {}
            Ok(None) if background::is_running(folders)? => {
                let state = folders.state.display();
                return fail(format!(
                    "that cluster has no operator, and the `serve` of {state} already uses another host API; choose another --state-dir"
                ));
            }
            Ok(None) => {}
            // Another operator runs there, or this user may not read the Lease, and so could not install one either.
            Ok(Some(_)) | Err(_) => return Ok((host, false)),
        }
    }
    if !background::is_running(folders)? {
        tools::require(&tools::TO_RUN)?;
        folders.open_state()?;
        if !is_named {
            folders.state_folder().require_executable()?;
        }
        if !is_named && store::host_api_programs(folders).current()?.is_none() {
            sources.builder(target).host_api_programs(progress)?;
        }
        progress.step(&format!("Starting `nestkube serve`; its log is {}", background::log(folders).display()));
    }
    background::ensure(folders, &if is_named { target.naming_flags()? } else { Vec::new() }).await?;
    for warning in background::warnings(folders)? {
        progress.step(&format!("warning: {warning}"));
    }
    Ok((target.connect().await?, true))
}

/// The name of the cluster that `object` is or belongs to, if it is a LocalCluster or a NodePool.
fn cluster_name_of(object: &DynamicObject) -> Option<String> {
    if is_kind::<NodePool>(object) {
        return object.data["spec"]["clusterName"].as_str().map(String::from);
    }
    is_kind::<LocalCluster>(object).then(|| object.name_any())
}

/// Where objects are to be applied, and how.
pub struct Submission<'a> {
    pub target: &'a Target,
    pub host: &'a HostApi,
    pub is_served_here: bool,
    pub sources: &'a Sources,
    pub deadline: &'a Deadline,
    pub progress: &'a Progress,
}

impl Submission<'_> {
    /// Checks `objects`, and gets the node images that they need. Returns the namespace and name of their clusters.
    pub async fn prepare(&self, objects: &[DynamicObject], intent: Intent) -> Result<BTreeSet<(String, String)>> {
        let mut clusters = BTreeSet::new();
        for object in objects {
            let namespace = apply::namespace_of(self.target, self.host, object)?;
            clusters.extend(cluster_name_of(object).map(|name| (namespace, name)));
        }
        let accepted = apply::dry_run(self.host, objects, intent).await?;
        let mut versions = preflight::check_cluster_pools(&accepted)?;
        for (namespace, name) in &clusters {
            versions.extend(preflight::check(&self.host.within(Some(namespace)), name, &accepted).await?);
        }
        for version in versions.iter().filter(|_| self.is_served_here) {
            self.ensure_image(version).await?;
        }
        Ok(clusters)
    }

    /// Gets the standard node image, unless the host has one or its agent pulls one.
    async fn ensure_image(&self, version: &KubernetesVersion) -> Result {
        let (folders, choice) = (&self.target.folders, ImageChoice::standard(version));
        let is_missing = || store::images(folders).newest(choice).map(|image| image.is_none());
        let has_image = |host: &VMHostStatus| host.images.iter().any(|image| image.serves(choice));
        if is_missing()? {
            self.until_host_reports(|host| {
                has_image(host) || host.architecture.is_some() && host.image_pulls.is_empty()
            })
            .await?;
        }
        if is_missing()? {
            self.pull_or_build(version)?;
            // A cluster that is applied sooner would be told that the image is missing.
            self.until_host_reports(has_image).await?;
        }
        Ok(())
    }

    async fn until_host_reports(&self, is_done: impl Fn(&VMHostStatus) -> bool) -> Result {
        let (hosts, own) = (Api::<VMHost>::all(self.host.client.clone()), self.target.folders.host_name()?);
        let waiting = wait::until(self.progress, async || {
            let status = hosts.get_opt(&own).await?.and_then(|host| host.status).unwrap_or_default();
            if let Some(pull) = status.image_pulls.first() {
                self.progress.step(pull);
            }
            Ok(is_done(&status))
        });
        self.deadline.limit_with_hint("the node image", "kubectl describe vmhosts", waiting).await
    }

    /// Pulls the release's standard node image, or builds one if the release has none.
    fn pull_or_build(&self, version: &KubernetesVersion) -> Result {
        let (folders, progress) = (&self.target.folders, self.progress);
        let Some(image) = release::node_image(version)? else {
            progress.step(&format!("Building the node image for Kubernetes {version}"));
            self.sources.builder(self.target).node_image(version, &Variant::default(), progress)?;
            return Ok(());
        };
        let build = ImageChoice::standard(version).build_command();
        let pulled = Transfer { folders, progress }.pull(&image, self.sources.registries());
        pulled
            .map(drop)
            .or_else(|error| fail(format!("cannot pull the node image: {error}\n`{build}` builds one instead")))
    }
}
