//! Writes a snapshot's status, its Secret and its `HostSnapshot`.

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};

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
    operator::{Error, Operator, Result, cluster::objects, events},
};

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
        // The status must be stored before the step that relies on it. The write triggers the reconcile that takes the step.
        return Ok(events::write_status(client, &updated, before, &status.conditions).await.map(drop)?);
    }
    let namespace = snapshot.namespace().unwrap_or_default();
    let (own, secrets) = (writes::api_of(client, snapshot), Api::<Secret>::namespaced(client.clone(), &namespace));
    let files: Api<HostSnapshot> = Api::namespaced(client.clone(), &namespace);
    match plan.step {
        None => {}
        Some(Step::AddFinalizer) => drop(writes::set_finalizer(&own, snapshot, OPERATOR_FINALIZER, true).await?),
        Some(Step::CopyKeys) => {
            let (cluster, keys) =
                observed.cluster.as_ref().zip(observed.cluster_keys.as_ref()).ok_or(Error::Gone("the CA"))?;
            // The operator may write only Secrets that have this label. Its value is the snapshot's UID, so that the
            // Secret is not deleted with the cluster.
            let metadata = objects::owned_by(snapshot, names::snapshot_secret(&name), &[(CLUSTER_UID_LABEL, uid)]);
            writes::create(&secrets, &Secret { metadata, ..objects::ca_secret(cluster, keys.entries().clone()) })
                .await?;
            operator.queues.snapshots.enqueue(Key::of(snapshot));
        }
        Some(Step::Capture) => {
            let source = snapshot.source().ok_or(Error::Gone("the source"))?;
            let slots = source.nodes.iter().map(|node| node.slot).collect();
            let spec = HostSnapshotSpec { host: source.host.clone(), cluster_uid: source.cluster_uid.clone(), slots };
            let mut metadata =
                objects::owned_by(snapshot, name, &[(HOST_LABEL, &source.host), (SNAPSHOT_UID_LABEL, uid)]);
            metadata.finalizers = Some(vec![AGENT_FINALIZER.into()]);
            writes::create(&files, &HostSnapshot { metadata, spec, status: None }).await?;
        }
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
