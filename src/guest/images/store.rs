//! The store of loaded archives, on the storage server.
//!
//! Each entry is a folder, named after the microsecond of its load, with these files. Snapshots and disks keep the
//! store from one release to the next, so the layout cannot change.
//!
//! - `image.tar`: the archive, not compressed;
//! - `name`: the value of `--name`, or an empty line;
//! - `names`: all names that its images get, one on each line.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::PathBuf,
    process::{Command, Stdio},
    time::{SystemTime, UNIX_EPOCH},
};

use super::{Context, Result, node};

const ARCHIVE: &str = "image.tar";
const EXTRA_NAME: &str = "name";
const NAMES: &str = "names";
/// Where an entry is before it is whole, and after it has ceased to be. An entry comes and goes by one rename.
const DRAFT: &str = ".draft";

pub struct Entry {
    /// A later entry has a greater id.
    pub id: u128,
    pub names: BTreeSet<String>,
    folder: PathBuf,
}

impl Entry {
    pub fn archive(&self) -> PathBuf {
        self.folder.join(ARCHIVE)
    }

    pub fn extra_name(&self) -> Result<Option<String>> {
        let name = node::read(&self.folder.join(EXTRA_NAME))?;
        Ok(Some(name.trim().to_owned()).filter(|name| !name.is_empty()))
    }

    /// Its names that no later entry has taken over.
    pub fn current_names(&self, entries: &[Entry]) -> BTreeSet<String> {
        let is_taken = |name: &str| entries.iter().any(|other| other.id > self.id && other.names.contains(name));
        self.names.iter().filter(|name| !is_taken(name)).cloned().collect()
    }
}

pub struct Store {
    folder: PathBuf,
}

impl Store {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Oldest first. The first release removed an entry file by file, so a power cut may have left part of one. Such an
    /// entry has no names.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for folder in node::entries(&self.folder)? {
            let Ok(id) = folder.file_name().unwrap_or_default().to_string_lossy().parse() else { continue };
            let mut is_whole = true;
            for file in [ARCHIVE, EXTRA_NAME, NAMES] {
                is_whole &= fs::exists(folder.join(file)).doing(format_args!("look into {}", folder.display()))?;
            }
            let names = if is_whole { node::read(&folder.join(NAMES))? } else { String::new() };
            entries.push(Entry { id, names: names.lines().map(String::from).collect(), folder });
        }
        entries.sort_by_key(|entry| entry.id);
        Ok(entries)
    }

    /// Copies standard input, which may be gzipped, into a new draft.
    pub fn receive(&self) -> Result<Draft<'_>> {
        let draft = Draft { store: self, folder: self.folder.join(DRAFT) };
        node::remove_folder(&draft.folder)?;
        node::create_folder(&draft.folder)?;
        let file = File::create(draft.archive()).doing(format_args!("create {}", draft.archive().display()))?;
        // With --force, gzip passes on what is not compressed.
        let mut gzip = Command::new("gzip");
        let child =
            node::spawn(gzip.args(["--decompress", "--stdout", "--force"]).stdin(Stdio::inherit()).stdout(file))?;
        node::wait(&gzip, child)?;
        Ok(draft)
    }

    /// Removes the entries whose names have all been loaded again.
    pub fn remove_superseded(&self) -> Result {
        let (entries, draft) = (self.entries()?, self.folder.join(DRAFT));
        for entry in entries.iter().filter(|entry| entry.current_names(&entries).is_empty()) {
            node::rename(&entry.folder, &draft)?;
            node::remove_folder(&draft)?;
        }
        Ok(())
    }
}

/// An archive that no other node sees yet. Dropping it removes it.
pub struct Draft<'a> {
    store: &'a Store,
    folder: PathBuf,
}

impl Draft<'_> {
    pub fn archive(&self) -> PathBuf {
        self.folder.join(ARCHIVE)
    }

    pub fn commit(self, extra_name: Option<&str>, names: &BTreeSet<String>) -> Result<Entry> {
        node::flush(&self.archive())?;
        node::write(&self.folder.join(EXTRA_NAME), &format!("{}\n", extra_name.unwrap_or_default()))?;
        node::write(&self.folder.join(NAMES), &String::from_iter(names.iter().map(|name| format!("{name}\n"))))?;

        // The clock may have been set back since the last load.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        let id = self.store.entries()?.last().map_or(now, |last| now.max(last.id + 1));
        let folder = self.store.folder.join(id.to_string());
        node::rename(&self.folder, &folder)?;
        Ok(Entry { id, names: names.clone(), folder })
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // If this fails, the next load removes it.
        let _ = node::remove_folder(&self.folder);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(store: &Store, names: &[&str]) -> u128 {
        let draft = Draft { store, folder: store.folder.join(DRAFT) };
        node::create_folder(&draft.folder).unwrap();
        fs::write(draft.archive(), "").unwrap();
        let id = draft.commit(None, &names.iter().map(|name| name.to_string()).collect()).unwrap().id;
        store.remove_superseded().unwrap();
        id
    }

    fn current_names(store: &Store) -> Vec<Vec<String>> {
        let entries = store.entries().unwrap();
        entries.iter().map(|entry| Vec::from_iter(entry.current_names(&entries))).collect()
    }

    #[test]
    fn an_entry_stays_until_all_its_names_have_been_loaded_again() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path().into());
        load(&store, &["a", "b"]);
        load(&store, &["a"]);
        assert_eq!(current_names(&store), [["b"], ["a"]]);
        load(&store, &["b"]);
        assert_eq!(current_names(&store), [["a"], ["b"]]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }

    #[test]
    fn a_load_wins_over_an_entry_from_the_future_and_clears_away_half_an_entry() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path().into());
        let [future, half] = [["a"], ["b"]].map(|names| folder.path().join(load(&store, &names).to_string()));
        fs::remove_file(half.join(ARCHIVE)).unwrap();
        fs::rename(future, folder.path().join("9000000000000000")).unwrap();
        assert_eq!(current_names(&store), [vec![], vec!["a"]]);

        let id = load(&store, &["a"]);
        assert_eq!(Vec::from_iter(store.entries().unwrap().iter().map(|entry| entry.id)), [id]);
    }
}
