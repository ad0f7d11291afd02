//! `nestkube load`. The control plane keeps each archive, and every other node takes it from there.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use tokio::io::AsyncRead;
use tokio_util::io::InspectReader;

use super::{Result, Target, fail, naming::ClusterName, node::Nodes, progress::Progress, terminal};
use crate::{
    api::{
        names::DRAINING_SINCE,
        node_vm::{NodeVM, VmState},
        upkeep::StorageState,
    },
    host::{Context, files, program},
    k8s::{ObjectExt, access::Output},
};

/// The command that handles loaded images on a node.
const IMAGES: &str = "/usr/lib/nestkube/images";

#[derive(Debug, clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Arguments {
    #[command(flatten)]
    cluster: ClusterName,
    /// A Docker or OCI archive, plain or gzipped; - for standard input; or an image of the local Docker or Podman.
    #[arg(value_name = "ARCHIVE")]
    source: String,
    /// One more name for the image, which an archive without one needs.
    #[arg(long = "name", value_name = "IMAGE", value_parser = image_name)]
    image_name: Option<String>,
}

fn image_name(text: &str) -> Result<String, &'static str> {
    let is_name = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:".contains(c));
    is_name.then(|| text.into()).ok_or("an image's name has only letters, digits and . _ - / :")
}

/// The command that prints an image which a local engine has.
fn saving(typed: &str, image: &str) -> Result<Command> {
    let mut refusals = vec![format!("there is no file {typed}")];
    for engine in ["docker", "podman"].into_iter().filter(|_| !image.starts_with('-')) {
        let Some(path) = program::find(engine) else { continue };
        match program::run(program::command(&path).args(["image", "inspect", image]), "") {
            Ok(_) => {
                let mut save = program::command(path);
                save.args(["save", image]).stdout(Stdio::piped());
                return Ok(save);
            }
            Err(error) => refusals.push(format!("{engine}: {}", files::last_lines(&error.to_string(), 1))),
        }
    }
    fail(format!("{}\nName an archive, or an image that Docker or Podman has", refusals.join("\n")))
}

fn succeeded(node: &str, output: Output) -> Result {
    let cause = files::last_lines(&String::from_utf8_lossy(&output.stderr.0), 3);
    if output.status == 0 { Ok(()) } else { fail(format!("{node} cannot import the image: {cause}")) }
}

pub async fn run(target: &Target, Arguments { cluster, source, image_name: mut wanted }: Arguments) -> Result {
    let (host, progress) = (target.connect().await?, Progress::new());
    let name = cluster.resolve(&host).await?;
    let cluster = host.cluster(&name).await?;
    let server = cluster.status.as_ref().and_then(|status| status.storage_server).unwrap_or_default();
    let mut vms = host.vms_of(&cluster).await?;
    vms.retain(|vm| !vm.is_deleting());
    vms.sort_by_key(|vm| vm.spec.slot != server.slot);
    let serves = |vm: &NodeVM| {
        vm.spec.slot == server.slot && server.state == StorageState::Serving && vm.annotation(DRAINING_SINCE).is_none()
    };
    let Some((first, workers)) =
        vms.split_first().filter(|(vm, _)| serves(vm) && vm.is_provisioned() && vm.state() == VmState::Running)
    else {
        return fail(format!(
            "the control plane of {name} does not run, or is moving its images; see `nestkube status {name}`"
        ));
    };
    let mut engine = None;
    let archive: Box<dyn AsyncRead + Unpin> = match Path::new(&source) {
        _ if source == "-" => Box::new(tokio::io::stdin()),
        path if path.is_dir() => return fail(format!("{source} is a folder; pipe in `tar -cf - -C FOLDER .` as -")),
        path if path.exists() => Box::new(tokio::fs::File::from_std(files::open(path)?)),
        _ => {
            let is_id =
                source.trim_start_matches("sha256:").chars().all(|c| c.is_ascii_hexdigit()) && source.len() >= 12;
            // Docker would save every tag of the repository.
            let has_tag = source.rsplit('/').next().is_some_and(|last| last.contains(':'));
            let image = if is_id || has_tag { source.clone() } else { format!("{source}:latest") };
            let started = tokio::process::Command::from(saving(&source, &image)?).kill_on_drop(true).spawn();
            let child = engine.insert(started.doing("save the image")?);
            // Podman files it under localhost/, and pods would ask for the name that was typed.
            wanted = wanted.or(image_name(&image).ok().filter(|_| !is_id));
            Box::new(child.stdout.take().map_or_else(|| fail("the image cannot be read"), Ok)?)
        }
    };

    let (nodes, node, mut names) = (Nodes::of(&host, &name).await?, &first.spec.node_name, Vec::new());
    progress.step(&format!("Sending it to {node}"));
    let archive = InspectReader::new(archive, progress.counter(super::archive::size(Path::new(&source))));
    let add = [IMAGES, "add", wanted.as_deref().unwrap_or_default()];
    succeeded(node, nodes.stream(node, &add, archive, &mut names).await?)?;
    drop(engine);
    progress.step(&format!("{node} has it"));
    let is_yet_to_boot =
        |vm: &&NodeVM| [VmState::Pending, VmState::Booting, VmState::Stopped, VmState::Failed].contains(&vm.state());
    let (later, running): (Vec<_>, Vec<_>) = workers.iter().partition(is_yet_to_boot);
    let imports = running.iter().map(async |vm| {
        let node = &vm.spec.node_name;
        progress.step(&format!("Importing it on {node}"));
        succeeded(node, nodes.exec(node, &[IMAGES, "sync"]).await?)
            .inspect(|()| progress.step(&format!("{node} has it")))
    });
    futures::future::join_all(imports).await.into_iter().collect::<Result>()?;
    later
        .iter()
        .for_each(|vm| progress.step(&format!("{} does not run, and gets it when it boots", vm.spec.node_name)));
    if String::from_utf8_lossy(&names).lines().any(|name| name.ends_with(":latest")) {
        progress.step("warning: a pod always pulls the tag latest, unless it has imagePullPolicy: IfNotPresent");
    }
    drop(progress);
    terminal::result(names)
}
