//! The recipes in config/recipes, with the real programs. scripts/assemble-recipe-images makes their images.

use std::fs;

use serde_json::json;

use crate::{
    cluster::{Cluster, TIMEOUT, work::service_url},
    support::{eventually, fault, run, server_program, sh, stage, when},
};

/// Applies the recipe with each of `changes` to its text.
pub fn apply(fork: &Cluster, recipe: &str, changes: &[(&str, &str)]) {
    let text = fs::read_to_string(format!("config/recipes/{recipe}.yaml")).unwrap();
    let text = changes.iter().fold(text, |text, (from, to)| text.replace(from, to));
    run(fork.nested.command().args(["apply", "--namespace=", "-f", "-"]), text.as_bytes()).ok();
}

pub fn fork_with_image(recipe: &str) -> Cluster {
    let fork = Cluster::fork_of_sample();
    fork.scale_to_one_worker();
    stage("loading the image");
    fork.installation.run(&format!("load fork {}", server_program(&format!("recipes/{recipe}.tar")).display())).ok();
    fork
}

#[test]
fn traefik_routes_by_host_name() {
    let fork = fork_with_image("traefik");
    apply(&fork, "traefik", &[]);
    for pod in ["on-worker-1", "on-control-plane-0"] {
        fork.nested.run(&format!("expose pod {pod} --port 80 --target-port 8080")).ok();
        fork.nested.run(&format!("create ingress {pod} --rule={pod}.localhost/*={pod}:80")).ok();
    }
    let url = service_url(&fork.installation, fork.name, "traefik/traefik");
    let get = |host: &str| sh(&format!("curl -sS --max-time 20 --header 'Host: {host}.localhost' {url}"));
    for pod in ["on-worker-1", "on-control-plane-0"] {
        eventually(pod, TIMEOUT, || get(pod).shows(pod));
    }
    get("unknown").shows("404 page not found").unwrap();
}

#[test]
fn postgres_runs_without_root_on_each_class_and_keeps_its_rows_through_a_reboot() {
    let fork = fork_with_image("postgres");
    let classes = ["nestkube", "nestkube-local"];
    let sql = |class: &str, statement: &str| {
        let script = format!("psql -U postgres -tAc '{statement}'");
        let attempt = || when(fork.nested.exec(&format!("on-{class}-0"), &script), |ran| ran.succeeded());
        eventually(statement, 2 * TIMEOUT, attempt).stdout
    };
    fork.nested.run("create secret generic postgres --from-literal=password=swordfish").ok();
    for class in classes {
        let (name, class) = (format!("database: on-{class}"), format!("storageClassName: {class}"));
        let own_name = format!("  name: {} #", &name["database: ".len()..]);
        let changes = [
            ("database: postgres", &*name),
            ("  name: postgres #", &own_name),
            ("storageClassName: nestkube-local", &class),
        ];
        apply(&fork, "postgres", &changes);
    }
    for class in classes {
        stage(class);
        sql(class, "create table numbers as select generate_series(1, 1000)");
        assert_eq!(fork.nested.exec(&format!("on-{class}-0"), "id -u").ok(), "999\n");
    }

    stage("a reset of their node");
    let boot_id = || fork.installation.exec(fork.name, "worker-1", "cat /proc/sys/kernel/random/boot_id");
    let before = boot_id().ok();
    fork.host.apply(&fault("reset", json!({"clusterName": fork.name, "nodeName": "worker-1", "action": "Reset"})));
    eventually("a new boot", TIMEOUT, || when(boot_id(), |ran| ran.succeeded() && ran.stdout != before));
    for class in classes {
        assert_eq!(sql(class, "select count(*) from numbers"), "1000\n");
    }
}
