//! A watched cache that is indexed by a key, such as the cluster that each object belongs to.
//!
//! Unlike kube's `Store`, an [`Index`] finds a group's members without scanning all objects, and can keep a small
//! summary of each object in place of the whole.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    sync::{Arc, Mutex},
};

use futures::{StreamExt, stream, stream::BoxStream};
use kube::{
    Api, Resource, ResourceExt,
    runtime::{
        reflector::{self, ObjectRef, Store},
        watcher::Event,
    },
};
use tokio::sync::watch;

use super::{
    cache::{self, Kind},
    controller::lock,
};

/// A namespace and a name. The namespace is empty for a cluster-scoped object, and an empty name stands for the
/// namespace itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(format!("{namespace}/{name}").into())
    }

    pub fn of(object: &impl Resource) -> Self {
        Self::new(object.meta().namespace.as_deref().unwrap_or_default(), &object.name_any())
    }

    pub(super) fn of_ref<K: Resource>(object: &ObjectRef<K>) -> Self {
        Self::new(object.namespace.as_deref().unwrap_or_default(), &object.name)
    }

    /// The key of another name in the same namespace.
    pub fn beside(&self, name: &str) -> Self {
        Self::new(self.namespace(), name)
    }

    pub fn find_in<K: Kind>(&self, store: &Store<K>) -> Option<Arc<K>> {
        store.get(&self.object_ref())
    }

    pub(super) fn object_ref<K: Kind>(&self) -> ObjectRef<K> {
        match self.parts() {
            ("", name) => ObjectRef::new(name),
            (namespace, name) => ObjectRef::new(name).within(namespace),
        }
    }

    /// The namespace and the name.
    pub fn parts(&self) -> (&str, &str) {
        self.0.split_once('/').unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.parts().0
    }

    pub fn name(&self) -> &str {
        self.parts().1
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

struct Table<T> {
    /// Each object's group, by the object's key.
    groups: HashMap<Key, Key>,
    /// What is kept of each object, by the group's key and then the object's.
    members: BTreeMap<(Key, Key), Arc<T>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { groups: HashMap::new(), members: BTreeMap::new() }
    }
}

impl<T: PartialEq> Table<T> {
    /// Sets an object's group and value, or removes the object. Returns the groups that have changed.
    fn set(&mut self, object: Key, entry: Option<(Key, Arc<T>)>) -> BTreeSet<Key> {
        let before = self.remove(&object);
        if let Some((group, member)) = &entry {
            self.groups.insert(object.clone(), group.clone());
            self.members.insert((group.clone(), object), member.clone());
        }
        if before == entry {
            return BTreeSet::new();
        }
        before.into_iter().chain(entry).map(|(group, _)| group).collect()
    }

    fn remove(&mut self, object: &Key) -> Option<(Key, Arc<T>)> {
        let group = self.groups.remove(object)?;
        let member = self.members.remove(&(group.clone(), object.clone()))?;
        Some((group, member))
    }
}

pub struct Index<T> {
    table: Arc<Mutex<Table<T>>>,
    filled: watch::Receiver<bool>,
}

