//! When a cluster expires, by its own `ttl` and by its namespace's quotas.

use kube::ResourceExt;

use crate::{
    api::{
        Timestamp,
        cluster::{ExpiryAction, LocalClusterStatus},
        conditions::api_time,
        names::CLAIMED_AT,
        quota::QuotaTtls,
        units::Span,
    },
    k8s::ObjectExt,
    operator::{
        cluster::observe::Observed,
        expiry::{self, Expiry, Lifetime},
    },
};

/// Works out the expiry, and notes in `status` what later plans need to arrive at the same one.
pub fn derive(observed: &Observed, status: &mut LocalClusterStatus) -> Option<Expiry> {
    let (cluster, now) = (&*observed.cluster, observed.now);
    let created = cluster.created_at();
    if let Some(claimed) = cluster.annotation(CLAIMED_AT).and_then(|time| time.parse::<Timestamp>().ok()) {
        status.claimed_at.get_or_insert(api_time(claimed.clamp(created.min(now), now)));
    }
    let start = status.claimed_at.as_ref().map_or(created, |time| time.0);
    let announced = status.expires_at.as_ref().map(|time| time.0);

    let has_owner = |kind: &str| cluster.owner_references().iter().any(|owner| owner.kind == kind);
    let is_unclaimed = has_owner("LocalClusterPool");
    let mut current = QuotaTtls::of(&observed.quotas);
    current.default = current.default.filter(|_| !is_unclaimed && !has_owner("LocalClusterClaim"));
    let known = match status.quota_ttls {
        _ if is_unclaimed || status.conditions.is_empty() => current,
        Some(known) => known,
        None => expiry::known_before_upgrade(current, created, start, announced),
    };
    status.quota_ttls = Some(known);

    // A pool replaces its unclaimed clusters halfway, so that a claim gets at least half of maxTTL.
    let share = |limit: Option<Span>| limit.map(|limit| if is_unclaimed { Span(limit.0 / 2) } else { limit });
    let (fate, imposed_fate) = match cluster.spec.expiry_action {
        ExpiryAction::Delete => ("deleted", "stopped"),
        ExpiryAction::Hibernate => ("hibernated", "hibernated"),
    };
    let known = QuotaTtls { max: share(known.max), ..known };
    let lifetime = Lifetime { created, start, ttl: cluster.spec.ttl, known, max_ttl: share(current.max), fate };
    let end =
        if is_unclaimed { lifetime.expiry(now) } else { lifetime.expiry_or_imposed(announced, imposed_fate, now) };
    status.expires_at = end.as_ref().map(|end| end.at.clone());
    end
}
