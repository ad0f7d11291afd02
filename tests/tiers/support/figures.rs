//! CPU times and medians, for the benchmarks.

use std::fs;

use super::processes;

/// The sum of the first `count` of a process's times: its own user and system time, and then its ended children's.
fn seconds_of(pid: u32, count: usize) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let ticks = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(count).map(|it| it.parse::<f64>().unwrap());
    ticks.sum::<f64>() / rustix::param::clock_ticks_per_second() as f64
}

/// A process's own user and system time.
pub fn cpu_seconds(pid: u32) -> f64 {
    assert!(super::alive(pid));
    seconds_of(pid, 2)
}

/// The CPU seconds so far of the QEMUs, and of all else that nestkube runs, the host API included.
pub fn cpu_of_guests_and_rest() -> [f64; 2] {
    let mut seconds = [0.0; 2];
    for (pid, command) in processes().into_iter().filter(|(pid, command)| *pid != 1 && !command.contains("far_link.py"))
    {
        seconds[usize::from(!command.starts_with("qemu-system"))] += seconds_of(pid, 4);
    }
    seconds
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
