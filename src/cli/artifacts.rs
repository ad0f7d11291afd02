//! `nestkube snapshots export`, `import`, `push` and `pull`.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};

use super::{
    Result, Target,
    archive::{self, Access},
    copies, fail,
    image::Sources,
    progress::Progress,
    target::HostApi,
    terminal, up,
    wait::Deadline,
};
use crate::{
    agent::SnapshotFolder,
    api::{
        conditions::{self, READY},
        host_snapshot::HostSnapshot,
        ids,
        names::{self, HOSTS_ANNOTATION},
        snapshot::{LocalClusterSnapshot, LocalClusterSnapshotSpec, Source},
    },
    artifact::{self, Artifact, Description, Workspace},
    host::{Context, store, tools},
    image::{Reference, Registries, layout::Layout, progress::Counted},
    k8s::{ObjectExt, cache, writes},
    kubeadm::pki::ClusterKeys,
};

const SECRETS: &str = "holds the cluster's CA keys, its Secrets and service account tokens, and its logins for \
                       registries and proxies. Whoever has it is admin of the cluster and of all its forks";

#[derive(Debug, clap::Args)]
pub struct Export {
    /// The snapshot.
    name: String,
    /// The archive, or - for standard output.
    file: PathBuf,
}

#[derive(Debug, clap::Args)]
pub struct Push {
    /// The snapshot.
    name: String,
    /// Where to, such as registry.example.com/team/snapshots. Without a tag, the snapshot's name is the tag.
    reference: Reference,
    /// Do not ask for confirmation.
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    registries: Registries,
}

#[derive(Debug, clap::Args)]
pub struct Import {
    /// The archive, or - for standard input.
    file: PathBuf,
    #[command(flatten)]
    new: NewSnapshot,
}

#[derive(Debug, clap::Args)]
pub struct Pull {
    /// The snapshot in a registry, by tag or digest.
    reference: Reference,
    #[command(flatten)]
    new: NewSnapshot,
}

#[derive(Debug, clap::Args)]
struct NewSnapshot {
    /// The name of the new snapshot.
    name: String,
    #[command(flatten)]
    deadline: Deadline,
    #[command(flatten, next_help_heading = "Downloads")]
    sources: Sources,
}

/// A snapshot whose files are on this machine, with all that an artifact needs.
struct Outgoing {
    description: Description,
    keys: ClusterKeys,
    folder: SnapshotFolder,
}

impl Outgoing {
    async fn find(target: &Target, name: &str) -> Result<Self> {
        let host = target.connect_or_start().await?;
        let snapshot: LocalClusterSnapshot = copies::find(&host, name).await?;
        let status = snapshot.status.clone().unwrap_or_default();
        let Some((source, taken_at)) = status.source.zip(status.taken_at) else {
            let why = conditions::find(&status.conditions, READY).map_or("it is new", |ready| &ready.message);
            return fail(format!("the snapshot {name} is not Ready: {why}"));
        };
        let files: HostSnapshot = copies::find(&host, name).await?;
        let folder = SnapshotFolder::at(target.folders.snapshots().join(files.uid_str()));
        if !folder.is_complete() {
            let (its_host, state) = (&source.host, target.folders.state.display());
            return fail(format!("the files of {name} are on {its_host}, and not in {state}; run this command there"));
        }
        let secret = host.api::<Secret>().get(&names::snapshot_secret(name)).await?;
        let keys = ClusterKeys::from_entries(cache::secret_text(&secret)).or_else(|error| fail(error.to_string()))?;
        let nodes = source.nodes.iter().map(|node| folder.saved_node(node.slot)).collect::<Result<_, _>>()?;
        let source = Source { cluster_name: Some(snapshot.parent().into()), ..source };
        let description = Description { taken_at: taken_at.0, source, nodes, lengths: Default::default() };
        Ok(Self { description: description.portable()?, keys, folder })
    }

    /// Packs the snapshot, calls `send` with it, and returns its digest.
    fn send(self, target: &Target, progress: &Progress, send: impl FnOnce(&Layout) -> Result) -> Result<String> {
        let workspace = Workspace::open(target.folders.transfers().join(ids::random(8)))?;
        let (images, layout) = (store::images(&target.folders), &workspace.layout);
        progress.step("Compressing the snapshot");
        let packed = artifact::pack(self.description, &self.keys, |slot| self.folder.node(slot), &images, layout);
        let sent = packed.map_err(Into::into).and_then(|digest| send(layout).map(|()| digest));
        workspace.remove()?;
        sent
    }
}

pub async fn export(target: &Target, Export { name, file }: Export) -> Result {
    let (snapshot, progress) = (Outgoing::find(target, &name).await?, Progress::new());
    let digest = archive::write(&file, Access::OwnerOnly, |to| {
        snapshot.send(target, &progress, |layout| Ok(layout.archive(to).doing("write the archive")?))
    })?;
    progress.step(&format!("Exported {digest}. The archive {SECRETS}."));
    Ok(())
}

