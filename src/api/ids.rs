//! Types for the strings that identify things, and the functions that make random ids and short digests.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use ring::digest::{SHA256, digest};

/// Defines a string with a type of its own, so that it cannot be passed where another kind of string is expected.
///
/// The type reads as a `&str`, and is a plain string in JSON, in a CRD's schema and in `Debug` output. It accepts any
/// string when it is deserialized, because one stored object that cannot be read must not stop a controller.
macro_rules! string_type {
    ($(#[$attribute:meta])* $name:ident) => {
        $(#[$attribute])*
        #[derive(Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&self.0, f)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Debug::fmt(&self.0, f)
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, other: &&str) -> bool {
                self.0 == *other
            }
        }

        impl PartialEq<str> for $name {
            fn eq(&self, other: &str) -> bool {
                self.0 == other
            }
        }

        impl PartialEq<$name> for &str {
            fn eq(&self, other: &$name) -> bool {
                *self == other.0
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.0
            }
        }

        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                <String as schemars::JsonSchema>::json_schema(generator)
            }
        }
    };
}
pub(super) use string_type;

/// Defines a [`string_type`] that can be made from any string, sorted, and looked up in a map by a `&str`.
macro_rules! id_type {
    ($(#[$attribute:meta])* $name:ident) => {
        string_type! {
            $(#[$attribute])*
            #[derive(Default, PartialOrd, Ord)]
            $name
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text)
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }
    };
}

id_type! {
    /// The `metadata.uid` of an API object. Unlike a name, it is never used again for another object.
    Uid
}

id_type! {
    /// The digest of a node image's files.
    ImageId
}

id_type! {
    /// Names one try of a task. A guest runs each id once.
    TaskId
}

id_type! {
    /// The name of a `VMHost`. On a host cluster, that is also the name of its Node.
    HostName
}

id_type! {
    /// Where a server listens, as `HOST:PORT`. The host is a DNS name or an address, with brackets if it is IPv6.
    Endpoint
}

impl Endpoint {
    pub fn new(host: &str, port: u16) -> Self {
        Self(if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
    }

    /// The host's address, unless the host is a DNS name.
    pub fn ip(&self) -> Option<IpAddr> {
        self.0.parse::<SocketAddr>().ok().map(|address| address.ip())
    }

    /// The host as a certificate names it: an IPv6 address has no brackets and no zone.
    pub fn host(&self) -> Option<String> {
        match self.ip() {
            Some(address) => Some(address.to_string()),
            None => self.0.rsplit_once(':').map(|(host, _)| host.into()),
        }
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self(address.to_string())
    }
}

id_type! {
    /// The URL of a cluster's API server: `https://` and an [`Endpoint`].
    ///
    /// It is not a `url::Url`, which would add a slash and drop the port 443. Users' kubeconfigs are matched by this text.
    ApiUrl
}

impl ApiUrl {
    pub fn new(endpoint: &Endpoint) -> Self {
        Self(format!("https://{endpoint}"))
    }

    pub fn endpoint(&self) -> Option<Endpoint> {
        self.0.strip_prefix("https://").map(Endpoint::from)
    }
}

/// An id that cannot be guessed: `bytes` random bytes, in lower-case hexadecimal.
pub fn random(bytes: usize) -> String {
    let mut buffer = vec![0; bytes];
    let filled = ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut buffer);
    assert!(filled.is_ok(), "the kernel gives no random numbers");
    hex::encode(buffer)
}

/// The first `length` hexadecimal digits of the SHA-256 of `content`.
///
/// Many fingerprints are stored, and compared after an upgrade of nestkube to decide whether a VM or a Pod is out of
/// date. So `content` must have a fixed format, such as JSON. `Debug` output changes when a field is renamed.
pub fn fingerprint(content: impl AsRef<[u8]>, length: usize) -> String {
    hex::encode(digest(&SHA256, content.as_ref())).chars().take(length).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_api_url_keeps_its_port_and_gives_back_its_host() {
        for (host, text, is_address) in [
            ("192.0.2.7", "https://192.0.2.7:443", true),
            ("2001:db8::7", "https://[2001:db8::7]:443", true),
            ("a.system.svc", "https://a.system.svc:443", false),
        ] {
            let url = ApiUrl::new(&Endpoint::new(host, 443));
            assert_eq!(serde_json::json!(url), text);
            let endpoint = url.endpoint().unwrap();
            assert_eq!((endpoint.host().unwrap().as_str(), endpoint.ip().is_some()), (host, is_address));
        }
    }
}
