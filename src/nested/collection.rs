//! Listing or watching one kind in a nested cluster, in bounded memory.
//!
//! A tenant decides what their cluster's API returns, and one operator serves all tenants. So no list may be kept
//! whole: it is read in pages, each object is reduced to what nestkube uses, and even that has a limit. Beyond a limit
//! the query fails, which concerns only that cluster.

use std::{collections::BTreeMap, fmt::Debug};

use futures::{StreamExt, stream::BoxStream};
use kube::{
    Api, Resource,
    api::ListParams,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};

use super::{Error, Result, bounded};
use crate::k8s::{cache::Kind, index::Key, limits::TooLarge, tolerant::Tolerant};

const PAGE_SIZE: u32 = 100;
/// As many Services as Kubernetes itself is tested with.
const MAX_OBJECTS: usize = 10_000;
const MAX_KEPT_BYTES: usize = 2 << 20;

/// Selects objects of one kind, and says what nestkube keeps of each.
pub struct Query<K, T> {
    api: Api<K>,
    params: ListParams,
    keep: fn(&K) -> Option<T>,
}

/// What is kept of each object, with its size.
struct Collection<T> {
    objects: BTreeMap<Key, (Option<T>, usize)>,
    bytes: usize,
}

impl<T: Clone + Debug> Collection<T> {
    fn new() -> Self {
        Self { objects: BTreeMap::new(), bytes: 0 }
    }

    fn insert<K: Kind>(&mut self, object: &Tolerant<K>, keep: fn(&K) -> Option<T>) -> Result<()> {
        let (key, kept) = (Key::of(object), object.0.as_ref().ok().and_then(keep));
        // The debug form has every string and every field, so it is near to the size in memory.
        let size = format!("{key:?}{kept:?}").len();
        self.remove(&key);
        self.bytes += size;
        self.objects.insert(key, (kept, size));
        if self.objects.len() > MAX_OBJECTS {
            return Err(too_large::<K>(TooLarge(format!("there are over {MAX_OBJECTS}"))));
        }
        if self.bytes > MAX_KEPT_BYTES {
            let limit = format!("their names, labels and the like take over {} MiB", MAX_KEPT_BYTES >> 20);
            return Err(too_large::<K>(TooLarge(limit)));
        }
        Ok(())
    }

    fn remove(&mut self, key: &Key) {
        self.bytes -= self.objects.remove(key).map_or(0, |(_, size)| size);
    }

    /// Sorted by namespace and name.
    fn kept(&self) -> Vec<T> {
        self.objects.values().filter_map(|(kept, _)| kept.clone()).collect()
    }
}

fn too_large<K: Resource<DynamicType = ()>>(limit: TooLarge) -> Error {
    Error::TooLarge(format!("nestkube cannot read the cluster's {}: {limit}", K::plural(&())))
}

