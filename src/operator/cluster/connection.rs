//! Opening, updating and closing the operator's session with a nested cluster.

use std::time::{Duration, Instant};

use super::plan::WantedSession;
use crate::{
    api::{cluster::LocalCluster, ids::ApiUrl},
    k8s::{connect, index::Key},
    kubeadm::{kubeconfig, pki::ClusterKeys},
    nested::Session,
    operator::{Operator, Result},
};

/// A session is reopened at this age, long before its client certificate expires.
const MAX_SESSION_AGE: Duration = Duration::from_hours(30 * 24);

pub struct Connection {
    endpoint: ApiUrl,
    pub opened: Instant,
    pub session: Session,
}

/// Brings the cluster's session in line with `wanted`. Without one, or without the cluster's keys, it is closed.
pub async fn ensure(
    operator: &Operator,
    cluster: &LocalCluster,
    wanted: Option<WantedSession>,
    keys: Option<&ClusterKeys>,
) -> Result<()> {
    let (Some(WantedSession { endpoint, config }), Some(keys)) = (wanted, keys) else {
        operator.memory.with(cluster, |memory| memory.connection = None);
        return Ok(());
    };
    let is_reusable = |open: &Connection| open.endpoint == endpoint && open.opened.elapsed() < MAX_SESSION_AGE;
    if operator.memory.with(cluster, |memory| memory.connection.as_ref().is_some_and(is_reusable)) {
        operator.memory.with(cluster, |memory| {
            if let Some(open) = &memory.connection {
                open.session.configure(config);
            }
        });
        return Ok(());
    }
    // The operator issues itself a client certificate, which is never stored.
    let authority = keys.authority();
    let identity = authority.issue_client("nestkube:operator", Some("system:masters"))?;
    let dialer =
        connect::direct(kubeconfig::document("nested", &endpoint, &authority.0.certificate, &identity)).await?;
    let (queue, key) = (operator.queues.clusters.clone(), Key::of(cluster));
    let session = Session::open(dialer, config, operator.watches.clone(), move || queue.enqueue(key.clone()));
    let connection = Connection { endpoint, opened: Instant::now(), session };
    operator.memory.with(cluster, |memory| memory.connection = Some(connection));
    Ok(())
}
