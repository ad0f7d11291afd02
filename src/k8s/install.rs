//! Installs the CRDs and nestkube's namespace into a host API.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, CustomResourceExt, Resource,
    api::{ObjectMeta, Patch, PatchParams},
    runtime::conditions::{Condition, is_crd_established},
};

use super::{Error, ObjectExt, Result, writes};
use crate::api::{
    cluster::LocalCluster,
    crd,
    names::{FIELD_MANAGER, SYSTEM_NAMESPACE, SYSTEM_NAMESPACE_ANNOTATION},
};

/// The chart's namespace, if the CRDs were installed by the chart.
pub async fn chart_namespace(client: &Client) -> kube::Result<Option<String>> {
    let crd = Api::<CustomResourceDefinition>::all(client.clone()).get_metadata_opt(LocalCluster::crd_name()).await?;
    Ok(crd.and_then(|crd| crd.annotation(SYSTEM_NAMESPACE_ANNOTATION).map(String::from)))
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
        wait_until_established(&api, name).await?;
    }
    Ok(())
}

async fn wait_until_established(api: &Api<CustomResourceDefinition>, name: &str) -> Result<()> {
    let check = || async {
        let is_established = is_crd_established().matches_object(Some(&api.get(name).await?));
        if is_established { Ok(()) } else { Err(Error::NotEstablished(name.into())) }
    };
    let polling = check
        .retry(ConstantBuilder::new().with_delay(Duration::from_millis(20)).without_max_times())
        .when(|error| matches!(error, Error::NotEstablished(_)));
    tokio::time::timeout(Duration::from_secs(60), polling).await.map_err(|_| Error::NotEstablished(name.into()))?
}

/// Checks that nestkube's CRDs are installed, and creates its namespace if that is missing.
pub async fn require(client: &Client, namespace: &str) -> Result<()> {
    if let Err(kube::Error::Api(status)) = client.list_api_group_resources(&LocalCluster::api_version(&())).await
        && status.code == 404
    {
        return Err(Error::NotInstalled);
    }
    // A service account may not create namespaces. If this one is really missing, taking the Lease reports that.
    let _ = create_namespace(client, namespace).await;
    Ok(())
}

async fn create_namespace(client: &Client, name: &str) -> kube::Result<bool> {
    let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
    writes::create(&Api::all(client.clone()), &Namespace { metadata, ..Namespace::default() }).await
}