impl<T: PartialEq + Send + Sync + 'static> Index<T> {
    /// Watches the objects that match `labels`. `summarize` returns an object's group and what to keep of it, or `None`
    /// to leave it out. The stream yields each group that changes, and the index is updated only while it is polled.
    pub fn watch<K: Kind>(
        api: Api<K>,
        labels: &str,
        summarize: impl Fn(K) -> Option<(Key, T)> + Send + 'static,
    ) -> (Self, BoxStream<'static, Key>) {
        let table = Arc::new(Mutex::new(Table::default()));
        let (set_filled, filled) = watch::channel(false);
        let index = Self { table: table.clone(), filled };
        // A relist updates the table in place, so that memory does not double. The objects that it has not mentioned
        // by its end have been deleted.
        let mut unlisted = BTreeSet::new();
        let changes = cache::events(api, labels).flat_map(move |event| {
            let mut table = lock(&table);
            stream::iter(match event {
                Event::Init => {
                    unlisted = table.groups.keys().cloned().collect();
                    BTreeSet::new()
                }
                Event::InitApply(object) | Event::Apply(object) => {
                    let key = Key::of(&object);
                    unlisted.remove(&key);
                    table.set(key, summarize(object).map(|(group, summary)| (group, Arc::new(summary))))
                }
                Event::Delete(object) => table.set(Key::of(&object), None),
                Event::InitDone => {
                    let deleted = std::mem::take(&mut unlisted);
                    let changed = deleted.into_iter().flat_map(|key| table.set(key, None)).collect();
                    set_filled.send_replace(true);
                    changed
                }
            })
        });
        (index, changes.boxed())
    }

    /// Watches all objects of a kind that has a controller of its own, which needs them in a `Store`. The index and the
    /// store share one watch and one copy of each object. Otherwise this is like [`Self::watch`].
    pub fn watch_with_store(api: Api<T>, group_of: fn(&T) -> Key) -> (Self, Store<T>, BoxStream<'static, Key>)
    where
        T: Kind,
    {
        let table = Arc::new(Mutex::new(Table::default()));
        let (set_filled, filled) = watch::channel(false);
        let index = Self { table: table.clone(), filled };
        let (store, mut writer) = reflector::store();
        let changes = cache::events(api, "").flat_map(move |event| {
            let ends_list = matches!(event, Event::InitDone);
            let (mut table, mut changed) = (lock(&table), BTreeSet::new());
            for object in cache::apply(&mut writer, event) {
                let key = Key::of(&*object);
                let entry = key.find_in(&writer.as_reader()).map(|stored| (group_of(&stored), stored));
                changed.extend(table.set(key, entry));
            }
            if ends_list {
                set_filled.send_replace(true);
            }
            stream::iter(changed)
        });
        (index, store, changes.boxed())
    }

    /// An index that stays empty, for a kind that is not watched.
    pub fn empty() -> (Self, BoxStream<'static, Key>) {
        (Self { table: Arc::default(), filled: watch::channel(true).1 }, stream::pending().boxed())
    }

    /// Waits until the first list is complete.
    pub async fn filled(&self) {
        let _ = self.filled.clone().wait_for(|filled| *filled).await;
    }

    /// The members of a group, sorted by namespace and name.
    pub fn get(&self, group: &Key) -> Vec<Arc<T>> {
        let table = lock(&self.table);
        let from_first = table.members.range((group.clone(), Key("".into()))..);
        from_first.take_while(|((key, _), _)| key == group).map(|(_, member)| member.clone()).collect()
    }

    /// One object, by its own key.
    pub fn find(&self, object: &Key) -> Option<Arc<T>> {
        let table = lock(&self.table);
        table.members.get(&(table.groups.get(object)?.clone(), object.clone())).cloned()
    }

    /// All objects, each with its group.
    pub fn all(&self) -> Vec<(Key, Arc<T>)> {
        lock(&self.table).members.iter().map(|((group, _), member)| (group.clone(), member.clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_in_one_group_and_only_a_change_is_reported() {
        let (index, key) = (Index::<u8>::empty().0, |name: &str| Key::new("space", name));
        let set = |id: &str, entry: Option<(&str, u8)>| {
            Vec::from_iter(lock(&index.table).set(key(id), entry.map(|(group, member)| (key(group), Arc::new(member)))))
        };
        assert_eq!(set("x", Some(("a", 1))), [key("a")]);
        assert_eq!(set("x", Some(("a", 1))), []);
        set("y", Some(("a-b", 2)));
        assert_eq!(index.get(&key("a")), [1.into()]);

        assert_eq!(set("x", Some(("a-b", 1))), [key("a"), key("a-b")]);
        assert_eq!((index.get(&key("a")), index.get(&key("a-b"))), (vec![], vec![1.into(), 2.into()]));
        assert_eq!(set("x", None), [key("a-b")]);
        assert_eq!(index.all().len(), 1);
    }
}
