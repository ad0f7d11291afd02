//! Whether all of a guest's clocks run on after a restore.

/// For a guest's root. It prints the uptime and the scheduler's clock before and after a sleep of one second.
pub const READ_CLOCKS: &str = r#"
clocks() { awk 'NR == 1 { printf "%s ", $1 } $1 == "sched_clk" { printf "%f ", $3 / 1000; exit }' /proc/uptime /sys/kernel/debug/sched/debug; }
clocks; sleep 1; clocks"#;

/// `printed` is the output of [`READ_CLOCKS`]. A clock that a restore has set back is off by the guest's whole uptime.
#[track_caller]
pub fn assert_clocks_run(printed: &str) {
    let seconds = Vec::from_iter(printed.split_whitespace().map(|number| number.parse::<f64>().unwrap()));
    let [uptime, scheduler, later_uptime, later_scheduler] = seconds[..] else { panic!("{printed}") };
    eprintln!("  uptime {uptime} s, the scheduler's clock {scheduler} s, `sleep 1` {:.2} s", later_uptime - uptime);
    assert!((uptime - scheduler).abs() < 3.0 && (later_uptime - later_scheduler).abs() < 3.0, "{printed}");
    // The upper bound leaves a busy guest time to start its programs.
    for slept in [later_uptime - uptime, later_scheduler - scheduler] {
        assert!((0.98..10.0).contains(&slept), "{printed}");
    }
}
