//! The keys that sign Debian 13's archive. A host may have none, or only those of older Debian releases.
//!
//! docs/images.md says where the files come from, and how to renew them.

use std::path::Path;

use crate::host::{Result, files};

const KEYS: [(&str, &str); 3] = [
    ("automatic.asc", include_str!("debian-keys/debian-archive-trixie-automatic.asc")),
    ("security-automatic.asc", include_str!("debian-keys/debian-archive-trixie-security-automatic.asc")),
    ("stable.asc", include_str!("debian-keys/debian-archive-trixie-stable.asc")),
];
const FOLDER: &str = "debian-keys";
const SCRIPT: &str = "with-debian-keys.sh";

/// Writes the keys into `work`. Returns the start of a command that runs a bash script there with those keys.
pub fn stage(work: &Path) -> Result<[&'static str; 3]> {
    files::create_folder(&work.join(FOLDER))?;
    for (name, key) in KEYS {
        files::write(&work.join(FOLDER).join(name), key)?;
    }
    files::write(&work.join(SCRIPT), include_str!("with-debian-keys.sh"))?;
    Ok(["bash", SCRIPT, FOLDER])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::program;

    #[test]
    fn the_recipes_mmdebstrap_gets_the_keys_and_the_recipe_its_arguments() {
        let folder = tempfile::tempdir().unwrap();
        let work = folder.path().canonicalize().unwrap();
        std::os::unix::fs::symlink("/bin/echo", work.join("mmdebstrap")).unwrap();
        files::write(&work.join("recipe.sh"), r#"PATH=$PWD; mmdebstrap "$@""#).unwrap();
        let [bash, arguments @ ..] = stage(&work).unwrap();
        let mut command = program::command(bash);
        let printed = program::run(command.args(arguments).args(["recipe.sh", "trixie"]).current_dir(&work), "");
        let keys = work.join(FOLDER);
        assert_eq!(printed.unwrap(), format!("--keyring={} --skip=check/signed-by trixie\n", keys.display()));
        assert_eq!(files::entries(&keys).unwrap().len(), 3);
    }
}
