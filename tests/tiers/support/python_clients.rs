//! kopf and the official Python client. kopf ignores a kubeconfig's `tls-server-name`, as many clients do.

use std::{path::Path, process::Command};

use super::{run, server_program};

/// Both clients create, watch and patch ConfigMaps with this kubeconfig, and delete them again. They need no node.
#[track_caller]
pub fn assert_python_clients_work(kubeconfig: &Path) {
    // scripts/install-python-clients writes this file last.
    let python = server_program("python/installed").with_file_name("bin/python");
    let mut command = Command::new(python);
    command.arg("tests/clients/check.py").env("KUBECONFIG", kubeconfig);
    // Tests run as root, and must leave no files of root's in the source tree.
    run(command.env("PYTHONDONTWRITEBYTECODE", "1"), &[]).ok();
}
