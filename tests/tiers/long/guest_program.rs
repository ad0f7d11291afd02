//! The guest program in a real guest: its delivery, and what it does with containerd.

use std::{fs, path::Path, time::Instant};

use nestkube::{api::ids, vm::guest_program::GuestProgram};
use serde_json::{Value, json};

use crate::{
    host::guests::Guest,
    support::{GUEST_PROGRAM, assert_has, image_archive, scratch, sh, stage},
};

async fn deliver(guest: &Guest, program: &Path) {
    let (program, began) = (GuestProgram::open(program).unwrap(), Instant::now());
    program.deliver(&guest.agent).await.unwrap();
    stage(&format!("delivered in {:.2?}", began.elapsed()));
}

#[tokio::test]
async fn the_guest_program_is_delivered_once_and_with_its_libraries_if_the_node_cannot_start_it() {
    const FILES: &str = "cd /usr/lib/nestkube; stat --format '%n %i %y' guest programs/*/*";
    let root = scratch();
    let guest = Guest::boot(&root.path().join("vm")).await;

    // A build for a machine whose loader is elsewhere, as on NixOS.
    let (mut content, foreign) = (fs::read(GUEST_PROGRAM).unwrap(), root.path().join("foreign"));
    let loader = content.windows(10).position(|bytes| bytes == b"/lib64/ld-").unwrap();
    content[loader..][..6].copy_from_slice(b"/run/l");
    fs::write(&foreign, content).unwrap();
    sh(&format!("chmod +x {}; ln -sfT /lib64 /run/l", foreign.display())).ok();
    deliver(&guest, &foreign).await;
    assert_has(&guest.sh(FILES).await, &["/loader ", "/libc.so.6 "]);
    assert_has(&guest.sh("/usr/lib/nestkube/images sync; /usr/lib/nestkube/guest --version").await, &["commands"]);

    deliver(&guest, GUEST_PROGRAM.as_ref()).await;
    let files = guest.sh(FILES).await;
    assert_eq!(files.matches("/program ").count(), 1, "the earlier program is removed: {files}");
    deliver(&guest, GUEST_PROGRAM.as_ref()).await;
    assert_eq!(guest.sh(FILES).await, files);
    assert_has(&guest.sh("/usr/lib/nestkube/guest --version").await, &["commands"]);
}

/// Makes the guest a storage server, and puts a script in ctr's place that does what /run/fault says.
const PREPARE: &str = r#"
    echo '127.0.0.1 storage.nestkube.internal' >>/etc/hosts
    echo '/srv/nestkube 127.0.0.1(rw,sync,fsid=0,no_root_squash,no_subtree_check)' >/etc/exports
    mv /usr/bin/ctr /usr/bin/real-ctr
    printf '#!/bin/bash\n[ ! -e /run/fault ] || . /run/fault\nexec real-ctr "$@"\n' >/usr/bin/ctr
    chmod +x /usr/bin/ctr"#;

/// Starts to load an archive, and cuts the power when the ctr whose arguments have `call` has done `instead`.
async fn load_until_power_cut(guest: &mut Guest, word: &str, call: &str, instead: &str) {
    stage(&format!("a power cut in `ctr {call}`"));
    // Flushing any file commits the file system's journal, as etcd does all the time, but writes no other file's data.
    let halt = "touch /root/commit; sync /root/commit; touch /run/halted; sleep 1000";
    let fault = format!("if [[ $* == *'{call}'* ]]; then {instead}; {halt}; fi");
    let script = format!(
        "sync; cat >/run/fault <<'END'\n{fault}\nEND
         /usr/lib/nestkube/images add </root/{word}.tar >/run/load.log 2>&1 &
         until [ -e /run/halted ]; do kill -0 $! || {{ cat /run/load.log >&2; exit 1; }}; sleep 0.2; done"
    );
    guest.sh(&script).await;
    guest.cut_power_and_boot().await;
    guest.sh("systemctl is-system-running --wait || true; test ! -e /var/lib/nestkube/images/.unpacking").await;
}

async fn upload(guest: &Guest, from: &Path, to: &str) {
    let file = guest.agent.create(to).await.unwrap();
    for chunk in fs::read(from).unwrap().chunks(128 << 10) {
        file.write(chunk).await.unwrap();
    }
    file.close().await.unwrap();
}

/// The word that the image `app:1` has in its layer.
async fn word_in_image(guest: &Guest) -> String {
    let ctr = "ctr --namespace k8s.io images";
    let script =
        format!("{ctr} mount docker.io/library/app:1 /mnt >&2; cat /mnt/www/index.html; {ctr} unmount --rm /mnt >&2");
    guest.sh(&script).await.trim().into()
}

