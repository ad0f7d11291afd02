//! How a node pulls images: containerd's files for mirrors, CAs, logins, the proxy and the cluster's own registry.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use url::Url;

use crate::api::{
    addressing::{REGISTRY_PORT, Ranges, STORAGE_HOST},
    ids,
    image::REPOSITORY,
    workloads::{Mirror, Proxy, Workloads},
};

/// The folder in the guest where a task puts the files, and from which its script installs them.
const STAGING_FOLDER: &str = "run/nestkube/settings";

/// The users and passwords for registries and proxies, as read from a cluster's Secrets.
#[derive(Clone, Default, PartialEq)]
pub struct Logins {
    /// `user:password` in base64, by the registry's host.
    registries: BTreeMap<String, String>,
    /// The user and the password, percent-encoded, by the name of their Secret.
    proxies: BTreeMap<String, (String, String)>,
    /// A secret that goes into every file with a login. The files' digest is stored where users without access to the
    /// Secrets can read it, and without the salt they could test guessed passwords against it.
    salt: String,
}

/// Shows no password.
impl std::fmt::Debug for Logins {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.registries.keys()).entries(self.proxies.keys()).finish()
    }
}

impl Logins {
    pub fn salted(salt: String) -> Self {
        Self { salt, ..Self::default() }
    }

    pub fn add_for_proxy(&mut self, secret: &str, user: &[u8], password: &[u8]) {
        let encode = |text| percent_encode(text, NON_ALPHANUMERIC).to_string();
        self.proxies.insert(secret.into(), (encode(user), encode(password)));
    }

    /// Adds the logins of a Docker `config.json`. An error quotes nothing from it, since it holds passwords.
    pub fn add(&mut self, config: &str) -> Result<(), &'static str> {
        let config: Value = serde_json::from_str(config).map_err(|_| "is not JSON")?;
        let entries = config["auths"].as_object().filter(|entries| !entries.is_empty()).ok_or("has no auths")?;
        for (server, entry) in entries {
            let host = registry_host(server).ok_or("has a server that is no host name")?;
            let login = user_and_password(entry).ok_or("has a server without a user and password")?;
            self.registries.insert(host.into(), BASE64_STANDARD.encode(login));
        }
        Ok(())
    }

    fn salt_comment(&self) -> String {
        format!("# {}\n", self.salt)
    }
}

/// The host that containerd dials for a key of Docker's `auths`.
///
/// A key need not be a URL: its scheme and its path are both optional. A URL parser would also drop the port 443, and
/// containerd matches a login's host by its exact text.
fn registry_host(server: &str) -> Option<&str> {
    let host = server.rsplit("://").next()?.split('/').next()?;
    if ["docker.io", "index.docker.io"].contains(&host) {
        return Some("registry-1.docker.io");
    }
    let is_host = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c));
    is_host.then_some(host)
}

/// `user:password` from an entry of Docker's `auths`, which has the two in fields of their own or together in `auth`.
fn user_and_password(entry: &Value) -> Option<Vec<u8>> {
    if let (Some(user), Some(password)) = (entry["username"].as_str(), entry["password"].as_str()) {
        return Some(format!("{user}:{password}").into_bytes());
    }
    BASE64_STANDARD.decode(entry["auth"].as_str()?).ok().filter(|login| login.contains(&b':'))
}

/// The content of each file, by its path below [`STAGING_FOLDER`]. A cluster with default settings has no files.
///
/// The same settings must give the same bytes in every release. A node records the [digest](Self::digest) of the files
/// that it has, and is configured again when that differs. If the layout of a file changed, an upgrade of nestkube
/// would reconfigure containerd on every node. So the lines are laid out here, and the `toml` crate only quotes values.
#[derive(Clone, Default, PartialEq)]
pub struct RegistryConfig(BTreeMap<String, String>);

