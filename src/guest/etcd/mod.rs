//! Changes to etcd's membership. The operator decides on each change, and a task calls one of these. All can be repeated.

mod client;

use std::{
    net::Ipv4Addr,
    process::Command,
    time::{Duration, Instant},
};

use backon::{BlockingRetryable, ConstantBuilder};

use super::{
    error::{Context, Result, fail},
    https::{Client, Credentials},
    node::{self, Node},
};
use client::{Etcd, Members, PEER_PORT};

const MANIFEST: &str = "/etc/kubernetes/manifests/etcd.yaml";
/// etcd refuses a change of its members for some seconds after the last one.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(120);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(300);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// For how long a learner may make no progress before its connections are reset.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// The nodes that the operator has named for the task.
struct Addresses {
    own: Ipv4Addr,
    /// For a join, the nodes that are members already. For a removal, the node that leaves.
    others: Vec<Ipv4Addr>,
}

impl Addresses {
    fn read(node: &Node) -> Result<Self> {
        let path = node.path("/etc/nestkube/members");
        let parse = |word: &str| word.parse().doing(format_args!("parse {word:?} in {}", path.display()));
        let all = node::read(&path)?.split_whitespace().map(parse).collect::<Result<Vec<Ipv4Addr>>>()?;
        match all.split_first() {
            Some((own, others)) if !others.is_empty() => Ok(Self { own: *own, others: others.into() }),
            _ => fail(format!("{} must have this node's address and at least one more", path.display())),
        }
    }

    /// The first of the other nodes that reaches a quorum, and its list of members.
    fn find_peer(&self, node: &Node) -> Result<(Etcd, Members)> {
        let mut causes = Vec::new();
        for address in &self.others {
            let peer = Etcd::at(node, *address)?;
            match peer.members() {
                Ok(members) => return Ok((peer, members)),
                Err(error) => causes.push(error.to_string()),
            }
        }
        fail(format!("no member of etcd answers: {}", causes.join("; ")))
    }
}

/// Repeats `attempt` until it succeeds or the time is over, and logs each failure.
fn retry<T>(timeout: Duration, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + timeout;
    attempt
        .retry(ConstantBuilder::new().with_delay(RETRY_PERIOD).without_max_times())
        .when(|_| Instant::now() < deadline)
        .notify(|error, _| eprintln!("{error}"))
        .call()
}

/// Adds this node as a learner, and makes its etcd manifest join the cluster instead of founding one.
///
/// A member that an earlier try has left at this address is removed first. Its data directory has been wiped since, and
/// a member that comes back without the entries that it has acknowledged crashes. The task calls this only until it has
/// recorded that the data directory is kept, and promotes only after that, so the removed member never has a vote.
pub fn add_learner(node: &Node, name: &str) -> Result {
    let (addresses, path) = (Addresses::read(node)?, node.path(MANIFEST));
    let manifest = node::read(&path)?;
    let members = retry(CHANGE_TIMEOUT, || {
        let (peer, members) = addresses.find_peer(node)?;
        if let Some(earlier) = members.at(addresses.own) {
            peer.remove(&earlier.id)?;
        }
        peer.add_learner(addresses.own)
    })?;
    node::write(&path, &joining_manifest(&manifest, &members, name)?)
}

/// kubeadm's manifest, which has one flag on each line, with all `members` as the initial cluster.
fn joining_manifest(manifest: &str, members: &Members, own_name: &str) -> Result<String> {
    const FLAG: &str = "- --initial-cluster=";
    const STATE_FLAG: &str = "- --initial-cluster-state=";
    if !manifest.contains(FLAG) {
        return fail(format!("{MANIFEST} has no --initial-cluster"));
    }
    let mut peers = Vec::new();
    for member in &members.members {
        let name = member.name.as_deref().unwrap_or(own_name);
        peers.extend(member.peer_urls.iter().map(|url| format!("{name}={url}")));
    }
    let lines = manifest.lines().filter(|line| !line.contains(STATE_FLAG)).map(|line| match line.split_once(FLAG) {
        Some((indent, _)) => format!("{indent}{FLAG}{}\n{indent}{STATE_FLAG}existing\n", peers.join(",")),
        None => format!("{line}\n"),
    });
    Ok(lines.collect())
}

/// Waits until this node's learner has caught up, and gives it a vote.
pub fn promote(node: &Node) -> Result {
    let addresses = Addresses::read(node)?;
    let own = Etcd::at(node, addresses.own)?;
    let mut progress = Progress { raft_index: None, since: Instant::now() };
    let is_member = retry(CATCH_UP_TIMEOUT, || {
        let promoted = addresses.find_peer(node).and_then(|(peer, members)| match members.at(addresses.own) {
            Some(member) if member.is_learner => peer.promote(&member.id).map(|()| true),
            member => Ok(member.is_some()),
        });
        if promoted.is_err() && progress.has_stalled(own.status().ok().and_then(|it| it.raft_index), Instant::now()) {
            reset_peer_connections()?;
        }
        promoted
    })?;
    if is_member { Ok(()) } else { fail("this node was removed from etcd") }
}

/// How far a learner is, and since when.
struct Progress {
    raft_index: Option<String>,
    since: Instant,
}

impl Progress {
    /// Takes a new reading. Returns true once for each [`STALL_TIMEOUT`] in which the index has not moved.
    fn has_stalled(&mut self, raft_index: Option<String>, now: Instant) -> bool {
        let has_moved = raft_index != self.raft_index;
        let has_stalled = !has_moved && now - self.since > STALL_TIMEOUT;
        if has_moved || has_stalled {
            *self = Self { raft_index, since: now };
        }
        has_stalled
    }
}

/// Until a learner has acknowledged its first entries, a busy leader queues a megabyte of them again for each heartbeat,
/// ahead of all the rest. The leader drops that queue with the connection.
fn reset_peer_connections() -> Result {
    node::run(Command::new("ss").args(["--kill", "--tcp", "dport", "=", &format!(":{PEER_PORT}")])).map(drop)
}

/// Removes the member of the node that leaves, if it has one. etcd itself refuses that if it would lose its quorum.
pub fn remove_member(node: &Node) -> Result {
    let Addresses { own, others } = Addresses::read(node)?;
    let [leaving] = others[..] else { return fail(format!("only one member can leave, not {others:?}")) };
    let etcd = Etcd::at(node, own)?;
    retry(CHANGE_TIMEOUT, || {
        let members = etcd.members()?;
        let Some(member) = members.at(leaving) else { return Ok(()) };
        // If the leader were simply removed, nothing could be written until the next election.
        if etcd.status()?.leader.as_ref() == Some(&member.id)
            && let Some(successor) = members.at(own)
            && let Err(error) = Etcd::at(node, leaving)?.transfer_leadership(&successor.id)
        {
            eprintln!("{error}");
        }
        etcd.remove(&member.id)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_learner_has_stalled_once_for_each_half_minute_without_progress() {
        let start = Instant::now();
        let mut progress = Progress { raft_index: None, since: start };
        let readings = [(20, "5"), (45, "5"), (51, "5"), (53, "5"), (82, "5"), (120, "6"), (140, "6")];
        let mut stalls = Vec::new();
        for (second, index) in readings {
            if progress.has_stalled(Some(index.into()), start + Duration::from_secs(second)) {
                stalls.push(second);
            }
        }
        assert_eq!(stalls, [51, 82]);
    }
}
