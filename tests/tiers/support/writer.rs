//! A client that keeps writing to a cluster, and checks that no acknowledged write is lost.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, mpsc},
    thread::JoinHandle,
    time::{Duration, Instant},
};

use serde_json::json;

use super::{Kubectl, eventually, when};

const PAUSE: Duration = Duration::from_secs(2);

pub struct Writer {
    nested: Kubectl,
    acknowledged: Arc<Mutex<Vec<(String, Instant)>>>,
    stop: mpsc::Sender<()>,
    tries: JoinHandle<usize>,
}

impl Writer {
    /// Returns once the first write is acknowledged.
    pub fn start(nested: &Kubectl) -> Self {
        let (acknowledged, (stop, stopped)) = (Arc::new(Mutex::new(Vec::new())), mpsc::channel());
        let (client, log) = (nested.clone(), acknowledged.clone());
        let write = move |number: usize| {
            let name = format!("write-{number}");
            let words = "create --request-timeout=20s --raw /api/v1/namespaces/kube-public/configmaps";
            if client.send(words, &json!({"metadata": {"name": name}})).succeeded() {
                log.lock().unwrap().push((name, Instant::now()));
            }
        };
        let goes_on = move |_: &usize| stopped.recv_timeout(PAUSE) == Err(mpsc::RecvTimeoutError::Timeout);
        let tries = std::thread::spawn(move || (0..).take_while(goes_on).map(write).count());
        let writer = Self { nested: nested.within("kube-public"), acknowledged, stop, tries };
        writer.wait_for_writes(1);
        writer
    }

    /// Waits until `more` further writes are acknowledged.
    pub fn wait_for_writes(&self, more: usize) {
        let count = || self.acknowledged.lock().unwrap().len();
        let wanted = count() + more;
        eventually("writes to be acknowledged", 600, || when(count(), |count| *count >= wanted));
    }

    pub fn assert_nothing_is_lost(self) {
        self.wait_for_writes(1);
        drop(self.stop);
        let (tries, acknowledged) = (self.tries.join().unwrap(), self.acknowledged.lock().unwrap());
        let stored = BTreeSet::from_iter(self.nested.names("configmaps"));
        let lost = Vec::from_iter(acknowledged.iter().map(|it| &it.0).filter(|name| !stored.contains(*name)));
        assert!(lost.is_empty(), "acknowledged, and lost: {lost:?}");
        let gap = acknowledged.windows(2).map(|pair| pair[1].1 - pair[0].1).max().unwrap().as_secs();
        eprintln!("  {} of {tries} writes were acknowledged, at most {gap} s apart; none is lost", acknowledged.len());
    }
}
