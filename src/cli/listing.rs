//! What the listings have in common: their options, and their output as a table or as JSON.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::json;

use super::{Result, copies::Namespaced, target::HostApi, terminal};
use crate::api::conditions::{self, READY};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
}

#[derive(Debug, clap::Args)]
pub struct List {
    /// List those of every namespace.
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The output format.
    #[arg(short, long, default_value = "table")]
    pub output: Format,
}

pub fn heading(titles: &str) -> Vec<String> {
    titles.split(' ').map(String::from).collect()
}

pub fn ready_reason(all: &[Condition]) -> String {
    conditions::find(all, READY).map(|ready| ready.reason.clone()).unwrap_or_default()
}

pub fn time(time: Option<Time>) -> String {
    time.map(|time| time.0.to_string()).unwrap_or_default()
}

impl List {
    pub async fn fetch<K: Namespaced>(&self, host: &HostApi) -> Result<Vec<K>> {
        let api: Api<K> = if self.all_namespaces { Api::all(host.client.clone()) } else { host.api() };
        Ok(api.list(&ListParams::default()).await?.items)
    }

    /// Prints `objects`. `titles` and `row` give a table's columns after the namespace and the name.
    pub fn show<K: Namespaced>(
        &self,
        mut objects: Vec<K>,
        if_empty: &str,
        titles: &str,
        row: impl Fn(&K) -> Vec<String>,
    ) -> Result {
        if self.output == Format::Json {
            objects.iter_mut().for_each(|object| object.meta_mut().managed_fields = None);
            return terminal::json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}));
        }
        if objects.is_empty() {
            eprintln!("{if_empty}");
            return Ok(());
        }
        let mut rows = vec![heading(&format!("NAMESPACE NAME {titles}"))];
        rows.extend(
            objects.iter().map(|it| [vec![it.namespace().unwrap_or_default(), it.name_any()], row(it)].concat()),
        );
        terminal::result(terminal::table(&rows))
    }
}
