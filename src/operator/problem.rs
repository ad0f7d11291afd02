//! Why an object is not ready, and whether it will recover by itself.

use crate::api::conditions::{Reason, Verdict};

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub verdict: Verdict,
    /// Whether the problem will last until someone acts.
    pub stalled: bool,
}

impl Problem {
    pub fn passing(verdict: Verdict) -> Self {
        Self { verdict, stalled: false }
    }

    pub fn lasting(verdict: Verdict) -> Self {
        Self { verdict, stalled: true }
    }

    pub fn wait(reason: Reason, message: impl Into<String>) -> Self {
        Self::passing(Verdict::no(reason, message))
    }

    pub fn stall(reason: Reason, message: impl Into<String>) -> Self {
        Self::lasting(Verdict::no(reason, message))
    }

    /// The problem to report. A stall ranks above a fault, and a fault above ordinary progress.
    pub fn worst<'a>(problems: impl IntoIterator<Item = &'a Self>) -> Option<&'a Self> {
        problems.into_iter().min_by_key(|problem| (!problem.stalled, problem.verdict.reason.is_progress()))
    }
}
