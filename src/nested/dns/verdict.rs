//! From probe results to the `DNSHealthy` verdict. This is a pure function.

use super::{Check, CheckResult, Failure, PERIOD, Settings};
use crate::{
    api::{
        Timestamp,
        conditions::{Reason, Verdict},
    },
    nested::{NAMESPACE, PodView, View, nodes},
};

const STALE_AFTER_PERIODS: u32 = 3;
const NODES_IN_DETAIL: usize = 4;
/// The order in which failures are reported: causes before their effects.
const PRIORITY: [Reason; 4] =
    [Reason::CrossNodeUnreachable, Reason::ServiceUnreachable, Reason::WrongAnswer, Reason::UpstreamFailed];

fn is_stale(at: Timestamp, now: Timestamp) -> bool {
    now > at + PERIOD * STALE_AFTER_PERIODS
}

/// A node's latest results, unless they are withdrawn or too old to mean anything.
pub fn fresh_results<'a>(view: &'a View, node: &str, now: Timestamp) -> Option<&'a [CheckResult]> {
    view.probes
        .get(node)
        .filter(|probe| !probe.results.is_empty() && probe.at.is_some_and(|at| !is_stale(at, now)))
        .map(|probe| probe.results.as_slice())
}

/// The CoreDNS pods that have an address outside the pod range, and cannot be reached there. Another CNI may
/// give out addresses from ranges of its own, so no pod is a stray there.
pub fn stray_pods<'a>(settings: &Settings, view: &'a View, now: Timestamp) -> Vec<&'a PodView> {
    let unreachable = |pod: &PodView| {
        let mut results = view.probes.keys().filter_map(|node| fresh_results(view, node, now)).flatten();
        !pod.ready
            || results.any(|result| {
                result.failure.is_some()
                    && matches!(&result.check, Check::Direct { pod: name, .. } if *name == pod.name)
            })
    };
    let outside = |pod: &PodView| pod.address.is_some_and(|address| !settings.ranges.pods.contains(&address));
    view.dns_pods.iter().filter(|pod| !settings.own_cni && outside(pod) && unreachable(pod)).collect()
}

fn reason(node: &str, check: &Check, failure: &Failure) -> Reason {
    match (check, failure) {
        (_, Failure::Wrong(_)) => Reason::WrongAnswer,
        (Check::Gateway | Check::Name(_), _) => Reason::UpstreamFailed,
        (_, Failure::Refusal(_)) => Reason::WrongAnswer,
        (Check::Direct { node: other, .. }, Failure::Unreachable(_)) if other != node => Reason::CrossNodeUnreachable,
        (_, Failure::Unreachable(_)) => Reason::ServiceUnreachable,
    }
}

fn rank(reason: Reason) -> Option<usize> {
    PRIORITY.iter().position(|known| *known == reason)
}

/// The failure on one node that explains the others.
fn first_cause(node: &str, results: &[CheckResult], wanted: &[Check]) -> Option<(Reason, String)> {
    let current = results
        .iter()
        .filter(|result| wanted.contains(&result.check) || matches!(result.check, Check::NewService { .. }));
    let direct = Vec::from_iter(current.clone().filter(|result| matches!(result.check, Check::Direct { .. })));
    let pods_answer = !direct.is_empty() && direct.iter().all(|result| result.failure.is_none());
    let failures = current.filter_map(|result| {
        let failure = result.failure.as_ref()?;
        let (Failure::Unreachable(cause) | Failure::Refusal(cause) | Failure::Wrong(cause)) = failure;
        let hint = match (&result.check, failure) {
            (Check::Service { .. }, Failure::Unreachable(_)) if pods_answer => {
                ", although CoreDNS's pods answer, so the node's Service rules do not work"
            }
            _ => "",
        };
        Some((reason(node, &result.check, failure), format!("{node}: {}: {cause}{hint}", result.check.describe())))
    });
    failures.min_by_key(|(reason, _)| rank(*reason))
}

