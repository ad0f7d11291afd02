//! Kubernetes Events. Plans return them as plain data, and they are published once the action that they describe is done.

use k8s_openapi::{NamespaceResourceScope, apimachinery::pkg::apis::meta::v1::Condition};
use kube::{
    Client, Resource,
    runtime::events::{self, EventType, Recorder, Reporter},
};

use super::expiry;
use crate::{
    api::conditions::{self, Reason},
    k8s::{self, cache::Kind, writes},
};

/// The API rejects a note of more than 1 kB.
const MAX_NOTE_BYTES: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub note: String,
}

impl Event {
    pub fn normal(reason: &str, note: impl Into<String>) -> Self {
        Self { warning: false, reason: reason.into(), note: note.into() }
    }

    pub fn warning(reason: &str, note: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, note) }
    }

    /// The Events for a change of the conditions whose types are in `kinds`: a normal one for each that has become
    /// True, and one warning for each new reason that is not expected.
    pub fn of_changes(
        kinds: &[&str],
        before: &[Condition],
        after: &[Condition],
        is_expected: impl Fn(Reason) -> bool,
    ) -> Vec<Self> {
        let mut events: Vec<Self> = Vec::new();
        for condition in after.iter().filter(|condition| kinds.contains(&condition.type_.as_str())) {
            let old = conditions::find(before, &condition.type_);
            if old.is_some_and(|old| old.status == condition.status && old.reason == condition.reason) {
                continue;
            }
            let is_reported = events.iter().any(|event| event.reason == condition.reason)
                || before.iter().any(|old| old.reason == condition.reason);
            if conditions::is_true(after, &condition.type_) {
                events.push(Self::normal(&condition.type_, &condition.message));
            } else if !is_reported && !Reason::parse(&condition.reason).is_some_and(&is_expected) {
                events.push(Self::warning(&condition.reason, &condition.message));
            }
        }
        events
    }

    /// Logs the Event and stores it. A failure to store it is only logged, because nothing depends on Events.
    pub async fn publish(&self, client: &Client, object: &impl Resource<DynamicType = ()>) {
        let reference = object.object_ref(&());
        tracing::info!(namespace = reference.namespace, name = reference.name, reason = self.reason, "{}", self.note);
        let event = events::Event {
            type_: if self.warning { EventType::Warning } else { EventType::Normal },
            reason: self.reason.clone(),
            note: Some(conditions::shorten(&self.note, MAX_NOTE_BYTES)),
            action: "Reconcile".into(),
            secondary: None,
        };
        // Each Event gets a new Recorder. One that is kept merges an object's Events of the same reason into a series
        // with the first one's note, so `NodeCreated` would name only the first node of a cluster.
        let reporter = Reporter { controller: "nestkube.dev/operator".into(), instance: Some("leader".into()) };
        if let Err(error) = Recorder::new(client.clone(), reporter).publish(&event, &reference).await {
            tracing::warn!(error = k8s::describe(&error), "cannot store an Event");
        }
    }
}

/// Writes the status of `updated`, and then publishes how its conditions `Ready` and `Expiring` have changed. Returns
/// false, and publishes nothing, if the object has changed since it was read.
pub async fn write_status<K: Kind + Resource<Scope = NamespaceResourceScope>>(
    client: &Client,
    updated: &K,
    before: &[Condition],
    after: &[Condition],
) -> kube::Result<bool> {
    if !writes::replace_status(&writes::api_of(client, updated), updated).await? {
        return Ok(false);
    }
    let is_expected = |reason: Reason| reason.is_progress() || reason == Reason::Expired;
    let mut events = Event::of_changes(&[conditions::READY], before, after, is_expected);
    events.extend(expiry::event(before, after));
    for event in events {
        event.publish(client, updated).await;
    }
    Ok(true)
}
