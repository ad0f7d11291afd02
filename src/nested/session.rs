//! A session keeps the view of one nested cluster current, beside the reconcile loop, which so never waits for it.
//!
//! Watching a cluster takes several times the memory of all else that is known of it. So only some sessions watch, and
//! the others ask: periodically, and at once after a change or a failed lookup.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use kube::Client;
use tokio::sync::{Notify, Semaphore, watch};

use super::{
    ApiState, Applying, Error, REQUEST_LIMITER, Result, SHORT_RESPONSE, View, addons::Addon, dns, drain, listing,
    lost_volumes, manifests, services, within,
};
use crate::k8s::{connect::Dialer, controller::Background};

const PING_PATIENCE: Duration = Duration::from_secs(15);
const PING_PERIOD: Duration = Duration::from_secs(10);
const GATHERING: Duration = Duration::from_millis(50);
const RETRY_PERIOD: Duration = Duration::from_secs(1);
/// Each try reads up to the limit again.
const RETRY_PERIOD_IF_TOO_LARGE: Duration = Duration::from_secs(30);
/// One slow answer from a busy API server is not an outage.
const FAILURES_TO_GIVE_UP: u32 = 3;

/// A lost add-on that matters fails a lookup, which brings a full look at once.
const LOOKS_PER_FULL_LOOK: u32 = 8;

/// What the operator wants a session to do besides watching.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionConfig {
    pub dns: dns::Settings,
    pub draining: BTreeSet<String>,
    /// Whether to list the volumes that have lost their data.
    pub lost_volumes: bool,
    /// Whether the cluster is not Ready, and its next change is awaited.
    pub changing: bool,
}

/// The rights to watch, which all sessions share.
pub struct Watches {
    any: Semaphore,
    /// Kept for clusters that are changing.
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
    /// Told when a round of probes has ended, whose connection a look can use.
    probed: Notify,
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
            watches,
        };
        let running = Background::spawn(async move {
            let announce = async move {
                while changes.changed().await.is_ok() {
                    // The probes of all nodes answer at about the same time, and need only one reconcile.
                    tokio::time::sleep(GATHERING).await;
                    changes.mark_unchanged();
                    wake();
                }
            };
            tokio::join!(announce, worker.run());
        });
        Self { dialer, config, view, invalidated, applying: None, _running: running }
    }

    pub fn configure(&self, config: SessionConfig) {
        self.config.send_if_modified(|current| std::mem::replace(current, config) != *current);
    }

    pub fn view(&self) -> View {
        self.view.borrow().clone()
    }

    /// So that the add-on is not applied again before the view has caught up.
    pub fn has_applied(&self, addon: &Addon) {
        update(&self.view, |view| drop(view.addons.insert(addon.name.into(), addon.digest())));
    }

    /// Begins to apply a user's manifests, in place of any others.
    pub fn apply_manifests(&mut self, digest: String, objects: Vec<manifests::Object>) {
        let view = self.view.clone();
        let tell = move |outcome: Option<Result<(), String>>| {
            update(&view, |view| view.manifests = Some(Applying { digest: digest.clone(), outcome }));
        };
        self.applying = None;
        tell(None);
        let applying = manifests::apply_all(self.dialer.clone(), objects, move |outcome| tell(Some(outcome)));
        self.applying = Some(Background::spawn(applying));
    }

    pub fn forget_manifests(&mut self) {
        self.applying = None;
        update(&self.view, |view| view.manifests = None);
    }

    /// Says that the view may be out of date.
    pub fn invalidate(&self) {
        self.invalidated.notify_one();
    }
}

/// Changes the view, and announces that only if it now differs.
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
    match within(PING_PATIENCE, client.request_text(request)).await {
        Err(Error::Api(kube::Error::Api(status))) => {
            let failed: Vec<&str> = status.message.lines().filter(|line| line.starts_with("[-]")).take(3).collect();
            Err(Error::Probe(format!("the API server is not ready ({}) {}", status.code, failed.join("; "))))
        }
        answered => answered.map(drop),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Look {
    Ping,
    WithoutAddons,
    Full,
}

impl Worker {
    /// Everything is listed anew after each outage, so nothing from before it can pass for current.
    async fn run(&self) {
        let Self { dialer, config, view, invalidated, probed, .. } = self;
        loop {
            let error = match self.look(Look::Ping).await {
                Err(error) => error,
                Ok(()) => tokio::select! {
                    error = self.observe() => error,
                    () = dns::probe(dialer, config.clone(), view, [invalidated, probed]) => return,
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

    /// Watches whenever it may, and asks meanwhile. Returns when the API has failed.
    async fn observe(&self) -> Error {
        loop {
            let reserved = async {
                self.until_changing_is(true).await;
                self.watches.reserved.acquire().await
            };
            let (_right, is_reserved) = tokio::select! {
                biased;
                right = self.watches.any.acquire() => (right, false),
                right = reserved => (right, true),
                error = self.until_failing(true) => return error,
            };
            tokio::select! {
                () = self.until_changing_is(false), if is_reserved => {}
                Err(error) = Box::pin(listing::follow(self.dialer.client(), &self.view)) => return error,
                error = self.until_failing(false) => return error,
            }
        }
    }

    async fn look(&self, look: Look) -> Result<()> {
        let looking = || async move {
            let client = self.dialer.client();
            ping(&client).await?;
            if look == Look::Ping { Ok(()) } else { listing::ask(&client, &self.view, look == Look::Full).await }
        };
        REQUEST_LIMITER.run(looking).await
    }

    async fn until_failing(&self, asks: bool) -> Error {
        let (mut failures, mut routine_looks) = (0, 0);
        loop {
            let look = match routine_looks % LOOKS_PER_FULL_LOOK {
                _ if !asks => Look::Ping,
                0 => Look::Full,
                _ => Look::WithoutAddons,
            };
            failures = match self.look(look).await {
                Ok(()) => 0,
                Err(error @ Error::TooLarge(_)) => return error,
                Err(error) if failures + 1 >= FAILURES_TO_GIVE_UP => return error,
                Err(_) => failures + 1,
            };
            let is_changing = self.config.borrow().changing;
            let pause = match (failures, asks) {
                (1.., _) => RETRY_PERIOD,
                (0, false) => PING_PERIOD,
                (0, true) => dns::PERIOD + RETRY_PERIOD,
            };
            let is_waiting = asks && failures == 0;
            routine_looks = tokio::select! {
                () = tokio::time::sleep(pause) => 0,
                () = self.invalidated.notified(), if is_waiting => 0,
                () = self.until_changing_is(true), if is_waiting && !is_changing => 0,
                () = self.probed.notified(), if is_waiting && !is_changing => routine_looks + 1,
            };
        }
    }
}
