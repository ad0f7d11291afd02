//! The packages that nestkube downloads by itself, each with its checksum. All but etcd are conda-forge's.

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

/// The packages with the control plane, with the node's programs, and with kubectl, if `version` is pinned.
pub fn kubernetes(version: &str) -> Option<[Package; 3]> {
    let packages = match version {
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
        for version in [crate::api::version::DEFAULT_VERSION, "v1.33.4"] {
            assert!(super::kubernetes(version).unwrap().iter().all(|package| package.file.contains(&version[1..])));
        }
    }
}
