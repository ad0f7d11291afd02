//! Writes a snapshot's status, its Secret and its `HostSnapshot`.

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{
    observe::Observed,
    plan::{Plan, Step},
};
use crate::{
    api::{
        host_snapshot::{HostSnapshot, HostSnapshotSpec},
        names::{self, AGENT_FINALIZER, CLUSTER_UID_LABEL, HOST_LABEL, OPERATOR_FINALIZER, SNAPSHOT_UID_LABEL},
        snapshot::LocalClusterSnapshot,
    },
    k8s::{ObjectExt, index::Key, writes},
    kubeadm::pki::ClusterKeys,
    operator::{Error, Operator, Result, cluster::objects, events},
};

fn host_snapshot(snapshot: &LocalClusterSnapshot, spec: HostSnapshotSpec) -> HostSnapshot {
    let labels = [(HOST_LABEL, spec.host.as_str()), (SNAPSHOT_UID_LABEL, snapshot.uid_str())];
    let mut metadata = objects::owned_by(snapshot, snapshot.name_any(), &labels);
    metadata.finalizers = Some(vec![AGENT_FINALIZER.into()]);
    HostSnapshot { metadata, spec, status: None }
}

async fn store_keys(operator: &Operator, snapshot: &LocalClusterSnapshot, keys: &ClusterKeys) -> Result<()> {
    // The operator may write only Secrets that have this label. Its value is the snapshot's UID, so that the Secret is
    // not deleted with the cluster.
    let labels = [(CLUSTER_UID_LABEL, snapshot.uid_str())];
    let metadata = objects::owned_by(snapshot, names::snapshot_secret(&snapshot.name_any()), &labels);
    let secret = objects::keys_secret(metadata, keys.entries().clone());
    writes::create(&writes::api_of(&operator.client, &secret), &secret).await?;
    operator.queues.snapshots.enqueue(Key::of(snapshot));
    Ok(())
}

pub async fn apply(
    operator: &Operator,
    snapshot: &LocalClusterSnapshot,
    observed: &Observed,
    plan: Plan,
) -> Result<()> {
    let (client, name, uid) = (&operator.client, snapshot.name_any(), snapshot.uid_str());
    if let Some(status) = plan.status.filter(|status| Some(status) != snapshot.status.as_ref()) {
        let before = snapshot.status.as_ref().map_or(&[][..], |status| &status.conditions);
        let updated = LocalClusterSnapshot { status: Some(status.clone()), ..snapshot.clone() };
        // The status must be stored before the step that relies on it. The write triggers the reconcile that takes the
        // step.
        return Ok(events::write_status(client, &updated, before, &status.conditions).await.map(drop)?);
    }
    let namespace = snapshot.namespace().unwrap_or_default();
    let (own, secrets) = (writes::api_of(client, snapshot), Api::<Secret>::namespaced(client.clone(), &namespace));
    let files: Api<HostSnapshot> = Api::namespaced(client.clone(), &namespace);
    match plan.step {
        None => {}
        Some(Step::AddFinalizer) => drop(writes::set_finalizer(&own, snapshot, OPERATOR_FINALIZER, true).await?),
        Some(Step::CopyKeys) => {
            store_keys(operator, snapshot, observed.cluster_keys.as_ref().ok_or(Error::Gone("the CA"))?).await?;
        }
        Some(Step::StoreKeys) => {
            let imported = observed.files.as_ref().and_then(|files| files.status.as_ref()?.imported.as_ref());
            let sealed = imported.and_then(|it| hex::decode(&it.sealed_keys).ok()).ok_or(Error::Gone("the keys"))?;
            let entries = serde_json::from_slice(&operator.key.open_bytes(&sealed)?).unwrap_or_default();
            store_keys(operator, snapshot, &ClusterKeys::from_entries(entries)?).await?;
        }
        Some(Step::Import(host, import)) => {
            let spec = HostSnapshotSpec { host, cluster_uid: None, slots: Vec::new(), import: Some(import) };
            writes::create(&files, &host_snapshot(snapshot, spec)).await?;
        }
        Some(Step::Amend(import)) => {
            let current = observed.files.as_deref().ok_or(Error::Gone("the files"))?;
            writes::patch(&files, current, json!({"spec": {"import": import}})).await?;
        }
        Some(Step::Capture) => {
            let source = snapshot.source().ok_or(Error::Gone("the source"))?;
            let slots = source.nodes.iter().map(|node| node.slot).collect();
            let (host, cluster_uid) = (source.host.clone(), Some(source.cluster_uid.clone()));
            writes::create(
                &files,
                &host_snapshot(snapshot, HostSnapshotSpec { host, cluster_uid, slots, import: None }),
            )
            .await?;
        }
        Some(Step::Expire) => drop(writes::delete(&own, snapshot).await?),
        Some(Step::DeleteFiles) => {
            writes::delete(&files, observed.files.as_deref().ok_or(Error::Gone("the files"))?).await?;
        }
        Some(Step::Release) => {
            // The cache may not have seen a HostSnapshot that was just created, whose files would then be left behind.
            let live = files.get_opt(&name).await?;
            if live.is_none_or(|live| live.label(SNAPSHOT_UID_LABEL) != Some(uid)) {
                writes::delete_labelled(&secrets, &format!("{CLUSTER_UID_LABEL}={uid}")).await?;
                writes::set_finalizer(&own, snapshot, OPERATOR_FINALIZER, false).await?;
            }
        }
    }
    Ok(())
}
