# promtool test rules rules.test.yaml
rule_files: [rules.yaml]
tests:
  - name: a node that stays down fires, also across a change of leader, and one that boots does not
    interval: 1m
    input_series:
      - {series: 'nestkube_node_ready{namespace="a",localcluster="c",node="worker-1",instance="x"}', values: 0x8 stale}
      - {series: 'nestkube_node_ready{namespace="a",localcluster="c",node="worker-1",instance="y"}', values: _x9 0x20}
      - {series: 'nestkube_node_ready{namespace="a",localcluster="c",node="worker-2",instance="x"}', values: 0x10 1x20}
    alert_rule_test:
      - {alertname: NestkubeNodeNotReady, eval_time: 14m, exp_alerts: []}
      - alertname: NestkubeNodeNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, localcluster: c, node: worker-1}
            exp_annotations: {summary: worker-1 of a/c is not Ready., description: "Run: nestkube status -n a c"}

  - name: broken DNS fires, and that of a healthy, a starting and a paused cluster does not
    interval: 1m
    input_series:
      - {series: 'nestkube_cluster_condition{namespace="a",localcluster="broken",type="DNSHealthy",status="True"}', values: 0x20}
      - {series: 'nestkube_node_ready{namespace="a",localcluster="broken",node="n"}', values: 1x20}
      - {series: 'nestkube_cluster_condition{namespace="b",localcluster="broken",type="DNSHealthy",status="True"}', values: 1x20}
      - {series: 'nestkube_node_ready{namespace="b",localcluster="broken",node="n"}', values: 1x20}
      - {series: 'nestkube_cluster_condition{namespace="a",localcluster="starting",type="DNSHealthy",status="True"}', values: 0x20}
      - {series: 'nestkube_node_ready{namespace="a",localcluster="starting",node="n"}', values: 0x8 1x12}
      - {series: 'nestkube_cluster_condition{namespace="a",localcluster="paused",type="DNSHealthy",status="True"}', values: 0x20}
    alert_rule_test:
      - {alertname: NestkubeDNSUnhealthy, eval_time: 9m, exp_alerts: []}
      - alertname: NestkubeDNSUnhealthy
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, localcluster: broken}
            exp_annotations:
              summary: DNS is not proved to work in a/broken.
              description: "Run: nestkube status -n a broken"

  - name: broken egress fires, and that of a healthy, a denied and a hibernated cluster does not, nor a short outage
    interval: 1m
    input_series:
      - {series: 'nestkube_cluster_egress_healthy{namespace="a",localcluster="broken"}', values: 0x20}
      - {series: 'nestkube_cluster_egress_healthy{namespace="a",localcluster="healthy"}', values: 1x20}
      - {series: 'nestkube_cluster_egress_healthy{namespace="a",localcluster="outage"}', values: 0x8 1x12}
      - {series: 'nestkube_cluster_egress_healthy{namespace="a",localcluster="hibernated"}', values: 0x8 stale}
      - {series: 'nestkube_cluster_condition{namespace="a",localcluster="denied",type="EgressHealthy",status="False"}', values: 1x20}
    alert_rule_test:
      - {alertname: NestkubeEgressUnhealthy, eval_time: 9m, exp_alerts: []}
      - alertname: NestkubeEgressUnhealthy
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, localcluster: broken}
            exp_annotations:
              summary: Outbound traffic of a/broken fails.
              description: "Run: nestkube status -n a broken"

  - name: a cluster without VMs fires, and one that has another alert does not
    interval: 1m
    input_series:
      - {series: 'nestkube_cluster_condition{namespace="a",localcluster="c",type="InfrastructureReady",status="False"}', values: 1x20}
      - {series: 'nestkube_cluster_condition{namespace="a",localcluster="d",type="InfrastructureReady",status="False"}', values: 1x20}
      - {series: 'nestkube_node_ready{namespace="a",localcluster="d",node="n"}', values: 0x20}
      - {series: 'nestkube_cluster_condition{namespace="a",localcluster="e",type="InfrastructureReady",status="False"}', values: 1x20}
      - {series: 'nestkube_cluster_condition{namespace="a",localcluster="e",type="Stalled",status="True"}', values: 1x20}
    alert_rule_test:
      - alertname: NestkubeClusterPending
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, localcluster: c}
            exp_annotations:
              summary: a/c is waiting for a host, an image or its network.
              description: "Run: nestkube status -n a c"

  - name: a stall fires until it ends
    interval: 1m
    input_series:
      - {series: 'nestkube_cluster_condition{namespace="a",localcluster="c",type="Stalled",status="True"}', values: 1x7 0x5}
      - {series: 'nestkube_cluster_condition{namespace="a",localcluster="c",type="Stalled",status="False"}', values: 0x7 1x5}
    alert_rule_test:
      - alertname: NestkubeClusterStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, localcluster: c}
            exp_annotations:
              summary: a/c will not change until someone acts.
              description: "Run: nestkube status -n a c"
      - {alertname: NestkubeClusterStalled, eval_time: 9m, exp_alerts: []}

  - name: a standby that takes over is quiet, and one that does not fires
    interval: 1m
    input_series:
      - {series: 'nestkube_operator_leading{instance="x"}', values: 1x2 stale}
      - {series: 'nestkube_operator_leading{instance="y"}', values: 0x3 1x6 0x10}
    alert_rule_test:
      - {alertname: NestkubeOperatorSilent, eval_time: 9m, exp_alerts: []}
      - alertname: NestkubeOperatorSilent
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No nestkube operator leads.
              description: No status is being updated, and no other nestkube alert can fire.

  - name: an agent that stays away fires, and one that restarts does not
    interval: 1m
    input_series:
      - {series: 'nestkube_agent_up{host="gone"}', values: 0x10}
      - {series: 'nestkube_agent_up{host="restarted"}', values: 0x2 1x8}
    alert_rule_test:
      - alertname: NestkubeAgentSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, host: gone}
            exp_annotations:
              summary: The nestkube agent on gone is silent.
              description: Its VMs may still run, but none is started, restarted or deleted.

  - name: a hibernated cluster raises nothing
    interval: 1m
    input_series:
      - {series: 'nestkube_cluster_condition{namespace="a",localcluster="c",type="InfrastructureReady",status="False"}', values: 1x20}
      - {series: 'nestkube_cluster_condition{namespace="a",localcluster="c",type="Stalled",status="True"}', values: 0x20}
      - {series: 'nestkube_cluster_condition{namespace="a",localcluster="c",type="Hibernated",status="True"}', values: 1x20}
    alert_rule_test:
      - {alertname: NestkubeClusterPending, eval_time: 20m, exp_alerts: []}

  - name: an empty pool and a long wait fire, and a sleeping pool and one of size 0 do not
    interval: 1m
    input_series:
      - {series: 'nestkube_pool_size{namespace="a",localclusterpool="empty"}', values: 2x40}
      - {series: 'nestkube_pool_clusters{namespace="a",localclusterpool="empty",state="ready"}', values: 0x40}
      - {series: 'nestkube_pool_clusters{namespace="a",localclusterpool="empty",state="claimed"}', values: 5x40}
      - {series: 'nestkube_pool_longest_wait_seconds{namespace="a",localclusterpool="empty"}', values: 0+60x40}
      - {series: 'nestkube_pool_size{namespace="a",localclusterpool="asleep"}', values: 2x40}
      - {series: 'nestkube_pool_clusters{namespace="a",localclusterpool="asleep",state="ready"}', values: 0x40}
      - {series: 'nestkube_pool_clusters{namespace="a",localclusterpool="asleep",state="hibernated"}', values: 2x40}
      - {series: 'nestkube_pool_size{namespace="a",localclusterpool="on-demand"}', values: 0x40}
      - {series: 'nestkube_pool_clusters{namespace="a",localclusterpool="on-demand",state="ready"}', values: 0x40}
    alert_rule_test:
      - {alertname: NestkubePoolEmpty, eval_time: 29m, exp_alerts: []}
      - alertname: NestkubePoolEmpty
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, localclusterpool: empty}
            exp_annotations:
              summary: The pool a/empty has no cluster prepared.
              description: "Run: kubectl describe -n a lcp empty"
      - {alertname: NestkubeClaimWaiting, eval_time: 10m, exp_alerts: []}
      - alertname: NestkubeClaimWaiting
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, localclusterpool: empty}
            exp_annotations:
              summary: A claim on a/empty has waited for over 10 minutes.
              description: "Run: kubectl get -n a lcc"
