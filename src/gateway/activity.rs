//! Whether users use a cluster, for `sleepAfter`. While its nodes sleep, users' connections wait here.

use std::{
    io::Write,
    os::unix::net::UnixStream,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::sync::watch;

use crate::{api::site::Sleep, k8s::controller::lock};

/// How long a connection waits for a cluster that does not wake, as when its host has no memory for it.
pub const LONGEST_HOLD: Duration = Duration::from_mins(5);

pub struct Activity {
    started: Instant,
    sleep: watch::Sender<Option<Sleep>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: usize,
    last_use: Option<Instant>,
    /// Gets a byte at the next use. The agent has the other end.
    listener: Option<UnixStream>,
}

/// One user's connection. The cluster is in use until this is dropped.
pub struct Visit(Arc<Activity>);

impl Activity {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { started: Instant::now(), sleep: watch::Sender::new(None), state: Mutex::default() })
    }

    pub fn configure(&self, sleep: Option<Sleep>) {
        self.sleep.send_replace(sleep);
    }

    /// A gateway that starts for a sleeping cluster, as after the host's reboot, is idle from the start.
    pub fn is_idle(&self) -> bool {
        let (Some(Sleep { after, holds }), state) = (*self.sleep.borrow(), lock(&self.state)) else { return false };
        let unused_for = state.last_use.unwrap_or(self.started).elapsed();
        state.open == 0 && (unused_for >= after.0.unsigned_abs() || holds && state.last_use.is_none())
    }

    /// Writes a byte to `listener` as soon as the cluster is not idle. An earlier listener is closed without one.
    pub fn tell_of_next_use(&self, listener: UnixStream) {
        lock(&self.state).listener = Some(listener);
        if !self.is_idle() {
            lock(&self.state).tell();
        }
    }

    pub fn visit(self: &Arc<Self>) -> Visit {
        let mut state = lock(&self.state);
        state.open += 1;
        state.tell();
        Visit(self.clone())
    }
}

impl State {
    fn tell(&mut self) {
        if let Some(mut listener) = self.listener.take() {
            let _ = listener.write(&[0]);
        }
    }
}

impl Visit {
    /// Waits until the nodes run, and returns false if that takes longer than `limit`.
    pub async fn until_awake(&self, limit: Duration) -> bool {
        let mut sleep = self.0.sleep.subscribe();
        let awake = async { sleep.wait_for(|sleep| sleep.is_none_or(|sleep| !sleep.holds)).await.is_ok() };
        tokio::time::timeout(limit, awake).await.unwrap_or(false)
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        (state.open, state.last_use) = (state.open - 1, Some(Instant::now()));
    }
}