/// Shows only the files' names, since their contents hold passwords.
impl std::fmt::Debug for RegistryConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl RegistryConfig {
    /// `local_names` are the names under which images refer to the cluster's own registry.
    pub fn new(wanted: &Workloads, logins: &Logins, local_names: &[String], ranges: &Ranges, domain: &str) -> Self {
        let mut files = BTreeMap::from([("logins.toml".to_owned(), logins_toml(logins))]);
        if let Some(proxy) = &wanted.proxy {
            files.insert("proxy.env".into(), proxy_environment(proxy, logins, ranges, domain));
        }
        if let Some(registries) = &wanted.registries {
            files.insert("authorities.pem".into(), registries.certificate_authorities.join("\n"));
            for mirror in &registries.mirrors {
                files.insert(format!("mirrors/{}", mirror.registry), mirror_hosts_toml(mirror));
            }
        }
        for name in local_names.iter().filter(|name| !name.contains('/')) {
            files.insert(format!("local/{name}"), local_hosts_toml());
        }
        files.retain(|_, content| !content.is_empty());
        Self(files)
    }

    /// A digest of all the files, or `None` if there are none.
    pub fn digest(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| ids::fingerprint(json!(self.0).to_string(), 16))
    }

    /// Each file's path relative to the guest's root, and its content.
    pub(super) fn files(&self) -> impl Iterator<Item = (String, String)> + '_ {
        self.0.iter().map(|(name, content)| (format!("{STAGING_FOLDER}/{name}"), content.clone()))
    }
}

/// `text` as a TOML string.
fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// The part of containerd's configuration that has the registries' logins.
fn logins_toml(logins: &Logins) -> String {
    if logins.registries.is_empty() {
        return String::new();
    }
    let mut text = logins.salt_comment();
    for (host, login) in &logins.registries {
        text += &format!("[plugins.\"io.containerd.grpc.v1.cri\".registry.configs.{}.auth]\n", quoted(host));
        text += &format!("auth = {}\n", quoted(login));
    }
    text
}

/// A registry's hosts.toml. containerd tries the endpoints in the order of their tables.
fn mirror_hosts_toml(mirror: &Mirror) -> String {
    let mut text = String::new();
    for endpoint in &mirror.endpoints {
        let endpoint = endpoint.trim_end_matches('/');
        let has_path = Url::parse(endpoint).is_ok_and(|url| url.path() != "/");
        text += &format!("[host.{}]\n", quoted(endpoint));
        text += &format!("capabilities = [\"pull\", \"resolve\"]\noverride_path = {has_path}\n");
    }
    text
}

/// The hosts.toml that sends pulls to the cluster's own registry.
fn local_hosts_toml() -> String {
    let server = quoted(&format!("http://{STORAGE_HOST}:{REGISTRY_PORT}"));
    format!("server = {server}\n[host.{server}]\n")
}

/// The proxy's environment variables. Only containerd gets them, so joins and API calls never go through the proxy.
fn proxy_environment(proxy: &Proxy, logins: &Logins, ranges: &Ranges, domain: &str) -> String {
    let mut text = if logins.proxies.is_empty() { String::new() } else { logins.salt_comment() };
    for (variable, url, secret) in [
        ("HTTP_PROXY", &proxy.http_proxy, &proxy.http_proxy_secret),
        ("HTTPS_PROXY", &proxy.https_proxy, &proxy.https_proxy_secret),
    ] {
        let Some(url) = url else { continue };
        let login = secret.as_ref().and_then(|secret| logins.proxies.get(secret));
        let with_login = login.and_then(|(user, password)| url_with_login(url, user, password));
        text += &format!("{variable}={}\n", with_login.as_ref().map_or(url.as_str(), Url::as_str));
    }
    let mut no_proxy = format!(
        "localhost,127.0.0.0/8,{},{},{},.svc,.{domain},.nestkube.internal,{REPOSITORY}",
        ranges.nodes, ranges.pods, ranges.services
    );
    for name in proxy.no_proxy.as_deref().unwrap_or_default().split([',', ' ']).filter(|name| !name.is_empty()) {
        no_proxy += &format!(",{name}");
    }
    text + &format!("NO_PROXY={no_proxy}\n")
}

