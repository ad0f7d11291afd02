//! Keeping the sample's snapshot between tests and between runs, as a stopped state folder in the build folder.
//!
//! A run reuses what an earlier one saved while the [`Stamp`] fits. With `CI` set, or `NESTKUBE_TEST_FRESH=1`, it uses
//! only what it has saved itself. Use that after changing how nestkube sets up a new node, which no stamp notices.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
};

use nestkube::{
    api::{SignedDuration, Timestamp, ids, machine::Accelerator},
    host::{files, store},
    vm::host_profile::HostProfile,
};
use serde::{Deserialize, Serialize};

use super::sample::SNAPSHOT;
use crate::support::{Installation, Kubectl, SAMPLE, node_image, real_folders, run, stage};

const BUILD_FOLDER: &str = env!("CARGO_TARGET_TMPDIR");
/// Well within the life of the cluster's certificates.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// The large parts of a state folder. nestkube never changes a file there in place, so copies may be hard links.
const IMMUTABLE: [&str; 2] = ["snapshots", "store"];
/// The parts that only describe running processes.
const NOT_SAVED: [&str; 2] = ["serve", "agent"];

static IS_FROM_THIS_RUN: AtomicBool = AtomicBool::new(false);

/// Says what the saved folder was made from. It is written last and removed first, so a half-made folder has none.
#[derive(Serialize, Deserialize)]
struct Stamp {
    inputs: String,
    platform: HostProfile,
    accelerator: Accelerator,
    saved_at: Timestamp,
}

impl Stamp {
    fn fits(&self) -> bool {
        self.inputs == inputs()
            && self.platform.incompatibility(&HostProfile::here().unwrap(), self.accelerator, false).is_none()
            && (self.accelerator == Accelerator::Emulated || Path::new("/dev/kvm").exists())
            && Timestamp::now() < self.saved_at + MAX_AGE
    }
}

/// A digest of the node image, the host API's programs, and the code and manifest that decide what the snapshot has.
fn inputs() -> String {
    let programs = store::host_api_programs(&real_folders()).available().unwrap().remove(0);
    let inputs = [
        &node_image().manifest.id,
        &programs.manifest.id,
        &fs::read_to_string(SAMPLE).unwrap(),
        include_str!("sample.rs"),
        include_str!("saved.rs"),
        include_str!("work.rs"),
        include_str!("../support/archives.rs"),
    ];
    ids::fingerprint(inputs.join("\0"), 16)
}

fn folder() -> PathBuf {
    Path::new(BUILD_FOLDER).join("sample-snapshot")
}

/// Keeps other runs off the saved folder until it is dropped.
fn lock() -> File {
    fs::create_dir_all(BUILD_FOLDER).unwrap();
    let lock = File::open(BUILD_FOLDER).unwrap();
    lock.lock().unwrap();
    lock
}

fn copy_state(from: &Path, to: &Path) {
    files::create_folder(to).unwrap();
    for part in files::entries(from).unwrap() {
        let name = files::name(&part);
        let copy = |flags: &[&str]| {
            let mut command = Command::new("cp");
            run(
                command.args(["--recursive", "--no-dereference", "--preserve=mode"]).args(flags).arg(&part).arg(to),
                &[],
            )
        };
        // Linking fails if the build folder is on another file system than the tests' folders.
        let is_linked = IMMUTABLE.contains(&name.as_str()) && copy(&["--link"]).succeeded();
        if !is_linked && !NOT_SAVED.contains(&name.as_str()) {
            files::remove(&to.join(&name)).unwrap();
            copy(&[]).ok();
        }
    }
}

/// Stops the `serve` of an installation that has the snapshot and no cluster, and saves it in place of any other.
pub fn save(installation: &Installation, host: &Kubectl) {
    stage("saving the snapshot for other tests");
    let source = host.get(&format!("lcs/{SNAPSHOT}"))["status"]["source"].take();
    let accelerator = serde_json::from_value(source["accelerator"].clone()).unwrap();
    // A test that waits for an Event must not find the parent's.
    host.run("delete --raw /api/v1/namespaces/default/events").ok();
    installation.stop_serve();

    let (_lock, folder) = (lock(), folder());
    files::remove(&folder.join("stamp.json")).unwrap();
    files::remove(&folder).unwrap();
    copy_state(&installation.folders.state, &folder.join("state"));
    // Tests run as root, and the build folder's owner must still be able to clean it.
    let give_away = ["-type", "d", "-exec", "chown", "--reference", BUILD_FOLDER, "{}", "+"];
    run(Command::new("find").arg(&folder).args(give_away), &[]).ok();
    run(Command::new("find").arg(&folder).args(["-type", "f", "-exec", "sync", "{}", "+"]), &[]).ok();
    let stamp =
        Stamp { inputs: inputs(), platform: HostProfile::here().unwrap(), accelerator, saved_at: Timestamp::now() };
    files::write_json(&folder.join("stamp.json"), &stamp).unwrap();
    IS_FROM_THIS_RUN.store(true, Ordering::Relaxed);
}

/// Gives a new installation a copy of the saved state folder. Returns false if there is none that this run may use.
pub fn restore(installation: &Installation) -> bool {
    let wants_fresh = env::var_os("CI").is_some() || env::var_os("NESTKUBE_TEST_FRESH").is_some_and(|it| it == "1");
    if wants_fresh && !IS_FROM_THIS_RUN.load(Ordering::Relaxed) {
        return false;
    }
    let (_lock, folder) = (lock(), folder());
    // A stamp that cannot be read is from another version of this file.
    let fits = files::read_json::<Stamp>(&folder.join("stamp.json")).ok().flatten().is_some_and(|stamp| stamp.fits());
    if fits {
        copy_state(&folder.join("state"), &installation.folders.state);
    }
    fits
}
