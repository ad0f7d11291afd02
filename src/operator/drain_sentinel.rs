//! Distinguishes a drain of a host from a plain cordon.
//!
//! The chart's PodDisruptionBudget refuses the eviction of every VM, and a refusal leaves no trace in the API. So each
//! host with a cluster on it has one idle Pod that no budget protects. A host is being drained if it is
//! cordoned and that Pod, its sentinel, has been evicted.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, LocalObjectReference, Pod, PodSpec, ResourceRequirements, Toleration};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::{Api, ResourceExt, api::ObjectMeta};
use serde_json::json;

use super::{Operator, Pods, Result, cluster::manifests, hosts};
use crate::{
    api::{
        ids::{self, HostName, Uid},
        names::DRAIN_SENTINEL,
        vm_host::VMHost,
    },
    k8s::{ObjectExt, index::Key, writes},
};

const PERIOD: Duration = Duration::from_secs(2);

fn name(host: &HostName) -> String {
    format!("nestkube-drain-sentinel-{}", ids::fingerprint(host.as_str(), 12))
}

fn sentinel_uid(operator: &Operator, host: &HostName) -> Option<Uid> {
    let found = operator.caches.drain_sentinels.find(&Key::new(&operator.settings.namespace, &name(host)));
    found.map(|uid| uid.as_str().into())
}

/// An annotation on the VMHost records that it had a sentinel. Without that, a sentinel that could never be created
/// would look evicted.
pub fn is_draining(operator: &Operator, host: &VMHost) -> bool {
    let is_cordoned = operator.caches.nodes.find(&Key::of(host)).is_some_and(|node| node.is_cordoned);
    is_cordoned
        && host.annotation(DRAIN_SENTINEL).is_some()
        && sentinel_uid(operator, &host.name_any().into()).is_none()
}

fn pod(host: &HostName, settings: &Pods) -> Pod {
    let requests = [("cpu", "1m"), ("memory", "4Mi")].map(|(name, amount)| (name.into(), Quantity(amount.into())));
    let container = Container {
        name: "sentinel".into(),
        image: Some(settings.pod_image.clone()),
        image_pull_policy: settings.pod_image_pull_policy.clone(),
        command: Some(vec!["sleep".into(), "infinity".into()]),
        resources: Some(ResourceRequirements { requests: Some(requests.into()), ..Default::default() }),
        security_context: Some(manifests::unprivileged()),
        ..Container::default()
    };
    let secrets = settings.pod_image_pull_secret.iter().map(|name| LocalObjectReference { name: name.clone() });
    let spec = PodSpec {
        containers: vec![container],
        node_name: Some(host.to_string()),
        // The sentinel tolerates every taint, because an eviction by a taint would look like a drain.
        tolerations: Some(vec![Toleration { operator: Some("Exists".into()), ..Toleration::default() }]),
        priority_class_name: settings.pod_priority_class.clone(),
        image_pull_secrets: Some(secrets.collect()),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        termination_grace_period_seconds: Some(1),
        ..PodSpec::default()
    };
    let labels = Some([(DRAIN_SENTINEL.into(), String::new())].into());
    Pod {
        metadata: ObjectMeta { name: Some(name(host)), labels, ..ObjectMeta::default() },
        spec: Some(spec),
        status: None,
    }
}

pub async fn maintain(operator: &Operator) {
    let platform = operator.settings.platform();
    let Some(settings) = platform.pod_settings() else { return };
    loop {
        let in_use = hosts::in_use(operator);
        for host in operator.caches.hosts.state() {
            if let Err(error) = converge(operator, settings, &host, in_use.contains(host.name_any().as_str())).await {
                tracing::warn!(host = host.name_any(), %error, "a drain of this host would go unnoticed");
            }
        }
        tokio::time::sleep(PERIOD).await;
    }
}

/// Takes the next step towards a host having a sentinel exactly while it is in use.
///
/// The annotation is added after the Pod and removed before it, so only an eviction leaves an annotation without a Pod.
/// In another order, the operator's own steps on a cordoned host would look like a drain, and VMs would be moved.
async fn converge(operator: &Operator, settings: &Pods, host: &VMHost, is_in_use: bool) -> Result<()> {
    let node = HostName::from(host.name_any());
    let is_annotated = host.annotation(DRAIN_SENTINEL).is_some();
    let is_wanted = is_in_use && operator.caches.nodes.find(&Key::of(host)).is_some();
    let hosts: Api<VMHost> = Api::all(operator.client.clone());
    let pods: Api<Pod> = Api::namespaced(operator.client.clone(), &operator.settings.namespace);
    let annotate = |value: Option<&str>| {
        writes::amend(&hosts, &node, json!({"metadata": {"annotations": {DRAIN_SENTINEL: value}}}))
    };
    match (is_wanted, sentinel_uid(operator, &node), is_annotated) {
        (true, Some(_), true) | (false, None, false) => false,
        (true, None, true) if is_draining(operator, host) => false,
        (true, None, false) => writes::create(&pods, &pod(&node, settings)).await?,
        (true, Some(_), false) => annotate(Some("true")).await?,
        (_, _, true) => annotate(None).await?,
        (false, Some(uid), false) => writes::delete_at_once(&pods, &name(&node), &uid).await?,
    };
    Ok(())
}
