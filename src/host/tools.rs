//! The programs that nestkube needs from the host, and the packages that have them.

use std::path::PathBuf;

use super::{Error, Result, program};

#[derive(Clone, Copy, Debug)]
pub struct Tool {
    pub name: &'static str,
    /// The package's name on Debian and Ubuntu.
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
pub const DPKG_DEB: Tool = Tool { name: "dpkg-deb", package: "dpkg", on_fedora: "dpkg" };
pub const UNSHARE: Tool = Tool { name: "unshare", package: "util-linux", on_fedora: "util-linux-core" };

pub const VIRTIOFSD: Tool = Tool { name: "virtiofsd", package: "virtiofsd", on_fedora: "virtiofsd" };

/// The tools that running a cluster needs.
pub const TO_RUN: [Tool; 6] = [QEMU, QEMU_IMG, PASTA, IP, NFT, UNSHARE];

/// QEMU's major and minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QemuVersion(pub u32, pub u32);

const OLDEST_QEMU: QemuVersion = QemuVersion(7, 2);

/// The tools that building a node image needs.
pub fn to_build() -> Vec<Tool> {
    let mut tools = vec![
        Tool { name: "mmdebstrap", package: "mmdebstrap", on_fedora: "mmdebstrap" },
        Tool { name: "mkfs.ext4", package: "e2fsprogs", on_fedora: "e2fsprogs" },
        DPKG_DEB,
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
    // Some builds leave no space between the version and their package's name, which is in parentheses.
    let after_version = printed.split_once("version ").map_or("unknown", |(_, rest)| rest);
    let word = after_version.split([' ', '(', '\n']).next().unwrap_or_default();
    match semver::Version::parse(word).map(|version| QemuVersion(version.major as u32, version.minor as u32)) {
        Ok(version) if version >= OLDEST_QEMU => Ok(version),
        _ => Err(Error::Refused(format!(
            "{} has version {word}, and {}.{} or later is needed; upgrade the package {}",
            QEMU.name,
            OLDEST_QEMU.0,
            OLDEST_QEMU.1,
            QEMU.package()
        ))),
    }
}

/// The path of the host's virtiofsd, if it has every option that a mount needs.
pub fn virtiofsd(read_only: bool) -> Result<PathBuf> {
    let path = VIRTIOFSD.path()?;
    let help = program::run(program::command(&path).arg("--help"), "")?;
    match missing_virtiofsd_option(&help, read_only) {
        None => Ok(path),
        Some((option, mounts)) => Err(Error::Refused(format!(
            "{} is too old for {mounts}: it has no {option}; install virtiofsd 1.13 or later, \
             as with `cargo install virtiofsd`",
            path.display()
        ))),
    }
}

/// The first option that the `help` text lacks, and the mounts that need it.
fn missing_virtiofsd_option(help: &str, read_only: bool) -> Option<(&'static str, &'static str)> {
    let always = ["--fd", "--shared-dir", "--sandbox", "--modcaps"].map(|option| (option, "any mount"));
    let mut needed = always.into_iter().chain(read_only.then_some(("--readonly", "readOnly mounts")));
    needed.find(|(option, _)| !help.split([' ', '=', '\n']).any(|word| word == *option))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_virtiofsd_is_refused_only_for_the_mounts_that_it_cannot_serve() {
        let before_1_13 = "  --shared-dir <DIR>\n  --fd <FD>\n  --sandbox <SANDBOX>\n  --modcaps <MODCAPS>\n";
        assert_eq!(missing_virtiofsd_option(before_1_13, false), None);
        assert_eq!(missing_virtiofsd_option(before_1_13, true), Some(("--readonly", "readOnly mounts")));
        assert_eq!(missing_virtiofsd_option(&format!("{before_1_13}  --readonly\n"), true), None);
        let from_qemu = "  --fd=FDNUM\n  -o source=PATH\n  -o sandbox=namespace|chroot\n";
        assert_eq!(missing_virtiofsd_option(from_qemu, false), Some(("--shared-dir", "any mount")));
    }

    #[test]
    fn an_old_qemu_is_named_with_its_package() {
        assert_eq!(parse_qemu_version("QEMU emulator version 10.0.2 (Debian)").unwrap(), QemuVersion(10, 0));
        assert_eq!(parse_qemu_version("QEMU emulator version 7.2.22").unwrap(), QemuVersion(7, 2));
        assert_eq!(parse_qemu_version("QEMU emulator version 8.2.0(qemu-8.2.0-6)\n").unwrap(), QemuVersion(8, 2));
        assert_eq!(parse_qemu_version("QEMU emulator version 9.1.90\nCopyright").unwrap(), QemuVersion(9, 1));
        let error = parse_qemu_version("QEMU emulator version 6.2.0 (Debian 1:6.2)").unwrap_err().to_string();
        assert!(error.contains("6.2.0") && error.contains("7.2 or later") && error.contains("qemu-system-x86"));
    }
}
