//! What the files and flags of `up` ask for.

use std::path::PathBuf;

use kube::{ResourceExt, api::DynamicObject};
use serde_json::json;

use super::flags::{Flags, is_sized_by_cluster};
use crate::{
    api::{
        cluster::{LocalCluster, PowerState},
        conditions::CONTROL_PLANE_READY,
        names,
        pool::NodePool,
        snapshot::LocalClusterSnapshot,
    },
    cli::{
        Result, Target,
        apply::{self, is_kind},
        fail,
        image::Sources,
        kind,
        manifests::{self, Content},
        naming::ClusterName,
        target::HostApi,
        terminal,
    },
};

const DEFAULT_NAME: &str = "nestkube";

#[derive(Debug, clap::Args)]
pub struct Wishes {
    /// The cluster's name [default: nestkube; for `start`, the only cluster if there is one]
    name: Option<String>,
    /// The name, as kind and minikube take it.
    #[arg(short = 'p', long = "name", alias = "profile", hide = true, conflicts_with = "name")]
    name_flag: Option<String>,
    /// Apply a manifest, a folder of them, a kind config, or - for standard input. May be repeated.
    #[arg(short, long, alias = "config", value_name = "FILE", conflicts_with_all = ["nodes", "control_planes"])]
    pub filename: Vec<PathBuf>,
    #[command(flatten)]
    flags: Flags,
    /// Start the cluster as a fork of this snapshot, with the snapshot's NodePools.
    #[arg(long, value_name = "SNAPSHOT")]
    pub from: Option<String>,
}

#[derive(Default)]
pub struct Request {
    pub objects: Vec<DynamicObject>,
    /// The name of the cluster that comes from a kind config, if one does.
    pub kind_cluster: Option<String>,
    /// The host folders that the kind config mounts.
    pub folders: Vec<PathBuf>,
    /// What the kind config leaves to its user, who installs it once `up` has returned.
    pub left_to_user: Option<&'static str>,
}

pub fn is_of_nestkube(object: &DynamicObject) -> bool {
    object.types.as_ref().is_some_and(|types| types.api_version.starts_with("nestkube.dev/"))
}

impl Wishes {
    fn name(&self) -> Option<String> {
        self.name.clone().or(self.name_flag.clone())
    }

    /// The request in the files. It is empty if there are none.
    pub fn read_files(&self, sources: &Sources) -> Result<Request> {
        let contents = self.filename.iter().map(|file| manifests::read(file)).collect::<Result<Vec<_>>>()?.concat();
        let mut request = Request::default();
        for content in contents {
            match content {
                Content::Objects(objects) => request.objects.extend(objects),
                Content::Kind(..) if request.kind_cluster.is_some() => return fail("give one kind config at a time"),
                Content::Kind(file, config) => {
                    let mut kind =
                        kind::translate(&config, self.name().as_deref()).or_else(|it| fail(format!("{file}: {it}")))?;
                    self.flags.add_to_kind(&mut kind.objects, sources)?;
                    request.kind_cluster = kind.objects.first().map(ResourceExt::name_any);
                    request.objects.extend(kind.objects);
                    // A snapshot has what its cluster's user has installed.
                    (request.folders, request.left_to_user) =
                        (kind.folders, kind.left_to_user.filter(|_| self.from.is_none()));
                }
            }
        }
        if self.filename.is_empty() || request.kind_cluster.is_some() {
            Ok(request)
        } else if self.name().is_some() || self.flags != Flags::default() {
            fail("a manifest has the cluster's name and settings; `up --dry-run` shows the fields that flags set")
        } else if request.objects.is_empty() {
            fail("the manifests contain no object")
        } else {
            Ok(request)
        }
    }

