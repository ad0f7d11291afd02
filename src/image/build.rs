//! Builds a node image, unless the cache has one of the same recipe.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::Stdio,
};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    Error, Progress, Upstream,
    cache::{CacheLock, isolated},
    conda::Downloads,
    debian, debian_keys,
    kubeadm_images::Tags,
    parts::Parts,
    pins,
};
use crate::{
    api::{
        ids,
        image::{EDITION, NodeImageInfo, REPOSITORY},
        units::Size,
        version::{DEFAULT_VERSION, KubernetesVersion},
    },
    guest::{identity, probe::protocol},
    host::{
        self, Context,
        bundle::{self, Bundle},
        capacity, files,
        folders::Folders,
        program, rights,
        store::{self, HostApiPrograms, NodeImage},
        tools,
    },
};

const WORK_SPACE: Size = Size::from_gib(5);

macro_rules! guest_files {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("guest/", $name)))),*] };
}

const STANDARD_KERNEL: &str = "linux-image-cloud-amd64";

const RECIPE: [(&str, &str); 22] = guest_files![
    "identities.sh",
    "nestkube-identities.service",
    "serve-storage.sh",
    "nestkube-volumes.service",
    "nestkube-images.service",
    "registry.yaml",
    "cni-modules.txt",
    "build.sh",
    "configure.sh",
    "container-images.sh",
    "add-program.sh",
    "initrd.sh",
    "init.sh",
    "network.sh",
    "containerd.toml",
    "kubelet.service",
    "nestkube-network.service",
    "busybox-registry.sh",
    "nestkube-busybox.socket",
    "nestkube-busybox@.service",
    "qemu-guest-agent.service",
    "sysctl.conf",
];
const GUEST_PROGRAM_INSTALLER: (&str, &str) = ("guest_program.sh", include_str!("../vm/guest_program.sh"));
/// Stands for the probe in the recipe's digest, since its binary differs from one build of nestkube to the next.
/// The rest of the guest program is left out, because the agent replaces a node's copy with its own.
const PROBE_SOURCE: [&str; 3] = [
    include_str!("../guest/probe/mod.rs"),
    include_str!("../guest/probe/lookup.rs"),
    include_str!("../guest/probe/protocol.rs"),
];

/// How an image differs from the standard one.
#[derive(Clone, Debug, Default)]
pub struct Variant {
    pub name: Option<String>,
    /// The Debian packages to install besides the standard ones.
    pub packages: Vec<String>,
    pub kernel: Option<Kernel>,
    /// The output of a Kubernetes source build, in place of a release.
    pub kubernetes_archive: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub enum Kernel {
    Package(String),
    /// A .deb, as `make bindeb-pkg` makes it.
    File(PathBuf),
}

impl Variant {
    /// The names of the kernel's package and of the extra packages, one on each line.
    fn package_list(&self) -> String {
        let kernel = match &self.kernel {
            None => Some(STANDARD_KERNEL),
            Some(Kernel::Package(name)) => Some(name.as_str()),
            Some(Kernel::File(_)) => None,
        };
        kernel.into_iter().chain(self.packages.iter().map(String::as_str)).map(|name| format!("{name}\n")).collect()
    }

    fn kernel_file(&self) -> Option<&Path> {
        if let Some(Kernel::File(path)) = &self.kernel { Some(path) } else { None }
    }
}

pub struct Builder {
    folders: Folders,
    downloads: Downloads,
    upstream: Upstream,
}

impl Builder {
    pub fn new(folders: &Folders, conda_channel: &str, upstream: Upstream) -> Self {
        let downloads = Downloads { channel: conda_channel.into(), folder: folders.cache.join("downloads") };
        Self { folders: folders.clone(), downloads, upstream }
    }

    /// Returns an undamaged bundle of this recipe from the folder `cached`, or else calls `make` with a work folder.
    fn cached_or_built<T: Clone + Serialize + DeserializeOwned>(
        lock: &CacheLock<'_>,
        cached: &Path,
        recipe: &str,
        progress: Progress<'_>,
        make: impl FnOnce(&Path) -> Result<Bundle<T>, Error>,
    ) -> Result<Bundle<T>, Error> {
        for bundle in Bundle::<T>::list(cached)?.into_iter().filter(|bundle| bundle.manifest.recipe == recipe) {
            match bundle.verify() {
                Ok(()) => return Ok(bundle),
                Err(damage) => progress.step(&format!("Discarding a cached copy, since {damage}")),
            }
            files::remove(&bundle.folder)?;
        }
        lock.with_work_folder(make)
    }

    /// Downloads the programs of the embedded host API, unless the cache has them.
    pub fn host_api_programs(&self, progress: Progress<'_>) -> Result<HostApiPrograms, Error> {
        let [server, _, client] = pins::kubernetes(&KubernetesVersion::default())
            .ok_or_else(|| Error::UnsupportedVersion(DEFAULT_VERSION.into()))?;
        let packages = [server, client];
        let checksums = [packages.map(|package| package.sha256), pins::ETCD.map(|package| package.sha256)];
        let recipe = ids::fingerprint(checksums.concat().concat(), 16);
        let cached = store::host_api_programs(&self.folders).cached;
        Self::cached_or_built(&CacheLock::acquire(&self.folders, progress)?, &cached, &recipe, progress, |work| {
            let wanted = store::HOST_API_PROGRAMS;
            for package in pins::ETCD {
                debian::unpack(package, &self.downloads.folder, &wanted, &work.join("out"), progress)?;
            }
            for package in packages {
                self.downloads.unpack(package, &wanted, &work.join("out"), progress)?;
            }
            Ok(Bundle::seal(&work.join("out"), &cached, &recipe, |_| DEFAULT_VERSION.into())?)
        })
    }

