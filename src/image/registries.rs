//! Talking to OCI registries, with skopeo.

use std::path::Path;

use super::{Error, Progress, Reference, layout::Layout};
use crate::host::{self, files, program, tools};

/// The OCI layout in skopeo's working folder. skopeo cuts a path at any colon, so it is given none.
const HERE: &str = "oci:.";
const COPY: [&str; 4] = ["copy", "--quiet", "--preserve-digests", "--retry-times=2"];

// How registries are contacted. clap would show a doc comment here as the command's description.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Registries {
    /// Allow plain HTTP, and certificates that do not verify. A pull by digest is verified all the same.
    #[arg(long, env = "NESTKUBE_INSECURE_REGISTRY", value_parser = clap::builder::BoolishValueParser::new())]
    insecure_registry: bool,
}

impl Registries {
    /// A skopeo command. `verify` is the name of the subcommand's option for TLS verification. That option is given
    /// only with `--insecure-registry`, so that registries.conf decides otherwise.
    fn skopeo(self, verify: &str, subcommand: &[&str], locations: &[String]) -> host::Result<std::process::Command> {
        let mut command = program::command(tools::SKOPEO.path()?);
        let timeout = if subcommand[0] == "copy" { "2h" } else { "2m" };
        command.args(["--command-timeout", timeout]).args(subcommand);
        command.args(self.insecure_registry.then(|| format!("{verify}=false"))).args(locations);
        program::die_with_parent(&mut command);
        Ok(command)
    }

    /// Saves a container image for the nodes' platform as a Docker archive, in the file `name` in `folder`.
    pub(super) fn save(
        self,
        image: &Reference,
        folder: &Path,
        name: &str,
        progress: Progress<'_>,
    ) -> Result<(), Error> {
        let subcommand = ["copy", "--quiet", "--retry-times=2", "--override-os=linux", "--override-arch=amd64"];
        let locations = [format!("docker://{image}"), format!("docker-archive:{name}:{image}")];
        let watch = |_: u32| progress.bytes(files::space_of(folder), None);
        run_in(folder, self.skopeo("--src-tls-verify", &subcommand, &locations)?, image, &watch)
    }

    /// The text of an artifact's manifest.
    pub fn manifest(self, of: &Reference) -> Result<String, Error> {
        run(self.skopeo("--tls-verify", &["inspect", "--raw"], &[format!("docker://{of}")])?, of, None)
    }

    /// Uploads the blobs that the registry lacks, and the manifest.
    pub fn push(self, layout: &Layout, to: &Reference, progress: Progress<'_>) -> Result<(), Error> {
        let locations = [HERE.into(), format!("docker://{to}")];
        let total = files::space_of(&layout.0);
        // skopeo prints its progress only for people. It reads each blob as it sends it, and little else.
        let watch =
            |id: u32| bytes_read_by(id).into_iter().for_each(|read| progress.bytes(read.min(total), Some(total)));
        run_in(&layout.0, self.skopeo("--dest-tls-verify", &COPY, &locations)?, to, &watch)?;
        progress.bytes(total, Some(total));
        Ok(())
    }

    /// Downloads the manifest, and the blobs for which `layout` has no file. `total` is the size of all that it then has.
    pub fn pull(self, from: &Reference, layout: &Layout, total: u64, progress: Progress<'_>) -> Result<(), Error> {
        files::create_folder(&layout.0)?;
        files::remove(&layout.index())?;
        let locations = [format!("docker://{from}"), HERE.into()];
        let watch = |_: u32| progress.bytes(files::space_of(&layout.0).min(total), Some(total));
        run_in(&layout.0, self.skopeo("--src-tls-verify", &COPY, &locations)?, from, &watch)?;
        progress.bytes(total, Some(total));
        Ok(())
    }
}

fn bytes_read_by(process: u32) -> Option<u64> {
    let counters = std::fs::read_to_string(format!("/proc/{process}/io")).ok()?;
    counters.lines().find_map(|line| line.strip_prefix("rchar: ")?.parse().ok())
}

fn run_in(
    folder: &Path,
    mut skopeo: std::process::Command,
    remote: &Reference,
    watch: &(dyn Fn(u32) + Sync),
) -> Result<(), Error> {
    // In another folder, a relative path would name another file.
    for variable in ["REGISTRY_AUTH_FILE", "DOCKER_CONFIG"] {
        if let Some(path) = std::env::var_os(variable).and_then(|path| std::path::absolute(path).ok()) {
            skopeo.env(variable, path);
        }
    }
    skopeo.current_dir(folder);
    run(skopeo, remote, Some(watch)).map(drop)
}

fn run(
    mut skopeo: std::process::Command,
    remote: &Reference,
    watch: Option<&(dyn Fn(u32) + Sync)>,
) -> Result<String, Error> {
    program::run_watched(&mut skopeo, "", watch).map_err(|error| match error {
        // skopeo's last line starts with a timestamp. That is cut off, so that a repeated failure has the same text.
        host::Error::Program { output, .. } => {
            let last = output.lines().last().unwrap_or_default();
            let cause = last.split_once(" msg=").map_or(last, |(_, message)| message.trim_matches('"'));
            Error::Registry { reference: remote.to_string(), cause: cause.replace("\\\"", "\"") }
        }
        error => error.into(),
    })
}
