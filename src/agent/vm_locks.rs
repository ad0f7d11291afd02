//! One lock for each VM, so that its own controller and a snapshot never act on it at the same time.
//!
//! A snapshot pauses a VM while it copies the disks. Without the lock, the VM's controller would find it paused and
//! resume it, and the copy would no longer match the saved memory.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use crate::{api::ids::Uid, k8s::controller::lock};

pub type VmLock = tokio::sync::Mutex<()>;

/// By the NodeVM's UID. An entry lasts only while someone uses its lock.
#[derive(Default)]
pub struct VmLocks(Mutex<HashMap<Uid, Weak<VmLock>>>);

impl VmLocks {
    pub fn of(&self, vm_uid: &Uid) -> Arc<VmLock> {
        let mut locks = lock(&self.0);
        locks.retain(|_, vm_lock| vm_lock.strong_count() > 0);
        let vm_lock = locks.get(vm_uid).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(vm_uid.clone(), Arc::downgrade(&vm_lock));
        vm_lock
    }
}
