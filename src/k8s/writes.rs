//! Writes that are safe to repeat, and safe to base on a cached object.
//!
//! Each returns whether it changed anything. A conflict with a newer version of the object is not an error, because the
//! watch delivers that version and triggers another reconcile.

use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use super::{ObjectExt, cache::Kind, crash};
use crate::api::{ids::Uid, names::FIELD_MANAGER};

/// The API of `object`'s kind, in its namespace.
pub fn api_of<K: Kind + Resource<Scope = NamespaceResourceScope>>(client: &Client, object: &K) -> Api<K> {
    Api::namespaced(client.clone(), &object.namespace().unwrap_or_default())
}

fn post() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}

/// Returns false in place of the errors that mean that the object has changed or is gone.
pub fn unless_overtaken<T>(result: kube::Result<T>) -> kube::Result<bool> {
    match result {
        Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => Ok(false),
        result => result.map(|_| true),
    }
}

/// Whether a write of this kind goes into the [crash] journal. Leases do not, because they are renewed for ever.
fn is_action<K: Kind>() -> bool {
    K::kind(&()) != "Lease"
}

/// Every write goes through here, so that a test can [crash] the process after it.
async fn write<K: Kind, T>(
    verb: &str,
    what: impl FnOnce() -> String,
    request: impl Future<Output = kube::Result<T>>,
) -> kube::Result<T> {
    let _exclusive = if is_action::<K>() { crash::exclusive().await } else { None };
    let answer = request.await?;
    if is_action::<K>() {
        crash::after(|| format!("{verb} {} {}", K::kind(&()), what()));
    }
    Ok(answer)
}

/// Describes a status write for the crash journal: the object's name, its state and the reasons of its conditions.
fn progress<K: Kind>(object: &K) -> String {
    let status = json!(object)["status"].take();
    let conditions = status["conditions"].as_array().into_iter().flatten().map(|condition| &condition["reason"]);
    let words = [&status["state"], &status["task"]["state"]].into_iter().chain(conditions).filter_map(Value::as_str);
    format!("{} {}", object.name_any(), Vec::from_iter(words).join(" "))
}

pub async fn create<K: Kind>(api: &Api<K>, object: &K) -> kube::Result<bool> {
    match write::<K, _>("create", || object.name_any(), api.create(&post(), object)).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(false),
        result => result.map(|_| true),
    }
}

pub async fn replace<K: Kind>(api: &Api<K>, object: &K) -> kube::Result<bool> {
    let what = || format!("{} {}", object.name_any(), object.generation());
    unless_overtaken(write::<K, _>("replace", what, api.replace(&object.name_any(), &post(), object)).await)
}

pub async fn replace_status<K: Kind>(api: &Api<K>, object: &K) -> kube::Result<bool> {
    let what = || progress(object);
    unless_overtaken(write::<K, _>("report", what, api.replace_status(&object.name_any(), &post(), object)).await)
}

/// Merges `change` into `object`, unless it has changed since it was read.
pub async fn patch<K: Kind>(api: &Api<K>, object: &K, change: Value) -> kube::Result<bool> {
    let mut patch = change.clone();
    patch["metadata"]["resourceVersion"] = json!(object.resource_version());
    merge(api, &object.name_any(), patch, &change).await
}

/// Merges `change` into the current version of the object, whichever that is.
pub async fn amend<K: Kind>(api: &Api<K>, name: &str, change: Value) -> kube::Result<bool> {
    merge(api, name, change.clone(), &change).await
}

async fn merge<K: Kind>(api: &Api<K>, name: &str, patch: Value, change: &Value) -> kube::Result<bool> {
    let parameters = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    let patch = Patch::Merge(patch);
    unless_overtaken(write::<K, _>("patch", || format!("{name} {change}"), api.patch(name, &parameters, &patch)).await)
}

pub async fn set_finalizer<K: Kind>(api: &Api<K>, object: &K, finalizer: &str, wanted: bool) -> kube::Result<bool> {
    let others = object.finalizers().iter().map(String::as_str).filter(|name| *name != finalizer);
    let finalizers: Vec<&str> = others.chain(wanted.then_some(finalizer)).collect();
    patch(api, object, json!({"metadata": {"finalizers": finalizers}})).await
}

/// Deletes the object with this UID, and never a later one of the same name.
pub async fn delete<K: Kind>(api: &Api<K>, object: &K) -> kube::Result<bool> {
    delete_if(api, &object.name_any(), Some(Preconditions { uid: object.uid(), resource_version: None })).await
}

async fn delete_if<K: Kind>(api: &Api<K>, name: &str, preconditions: Option<Preconditions>) -> kube::Result<bool> {
    let parameters = DeleteParams { preconditions, ..DeleteParams::default() };
    unless_overtaken(write::<K, _>("delete", || name.into(), api.delete(name, &parameters)).await)
}

/// Deletes the Pod with this UID, without waiting for its kubelet.
pub async fn delete_at_once<K: Kind>(api: &Api<K>, name: &str, uid: &Uid) -> kube::Result<bool> {
    let only = Preconditions { uid: Some(uid.to_string()), resource_version: None };
    let parameters = DeleteParams::default().grace_period(0).preconditions(only);
    unless_overtaken(write::<K, _>("abandon", || name.into(), api.delete(name, &parameters)).await)
}

/// Deletes `object` unless it has changed since it was read, because the change may have removed the reason to delete
/// it.
pub async fn delete_unchanged<K: Kind>(api: &Api<K>, object: &K) -> kube::Result<bool> {
    let only = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
    delete_if(api, &object.name_any(), Some(only)).await
}

pub async fn delete_named<K: Kind>(api: &Api<K>, name: &str) -> kube::Result<bool> {
    delete_if(api, name, None).await
}

pub async fn delete_labelled<K: Kind>(api: &Api<K>, labels: &str) -> kube::Result<()> {
    let (parameters, which) = (DeleteParams::default(), ListParams::default().labels(labels));
    write::<K, _>("delete", || labels.into(), api.delete_collection(&parameters, &which)).await.map(drop)
}

/// Server-side apply, as the owner of every field in `object`.
pub async fn apply<K: Kind>(api: &Api<K>, object: &K) -> kube::Result<K> {
    let (name, parameters) = (object.name_any(), PatchParams::apply(FIELD_MANAGER).force());
    write::<K, _>("apply", || name.clone(), api.patch(&name, &parameters, &Patch::Apply(object))).await
}
