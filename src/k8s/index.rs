//! A watched cache that finds a group's members without a scan, and keeps only what its user needs of each object.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex},
};

use futures::{StreamExt, stream, stream::BoxStream};
use kube::{
    Api, ResourceExt,
    runtime::{
        reflector::{ObjectRef, Store},
        watcher::Event,
    },
};
use tokio::sync::watch;

use super::{
    cache::{self, Kind},
    controller::lock,
};

/// A namespace and a name, either of which may be empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(format!("{namespace}/{name}").into())
    }

    pub fn of(object: &impl kube::Resource) -> Self {
        Self::new(object.meta().namespace.as_deref().unwrap_or_default(), &object.name_any())
    }

    /// Another name in the same namespace. The empty one stands for the namespace itself.
    pub fn beside(&self, name: &str) -> Self {
        Self::new(self.parts().0, name)
    }

    pub fn find_in<K: Kind>(&self, store: &Store<K>) -> Option<Arc<K>> {
        let (namespace, name) = self.parts();
        store.get(&if namespace.is_empty() { ObjectRef::new(name) } else { ObjectRef::new(name).within(namespace) })
    }

    pub fn parts(&self) -> (&str, &str) {
        self.0.split_once('/').unwrap_or_default()
    }
}

struct Table<T> {
    /// By the object's own key.
    groups: HashMap<Key, Key>,
    /// By the group's key, and then the object's.
    members: BTreeMap<(Key, Key), Arc<T>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { groups: HashMap::new(), members: BTreeMap::new() }
    }
}

impl<T: PartialEq> Table<T> {
    /// Returns the groups that have changed.
    fn set(&mut self, id: Key, entry: Option<(Key, T)>) -> BTreeSet<Key> {
        let before = self.groups.remove(&id).map(|group| (self.members.remove(&(group.clone(), id.clone())), group));
        let after = entry.map(|(group, member)| (Some(Arc::new(member)), group));
        if let Some((Some(member), group)) = &after {
            self.groups.insert(id.clone(), group.clone());
            self.members.insert((group.clone(), id), member.clone());
        }
        if before == after {
            BTreeSet::new()
        } else {
            before.into_iter().chain(after).map(|(_, group)| group).collect()
        }
    }
}

pub struct Index<T> {
    table: Arc<Mutex<Table<T>>>,
    filled: watch::Receiver<bool>,
}

impl<T: PartialEq + Send + Sync + 'static> Index<T> {
    /// `digest` gives an object's group and what to keep of it. Polling the stream keeps the cache current.
    pub fn watch<K: Kind>(
        api: Api<K>,
        labels: &str,
        digest: impl Fn(K) -> Option<(Key, T)> + Send + 'static,
    ) -> (Self, BoxStream<'static, Key>) {
        let (table, (fill, filled)) = (Arc::new(Mutex::new(Table::default())), watch::channel(false));
        let (shared, mut unlisted) = (table.clone(), BTreeSet::new());
        // A new listing is taken in object by object, so that it never needs a second table.
        let changes = cache::events(api, labels).flat_map(move |event| {
            let mut table = lock(&shared);
            stream::iter(match event {
                Event::Init => {
                    unlisted = table.groups.keys().cloned().collect();
                    BTreeSet::new()
                }
                Event::InitApply(object) | Event::Apply(object) => {
                    unlisted.remove(&Key::of(&object));
                    table.set(Key::of(&object), digest(object))
                }
                Event::Delete(object) => table.set(Key::of(&object), None),
                Event::InitDone => {
                    let gone = std::mem::take(&mut unlisted).into_iter().flat_map(|id| table.set(id, None)).collect();
                    fill.send_replace(true);
                    gone
                }
            })
        });
        (Self { table, filled }, changes.boxed())
    }

    /// A cache of a kind that is not watched.
    pub fn empty() -> (Self, BoxStream<'static, Key>) {
        (Self { table: Arc::default(), filled: watch::channel(true).1 }, stream::pending().boxed())
    }

    pub async fn filled(&self) {
        let _ = self.filled.clone().wait_for(|filled| *filled).await;
    }

    /// Sorted by namespace and name.
    pub fn get(&self, group: &Key) -> Vec<Arc<T>> {
        let table = lock(&self.table);
        let from_first = table.members.range((group.clone(), Key("".into()))..);
        from_first.take_while(|((key, _), _)| key == group).map(|(_, member)| member.clone()).collect()
    }

    /// By the object's own key.
    pub fn find(&self, id: &Key) -> Option<Arc<T>> {
        let table = lock(&self.table);
        table.members.get(&(table.groups.get(id)?.clone(), id.clone())).cloned()
    }

    pub fn all(&self) -> Vec<(Key, Arc<T>)> {
        lock(&self.table).members.iter().map(|((group, _), member)| (group.clone(), member.clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_in_one_group_and_only_a_change_is_announced() {
        let (groups, key) = (Index::<u8>::empty().0, |name: &str| Key::new("space", name));
        let set = |id: &str, entry: Option<(&str, u8)>| {
            Vec::from_iter(lock(&groups.table).set(key(id), entry.map(|(group, member)| (key(group), member))))
        };
        assert_eq!(set("x", Some(("a", 1))), [key("a")]);
        assert_eq!(set("x", Some(("a", 1))), []);
        set("y", Some(("a-b", 2)));
        assert_eq!(groups.get(&key("a")), [1.into()]);

        assert_eq!(set("x", Some(("a-b", 1))), [key("a"), key("a-b")]);
        assert_eq!((groups.get(&key("a")), groups.get(&key("a-b"))), (vec![], vec![1.into(), 2.into()]));
        assert_eq!(set("x", None), [key("a-b")]);
        assert_eq!(groups.all().len(), 1);
    }
}
