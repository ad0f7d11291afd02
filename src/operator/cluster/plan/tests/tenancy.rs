//! What a cluster's hosts can read, and what its namespace's quotas count and end.

use super::*;
use crate::api::sealing::sealed_name;

#[test]
fn an_open_task_follows_its_hosts_key_through_an_upgrade_a_restart_and_a_rollback() {
    let stored = |key: Option<&str>| key.map_or("task-first".into(), |key| sealed_name("task-first", key));
    let with = |secret_key: Option<&str>, host_key: Option<&str>| {
        after(|observed| {
            vm_mut(observed, 1).status.as_mut().unwrap().task = None;
            observed.nested.nodes.remove(NODES[1]);
            observed.hosts[0].status.public_key = host_key.map(String::from);
            observed.task_secrets.push(TaskSecret { name: stored(secret_key), join: Some("first".into()) });
        })
    };
    for key in [None, Some("a")] {
        assert_eq!(actions(&with(key, key)), [""; 0]);
    }
    for (before, now) in [(None, Some("a")), (Some("a"), Some("b")), (Some("b"), None)] {
        let plan = with(before, now);
        let [create, delete] = &plan.steps[..] else { panic!("{:?}", plan.steps) };
        assert!(matches!(&create.action, Action::CreateTaskSecret { recipient, .. } if recipient.as_deref() == now));
        assert!(matches!(&delete.action, Action::DeleteTaskSecret { name, join: None } if *name == stored(before)));
    }
}

#[test]
fn a_host_that_has_not_reported_gets_no_secret_in_the_clear() {
    let mut host = healthy().hosts.remove(0);
    assert_eq!(host.task_secret_name("task").as_deref(), Some("task"));
    host.status = Default::default();
    assert_eq!(host.task_secret_name("task"), None);
}
