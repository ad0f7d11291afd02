//! Downloading a file whose checksum is known.

use std::{fmt::Display, fs::File, io::Read, path::Path, time::Duration};

use backon::{BlockingRetryable, ConstantBuilder};
use ureq::tls::{RootCerts, TlsConfig};

use super::{Error, Progress, progress::Counted};
use crate::{
    host::{Context, bundle, files},
    k8s::tls,
};

const RETRIES: ConstantBuilder = ConstantBuilder::new().with_max_times(2).with_delay(Duration::from_millis(200));

fn failed(url: &str, cause: impl Display) -> Error {
    Error::Download { url: url.into(), cause: cause.to_string() }
}

fn open(url: &str) -> Result<ureq::Body, Error> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(tls::provider());
    let agent: ureq::Agent = (ureq::Agent::config_builder().tls_config(tls.build()))
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(120)))
        .timeout_recv_body(Some(Duration::from_secs(1800)))
        .build()
        .into();
    Ok(agent.get(url).call().map_err(|error| failed(url, error))?.into_body())
}

/// The first kibibyte of the file at `url`.
pub fn text(url: &str) -> Result<String, Error> {
    std::io::read_to_string(open(url)?.into_reader().take(1024)).map_err(|error| failed(url, error))
}

/// The SHA-256 that the small file at `url` starts with.
pub fn checksum(url: &str) -> Result<String, Error> {
    let text = text(url)?;
    let is_checksum = |word: &&str| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    text.split_whitespace()
        .next()
        .filter(is_checksum)
        .map(str::to_lowercase)
        .ok_or_else(|| failed(url, "it holds no SHA-256"))
}

fn download_and_verify(url: &str, to: &Path, sha256: &str, progress: Progress<'_>) -> Result<(), Error> {
    let body = open(url)?;
    let total = body.content_length();
    let body = Counted::new(body.into_reader(), total, progress);
    let file = File::create(to).doing(format_args!("create {}", to.display()))?;
    let found = bundle::copy_and_hash(body, file).map_err(|error| failed(url, error))?;
    if found != sha256 {
        return Err(Error::Checksum { url: url.into(), expected: sha256.into(), found });
    }
    Ok(())
}

/// Downloads `url` to `path`, unless a file with this checksum is there already. A failure leaves no file behind.
pub fn fetch(url: &str, path: &Path, sha256: &str, progress: Progress<'_>) -> Result<(), Error> {
    if bundle::hash_file(path).is_ok_and(|hash| hash == sha256) {
        return Ok(());
    }
    files::create_folder(path.parent().unwrap_or(path))?;
    let draft = path.with_file_name(".draft");
    let outcome = (|| download_and_verify(url, &draft, sha256, progress)).retry(RETRIES).call();
    match outcome {
        Ok(()) => files::rename(&draft, path)?,
        Err(_) => files::remove(&draft)?,
    }
    outcome
}
