//! A session keeps the view of one nested cluster current in the background, so that no reconcile waits for that cluster.
//!
//! Watching a cluster takes several times the memory of everything else that the operator knows of it. So only some
//! sessions watch. The others poll: periodically, and at once after a change or a failed DNS lookup.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use kube::Client;
use tokio::sync::{Notify, Semaphore, watch};

use super::{
    ApiState, Applying, Error, REQUEST_LIMITER, Result, SHORT_RESPONSE, View, addons::Addon, dns, drain, leases,
    listing, lost_volumes, manifests, services, with_timeout,
};
use crate::k8s::{connect::Dialer, controller::Background, limiter::Limiter};

const PING_TIMEOUT: Duration = Duration::from_secs(15);
const PING_PERIOD: Duration = Duration::from_secs(10);
/// The probes of all nodes answer at about the same time, and need only one reconcile.
const DEBOUNCE: Duration = Duration::from_millis(50);
const RETRY_PERIOD: Duration = Duration::from_secs(1);
/// Longer, since each try reads up to the limit again.
const RETRY_PERIOD_IF_TOO_LARGE: Duration = Duration::from_secs(30);
/// How long a poll or a reading of the Leases may keep the other waiting for their common connection.
const TURN: Duration = Duration::from_millis(250);
/// One slow answer from a busy API server is not an outage.
const FAILURES_TO_GIVE_UP: u32 = 3;

/// Most polls skip the add-ons. A missing one that matters fails a DNS lookup, which triggers a full poll at once.
const POLLS_PER_FULL_POLL: u32 = 8;

/// What the operator wants a session to do besides watching.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionConfig {
    pub dns: dns::Settings,
    /// The names of the nodes to drain.
    pub draining: BTreeSet<String>,
    /// Whether to list the volumes that have lost their data.
    pub lost_volumes: bool,
    /// Whether the cluster is not Ready, and its next change is awaited.
    pub changing: bool,
}

/// The permits to watch a cluster, which all sessions share.
pub struct Watches {
    any: Semaphore,
    /// Permits that only a changing cluster may take.
    reserved: Semaphore,
}

impl Watches {
    pub fn new(each: u16) -> Self {
        Self { any: Semaphore::new(each.into()), reserved: Semaphore::new(each.into()) }
    }
}

pub struct Session {
    pub dialer: Dialer,
    config: watch::Sender<SessionConfig>,
    view: watch::Sender<View>,
    invalidated: Arc<Notify>,
    applying: Option<Background>,
    _running: Background,
}

struct Worker {
    dialer: Dialer,
    config: watch::Receiver<SessionConfig>,
    view: watch::Sender<View>,
    invalidated: Arc<Notify>,
    /// Notified when a round of DNS probes has ended, so that a poll can reuse its connection.
    probed: Notify,
    one_by_one: Limiter,
    watches: Arc<Watches>,
}

impl Session {
    /// `wake` is called whenever the view has changed.
    pub fn open(
        dialer: Dialer,
        config: SessionConfig,
        watches: Arc<Watches>,
        wake: impl Fn() + Send + 'static,
    ) -> Self {
        let (config, config_changes) = watch::channel(config);
        let (view, mut changes) = watch::channel(View::default());
        let invalidated = Arc::new(Notify::new());
        let worker = Worker {
            dialer: dialer.clone(),
            config: config_changes,
            view: view.clone(),
            invalidated: invalidated.clone(),
            probed: Notify::new(),
            one_by_one: Limiter::new(1, TURN),
            watches,
        };
        let running = Background::spawn(async move {
            let notify = async move {
                while changes.changed().await.is_ok() {
                    tokio::time::sleep(DEBOUNCE).await;
                    changes.mark_unchanged();
                    wake();
                }
            };
            tokio::join!(notify, worker.run());
        });
        Self { dialer, config, view, invalidated, applying: None, _running: running }
    }

    pub fn configure(&self, config: SessionConfig) {
        if *self.config.borrow() != config {
            self.config.send_replace(config);
        }
    }

    pub fn view(&self) -> View {
        self.view.borrow().clone()
    }

    /// Records that an add-on was applied, so that it is not applied again before the view has caught up.
    pub fn has_applied(&self, addon: &Addon) {
        update(&self.view, |view| {
            view.addons.insert(addon.name.into(), addon.digest());
        });
    }

    /// Begins to apply a user's manifests, in place of any others.
    pub fn apply_manifests(&mut self, digest: String, objects: Vec<manifests::Object>) {
        let view = self.view.clone();
        let report = move |outcome: Option<Result<(), String>>| {
            update(&view, |view| view.manifests = Some(Applying { digest: digest.clone(), outcome }));
        };
        self.applying = None;
        report(None);
        let applying = manifests::apply_all(self.dialer.clone(), objects, move |outcome| report(Some(outcome)));
        self.applying = Some(Background::spawn(applying));
    }

    pub fn forget_manifests(&mut self) {
        self.applying = None;
        update(&self.view, |view| view.manifests = None);
    }

    /// Marks the view as possibly out of date. A session that polls then does so at once.
    pub fn invalidate(&self) {
        self.invalidated.notify_one();
    }
}

