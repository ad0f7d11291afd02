//! The Prometheus metrics. A cluster's series are built from its latest sample at each scrape, so they vanish with it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, TextEncoder};

use crate::api::{Timestamp, conditions::Truth, machine::Accelerator, units::Size};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterSample {
    /// The type and status of each condition.
    pub conditions: Vec<(String, String)>,
    /// `None` if that is unknown, or egress is denied on purpose.
    pub egress_healthy: Option<bool>,
    pub certificates_expire_at: Option<Timestamp>,
    pub cpus: u32,
    pub memory: Size,
    pub used_memory: Size,
    pub nodes: Vec<NodeSample>,
    pub probes: Vec<ProbeSample>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeSample {
    /// Empty for a control-plane node.
    pub pool: String,
    pub node: String,
    pub ready: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProbeSample {
    pub node: String,
    pub check: &'static str,
    pub success: bool,
    pub seconds: f64,
}

#[derive(Clone, Debug)]
pub struct PoolSample {
    pub size: u32,
    /// The number of clusters in each of [`POOL_STATES`].
    pub clusters: [u32; 4],
    pub waiting: u32,
    pub waiting_since: Option<Timestamp>,
}

const POOL_STATES: [&str; 4] = ["ready", "hibernated", "preparing", "claimed"];

/// A namespace and a name.
type Key = (String, String);

/// The latest samples. An operator has some only while it is the leader.
#[derive(Default)]
struct Samples {
    /// `None` in a process that has no operator.
    leading: Option<bool>,
    clusters: BTreeMap<Key, ClusterSample>,
    pools: BTreeMap<Key, PoolSample>,
    /// Whether each host's agent holds its Lease.
    agents: BTreeMap<String, bool>,
}

#[derive(Clone)]
pub struct Metrics {
    samples: Arc<Mutex<Samples>>,
    reconciles: IntCounterVec,
    reconcile_seconds: HistogramVec,
    provision_seconds: HistogramVec,
    claim_seconds: Histogram,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let by_controller = ["controller", "result"];
        let reconciles = Opts::new("nestkube_reconcile_total", "Reconciles, by controller and result.");
        let reconcile_seconds = HistogramOpts::new("nestkube_reconcile_duration_seconds", "How long reconciles take.");
        let provision_seconds = HistogramOpts::new(
            "nestkube_provision_duration_seconds",
            "How long each stage of creating a cluster took.",
        )
        .buckets(prometheus::exponential_buckets(1.0, 2.0, 12)?);
        let claim_seconds = HistogramOpts::new("nestkube_claim_wait_seconds", "How long claims took to become Ready.")
            .buckets(prometheus::exponential_buckets(1.0, 2.0, 12)?);
        Ok(Self {
            claim_seconds: Histogram::with_opts(claim_seconds)?,
            samples: Arc::default(),
            reconciles: IntCounterVec::new(reconciles, &by_controller)?,
            reconcile_seconds: HistogramVec::new(reconcile_seconds, &by_controller)?,
            provision_seconds: HistogramVec::new(provision_seconds, &["stage", "accelerator"])?,
        })
    }

    pub fn reconciled(&self, controller: &str, succeeded: bool, took: Duration) {
        let labels = [controller, if succeeded { "success" } else { "error" }];
        self.reconciles.with_label_values(&labels).inc();
        self.reconcile_seconds.with_label_values(&labels).observe(took.as_secs_f64());
    }

    pub fn provisioned(&self, stage: &str, accelerator: Accelerator, seconds: f64) {
        self.provision_seconds.with_label_values(&[stage, accelerator.as_str()]).observe(seconds);
    }

    /// Replaces a cluster's series. `None` removes them.
    pub fn set_cluster(&self, namespace: &str, name: &str, sample: Option<ClusterSample>) {
        replace(&mut self.samples().clusters, namespace, name, sample);
    }

    pub fn set_pool(&self, namespace: &str, name: &str, sample: Option<PoolSample>) {
        replace(&mut self.samples().pools, namespace, name, sample);
    }

    pub fn claim_served(&self, seconds: f64) {
        self.claim_seconds.observe(seconds);
    }

    pub fn set_agents(&self, agents: BTreeMap<String, bool>) {
        self.samples().agents = agents;
    }

    /// Also drops all samples, because they are from an earlier term as leader.
    pub fn set_leading(&self, leading: bool) {
        *self.samples() = Samples { leading: Some(leading), ..Samples::default() };
    }

    fn samples(&self) -> MutexGuard<'_, Samples> {
        self.samples.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn render(&self) -> prometheus::Result<String> {
        let registry = Registry::new();
        registry.register(Box::new(self.reconciles.clone()))?;
        registry.register(Box::new(self.reconcile_seconds.clone()))?;
        registry.register(Box::new(self.provision_seconds.clone()))?;
        registry.register(Box::new(self.claim_seconds.clone()))?;
        let mut page = Page(TextEncoder::new().encode_to_string(&registry.gather())?);
        let samples = self.samples();
        let leading = samples.leading.map(|leads| (Vec::new(), leads.into()));
        page.gauge("nestkube_operator_leading", "1 if this operator holds the Lease, 0 on standby.", leading);
        let agents = samples.agents.iter().map(|(host, alive)| (vec![("host", host.as_str())], (*alive).into()));
        page.gauge("nestkube_agent_up", "1 if the host's agent holds its Lease.", agents);

        let mut gauge = |name: &str, help: &str, series_of: fn(&PoolSample) -> Vec<Series<'_>>| {
            page.gauge(name, help, of_each(&samples.pools, "localclusterpool", series_of));
        };
        gauge("nestkube_pool_size", "How many clusters the pool is to keep prepared.", |it| {
            vec![(vec![], it.size.into())]
        });
        gauge("nestkube_pool_clusters", "The pool's clusters, by state.", |sample| {
            POOL_STATES
                .into_iter()
                .zip(sample.clusters)
                .map(|(state, it)| (vec![("state", state)], it.into()))
                .collect()
        });
        gauge("nestkube_pool_waiting_claims", "Claims that wait for a cluster.", |it| {
            vec![(vec![], it.waiting.into())]
        });
        gauge("nestkube_pool_longest_wait_seconds", "How long the first of them has waited.", |sample| {
            vec![(vec![], sample.waiting_since.map_or(0.0, |it| Timestamp::now().duration_since(it).as_secs() as f64))]
        });

        let mut gauge = |name: &str, help: &str, series_of: fn(&ClusterSample) -> Vec<Series<'_>>| {
            page.gauge(name, help, of_each(&samples.clusters, "localcluster", series_of));
        };
        gauge("nestkube_node_ready", "1 if the node's VM runs and its Node is Ready.", |sample| {
            sample.nodes.iter().map(|it| (vec![("pool", &*it.pool), ("node", &*it.node)], it.ready.into())).collect()
        });
        gauge("nestkube_cluster_condition", "1 for the status that a condition has.", |sample| {
            let each = sample.conditions.iter().flat_map(|found| Truth::ALL.map(|truth| (found, truth.as_str())));
            each.map(|((kind, status), it)| (vec![("type", &**kind), ("status", it)], (status == it).into())).collect()
        });
        gauge(
            "nestkube_cluster_egress_healthy",
            "1 if the cluster's egress passes its check, 0 if it fails.",
            |sample| Vec::from_iter(sample.egress_healthy.map(|healthy| (vec![], healthy.into()))),
        );
        gauge("nestkube_cluster_requested_cpus", "CPUs of the cluster's VMs.", |it| vec![(vec![], it.cpus.into())]);
        gauge("nestkube_cluster_requested_memory_bytes", "Memory of the cluster's VMs.", |sample| {
            vec![(vec![], sample.memory.bytes() as f64)]
        });
        gauge(
            "nestkube_cluster_used_memory_bytes",
            "The hosts' memory that the cluster's VMs really take.",
            |sample| vec![(vec![], sample.used_memory.bytes() as f64)],
        );
        gauge(
            "nestkube_cluster_certificates_expiry_timestamp_seconds",
            "When the first of the cluster's certificates expires.",
            |sample| Vec::from_iter(sample.certificates_expire_at.map(|at| (vec![], at.as_second() as f64))),
        );
        gauge("nestkube_dns_probe_success", "1 if the latest lookups of this kind passed.", |sample| {
            sample.probes.iter().map(|probe| (probe.labels(), probe.success.into())).collect()
        });
        gauge("nestkube_dns_probe_duration_seconds", "The slowest latest lookup of this kind.", |sample| {
            sample.probes.iter().map(|probe| (probe.labels(), probe.seconds)).collect()
        });
        Ok(page.0)
    }
}