/// Why a node has no result that could prove anything.
fn missing_proof(settings: &Settings, view: &View, node: &str, wanted: &[Check], now: Timestamp) -> Option<Verdict> {
    if let Some(results) = fresh_results(view, node, now) {
        // A CoreDNS pod that has only just become ready is checked in the round that has just begun.
        let required = wanted.iter().filter(|check| settings.first_proof || !matches!(check, Check::Direct { .. }));
        let covered = required.into_iter().all(|check| results.iter().any(|result| result.check == *check));
        let proved_new = results.iter().any(|result| matches!(result.check, Check::NewService { .. }));
        let made_with = view.probes.get(node).and_then(|probe| probe.name_service.as_ref());
        let is_current = made_with.is_some() && made_with == settings.name_service.as_ref();
        let complete = covered && is_current && (proved_new || !settings.first_proof);
        return (!complete).then(|| Verdict::unknown(Reason::ProbePending, format!("waiting for the probe on {node}")));
    }
    let probe = view.probes.get(node);
    let silence = probe.and_then(|probe| probe.silence.as_ref());
    let pod = view.probe_pods.iter().find(|pod| pod.node == node);
    let cause = match (pod, silence) {
        (None, _) => "it has no probe pod".into(),
        (Some(pod), _) if !pod.ready => {
            format!("its probe pod is not running ({})", pod.waiting.as_deref().unwrap_or("not ready"))
        }
        (Some(_), Some((cause, _))) => format!("its probe cannot be reached: {cause}"),
        (Some(_), None) => "its probe has not answered yet".into(),
    };
    let is_new = view.nodes.get(node).is_some_and(|node| nodes::has_just_joined(node, now));
    let overdue = probe.is_some_and(|probe| probe.at.is_some())
        || silence.is_some_and(|(_, since)| is_stale(*since, now))
        || !is_new && pod.is_none_or(|pod| !pod.ready);
    let reason = if overdue { Reason::ProbeStale } else { Reason::ProbePending };
    Some(Verdict::unknown(reason, format!("no current result from {node}: {cause}")))
}

/// The verdict for the `nodes` that have joined.
pub fn judge(settings: &Settings, view: &View, nodes: &[&str], now: Timestamp) -> Verdict {
    let strays = stray_pods(settings, view, now);
    if !strays.is_empty() {
        let describe = |pod: &&PodView| {
            format!("{} on {} has {}", pod.name, pod.node, pod.address.map(|it| it.to_string()).unwrap_or_default())
        };
        let pods: Vec<String> = strays.iter().map(describe).collect();
        let message = format!(
            "CoreDNS pod {}, outside the pod range {}, and is unreachable there",
            pods.join(", and "),
            settings.ranges.pods
        );
        return Verdict::no(Reason::CoreDNSOutsidePodCIDR, message);
    }
    if !view.dns_pods.iter().any(|pod| pod.ready) {
        let cause = view.dns_pods.first().map_or("there are no CoreDNS pods".into(), |pod| {
            format!("{} is not ready ({})", pod.name, pod.waiting.as_deref().unwrap_or("starting"))
        });
        return Verdict::no(Reason::NoEndpoints, format!("no CoreDNS pod serves the DNS Service: {cause}"));
    }

    let wanted = Check::all(settings, &view.dns_pods);
    let cause_on = |node: &&str| {
        first_cause(node, fresh_results(view, node, now)?, &wanted).map(|cause| (node.to_string(), cause))
    };
    let failing: Vec<(String, (Reason, String))> = nodes.iter().filter_map(cause_on).collect();
    let unproved = Vec::from_iter(
        nodes.iter().filter_map(|node| Some((*node, missing_proof(settings, view, node, &wanted, now)?))),
    );
    let silent =
        Vec::from_iter(unproved.iter().filter(|(_, it)| it.reason == Reason::ProbeStale).map(|(node, _)| *node));
    let naming = |silent: &[&str]| match silent {
        [] => String::new(),
        _ => format!(". There is also no current result from {}", silent.join(", ")),
    };
    if let Some(reason) = failing.iter().map(|(_, (reason, _))| *reason).min_by_key(|reason| rank(*reason)) {
        let names: Vec<&str> = failing.iter().map(|(node, _)| node.as_str()).collect();
        let details: Vec<&str> = failing.iter().take(NODES_IN_DETAIL).map(|(_, (_, detail))| detail.as_str()).collect();
        return Verdict::no(
            reason,
            format!("DNS fails on {}. {}{}", names.join(", "), details.join("; "), naming(&silent)),
        );
    }
    if let Some(refusal) = view.proof_refusal.as_ref().filter(|_| settings.first_proof) {
        let message = format!("the cluster refuses the Service in {NAMESPACE} that proves DNS: {refusal}");
        return Verdict::unknown(Reason::ProofRefused, message);
    }
    match (unproved.into_iter().min_by_key(|(_, verdict)| verdict.reason != Reason::ProbeStale), nodes.len()) {
        (Some((_, first)), _) => {
            Verdict::unknown(first.reason, first.message + &naming(silent.get(1..).unwrap_or_default()))
        }
        (None, 0) => Verdict::no(Reason::WaitingForNodes, "no node has joined"),
        (None, 1) => Verdict::yes(Reason::Resolving, "every lookup passed from a pod on the node"),
        (None, count) => {
            Verdict::yes(Reason::Resolving, format!("every lookup passed from a pod on each of {count} nodes"))
        }
    }
}
