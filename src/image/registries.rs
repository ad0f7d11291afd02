//! Talking to OCI registries, with skopeo.

use std::path::Path;

use super::{Error, Reference, layout::Layout};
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
    pub(super) fn save(self, image: &Reference, folder: &Path, name: &str) -> Result<(), Error> {
        let subcommand = ["copy", "--quiet", "--retry-times=2", "--override-os=linux", "--override-arch=amd64"];
        let locations = [format!("docker://{image}"), format!("docker-archive:{name}:{image}")];
        run_in(folder, self.skopeo("--src-tls-verify", &subcommand, &locations)?, image)
    }

    /// The text of an artifact's manifest.
    pub fn manifest(self, of: &Reference) -> Result<String, Error> {
        run(self.skopeo("--tls-verify", &["inspect", "--raw"], &[format!("docker://{of}")])?, of)
    }

    /// Uploads the blobs that the registry lacks, and the manifest.
    pub fn push(self, layout: &Layout, to: &Reference) -> Result<(), Error> {
        let locations = [HERE.into(), format!("docker://{to}")];
        run_in(&layout.0, self.skopeo("--dest-tls-verify", &COPY, &locations)?, to)
    }

    /// Downloads the manifest, and the blobs for which `layout` has no file.
    pub fn pull(self, from: &Reference, layout: &Layout) -> Result<(), Error> {
        files::create_folder(&layout.0)?;
        files::remove(&layout.index())?;
        let locations = [format!("docker://{from}"), HERE.into()];
        run_in(&layout.0, self.skopeo("--src-tls-verify", &COPY, &locations)?, from)
    }
}

fn run_in(folder: &Path, mut skopeo: std::process::Command, remote: &Reference) -> Result<(), Error> {
    // In another folder, a relative path would name another file.
    for variable in ["REGISTRY_AUTH_FILE", "DOCKER_CONFIG"] {
        if let Some(path) = std::env::var_os(variable).and_then(|path| std::path::absolute(path).ok()) {
            skopeo.env(variable, path);
        }
    }
    skopeo.current_dir(folder);
    run(skopeo, remote).map(drop)
}

fn run(mut skopeo: std::process::Command, remote: &Reference) -> Result<String, Error> {
    program::run(&mut skopeo, "").map_err(|error| match error {
        // skopeo's last line starts with a timestamp. That is cut off, so that a repeated failure has the same text.
        host::Error::Program { output, .. } => {
            let last = output.lines().last().unwrap_or_default();
            let cause = last.split_once(" msg=").map_or(last, |(_, message)| message.trim_matches('"'));
            Error::Registry { reference: remote.to_string(), cause: cause.replace("\\\"", "\"") }
        }
        error => error.into(),
    })
}
