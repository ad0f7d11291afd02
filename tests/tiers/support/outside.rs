//! A company's servers: a registry with its own CA and a login, and a proxy.

use std::{
    fs,
    io::{BufRead, BufReader, Write, copy},
    net::{Shutdown, TcpListener, TcpStream},
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
};

use nestkube::kubeadm::pki::Authority;
use serde_json::json;

use super::{Server, eventually, server_program};

/// On the outside host.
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
        let mut command = Command::new("ip");
        command.args(["netns", "exec", "outside"]).arg(server_program("docker-registry")).args(["serve", "config"]);
        let server = Server::start(command.current_dir(folder));
        eventually("the registry", 60, || TcpStream::connect(Self::HOST));
        Self { authority: authority.0.certificate, _server: server }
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
