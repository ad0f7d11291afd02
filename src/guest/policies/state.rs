//! What the enforcer knows of the cluster, and the watches that keep it current.

use std::{
    collections::BTreeMap,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use serde::de::DeserializeOwned;

use super::{
    Event, List, Node, RETRY_PERIOD, Result, User, fail,
    objects::{Namespace, NetworkPolicy, Pod},
};

/// All objects of a kind by their UIDs, or `None` until they have been listed.
pub type Objects<T> = Option<BTreeMap<String, T>>;

#[derive(Default)]
pub struct State {
    pub policies: Objects<NetworkPolicy>,
    pub pods: Objects<Pod>,
    pub namespaces: Objects<Namespace>,
    /// Whether the rules may have to change.
    pub has_changed: bool,
}

impl State {
    pub fn has_policies(&self) -> bool {
        self.policies.as_ref().is_some_and(|policies| !policies.is_empty())
    }
}

pub trait Watched: DeserializeOwned + PartialEq {
    const PATH: &str;
    fn uid(&self) -> &str;
    fn objects(state: &mut State) -> &mut Objects<Self>;
}

macro_rules! watched {
    ($($kind:ty, $field:ident, $path:literal;)+) => {$(
        impl Watched for $kind {
            const PATH: &str = $path;

            fn uid(&self) -> &str {
                &self.metadata.uid
            }

            fn objects(state: &mut State) -> &mut Objects<Self> {
                &mut state.$field
            }
        }
    )+};
}
watched! {
    NetworkPolicy, policies, "/apis/networking.k8s.io/v1/networkpolicies";
    Pod, pods, "/api/v1/pods";
    Namespace, namespaces, "/api/v1/namespaces";
}

#[derive(Default)]
pub struct SharedState {
    state: Mutex<State>,
    changes: Condvar,
}

impl SharedState {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Locks the state once `is_done` holds, or `timeout` has passed.
    pub fn wait(&self, timeout: Duration, is_done: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self.changes.wait_timeout_while(self.lock(), timeout, |state| !is_done(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    pub fn mark_changed(&self, state: &mut State) {
        state.has_changed = true;
        self.changes.notify_all();
    }

    /// Keeps one kind current for as long as `is_needed`. While the API is away, the last objects stay in force.
    pub fn follow<T: Watched>(&self, node: &Node, is_needed: fn(&State) -> bool) -> ! {
        loop {
            if !is_needed(&self.wait(Duration::from_secs(3600), is_needed)) {
                continue;
            }
            let began = std::time::Instant::now();
            let outcome = self.list_and_watch::<T>(node, is_needed);
            let mut state = self.lock();
            if !is_needed(&state) {
                *T::objects(&mut state) = None;
            } else if let Err(error) = outcome {
                drop(state);
                eprintln!("{error}");
                thread::sleep(RETRY_PERIOD.saturating_sub(began.elapsed()));
            }
        }
    }

    fn list_and_watch<T: Watched>(&self, node: &Node, is_needed: fn(&State) -> bool) -> Result {
        let List { metadata, items } = User::NodeService.connect(node)?.get::<List<T>>(T::PATH)?;
        let mut state = self.lock();
        *T::objects(&mut state) = Some(items.into_iter().map(|object| (object.uid().to_owned(), object)).collect());
        self.mark_changed(&mut state);
        drop(state);
        let path = format!("{}?resourceVersion={}&", T::PATH, metadata.resource_version);
        User::NodeService.watch(node, &path, |event: Event<T>| {
            let mut state = self.lock();
            if !is_needed(&state) {
                return fail("the watch is no longer needed");
            }
            let objects = T::objects(&mut state).get_or_insert_default();
            match event {
                Event::Modified(object) if objects.get(object.uid()) == Some(&object) => return Ok(()),
                Event::Modified(object) => objects.insert(object.uid().into(), object),
                Event::Deleted(object) => objects.remove(object.uid()),
            };
            self.mark_changed(&mut state);
            Ok(())
        })
    }
}
