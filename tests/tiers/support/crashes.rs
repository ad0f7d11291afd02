//! Runs nestkube so that it kills itself after each action that it has not been killed after yet.

use std::{
    fs,
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use nestkube::host::files;

use super::{assert_has, scratch, stage};

/// Starts the program again and again until `has_converged`, and expects `actions` among those that it died after.
#[track_caller]
pub fn converge_despite_crashes(
    what: &str,
    prepare: impl Fn() -> Command,
    has_converged: impl Fn() -> bool,
    actions: &[&str],
) {
    stage(what);
    let (folder, mut starts) = (scratch(), 0);
    let (journal, log) = (folder.path().join("journal"), folder.path().join("log"));
    let story = || format!("{}\n{}", files::tail(&journal, 999), files::tail(&log, 20));
    let mut survivor = 'restarts: loop {
        // Each run has its own timeout, since a slow machine takes longer for all of them than any limit should allow.
        starts += 1;
        assert!(starts < 500, "{what} keeps finding new actions:\n{}", story());
        let mut command = prepare();
        command.env("NESTKUBE_CRASH_JOURNAL", &journal).stdout(Stdio::null()).stderr(files::append(&log).unwrap());
        let (mut child, started) = (command.spawn().unwrap(), Instant::now());
        let ended = loop {
            assert!(started.elapsed().as_secs() < 900, "{what} does not converge:\n{}", story());
            std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_secs(2)));
            match child.try_wait().unwrap() {
                Some(status) => break status,
                // Most runs crash within a second, and checking for convergence would cost more than they do.
                None if started.elapsed().as_secs() >= 1 && has_converged() => break 'restarts child,
                None => {}
            }
        };
        assert_eq!(ended.signal(), Some(9), "{}", story());
    };
    survivor.kill().unwrap();
    survivor.wait().unwrap();
    let crashes = fs::read_to_string(&journal).unwrap();
    assert_has(&crashes, actions);
    eprintln!("  converged after {} crashes", crashes.lines().count());
}
