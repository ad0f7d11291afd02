//! What `up` checks before it applies anything, beyond what the API server checks in each object by itself.

use kube::{Resource, ResourceExt, api::DynamicObject};
use serde::de::DeserializeOwned;

use super::{Result, apply::is_kind, fail, target::HostApi};
use crate::{
    api::{
        cluster::{LocalCluster, LocalClusterSpec, Resolved},
        cluster_pool::LocalClusterPool,
        machine::Machine,
        pool::{NodePool, NodeTemplate},
        version::KubernetesVersion,
    },
    k8s::ObjectExt,
};

/// The objects of one kind and namespace. The last comes first, since it wins if a manifest repeats a name.
fn of_kind<K: Resource<DynamicType = ()> + DeserializeOwned>(objects: &[DynamicObject], namespace: &str) -> Vec<K> {
    let is_wanted = |it: &&DynamicObject| is_kind::<K>(it) && it.metadata.namespace.as_deref() == Some(namespace);
    objects.iter().rev().filter(is_wanted).filter_map(|object| object.clone().try_parse().ok()).collect()
}

/// Checks that the cluster `name` can run once the `accepted` objects are applied.
///
/// Returns the version of the standard node image, if the cluster needs that.
pub async fn check(host: &HostApi, name: &str, accepted: &[DynamicObject]) -> Result<Option<KubernetesVersion>> {
    let applied = of_kind::<LocalCluster>(accepted, &host.namespace).into_iter().find(|it| it.name_any() == name);
    let Some(cluster) = applied.or(host.find_cluster(name).await?) else {
        let namespace = &host.namespace;
        return fail(format!(
            "a NodePool names the cluster {name}, which is neither in the manifests nor in the namespace {namespace}"
        ));
    };
    if cluster.is_deleting() {
        return fail(format!("{name} is being deleted; `nestkube down {name}` waits until it is gone"));
    }
    // As in the operator, the resolved version is binding only once the cluster's CA exists.
    let status = cluster.status.unwrap_or_default();
    let resolved = status.resolved.filter(|_| status.ca_hash.is_some());
    let running = resolved.as_ref().map(|resolved| resolved.kubernetes_version.clone());
    let named = cluster.spec.wanted_version();
    let version = named.or(running.clone()).unwrap_or_default();
    if let Some(cause) = version.why_unsupported().filter(|_| running.as_ref() != Some(&version)) {
        return fail(format!("LocalCluster {name} was refused: kubernetesVersion: {cause}"));
    }

    let mut pools = of_kind::<NodePool>(accepted, &host.namespace);
    let mut stored = host.pools_of(name).await?;
    stored.retain(|old| pools.iter().all(|new| new.metadata.name != old.metadata.name));
    pools.extend(stored);
    let templates = pools.iter().filter(|pool| pool.spec.cluster_name == name).map(|pool| &pool.spec.template);
    Ok(needs_standard_image(&cluster.spec, resolved.as_ref(), templates).then_some(version))
}

/// Checks the versions of the LocalClusterPools among `accepted`, and returns those whose standard image they need.
pub fn check_cluster_pools(accepted: &[DynamicObject]) -> Result<Vec<KubernetesVersion>> {
    let pools =
        accepted.iter().filter(|it| is_kind::<LocalClusterPool>(it)).filter_map(|it| it.clone().try_parse().ok());
    let mut versions = Vec::new();
    for LocalClusterPool { metadata, spec, .. } in pools {
        let version = spec.template.spec.wanted_version().unwrap_or_default();
        if let Some(cause) = version.why_unsupported() {
            let name = metadata.name.unwrap_or_default();
            return fail(format!("LocalClusterPool {name} was refused: kubernetesVersion: {cause}"));
        }
        versions.extend(needs_standard_image(&spec.template.spec, None, [].into_iter()).then_some(version));
    }
    Ok(versions)
}

/// Whether any node boots from the standard image. A machine may name its own, and a fork uses its snapshot's until it is
/// upgraded. `running` has the settings of a cluster that exists.
fn needs_standard_image<'a>(
    spec: &'a LocalClusterSpec,
    running: Option<&Resolved>,
    pools: impl Iterator<Item = &'a NodeTemplate>,
) -> bool {
    let is_upgraded = running.zip(spec.wanted_version()).is_some_and(|(it, wanted)| it.kubernetes_version != wanted);
    let control_plane =
        running.map_or_else(|| Machine::resolve(&spec.control_plane.machine), |it| it.control_plane_machine.clone());
    let workers = pools.chain(spec.workers.as_ref().map(|workers| &workers.template));
    let mut machines = workers.map(|it| Machine::resolve(&it.machine)).chain([control_plane]);
    (spec.from.is_none() || is_upgraded) && machines.any(|machine| machine.equipment.image.is_none())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_fork_needs_the_standard_image_only_for_an_upgrade() {
        let spec = |value| serde_json::from_value::<LocalClusterSpec>(value).unwrap();
        let fork = |version: &str| spec(json!({"from": {"snapshot": "a"}, "kubernetesVersion": version}));
        let is_needed = |fork, running| needs_standard_image(&fork, running, [].into_iter());
        let standard = fork("1.33.4").resolve();
        let own = spec(json!({"kubernetesVersion": "1.33.4", "controlPlane": {"machine": {"image": "own"}}})).resolve();
        assert!(is_needed(fork("1.34.3"), Some(&standard)));
        assert!(!is_needed(fork("1.33.4"), Some(&standard)) && !is_needed(fork("1.34.3"), None));
        assert!(!is_needed(fork("1.34.3"), Some(&own)));
    }

    #[test]
    fn the_standard_image_is_needed_only_if_a_machine_names_no_other() {
        let own = json!({"machine": {"image": "own"}});
        for (spec, pools, is_needed) in [
            (json!({}), json!([]), true),
            (json!({"workers": own}), json!([own]), true),
            (json!({"controlPlane": own, "workers": {}}), json!([]), true),
            (json!({"controlPlane": own}), json!([own, {}]), true),
            (json!({"controlPlane": own}), json!([]), false),
            (json!({"controlPlane": own, "workers": own}), json!([own]), false),
        ] {
            let templates: Vec<NodeTemplate> = serde_json::from_value(pools.clone()).unwrap();
            let parsed = serde_json::from_value(spec.clone()).unwrap();
            assert_eq!(needs_standard_image(&parsed, None, templates.iter()), is_needed, "{spec} {pools}");
        }
    }
}
