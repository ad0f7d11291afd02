//! One lock for each VM, so that its own controller and a snapshot never act on it at the same time.
//!
//! A snapshot pauses a VM while it copies the last of it. Without the lock, the VM's controller would find it paused and
//! resume it, and the copy would no longer match the saved memory.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use tokio::sync::OwnedMutexGuard;

use crate::{api::ids::Uid, k8s::controller::lock};

#[derive(Default)]
pub struct VmLock {
    mutex: Arc<tokio::sync::Mutex<()>>,
    paused_at: Mutex<Option<Instant>>,
}

pub struct VmGuard {
    vm_lock: Arc<VmLock>,
    _guard: OwnedMutexGuard<()>,
}

impl Drop for VmGuard {
    fn drop(&mut self) {
        self.vm_lock.set_paused(None);
    }
}

impl VmLock {
    pub async fn acquire(self: Arc<Self>) -> VmGuard {
        VmGuard { _guard: self.mutex.clone().lock_owned().await, vm_lock: self }
    }

    pub fn try_acquire(self: &Arc<Self>) -> Option<VmGuard> {
        Some(VmGuard { _guard: self.mutex.clone().try_lock_owned().ok()?, vm_lock: self.clone() })
    }

    /// For the holder to say since when it has paused the guest.
    pub fn set_paused(&self, since: Option<Instant>) {
        *lock(&self.paused_at) = since;
    }

    pub fn paused_for(&self) -> Duration {
        lock(&self.paused_at).map_or(Duration::ZERO, |since| since.elapsed())
    }
}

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
