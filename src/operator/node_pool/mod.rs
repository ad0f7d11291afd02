//! The `NodePool` controller writes a pool's status, and keeps a deleted pool until its workers are gone.
//! The cluster controller creates the pool's VMs, because it alone assigns slots.

mod apply;
pub(super) mod observe;
pub(super) mod plan;

use std::sync::Arc;

use super::{Operator, Result};
use crate::{api::pool::NodePool, k8s::controller::Wake};

pub(super) async fn reconcile(operator: Arc<Operator>, pool: Arc<NodePool>) -> Result<Wake> {
    let plan = plan::plan(&pool, &observe::observe(&operator, &pool));
    apply::apply(&operator, &pool, plan).await.map(|()| None)
}
