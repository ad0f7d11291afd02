//! Certificate authorities, and the certificates that they issue. All their keys are ECDSA P-256.

use std::collections::BTreeMap;

use getrandom::SysRng;
use k8s_openapi::jiff::tz::TimeZone;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, PublicKeyData,
};
use rsa::{PrivateKey, pkcs1::EncodeRsaPrivateKey, pkcs8::EncodePublicKey, rand_core::UnwrapErr};
use sec1::{
    EcParameters, EcPrivateKey, LineEnding,
    der::{Decode, EncodePem},
};
use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::api::{SignedDuration, Timestamp, ids};

/// How long a CA is valid.
pub const AUTHORITY_DAYS: i64 = 3650;
/// How long an issued certificate is valid.
pub const LEAF_DAYS: i64 = 365;

/// A certificate and its key, in PEM.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

/// A certificate authority.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Authority(pub Identity);

fn parameters(name: &str, alternative_names: &[&str], days: i64) -> Result<CertificateParams> {
    let midnight = |days: i64| {
        let date = (Timestamp::now() + SignedDuration::from_hours(24 * days)).to_zoned(TimeZone::UTC).date();
        rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
    };
    let mut parameters = CertificateParams::new(Vec::from_iter(alternative_names.iter().map(|name| name.to_string())))?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    // The certificate is valid from yesterday, so that a machine whose clock is behind accepts it.
    (parameters.not_before, parameters.not_after) = (midnight(-1), midnight(days));
    parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    Ok(parameters)
}

/// The key as `EC PRIVATE KEY` with its curve's name, as kubeadm writes it. Some clients take any PKCS#8 key for RSA.
fn sec1_pem(key: &KeyPair) -> Result<String, Box<dyn std::error::Error>> {
    let wrapper = pkcs8::PrivateKeyInfoRef::from_der(key.serialized_der())?;
    let curve = wrapper.algorithm.parameters_oid().map_err(|error| error.to_string())?;
    let key = EcPrivateKey::from_der(wrapper.private_key.as_bytes())?;
    Ok(EcPrivateKey { parameters: Some(EcParameters::NamedCurve(curve)), ..key }.to_pem(LineEnding::LF)?)
}

impl Authority {
    pub fn create(name: &str) -> Result<Self> {
        let (mut parameters, key) =
            (parameters(name, &[], AUTHORITY_DAYS)?, KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.key_usages.push(KeyUsagePurpose::KeyCertSign);
        Ok(Self(Identity { certificate: parameters.self_signed(&key)?.pem(), key: key.serialize_pem() }))
    }

    /// The hash that `kubeadm join` pins.
    pub fn hash(&self) -> Result<String> {
        Ok(format!("sha256:{}", ids::fingerprint(KeyPair::from_pem(&self.0.key)?.subject_public_key_info(), 64)))
    }

    fn issue(&self, mut parameters: CertificateParams, usages: &[ExtendedKeyUsagePurpose]) -> Result<Identity> {
        let issuer = Issuer::from_ca_cert_pem(&self.0.certificate, KeyPair::from_pem(&self.0.key)?)?;
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        parameters.extended_key_usages = usages.into();
        parameters.use_authority_key_identifier_extension = true;
        let certificate = parameters.signed_by(&key, &issuer)?.pem();
        Ok(Identity { certificate, key: sec1_pem(&key).map_err(|error| Error::Key(error.to_string()))? })
    }

    pub fn issue_client(&self, user: &str, group: Option<&str>) -> Result<Identity> {
        let mut parameters = parameters(user, &[], LEAF_DAYS)?;
        if let Some(group) = group {
            parameters.distinguished_name.push(DnType::OrganizationName, group);
        }
        self.issue(parameters, &[ExtendedKeyUsagePurpose::ClientAuth])
    }

    /// A certificate for a server that is dialled by `name`, which may be an address.
    pub fn issue_server(&self, name: &str) -> Result<Identity> {
        self.issue(parameters(name, &[name], LEAF_DAYS)?, &[ExtendedKeyUsagePurpose::ServerAuth])
    }

    /// A kubelet's serving certificate, as Kubernetes' own signer would issue it.
    pub fn issue_kubelet(&self, node: &str, address: &str) -> Result<Identity> {
        let mut parameters = parameters(&format!("system:node:{node}"), &[node, address], LEAF_DAYS)?;
        parameters.distinguished_name.push(DnType::OrganizationName, "system:nodes");
        self.issue(parameters, &[ExtendedKeyUsagePurpose::ServerAuth])
    }

    /// An API server's serving certificate. Each of `names` is a DNS name or an address.
    pub fn issue_api_server(&self, names: &[&str], days: i64) -> Result<Identity> {
        self.issue(parameters("kube-apiserver", names, days)?, &[ExtendedKeyUsagePurpose::ServerAuth])
    }

    /// A certificate that lasts as long as a CA, for programs that never renew theirs, such as the embedded host API's.
    ///
    /// With a `group`, `name` is a user in that group. Without, it is the name of a server that is also a client.
    pub fn issue_lasting(&self, name: &str, group: Option<&str>) -> Result<Identity> {
        let mut parameters = parameters(name, group.is_none().then_some(name).as_slice(), AUTHORITY_DAYS)?;
        if let Some(group) = group {
            parameters.distinguished_name.push(DnType::OrganizationName, group);
        }
        self.issue(parameters, &[ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth])
    }
}

/// A private and a public key, in PEM, for signing service account tokens.
pub fn signing_keys() -> Result<(String, String)> {
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    Ok((key.serialize_pem(), key.public_key_pem()))
}

/// Like [`signing_keys`], but RSA, as kubeadm's. Many who verify a cluster's tokens accept only RS256.
fn rsa_signing_keys() -> Result<[String; 2], Box<dyn std::error::Error>> {
    let key = PrivateKey::new(&mut UnwrapErr(SysRng), 2048)?;
    Ok([key.to_pkcs1_pem(LineEnding::LF)?.to_string(), key.to_public_key().to_public_key_pem(LineEnding::LF)?])
}

/// A cluster's authorities and signing keys, under their names in the Secret.
#[derive(Clone, PartialEq)]
pub struct ClusterKeys(BTreeMap<String, String>);

/// Each key of the Secret, and its file below /etc/kubernetes/pki.
const FILES: [(&str, &str); 8] = [
    ("tls.crt", "ca.crt"),
    ("tls.key", "ca.key"),
    ("front-proxy-ca.crt", "front-proxy-ca.crt"),
    ("front-proxy-ca.key", "front-proxy-ca.key"),
    ("etcd-ca.crt", "etcd/ca.crt"),
    ("etcd-ca.key", "etcd/ca.key"),
    ("sa.key", "sa.key"),
    ("sa.pub", "sa.pub"),
];

impl ClusterKeys {
    /// This takes a tenth of a second or more, so async code must not call it directly.
    pub fn create() -> Result<Self> {
        let mut contents = Vec::new();
        for name in ["kubernetes", "front-proxy-ca", "etcd-ca"] {
            let Identity { certificate, key } = Authority::create(name)?.0;
            contents.extend([certificate, key]);
        }
        contents.extend(rsa_signing_keys().map_err(|error| Error::Key(error.to_string()))?);
        Ok(Self(FILES.iter().map(|(key, _)| key.to_string()).zip(contents).collect()))
    }

