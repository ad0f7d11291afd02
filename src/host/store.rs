//! The store: the state folder's own copies of the bundles in use, so that clearing the cache harms no cluster.

use std::{borrow::Borrow, collections::BTreeSet, path::PathBuf};

use serde::{Serialize, de::DeserializeOwned};

use super::{Error, Result, bundle::Bundle, files, folders::Folders};
use crate::api::image::{ImageChoice, NodeImageInfo};

pub type NodeImage = Bundle<NodeImageInfo>;
/// The programs of the embedded host API, with their Kubernetes version.
pub type HostApiPrograms = Bundle<String>;

pub const HOST_API_PROGRAMS: [&str; 6] =
    ["etcd", "etcdctl", "etcdutl", "kube-apiserver", "kube-controller-manager", "kubectl"];

pub const IMAGE_KERNEL: &str = "vmlinuz";
pub const IMAGE_INITRD: &str = "initrd";
pub const IMAGE_DISK: &str = "disk.qcow2";

/// The bundles of one kind. They are built or pulled into the cache, and copied to the store when they come into use.
pub struct BundleStore<T> {
    pub cached: PathBuf,
    pub stored: PathBuf,
    contents: std::marker::PhantomData<T>,
}

pub fn images(folders: &Folders) -> BundleStore<NodeImageInfo> {
    BundleStore::new(folders, "images")
}

pub fn host_api_programs(folders: &Folders) -> BundleStore<String> {
    BundleStore::new(folders, "programs")
}

impl BundleStore<NodeImageInfo> {
    /// The image that new clusters get.
    pub fn newest(&self, choice: ImageChoice<'_>) -> Result<Option<NodeImage>> {
        Ok(self.available()?.into_iter().find(|image| image.manifest.contents.serves(choice)))
    }
}

impl BundleStore<String> {
    /// The newest bundle that has all the programs.
    ///
    /// That excludes the first release's bundle, which lacks etcd's tools, and whose etcd can lose acknowledged writes.
    pub fn current(&self) -> Result<Option<HostApiPrograms>> {
        let is_complete = |bundle: &HostApiPrograms| HOST_API_PROGRAMS.iter().all(|name| bundle.file(name).exists());
        Ok(self.available()?.into_iter().find(is_complete))
    }
}

impl<T: Clone + Serialize + DeserializeOwned> BundleStore<T> {
    fn new(folders: &Folders, name: &str) -> Self {
        let (cached, stored) = (folders.cache.join(name), folders.state.join("store").join(name));
        Self { cached, stored, contents: std::marker::PhantomData }
    }

    /// Every bundle that can be used, newest first.
    ///
    /// A bundle that is in both the cache and the store is listed once, as the store's copy, but sorted by the newer
    /// copy's time. So pulling an older image again makes it the one that new clusters get.
    pub fn available(&self) -> Result<Vec<Bundle<T>>> {
        let stored = Bundle::list(&self.stored)?;
        let mut all = [stored.clone(), Bundle::list(&self.cached)?].concat();
        all.sort_by_key(|bundle| std::cmp::Reverse(bundle.manifest.created));
        let mut seen = BTreeSet::new();
        all.retain(|bundle| seen.insert(bundle.manifest.id.clone()));
        let in_store = |bundle: Bundle<T>| {
            stored.iter().find(|copy| copy.manifest.id == bundle.manifest.id).cloned().unwrap_or(bundle)
        };
        Ok(all.into_iter().map(in_store).collect())
    }

    pub fn find(&self, id: &str) -> Result<Option<Bundle<T>>> {
        Ok(self.available()?.into_iter().find(|bundle| bundle.manifest.id == id))
    }

    pub fn is_stored(&self, bundle: &Bundle<T>) -> bool {
        bundle.folder.parent() == Some(&self.stored)
    }

    /// The store's copy of a bundle, made and verified now if there is none.
    pub fn keep(&self, id: &str) -> Result<Bundle<T>> {
        match self.find(id)? {
            Some(bundle) if self.is_stored(&bundle) => Ok(bundle),
            Some(bundle) => bundle.link_to(&self.stored),
            None => Err(Error::Refused(format!("{id} is neither in {} nor in the store", self.cached.display()))),
        }
    }

    /// Removes from the store every bundle whose id is not in `reachable`.
    pub fn collect(&self, reachable: &BTreeSet<impl Borrow<str> + Ord>) -> Result<()> {
        let draft = self.stored.join(".draft");
        files::remove(&draft)?;
        for folder in
            files::entries(&self.stored)?.iter().filter(|folder| !reachable.contains(files::name(folder).as_str()))
        {
            // The rename comes first, so that a crash cannot leave a partly deleted bundle under its id.
            files::rename(folder, &draft)?;
            files::remove(&draft)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_that_comes_again_is_the_newest_although_the_store_has_it() {
        let root = tempfile::tempdir().unwrap();
        let bundles =
            host_api_programs(&Folders { state: root.path().join("state"), cache: root.path().join("cache") });
        let draft = root.path().join("draft");
        let arrive = |content: &str| {
            files::create_folder(&draft).unwrap();
            files::write(&draft.join("etcd"), content).unwrap();
            let bundle = Bundle::seal(&draft, &bundles.cached, "", |_| content.to_owned()).unwrap();
            bundles.keep(&bundle.manifest.id).unwrap();
        };
        ["good", "bad", "good"].into_iter().for_each(arrive);
        let available = bundles.available().unwrap();
        assert_eq!(Vec::from_iter(available.iter().map(|bundle| bundle.manifest.contents.as_str())), ["good", "bad"]);
        assert!(available.iter().all(|bundle| bundles.is_stored(bundle)));
    }

    #[test]
    fn the_first_releases_programs_are_never_current() {
        let root = tempfile::tempdir().unwrap();
        let bundles =
            host_api_programs(&Folders { state: root.path().join("state"), cache: root.path().join("cache") });
        let arrive = |names: &[&str]| {
            let draft = root.path().join("draft");
            files::create_folder(&draft).unwrap();
            names.iter().for_each(|name| files::write(&draft.join(name), "").unwrap());
            Bundle::seal(&draft, &bundles.cached, "", |_| String::new()).unwrap().manifest.id
        };
        let of_the_release = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"];
        arrive(&of_the_release);
        assert!(bundles.current().unwrap().is_none());
        let complete = arrive(&HOST_API_PROGRAMS);
        arrive(&of_the_release);
        assert_eq!(bundles.current().unwrap().unwrap().manifest.id, complete);
    }

    #[test]
    fn a_kept_bundle_outlives_the_cache_until_nothing_reaches_it() {
        let root = tempfile::tempdir().unwrap();
        let folders = Folders { state: root.path().join("state"), cache: root.path().join("cache") };
        let (bundles, draft) = (host_api_programs(&folders), root.path().join("draft"));
        files::create_folder(&draft).unwrap();
        files::write(&draft.join("etcd"), "program").unwrap();
        let id = Bundle::seal(&draft, &bundles.cached, "", |_| String::new()).unwrap().manifest.id;

        bundles.keep(&id).unwrap();
        files::remove(&folders.cache).unwrap();
        bundles.collect(&BTreeSet::from([id.clone()])).unwrap();
        bundles.keep(&id).unwrap().verify().unwrap();

        bundles.collect(&BTreeSet::<String>::new()).unwrap();
        assert!(bundles.available().unwrap().is_empty());
    }
}
