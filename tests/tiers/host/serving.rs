//! `serve` and its embedded host API, on a host where no VM has room to boot.

use nestkube::host::files;
use serde_json::json;

use crate::support::{Installation, cluster, process_in};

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