/// Changes the view, and notifies its subscribers only if it now differs.
pub(super) fn update(view: &watch::Sender<View>, change: impl FnOnce(&mut View)) {
    view.send_if_modified(|view| {
        let before = view.clone();
        change(view);
        *view != before
    });
}

async fn ping(client: &Client) -> Result<()> {
    let request = http::Request::get("/readyz").extension(SHORT_RESPONSE);
    let request = request.body(Vec::new()).map_err(kube::Error::HttpError)?;
    match with_timeout(PING_TIMEOUT, client.request_text(request)).await {
        Err(Error::Api(kube::Error::Api(status))) => {
            let failed: Vec<&str> = status.message.lines().filter(|line| line.starts_with("[-]")).take(3).collect();
            Err(Error::Probe(format!("the API server is not ready ({}) {}", status.code, failed.join("; "))))
        }
        answered => answered.map(drop),
    }
}

/// How much one poll reads.
#[derive(Clone, Copy)]
enum Poll {
    /// Only `/readyz`.
    Ping,
    WithoutAddons,
    Full,
}

/// How a session keeps its view current.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Watching,
    Polling,
}

impl Worker {
    /// Runs the session's background work, and starts it again after each outage of the API.
    ///
    /// An outage empties the view. Otherwise Nodes and probe results from before it could pass for current once the API
    /// answers again, and a broken cluster would be called Ready.
    async fn run(&self) {
        let Self { dialer, config, view, invalidated, probed, .. } = self;
        loop {
            let error = match self.poll(Poll::Ping).await {
                Err(error) => error,
                Ok(()) => tokio::select! {
                    error = self.observe() => error,
                    () = dns::probe(dialer, config.clone(), view, [invalidated, probed]) => return,
                    () = leases::follow(dialer, view, probed, &self.one_by_one) => return,
                    () = services::follow_local_pods(dialer, view) => return,
                    () = lost_volumes::follow(dialer, config.clone(), view) => return,
                    () = drain::drain(dialer, config.clone(), view) => return,
                },
            };
            let (api, pause) = match error {
                Error::TooLarge(limit) => (ApiState::TooLarge(limit), RETRY_PERIOD_IF_TOO_LARGE),
                error => (ApiState::Failing(error.to_string()), RETRY_PERIOD),
            };
            update(view, |view| *view = View { api, ..View::default() });
            tokio::time::sleep(pause).await;
        }
    }

    async fn until_changing_is(&self, wanted: bool) {
        let _ = self.config.clone().wait_for(|config| config.changing == wanted).await;
    }

    /// Watches while the session has a permit, and polls while it waits for one. Returns when the API has failed.
    async fn observe(&self) -> Error {
        loop {
            let reserved = async {
                self.until_changing_is(true).await;
                self.watches.reserved.acquire().await
            };
            let (_permit, is_reserved) = tokio::select! {
                biased;
                permit = self.watches.any.acquire() => (permit, false),
                permit = reserved => (permit, true),
                error = self.poll_until_failure(Mode::Polling) => return error,
            };
            tokio::select! {
                () = self.until_changing_is(false), if is_reserved => {}
                Err(error) = Box::pin(listing::watch(self.dialer.client(), &self.view)) => return error,
                error = self.poll_until_failure(Mode::Watching) => return error,
            }
        }
    }

    async fn poll(&self, poll: Poll) -> Result<()> {
        let calls = || async move {
            let client = self.dialer.client();
            ping(&client).await?;
            match poll {
                Poll::Ping => Ok(()),
                Poll::WithoutAddons => listing::poll(&client, &self.view, false).await,
                Poll::Full => listing::poll(&client, &self.view, true).await,
            }
        };
        self.one_by_one.run(|| REQUEST_LIMITER.run(calls)).await
    }

    /// Polls until the API has failed. A session that watches only pings, since a watch does not notice a silent server.
    async fn poll_until_failure(&self, mode: Mode) -> Error {
        let (mut failures, mut routine_polls) = (0, 0);
        loop {
            let poll = match mode {
                Mode::Watching => Poll::Ping,
                Mode::Polling if routine_polls % POLLS_PER_FULL_POLL == 0 => Poll::Full,
                Mode::Polling => Poll::WithoutAddons,
            };
            failures = match self.poll(poll).await {
                Ok(()) => 0,
                Err(error @ Error::TooLarge(_)) => return error,
                Err(error) if failures + 1 >= FAILURES_TO_GIVE_UP => return error,
                Err(_) => failures + 1,
            };
            if failures > 0 {
                routine_polls = 0;
                tokio::time::sleep(RETRY_PERIOD).await;
            } else if mode == Mode::Watching {
                tokio::time::sleep(PING_PERIOD).await;
            } else {
                let is_routine = self.until_next_poll().await;
                routine_polls = if is_routine { routine_polls + 1 } else { 0 };
            }
        }
    }

    /// Waits until the next poll is due. Returns whether it is a routine one, after a settled cluster's DNS probes.
    async fn until_next_poll(&self) -> bool {
        let is_settled = !self.config.borrow().changing;
        tokio::select! {
            () = tokio::time::sleep(dns::PERIOD + RETRY_PERIOD) => false,
            () = self.invalidated.notified() => false,
            () = self.until_changing_is(true), if is_settled => false,
            () = self.probed.notified(), if is_settled => true,
        }
    }
}
