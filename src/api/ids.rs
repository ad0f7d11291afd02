//! Types for the strings that identify things, and the functions that make random ids and short digests.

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
