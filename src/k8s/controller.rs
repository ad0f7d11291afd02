//! Runs a reconcile function on kube's [`Controller`], with a tracing span, metrics and exponential back-off.

use std::{
    collections::HashMap,
    fmt::Display,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::{FutureExt, Stream, StreamExt, channel::mpsc, stream};
use kube::runtime::{
    Controller,
    controller::{self, Action},
    reflector::Store,
};
use tracing::Instrument;

use super::{cache::Kind, index::Key, intake::Intake, limiter::Limiter};
use crate::telemetry::Metrics;

/// How many reconciles of one controller do work at once.
const ACTIVE_RECONCILES: usize = 8;
/// A reconcile that takes longer is waiting for something, such as a nested API server that does not answer. It then
/// stops counting as active, so that a few unreachable clusters cannot block all the others.
const SLOW_RECONCILE: Duration = Duration::from_secs(1);
/// How many reconciles may be in flight, including the slow ones. kube polls each of these whenever anything happens,
/// so the number must not grow with the number of objects.
const RECONCILES_IN_FLIGHT: u16 = 128;

const FIRST_RETRY: Duration = Duration::from_millis(500);
/// A failed reconcile schedules nothing but its retry, so this is also how late an expiry or a timeout can be noticed.
const LONGEST_RETRY: Duration = Duration::from_secs(16);

/// When to reconcile an object again if nothing changes. `None` means never.
pub type Wake = Option<Duration>;

/// The sending end of a controller's work queue.
#[derive(Clone)]
pub struct Trigger(mpsc::UnboundedSender<Key>);

/// The receiving end of a [`Trigger`], to be passed to [`run`].
pub type Requests = mpsc::UnboundedReceiver<Key>;

impl Trigger {
    pub fn new() -> (Self, Requests) {
        let (sender, requests) = mpsc::unbounded();
        (Self(sender), requests)
    }

    /// Requests a reconcile of `object`. Does nothing once the controller has stopped.
    pub fn enqueue(&self, object: Key) {
        let _ = self.0.unbounded_send(object);
    }
}

/// Reconciles every object that is in `store` now, and then each one that `requests` names. Dropping the future
/// cancels the reconciles that are in flight.
pub async fn run<K, Context, Error, Work>(
    name: &'static str,
    store: Store<K>,
    requests: impl Stream<Item = Key> + Send + 'static,
    metrics: Metrics,
    context: Arc<Context>,
    reconcile: fn(Arc<Context>, Arc<K>) -> Work,
) where
    K: Kind,
    Context: Send + Sync + 'static,
    Error: Display + 'static,
    Work: Future<Output = Result<Wake, Error>> + Send + 'static,
{
    let reconciler = Arc::new(Reconciler {
        name,
        store: store.clone(),
        metrics,
        context,
        reconcile,
        limiter: Arc::new(Limiter::new(ACTIVE_RECONCILES, SLOW_RECONCILE)),
        retries: Retries::default(),
    });
    let existing = store.state();
    let intake = Intake::new(existing.iter().map(|object| Key::of(&**object)));
    let requests = intake.clone().pace(requests, reconciler.limiter.clone());
    let mut outcomes = Controller::for_shared_stream(stream::iter(existing), store)
        .reconcile_on(requests.map(|key| key.object_ref()))
        .with_config(controller::Config::default().concurrency(RECONCILES_IN_FLIGHT))
        .run(
            |object, reconciler| reconciler.reconcile(Key::of(&*object)),
            |object, _, reconciler| Action::requeue(reconciler.retries.next_delay(Key::of(&*object))),
            reconciler.clone(),
        )
        .boxed();
    while let Some(outcome) = outcomes.next().await {
        match outcome {
            Ok((object, _)) => reconciler.retries.reset(&Key::of_ref(&object)),
            Err(controller::Error::ObjectNotFound(object)) => {
                let gone = Key::of_ref(&*object);
                reconciler.retries.reset(&gone);
                intake.forget(&gone);
            }
            // A failed reconcile has been logged inside its span.
            Err(controller::Error::ReconcilerFailed(..)) => {}
            Err(error) => tracing::warn!(controller = name, %error, "the controller's queue failed"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Failure(String);

struct Reconciler<K: Kind, Context, Work> {
    name: &'static str,
    store: Store<K>,
    metrics: Metrics,
    context: Arc<Context>,
    reconcile: fn(Arc<Context>, Arc<K>) -> Work,
    limiter: Arc<Limiter>,
    retries: Retries,
}

impl<K: Kind, Context, Error: Display, Work: Future<Output = Result<Wake, Error>>> Reconciler<K, Context, Work> {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Action, Failure> {
        // The span has the highest level so that it also names the object when only warnings are logged.
        let span = tracing::error_span!("reconcile", controller = self.name, object = key.to_string());
        let wake = self.limiter.run(|| self.reconcile_now(&key)).instrument(span).await?;
        Ok(wake.map_or_else(Action::await_change, Action::requeue))
    }

    async fn reconcile_now(&self, key: &Key) -> Result<Wake, Failure> {
        // The object is read only now, because it may have changed while this reconcile waited for the limiter.
        let Some(object) = key.find_in(&self.store) else { return Ok(None) };
        let began = Instant::now();
        // kube would pass a panic on, and stop the controller for all objects.
        let outcome = match AssertUnwindSafe((self.reconcile)(self.context.clone(), object)).catch_unwind().await {
            Ok(outcome) => outcome.map_err(|error| Failure(error.to_string())),
            Err(_) => Err(Failure("it panicked".into())),
        };
        self.metrics.reconciled(self.name, outcome.is_ok(), began.elapsed());
        if let Err(Failure(error)) = &outcome {
            let (namespace, name) = key.parts();
            tracing::warn!(controller = self.name, namespace, name, error, "reconcile failed");
        }
        outcome
    }
}

/// The back-off of each object whose last reconcile failed.
#[derive(Default)]
struct Retries(Mutex<HashMap<Key, ExponentialBackoff>>);

impl Retries {
    fn next_delay(&self, object: Key) -> Duration {
        let policy = ExponentialBuilder::new().with_min_delay(FIRST_RETRY).with_max_delay(LONGEST_RETRY);
        let mut retries = lock(&self.0);
        let delays = retries.entry(object).or_insert_with(|| policy.without_max_times().build());
        delays.next().unwrap_or(LONGEST_RETRY)
    }

    fn reset(&self, object: &Key) {
        lock(&self.0).remove(object);
    }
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

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::{
        ResourceExt,
        api::ObjectMeta,
        runtime::{reflector, watcher::Event},
    };

    use super::*;

    #[test]
    fn each_objects_retries_slow_down_to_a_limit_and_start_over_after_a_success() {
        let (retries, failing, other) = (Retries::default(), Key::new("team", "failing"), Key::new("team", "other"));
        let delays = [(); 8].map(|()| retries.next_delay(failing.clone()).as_millis());
        assert_eq!(delays, [500, 1000, 2000, 4000, 8000, 16_000, 16_000, 16_000]);
        assert_eq!(retries.next_delay(other), FIRST_RETRY);
        retries.reset(&failing);
        assert_eq!(retries.next_delay(failing), FIRST_RETRY);
    }

    /// Reports each attempt, and then behaves as the object's name says.
    async fn misbehave(attempts: Arc<Trigger>, object: Arc<ConfigMap>) -> Result<Wake, &'static str> {
        attempts.enqueue(Key::of(&*object));
        match object.name_any().as_str() {
            "fails" => Err("no"),
            "panics" => panic!("on purpose"),
            "works" => Ok(None),
            _ => std::future::pending().await,
        }
    }

    #[tokio::test]
    async fn reconciles_that_hang_block_no_others_and_those_that_fail_or_panic_are_retried() {
        let (store, mut writer) = reflector::store();
        let hanging = (0..2 * ACTIVE_RECONCILES).map(|index| format!("hangs-{index}"));
        writer.apply_watcher_event(&Event::Init);
        for name in hanging.chain(["fails", "panics", "works"].map(String::from)) {
            let metadata = ObjectMeta { name: Some(name), namespace: Some("team".into()), ..ObjectMeta::default() };
            writer.apply_watcher_event(&Event::InitApply(ConfigMap { metadata, ..ConfigMap::default() }));
        }
        writer.apply_watcher_event(&Event::InitDone);
        let ((trigger, requests), (reporter, mut attempts)) = (Trigger::new(), Trigger::new());
        let _controller =
            Background::spawn(run("test", store, requests, Metrics::new().unwrap(), Arc::new(reporter), misbehave));

        let mut counts: HashMap<String, usize> = HashMap::new();
        while ["fails", "panics", "works"].iter().any(|name| counts.get(*name).is_none_or(|count| *count < 2)) {
            let object = tokio::time::timeout(Duration::from_secs(60), attempts.next()).await.unwrap().unwrap();
            let count = counts.entry(object.name().into()).or_default();
            *count += 1;
            if object.name() == "works" && *count == 1 {
                trigger.enqueue(object);
            }
        }
        assert_eq!(counts["works"], 2, "only a request brings another reconcile after a success");
        assert!(counts.iter().all(|(name, count)| !name.starts_with("hangs") || *count == 1), "{counts:?}");
    }
}
