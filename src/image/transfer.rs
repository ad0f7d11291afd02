//! Moving node images between hosts, through an archive or, with skopeo, a registry.

use std::{
    io::{Read, Write},
    path::Path,
};

use super::{
    Error, Progress, Reference, Registries,
    cache::{CacheLock, PinnedImage},
    layout::{self, Layout, Manifest},
};
use crate::api::image::ImageChoice;
use crate::host::{
    Context,
    folders::Folders,
    store::{self, NodeImage},
    tools,
};

/// The OCI layout's name in the work folder.
const LAYOUT: &str = "layout";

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
            self.progress.step(&format!("Pushing {to}"));
            registries.push(&Layout(work.join(LAYOUT)), to, self.progress)
        })?;
        Ok(to.with_digest(&digest))
    }

    /// Pulls an image unless the cache has an undamaged copy.
    pub fn pull(&self, from: &Reference, registries: Registries) -> Result<PinnedImage, Error> {
        let lock = CacheLock::acquire(self.folders, self.progress)?;
        // Fetching only the manifest resolves a tag to a digest, and refuses other artifacts before any download.
        let look_up = || {
            let manifest = registries.manifest(from)?;
            let bytes = Manifest::parse(&manifest)?.layers.iter().fold(0, |sum, layer| layer.size.saturating_add(sum));
            Ok::<_, Error>((layout::digest(&manifest), bytes))
        };
        let (digest, bytes) = match &from.digest {
            Some(digest) => (digest.clone(), None),
            None => look_up().map(|(digest, bytes)| (digest, Some(bytes)))?,
        };
        if let Some(image) = lock.find(&digest)? {
            lock.supersede(&image)?;
            return Ok(lock.pin(&image)?);
        }
        let bytes = bytes.map_or_else(|| look_up().map(|(_, bytes)| bytes), Ok)?;
        let from = from.with_digest(&digest);
        let image = self.receive(&lock, |work| {
            self.progress.step(&format!("Pulling {from}"));
            registries.pull(&from, &Layout(work.join(LAYOUT)), bytes, self.progress)
        })?;
        Ok(lock.pin(&image)?)
    }
}
