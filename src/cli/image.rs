//! `nestkube image`.

use std::path::PathBuf;

use serde_json::json;

use super::{
    Result, Target,
    archive::{self, Access},
    fail,
    listing::{Format, heading},
    progress::Progress,
    terminal,
};
use crate::{
    api::{
        image::ImageChoice,
        names,
        units::Size,
        version::{DEFAULT_VERSION, KubernetesVersion},
    },
    host::{files, store},
    image::{Builder, Kernel, Reference, Registries, Transfer, Upstream, Variant, progress::Counted, release},
};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List this machine's node images.
    List {
        /// The output format.
        #[arg(short, long, default_value = "table")]
        output: Format,
    },
    /// Build a node image unless it is in the cache, fetch all that `serve` needs to run offline, and print the image's id.
    Build {
        #[command(flatten)]
        version: Version,
        /// A Debian package to add. May be repeated, or be a list with commas.
        #[arg(long, requires = "name", value_delimiter = ',', value_parser = package)]
        package: Vec<String>,
        /// Another kernel: a Debian package such as linux-image-amd64, or a .deb file.
        #[arg(long, requires = "name", value_parser = kernel)]
        kernel: Option<Kernel>,
        /// The kubernetes-server-linux-amd64.tar.gz of a source build. The image gets the version of its kubeadm, without any suffix.
        #[arg(long, value_name = "FILE", conflicts_with = "kubernetes_version")]
        kubernetes_archive: Option<PathBuf>,
        #[command(flatten)]
        sources: Sources,
    },
    /// Send a node image to a registry, and print its reference by digest.
    Push {
        /// Where to, such as registry.example.com/nestkube/node. Without a tag, the Kubernetes version and the name are the tag.
        reference: Reference,
        #[command(flatten)]
        version: Version,
        #[command(flatten)]
        registries: Registries,
    },
    /// Fetch a node image from a registry for new clusters to use, and print its id.
    Pull {
        /// The image, by tag or digest. With neither, the Kubernetes version is the tag [default: this release's image]
        reference: Option<Reference>,
        /// The Kubernetes version, if the reference has no tag or digest.
        #[arg(long)]
        kubernetes_version: Option<KubernetesVersion>,
        #[command(flatten)]
        registries: Registries,
    },
    /// Write a node image to an OCI archive.
    Export {
        /// The archive, or - for standard output.
        file: PathBuf,
        #[command(flatten)]
        version: Version,
    },
    /// Read a node image from an OCI archive for new clusters to use, and print its id.
    Import {
        /// The archive, or - for standard input.
        file: PathBuf,
    },
}

#[derive(Debug, clap::Args)]
pub struct Version {
    /// The Kubernetes version, 1.32.0 or later.
    #[arg(long, default_value = DEFAULT_VERSION)]
    kubernetes_version: KubernetesVersion,
    /// The name by which `machine.image` chooses the image. The standard one has none.
    #[arg(long, value_parser = image_name)]
    name: Option<String>,
}

impl Version {
    fn choice(&self) -> ImageChoice<'_> {
        ImageChoice { version: &self.kubernetes_version, name: self.name.as_deref() }
    }
}

fn image_name(text: &str) -> Result<String, &'static str> {
    (names::is_name(text) && text.len() <= 40)
        .then(|| text.into())
        .ok_or("use up to 40 lower-case letters, digits and dashes")
}

fn package(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_name = text.starts_with(is_plain) && text.chars().all(|c| is_plain(c) || "+-.".contains(c));
    is_name.then(|| text.into()).ok_or("a Debian package's name has only lower-case letters, digits and + - .")
}

fn kernel(text: &str) -> Result<Kernel, &'static str> {
    if text.ends_with(".deb") { Ok(Kernel::File(text.into())) } else { package(text).map(Kernel::Package) }
}

#[derive(Debug, clap::Args)]
pub struct Sources {
    /// The conda channel to download from: a name, or the URL of a mirror. Checksums are pinned either way.
    #[arg(long, env = "NESTKUBE_CONDA_CHANNEL", default_value = "conda-forge")]
    conda_channel: String,
    #[command(flatten)]
    pub upstream: Upstream,
}

