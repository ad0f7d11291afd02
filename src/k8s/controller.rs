//! Running a reconcile function over a cached kind.
//!
//! kube's own controller either starts a task for every object that waits, or, with a limit, serves them in no fair order.

use std::{fmt::Display, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, Stream, StreamExt};
use tokio::{sync::Semaphore, task::JoinSet, time::Instant};

use super::{index::Key, limiter, queue::Queue};
use crate::telemetry::Metrics;

/// When to look at an object again if nothing changes. `None` is never.
pub type Wake = Option<Duration>;

/// Asks for a reconcile from outside the watches.
#[derive(Clone)]
pub struct Trigger(futures::channel::mpsc::UnboundedSender<Key>);

impl Trigger {
    pub fn new() -> (Self, impl Stream<Item = Key> + Send + Unpin) {
        let (sender, woken) = futures::channel::mpsc::unbounded();
        (Self(sender), woken)
    }

    pub fn enqueue(&self, object: Key) {
        let _ = self.0.unbounded_send(object);
    }
}

const RETRY_PERIOD: Duration = Duration::from_secs(2);
const TURNS: usize = 8;
const LONGEST_TURN: Duration = Duration::from_secs(1);

/// Reconciles each object that `triggers` names, for ever. `reconcile` gives `None` if there is no such object.
pub async fn run<E: Display + 'static, Work: Future<Output = Result<Wake, E>> + Send + 'static>(
    controller: &'static str,
    mut triggers: impl Stream<Item = Key> + Unpin,
    metrics: &Metrics,
    reconcile: impl Fn(&Key) -> Option<Work>,
) {
    let (mut queue, mut running) = (Queue::default(), JoinSet::new());
    let turns = Arc::new(Semaphore::new(TURNS));
    loop {
        let alarm = queue.next_alarm();
        let ringing = async {
            let (at, key) = alarm?;
            tokio::time::sleep_until(at).await;
            Some(key)
        };
        tokio::select! {
            Some(key) = triggers.next() => queue.push(key),
            Some(key) = ringing => queue.push(key),
            Some(Ok((key, wake))) = running.join_next() => queue.end(key, wake),
            Ok(turn) = turns.clone().acquire_owned(), if queue.has_waiting() => {
                let Some(key) = queue.begin() else { continue };
                match reconcile(&key) {
                    Some(work) => {
                        let work = measured(controller, key, metrics.clone(), Box::pin(work));
                        running.spawn(limiter::with_permit(turn, LONGEST_TURN, work));
                    }
                    None => queue.end(key, None),
                }
            }
            else => return,
        }
    }
}

async fn measured<E: Display>(
    controller: &'static str,
    key: Key,
    metrics: Metrics,
    work: impl Future<Output = Result<Wake, E>>,
) -> (Key, Option<Instant>) {
    let began = Instant::now();
    let outcome = match AssertUnwindSafe(work).catch_unwind().await {
        Ok(outcome) => outcome.map_err(|error| error.to_string()),
        Err(_) => Err("it panicked".into()),
    };
    metrics.reconciled(controller, outcome.is_ok(), began.elapsed());
    let wake = outcome.unwrap_or_else(|error| {
        let (namespace, name) = key.parts();
        tracing::warn!(controller, namespace, name, error, "reconcile failed");
        Some(RETRY_PERIOD)
    });
    (key, wake.map(|wake| Instant::now() + wake))
}

/// A task that ends when its handle is dropped.
#[derive(Debug)]
pub struct Background(tokio::task::JoinHandle<()>);

impl Background {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Locks a mutex whose data stays valid even if a holder has panicked.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
