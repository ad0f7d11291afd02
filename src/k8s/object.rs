//! Accessors for the metadata of any API object.

use kube::{Resource, api::ObjectMeta};

use crate::api::{Timestamp, ids::Uid};

/// Adds to kube's `ResourceExt` the accessors that it lacks, or has only in a form that clones.
pub trait ObjectExt {
    fn object_meta(&self) -> &ObjectMeta;

    fn label(&self, key: &str) -> Option<&str> {
        self.object_meta().labels.as_ref()?.get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.object_meta().annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// The UID, which is empty only if the object has never been stored.
    fn uid_str(&self) -> &str {
        self.object_meta().uid.as_deref().unwrap_or_default()
    }

    /// The UID as a value to keep or to pass on. To compare one, [`Self::uid_str`] needs no allocation.
    fn id(&self) -> Uid {
        self.uid_str().into()
    }

    fn generation(&self) -> i64 {
        self.object_meta().generation.unwrap_or_default()
    }

    fn created_at(&self) -> Timestamp {
        self.object_meta().creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default()
    }

    /// Whether the object has been deleted, and is waiting for its finalizers.
    fn is_deleting(&self) -> bool {
        self.object_meta().deletion_timestamp.is_some()
    }

    fn has_finalizer(&self, finalizer: &str) -> bool {
        self.object_meta().finalizers.iter().flatten().any(|name| name == finalizer)
    }

    fn is_owned_by(&self, owner: &impl Resource) -> bool {
        self.object_meta().owner_references.iter().flatten().any(|reference| reference.uid == owner.uid_str())
    }
}

impl<K: Resource> ObjectExt for K {
    fn object_meta(&self) -> &ObjectMeta {
        self.meta()
    }
}
