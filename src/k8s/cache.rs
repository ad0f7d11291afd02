//! Caches of API objects, kept current by watches.

use std::{fmt::Debug, sync::Arc};

use futures::{Stream, StreamExt, future::ready, stream::BoxStream};
use kube::{
    Api, Resource,
    api::ListParams,
    runtime::{
        WatchStreamExt,
        reflector::{self, Store, store::Writer},
        watcher::{self, Event},
    },
};
use serde::de::DeserializeOwned;

use super::tolerant::Tolerant;
use crate::api::Timestamp;

/// A kind of API object that has a Rust type.
pub trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + serde::Serialize + Send + Sync + 'static
{
}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + serde::Serialize + Send + Sync + 'static> Kind
    for K
{
}

/// Warns only of failures that will last. A watch recovers from a lost connection by itself, but not from being
/// forbidden or from a response that cannot be decoded.
fn log_failure<K: Kind>(error: &watcher::Error) {
    let is_permanent = match std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<kube::Error>()) {
        Some(kube::Error::Api(status)) => [401, 403].contains(&status.code),
        cause => matches!(cause, Some(kube::Error::SerdeError(_))),
    };
    if is_permanent {
        tracing::warn!(kind = %K::kind(&()), %error, "cannot watch, so nothing of this kind is up to date");
    } else {
        tracing::debug!(kind = %K::kind(&()), %error, "a watch failed");
    }
}

/// Watches the objects that match `labels`, and retries for ever. Lists use small pages, to bound their memory.
pub(super) fn events<K: Kind>(api: Api<K>, labels: &str) -> impl Stream<Item = Event<K>> + Send + use<K> {
    let config = watcher::Config::default().page_size(100);
    let events = watcher::watcher(Tolerant::api(api), if labels.is_empty() { config } else { config.labels(labels) });
    events.default_backoff().filter_map(|event| ready(event.inspect_err(log_failure::<K>).ok().and_then(readable)))
}

fn readable<K>(event: Event<Tolerant<K>>) -> Option<Event<K>> {
    Some(match event {
        Event::Apply(object) => Event::Apply(object.0.ok()?),
        Event::Delete(object) => Event::Delete(object.0.ok()?),
        Event::Init => Event::Init,
        Event::InitApply(object) => Event::InitApply(object.0.ok()?),
        Event::InitDone => Event::InitDone,
    })
}

/// Returns a store of the objects that match `labels`, and a stream of those that change or are deleted. The store is
/// updated only while the stream is polled, and always before the stream yields the object.
pub fn watch<K: Kind>(api: Api<K>, labels: &str) -> (Store<K>, BoxStream<'static, Arc<K>>) {
    let (store, mut writer) = reflector::store::<K>();
    let changes = events(api, labels).flat_map(move |event| futures::stream::iter(apply(&mut writer, event)));
    (store, changes.boxed())
}

/// Updates a store, and returns the objects that may have changed. After a relist, those are all objects from before
/// and after it, because the watcher does not say which ones were deleted in between.
pub(super) fn apply<K: Kind>(writer: &mut Writer<K>, event: Event<K>) -> Vec<Arc<K>> {
    let store = writer.as_reader();
    let mut changed = if matches!(event, Event::InitDone) { store.state() } else { Vec::new() };
    writer.apply_watcher_event(&event);
    match event {
        Event::Apply(object) | Event::Delete(object) => changed.push(Arc::new(object)),
        Event::InitDone => changed.extend(store.state()),
        Event::Init | Event::InitApply(_) => {}
    }
    changed
}

/// Lists objects from the API server itself. Like a watch, it skips those that cannot be decoded.
pub async fn list<K: Kind>(api: Api<K>, which: &ListParams) -> kube::Result<Vec<Arc<K>>> {
    Ok(Tolerant::api(api).list(which).await?.into_iter().filter_map(|object| object.0.ok().map(Arc::new)).collect())
}

pub fn label<'a>(object: &'a impl Resource, key: &str) -> Option<&'a str> {
    object.meta().labels.as_ref()?.get(key).map(String::as_str)
}

pub fn annotation<'a>(object: &'a impl Resource, key: &str) -> Option<&'a str> {
    object.meta().annotations.as_ref()?.get(key).map(String::as_str)
}

pub fn uid(object: &impl Resource) -> &str {
    object.meta().uid.as_deref().unwrap_or_default()
}

pub fn generation(object: &impl Resource) -> i64 {
    object.meta().generation.unwrap_or_default()
}

pub fn is_deleting(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

pub fn is_owned_by(object: &impl Resource, owner: &impl Resource) -> bool {
    object.meta().owner_references.iter().flatten().any(|reference| reference.uid == uid(owner))
}

pub fn created(object: &impl Resource) -> Timestamp {
    object.meta().creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default()
}

pub fn has_finalizer(object: &impl Resource, finalizer: &str) -> bool {
    object.meta().finalizers.iter().flatten().any(|name| name == finalizer)
}

/// A Secret's entries as text.
pub fn secret_text(secret: &k8s_openapi::api::core::v1::Secret) -> std::collections::BTreeMap<String, String> {
    secret
        .data
        .iter()
        .flatten()
        .map(|(key, value)| (key.clone(), String::from_utf8_lossy(&value.0).into_owned()))
        .collect()
}
