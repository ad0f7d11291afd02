//! One cluster's share of `serve`'s log, which has the Events and errors of every cluster on the host.

use std::sync::LazyLock;

use regex::Regex;

/// The first line of a record, as text or as JSON. A message may have more lines, and its fields then follow the last.
static RECORD_START: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?m)^(\d{4}-\S+Z +(TRACE|DEBUG|INFO|WARN|ERROR) |\{"timestamp":)"#).ok());
/// A field of a record or of its span that says which object the record is about.
static SUBJECT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"[ ."{](namespace|name|cluster|object)(?:=|":)"?([-\w./]*)"#).ok());
/// In JSON, the last key of a span is `name` too, and holds the name of the span itself.
static SPAN_NAME: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#""name":"[^"]*"\}"#).ok());
/// The modules whose records are about the process itself, and never about a cluster.
const PROCESS_MODULES: [&str; 4] =
    ["nestkube::serve", "nestkube::k8s::lease", "nestkube::k8s::clock", "nestkube::operator::leader"];
const EVENTS_MODULE: &str = "::events";

/// The names by which the log refers to one cluster and its objects.
pub struct Subjects<'a> {
    pub namespace: &'a str,
    pub cluster: &'a str,
    /// The names of the cluster's NodePools, NodeVMs and ClusterSites.
    pub parts: Vec<String>,
}

impl Subjects<'_> {
    /// The records of `log` that are about this cluster, or about `serve` itself.
    ///
    /// A bundle is meant to be published, so it must hold nothing about another cluster. A record is therefore left
    /// out unless it is known to be safe: one that names its object in a way that is not recognised here is lost,
    /// and not leaked.
    pub fn select(&self, log: &str) -> String {
        let (Some(record_start), Some(subject), Some(span_name)) = (&*RECORD_START, &*SUBJECT, &*SPAN_NAME) else {
            return String::new();
        };
        let bounds = Vec::from_iter(record_start.find_iter(log).map(|found| found.start()).chain([log.len()]));
        let is_own = |record: &&str| {
            let record = &*span_name.replace_all(record, "");
            if !subject.is_match(record) {
                return PROCESS_MODULES.iter().any(|module| record.contains(module));
            }
            // An Event does not name its object's kind, and another cluster may be called like one of these NodeVMs.
            let allows_parts = !record.contains(EVENTS_MODULE);
            subject.captures_iter(record).all(|field| self.matches(&field[1], &field[2], allows_parts))
        };
        bounds.windows(2).map(|record| &log[record[0]..record[1]]).filter(is_own).collect()
    }

    fn matches(&self, field: &str, value: &str, allows_parts: bool) -> bool {
        let is_own_name = |name: &str| name == self.cluster || allows_parts && self.parts.iter().any(|it| it == name);
        match field {
            "namespace" => value == self.namespace,
            "name" => is_own_name(value),
            // The span of a reconcile has NAMESPACE/NAME.
            "object" => {
                value.split_once('/').is_some_and(|(namespace, name)| namespace == self.namespace && is_own_name(name))
            }
            _ => value == self.cluster,
        }
    }
}

#[cfg(test)]
mod tests {
    use tracing::{error_span, info, subscriber::with_default, warn};

    use super::*;

    fn write_records() {
        const EVENTS: &str = "nestkube::operator::events";
        info!(target: "nestkube::serve", "own: the host API is ready");
        warn!("other: names no object");
        for (object, whose) in [("a/shop", "other"), ("a/demo", "own"), ("b/demo", "other"), ("a/demo-1", "own")] {
            error_span!("reconcile", controller = "any", object).in_scope(|| info!("{whose}: in a reconcile"));
        }
        info!(target: EVENTS, namespace = "a", name = "demo", reason = "JoinFailed", "own: first\nown: second");
        info!(target: EVENTS, namespace = "a", name = "shop", reason = "JoinFailed", "other: first\nother: second");
        info!(target: EVENTS, namespace = "b", name = "demo", reason = "Ready", "other: a namesake");
        info!(target: EVENTS, namespace = "a", name = "demo-1", reason = "Ready", "other: called like a VM");
        warn!(namespace = "a", name = "demo-1", "own: reconcile failed");
        warn!(owner.namespace = "b", owner.name = "demo-1", "other: an orphan");
        info!(cluster = "shop", "other: started a VM");
        info!(cluster = "demo", "own: started a VM");
    }

    #[test]
    fn records_about_other_clusters_are_left_out_in_both_log_formats() {
        for is_json in [false, true] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let logs = tracing_subscriber::fmt().with_ansi(false).with_writer(file.reopen().unwrap());
            match is_json {
                true => with_default(logs.json().flatten_event(true).with_span_list(false).finish(), write_records),
                false => with_default(logs.finish(), write_records),
            }
            let log = format!("other: the end of a record\n{}", std::fs::read_to_string(file.path()).unwrap());
            let kept = Subjects { namespace: "a", cluster: "demo", parts: vec!["demo-1".into()] }.select(&log);
            assert_eq!((kept.matches("own: ").count(), kept.matches("other: ").count()), (7, 0), "{kept}");
        }
    }
}
