//! How this process, and all that it starts, shares the host's CPUs.

use std::time::Duration;

use super::{Context, Result};

/// This niceness gives about a third of an ordinary process's share of a CPU.
const YIELDING_NICENESS: i32 = 5;
const LONG_TIME_SLICE: Duration = Duration::from_millis(30);

pub fn lower_priority() -> Result<()> {
    rustix::process::nice(YIELDING_NICENESS).doing("lower the priority")?;
    // With autogroup scheduling only the niceness of the session's group counts. Without it, this file is missing.
    let _ = std::fs::write("/proc/self/autogroup", YIELDING_NICENESS.to_string());
    Ok(())
}

/// Switches to `SCHED_BATCH` with a long time slice. A thread that wakes then does not preempt another, and runs longer
/// once it has a CPU. Its share of the CPU stays the same.
///
/// Linux before 6.12 ignores the length. If the host refuses the request, the process is only slower, so that is no
/// error.
pub fn request_long_time_slices() {
    let Ok(niceness) = rustix::process::getpriority_process(None) else { return };
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_BATCH as u32,
        sched_flags: 0,
        sched_nice: niceness,
        sched_priority: 0,
        sched_runtime: LONG_TIME_SLICE.as_nanos() as u64,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel reads no more of `attributes` than the size that they state.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}
