//! `nestkube cp`. Files travel as a tar stream, and replace nothing until all of them have arrived.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use tokio_util::io::{InspectReader, InspectWriter, SyncIoBridge};

use super::{Result, Target, fail, naming::NodeName, node::Nodes, progress::Progress, unless_interrupted};
use crate::{
    api::names,
    host::{Context, files},
    k8s::access::Output,
};

/// Usage: PATH NAME. The archive has `item`, and ends with `complete`, since tar takes a stream that is cut between two
/// files for a whole one.
const RECEIVE: &str = r#"set -e; cd /root; to=$1
if [[ -d $to || $to == */ ]]; then to=$to/$2; fi
[[ ! -e $to || -f $to || -d $to ]] || { echo "$to is neither a file nor a folder" >&2; exit 1; }
to=$(realpath --canonicalize-missing -- "$to"); mkdir -p -- "${to%/*}/"
stage=$(mktemp -d -- "${to%/*}/.nestkube-cp.XXXXXX"); trap 'rm -rf -- "$stage"' EXIT
tar -xf - --no-same-owner -C "$stage"
[[ -e $stage/complete ]] || { echo "the copy was cut short" >&2; exit 1; }
if [[ -d $stage/item && -d $to ]]; then
  find "$stage/item" -mindepth 1 -maxdepth 1 -exec cp -a --remove-destination -t "$to" {} +
else mv -fT -- "$stage/item" "$to"; fi"#;
/// Usage: PATH. tar's status 1 says only that a file changed meanwhile, as a log does.
const SEND: &str = r#"set -e; cd /root; from=$(realpath --canonicalize-existing -- "$1"); cd -- "${from%/*}/"
tar -cf - "./${from##*/}" || [[ $? == 1 ]]"#;
const PIPE_BYTES: usize = 1 << 16;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// A file or a folder: a local path, or NODE:PATH, CLUSTER:PATH or CLUSTER/NODE:PATH. Start a local path that has a colon with ./
    source: String,
    /// The copy's path, or a folder to put it in. If neither argument names a node, this one is on the only node.
    destination: String,
}

/// The node and the path in `argument`, unless it is a local path.
fn on_node(argument: &str) -> Option<(NodeName, &str)> {
    let (place, path) = argument.split_once(':')?;
    let mut words = place.split_terminator('/').map(String::from);
    let node = NodeName { name: words.next(), node: words.next() };
    (words.next().is_none() && place.split_terminator('/').all(names::is_name)).then_some((node, path))
}

pub async fn run(target: &Target, Arguments { source, destination }: Arguments) -> Result {
    let (node, path, is_download) = match (on_node(&source), on_node(&destination)) {
        (Some(_), Some(_)) => return fail("both paths are on nodes; copy to this machine first, and then on"),
        (Some((node, path)), None) => (node, path, true),
        (None, Some((node, path))) => (node, path, false),
        (None, None) if destination.contains(':') && !destination.starts_with(['/', '.']) => {
            return fail(format!("{destination:?} names no node; write NODE:PATH, as in worker-1:/tmp"));
        }
        (None, None) => (NodeName { name: None, node: None }, destination.as_str(), false),
    };
    let (host, path) = (target.connect().await?, if path.is_empty() { "." } else { path });
    let (name, node) = node.resolve(&host).await?;
    let (nodes, progress) = (Nodes::of(&host, &name).await?, Progress::new());
    if is_download {
        progress.step(&format!("Copying {node}:{path} to {destination}"));
        download(&nodes, &node, path, &destination, &progress).await
    } else {
        progress.step(&format!("Copying {source} to {node}:{path}"));
        upload(&nodes, &node, &source, path, &progress).await
    }
}

/// The name that `path` has in a folder that it is copied to. As with cp, `folder/.` stands for what is in the folder.
fn last_part(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().filter(|last| *last != "..").unwrap_or(".")
}

fn succeeded(node: &str, output: &Output, progress: &Progress) -> Result {
    let message = files::last_lines(&String::from_utf8_lossy(&output.stderr.0), 3);
    if output.status != 0 {
        return fail(format!("the copy failed on {node}: {message}"));
    }
    if !message.is_empty() {
        progress.step(&format!("warning: {message}"));
    }
    Ok(())
}

fn pack(source: &Path, to: impl io::Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(to);
    archive.follow_symlinks(false);
    if source.is_dir() {
        archive.append_dir_all("item", source)?;
    } else {
        archive.append_path_with_name(source, "item")?;
    }
    let mut marker = tar::Header::new_gnu();
    marker.set_size(0);
    marker.set_mode(0o600);
    marker.set_mtime(1);
    archive.append_data(&mut marker, "complete", io::empty())?;
    archive.finish()
}

async fn upload(nodes: &Nodes, node: &str, source: &str, path: &str, progress: &Progress) -> Result {
    let real = Path::new(source).canonicalize().doing(format_args!("read {source}"))?;
    if !real.is_file() && !real.is_dir() {
        return fail(format!("{source} is neither a file nor a folder; pipe it into `nestkube exec` instead"));
    }
    let (writer, reader) = tokio::io::duplex(PIPE_BYTES);
    let (writer, input) = (SyncIoBridge::new(writer), InspectReader::new(reader, progress.counter(None)));
    let packing = tokio::task::spawn_blocking(move || pack(&real, writer));
    let command = ["bash", "-c", RECEIVE, "cp", path, last_part(source)];
    let output = nodes.stream(node, &command, input, tokio::io::sink()).await?;
    // The pipe breaks when the node gives up, and the node then has the cause.
    let packed = packing.await.doing("pack the files")?;
    packed
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
        .doing(format_args!("read {source}"))?;
    succeeded(node, &output, progress)
}

