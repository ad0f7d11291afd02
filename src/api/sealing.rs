//! Encrypting a task Secret to the one host that is to use it, with NaCl's sealed boxes.
//!
//! All agents share a service account, and RBAC cannot tell them apart. So each can fetch every task Secret, and those
//! hold CA keys. An agent's private key exists only in its memory. Its public key is in the status of its VMHost, which
//! the chart's admission policy lets no other agent write.
//!
//! The keys of an imported snapshot go the other way, from an agent to the operator, in the same manner.

use crypto_box::{PublicKey, SecretKey, aead::OsRng};
use k8s_openapi::api::core::v1::Secret;

use super::ids;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the VMHost's publicKey is not 64 hexadecimal digits")]
    InvalidKey,
    #[error("the task Secret cannot be encrypted or decrypted with this host's key")]
    Cipher,
}

/// The name under which the Secret `name` is stored once it is sealed to `public_key`.
///
/// Each key has its own name. So an agent never finds a Secret that it cannot open, also if it is of the previous
/// release, and the operator replaces the Secrets of an agent that has restarted as it would any that is missing.
pub fn sealed_name(name: &str, public_key: &str) -> String {
    format!("{name}-{}", ids::fingerprint(public_key, 12))
}

/// Encrypts each value of `secret`.
pub fn seal(secret: &mut Secret, public_key: &str) -> Result<(), Error> {
    for (_, value) in secret.data.iter_mut().flatten() {
        value.0 = seal_bytes(&value.0, public_key)?;
    }
    Ok(())
}

pub fn seal_bytes(plain: &[u8], public_key: &str) -> Result<Vec<u8>, Error> {
    let bytes = hex::decode(public_key).map_err(|_| Error::InvalidKey)?;
    let key = PublicKey::from_slice(&bytes).map_err(|_| Error::InvalidKey)?;
    key.seal(&mut OsRng, plain).map_err(|_| Error::Cipher)
}

/// An agent's or an operator's X25519 key pair.
#[derive(Clone)]
pub struct HostKey {
    private: SecretKey,
    public: String,
}

impl HostKey {
    pub fn generate() -> Self {
        let private = SecretKey::generate(&mut OsRng);
        Self { public: hex::encode(private.public_key().as_bytes()), private }
    }

    /// The public key, in hexadecimal.
    pub fn public(&self) -> &str {
        &self.public
    }

    /// Decrypts each value of `secret`.
    pub fn open(&self, mut secret: Secret) -> Result<Secret, Error> {
        for (_, value) in secret.data.iter_mut().flatten() {
            value.0 = self.open_bytes(&value.0)?;
        }
        Ok(secret)
    }

    pub fn open_bytes(&self, sealed: &[u8]) -> Result<Vec<u8>, Error> {
        self.private.unseal(sealed).map_err(|_| Error::Cipher)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    #[test]
    fn only_the_host_that_a_secret_is_sealed_to_can_open_it() {
        let (own, other) = (HostKey::generate(), HostKey::generate());
        let data = [("files".into(), ByteString(b"the CA's key".into())), ("empty".into(), ByteString::default())];
        let plain = Secret { data: Some(data.into()), ..Secret::default() };
        let mut sealed = plain.clone();
        seal(&mut sealed, own.public()).unwrap();
        assert!(!String::from_utf8_lossy(&sealed.data.as_ref().unwrap()["files"].0).contains("the CA's key"));
        assert!(other.open(sealed.clone()).is_err());
        assert_eq!(own.open(sealed).unwrap(), plain);
        assert!(matches!(seal(&mut plain.clone(), "abcd"), Err(Error::InvalidKey)));
    }
}
