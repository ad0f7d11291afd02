//! Lets new objects into a busy controller one at a time.
//!
//! kube's queue is first in, first out. Given a thousand new clusters, it would take each one step before any takes a
//! second. None would be Ready until nearly all were, and a fault in a running cluster would wait behind them all.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures::{Stream, StreamExt, future::ready, stream};

use super::{
    controller::{Trigger, lock},
    index::Key,
    limiter::Limiter,
};

#[derive(Clone, Copy, PartialEq)]
enum Admission {
    Waiting,
    Admitted,
}

pub struct Intake(Mutex<HashMap<Key, Admission>>);

impl Intake {
    pub fn new(existing: impl Iterator<Item = Key>) -> Arc<Self> {
        Arc::new(Self(Mutex::new(existing.map(|key| (key, Admission::Admitted)).collect())))
    }

    /// Passes on the requests for admitted objects at once. A new object first waits its turn at `limiter`, and only
    /// then does the next new one begin to wait. An idle controller so takes them all, and a busy one takes one for
    /// each pass through its backlog.
    pub fn pace(self: Arc<Self>, requests: impl Stream<Item = Key>, limiter: Arc<Limiter>) -> impl Stream<Item = Key> {
        let ((waiting, new_objects), intake) = (Trigger::new(), self.clone());
        let of_admitted = requests.filter(move |key| {
            let mut admissions = lock(&intake.0);
            let admission = admissions.entry(key.clone()).or_insert_with(|| {
                waiting.enqueue(key.clone());
                Admission::Waiting
            });
            ready(*admission == Admission::Admitted)
        });
        let of_new = new_objects.then(move |key| {
            let (intake, limiter) = (self.clone(), limiter.clone());
            async move {
                // The pause lets the reconcile of the previous new object reach the limiter.
                limiter.run(tokio::task::yield_now).await;
                lock(&intake.0).insert(key.clone(), Admission::Admitted);
                key
            }
        });
        stream::select(of_admitted, of_new)
    }

    /// Drops the record of an object that no longer exists.
    pub fn forget(&self, object: &Key) {
        lock(&self.0).remove(object);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::{FutureExt, channel::oneshot};

    use super::*;

    #[tokio::test]
    async fn a_busy_controller_serves_its_objects_first_and_then_new_ones_in_order_and_once() {
        let [old, first, second] = ["old", "first", "second"].map(|name| Key::new("team", name));
        let limiter = Arc::new(Limiter::new(1, Duration::from_secs(600)));
        let (finish, finished) = oneshot::channel::<()>();
        let mut backlog = Box::pin(limiter.run(|| finished));
        assert!((&mut backlog).now_or_never().is_none());

        let requests = stream::iter([&first, &second, &first, &old].map(Key::clone));
        let mut paced = Box::pin(Intake::new([old.clone()].into_iter()).pace(requests, limiter.clone()));
        assert_eq!(paced.next().await, Some(old));
        assert_eq!(paced.next().now_or_never(), None);
        finish.send(()).unwrap();
        backlog.await.unwrap();
        assert_eq!([paced.next().await, paced.next().await], [Some(first), Some(second)]);
        assert!(tokio::time::timeout(Duration::from_millis(10), paced.next()).await.is_err());
    }
}
