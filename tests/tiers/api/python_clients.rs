//! kopf and the official Python client, against the embedded host API.

use crate::support::{Installation, assert_python_clients_work};

#[test]
fn kopf_and_the_python_client_work_with_the_kubeconfig_of_the_host_api() {
    let installation = Installation::without_images();
    let host = installation.serve(&[]);
    assert_python_clients_work(&host.kubeconfig);
    assert_eq!(host.names("configmaps -l python-clients"), Vec::<String>::new());
}
