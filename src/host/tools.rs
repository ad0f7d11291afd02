//! The programs that nestkube needs from the host, and the packages that have them.

use std::path::PathBuf;

use super::{Error, Result, program};

#[derive(Clone, Copy, Debug)]
pub struct Tool {
    pub name: &'static str,
    /// On Debian and Ubuntu.
    package: &'static str,
    on_fedora: &'static str,
}

pub const QEMU: Tool =
    Tool { name: "qemu-system-x86_64", package: "qemu-system-x86", on_fedora: "qemu-system-x86-core" };
pub const QEMU_IMG: Tool = Tool { name: "qemu-img", package: "qemu-utils", on_fedora: "qemu-img" };
pub const PASTA: Tool = Tool { name: "pasta", package: "passt", on_fedora: "passt" };
pub const IP: Tool = Tool { name: "ip", package: "iproute2", on_fedora: "iproute" };
pub const NFT: Tool = Tool { name: "nft", package: "nftables", on_fedora: "nftables" };
pub const SKOPEO: Tool = Tool { name: "skopeo", package: "skopeo", on_fedora: "skopeo" };
pub const UNSHARE: Tool = Tool { name: "unshare", package: "util-linux", on_fedora: "util-linux-core" };

pub const VIRTIOFSD: Tool = Tool { name: "virtiofsd", package: "virtiofsd", on_fedora: "virtiofsd" };

pub const TO_RUN: [Tool; 6] = [QEMU, QEMU_IMG, PASTA, IP, NFT, UNSHARE];

/// QEMU's major and minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QemuVersion(pub u32, pub u32);

const OLDEST_QEMU: QemuVersion = QemuVersion(7, 2);

pub fn to_build() -> Vec<Tool> {
    let mut tools = vec![
        Tool { name: "mmdebstrap", package: "mmdebstrap", on_fedora: "mmdebstrap" },
        Tool { name: "mkfs.ext4", package: "e2fsprogs", on_fedora: "e2fsprogs" },
        // mmdebstrap picks Debian's keyring with it.
        Tool { name: "gpg", package: "gpg", on_fedora: "gnupg2" },
        UNSHARE,
        QEMU_IMG,
    ];
    if !rustix::process::geteuid().is_root() {
        tools.push(Tool { name: "newuidmap", package: "uidmap", on_fedora: "shadow-utils" });
    }
    tools
}

impl Tool {
    fn package(self) -> String {
        let Self { package, on_fedora, .. } = self;
        if package == on_fedora { package.into() } else { format!("{package} (on Fedora, {on_fedora})") }
    }

    pub fn path(self) -> Result<PathBuf> {
        let missing = || Error::Refused(format!("{} is missing; install the package {}", self.name, self.package()));
        program::find(self.name).ok_or_else(missing)
    }

    /// What is wrong with this tool, if anything.
    pub fn problem(self) -> Option<String> {
        let checked = if self.name == QEMU.name { qemu_version().map(drop) } else { self.path().map(drop) };
        checked.err().map(|error| error.to_string())
    }
}

pub fn problems(tools: &[Tool]) -> Vec<String> {
    tools.iter().filter_map(|tool| tool.problem()).collect()
}

pub fn require(tools: &[Tool]) -> Result<()> {
    let problems = problems(tools);
    if problems.is_empty() { Ok(()) } else { Err(Error::Refused(problems.join("\n"))) }
}

/// The version of the host's QEMU, if it is recent enough.
pub fn qemu_version() -> Result<QemuVersion> {
    parse_qemu_version(&program::run(program::command(QEMU.path()?).arg("--version"), "")?)
}

fn parse_qemu_version(printed: &str) -> Result<QemuVersion> {
    let word = printed.split_whitespace().skip_while(|word| *word != "version").nth(1).unwrap_or("unknown");
    let mut numbers = word.split('.').map(str::parse::<u32>);
    match (numbers.next(), numbers.next()) {
        (Some(Ok(major)), Some(Ok(minor))) if QemuVersion(major, minor) >= OLDEST_QEMU => Ok(QemuVersion(major, minor)),
        _ => Err(Error::Refused(format!(
            "{} has version {word}, and {}.{} or later is needed; upgrade the package {}",
            QEMU.name,
            OLDEST_QEMU.0,
            OLDEST_QEMU.1,
            QEMU.package()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_qemu_is_named_with_its_package() {
        assert_eq!(parse_qemu_version("QEMU emulator version 10.0.2 (Debian)").unwrap(), QemuVersion(10, 0));
        assert_eq!(parse_qemu_version("QEMU emulator version 7.2.22").unwrap(), QemuVersion(7, 2));
        let error = parse_qemu_version("QEMU emulator version 6.2.0 (Debian 1:6.2)").unwrap_err().to_string();
        assert!(error.contains("6.2.0") && error.contains("7.2 or later") && error.contains("qemu-system-x86"));
    }
}
