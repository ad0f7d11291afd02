//! Moving node images between hosts, through an archive or, with skopeo, a registry.

use std::{
    io::{Read, Write},
    path::Path,
};

use super::{
    Error, Progress, Reference,
    cache::{CacheLock, PinnedImage},
    layout::{self, Layout, Manifest},
};
use crate::api::image::ImageChoice;
use crate::host::{
    self, Context,
    folders::Folders,
    program,
    store::{self, NodeImage},
    tools,
};

/// In the work folder. skopeo is given the relative path, since it would end the name at a colon.
const LAYOUT: &str = "layout";

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Registries {
    /// Allow plain HTTP, and certificates that do not verify. A pull by digest is verified all the same.
    #[arg(long, env = "NESTKUBE_INSECURE_REGISTRY", value_parser = clap::builder::BoolishValueParser::new())]
    insecure_registry: bool,
}

pub struct Transfer<'a> {
    pub folders: &'a Folders,
    pub progress: Progress<'a>,
}

impl Transfer<'_> {
    /// Lays out the image that new clusters get, and has `send` take it from the work folder.
    fn send(&self, choice: ImageChoice<'_>, send: impl FnOnce(&Path) -> Result<(), Error>) -> Result<String, Error> {
        let turn = CacheLock::wait(self.folders, self.progress)?;
        let missing = || Error::NoImage { image: choice.to_string(), command: choice.build_command() };
        let image = store::images(self.folders).newest(choice)?.ok_or_else(missing)?;
        turn.work(|work| {
            let digest = Layout(work.join(LAYOUT)).write(&image, self.progress)?;
            send(work).map(|()| digest)
        })
    }

    /// Has `fetch` put a layout into the work folder, and makes that the image of its Kubernetes version.
    fn receive(
        &self,
        turn: &CacheLock<'_>,
        fetch: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<NodeImage, Error> {
        let shelf = store::images(self.folders).cached;
        let (image, digest) = turn.work(|work| {
            fetch(work)?;
            Layout(work.join(LAYOUT)).read(&work.join("out"), &shelf, self.progress)
        })?;
        turn.record_digest(&image, &digest)?;
        turn.supersede(&image)?;
        Ok(image)
    }

    /// Returns the image's digest.
    pub fn export(&self, choice: ImageChoice<'_>, to: impl Write) -> Result<String, Error> {
        self.send(choice, |work| Ok(Layout(work.join(LAYOUT)).archive(to).doing("write the archive")?))
    }

    pub fn import(&self, archive: impl Read) -> Result<NodeImage, Error> {
        let turn = CacheLock::wait(self.folders, self.progress)?;
        self.receive(&turn, |work| Layout(work.join(LAYOUT)).extract(archive))
    }

    /// Returns where the image now is, by its digest.
    pub fn push(&self, choice: ImageChoice<'_>, to: &Reference, registries: Registries) -> Result<Reference, Error> {
        tools::SKOPEO.path()?;
        let digest = self.send(choice, |work| {
            (self.progress)(&format!("Pushing {to}"));
            registries.copy(work, "--dest-tls-verify", [format!("oci:{LAYOUT}"), format!("docker://{to}")], to)
        })?;
        Ok(to.with_digest(&digest))
    }

    /// Pulls an image unless the cache has it whole.
    pub fn pull(&self, from: &Reference, registries: Registries) -> Result<PinnedImage, Error> {
        let turn = CacheLock::wait(self.folders, self.progress)?;
        // The manifest alone shows whether it is a node image at all, and fixes what a tag means.
        let look_up = || {
            let manifest =
                run(registries.skopeo("--tls-verify", &["inspect", "--raw"], &[format!("docker://{from}")])?, from)?;
            Manifest::parse(&manifest).map(|_| layout::digest(&manifest))
        };
        let digest = from.digest.clone().map_or_else(look_up, Ok)?;
        if let Some(image) = turn.find(&digest)? {
            turn.supersede(&image)?;
            return Ok(turn.hold(&image)?);
        }
        if from.digest.is_some() {
            look_up()?;
        }
        let from = from.with_digest(&digest);
        let image = self.receive(&turn, |work| {
            (self.progress)(&format!("Pulling {from}"));
            registries.copy(work, "--src-tls-verify", [format!("docker://{from}"), format!("oci:{LAYOUT}")], &from)
        })?;
        Ok(turn.hold(&image)?)
    }
}

impl Registries {
    /// `verify` is the name of that subcommand's option for TLS. Left out, registries.conf decides.
    fn skopeo(self, verify: &str, subcommand: &[&str], places: &[String]) -> host::Result<std::process::Command> {
        let mut command = program::command(tools::SKOPEO.path()?);
        let patience = if subcommand[0] == "copy" { "2h" } else { "2m" };
        command.args(["--command-timeout", patience]).args(subcommand);
        command.args(self.insecure_registry.then(|| format!("{verify}=false"))).args(places);
        program::die_with_parent(&mut command);
        Ok(command)
    }

    fn copy(self, work: &Path, verify: &str, places: [String; 2], remote: &Reference) -> Result<(), Error> {
        let mut command =
            self.skopeo(verify, &["copy", "--quiet", "--preserve-digests", "--retry-times=2"], &places)?;
        for variable in ["REGISTRY_AUTH_FILE", "DOCKER_CONFIG"] {
            if let Some(path) = std::env::var_os(variable).and_then(|path| std::path::absolute(path).ok()) {
                command.env(variable, path);
            }
        }
        command.current_dir(work);
        run(command, remote).map(drop)
    }
}

fn run(mut skopeo: std::process::Command, remote: &Reference) -> Result<String, Error> {
    program::run(&mut skopeo, "").map_err(|error| match error {
        // Its last line starts with the time, which would make every try look like a new fault.
        host::Error::Program { output, .. } => {
            let last = output.lines().last().unwrap_or_default();
            let cause = last.split_once(" msg=").map_or(last, |(_, message)| message.trim_matches('"'));
            Error::Registry { reference: remote.to_string(), cause: cause.replace("\\\"", "\"") }
        }
        error => error.into(),
    })
}
