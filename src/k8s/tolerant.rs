//! Decodes watched objects one by one, so that a malformed one cannot fail the whole list and stop the watch for good.
//!
//! For example, whoever may write an object can put a time into its `managedFields` that Go accepts and jiff does not.

use std::borrow::Cow;

use kube::{Api, Resource, api::ObjectMeta, core::DynamicResourceScope};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::cache::Kind;

/// The object without its `managedFields`, or only its name and version if it cannot be decoded.
#[derive(Clone, Debug)]
pub struct Tolerant<K>(pub Result<K, ObjectMeta>);

impl<K: Kind> Tolerant<K> {
    pub fn api(api: Api<K>) -> Api<Self> {
        match api.namespace().map(String::from) {
            Some(namespace) => Api::namespaced_with(api.into_client(), &namespace, &()),
            None => Api::all_with(api.into_client(), &()),
        }
    }
}

impl<'de, K: Kind> Deserialize<'de> for Tolerant<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = serde_json::Map::deserialize(deserializer)?;
        object.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("managedFields"));
        let error = match K::deserialize(&object) {
            Ok(decoded) => return Ok(Self(Ok(decoded))),
            Err(error) => error,
        };
        let [namespace, name, resource_version] = ["namespace", "name", "resourceVersion"]
            .map(|field| Some(object.get("metadata")?[field].as_str()?.to_owned()));
        tracing::warn!(kind = %K::kind(&()), namespace, name, %error, "cannot read all of an object");
        // The status has a different writer from the spec, so a bad one is treated as absent and the spec is still used.
        object.remove("status");
        let named = ObjectMeta { namespace, name, resource_version, ..ObjectMeta::default() };
        Ok(Self(K::deserialize(&object).map_err(|_| named)))
    }
}

impl<K: Kind> Resource for Tolerant<K> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.as_ref().map_or_else(|named| named, K::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.as_mut().map_or_else(|named| named, K::meta_mut)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::api::vm_host::VMHost;

    #[test]
    fn what_cannot_be_read_is_left_out_and_no_more() {
        let read = |spec: Value, status: Value| {
            let metadata = json!({"name": "a", "managedFields": [{"time": "9999-12-31T23:59:59Z"}]});
            from_value::<Tolerant<VMHost>>(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
        };
        assert_eq!(read(json!({}), json!({"cpus": 2})).0.unwrap().status.unwrap().cpus, 2);
        assert_eq!(read(json!({}), json!({"cpus": 1u64 << 40})).0.unwrap().status, None);
        assert_eq!(read(json!(7), json!({})).0.unwrap_err().name.unwrap(), "a");
    }
}
