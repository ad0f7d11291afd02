//! Telling a drain of a host from a plain cordon.
//!
//! The chart's PodDisruptionBudget refuses the eviction of every VM, and a refusal leaves no trace in the API. So each
//! host with a cluster on it has one idle Pod that no budget protects. A drain is a cordon under which that Pod goes.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::api::core::v1::{
    Capabilities, Container, LocalObjectReference, Pod, PodSpec, ResourceRequirements, SeccompProfile, SecurityContext,
    Toleration,
};
use kube::{Api, ResourceExt, api::ObjectMeta};
use serde_json::json;

use super::{Operator, Pods, Result};
use crate::{
    api::{ids, names::DRAIN_SENTINEL, vm_host::VMHost},
    k8s::{cache, index::Key, writes},
};

const PERIOD: Duration = Duration::from_secs(2);

fn name(host: &str) -> String {
    format!("nestkube-drain-sentinel-{}", ids::fingerprint(host, 12))
}

fn sentinel_uid(operator: &Operator, host: &str) -> Option<String> {
    let found = operator.caches.drain_sentinels.find(&Key::new(&operator.settings.namespace, &name(host)));
    found.map(|uid| (*uid).clone())
}

/// The VMHost records that there was a sentinel, so one that could never be created does not pass for evicted.
pub fn is_draining(operator: &Operator, host: &VMHost) -> bool {
    let is_cordoned = operator.caches.nodes.find(&Key::of(host)).is_some_and(|node| node.is_cordoned);
    is_cordoned
        && cache::annotation(host, DRAIN_SENTINEL).is_some()
        && sentinel_uid(operator, &host.name_any()).is_none()
}

fn pod(host: &str, settings: &Pods) -> Pod {
    let security = SecurityContext {
        run_as_non_root: Some(true),
        read_only_root_filesystem: Some(true),
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
        ..SecurityContext::default()
    };
    let requests = [("cpu", "1m"), ("memory", "4Mi")]
        .map(|(name, amount)| (name.into(), k8s_openapi::apimachinery::pkg::api::resource::Quantity(amount.into())));
    let container = Container {
        name: "sentinel".into(),
        image: Some(settings.pod_image.clone()),
        image_pull_policy: settings.pod_image_pull_policy.clone(),
        command: Some(vec!["sleep".into(), "infinity".into()]),
        resources: Some(ResourceRequirements { requests: Some(requests.into()), ..Default::default() }),
        security_context: Some(security),
        ..Container::default()
    };
    let secrets = settings.pod_image_pull_secret.iter().map(|name| LocalObjectReference { name: name.clone() });
    let spec = PodSpec {
        containers: vec![container],
        node_name: Some(host.into()),
        // No taint may remove it, since that would pass for a drain.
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
    let Some(settings) = &operator.settings.pods else { return };
    operator.ready().await;
    loop {
        let in_use = BTreeSet::from_iter(operator.caches.sites.all().iter().map(|(_, site)| site.spec.host.clone()));
        for host in operator.caches.hosts.state() {
            if let Err(error) = converge(operator, settings, &host, in_use.contains(&host.name_any())).await {
                tracing::warn!(host = host.name_any(), %error, "a drain of this host would go unnoticed");
            }
        }
        tokio::time::sleep(PERIOD).await;
    }
}

/// The record comes after the Pod and goes before it, so that only an eviction leaves a record without a Pod.
async fn converge(operator: &Operator, settings: &Pods, host: &VMHost, is_in_use: bool) -> Result<()> {
    let (node, is_recorded) = (host.name_any(), cache::annotation(host, DRAIN_SENTINEL).is_some());
    let is_wanted = is_in_use && operator.caches.nodes.find(&Key::of(host)).is_some();
    let hosts: Api<VMHost> = Api::all(operator.client.clone());
    let pods: Api<Pod> = Api::namespaced(operator.client.clone(), &operator.settings.namespace);
    let record = |value: Option<&str>| {
        writes::amend(&hosts, &node, json!({"metadata": {"annotations": {DRAIN_SENTINEL: value}}}))
    };
    match (is_wanted, sentinel_uid(operator, &node), is_recorded) {
        (true, Some(_), true) | (false, None, false) => false,
        (true, None, true) if is_draining(operator, host) => false,
        (true, None, false) => writes::create(&pods, &pod(&node, settings)).await?,
        (true, Some(_), false) => record(Some("true")).await?,
        (_, _, true) => record(None).await?,
        (false, Some(uid), false) => writes::delete_at_once(&pods, &name(&node), &uid).await?,
    };
    Ok(())
}
