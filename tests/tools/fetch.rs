//! Usage: fetch-test-tools FOLDER [--release | --traefik]. Puts Helm 3 and 4, kube-scheduler, etcd 3.4 and actionlint there.
//! With `--release`, it puts the programs of a Kubernetes version there that nestkube itself does not pin, and with
//! `--traefik`, Traefik.

use std::{error::Error, path::PathBuf};

use nestkube::{
    api::version::DEFAULT_VERSION,
    host::{files, folders::Folders},
    image::{Downloads, Package, kubernetes_packages, progress::QUIET},
};

const HELM_3: Package = Package {
    file: "kubernetes-helm-3.19.0-h519d9b9_0.conda",
    sha256: "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
};
const HELM_4: Package = Package {
    file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
    sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
};
/// What the first release's embedded host API ran.
const OLD_ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
};
const ACTIONLINT: Package = Package {
    file: "actionlint-1.7.12-h8bc977c_0.conda",
    sha256: "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
};
const TRAEFIK: Package = Package {
    file: "traefik-3.7.1-h1266ff2_0.conda",
    sha256: "3b807f754028a8c3df7e3f3abc88c441b33dc6d85601ec14faaca91b106a448a",
};
const RELEASE: [(Package, &[&str]); 3] = [
    (
        Package {
            file: "kubernetes-server-1.34.0-h6950dcc_0.conda",
            sha256: "4c17b091d4a19ee33caf4bb0a693f200acdef2509956cbdf400f7fce4b35852a",
        },
        &["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
    ),
    (
        Package {
            file: "kubernetes-node-1.34.0-h6950dcc_0.conda",
            sha256: "464c7f3aa374e023cdb066b32e1715141a8c41c71a9c4c21e3a3e31199cda5cf",
        },
        &["kubeadm", "kubelet", "kube-proxy"],
    ),
    (
        Package {
            file: "kubernetes-client-1.34.0-h6950dcc_0.conda",
            sha256: "a6ea465425d8789a5210839c2ebfc1c8fbd6af5b99c786881229ca8b8d2e579e",
        },
        &["kubectl"],
    ),
];

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("name the folder")?);
    let cache = Folders::choose(None, std::env::var_os("NESTKUBE_CACHE_DIR").map(PathBuf::from))?.cache;
    let channel = std::env::var("NESTKUBE_CONDA_CHANNEL").unwrap_or_else(|_| "conda-forge".into());
    let downloads = Downloads { channel, folder: cache.join("downloads") };
    if std::env::args().any(|word| word == "--release") {
        return Ok(RELEASE
            .into_iter()
            .try_for_each(|(package, names)| downloads.unpack(package, names, &folder, QUIET))?);
    }
    if std::env::args().any(|word| word == "--traefik") {
        return Ok(downloads.unpack(TRAEFIK, &["traefik"], &folder, QUIET)?);
    }
    let [server, ..] = kubernetes_packages(&DEFAULT_VERSION.into()).ok_or("the default version is not pinned")?;
    let wanted = [
        ("helm3", HELM_3, "helm"),
        ("helm4", HELM_4, "helm"),
        ("kube-scheduler", server, "kube-scheduler"),
        ("actionlint", ACTIONLINT, "actionlint"),
        ("etcd-3.4", OLD_ETCD, "etcd"),
    ];
    for (name, package, program) in wanted.into_iter().filter(|(name, ..)| !folder.join(name).exists()) {
        eprintln!("==> Fetching {name}");
        let draft = tempfile::tempdir_in(&folder)?;
        downloads.unpack(package, &[program], draft.path(), QUIET)?;
        files::rename(&draft.path().join(program), &folder.join(name))?;
    }
    Ok(())
}
