//! The last plugin in the built-in CNI's chain. A pod's containers start only once it has returned, and it returns only
//! once the enforcer has applied the pod's policies.

use std::{
    env,
    io::{BufRead, BufReader, Write, stdin},
    net::Ipv4Addr,
    os::unix::net::UnixStream,
    path::PathBuf,
    time::Duration,
};

use backon::{BlockingRetryable, ConstantBuilder};
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Context, Node, Result, fail, node, spoofing::BridgePort};
use crate::identity::POLICY_PLUGIN;

pub const CONFIG: &str = "/etc/cni/net.d/10-nestkube.conflist";
pub const SOCKET: &str = "/run/nestkube/policies.sock";
/// Where containerd keeps the result of each call of the plugins, until the pod is gone.
const RESULTS: &str = "/var/lib/cni/results";
/// Covers a restart of the enforcer.
const RETRIES: ConstantBuilder = ConstantBuilder::new().with_max_times(40).with_delay(Duration::from_millis(500));

/// The plugin's request to the enforcer, which answers with an empty line or with why it cannot.
#[derive(Serialize, Deserialize)]
pub struct NewPod {
    pub namespace: String,
    pub uid: String,
    pub address: Ipv4Addr,
    pub port: BridgePort,
}

/// Answers one call of the container runtime.
pub fn run(node: &Node) -> Result {
    match env::var("CNI_COMMAND").doing("read CNI_COMMAND")?.as_str() {
        "VERSION" => println!("{}", json!({"cniVersion": "1.0.0", "supportedVersions": ["1.0.0"]})),
        "ADD" => {
            let config: Value = serde_json::from_reader(stdin().lock()).doing("read the CNI configuration")?;
            admit(node, &new_pod(&config["prevResult"], &env::var("CNI_ARGS").doing("read CNI_ARGS")?)?)?;
            println!("{}", config["prevResult"]);
        }
        // A pod's rules go when the pod does, or when another gets its address.
        _ => {}
    }
    Ok(())
}

fn new_pod(result: &Value, arguments: &str) -> Result<NewPod> {
    let argument = |name: &str| match arguments.split(';').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')) {
        Some(value) => Ok(value.to_owned()),
        None => fail(format!("CNI_ARGS has no {name}")),
    };
    let (address, port) = attachment(result)?;
    Ok(NewPod { namespace: argument("K8S_POD_NAMESPACE")?, uid: argument("K8S_POD_UID")?, address, port })
}

/// Reads the bridge plugin's result, which lists the bridge, the node's end of the veth pair, and then the pod's.
fn attachment(result: &Value) -> Result<(Ipv4Addr, BridgePort)> {
    let address: Ipv4Net = Deserialize::deserialize(&result["ips"][0]["address"]).doing("read the pod's address")?;
    let [bridge, outer, inner] = [0, 1, 2].map(|index| &result["interfaces"][index]);
    let port = json!({"bridge": bridge["name"], "interface": outer["name"], "mac": inner["mac"]});
    Ok((address.addr(), serde_json::from_value(port).doing("read the pod's interfaces")?))
}

/// The pods that containerd has attached, including those from before this plugin was in the chain.
pub fn attached_pods(node: &Node) -> Result<Vec<(Ipv4Addr, BridgePort)>> {
    // A file may be removed or half written meanwhile, and that of a pod's loopback interface names no bridge.
    let read = |path: PathBuf| attachment(&node::read(&path).ok()?.parse::<Value>().ok()?["result"]).ok();
    let folder = node.path(RESULTS);
    let files = if folder.exists() { node::entries(&folder)? } else { Vec::new() };
    Ok(files.into_iter().filter_map(read).collect())
}

fn admit(node: &Node, pod: &NewPod) -> Result {
    let connect = || UnixStream::connect(node.path(SOCKET));
    let mut enforcer = connect.retry(RETRIES).call().doing("reach nestkube-node.service, which enforces policies")?;
    let mut answer = String::new();
    (enforcer.write_all(format!("{}\n", json!(pod)).as_bytes()))
        .and_then(|()| BufReader::new(enforcer).read_line(&mut answer))
        .doing("ask for the pod's NetworkPolicies")?;
    match answer.as_str() {
        "\n" => Ok(()),
        "" => fail("nestkube-node.service ended before it had applied the pod's NetworkPolicies"),
        cause => fail(cause.trim()),
    }
}

/// Adds the plugin to a configuration that the first release wrote.
pub fn add_to_config(node: &Node) -> Result {
    let path = node.path(CONFIG);
    let mut config: Value = serde_json::from_str(&node::read(&path)?).doing(format_args!("parse {CONFIG}"))?;
    let Some(plugins) = config["plugins"].as_array_mut() else { return fail(format!("{CONFIG} has no plugins")) };
    if plugins.iter().any(|plugin| plugin["type"] == POLICY_PLUGIN) {
        return Ok(());
    }
    plugins.push(json!({"type": POLICY_PLUGIN}));
    node::write(&path, &format!("{config:#}\n"))
}