impl<K: Kind, T: Clone + Debug + Send + 'static> Query<K, T> {
    pub fn new(api: Api<K>, keep: fn(&K) -> Option<T>) -> Self {
        Self { api, params: ListParams::default().limit(PAGE_SIZE), keep }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self { params: self.params.labels(selector), ..self }
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { params: self.params.fields(selector), ..self }
    }

    /// For a kind whose objects are so large that a full page would be beyond the limit of one response.
    pub fn page_size(self, objects: u32) -> Self {
        Self { params: self.params.limit(objects), ..self }
    }

    /// Lists the objects page by page.
    pub async fn list(self) -> Result<Vec<T>> {
        let (api, keep, mut collection) = (Tolerant::api(self.api), self.keep, Collection::new());
        let mut params = self.params;
        bounded(async {
            loop {
                let page = match api.list(&params).await {
                    Ok(page) => page,
                    Err(error) => return Err(TooLarge::within(&error).map_or_else(|| error.into(), too_large::<K>)),
                };
                page.items.iter().try_for_each(|object| collection.insert(object, keep))?;
                params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                if params.continue_token.is_none() {
                    return Ok(collection.kept());
                }
            }
        })
        .await
    }

    /// Yields all objects once they are listed, and again after each change. Its only errors are those of a limit.
    pub fn watch(self) -> BoxStream<'static, Result<Vec<T>>> {
        let (keep, mut collection) = (self.keep, Collection::new());
        let ListParams { label_selector, field_selector, limit, .. } = self.params;
        let config = watcher::Config { label_selector, field_selector, page_size: limit, ..Default::default() };
        let mut apply = move |event: watcher::Result<Event<Tolerant<K>>>| -> Result<Option<Vec<T>>> {
            let is_complete = matches!(event, Ok(Event::InitDone | Event::Apply(_) | Event::Delete(_)));
            match event {
                Ok(Event::Init) => collection = Collection::new(),
                Ok(Event::InitApply(object) | Event::Apply(object)) => collection.insert(&object, keep)?,
                Ok(Event::Delete(object)) => collection.remove(&Key::of(&object)),
                Ok(Event::InitDone) => {}
                Err(error) => match TooLarge::within(&error) {
                    Some(limit) => return Err(too_large::<K>(limit)),
                    None => tracing::debug!(kind = %K::kind(&()), %error, "a watch of a nested cluster failed"),
                },
            }
            Ok(is_complete.then(|| collection.kept()))
        };
        let events = watcher::watcher(Tolerant::api(self.api), config).default_backoff();
        events.filter_map(move |event| std::future::ready(apply(event).transpose())).boxed()
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use axum::body::Body;
    use k8s_openapi::api::core::v1::Service;
    use kube::{Client, ResourceExt};
    use serde_json::{Value, json};

    use super::*;
    use crate::k8s::limits::Budget;

    fn service(name: usize, label_bytes: usize) -> Value {
        json!({"metadata": {"name": name.to_string(), "resourceVersion": "1", "labels": {"a": "x".repeat(label_bytes)}}})
    }

    /// Asks a server that lists `count` Services in pages, and then tells its watchers of one with a label of 9 MiB.
    fn services(count: usize, label_bytes: usize) -> Query<Service, String> {
        let server = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let query = request.uri().query().unwrap();
            let first = query.split('&').find_map(|it| it.strip_prefix("continue=")?.parse().ok()).unwrap_or(0);
            let end = count.min(first + PAGE_SIZE as usize);
            let reply = if query.contains("watch=true") {
                json!({"type": "ADDED", "object": service(count, 9 << 20)})
            } else {
                let metadata = json!({"resourceVersion": "1", "continue": (end < count).then(|| end.to_string())});
                json!({"metadata": metadata, "items": Vec::from_iter((first..end).map(|it| service(it, label_bytes)))})
            };
            let response = Budget::of(&request).enforce(http::Response::new(Body::from(format!("{reply}\n"))));
            std::future::ready(Ok::<_, Infallible>(response))
        });
        let keep = |service: &Service| service.labels().get("a").cloned();
        Query::new(Api::all(Client::new(server, "default")), keep)
    }

    #[tokio::test]
    async fn a_list_beyond_a_limit_is_refused_by_name_whether_it_is_polled_or_watched() {
        for (count, label_bytes, expected) in [
            (250, 1, "250"),
            (10_001, 1, "the cluster's services: there are over 10000"),
            (3, 1 << 20, "the cluster's services: their names, labels and the like take over 2 MiB"),
            (1, 9 << 20, "the cluster's services: a response has over 8192 KiB"),
        ] {
            let watched = services(count, label_bytes).watch().next().await.unwrap();
            for outcome in [watched, services(count, label_bytes).list().await] {
                let text = match outcome {
                    Ok(kept) => kept.len().to_string(),
                    Err(Error::TooLarge(limit)) => limit,
                    Err(other) => panic!("{other}"),
                };
                assert!(text.contains(expected), "{text}");
            }
        }
    }

    #[tokio::test]
    async fn an_event_beyond_a_limit_is_refused() {
        let mut watch = services(2, 1).watch();
        assert_eq!(watch.next().await.unwrap().unwrap(), ["x", "x"]);
        assert!(matches!(watch.next().await, Some(Err(Error::TooLarge(_)))));
    }
}
