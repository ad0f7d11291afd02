//! A bundle is an immutable folder of files, with a manifest of their checksums. Its name is the digest of those.
//!
//! A node image is a bundle, and so are the programs of the embedded host API.

use std::{
    collections::BTreeMap,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use ring::digest::{Context as Digest, SHA256};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Context, Error, Result, files};
use crate::api::{Timestamp, ids};

const FORMAT: u32 = 1;
const MANIFEST: &str = "manifest.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest<T> {
    format: u32,
    pub id: String,
    pub created: Timestamp,
    /// A digest of the build's inputs. A build is skipped if the cache has a bundle with the same one.
    pub recipe: String,
    /// The SHA-256 of each file.
    files: BTreeMap<String, String>,
    /// What the bundle holds, such as a node image's Kubernetes version.
    pub contents: T,
}

#[derive(Clone, Debug)]
pub struct Bundle<T> {
    pub folder: PathBuf,
    pub manifest: Manifest<T>,
}

/// Copies `from` to `to`, and returns the SHA-256 of the bytes.
pub fn copy_and_hash(mut from: impl Read, mut to: impl Write) -> io::Result<String> {
    let (mut digest, mut buffer) = (Digest::new(&SHA256), vec![0; 1 << 20]);
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(hex::encode(digest.finish())),
            length => {
                digest.update(&buffer[..length]);
                to.write_all(&buffer[..length])?;
            }
        }
    }
}

pub fn hash_file(path: &Path) -> Result<String> {
    copy_and_hash(files::open(path)?, io::sink()).doing(format_args!("read {}", path.display()))
}

/// Makes a file read-only, and flushes it to disk.
///
/// Everyone may read and run it, because QEMU reopens a kernel as another user, and some of the files are programs.
/// Other users cannot reach it through the private folder above.
fn finish_file(path: &Path) -> Result<()> {
    files::set_mode(path, 0o555)?;
    files::flush(path)
}

impl<T: Clone + Serialize + DeserializeOwned> Bundle<T> {
    /// Turns the folder `draft` into a bundle in the folder `parent`, by one atomic rename. `contents` gets the new id.
    pub fn seal(draft: &Path, parent: &Path, recipe: &str, contents: impl FnOnce(&str) -> T) -> Result<Self> {
        let mut hashes = BTreeMap::new();
        for path in files::entries(draft)? {
            finish_file(&path)?;
            hashes.insert(files::name(&path), hash_file(&path)?);
        }
        let listing: String = hashes.iter().map(|(name, hash)| format!("{hash}  {name}\n")).collect();
        let id = ids::fingerprint(listing, 16);
        let manifest = Manifest {
            format: FORMAT,
            created: Timestamp::now(),
            recipe: recipe.into(),
            files: hashes,
            contents: contents(&id),
            id,
        };
        Self::publish(draft, parent, manifest)
    }

    /// Moves the bundle into the folder `parent`, on the same file system, under another id.
    pub fn move_to(self, parent: &Path, id: &str, contents: T) -> Result<Self> {
        Self::publish(&self.folder, parent, Manifest { id: id.into(), contents, ..self.manifest })
    }

    fn publish(draft: &Path, parent: &Path, manifest: Manifest<T>) -> Result<Self> {
        files::write_json(&draft.join(MANIFEST), &manifest)?;
        files::create_folder(parent)?;
        let folder = parent.join(&manifest.id);
        files::remove(&folder)?;
        files::rename(draft, &folder)?;
        Ok(Self { folder, manifest })
    }

    /// The bundles in the folder `parent` that this release can read, newest first.
    pub fn list(parent: &Path) -> Result<Vec<Self>> {
        let readable = |folder: PathBuf| {
            let manifest: Manifest<T> = files::read_json(&folder.join(MANIFEST)).ok()??;
            (manifest.format == FORMAT && manifest.id == files::name(&folder)).then_some(Self { folder, manifest })
        };
        let mut bundles: Vec<Self> = files::entries(parent)?.into_iter().filter_map(readable).collect();
        bundles.sort_by_key(|bundle| std::cmp::Reverse(bundle.manifest.created));
        Ok(bundles)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn bytes(&self) -> u64 {
        self.manifest.files.keys().filter_map(|name| self.file(name).metadata().ok()).map(|file| file.len()).sum()
    }

    fn verify_file(&self, name: &str, found: &str) -> Result<()> {
        if self.manifest.files.get(name).is_some_and(|expected| expected == found) {
            return Ok(());
        }
        Err(Error::Refused(format!("{} is damaged: it does not match its checksum", self.file(name).display())))
    }

    pub fn verify(&self) -> Result<()> {
        self.manifest.files.keys().try_for_each(|name| self.verify_file(name, &hash_file(&self.file(name))?))
    }

    /// Copies the bundle into the folder `parent`, and verifies the copy. No one else may write there meanwhile.
    ///
    /// It makes hard links where the file system allows them, which is safe since no file is ever rewritten.
    pub fn link_to(&self, parent: &Path) -> Result<Self> {
        let draft = parent.join(".draft");
        files::remove(&draft)?;
        files::create_folder(&draft)?;
        let copied = self.manifest.files.keys().try_for_each(|name| {
            let (from, to) = (self.file(name), draft.join(files::name(Path::new(name))));
            let linked = std::fs::hard_link(&from, &to).or_else(|_| std::fs::copy(&from, &to).map(drop));
            linked.doing(format_args!("copy {} to {}", from.display(), to.display()))?;
            self.verify_file(name, &hash_file(&to)?)?;
            finish_file(&to)
        });
        if let Err(error) = copied {
            files::remove(&draft)?;
            return Err(error);
        }
        Self::publish(&draft, parent, self.manifest.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_truncated_or_altered_bundle_is_never_copied() {
        for damage in ["ker", "kernal"] {
            let root = tempfile::tempdir().unwrap();
            let [draft, cache, store] = ["draft", "cache", "store"].map(|name| root.path().join(name));
            files::create_folder(&draft).unwrap();
            files::write(&draft.join("vmlinuz"), "kernel").unwrap();
            let bundle = Bundle::seal(&draft, &cache, "recipe", |_| ()).unwrap();
            bundle.verify().unwrap();

            files::write(&bundle.file("vmlinuz"), damage).unwrap();
            assert!(bundle.verify().unwrap_err().to_string().contains("vmlinuz is damaged"));
            assert!(bundle.link_to(&store).unwrap_err().to_string().contains("vmlinuz is damaged"));
            assert_eq!(std::fs::read_dir(&store).unwrap().count(), 0);
        }
    }
}
