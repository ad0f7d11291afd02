//! Writes that are safe to repeat, and safe to base on a cached object.
//!
//! Each returns whether it changed anything. Losing to a newer version of the object is no error: the watch brings
//! that version, and with it another reconcile.

use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use super::cache::Kind;
use crate::api::names::FIELD_MANAGER;

/// The API of `object`'s kind, in its namespace.
pub fn api_of<K: Kind + Resource<Scope = NamespaceResourceScope>>(client: &Client, object: &K) -> Api<K> {
    Api::namespaced(client.clone(), &object.namespace().unwrap_or_default())
}

fn post() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}

pub fn unless_overtaken<T>(result: kube::Result<T>) -> kube::Result<bool> {
    match result {
        Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => Ok(false),
        result => result.map(|_| true),
    }
}

pub async fn create<K: Kind>(api: &Api<K>, object: &K) -> kube::Result<bool> {
    match api.create(&post(), object).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(false),
        result => result.map(|_| true),
    }
}

pub async fn replace<K: Kind>(api: &Api<K>, object: &K) -> kube::Result<bool> {
    unless_overtaken(api.replace(&object.name_any(), &post(), object).await)
}

pub async fn replace_status<K: Kind>(api: &Api<K>, object: &K) -> kube::Result<bool> {
    unless_overtaken(api.replace_status(&object.name_any(), &post(), object).await)
}

/// Merges `patch` into exactly this version of `object`.
pub async fn patch<K: Kind>(api: &Api<K>, object: &K, mut patch: Value) -> kube::Result<bool> {
    patch["metadata"]["resourceVersion"] = json!(object.resource_version());
    let parameters = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    unless_overtaken(api.patch(&object.name_any(), &parameters, &Patch::Merge(patch)).await)
}

pub async fn set_finalizer<K: Kind>(api: &Api<K>, object: &K, finalizer: &str, wanted: bool) -> kube::Result<bool> {
    let others = object.finalizers().iter().map(String::as_str).filter(|name| *name != finalizer);
    let finalizers: Vec<&str> = others.chain(wanted.then_some(finalizer)).collect();
    patch(api, object, json!({"metadata": {"finalizers": finalizers}})).await
}

/// Deletes this very object, and never a later one of the same name.
pub async fn delete<K: Kind>(api: &Api<K>, object: &K) -> kube::Result<bool> {
    let parameters = DeleteParams::default().preconditions(Preconditions { uid: object.uid(), resource_version: None });
    unless_overtaken(api.delete(&object.name_any(), &parameters).await)
}

/// Deletes exactly this version of `object`, so that a change to it meanwhile saves it.
pub async fn delete_unchanged<K: Kind>(api: &Api<K>, object: &K) -> kube::Result<bool> {
    let only = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
    unless_overtaken(api.delete(&object.name_any(), &DeleteParams::default().preconditions(only)).await)
}

pub async fn delete_named<K: Kind>(api: &Api<K>, name: &str) -> kube::Result<bool> {
    unless_overtaken(api.delete(name, &DeleteParams::default()).await)
}

pub async fn delete_labelled<K: Kind>(api: &Api<K>, labels: &str) -> kube::Result<()> {
    api.delete_collection(&DeleteParams::default(), &ListParams::default().labels(labels)).await.map(drop)
}

/// Server-side apply, as the owner of every field in `object`.
pub async fn apply<K: Kind>(api: &Api<K>, object: &K) -> kube::Result<K> {
    api.patch(&object.name_any(), &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(object)).await
}
