//! Leases: one elects the operator, and one for each agent shows that it lives.

use std::time::{Duration, Instant};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, api::ObjectMeta};

use super::{Error, writes};
use crate::api::{SignedDuration, Timestamp};

const DURATION_SECONDS: i32 = 40;
const RENEW_PERIOD: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// A holder that has not renewed for this long stops, well before anyone else may start.
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);

pub fn expiry(lease: &Lease) -> Option<Timestamp> {
    let spec = lease.spec.as_ref()?;
    Some(spec.renew_time.as_ref()?.0 + SignedDuration::from_secs(spec.lease_duration_seconds?.into()))
}

/// Who holds the Lease at `now`.
pub fn holder(lease: &Lease, now: Timestamp) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|_| expiry(lease).is_some_and(|expiry| now < expiry))
}

pub struct Candidate {
    pub api: Api<Lease>,
    pub name: String,
    pub identity: String,
}

impl Candidate {
    /// Takes or renews the Lease, unless another holds it. The resource version settles a race.
    async fn try_hold(&self) -> kube::Result<bool> {
        let now = Timestamp::now();
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION_SECONDS),
            renew_time: Some(MicroTime(now)),
            ..LeaseSpec::default()
        });
        match self.api.get_opt(&self.name).await? {
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                writes::create(&self.api, &Lease { metadata, spec }).await
            }
            Some(lease) if holder(&lease, now).is_some_and(|holder| holder != self.identity) => Ok(false),
            Some(lease) => writes::replace(&self.api, &Lease { spec, ..lease }).await,
        }
    }

    pub async fn acquire(&self) {
        loop {
            match tokio::time::timeout(RENEW_PERIOD, self.try_hold()).await {
                Ok(Ok(true)) => return,
                Ok(Ok(false)) => tracing::debug!(lease = self.name, "another process holds the Lease"),
                Ok(Err(error)) => {
                    tracing::warn!(lease = self.name, error = super::describe(&error), "cannot renew the Lease")
                }
                Err(_) => tracing::warn!(lease = self.name, "the host API does not answer"),
            }
            tokio::time::sleep(RETRY_PERIOD).await;
        }
    }

    /// Lets a standby take over at once. If this fails, the Lease runs out by itself.
    pub async fn release(&self) {
        let releasing = async {
            let lease = self.api.get(&self.name).await?;
            let is_ours = holder(&lease, Timestamp::now()) == Some(&self.identity);
            Ok::<bool, kube::Error>(is_ours && writes::replace(&self.api, &Lease { spec: None, ..lease }).await?)
        };
        let _ = tokio::time::timeout(RETRY_PERIOD, releasing).await;
    }

    /// Keeps renewing, and returns when that has failed for too long.
    pub async fn keep(&self) -> Error {
        loop {
            let renewed = Instant::now();
            tokio::time::sleep(RENEW_PERIOD).await;
            if tokio::time::timeout_at((renewed + GIVE_UP_AFTER).into(), self.acquire()).await.is_err() {
                return Error::LeaseLost(self.name.clone());
            }
        }
    }
}
