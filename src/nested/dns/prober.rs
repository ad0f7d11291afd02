//! Calls the probe on every node through the nested API: at once after any change, and then periodically.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use k8s_openapi::api::core::v1::Service;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, PostParams},
};
use serde_json::json;
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

use super::{Check, CheckResult, NodeProbe, PERIOD, Settings};
use crate::{
    api::{Timestamp, ids, names},
    guest::probe::protocol::{self, Request, Response},
    k8s::{clock, connect::Dialer, limiter::Limiter, writes},
    nested::{
        ApiState, Error, NAMESPACE, PodView, REQUEST_LIMITER, Result, SHORT_RESPONSE, SessionConfig, View, bounded,
        session::update, with_timeout,
    },
};

const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// A call that takes this long withdraws the node's earlier results. Added to [`PERIOD`], this stays under 30 s.
const OVERDUE: Duration = Duration::from_secs(12);
/// Calls that keep failing at once withdraw the earlier results after this long, which is the third failure in a row.
const FAILING_FOR: Duration = Duration::from_secs(8);
/// How long a round's calls may together run alone. Each has its share of that before the next node's begins.
const HEAD_STARTS: Duration = Duration::from_millis(750);
/// The time between rounds while a lookup fails.
const WHILE_FAILING: Duration = Duration::from_secs(5);
/// Until a cluster is first Ready, the prober pauses for as long as its last round took. Rounds begin at least this far apart.
const SOONEST_WHILE_STARTING: Duration = Duration::from_millis(500);
/// Those rounds begin at most this far apart. A longer round was waiting for DNS, so the next one begins at once.
const LATEST_WHILE_STARTING: Duration = Duration::from_secs(2);
/// By this time a probe has sent its last query, and only waits. A starting cluster's DNS may begin to work meanwhile, so
/// a second call begins then.
const LAST_TRY: Duration = Duration::from_millis(2500);
/// A worker and a control-plane node for each slot.
const MAX_PROBES: usize = 2 * 256;
const NEW_SERVICE_LABEL: &str = "nestkube.dev/dns-proof";
const NEW_SERVICE_PREFIX: &str = "nestkube-proof-";

/// Everything that a round of lookups depends on. When any of it changes, a new round starts.
#[derive(Clone, PartialEq)]
struct Round {
    settings: Settings,
    checks: Vec<Check>,
    has_dns: bool,
    probes: Vec<PodView>,
}

impl Round {
    fn of(config: &SessionConfig, view: &View) -> Option<Self> {
        let checks = Check::all(&config.dns, &view.dns_pods);
        let has_dns = view.dns_pods.iter().any(|pod| pod.ready);
        // A tenant can give any pod the probe's label, so only one pod counts on each of nestkube's nodes.
        let probes = view.probe_pods.iter().filter(|pod| has_dns && pod.ready);
        let probes = probes.filter(|pod| names::slot_of(&pod.node).is_some());
        let probes = BTreeMap::from_iter(probes.map(|pod| (&pod.node, pod))).into_values().take(MAX_PROBES);
        let probes = probes.cloned().collect();
        (view.api == ApiState::Answering).then(|| Self { settings: config.dns.clone(), checks, has_dns, probes })
    }
}

/// `invalidated` is told of each failure, which may only mean that a pod has moved, and `probed` of each round.
pub async fn probe(
    dialer: &Dialer,
    mut config: watch::Receiver<SessionConfig>,
    view: &watch::Sender<View>,
    [invalidated, probed]: [&Notify; 2],
) {
    let mut views = view.subscribe();
    let mut prober = Prober { dialer, view, invalidated, probed, new_service: None, cleaned: false };
    loop {
        let round = Round::of(&config.borrow_and_update(), &views.borrow_and_update());
        let changed = async {
            while Round::of(&config.borrow_and_update(), &views.borrow_and_update()) == round {
                tokio::select! { _ = config.changed() => {}, _ = views.changed() => {} }
            }
        };
        match &round {
            Some(round) => tokio::select! { () = changed => {}, () = prober.repeat(round) => {} },
            None => changed.await,
        }
    }
}

fn all_passed(results: &[CheckResult]) -> bool {
    results.iter().all(|result| result.failure.is_none())
}

/// Why the API server refused or never answered the request for the Service `name`. The random name is left out, so that
/// the condition's message is the same for every try.
fn refusal_of(error: &Error, name: &str) -> Option<String> {
    let is_refusal = matches!(error, Error::Api(kube::Error::Api(_)) | Error::Timeout(_));
    is_refusal.then(|| error.to_string().replace(name, &format!("{NEW_SERVICE_PREFIX}*")))
}

/// Records that a call which `began` has brought no results by `now`. If that lasts, earlier passes no longer count.
fn note_silence(probe: &mut NodeProbe, cause: String, began: Timestamp, now: Timestamp) {
    let (_, since) = probe.silence.get_or_insert((cause, began));
    if now >= *since + FAILING_FOR && all_passed(&probe.results) {
        probe.results.clear();
    }
}

