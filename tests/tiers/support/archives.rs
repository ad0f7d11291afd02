//! Container images to load and to push: this machine's busybox, and a word that tells them apart.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::sh;

/// A Docker archive whose image serves `word` on `port`.
pub fn image_archive(folder: &Path, name: &str, word: &str, port: u16) -> PathBuf {
    let work = folder.join(word);
    let layer = sh(&format!(
        "mkdir -p {0}/root/www; cd {0}; echo {word} >root/www/index.html
         busybox=$(command -v busybox); install -D $busybox root/bin/busybox
         ldd $busybox 2>/dev/null | grep -o '/[^ ]*' | xargs -r cp -L --parents -t root
         tar -cf layer.tar -C root .; sha256sum layer.tar | cut -c 1-64",
        work.display()
    ));
    let config = json!({
        "architecture": "amd64", "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", layer.ok().trim())]},
        "config": {"Cmd": ["/bin/busybox", "httpd", "-f", "-p", port.to_string(), "-h", "/www"]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
    let pack = "tar -cf image.tar manifest.json config.json layer.tar";
    sh(&format!("cd {}; echo '{config}' >config.json; echo '{manifest}' >manifest.json; {pack}", work.display())).ok();
    work.join("image.tar")
}