#[tokio::test]
async fn a_power_cut_during_a_load_leaves_the_old_image_or_the_new_one() {
    let root = scratch();
    let mut guest = Guest::boot(&root.path().join("vm")).await;
    deliver(&guest, GUEST_PROGRAM.as_ref()).await;
    guest.sh(PREPARE).await;
    for word in ["first", "second", "third"] {
        upload(&guest, &image_archive(root.path(), "app:1", word, 8080), &format!("/root/{word}.tar")).await;
    }
    let load = |word: &str| format!("/usr/lib/nestkube/images add </root/{word}.tar");
    assert_eq!(guest.sh(&load("first")).await, "docker.io/library/app:1\n");

    // Part of a layer has arrived. The same archive is loaded again below.
    let half = r#"tc qdisc add dev lo root tbf rate 1mbit burst 70k latency 10s; real-ctr "$@" &
                  until [ -n "$(find /var/lib/containerd/*/ingest -name data -size +100k)" ]; do sleep 0.2; done
                  kill -STOP $PPID; sync"#;
    load_until_power_cut(&mut guest, "third", "images pull", half).await;
    load_until_power_cut(&mut guest, "second", "images pull", r#"real-ctr "$@" || exit"#).await;
    assert_eq!(word_in_image(&guest).await, "first");
    guest.sh(&load("second")).await;
    assert_eq!(word_in_image(&guest).await, "second");

    // The store has the archive by now, so the node's next sync completes the load.
    load_until_power_cut(&mut guest, "third", "images tag", "true").await;
    assert_eq!(word_in_image(&guest).await, "second");
    guest.sh("/usr/lib/nestkube/images sync").await;
    assert_eq!(word_in_image(&guest).await, "third");
    let images = guest.sh("ctr --namespace k8s.io images list 'name~=app|loading'").await;
    assert!(images.contains("io.cri-containerd.pinned=pinned") && !images.contains("loading"), "{images}");

    assert_the_digest_is_that_of_an_import(&guest).await;
    assert_one_platform_of_an_index_is_enough(&guest, root.path()).await;
}

/// A node of the first release has imported the archives that a newer node pulls, and a pod may name their digest.
async fn assert_the_digest_is_that_of_an_import(guest: &Guest) {
    let digest_in = |namespace: &str| format!("ctr -n {namespace} images list name==docker.io/library/app:1");
    guest.sh("ctr -n other images import --no-unpack /root/third.tar").await;
    let [pulled, imported] = [guest.sh(&digest_in("k8s.io")).await, guest.sh(&digest_in("other")).await]
        .map(|table| table.split_whitespace().find(|word| word.starts_with("sha256:")).unwrap().to_owned());
    assert_eq!(pulled, imported);
}

/// `docker save` writes such an archive for an image that it has pulled.
async fn assert_one_platform_of_an_index_is_enough(guest: &Guest, folder: &Path) {
    let (docker, layout) = (image_archive(folder, "app:1", "indexed", 8080), folder.join("layout"));
    sh(&format!("skopeo --insecure-policy copy docker-archive:{} oci:{}", docker.display(), layout.display())).ok();
    let index: Value = serde_json::from_slice(&fs::read(layout.join("index.json")).unwrap()).unwrap();
    let (mut present, mut absent) = (index["manifests"][0].clone(), index["manifests"][0].clone());
    present["platform"] = json!({"os": "linux", "architecture": "amd64"});
    absent["platform"] = json!({"os": "linux", "architecture": "arm64"});
    absent["digest"] = json!(format!("sha256:{}", "0".repeat(64)));

    let media_type = "application/vnd.oci.image.index.v1+json";
    let platforms = json!({"schemaVersion": 2, "mediaType": media_type, "manifests": [absent, present]}).to_string();
    let digest = ids::fingerprint(&platforms, 64);
    fs::write(layout.join("blobs/sha256").join(&digest), &platforms).unwrap();
    let listed = json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": platforms.len()});
    fs::write(layout.join("index.json"), json!({"schemaVersion": 2, "manifests": [listed]}).to_string()).unwrap();
    sh(&format!("tar -cf {0}.tar -C {0} .", layout.display())).ok();

    upload(guest, &layout.with_extension("tar"), "/root/indexed.tar").await;
    guest.sh("/usr/lib/nestkube/images add app:1 </root/indexed.tar").await;
    assert_eq!(word_in_image(guest).await, "indexed");
    assert_has(&guest.sh("ctr -n k8s.io images list --quiet").await, &[&format!("app@sha256:{digest}")]);
}