impl Sources {
    pub fn registries(&self) -> Registries {
        self.upstream.registries
    }

    pub fn builder(&self, target: &Target) -> Builder {
        Builder::new(&target.folders, &self.conda_channel, self.upstream.clone())
    }
}

/// `reference` with this `tag`, unless it has one.
fn tagged(reference: Reference, tag: &str) -> Reference {
    Reference { tag: reference.tag.or_else(|| Some(tag.into())), ..reference }
}

fn list(target: &Target, output: Format) -> Result {
    let (images, mut rows, mut items) = (store::images(&target.folders).available()?, Vec::new(), Vec::new());
    for image in &images {
        let (manifest, contents) = (&image.manifest, &image.manifest.contents);
        let newest = images.iter().find(|other| other.manifest.contents.serves(contents.choice()));
        let used_by = if newest.is_some_and(|it| it.manifest.id == manifest.id) {
            "new clusters"
        } else {
            "existing clusters and forks"
        };
        let (version, size) = (&contents.kubernetes_version, Size::from_bytes(files::space_of(&image.folder)));
        let created = manifest.created.strftime("%FT%TZ").to_string();
        items.push(json!({
            "id": manifest.id, "kubernetesVersion": version, "name": contents.name, "size": size, "created": created, "for": used_by,
        }));
        let name = contents.name.clone().unwrap_or_else(|| "-".into());
        rows.push(vec![manifest.id.clone(), version.to_string(), name, size.to_string(), created, used_by.into()]);
    }
    if output == Format::Json {
        return terminal::json(&json!(items));
    }
    if rows.is_empty() {
        eprintln!("No node images. `nestkube up` gets the one that it needs.");
        return Ok(());
    }
    rows.insert(0, heading("ID VERSION NAME SIZE CREATED FOR"));
    terminal::result(terminal::table(&rows))
}

pub fn run(target: &Target, command: Command) -> Result {
    let progress = Progress::new();
    let transfer = Transfer { folders: &target.folders, progress: &progress };
    let result = match command {
        Command::List { output } => {
            drop(progress);
            return list(target, output);
        }
        Command::Build { version, package, kernel, kubernetes_archive, sources } => {
            let variant = Variant { name: version.name, packages: package, kernel, kubernetes_archive };
            let builder = sources.builder(target);
            let image = builder.node_image(&version.kubernetes_version, &variant, &progress)?;
            if variant.kubernetes_archive.is_some() {
                progress.step(&format!(
                    "Clusters use it with kubernetesVersion: {}",
                    image.manifest.contents.kubernetes_version
                ));
            }
            builder.host_api_programs(&progress)?;
            image.manifest.id
        }
        Command::Push { reference, .. } if reference.digest.is_some() => {
            return fail("push to a tag; the digest follows from the image");
        }
        Command::Push { reference, version, registries } => {
            transfer.push(version.choice(), &tagged(reference, &version.choice().tag()), registries)?.to_string()
        }
        Command::Pull { reference: Some(reference), kubernetes_version: Some(_), .. }
            if reference.tag.is_some() || reference.digest.is_some() =>
        {
            return fail("the reference has a tag or a digest, so leave out --kubernetes-version");
        }
        Command::Pull { reference, kubernetes_version, registries } => {
            let version = kubernetes_version.unwrap_or_default();
            let choice = ImageChoice::standard(&version);
            let Some(reference) = reference.map_or_else(|| release::node_image(&version), |it| Ok(Some(it)))? else {
                let build = choice.build_command();
                return fail(format!("this nestkube was released with no {choice}; name one, or run `{build}`"));
            };
            transfer.pull(&tagged(reference, &choice.tag()), registries)?.id.into()
        }
        Command::Export { file, version } => {
            let digest = archive::write(&file, Access::Usual, |to| Ok(transfer.export(version.choice(), to)?))?;
            progress.step(&format!("Exported {digest}"));
            return Ok(());
        }
        Command::Import { file } => {
            transfer.import(Counted::new(archive::open(&file)?, archive::size(&file), &progress))?.manifest.id
        }
    };
    drop(progress);
    terminal::result(result + "\n")
}
