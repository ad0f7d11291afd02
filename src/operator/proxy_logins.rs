//! Moves the logins that the first release accepted in a proxy's URL into Secrets, where `view` cannot read them.
//!
//! The Secrets have no owner. A fork copies its parent's `proxy`, and needs them after the parent has gone.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{ByteString, NamespaceResourceScope, api::core::v1::Secret};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{
    Operator, Result,
    cluster::sources::{PASSWORD_KEY, USER_KEY},
    events::Event,
};
use crate::{
    api::{ids, names::CLUSTER_UID_LABEL, snapshot::LocalClusterSnapshot, workloads::Proxy},
    k8s::{ObjectExt, cache::Kind, writes},
};

const PERIOD: Duration = Duration::from_secs(5);
/// The annotation with kubectl's copy of the manifest, which contains the login too.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A proxy without logins in its URLs, and what was taken out of them.
struct Split {
    proxy: Proxy,
    secrets: Vec<Secret>,
    /// Each URL with its login, and without it.
    urls: Vec<(String, String)>,
}

fn secret(owner: &impl Resource, scheme: &str, login: &str) -> Secret {
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let entry = |(key, text): (&str, &str)| (key.to_owned(), ByteString(percent_decode_str(text).collect()));
    let metadata = ObjectMeta {
        name: Some(format!("{}-{}-{scheme}-proxy", owner.name_any(), ids::fingerprint(owner.uid_str(), 6))),
        namespace: owner.namespace(),
        // The operator may write only Secrets that have this label. Its value is no cluster's UID, so that the Secret is
        // not deleted with a cluster.
        labels: Some(BTreeMap::from([(CLUSTER_UID_LABEL.into(), "none".into())])),
        ..ObjectMeta::default()
    };
    let data = Some([(USER_KEY, user), (PASSWORD_KEY, password)].map(entry).into());
    Secret { metadata, data, type_: Some("kubernetes.io/basic-auth".into()), ..Secret::default() }
}

/// `None` if `proxy` has no login in a URL.
fn split(owner: &impl Resource, proxy: Option<&Proxy>) -> Option<Split> {
    let (mut proxy, mut secrets, mut urls) = (proxy?.clone(), Vec::new(), Vec::new());
    for (scheme, url, secret_name) in [
        ("http", &mut proxy.http_proxy, &mut proxy.http_proxy_secret),
        ("https", &mut proxy.https_proxy, &mut proxy.https_proxy_secret),
    ] {
        let Some(before) = url.clone() else { continue };
        // The login is cut out as text. A URL parser would also normalize the rest, and nodes would be reconfigured for that.
        let Some((protocol, rest)) = before.split_once("://") else { continue };
        let Some((login, host)) = rest.split_once('@') else { continue };
        let (after, made) = (format!("{protocol}://{host}"), secret(owner, scheme, login));
        (*url, *secret_name) = (Some(after.clone()), Some(made.name_any()));
        secrets.push(made);
        urls.push((before, after));
    }
    (!secrets.is_empty()).then_some(Split { proxy, secrets, urls })
}

async fn create_secrets(operator: &Operator, split: &Split) -> Result<()> {
    for secret in &split.secrets {
        writes::create(&writes::api_of(&operator.client, secret), secret).await?;
    }
    Ok(())
}

/// `place` builds a patch that sets the proxy at the path where this kind of object has it.
async fn move_out_of_spec<K>(
    operator: &Operator,
    object: &K,
    proxy: Option<&Proxy>,
    place: fn(&Proxy) -> Value,
) -> Result<()>
where
    K: Kind + Resource<Scope = NamespaceResourceScope>,
{
    let Some(split) = split(object, proxy) else { return Ok(()) };
    create_secrets(operator, &split).await?;
    let mut patch = place(&split.proxy);
    if let Some(applied) = object.annotation(LAST_APPLIED) {
        let cleaned = split.urls.iter().fold(applied.to_owned(), |text, (before, after)| text.replace(before, after));
        patch["metadata"]["annotations"][LAST_APPLIED] = json!(cleaned);
    }
    if writes::patch(&writes::api_of(&operator.client, object), object, patch).await? {
        let note = format!("the proxy's login is in a Secret; change your manifest to proxy: {}", json!(split.proxy));
        Event::warning("ProxyLoginMoved", note).publish(&operator.client, object).await;
    }
    Ok(())
}

async fn move_out_of_snapshot(operator: &Operator, snapshot: &LocalClusterSnapshot) -> Result<()> {
    let Some(split) = split(snapshot, snapshot.source().and_then(|source| source.workloads.proxy.as_ref())) else {
        return Ok(());
    };
    create_secrets(operator, &split).await?;
    let mut updated = snapshot.clone();
    if let Some(source) = updated.status.as_mut().and_then(|status| status.source.as_mut()) {
        source.workloads.proxy = Some(split.proxy);
    }
    Ok(writes::replace_status(&writes::api_of(&operator.client, snapshot), &updated).await.map(drop)?)
}

pub async fn sweep(operator: &Operator) {
    let report = |outcome: Result<()>| {
        if let Err(error) = outcome {
            tracing::warn!(%error, "cannot move a proxy's login into a Secret");
        }
    };
    loop {
        for cluster in operator.caches.clusters.state() {
            let place = |proxy: &Proxy| json!({"spec": {"proxy": proxy}});
            report(move_out_of_spec(operator, &*cluster, cluster.spec.workloads.proxy.as_ref(), place).await);
        }
        for pool in operator.caches.cluster_pools.state() {
            let place = |proxy: &Proxy| json!({"spec": {"template": {"spec": {"proxy": proxy}}}});
            report(move_out_of_spec(operator, &*pool, pool.spec.template.spec.workloads.proxy.as_ref(), place).await);
        }
        for snapshot in operator.caches.snapshots.state() {
            report(move_out_of_snapshot(operator, &snapshot).await);
        }
        tokio::time::sleep(PERIOD).await;
    }
}
