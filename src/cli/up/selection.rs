//! Leaving a cluster's kubeconfig, and printing the shell commands that select it.

use std::{io::IsTerminal, path::PathBuf};

use crate::{
    cli::{
        Result, Target,
        target::HostApi,
        terminal::{self, shell_word},
    },
    host::{files, folders::Folders},
    serve,
};

pub const FIRST_COMMAND: &str = "kubectl get nodes\n";

/// Where `up` leaves a cluster's kubeconfig.
pub fn kubeconfig_path(folders: &Folders, namespace: &str, name: &str) -> PathBuf {
    folders.state.join("kubeconfigs").join(format!("{namespace}.{name}"))
}

/// Saves the cluster's kubeconfig in the state folder, and returns the shell command that makes kubectl use it.
pub async fn save_kubeconfig(target: &Target, host: &HostApi, name: &str) -> Result<String> {
    let path = kubeconfig_path(&target.folders, &host.namespace, name);
    files::create_folder(path.parent().unwrap_or(&path))?;
    serve::write_if_changed(&path, &host.kubeconfig(name).await?)?;
    Ok(format!("export KUBECONFIG={}\n", shell_word(&path.to_string_lossy())))
}

/// Prints `lines`, the shell commands that select a cluster, with advice on standard error.
pub fn print_selection(target: &Target, is_served_here: bool, lines: &str) -> Result {
    let folders = &target.folders;
    let mut path_line = String::new();
    if which::which("kubectl").is_err()
        && let Some(folder) = folders.kubectl().parent().filter(|folder| folder.exists())
    {
        path_line = format!("export PATH={}:\"$PATH\"\n", shell_word(&folder.to_string_lossy()));
    }
    if is_served_here {
        let kubeconfig = shell_word(&folders.host_kubeconfig().to_string_lossy());
        eprintln!("\nTo manage clusters: kubectl --kubeconfig {kubeconfig} get nestkube");
    }
    if std::io::stdout().is_terminal() {
        eprintln!("To use this one, paste:\n");
    }
    terminal::verbatim(path_line + lines)
}
