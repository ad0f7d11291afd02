//! Applying a user's objects: all of them, or none.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};

use super::{Result, Target, copies::Namespaced, fail, schema, target::HostApi};
use crate::{
    api::ids,
    k8s::{self, manifests},
};

/// How an object that exists is changed.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    /// Server-side apply, for manifests: a field that the manifest no longer has is removed.
    Apply,
    /// A merge patch, for flags: only the fields that they name change.
    Merge,
}

pub fn is_kind<K: Resource<DynamicType = ()>>(object: &DynamicObject) -> bool {
    object.types.as_ref().is_some_and(|types| types.api_version == K::api_version(&()) && types.kind == K::kind(&()))
}

/// The namespace that `object` goes into. It is an error if `-n` contradicts the manifest.
pub fn namespace_of(target: &Target, host: &HostApi, object: &DynamicObject) -> Result<String> {
    match (object.namespace(), target.named_namespace()) {
        (Some(own), Some(named)) if own != named => {
            fail(format!("{} is in the namespace {own}, but -n names {named}", object.name_any()))
        }
        (own, _) => Ok(own.unwrap_or_else(|| host.namespace.clone())),
    }
}

/// Has the API server check every object, and returns them as it would store them.
pub async fn dry_run(host: &HostApi, objects: &[DynamicObject], intent: Intent) -> Result<Vec<DynamicObject>> {
    let (mut new_namespaces, mut accepted) = (BTreeSet::<String>::new(), Vec::new());
    for object in objects {
        let mut place = host.within(object.metadata.namespace.as_deref());
        let mut trial = object.clone();
        let namespace = place.namespace.clone();
        // A dry run makes no namespace, so what belongs in a new one is tried as a new object in `default`.
        if new_namespaces.contains(&place.namespace) {
            place = host.within(Some("default"));
            trial.metadata.namespace = None;
            if api_for(&place, object).await?.get_opt(&object.name_any()).await?.is_some() {
                trial.metadata.name = Some(format!("trial-{}", ids::random(8)));
            }
        }
        let api = api_for(&place, object).await?;
        let mut stored = write(&api, &trial, intent, true).await.or_else(|error| refused(object, &error))?;
        stored.metadata.namespace = Some(namespace);
        stored.metadata.name = Some(object.name_any());
        accepted.push(stored);
        if is_kind::<Namespace>(object) && api.get_opt(&object.name_any()).await?.is_none() {
            new_namespaces.insert(object.name_any());
        }
    }
    Ok(accepted)
}

/// Applies the objects. If one is refused although it passed the dry run, as under a quota, the new ones are deleted.
pub async fn all(host: &HostApi, objects: &[DynamicObject], intent: Intent) -> Result {
    let (mut created, mut changed) = (Vec::new(), Vec::new());
    let applying = async {
        for object in objects {
            let api = api_for(&host.within(object.metadata.namespace.as_deref()), object).await?;
            let before = api.get_opt(&object.name_any()).await?;
            let after = write(&api, object, intent, false).await.or_else(|error| refused(object, &error))?;
            match before {
                None => created.push((api, after)),
                Some(before) if before.resource_version() != after.resource_version() => changed.push(after.name_any()),
                Some(_) => {}
            }
        }
        Result::<()>::Ok(())
    };
    let Err(error) = applying.await else { return Ok(()) };
    for (api, object) in created.iter().rev() {
        let only = DeleteParams::default().preconditions(Preconditions { uid: object.uid(), resource_version: None });
        if api.delete(&object.name_any(), &only).await.is_err() {
            changed.push(object.name_any());
        }
    }
    // Reverting a changed object could cause another rollout or scale-down, so that is left to the user.
    if changed.is_empty() { Err(error) } else { fail(format!("{error}. Already applied: {}", changed.join(", "))) }
}

/// Changes some fields of the spec of `object`, unless another object has taken its name.
pub async fn patch_spec<K: Namespaced>(host: &HostApi, object: &K, spec: Value) -> Result {
    let (name, patch) = (object.name_any(), Patch::Merge(json!({"metadata": {"uid": object.uid()}, "spec": spec})));
    let refused = |error| fail(format!("{} {name} was refused: {}", K::kind(&()), k8s::describe(&error)));
    host.api::<K>().patch(&name, &PatchParams::default(), &patch).await.map(drop).or_else(refused)
}

/// An object of one of nestkube's kinds that has only the fields of `spec`.
pub fn object<K: Resource<DynamicType = ()>>(name: &str, spec: Value) -> DynamicObject {
    DynamicObject::new(name, &ApiResource::erase::<K>(&())).data(json!({"spec": spec}))
}

fn refused<T>(object: &DynamicObject, error: &kube::Error) -> Result<T> {
    let kind = object.types.clone().unwrap_or_default().kind;
    fail(format!("{kind} {} was refused: {}", object.name_any(), schema::explain(object, &k8s::describe(error))))
}

async fn api_for(host: &HostApi, object: &DynamicObject) -> Result<Api<DynamicObject>> {
    let (name, types) = (object.name_any(), object.types.clone().unwrap_or_default());
    let unknown = || fail(format!("{name}: the host API has no kind {} in {}", types.kind, types.api_version));
    manifests::api_for(&host.client, &host.namespace, object).await?.map_or_else(unknown, Ok)
}

async fn write(
    api: &Api<DynamicObject>,
    object: &DynamicObject,
    intent: Intent,
    dry_run: bool,
) -> kube::Result<DynamicObject> {
    let name = object.name_any();
    let parameters = PatchParams { dry_run, ..PatchParams::apply("nestkube-up").validation_strict() };
    if intent == Intent::Merge && api.get_opt(&name).await?.is_some() {
        api.patch(&name, &parameters, &Patch::Merge(object)).await
    } else {
        api.patch(&name, &parameters.force(), &Patch::Apply(object)).await
    }
}
