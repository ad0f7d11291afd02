//! Servers beyond the host: a public registry, a company's registry with its own CA and a login, and a proxy.

use std::{
    fs,
    io::{BufRead, BufReader, Write, copy},
    net::{Shutdown, TcpListener, TcpStream},
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
};

use nestkube::kubeadm::pki::Authority;
use serde_json::{Value, json};

use super::{Server, eventually, run, server_program};

/// Runs the registry that the file `config` in `folder` describes on the outside host, and waits until it listens.
fn serve_registry(folder: &Path, host: &str) -> Server {
    let mut command = Command::new("ip");
    command.args(["netns", "exec", "outside"]).arg(server_program("docker-registry")).args(["serve", "config"]);
    let server = Server::start(command.current_dir(folder));
    eventually("the registry", 60, || TcpStream::connect(host));
    server
}

/// A registry on the outside host that anyone may use, over plain HTTP.
pub struct PublicRegistry {
    _server: Server,
}

impl PublicRegistry {
    pub const HOST: &str = "outside.test:5000";

    /// Keeps its files in a folder of its own below `folder`.
    pub fn start(folder: &Path) -> Self {
        let folder = folder.join("public-registry");
        let config = json!({
            "version": "0.1", "storage": {"filesystem": {"rootdirectory": "blobs"}},
            "http": {"addr": "203.0.113.1:5000"},
        });
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("config"), config.to_string()).unwrap();
        Self { _server: serve_registry(&folder, Self::HOST) }
    }

    /// Pushes the archive's image, and returns the reference by which a pod names it.
    pub fn push(&self, docker_archive: &Path, name_and_tag: &str) -> String {
        let image = format!("{}/{name_and_tag}", Self::HOST);
        let (from, to) = (format!("docker-archive:{}", docker_archive.display()), format!("docker://{image}"));
        run(Command::new("skopeo").args(["--insecure-policy", "copy", "--dest-tls-verify=false", &from, &to]), &[])
            .ok();
        image
    }

    /// The `spec.registries` with which a cluster can pull from it.
    pub fn spec(&self) -> Value {
        json!({"mirrors": [{"registry": Self::HOST, "endpoints": [format!("http://{}", Self::HOST)]}]})
    }
}

/// A registry on the outside host, with its own CA and a login.
pub struct PrivateRegistry {
    pub authority: String,
    _server: Server,
}

impl PrivateRegistry {
    pub const HOST: &str = "outside.test:5443";
    pub const LOGIN: [&str; 2] = ["ali", "open sesame"];
    const PASSWORDS: &str = "ali:$2b$05$aaaaaaaaaaaaaaaaaaaaaepU7taWlQnweJhTTNA8Wx3fGkKuBXi8.";

    pub fn start(folder: &Path) -> Self {
        let authority = Authority::create("company").unwrap();
        let server = authority.issue_server("outside.test").unwrap();
        let config = json!({
            "version": "0.1", "storage": {"filesystem": {"rootdirectory": folder.join("blobs")}},
            "http": {"addr": "203.0.113.1:5443", "tls": {"certificate": "tls.crt", "key": "tls.key"}},
            "auth": {"htpasswd": {"realm": "company", "path": "passwords"}},
        });
        let files = [
            ("config", config.to_string()),
            ("tls.crt", server.certificate),
            ("tls.key", server.key),
            ("passwords", Self::PASSWORDS.into()),
        ];
        files.iter().for_each(|(name, content)| fs::write(folder.join(name), content).unwrap());
        Self { authority: authority.0.certificate, _server: serve_registry(folder, Self::HOST) }
    }
}

/// A proxy for HTTPS. Returns its URL, and the first line of every request that it gets.
pub fn start_proxy() -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, requests) = (TcpListener::bind("198.51.100.2:0").unwrap(), Arc::<Mutex<Vec<String>>>::default());
    let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), requests.clone());
    let tunnel = move |mut client: TcpStream| {
        let head: Vec<String> =
            BufReader::new(&client).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        seen.lock().unwrap().extend(head.first().cloned());
        let server = TcpStream::connect(head.first()?.strip_prefix("CONNECT ")?.split(' ').next()?).ok()?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
        for (mut from, mut to) in [(client.try_clone().ok()?, server.try_clone().ok()?), (server, client)] {
            std::thread::spawn(move || (copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
        }
        Some(())
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|client| _ = tunnel(client)));
    (url, requests)
}