pub async fn push(target: &Target, Push { name, reference, yes, registries }: Push) -> Result {
    if reference.digest.is_some() {
        return fail("push to a tag; the digest follows from the snapshot");
    }
    tools::SKOPEO.path()?;
    let snapshot = Outgoing::find(target, &name).await?;
    let to = Reference { tag: reference.tag.or(Some(name.clone())), ..reference };
    if !yes {
        confirm(&format!("The snapshot {name} {SECRETS}."), &format!("Push it to {to}?"))?;
    }
    let progress = Progress::new();
    let digest = snapshot.send(target, &progress, |layout| {
        progress.step(&format!("Pushing {to}"));
        Ok(registries.push(layout, &to, &progress)?)
    })?;
    drop(progress);
    terminal::result(format!("{}\n", to.with_digest(&digest)))
}

fn confirm(warning: &str, question: &str) -> Result {
    if !io::stdin().is_terminal() {
        return fail(format!("{warning} To push it all the same, add --yes"));
    }
    eprintln!("{warning}\n{question} [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).doing("read the answer")?;
    if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) { Ok(()) } else { fail("nothing was pushed") }
}

impl NewSnapshot {
    /// Returns the host API, and the folder for the artifact if this machine's `serve` is to import it.
    async fn prepare(&self, target: &Target, progress: &Progress) -> Result<(HostApi, Option<Workspace>)> {
        let name = &self.name;
        if !names::is_name(name) || name.len() > 63 {
            return fail(format!(
                "{name:?} is not a snapshot's name: use up to 63 lower-case letters, digits and dashes"
            ));
        }
        let (host, is_served_here) = up::reach_host_api(target, &self.sources, progress).await?;
        if host.api::<LocalClusterSnapshot>().get_opt(name).await?.is_some() {
            return fail(format!("the snapshot {name} already exists; choose another name, or delete it"));
        }
        let folder = Workspace::path(&target.folders, &host.namespace, name);
        Ok((host, is_served_here.then(|| Workspace::open(folder)).transpose()?))
    }

    /// Creates the snapshot, and waits until it is Ready. One that cannot become so is deleted again.
    async fn create(&self, target: &Target, host: &HostApi, image: String, progress: Progress) -> Result {
        let name = &self.name;
        let on_host = (!image.contains('@')).then(|| target.folders.host_name()).transpose()?;
        let mut snapshot = LocalClusterSnapshot::new(name, LocalClusterSnapshotSpec::of_image(image));
        snapshot.annotations_mut().extend(on_host.map(|host| (HOSTS_ANNOTATION.into(), host.into())));
        let (api, created): (Api<LocalClusterSnapshot>, _) = (host.api(), copies::create(host, &snapshot).await?);
        let importing = async {
            let outcome = copies::until_ready::<LocalClusterSnapshot>(host, name, &progress).await;
            if outcome.is_err() {
                writes::delete(&api, &created).await?;
            }
            outcome.or_else(|error| fail(error.to_string().trim_end_matches("; delete the snapshot")))
        };
        self.deadline.limit_with_hint(name, &format!("kubectl describe lcs {name}"), importing).await?;
        drop(progress);
        terminal::result(format!("The snapshot {name} is Ready. To start a copy: nestkube fork {name} NAME\n"))
    }
}

pub async fn import(target: &Target, Import { file, new }: Import) -> Result {
    let (input, progress) = (archive::open(&file)?, Progress::new());
    let (host, Some(workspace)) = new.prepare(target, &progress).await? else {
        return fail("only the machine that runs the clusters can import an archive; use a registry, and `pull`");
    };
    progress.step("Reading the archive");
    let layout = &workspace.layout;
    let read = layout
        .extract(Counted::new(input, archive::size(&file), &progress))
        .and_then(|()| Artifact::parse(&layout.manifest()?, &store::images(&target.folders)));
    match read {
        Ok(artifact) => new.create(target, &host, artifact.digest, progress).await,
        Err(error) => Err(workspace.remove().map_or_else(Into::into, |()| error.into())),
    }
}

pub async fn pull(target: &Target, Pull { reference, new }: Pull) -> Result {
    let (progress, registries) = (Progress::new(), new.sources.registries());
    let (host, workspace) = new.prepare(target, &progress).await?;
    let look_up = || Artifact::parse(&registries.manifest(&reference)?, &store::images(&target.folders));
    let image = match (&workspace, &reference.digest) {
        // This user's own login is used, and so the admin's list of registries does not apply.
        (Some(workspace), _) => {
            let artifact = look_up()?;
            progress.step(&format!("Pulling {} of {reference}", artifact.download));
            artifact.download(&reference, registries, &workspace.layout, &progress)?;
            artifact.digest
        }
        (None, Some(_)) => reference.to_string(),
        (None, None) => reference.with_digest(&look_up()?.digest).to_string(),
    };
    new.create(target, &host, image, progress).await
}
