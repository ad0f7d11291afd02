//! How a node pulls images: mirrors, CAs, logins, the proxy and the cluster's own registry, as containerd's files.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use crate::api::{
    addressing::{REGISTRY_PORT, Ranges, STORAGE_HOST},
    ids,
    image::REPOSITORY,
    workloads::{Proxy, Workloads},
};

/// configure.sh takes them from here.
const STAGE: &str = "run/nestkube/settings";

#[derive(Clone, Default, PartialEq)]
pub struct Logins {
    /// A user and a password in base64, by the host that takes them.
    registries: BTreeMap<String, String>,
    /// A user and a password as they stand in a URL, by the name of their Secret.
    proxies: BTreeMap<String, String>,
    /// A secret salt for any digest of them.
    salt: String,
}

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
        let [user, password] = [user, password].map(|text| percent_encode(text, NON_ALPHANUMERIC));
        self.proxies.insert(secret.into(), format!("{user}:{password}"));
    }

    /// Adds those of a Docker `config.json`. An error quotes nothing of it.
    pub fn add(&mut self, config: &str) -> Result<(), &'static str> {
        let config: Value = serde_json::from_str(config).map_err(|_| "is not JSON")?;
        let entries = config["auths"].as_object().filter(|entries| !entries.is_empty()).ok_or("has no auths")?;
        for (server, entry) in entries {
            let host = server.rsplit("://").next().and_then(|rest| rest.split('/').next()).unwrap_or_default();
            if host.is_empty() || !host.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c)) {
                return Err("has a server that is no host name");
            }
            let spelled = entry["username"].as_str().zip(entry["password"].as_str());
            let encoded = || BASE64_STANDARD.decode(entry["auth"].as_str()?).ok().filter(|it| it.contains(&b':'));
            let login = spelled.map(|(user, password)| format!("{user}:{password}").into_bytes()).or_else(encoded);
            let host = if ["docker.io", "index.docker.io"].contains(&host) { "registry-1.docker.io" } else { host };
            self.registries
                .insert(host.into(), BASE64_STANDARD.encode(login.ok_or("has a server without a user and password")?));
        }
        Ok(())
    }
}

/// By the name below [`STAGE`]. Files that would be empty are left out, so the usual cluster has none.
#[derive(Clone, Default, PartialEq)]
pub struct RegistryConfig(BTreeMap<String, String>);

impl std::fmt::Debug for RegistryConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// Only containerd gets it, so it never captures a join or a call to the API.
fn proxy_environment(proxy: &Proxy, logins: &Logins, ranges: &Ranges, domain: &str) -> String {
    let own = format!(
        "localhost,127.0.0.0/8,{},{},{},.svc,.{domain},.nestkube.internal,{REPOSITORY}",
        ranges.nodes, ranges.pods, ranges.services
    );
    let more = proxy.no_proxy.iter().flat_map(|list| list.split([',', ' '])).filter(|name| !name.is_empty());
    let bypass = Some(Vec::from_iter([own.as_str()].into_iter().chain(more)).join(","));
    let with_login = |url: &Option<String>, secret: &Option<String>| {
        let login = secret.as_ref().and_then(|secret| logins.proxies.get(secret));
        url.as_ref().map(|url| login.map_or(url.clone(), |login| url.replacen("://", &format!("://{login}@"), 1)))
    };
    let variables = [
        ("HTTP_PROXY", with_login(&proxy.http_proxy, &proxy.http_proxy_secret)),
        ("HTTPS_PROXY", with_login(&proxy.https_proxy, &proxy.https_proxy_secret)),
        ("NO_PROXY", bypass),
    ];
    let salt = (!logins.proxies.is_empty()).then(|| format!("# {}\n", logins.salt));
    let lines = variables.iter().filter_map(|(name, value)| Some(format!("{name}={}\n", value.as_ref()?)));
    salt.into_iter().chain(lines).collect()
}

impl RegistryConfig {
    /// `local_names` are those of the cluster's own registry.
    pub fn new(wanted: &Workloads, logins: &Logins, local_names: &[String], ranges: &Ranges, domain: &str) -> Self {
        let registries = wanted.registries.clone().unwrap_or_default();
        let login = |(host, login): (&String, &String)| {
            format!(
                "[plugins.\"io.containerd.grpc.v1.cri\".registry.configs.{}.auth]\nauth = \"{login}\"\n",
                json!(host)
            )
        };
        let salt = if logins.registries.is_empty() { String::new() } else { format!("# {}\n", logins.salt) };
        let mut files = BTreeMap::from([
            ("logins.toml".to_owned(), [salt].into_iter().chain(logins.registries.iter().map(login)).collect()),
            ("authorities.pem".into(), registries.certificate_authorities.join("\n")),
            (
                "proxy.env".into(),
                wanted.proxy.iter().map(|proxy| proxy_environment(proxy, logins, ranges, domain)).collect(),
            ),
        ]);
        for mirror in &registries.mirrors {
            let host = |url: &String| {
                let url = url.trim_end_matches('/');
                let has_path = url.matches('/').count() > 2;
                format!("[host.{}]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = {has_path}\n", json!(url))
            };
            files.insert(format!("mirrors/{}", mirror.registry), mirror.endpoints.iter().map(host).collect());
        }
        let server = json!(format!("http://{STORAGE_HOST}:{REGISTRY_PORT}"));
        for name in local_names.iter().filter(|name| !name.contains('/')) {
            files.insert(format!("local/{name}"), format!("server = {server}\n[host.{server}]\n"));
        }
        files.retain(|_, content| !content.is_empty());
        Self(files)
    }

    /// `None` if there is nothing to set.
    pub fn digest(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| ids::fingerprint(json!(self.0).to_string(), 16))
    }

    pub(super) fn files(&self) -> impl Iterator<Item = (String, String)> + '_ {
        self.0.iter().map(|(name, content)| (format!("{STAGE}/{name}"), content.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::addressing::DEFAULT_RANGES;

    fn files(wanted: Value, logins: &Logins) -> RegistryConfig {
        RegistryConfig::new(&serde_json::from_value(wanted).unwrap(), logins, &[], &DEFAULT_RANGES, "k8s.test")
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
        assert!(text.contains("\nHTTP_PROXY=http://open\nHTTPS_PROXY=http://me:p%40%24%0A@closed\n"), "{text}");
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