async fn download(nodes: &Nodes, node: &str, path: &str, destination: &str, progress: &Progress) -> Result {
    let (mut to, writing) = (PathBuf::from(destination), format!("write {destination}"));
    let folder = if to.is_dir() || destination.ends_with('/') {
        let folder = to.clone();
        to.push(last_part(path));
        folder
    } else {
        std::path::absolute(&to).doing(&writing)?.parent().map(Path::to_owned).unwrap_or_default()
    };
    let is_special =
        to.starts_with("/dev") && !to.starts_with("/dev/shm") || to.exists() && !to.is_file() && !to.is_dir();
    if is_special || destination == "-" {
        return fail(format!(
            "{destination} is neither a file nor a folder; `nestkube exec -- cat FILE` prints a file"
        ));
    }
    fs::create_dir_all(&folder).doing(&writing)?;
    let stage = tempfile::Builder::new().prefix(".nestkube-cp.").tempdir_in(folder).doing(&writing)?;
    let (writer, reader) = tokio::io::duplex(PIPE_BYTES);
    let (mut reader, staged) = (SyncIoBridge::new(reader), stage.path().to_owned());
    // `unpack` writes nothing outside its folder, whatever paths and links the node sends.
    let unpacking = tokio::task::spawn_blocking(move || {
        tar::Archive::new(&mut reader).unpack(staged).and_then(|()| io::copy(&mut reader, &mut io::sink()))
    });
    let (command, output) = (["bash", "-c", SEND, "cp", path], InspectWriter::new(writer, progress.counter(None)));
    let sent = unless_interrupted(nodes.stream(node, &command, tokio::io::empty(), output)).await;
    let (unpacked, output) = (unpacking.await.doing(&writing)?, sent?);
    unpacked.doing(&writing)?;
    succeeded(node, &output, progress)?;
    match &files::entries(stage.path())?[..] {
        [item] => Ok(move_over(item, &to).doing(&writing)?),
        _ => fail(format!("{node} has not sent one file or folder")),
    }
}

/// Moves `from` to `to`, and merges two folders. A symbolic link at `to` is replaced, and never followed: an earlier
/// copy from the node may have made it.
fn move_over(from: &Path, to: &Path) -> io::Result<()> {
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_dir());
    if !is_folder(from) || !is_folder(to) {
        return fs::rename(from, to);
    }
    fs::read_dir(from)?.try_for_each(|entry| entry.and_then(|it| move_over(&it.path(), &to.join(it.file_name()))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::program;

    #[test]
    fn a_path_is_on_a_node_only_after_names_and_a_colon() {
        let parsed =
            |text| on_node(text).map(|(it, path)| (it.name.unwrap_or_default(), it.node.unwrap_or_default(), path));
        assert_eq!(parsed("demo/worker-1:/a:b"), Some(("demo".into(), "worker-1".into(), "/a:b")));
        assert_eq!(parsed("worker-1:a"), Some(("worker-1".into(), String::new(), "a")));
        assert_eq!(parsed(":/a"), Some((String::new(), String::new(), "/a")));
        for local in ["/a/b", "./a:b", "/a:b", "a/b/c:d", "Report 12:30.txt"] {
            assert_eq!(parsed(local), None, "{local}");
        }
    }

    #[test]
    fn an_upload_merges_folders_and_changes_nothing_if_it_is_cut_short() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        ["from", "to/it's $(x)"].iter().for_each(|folder| fs::create_dir_all(at(folder)).unwrap());
        [("from/a", "new"), ("to/it's $(x)/a", "old"), ("to/it's $(x)/b", "kept")]
            .iter()
            .for_each(|(path, text)| fs::write(at(path), text).unwrap());
        let mut archive = Vec::new();
        pack(&at("from"), &mut archive).unwrap();
        let receive = |archive: &[u8]| {
            fs::write(at("archive"), archive).unwrap();
            let script = format!("exec <archive; {}", RECEIVE.replace("cd /root; ", ""));
            let ran = program::run(
                program::command("bash").current_dir(&root).args(["-c", &script, "cp", "to", "it's $(x)"]),
                "",
            );
            (ran.is_ok(), ["a", "b"].map(|name| fs::read_to_string(at("to/it's $(x)").join(name)).unwrap()).join(" "))
        };
        assert_eq!(receive(&archive[..3 * 512]), (false, "old kept".into()));
        assert_eq!(receive(&archive), (true, "new kept".into()));
        assert_eq!(files::entries(&at("to")).unwrap().len(), 1);
    }

    #[test]
    fn a_download_does_not_write_through_a_link() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        ["from/link", "to", "outside"].iter().for_each(|folder| fs::create_dir_all(at(folder)).unwrap());
        fs::write(at("from/link/file"), "").unwrap();
        std::os::unix::fs::symlink(at("outside"), at("to/link")).unwrap();
        assert!(move_over(&at("from"), &at("to")).is_err() && !at("outside/file").exists());
    }
}
