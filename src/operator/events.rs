//! Events, as plain data until they are published.

use k8s_openapi::{
    NamespaceResourceScope,
    api::events::v1,
    apimachinery::pkg::apis::meta::v1::{Condition, MicroTime},
};
use kube::{Client, Resource, api::ObjectMeta};

use crate::{
    api::{
        conditions::{self, Reason},
        ids,
    },
    k8s::{cache::Kind, clock, writes},
};

/// The API's limit is 1 kB.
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

    /// A event for each of the `kinds` of condition that has become True, or has a new fault.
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
            if conditions::is_true(after, &condition.type_) {
                events.push(Self::normal(&condition.type_, &condition.message));
            } else if !Reason::parse(&condition.reason).is_some_and(&is_expected)
                && !events.iter().any(|event| event.reason == condition.reason)
                && !before.iter().any(|old| old.reason == condition.reason)
            {
                events.push(Self::warning(&condition.reason, &condition.message));
            }
        }
        events
    }

    /// For an object that has only `Ready`, and perhaps an end.
    fn of_readiness(before: &[Condition], after: &[Condition]) -> Vec<Self> {
        let is_expected = |reason: Reason| reason.is_progress() || reason == Reason::Expired;
        let mut events = Self::of_changes(&[conditions::READY], before, after, is_expected);
        events.extend(super::expiry::event(before, after));
        events
    }

    /// Stores the status of `updated`, and if that was taken, publishes what has changed between these conditions.
    pub async fn store_with<K: Kind + Resource<Scope = NamespaceResourceScope>>(
        client: &Client,
        updated: &K,
        [before, after]: [&[Condition]; 2],
    ) -> kube::Result<bool> {
        let stored = writes::replace_status(&writes::api_of(client, updated), updated).await?;
        for event in Self::of_readiness(before, after).iter().filter(|_| stored) {
            event.publish(client, updated).await;
        }
        Ok(stored)
    }

    /// An Event that cannot be stored is logged, and holds nothing up.
    pub async fn publish(&self, client: &Client, object: &impl Resource<DynamicType = ()>) {
        let reference = object.object_ref(&());
        tracing::info!(namespace = reference.namespace, name = reference.name, reason = self.reason, "{}", self.note);
        let name = format!("{}.{}", reference.name.as_deref().unwrap_or_default(), ids::random(8));
        let event = v1::Event {
            metadata: ObjectMeta { name: Some(name), namespace: reference.namespace.clone(), ..ObjectMeta::default() },
            event_time: Some(MicroTime(clock::now())),
            type_: Some(if self.warning { "Warning" } else { "Normal" }.into()),
            reason: Some(self.reason.clone()),
            note: Some(conditions::shorten(&self.note, MAX_NOTE_BYTES)),
            action: Some("Reconcile".into()),
            regarding: Some(reference),
            reporting_controller: Some("nestkube.dev/operator".into()),
            reporting_instance: Some("leader".into()),
            ..v1::Event::default()
        };
        if let Err(error) = writes::create(&writes::api_of(client, &event), &event).await {
            tracing::warn!(error = crate::k8s::describe(&error), "cannot store an Event");
        }
    }
}
