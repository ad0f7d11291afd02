//! The next step for a snapshot that has an `image`, until its files and keys are in place. This is a pure function.
//!
//! The agent first reads only the artifact's manifest, and reports the size. It downloads and unpacks once the quotas
//! have granted that.

use kube::ResourceExt;

use super::{observe::Observed, plan::Step};
use crate::{
    api::{
        conditions::Reason,
        host_snapshot::{CaptureState, HostSnapshot, Import},
        names,
        quota::Usage,
        snapshot::{LocalClusterSnapshot, LocalClusterSnapshotStatus, Source},
        units::Size,
    },
    operator::{problem::Problem, quota, summaries::SecretState},
};

/// Updates `status`, and returns what the snapshot waits for. It has its `takenAt` once the import is over.
pub fn plan(
    snapshot: &LocalClusterSnapshot,
    image: &str,
    observed: &Observed,
    files: Option<&HostSnapshot>,
    status: &mut LocalClusterSnapshotStatus,
) -> Result<Option<Step>, Problem> {
    let wanted = |granted: Size| Import { image: image.into(), granted, recipient: observed.recipient.clone() };
    let Some(files) = files else {
        if !observed.is_allowed {
            let message = format!(
                "the admin does not allow snapshots from the registry of {image}; see --allow-snapshot-registry, or the \
                 chart's snapshotRegistries"
            );
            return Err(Problem::stall(Reason::RegistryForbidden, message));
        }
        let no_host = || Problem::wait(Reason::NoHost, "no agent is running on a host that could import it");
        return match observed.files {
            Some(_) => Ok(None),
            None => Ok(Some(Step::Import(observed.free_host.clone().ok_or_else(no_host)?, wanted(Size::default())))),
        };
    };
    let report = files.status.clone().unwrap_or_default();
    let granted = files.spec.import.as_ref().map(|import| import.granted).unwrap_or_default();
    if let Some(size) = report.size.filter(|size| status.size < Some(*size)) {
        let (needed, held) = (Usage::of_disk(size), Usage::of_disk(status.size.unwrap_or_default()));
        if let Some(problem) = quota::refusal(&observed.quotas, needed, held, observed.granted_to_others) {
            return Err(problem);
        }
        status.size = Some(size);
    }
    let wanted = wanted(status.size.unwrap_or_default().max(granted));
    let Some(imported) = report.imported.filter(|_| report.state == CaptureState::Kept) else {
        return Ok((wanted.granted > granted).then_some(Step::Amend(wanted)));
    };
    let secret = names::snapshot_secret(&snapshot.name_any());
    let source = status.source.get_or_insert(Source { host: files.spec.host.clone(), ..imported.source });
    match &observed.keys {
        SecretState::Ours(hash) if *hash == source.ca_hash => {
            (status.size, status.taken_at) = (report.size, report.taken_at);
            Ok(None)
        }
        SecretState::Missing if imported.recipient == observed.recipient => Ok(Some(Step::StoreKeys)),
        SecretState::Missing => Ok((files.spec.import.as_ref() != Some(&wanted)).then_some(Step::Amend(wanted))),
        _ => Err(Problem::wait(Reason::NameTaken, format!("the Secret {secret} belongs to something else"))),
    }
}
