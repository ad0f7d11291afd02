//! `nestkube pool` and `nestkube claim`.

use super::{
    Result, Target, confirmed,
    copies::{create, describe_command, find, until_ready},
    fail,
    listing::{self, List},
    progress::Progress,
    terminal, unless_interrupted, up,
    wait::Deadline,
};
use crate::{
    api::{
        claim::{LocalClusterClaim, LocalClusterClaimSpec},
        cluster_pool::LocalClusterPool,
        ids,
        units::Span,
    },
    k8s::writes,
};

#[derive(Debug, clap::Subcommand)]
pub enum Listing {
    /// List them.
    List(List),
}

#[derive(Debug, clap::Args)]
#[command(override_usage = "nestkube claim [OPTIONS] <POOL>\n       nestkube claim list [OPTIONS]")]
#[command(subcommand_negates_reqs = true, disable_help_subcommand = true)]
pub struct Claim {
    #[command(subcommand)]
    pub listing: Option<Listing>,
    /// The LocalClusterPool. For one that is called list, write `claim -- list`.
    #[arg(required = true)]
    pool: Option<String>,
    /// The name of the new claim [default: the pool's, with a random suffix]
    #[arg(long)]
    name: Option<String>,
    /// Delete the claim and its cluster this long after the claim got the cluster, such as 30m.
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
    #[command(flatten)]
    deadline: Deadline,
}

pub async fn list(target: &Target, arguments: List) -> Result {
    let host = target.connect().await?;
    confirmed::check_operator(&target.folders, &host).await?;
    let (pools, if_empty) = (arguments.fetch(&host).await?, "No pools. `nestkube up -f` applies a LocalClusterPool.");
    arguments.show(pools, if_empty, "SIZE READY HIBERNATED CLAIMED WAITING STATE", |pool: &LocalClusterPool| {
        let status = pool.status.clone().unwrap_or_default();
        let counts = [pool.spec.size, status.ready, status.hibernated, status.claimed, status.waiting];
        counts.iter().map(u32::to_string).chain([listing::ready_reason(&status.conditions)]).collect()
    })
}

async fn list_claims(target: &Target, arguments: List) -> Result {
    let host = target.connect().await?;
    confirmed::check_operator(&target.folders, &host).await?;
    let (claims, if_empty) = (arguments.fetch(&host).await?, "No claims. `nestkube claim POOL` makes one.");
    arguments.show(claims, if_empty, "POOL CLUSTER STATE EXPIRES", |claim: &LocalClusterClaim| {
        let status = claim.status.clone().unwrap_or_default();
        let (state, expiry) = (listing::ready_reason(&status.conditions), listing::time(status.expires_at));
        vec![claim.spec.pool_name.clone(), status.cluster_name.unwrap_or_default(), state, expiry]
    })
}

/// Takes a cluster from a pool, and prints shell commands for `eval`.
pub async fn claim(target: &Target, Claim { listing, pool, name, ttl, deadline }: Claim) -> Result {
    let pool = match (listing, pool) {
        (None, Some(pool)) => pool,
        (Some(Listing::List(arguments)), None) if name.is_none() && ttl.is_none() => {
            return list_claims(target, arguments).await;
        }
        _ => {
            return fail("`claim list` takes no pool, --name or --ttl; `claim -- list` claims from a pool called list");
        }
    };
    let (host, progress) = (target.connect_or_start().await?, Progress::new());
    find::<LocalClusterPool>(&host, &pool).await?;
    let name = name.unwrap_or_else(|| format!("{pool}-{}", ids::random(3)));
    let claim =
        create(&host, &LocalClusterClaim::new(&name, LocalClusterClaimSpec { pool_name: pool.clone(), ttl })).await?;
    let selecting = async {
        let waiting = until_ready::<LocalClusterClaim>(&host, &name, &progress);
        deadline.limit_with_hint(&name, &describe_command("lcp", &pool), waiting).await?;
        let cluster = find::<LocalClusterClaim>(&host, &name).await?.cluster_name().unwrap_or_default().to_owned();
        let export = up::save_kubeconfig(target, &host, &cluster).await?;
        Result::Ok((cluster, export))
    };
    let (cluster, export) = match unless_interrupted(selecting).await {
        Ok(selected) => selected,
        Err(error) => {
            // The claim would otherwise keep a cluster that no one uses.
            writes::delete(&host.api(), &claim).await?;
            return fail(format!("{error}. The claim has been deleted"));
        }
    };
    drop(progress);
    let flag = if target.is_local()? { "" } else { " --kubeconfig HOST_KUBECONFIG" };
    eprintln!("To release it: nestkube down {cluster}{flag}");
    terminal::verbatim(format!("{export}export NESTKUBE_CLAIM={name} NESTKUBE_CLUSTER={cluster}\n"))
}