    /// The LocalCluster that the flags describe, and any NodePool that they change. Without `host`, it is a new one.
    async fn objects_of_flags(
        &self,
        host: Option<&HostApi>,
        snapshot: Option<&LocalClusterSnapshot>,
        is_start: bool,
        sources: &Sources,
    ) -> Result<Vec<DynamicObject>> {
        let name = match host.filter(|_| is_start && self.from.is_none()) {
            Some(host) => ClusterName { name: self.name() }.find(host).await?,
            None => self.name(),
        };
        let name = name.unwrap_or_else(|| DEFAULT_NAME.into());
        if !names::is_name(&name) {
            return fail(format!("{name:?} is not a cluster name: use lower-case letters, digits and dashes"));
        }
        let (existing, pools) = match host {
            Some(host) => (host.find_cluster(&name).await?, host.pools_of(&name).await?),
            None => (None, Vec::new()),
        };
        let has_started = existing.iter().flat_map(|it| &it.status).any(|status| status.initialized_at.is_some());
        if self.from.is_some() && !has_started {
            let spec = self.flags.spec_of_fork(snapshot.and_then(LocalClusterSnapshot::source), sources)?;
            return Ok(vec![apply::object::<LocalCluster>(&name, spec)]);
        }
        let (mut spec, pool) = (self.flags.spec(existing.as_ref(), &pools, sources)?, names::owned_pool(&name));
        let is_copy = existing.is_some_and(|cluster| !is_sized_by_cluster(&pool, &cluster, &pools));
        let of_pool = spec.as_object_mut().filter(|_| is_copy).and_then(|spec| spec.remove("workers"));
        let pool = of_pool.map(|spec| apply::object::<NodePool>(&pool, spec));
        Ok([apply::object::<LocalCluster>(&name, spec)].into_iter().chain(pool).collect())
    }

    /// Adds the cluster of the flags to `objects` if there are no files, and then the settings that apply to files too.
    /// `snapshot` is the one that `--from` names. A dry run has neither that nor a `host`.
    pub async fn complete(
        &self,
        objects: &mut Vec<DynamicObject>,
        host: Option<&HostApi>,
        snapshot: Option<&LocalClusterSnapshot>,
        power: Option<PowerState>,
        sources: &Sources,
    ) -> Result {
        objects.retain(|object| self.from.is_none() || !is_kind::<NodePool>(object));
        if self.filename.is_empty() {
            objects.extend(self.objects_of_flags(host, snapshot, power.is_some(), sources).await?);
        }
        if self.from.is_some() && objects.iter().filter(|it| is_kind::<LocalCluster>(it)).count() != 1 {
            return fail("--from needs manifests with exactly one LocalCluster");
        }
        let has_map = |it: &&mut DynamicObject| it.data["spec"].is_object() || it.data["spec"].is_null();
        for cluster in objects.iter_mut().filter(|it| is_kind::<LocalCluster>(it)).filter(has_map) {
            if let Some(snapshot) = &self.from {
                cluster.data["spec"]["from"] = json!({"snapshot": snapshot});
            }
            if let Some(power) = power {
                cluster.data["spec"]["powerState"] = json!(power);
            }
        }
        Ok(())
    }
}

impl Request {
    /// Prints the manifest, with a comment for each thing that `up` does only for a kind config.
    pub fn print(self, target: &Target) -> Result {
        let (mut comments, mut documents) = (String::new(), Vec::new());
        if let Some(part) = self.left_to_user {
            comments +=
                &format!("# It needs {part}. To install that by hand, give `up` --wait-for {CONTROL_PLANE_READY}.\n");
        }
        if !self.folders.is_empty() {
            comments += "# `serve` must allow the folders of its mounts, with --allow-mount.\n";
        }
        for mut object in self.objects {
            if is_of_nestkube(&object) && object.metadata.namespace.is_none() {
                object.metadata.namespace = target.named_namespace().map(String::from);
            }
            documents.push(serde_saphyr::to_string(&json!(object)).or_else(|error| fail(error.to_string()))?);
        }
        terminal::verbatim(comments + &documents.join("---\n"))
    }
}
