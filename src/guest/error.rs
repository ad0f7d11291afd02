//! The guest program's errors. They end in a task's log or on a user's terminal, so they are only text.

use std::fmt::Display;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T = ()> = std::result::Result<T, Error>;

pub fn fail<T>(message: impl Into<String>) -> Result<T> {
    Err(Error(message.into()))
}

/// Goes through all outcomes, and fails with every failure among them.
pub fn all(outcomes: impl Iterator<Item = Result>) -> Result {
    let failures = Vec::from_iter(outcomes.filter_map(Result::err).map(|error| error.0));
    if failures.is_empty() { Ok(()) } else { fail(failures.join("\n")) }
}

pub trait Context<T> {
    /// Turns a failure into "cannot ACTION: CAUSE".
    fn doing(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn doing(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error(format!("cannot {action}: {cause}")))
    }
}
