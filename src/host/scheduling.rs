//! How this process, and all that it starts, shares the host's CPUs.

use std::time::Duration;

use super::{Context, Result};

/// About a third of an ordinary process's share.
const YIELDING_NICENESS: i32 = 5;
const LONG_TURN: Duration = Duration::from_millis(30);

pub fn give_way() -> Result<()> {
    rustix::process::nice(YIELDING_NICENESS).doing("lower the priority")?;
    // Where each session is scheduled as a group, that group's niceness is the one that counts.
    let _ = std::fs::write("/proc/self/autogroup", YIELDING_NICENESS.to_string());
    Ok(())
}

/// A thread that wakes then waits for its turn, and its turns are long. Its share stays the same.
/// Linux before 6.12 ignores the length. A host that refuses it all is only slower, so that is no error.
pub fn take_long_turns() {
    let Ok(niceness) = rustix::process::getpriority_process(None) else { return };
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_BATCH as u32,
        sched_flags: 0,
        sched_nice: niceness,
        sched_priority: 0,
        sched_runtime: LONG_TURN.as_nanos() as u64,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel reads no more of `attributes` than the size that they state.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}
