//! The packages that nestkube downloads by itself, each with its checksum: from conda-forge, and from Debian.

use crate::api::version::KubernetesVersion;

#[derive(Clone, Copy, Debug)]
pub struct Package {
    pub file: &'static str,
    pub sha256: &'static str,
}

pub const COREDNS_TAG: &str = "v1.8.4";
pub const COREDNS: Package = Package {
    file: "coredns-1.8.4-ha8f183a_0.tar.bz2",
    sha256: "c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e",
};

#[derive(Clone, Copy, Debug)]
pub struct DebianPackage {
    /// The file's path below the mirror's `pool/`.
    pub path: &'static str,
    pub sha256: &'static str,
    /// The file's name at snapshot.debian.org. It is not used for verification.
    pub sha1: &'static str,
}

impl DebianPackage {
    pub fn file_name(self) -> &'static str {
        self.path.rsplit('/').next().unwrap_or(self.path)
    }
}

/// Debian 13's etcd and its tools, for the embedded host API. They need only glibc 2.34.
///
/// conda-forge has only 3.4.16, which can lose acknowledged writes. etcd opens the data of the previous minor version.
pub const ETCD: [DebianPackage; 2] = [
    DebianPackage {
        path: "main/e/etcd/etcd-server_3.5.16-4_amd64.deb",
        sha256: "0875921bb0d023f2af9b8e15cdfbe417a03e65731345fb832c40f9c2dd72967b",
        sha1: "25b8e91e5774b53cf079e2a91db91889ac6c166f",
    },
    DebianPackage {
        path: "main/e/etcd/etcd-client_3.5.16-4_amd64.deb",
        sha256: "7eb67e305ba2ce523a5a0b29bf88750ded3f724769c7111a83382b7909f9977b",
        sha1: "747699e2bce9f5fc1e1f5db492514cf69ff286ab",
    },
];

/// From Debian 14, since a node needs newer ones than Debian 13 has. They need only glibc 2.34.
/// scripts/pin-debian-package checks the archive's signature, and prints such entries.
pub const NODE_PACKAGES: [DebianPackage; 2] = [
    DebianPackage {
        path: "main/c/containerd/containerd_2.1.9+ds1-5_amd64.deb",
        sha256: "2dda86ce7033fd612fc50e136679d8174ccad680eb29cd4611e0d2a1b84cf591",
        sha1: "f36c73c3f281a44234b4d507cdfc85d2fcdcd39c",
    },
    DebianPackage {
        path: "main/g/golang-github-containernetworking-plugins/containernetworking-plugins_1.9.1+ds1-1_amd64.deb",
        sha256: "12857dd3136d61e00bffcc2c8823d14df586e94406098326e02846cfa46a058e",
        sha1: "0d9d3b0ae75a5dd593a67aa192071b7a3831eec6",
    },
];
pub const NODE_ETCD: DebianPackage = DebianPackage {
    path: "main/e/etcd/etcd-server_3.5.30-2_amd64.deb",
    sha256: "11a4f7e350c5020b83edff5160a6063d4e56ac9cd014d21ce8916378bf96de79",
    sha1: "41c3090b75e8d0083098beccecad2e2b18764770",
};
pub const NODE_ETCD_TAG: &str = "3.5.30-0";

/// From this minor version on, Kubernetes needs a newer containerd and etcd than the pinned ones.
pub const MINOR_BEYOND_PINS: u64 = 36;
/// The release of containerd for those versions. 2.3 has long-term support.
pub const CONTAINERD_RELEASE: semver::Version = semver::Version::new(2, 3, 9);

/// The versions whose packages are pinned.
pub const BUILT_IN_VERSIONS: [&str; 2] = [crate::api::version::DEFAULT_VERSION, "v1.33.4"];

/// The packages with the control plane, with the node's programs, and with kubectl, if `version` is pinned.
pub fn kubernetes(version: &KubernetesVersion) -> Option<[Package; 3]> {
    let packages = match version.as_str() {
        "v1.34.3" => [
            (
                "kubernetes-server-1.34.3-h6950dcc_0.conda",
                "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
            ),
            (
                "kubernetes-node-1.34.3-h6950dcc_0.conda",
                "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
            ),
            (
                "kubernetes-client-1.34.3-h6950dcc_0.conda",
                "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
            ),
        ],
        "v1.33.4" => [
            (
                "kubernetes-server-1.33.4-hc050d84_0.conda",
                "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9",
            ),
            (
                "kubernetes-node-1.33.4-hc050d84_0.conda",
                "9b18045f00f969cfd1691a7744bdd536e531c80b01178b73fadfc3fc181cb8aa",
            ),
            (
                "kubernetes-client-1.33.4-hc050d84_0.conda",
                "70e226ee1a834aa3d9d7010cdeebc5f51f52b0c370fb34e62a8ff1c8b4af32a1",
            ),
        ],
        _ => return None,
    };
    Some(packages.map(|(file, sha256)| Package { file, sha256 }))
}

#[cfg(test)]
mod tests {

    #[test]
    fn every_pinned_version_has_its_own_packages() {
        for version in super::BUILT_IN_VERSIONS {
            assert!(
                super::kubernetes(&version.into()).unwrap().iter().all(|package| package.file.contains(&version[1..]))
            );
        }
    }
}