fn replace<Sample>(all: &mut BTreeMap<Key, Sample>, namespace: &str, name: &str, sample: Option<Sample>) {
    match sample {
        Some(sample) => all.insert((namespace.into(), name.into()), sample),
        None => all.remove(&(namespace.into(), name.into())),
    };
}

/// The series of every object, with its namespace, and its name under the label `kind`.
fn of_each<'a, Sample>(
    all: &'a BTreeMap<Key, Sample>,
    kind: &'static str,
    series_of: fn(&Sample) -> Vec<Series<'_>>,
) -> impl Iterator<Item = Series<'a>> {
    all.iter().flat_map(move |((namespace, name), sample)| {
        let object = [("namespace", namespace.as_str()), (kind, name.as_str())];
        series_of(sample).into_iter().map(move |(labels, value)| ([&object[..], &labels].concat(), value))
    })
}

impl ProbeSample {
    fn labels(&self) -> Vec<(&str, &str)> {
        vec![("node", &self.node), ("check", self.check)]
    }
}

type Series<'a> = (Vec<(&'a str, &'a str)>, f64);

/// Gauges are written straight out as text. The library would need about a kilobyte for each series.
struct Page(String);

impl Page {
    fn gauge<'a>(&mut self, name: &str, help: &str, all: impl IntoIterator<Item = Series<'a>>) {
        for (index, (labels, value)) in all.into_iter().enumerate() {
            if index == 0 {
                self.0 += &format!("# HELP {name} {help}\n# TYPE {name} gauge\n");
            }
            let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let labels: Vec<String> = labels.iter().map(|(key, text)| format!("{key}=\"{}\"", escaped(text))).collect();
            let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
            self.0 += &format!("{name}{labels} {value}\n");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_inside_its_quotes() {
        let metrics = Metrics::new().unwrap();
        metrics.set_agents(BTreeMap::from([("a\"\\\nb".into(), true)]));
        assert!(metrics.render().unwrap().ends_with(concat!(r#"_up{host="a\"\\\nb"} 1"#, "\n")));
    }
}