    pub fn from_entries(entries: BTreeMap<String, String>) -> Result<Self> {
        match FILES.iter().find(|(key, _)| !entries.contains_key(*key)) {
            Some((key, _)) => Err(Error::MissingKey(key.to_string())),
            None => Ok(Self(entries)),
        }
    }

    pub fn entries(&self) -> &BTreeMap<String, String> {
        &self.0
    }

    /// The CA of the cluster's API.
    pub fn authority(&self) -> Authority {
        Authority(Identity { certificate: self.0["tls.crt"].clone(), key: self.0["tls.key"].clone() })
    }

    pub(super) fn files(&self) -> impl Iterator<Item = (String, String)> + '_ {
        FILES.iter().map(|(key, file)| (format!("etc/kubernetes/pki/{file}"), self.0[*key].clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The library's default is P-384, which is many times slower to verify, in the operator and in an emulated guest.
    #[test]
    fn every_key_is_p256() {
        let authority = Authority::create("a").unwrap();
        for key in [authority.0.key, signing_keys().unwrap().0] {
            assert!(KeyPair::from_pem(&key).unwrap().is_compatible(&PKCS_ECDSA_P256_SHA256));
        }
    }

    #[test]
    fn a_clusters_tokens_are_signed_with_rsa() {
        let keys = ClusterKeys::create().unwrap();
        assert!(keys.0["sa.key"].starts_with("-----BEGIN RSA PRIVATE KEY-----\n"));
        assert!(keys.0["sa.pub"].starts_with("-----BEGIN PUBLIC KEY-----\n"));
    }

    #[test]
    fn an_issued_key_is_p256_in_the_form_that_kubeadm_writes_and_fits_its_certificate() {
        use tokio_rustls::rustls::{
            pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
            sign::CertifiedKey,
        };
        let Identity { certificate, key } = Authority::create("a").unwrap().issue_client("b", None).unwrap();
        assert!(key.starts_with("-----BEGIN EC PRIVATE KEY-----\n"));
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
        let curve = EcPrivateKey::from_der(key.secret_der()).unwrap().parameters.and_then(EcParameters::named_curve);
        assert_eq!(curve.unwrap().to_string(), "1.2.840.10045.3.1.7");
        let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
        CertifiedKey::from_der(chain, key, &crate::k8s::tls::provider()).unwrap().keys_match().unwrap();
    }
}
