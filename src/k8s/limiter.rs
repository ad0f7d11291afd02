//! A limit on concurrent work that slow work cannot exhaust.
//!
//! The limit bounds the memory and the connections that many tasks take. Work that outlasts `slow_after` is usually
//! waiting for a server that does not answer, so it gives up its permit and continues without one.

use std::time::Duration;

use tokio::sync::Semaphore;

pub struct Limiter {
    permits: Semaphore,
    slow_after: Duration,
}

impl Limiter {
    pub const fn new(permits: usize, slow_after: Duration) -> Self {
        Self { permits: Semaphore::const_new(permits), slow_after }
    }

    /// Waits for a permit, in order of arrival, and runs the future that `make` returns. That future is created only
    /// then, so waiting takes almost no memory.
    pub async fn run<Work: Future>(&self, make: impl FnOnce() -> Work) -> Work::Output {
        let permit = self.permits.acquire().await;
        let mut work = Box::pin(make());
        if let Ok(output) = tokio::time::timeout(self.slow_after, &mut work).await {
            return output;
        }
        drop(permit);
        work.await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_hangs_gives_up_its_permit() {
        let limiter = Limiter::new(1, Duration::from_millis(1));
        let next =
            tokio::select! { biased; () = limiter.run(std::future::pending) => 0, it = limiter.run(async || 1) => it };
        assert_eq!(next, 1);
    }
}
