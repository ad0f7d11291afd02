//! The `NodePool` controller reports on a pool, and holds a deleted one until its workers have left.
//! Its VMs are made by the cluster controller, which alone gives out slots.

mod apply;
pub(super) mod observe;
pub(super) mod plan;

use std::sync::Arc;

use super::{Operator, Result};
use crate::{api::pool::NodePool, k8s::controller::Wake};

pub(super) async fn reconcile(operator: Arc<Operator>, pool: Arc<NodePool>) -> Result<Wake> {
    operator.ready().await;
    let plan = plan::plan(&pool, &observe::observe(&operator, &pool));
    apply::apply(&operator, &pool, plan).await.map(|()| None)
}
