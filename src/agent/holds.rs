//! Who may act on a VM: its own controller, or a snapshot.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use crate::k8s::controller::lock;

pub type Hold = tokio::sync::Mutex<()>;

#[derive(Default)]
pub struct Holds(Mutex<HashMap<String, Weak<Hold>>>);

impl Holds {
    pub fn of(&self, vm_uid: &str) -> Arc<Hold> {
        let mut all = lock(&self.0);
        all.retain(|_, hold| hold.strong_count() > 0);
        let hold = all.get(vm_uid).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(vm_uid.into(), Arc::downgrade(&hold));
        hold
    }
}
