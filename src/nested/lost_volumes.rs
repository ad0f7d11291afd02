//! Listing the volumes whose data was lost with their server. The next server labels them.

use std::time::Duration;

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::{Api, Client, ResourceExt, api::ListParams};
use tokio::sync::watch;

use super::{Result, SessionConfig, View, bounded, session::update};
use crate::{guest::identity::VOLUME_DATA_LABEL, k8s::connect::Dialer};

const PERIOD: Duration = Duration::from_secs(5);
/// As many volumes as a condition's message names.
const MAX_LISTED: u32 = 20;

/// Polls for lost volumes while the session's config asks for that.
pub(super) async fn follow(dialer: &Dialer, mut config: watch::Receiver<SessionConfig>, view: &watch::Sender<View>) {
    loop {
        let is_wanted = config.borrow_and_update().lost_volumes;
        let claims = if is_wanted { Box::pin(list(dialer.client())).await.ok() } else { None };
        update(view, |view| view.lost_volumes = claims);
        let _ = tokio::time::timeout(if is_wanted { PERIOD } else { Duration::MAX }, config.changed()).await;
    }
}

/// As `NAMESPACE/NAME`.
pub(super) fn claim_of(volume: &PersistentVolume) -> Option<String> {
    let claim = volume.spec.as_ref()?.claim_ref.as_ref()?;
    Some(format!("{}/{}", claim.namespace.as_ref()?, claim.name.as_ref()?))
}

/// The claim of each such volume, or else the volume's own name.
async fn list(client: Client) -> Result<Vec<String>> {
    let params = ListParams::default().labels(&format!("{VOLUME_DATA_LABEL}=lost")).limit(MAX_LISTED);
    let volumes = bounded(Api::<PersistentVolume>::all(client).list(&params)).await?;
    Ok(volumes.iter().map(|volume| claim_of(volume).unwrap_or_else(|| volume.name_any())).collect())
}
