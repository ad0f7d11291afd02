//! For tests of recovery: with `NESTKUBE_CRASH_JOURNAL` set to a file, the process kills itself after each action that
//! is not listed there yet, and lists it.

use std::{
    fs::File,
    io::Write,
    path::PathBuf,
    sync::{LazyLock, Mutex},
};

use rustix::process::{Signal, getpid, kill_process};

use super::controller::lock;

static JOURNAL: LazyLock<Option<Mutex<PathBuf>>> =
    LazyLock::new(|| std::env::var_os("NESTKUBE_CRASH_JOURNAL").map(|path| Mutex::new(path.into())));

/// Returns a guard to keep during an action. With a journal, only one action runs at a time. Otherwise the crash after
/// one could interrupt another that has taken effect but is not listed yet.
pub async fn exclusive() -> Option<tokio::sync::MutexGuard<'static, ()>> {
    static ACTION: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    JOURNAL.as_ref()?;
    Some(ACTION.lock().await)
}

/// Kills the process if the action is new. `action` describes it in one line, which must be the same in a later
/// process.
pub fn after(action: impl FnOnce() -> String) {
    let Some(journal) = JOURNAL.as_ref().map(lock) else { return };
    let known = std::fs::read_to_string(&*journal).unwrap_or_default();
    // Each process has a public key of its own, which would make the same patch a new action every time.
    let is_key = |word: &&str| word.len() == 64 && hex::decode(word).is_ok();
    let action = Vec::from_iter(action().split('"').filter(|word| !is_key(word))).join("\"");
    let is_new = known.lines().all(|line| line != action);
    let list =
        || File::options().create(true).append(true).open(&*journal)?.write_all(format!("{action}\n").as_bytes());
    if is_new && list().is_ok() {
        let _ = kill_process(getpid(), Signal::KILL);
    }
}

/// The name of an enum's variant, without its fields.
pub fn variant(action: &impl std::fmt::Debug) -> String {
    format!("{action:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}
