//! The certificates of the embedded host API. The CAs are kept, and the certificates are issued anew at each start.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Result;
use crate::{
    api::names::API_SERVER_NAME,
    host::files,
    kubeadm::{
        kubeconfig::{self, LOOPBACK_NAMES},
        pki::{self, Authority, Identity},
    },
};

#[derive(Serialize, Deserialize)]
struct Keys {
    api: Authority,
    /// A separate CA, so that no client of the API can read etcd.
    etcd: Authority,
    service_accounts: (String, String),
}

/// Writes every certificate and key into `folder`, and returns the admin's kubeconfig for `server`, which is on loopback.
pub fn issue(folder: &Path, server: &str) -> Result<String> {
    let path = folder.join("keys.json");
    let keys = match files::read_json(&path)? {
        Some(keys) => keys,
        None => {
            let (api, etcd) = (Authority::create("nestkube-host")?, Authority::create("nestkube-host-etcd")?);
            let keys = Keys { api, etcd, service_accounts: pki::signing_keys()? };
            files::write_json(&path, &keys)?;
            keys
        }
    };
    let write = |name: &str, content: &str| files::write(&folder.join(name), content);
    let write_pair =
        |name: &str, identity: Identity| write(&format!("{name}.pem"), &(identity.certificate + &identity.key));
    write("ca.crt", &keys.api.0.certificate)?;
    write("etcd-ca.crt", &keys.etcd.0.certificate)?;
    write("sa.key", &keys.service_accounts.0)?;
    write("sa.pub", &keys.service_accounts.1)?;
    let names = [&[API_SERVER_NAME][..], &LOOPBACK_NAMES].concat();
    write_pair("apiserver", keys.api.issue_api_server(&names, pki::AUTHORITY_DAYS)?)?;
    write_pair("etcd", keys.etcd.issue_lasting("127.0.0.1", None)?)?;
    write_pair("etcd-client", keys.etcd.issue_lasting("kube-apiserver", None)?)?;

    let for_user = |user: &str| {
        kubeconfig::render(
            "nestkube-host",
            server,
            &keys.api.0.certificate,
            &keys.api.issue_lasting(user, Some("system:masters"))?,
        )
    };
    write("controllers.kubeconfig", &for_user("nestkube:host-controllers")?)?;
    Ok(for_user("nestkube:host-admin")?)
}