/// `None` if `url` is malformed. It is then passed on as it is, and containerd's error names it.
fn url_with_login(url: &str, user: &str, password: &str) -> Option<Url> {
    let mut url = Url::parse(url).ok()?;
    url.set_username(user).ok()?;
    url.set_password(Some(password)).ok()?;
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::addressing::DEFAULT_RANGES;

    fn files(wanted: Value, logins: &Logins) -> RegistryConfig {
        RegistryConfig::new(&serde_json::from_value(wanted).unwrap(), logins, &[], &DEFAULT_RANGES, "k8s.test")
    }

    #[test]
    fn the_files_are_valid_toml_and_keep_the_digest_that_the_first_release_stored() {
        let mut logins = Logins::salted("salt".into());
        logins.add(r#"{"auths": {"localhost": {"auth": "YTpi"}}}"#).unwrap();
        let mirror = json!({"registry": "docker.io", "endpoints": ["https://z.test/v2/hub/", "http://a.test:80/"]});
        let wanted = json!({"registries": {"mirrors": [mirror]}, "proxy": {"httpsProxy": "http://Proxy:80"}});
        let (wanted, local_names) = (serde_json::from_value(wanted).unwrap(), ["localhost:5000".into()]);
        let config = RegistryConfig::new(&wanted, &logins, &local_names, &DEFAULT_RANGES, "k8s.test");
        assert_eq!(config.digest().unwrap(), "0006bb8bb6baac52");

        let parsed = |name: &str| json!(config.0[name].parse::<toml::Table>().unwrap());
        let hosts = &parsed("mirrors/docker.io")["host"];
        assert_eq!(hosts["https://z.test/v2/hub"]["override_path"], true);
        assert_eq!(hosts["http://a.test:80"]["override_path"], false);
        let registry = &parsed("logins.toml")["plugins"]["io.containerd.grpc.v1.cri"]["registry"];
        assert_eq!(registry["configs"]["localhost"]["auth"]["auth"], "YTpi");
        assert_eq!(parsed("local/localhost:5000")["server"], "http://storage.nestkube.internal:10241");
    }

    #[test]
    fn the_clusters_own_ranges_and_names_bypass_the_proxy() {
        assert_eq!(files(json!({"registries": {}}), &Logins::default()).digest(), None);
        let proxy = json!({"proxy": {"httpsProxy": "http://proxy:3128", "noProxy": "a.test, b.test,"}});
        assert_eq!(
            files(proxy, &Logins::default()).0["proxy.env"],
            "HTTPS_PROXY=http://proxy:3128\nNO_PROXY=localhost,127.0.0.0/8,10.213.0.0/24,10.244.0.0/16,10.96.0.0/16,\
             .svc,.k8s.test,.nestkube.internal,nestkube.local,a.test,b.test\n"
        );
    }

    #[test]
    fn a_proxys_login_stays_text_reaches_only_its_proxy_and_cannot_be_guessed_from_the_digest() {
        let salted = |salt: &str| {
            let mut logins = Logins::salted(salt.into());
            logins.add_for_proxy("login", b"me", b"p@$\n");
            let proxy = json!({"httpProxy": "http://open", "httpsProxy": "http://closed", "httpsProxySecret": "login"});
            files(json!({"proxy": proxy}), &logins)
        };
        let text = &salted("a").0["proxy.env"];
        assert!(text.contains("\nHTTP_PROXY=http://open\nHTTPS_PROXY=http://me:p%40%24%0A@closed/\n"), "{text}");
        assert_ne!(salted("a").digest(), salted("b").digest());
    }

    #[test]
    fn logins_are_read_in_both_spellings_and_stay_text() {
        let mut logins = Logins::default();
        let auths = json!({"https://index.docker.io/v1/": {"auth": "YTpi"}, "r.test:5000": {"username": "a", "password": "\"\n"}});
        logins.add(&json!({"auths": auths}).to_string()).unwrap();
        let text = &files(json!({}), &logins).0["logins.toml"];
        assert!(
            text.contains("\"registry-1.docker.io\".auth]\nauth = \"YTpi\"\n") && text.lines().count() == 5,
            "{text}"
        );
        for bad in ["", "{}", r#"{"auths": {"a\"]": {"auth": "YTpi"}}}"#, r#"{"auths": {"a": {"auth": "YQ=="}}}"#] {
            assert!(logins.add(bad).is_err(), "{bad}");
        }
    }
}
