//! The values of `up`'s flags, as users of minikube and Docker type them.

use std::str::FromStr;

use crate::{
    api::{
        cluster::LocalCluster,
        ports::{FixedPort, Protocol},
        units::Size,
        version::KubernetesVersion,
    },
    cli::{Result, fail, image::Sources},
    image::BUILT_IN_VERSIONS,
};

/// Every unit is a power of 1024, and a number without one counts mebibytes.
pub fn size(text: &str) -> Result<Size, String> {
    let invalid = || "give a size such as 4g, 4Gi or 4096, which counts MiB".to_owned();
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let unit = match unit.to_ascii_lowercase().as_str() {
        "" | "m" | "mb" | "mi" | "mib" => "Mi",
        "g" | "gb" | "gi" | "gib" => "Gi",
        "t" | "tb" | "ti" | "tib" => "Ti",
        _ => return Err(invalid()),
    };
    format!("{}{unit}", number.trim_end()).parse().map_err(|_| invalid())
}

pub fn port(text: &str) -> Result<FixedPort, &'static str> {
    const FORM: &str = "give HOST_PORT:NODE_PORT, such as 8080:30080, with /udp after it for UDP";
    let (ports, protocol) = match text.to_ascii_lowercase().split_once('/') {
        None => (text.to_owned(), Protocol::Tcp),
        Some((ports, "tcp")) => (ports.into(), Protocol::Tcp),
        Some((ports, "udp")) => (ports.into(), Protocol::Udp),
        Some(_) => return Err(FORM),
    };
    let (host, node) = ports.split_once(':').unwrap_or((&ports, &ports));
    let number = |text: &str| text.parse().ok().filter(|number| *number > 0).ok_or(FORM);
    Ok(FixedPort::new(protocol, number(host)?, number(node)?))
}

/// A version, or a minor version whose patch release nestkube chooses.
#[derive(Clone, Debug, PartialEq)]
pub enum VersionWish {
    Exact(KubernetesVersion),
    Minor(u64),
}

impl FromStr for VersionWish {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let version = if text == "stable" { KubernetesVersion::default() } else { text.into() };
        let first_of_minor = KubernetesVersion::from(format!("{text}.0").as_str());
        match (version.minor(), first_of_minor.minor()) {
            (Some(_), _) => version.why_unsupported().map_or(Ok(Self::Exact(version)), Err),
            (_, Some(minor)) => first_of_minor.why_unsupported().map_or(Ok(Self::Minor(minor)), Err),
            _ => Err("give a version such as 1.34 or v1.34.3".into()),
        }
    }
}

impl VersionWish {
    /// A minor version stands for the release of it that the cluster has, or else the one that nestkube has pinned, or
    /// else the newest. So the same command does not upgrade a cluster a week later.
    pub fn resolve(&self, cluster: Option<&LocalCluster>, sources: &Sources) -> Result<KubernetesVersion> {
        let minor = match self {
            Self::Exact(version) => return Ok(version.clone()),
            Self::Minor(minor) => *minor,
        };
        let named = cluster.and_then(|cluster| cluster.spec.wanted_version());
        let running = cluster.and_then(|it| Some(it.status.as_ref()?.resolved.as_ref()?.kubernetes_version.clone()));
        let mut known = named.into_iter().chain(running).chain(BUILT_IN_VERSIONS.map(KubernetesVersion::from));
        let unknown = |error| {
            fail(format!("cannot find the newest release of 1.{minor}, so name one, such as 1.{minor}.0: {error}"))
        };
        known
            .find(|it| it.minor() == Some(minor))
            .map_or_else(|| sources.upstream.newest_release(minor).or_else(unknown), Ok)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_they_do_to_minikube() {
        for typed in ["4g", "4G", "4gb", "4GB", "4Gi", "4GiB", "4096", "4096m", "4096mb", "4096Mi", "4.0g", "4 GB"] {
            assert_eq!(size(typed), Ok(Size::from_gib(4)), "{typed}");
        }
        for typed in ["", "g", "max", "-4g", "4x", "4g4", "4,5g"] {
            assert!(size(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn ports_read_as_they_do_to_docker() {
        assert_eq!(port("8080:30080"), Ok(FixedPort::new(Protocol::Tcp, 8080, 30080)));
        assert_eq!(port("30053/UDP"), Ok(FixedPort::new(Protocol::Udp, 30053, 30053)));
        for typed in ["", "0:80", "80:", "70000:80", "0.0.0.0:80:80", "80:80/sctp", "80-90:80-90"] {
            assert!(port(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn a_version_may_lack_its_v_and_its_patch_number() {
        assert_eq!("1.34".parse(), Ok(VersionWish::Minor(34)));
        assert_eq!("v1.34".parse(), Ok(VersionWish::Minor(34)));
        assert_eq!("1.34.1".parse(), Ok(VersionWish::Exact("v1.34.1".into())));
        for typed in ["1", "1.20", "1.20.3", "latest", "1.34.x", "2.0"] {
            assert!(typed.parse::<VersionWish>().is_err(), "{typed}");
        }
    }
}
