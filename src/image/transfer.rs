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

/// The OCI layout's name in the work folder. skopeo gets this relative path, because it cuts a path at any colon.
const LAYOUT: &str = "layout";

// How registries are contacted. clap would show a doc comment here as the command's description.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Registries {
    /// Allow plain HTTP, and certificates that do not verify. A pull by digest is verified all the same.
    #[arg(long, env = "NESTKUBE_INSECURE_REGISTRY", value_parser = clap::builder::BoolishValueParser::new())]
    insecure_registry: bool,
}

/// Exports, imports, pushes and pulls the node images of a cache.
pub struct Transfer<'a> {
    pub folders: &'a Folders,
    pub progress: Progress<'a>,
}

impl Transfer<'_> {
    /// Writes the newest image of `choice` as an OCI layout into the work folder, and calls `send` with that folder.
    /// Returns the image's digest.
    fn send(&self, choice: ImageChoice<'_>, send: impl FnOnce(&Path) -> Result<(), Error>) -> Result<String, Error> {
        let lock = CacheLock::acquire(self.folders, self.progress)?;
        let missing = || Error::NoImage { image: choice.to_string(), command: choice.build_command() };
        let image = store::images(self.folders).newest(choice)?.ok_or_else(missing)?;
        lock.with_work_folder(|work| {
            let digest = Layout(work.join(LAYOUT)).write(&image, self.progress)?;
            send(work).map(|()| digest)
        })
    }

    /// Calls `fetch` to put an OCI layout into the work folder, and adds its image to the cache in place of older ones.
    fn receive(
        &self,
        lock: &CacheLock<'_>,
        fetch: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<NodeImage, Error> {
        let cached_images = store::images(self.folders).cached;
        let (image, digest) = lock.with_work_folder(|work| {
            fetch(work)?;
            Layout(work.join(LAYOUT)).read(&work.join("out"), &cached_images, self.progress)
        })?;
        lock.record_digest(&image, &digest)?;
        lock.supersede(&image)?;
        Ok(image)
    }

    /// Writes the image as an OCI archive, and returns its digest.
    pub fn export(&self, choice: ImageChoice<'_>, to: impl Write) -> Result<String, Error> {
        self.send(choice, |work| Ok(Layout(work.join(LAYOUT)).archive(to).doing("write the archive")?))
    }

    pub fn import(&self, archive: impl Read) -> Result<NodeImage, Error> {
        let lock = CacheLock::acquire(self.folders, self.progress)?;
        self.receive(&lock, |work| Layout(work.join(LAYOUT)).extract(archive))
    }

    /// Pushes the image, and returns a reference to it by its digest.
    pub fn push(&self, choice: ImageChoice<'_>, to: &Reference, registries: Registries) -> Result<Reference, Error> {
        tools::SKOPEO.path()?;
        let digest = self.send(choice, |work| {
            (self.progress)(&format!("Pushing {to}"));
            registries.copy(work, "--dest-tls-verify", [format!("oci:{LAYOUT}"), format!("docker://{to}")], to)
        })?;
        Ok(to.with_digest(&digest))
    }

    /// Pulls an image unless the cache has an undamaged copy.
    pub fn pull(&self, from: &Reference, registries: Registries) -> Result<PinnedImage, Error> {
        let lock = CacheLock::acquire(self.folders, self.progress)?;
        // Fetching only the manifest resolves a tag to a digest, and refuses other artifacts before any download.
        let look_up = || {
            let manifest =
                run(registries.skopeo("--tls-verify", &["inspect", "--raw"], &[format!("docker://{from}")])?, from)?;
            Manifest::parse(&manifest).map(|_| layout::digest(&manifest))
        };
        let digest = match &from.digest {
            Some(digest) => digest.clone(),
            None => look_up()?,
        };
        if let Some(image) = lock.find(&digest)? {
            lock.supersede(&image)?;
            return Ok(lock.pin(&image)?);
        }
        if from.digest.is_some() {
            look_up()?;
        }
        let from = from.with_digest(&digest);
        let image = self.receive(&lock, |work| {
            (self.progress)(&format!("Pulling {from}"));
            registries.copy(work, "--src-tls-verify", [format!("docker://{from}"), format!("oci:{LAYOUT}")], &from)
        })?;
        Ok(lock.pin(&image)?)
    }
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

    fn copy(self, work: &Path, verify: &str, locations: [String; 2], remote: &Reference) -> Result<(), Error> {
        let subcommand = ["copy", "--quiet", "--preserve-digests", "--retry-times=2"];
        run_in(work, self.skopeo(verify, &subcommand, &locations)?, remote)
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
