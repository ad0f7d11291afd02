//! A cluster's share of its namespace's quotas. It gets all that it asks for, or keeps what it has.

use crate::{
    api::quota::Usage,
    operator::{
        cluster::{
            plan::PlanBuilder,
            state::{ClusterState, usage},
        },
        platform::Platform,
        problem::Problem,
    },
};

pub struct Grant {
    pub usage: Option<Usage>,
    /// Set if the spec asks for more.
    pub problem: Option<Problem>,
}

/// Gives back what the cluster no longer needs, and asks for what it lacks. A running cluster goes on with what it has.
/// A new, forked or sleeping cluster starts whole or not at all, so for those a refusal is an error.
pub fn claim(cluster: &ClusterState, platform: &dyn Platform, plan: &mut PlanBuilder) -> Result<Grant, Problem> {
    let observed = cluster.observed;
    let wanted = usage::while_running(cluster) + platform.exposure(cluster.spec);
    let problem = usage::refusal(observed, wanted);
    let usage = match &problem {
        None => Some(wanted),
        Some(problem) if cluster.has_sleeping_vms() => return Err(problem.clone()),
        Some(_) => observed.grant().map(|held| held.least(wanted)),
    };
    let usage = usage.map(|usage| usage.greatest(observed.service_usage()));
    plan.grant(usage);
    match problem {
        Some(problem) if usage.is_none() || cluster.fork.is_some() => Err(problem),
        problem => Ok(Grant { usage, problem }),
    }
}