/// The results of `call`, unless a second one that begins `later` passes sooner.
async fn with_second_call<F>(call: impl Fn() -> F, later: impl Future<Output = ()>) -> F::Output
where
    F: Future<Output = Result<Vec<CheckResult>>>,
{
    let second = async {
        later.await;
        call().await.ok().filter(|results| all_passed(results))
    };
    tokio::select! { results = call() => results, Some(results) = second => Ok(results) }
}

struct Prober<'a> {
    dialer: &'a Dialer,
    view: &'a watch::Sender<View>,
    invalidated: &'a Notify,
    probed: &'a Notify,
    new_service: Option<Check>,
    cleaned: bool,
}

impl Prober<'_> {
    async fn repeat(&mut self, round: &Round) {
        if !round.has_dns {
            // Results from CoreDNS pods that are gone say nothing about their successors.
            update(self.view, |view| view.probes.clear());
        }
        loop {
            let (began, passed) = REQUEST_LIMITER.run(|| self.once(round)).await;
            update(self.view, |view| view.probed = true);
            self.probed.notify_waiters();
            let complete =
                passed.iter().all(|passed| *passed) && round.settings.first_proof == self.new_service.is_some();
            let is_starting = round.settings.first_proof && self.view.borrow().proof_refusal.is_none();
            let interval = match (complete, is_starting) {
                (true, _) => PERIOD,
                (false, true) => (began.elapsed() * 2).clamp(SOONEST_WHILE_STARTING, LATEST_WHILE_STARTING),
                (false, false) => WHILE_FAILING,
            };
            tokio::time::sleep_until(began + interval).await;
        }
    }

    /// Runs one round. Returns when it began, and for each node whether all its lookups passed.
    async fn once(&mut self, round: &Round) -> (Instant, Vec<bool>) {
        let began = Instant::now();
        let name = format!("{NEW_SERVICE_PREFIX}{}", ids::random(4));
        let reconciled = bounded(self.reconcile_new_service(round, &name)).await;
        if let Err(error) = &reconciled {
            tracing::debug!(%error, "cannot make or remove the Service that proves DNS");
        }
        let refusal =
            reconciled.err().and_then(|error| refusal_of(&error, &name)).filter(|_| round.settings.first_proof);
        update(self.view, |view| view.proof_refusal = refusal);
        let checks: Vec<Check> = round.checks.iter().chain(&self.new_service).cloned().collect();
        // While the nodes answer at once, all calls share one connection.
        let one_by_one = Limiter::new(1, HEAD_STARTS / round.probes.len().max(1) as u32);
        let probed = round.probes.iter().map(|pod| one_by_one.run(|| self.probe_node(&round.settings, &checks, pod)));
        (began, join_all(probed).await)
    }

    /// Makes the new Service once CoreDNS runs, and removes every such Service when the proof is over.
    async fn reconcile_new_service(&mut self, round: &Round, name: &str) -> Result<()> {
        let services = || Api::<Service>::namespaced(self.dialer.client(), NAMESPACE);
        if !round.settings.first_proof {
            self.new_service = None;
            if !self.cleaned {
                for service in services().list(&ListParams::default().labels(NEW_SERVICE_LABEL)).await? {
                    writes::unless_overtaken(services().delete(&service.name_any(), &DeleteParams::default()).await)?;
                }
                self.cleaned = true;
            }
        } else if self.new_service.is_none() && !round.probes.is_empty() {
            let service = json!({"metadata": {"name": name, "labels": {NEW_SERVICE_LABEL: ""}}, "spec": {"ports": [{"port": 1}]}});
            self.cleaned = false;
            let created = services().create(&PostParams::default(), &serde_json::from_value(service)?).await?;
            let address = created.spec.and_then(|spec| spec.cluster_ip?.parse().ok());
            self.new_service = address.map(|address| Check::NewService { name: name.into(), address });
        }
        Ok(())
    }

    /// Publishes one node's results, and returns whether all passed.
    async fn probe_node(&self, settings: &Settings, checks: &[Check], pod: &PodView) -> bool {
        let began = clock::now();
        let mut results = std::pin::pin!(self.confirmed_results(settings, checks, pod));
        let results = match tokio::time::timeout(OVERDUE, &mut results).await {
            Ok(results) => results,
            Err(_) => {
                if !settings.first_proof {
                    let cause = format!("no answer within {} s", OVERDUE.as_secs());
                    self.update_probe(pod, |probe| note_silence(probe, cause, began, clock::now()));
                }
                results.await
            }
        };
        let (passed, now) = (results.as_ref().is_ok_and(|results| all_passed(results)), clock::now());
        let name_service = settings.name_service.clone();
        self.update_probe(pod, |probe| match results {
            Ok(results) => *probe = NodeProbe { at: Some(now), results, name_service, silence: None },
            Err(error) => note_silence(probe, error.to_string(), began, now),
        });
        passed
    }

    fn update_probe(&self, pod: &PodView, change: impl FnOnce(&mut NodeProbe)) {
        update(self.view, |view| change(view.probes.entry(pod.node.clone()).or_default()));
    }

    async fn confirmed_results(
        &self,
        settings: &Settings,
        checks: &[Check],
        pod: &PodView,
    ) -> Result<Vec<CheckResult>> {
        let passed_before = (self.view.borrow().probes.get(&pod.node)).is_none_or(|probe| all_passed(&probe.results));
        let call = || self.call(settings, checks, pod);
        let mut results = if settings.first_proof {
            Box::pin(with_second_call(call, tokio::time::sleep(LAST_TRY))).await
        } else {
            call().await
        };
        if !results.as_ref().is_ok_and(|results| all_passed(results)) {
            self.invalidated.notify_one();
        }
        // A fault must show twice in a row before it is believed: a pod that is moving looks like one for a moment.
        if passed_before && !settings.first_proof && results.as_ref().is_ok_and(|results| !all_passed(results)) {
            tokio::time::sleep(Duration::from_secs(1)).await;
            results = call().await;
        }
        results
    }

    async fn call(&self, settings: &Settings, checks: &[Check], pod: &PodView) -> Result<Vec<CheckResult>> {
        let nonce = ids::random(8);
        let lookups = checks.iter().map(|check| check.lookup(settings, &nonce)).collect();
        let body = serde_json::to_vec(&Request { nonce: nonce.clone(), lookups })?;
        let path =
            format!("/api/v1/namespaces/{NAMESPACE}/pods/{}:{}/proxy{}", pod.name, protocol::PORT, protocol::PATH);
        let request = http::Request::post(path).extension(SHORT_RESPONSE).body(body).map_err(kube::Error::HttpError)?;
        let response: Response = with_timeout(CALL_TIMEOUT, self.dialer.client().request(request)).await?;
        if response.nonce != nonce || response.results.len() != checks.len() {
            return Err(Error::Probe("it answered another request".into()));
        }
        Ok(checks.iter().zip(response.results).map(|(check, result)| check.judge(settings, result)).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures::FutureExt;

    use super::*;
    use crate::nested::dns::{Failure, fresh_results};

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Call {
        Waits,
        Passes,
        Fails,
        Unanswered,
    }
    use Call::*;

    /// What two calls come to together.
    fn outcome(calls: [Call; 2]) -> Call {
        let calls = RefCell::new(calls.into_iter());
        let call = || {
            let call = calls.borrow_mut().next().unwrap();
            async move {
                let failure = match call {
                    Waits => return std::future::pending().await,
                    Unanswered => return Err(Error::Probe(String::new())),
                    Passes => None,
                    Fails => Some(Failure::Refusal("SERVFAIL".into())),
                };
                Ok(vec![CheckResult { check: Check::Gateway, failure, seconds: 0.0 }])
            }
        };
        match with_second_call(call, async {}).now_or_never() {
            None => Waits,
            Some(Err(_)) => Unanswered,
            Some(Ok(results)) if all_passed(&results) => Passes,
            Some(Ok(_)) => Fails,
        }
    }

    #[test]
    fn a_node_that_stops_answering_loses_its_results_within_30_s_but_not_for_one_failed_call() {
        let at = |seconds| Timestamp::UNIX_EPOCH + Duration::from_secs(seconds);
        let (period, retry) = (PERIOD.as_secs(), WHILE_FAILING.as_secs());
        let counts_after = |calls: &[(u64, u64)]| {
            let results = vec![CheckResult { check: Check::Gateway, failure: None, seconds: 0.0 }];
            let mut probe = NodeProbe { at: Some(at(0)), results, ..NodeProbe::default() };
            calls.iter().for_each(|(began, ended)| note_silence(&mut probe, "refused".into(), at(*began), at(*ended)));
            let view = View { probes: [("worker-1".into(), probe)].into(), ..View::default() };
            fresh_results(&view, "worker-1", at(29)).is_some()
        };
        let refused = [0, 1, 2].map(|tries| (period + tries * retry, period + tries * retry));
        let hanging = (period, period + OVERDUE.as_secs());
        assert!(refused[2].1 < 30 && hanging.1 < 30);
        assert!(counts_after(&refused[..2]) && !counts_after(&refused) && !counts_after(&[hanging]));
    }

    #[test]
    fn a_refusal_of_the_new_service_is_quoted_without_its_random_name() {
        let status = json!({"code": 403, "message": "services \"nestkube-proof-0a1b\" is forbidden: no team label"});
        let error = Error::Api(kube::Error::Api(serde_json::from_value(status).unwrap()));
        let quoted = refusal_of(&error, "nestkube-proof-0a1b").unwrap();
        assert_eq!(quoted, "services \"nestkube-proof-*\" is forbidden: no team label");
    }

    #[test]
    fn a_second_call_counts_only_if_it_passes_while_the_first_waits() {
        assert_eq!(outcome([Waits, Passes]), Passes);
        assert_eq!(outcome([Waits, Fails]), Waits);
        assert_eq!(outcome([Waits, Unanswered]), Waits);
        assert_eq!(outcome([Fails, Waits]), Fails);
        assert_eq!(outcome([Unanswered, Waits]), Unanswered);
    }
}
