//! Installing the CRDs and nestkube's namespace into a host API.

use std::time::Duration;

use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, CustomResourceExt, Resource,
    api::{ObjectMeta, Patch, PatchParams},
    runtime::conditions::{Condition, is_crd_established},
};

use super::{Error, Result, cache, writes};
use crate::api::{
    cluster::LocalCluster,
    crd,
    names::{FIELD_MANAGER, SYSTEM_NAMESPACE, SYSTEM_NAMESPACE_ANNOTATION},
};

/// The chart's namespace, if it is the chart that has installed the CRDs.
pub async fn chart_namespace(client: &Client) -> kube::Result<Option<String>> {
    let crd = Api::<CustomResourceDefinition>::all(client.clone()).get_metadata_opt(LocalCluster::crd_name()).await?;
    Ok(crd.and_then(|crd| cache::annotation(&crd, SYSTEM_NAMESPACE_ANNOTATION).map(String::from)))
}

pub async fn install(client: &Client) -> Result<()> {
    if let Some(namespace) = chart_namespace(client).await? {
        return Err(Error::InstalledByChart(namespace));
    }
    create_namespace(client, SYSTEM_NAMESPACE).await?;
    let api: Api<CustomResourceDefinition> = Api::all(client.clone());
    for crd in crd::all() {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        api.patch(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(&crd)).await?;
        let established = async {
            while !is_crd_established().matches_object(Some(&api.get(name).await?)) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            Ok::<(), Error>(())
        };
        tokio::time::timeout(Duration::from_secs(60), established)
            .await
            .map_err(|_| Error::NotEstablished(name.into()))??;
    }
    Ok(())
}

/// Checks that nestkube's kinds are there, and makes its namespace if that is not.
pub async fn require(client: &Client, namespace: &str) -> Result<()> {
    if let Err(kube::Error::Api(status)) = client.list_api_group_resources(&LocalCluster::api_version(&())).await
        && status.code == 404
    {
        return Err(Error::NotInstalled);
    }
    // A role that may not make it needs it to be there already, and finds out when it takes its Lease.
    let _ = create_namespace(client, namespace).await;
    Ok(())
}

async fn create_namespace(client: &Client, name: &str) -> kube::Result<bool> {
    let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
    writes::create(&Api::all(client.clone()), &Namespace { metadata, ..Namespace::default() }).await
}
