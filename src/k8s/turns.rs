//! Taking turns, which bounds the memory and the connections of many tasks, and lets no slow one hold up the others.

use std::time::Duration;

use tokio::sync::Semaphore;

pub struct Turns {
    free: Semaphore,
    longest: Duration,
}

impl Turns {
    pub const fn new(count: usize, longest: Duration) -> Self {
        Self { free: Semaphore::const_new(count), longest }
    }

    /// The work is made when its turn has come, and takes no memory before. If it lasts, it goes on without its turn.
    pub async fn take<Work: Future>(&self, make: impl FnOnce() -> Work) -> Work::Output {
        let turn = self.free.acquire().await;
        hold(turn, self.longest, Box::pin(make())).await
    }
}

/// Keeps `turn` until the work ends, or for `longest`.
pub(super) async fn hold<Work: Future>(turn: impl Sized, longest: Duration, work: Work) -> Work::Output {
    let mut work = std::pin::pin!(work);
    let early = tokio::time::timeout(longest, &mut work).await;
    drop(turn);
    if let Ok(output) = early { output } else { work.await }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_hangs_gives_up_its_turn() {
        let turns = Turns::new(1, Duration::from_millis(1));
        let next =
            tokio::select! { biased; () = turns.take(std::future::pending) => 0, it = turns.take(async || 1) => it };
        assert_eq!(next, 1);
    }
}