    /// Builds a node image, unless the cache has one that was built from the same inputs.
    pub fn node_image(
        &self,
        version: &KubernetesVersion,
        variant: &Variant,
        progress: Progress<'_>,
    ) -> Result<NodeImage, Error> {
        let parts = Parts::choose(version, variant.kubernetes_archive.as_deref(), &self.downloads, &self.upstream)?;
        let inputs = RECIPE.iter().chain([&GUEST_PROGRAM_INSTALLER]).map(|(_, text)| *text).chain(PROBE_SOURCE);
        let kernel = variant.kernel_file().map(bundle::hash_file).transpose()?;
        let of_variant = serde_json::json!([variant.name, variant.package_list(), kernel]);
        let recipe = ids::fingerprint(format!("{}{}{of_variant}", inputs.collect::<String>(), parts.checksums()), 16);
        let cached = store::images(&self.folders).cached;
        let lock = CacheLock::acquire(&self.folders, progress)?;
        let image = Self::cached_or_built(&lock, &cached, &recipe, progress, |work| {
            self.stage(work)?;
            let tags = parts.stage(&work.join("stage"), progress)?;
            files::write(&work.join("stage/packages"), variant.package_list())?;
            if let Some(file) = variant.kernel_file() {
                fs::copy(file, work.join("stage/kernel.deb")).doing(format_args!("copy {}", file.display()))?;
            }
            self.run_recipe(work, &parts.version, &tags, progress)?;
            Ok(Bundle::seal(&work.join("out"), &cached, &recipe, |id| NodeImageInfo {
                id: id.into(),
                architecture: std::env::consts::ARCH.into(),
                kubernetes_version: parts.version.clone(),
                etcd_tag: tags.etcd,
                coredns_tag: tags.coredns,
                probe_protocol: protocol::VERSION,
                name: variant.name.clone(),
                edition: EDITION,
                original_id: None,
            })?)
        })?;
        lock.supersede(&image)?;
        Ok(image)
    }

    /// Checks that this host can build, and puts the recipe and the guest program into `work/stage`.
    fn stage(&self, work: &Path) -> Result<(), Error> {
        tools::require(&tools::to_build())?;
        self.folders.cache_folder().require_executable()?;
        if let Some(advice) = rights::to_build_images() {
            return Err(host::Error::Refused(advice).into());
        }
        let free = capacity::free_disk(work)?;
        if free < WORK_SPACE {
            let cache = self.folders.cache.display();
            return Err(host::Error::Refused(format!("a build needs {WORK_SPACE} in {cache}, which has {free}")).into());
        }
        let stage = work.join("stage");
        files::create_folder(&stage.join("bin"))?;
        for (name, text) in RECIPE.into_iter().chain([GUEST_PROGRAM_INSTALLER]) {
            files::write(&stage.join(name), text)?;
        }
        let probe = std::env::current_exe().doing("find this program")?.with_file_name(identity::FILE_NAME);
        fs::copy(&probe, stage.join("bin").join(identity::FILE_NAME))
            .doing(format_args!("read {}, which is installed together with nestkube", probe.display()))?;
        Ok(())
    }

    /// Runs build.sh, which announces each step on its standard output and logs to its standard error.
    fn run_recipe(
        &self,
        work: &Path,
        version: &KubernetesVersion,
        tags: &Tags,
        progress: Progress<'_>,
    ) -> Result<(), Error> {
        let log = self.folders.cache.join("build.log");
        files::remove(&log)?;
        let mut command = isolated();
        command.args(debian_keys::stage(work)?);
        command.args(["stage/build.sh", REPOSITORY, version, &tags.coredns, &tags.etcd]).current_dir(work);
        command.stdout(Stdio::piped()).stderr(files::append(&log)?);
        let mut child = program::die_with_parent(&mut command).spawn().doing("start the image build")?;
        let mut step = String::from("Entering a private namespace, which needs root, or user namespaces and subuids");
        for line in
            child.stdout.take().into_iter().flat_map(|steps| BufReader::new(steps).lines().map_while(Result::ok))
        {
            progress.step(&line);
            step = line;
        }
        if child.wait().doing("wait for the image build")?.success() {
            return Ok(());
        }
        Err(Error::Build { step, log: log.display().to_string(), last_lines: files::tail(&log, 15) })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[test]
    fn racing_builds_build_once_and_an_interrupted_or_damaged_one_is_done_again() {
        let root = tempfile::tempdir().unwrap();
        let folders = Folders { state: root.path().join("state"), cache: root.path().into() };
        let (cached, builds) = (root.path().join("cached"), AtomicU32::new(0));
        let build = || {
            let bundle = Builder::cached_or_built(
                &CacheLock::acquire(&folders, crate::image::progress::QUIET).unwrap(),
                &cached,
                "recipe",
                crate::image::progress::QUIET,
                |work| {
                    builds.fetch_add(1, Ordering::SeqCst);
                    files::write(&work.join("out/disk"), "content")?;
                    Ok(Bundle::seal(&work.join("out"), &cached, "recipe", |_| ())?)
                },
            );
            bundle.unwrap()
        };
        files::create_folder(&root.path().join("work/out")).unwrap();
        files::write(&root.path().join("work/out/left-by-a-crash"), "").unwrap();

        std::thread::scope(|scope| drop([(); 4].map(|()| scope.spawn(build))));
        assert_eq!(builds.load(Ordering::SeqCst), 1);
        assert!(!build().file("left-by-a-crash").exists());

        files::write(&build().file("disk"), "cont").unwrap();
        build().verify().unwrap();
        assert_eq!(builds.load(Ordering::SeqCst), 2);
    }
}
