//! `serve` and its embedded host API, on a host where no VM has room to boot.

use nestkube::host::{
    files,
    launcher::{Confinement, Handover, Order},
    program,
};
use serde_json::json;

use crate::support::{Installation, alive, cluster, eventually, kill, process_in, scratch, when};

#[test]
fn clusters_without_room_are_deleted_whatever_else_is_in_the_state_folder() {
    let installation = Installation::new();
    let (folders, host) = (&installation.folders, installation.serve(&["--memory-limit", "1Gi"]));
    host.apply(&cluster("a", json!({"acceleration": "Emulated"})));
    host.wait("lc/a", "Ready", "False InsufficientMemory", 120);

    for parent in [folders.vms(), folders.sites(), folders.snapshots()] {
        files::create_folder(&parent.join("foreign")).unwrap();
        for stray in ["notes.txt", "foreign/owner.json", "foreign/vm.json"] {
            files::write(&parent.join(stray), "not JSON").unwrap();
        }
    }
    installation.run("down --all --timeout 60s").ok();
    assert_eq!(process_in(&folders.serve()), None);
    assert!(folders.vms().join("notes.txt").exists());
}

#[test]
fn a_trials_process_ends_with_its_caller_and_a_vms_does_not() {
    let [vm, trial] = [super::launcher(), super::launcher().tied()].map(|launcher| {
        let folder = scratch();
        let (program, arguments) = (program::find("sleep").unwrap(), vec!["sleep".into(), "600".into()]);
        let order =
            Order { program, arguments, confinement: Confinement::OwnFiles, yields: false, takes_long_turns: false };
        let caller = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(launcher.launch(folder.path(), order, Handover::default())).unwrap();
            process_in(folder.path()).unwrap()
        });
        caller.join().unwrap()
    });
    eventually("the trial to end", 30, || when(alive(trial), |alive| !alive));
    assert!(alive(vm));
    kill(vm);
}

#[test]
fn a_full_standard_error_is_no_panic() {
    let (installation, full) = (Installation::without_images(), std::fs::File::create("/dev/full").unwrap());
    // `serve` logs its metrics address, and then prints that this names no server.
    let kubeconfig = installation.root.path().join("kubeconfig");
    files::write(&kubeconfig, "kind: Config").unwrap();
    let status = installation.command().args(["serve", "--kubeconfig"]).arg(kubeconfig).stderr(full).status().unwrap();
    assert!(installation.folders.serve().exists());
    assert_eq!(status.code(), Some(1));
}
