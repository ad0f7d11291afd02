//! Writes a NodePool's finalizer and status.

use super::plan::Plan;
use crate::{
    api::{names::OPERATOR_FINALIZER, pool::NodePool},
    k8s::writes,
    operator::{Operator, Result, events},
};

pub async fn apply(operator: &Operator, pool: &NodePool, plan: Plan) -> Result<()> {
    let api = writes::api_of(&operator.client, pool);
    match plan {
        Plan::SetFinalizer(wanted) => drop(writes::set_finalizer(&api, pool, OPERATOR_FINALIZER, wanted).await?),
        Plan::Report(status) if pool.status.as_ref() != Some(&status) => {
            let before = pool.status.as_ref().map_or(&[][..], |status| &status.conditions);
            let updated = NodePool { status: Some(status.clone()), ..pool.clone() };
            events::write_status(&operator.client, &updated, before, &status.conditions).await?;
        }
        Plan::Report(_) | Plan::Wait => {}
    }
    Ok(())
}
