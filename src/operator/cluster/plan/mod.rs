//! What to do about a cluster, and what to report of it. [`plan`] is a pure function of what was observed.
//!
//! It derives a [`ClusterState`], which never changes, and runs a few steps on it. Each step is a folder here. A step
//! adds actions to the [`PlanBuilder`], and may return a report for later steps. It may import the steps before it, and
//! no later one. The last step, `status`, turns the reports into conditions.

mod action;
mod builder;
mod tasks;
#[cfg(test)]
mod tests;

// The steps. `run` has their order.
mod addons;
mod control_plane;
mod faults;
mod guests;
mod infrastructure;
mod nodes;
mod pools;
mod power;
mod removal;
mod repair;
mod status;

use crate::{
    api::{
        cluster::Phase,
        conditions::{Reason, Verdict},
    },
    operator::{
        cluster::{
            observe::Observed,
            state::{ClusterState, Goal},
        },
        platform::Platform,
        problem::Problem,
    },
};

pub use action::{Action, PlannedAction};
pub use builder::{Plan, PlanBuilder, WantedSession};

pub fn plan(observed: &Observed) -> Plan {
    let (cluster, platform) = (&ClusterState::derive(observed), &*observed.settings.platform());
    let mut plan = PlanBuilder::new(cluster);
    removal::update_kept_disks(cluster, &mut plan);

    // Any goal but `Run` has one thing to report of the whole cluster.
    let (obstacle, phase) = match &cluster.goal {
        Goal::Nothing => return plan.finish(None),
        Goal::AddFinalizer => {
            plan.add(Action::AddFinalizer);
            return plan.finish(None);
        }
        Goal::TearDown => match removal::tear_down(cluster, &mut plan) {
            Some(waiting) => (waiting, Some(Phase::Deleting)),
            None => return plan.finish(None),
        },
        Goal::Expire => (removal::expire(&mut plan), Some(Phase::Deleting)),
        Goal::Pause => {
            infrastructure::keep_isolated(cluster, platform, &mut plan);
            (Problem::passing(Verdict::unknown(Reason::Paused, "spec.paused is true")), Some(Phase::Paused))
        }
        Goal::WaitForSnapshot(prerequisite) => {
            infrastructure::keep_isolated(cluster, platform, &mut plan);
            (nodes::prepare_fork(prerequisite, &mut plan), None)
        }
        Goal::RollBack => {
            infrastructure::keep_isolated(cluster, platform, &mut plan);
            (removal::roll_back(cluster, &mut plan), Some(Phase::Resuming))
        }
        Goal::Stop | Goal::Hibernate => {
            if !cluster.has_expired() {
                pools::plan(cluster, &mut plan);
            }
            removal::remove_workers_of_deleted_pools(cluster, &mut plan);
            infrastructure::keep_isolated(cluster, platform, &mut plan);
            let power = power::put_to_rest(cluster, &mut plan);
            (power.problem, Some(power.phase))
        }
        Goal::Run => match run(cluster, platform, &mut plan) {
            Ok(reports) => {
                return match status::summarize(cluster, platform, &reports, &plan) {
                    Some(summary) => plan.finish(Some(summary)),
                    None => plan.finish_with_harmless_actions(),
                };
            }
            Err(problem) => {
                infrastructure::keep_isolated(cluster, platform, &mut plan);
                (problem, None)
            }
        },
    };
    let summary = status::summarize_obstacle(cluster, obstacle, phase, &plan);
    plan.finish(Some(summary))
}

/// The steps for a cluster that is to run. The first three work without infrastructure, so that a fault always heals
/// and a pool can always be deleted. An error is what the infrastructure lacks.
fn run<'a>(
    cluster: &'a ClusterState,
    platform: &dyn Platform,
    plan: &mut PlanBuilder,
) -> Result<status::Reports<'a>, Problem> {
    let pools = pools::plan(cluster, plan);
    faults::plan(cluster, plan);
    removal::remove_surplus_workers(cluster, plan);
    let infrastructure = infrastructure::plan(cluster, platform, plan);
    power::yield_memory(cluster, plan);
    let infrastructure = infrastructure?;
    power::wake_up(cluster, plan);
    let nodes = nodes::plan(cluster, platform, &infrastructure, plan);
    let repair = repair::plan(cluster, platform, &infrastructure, plan);
    let control_plane = control_plane::plan(cluster, &infrastructure, &repair, plan);
    let guests = guests::plan(cluster, &infrastructure, &control_plane, plan);
    let addons = addons::plan(cluster, &infrastructure, &control_plane, &guests, plan);
    Ok(status::Reports { pools, infrastructure, nodes, repair, control_plane, guests, addons })
}
