# docs/monitoring.md explains each alert. Every expression drops `instance`, so that a new leader restarts no wait.
groups:
  - name: nestkube
    rules:
      - alert: NestkubeNodeNotReady
        expr: max by (namespace, localcluster, node) (nestkube_node_ready) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.node }} of {{ $labels.namespace }}/{{ $labels.localcluster }} is not Ready."
          description: "Run: nestkube status -n {{ $labels.namespace }} {{ $labels.localcluster }}"

      # Without a Ready node, the cluster is starting or paused, or has the alert above.
      - alert: NestkubeDNSUnhealthy
        expr: |
          max by (namespace, localcluster) (nestkube_cluster_condition{type="DNSHealthy", status="True"}) == 0
          and max by (namespace, localcluster) (nestkube_node_ready) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "DNS is not proved to work in {{ $labels.namespace }}/{{ $labels.localcluster }}."
          description: "Run: nestkube status -n {{ $labels.namespace }} {{ $labels.localcluster }}"

      # A cluster that is at rest, or has `egress: Deny`, has no such series.
      - alert: NestkubeEgressUnhealthy
        expr: max by (namespace, localcluster) (nestkube_cluster_egress_healthy) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Outbound traffic of {{ $labels.namespace }}/{{ $labels.localcluster }} fails."
          description: "Run: nestkube status -n {{ $labels.namespace }} {{ $labels.localcluster }}"

      # A node that has no VM has no series either.
      - alert: NestkubeClusterPending
        expr: |
          max by (namespace, localcluster) (nestkube_cluster_condition{type="InfrastructureReady", status="False"}) == 1
          unless min by (namespace, localcluster) (nestkube_node_ready) == 0
          unless max by (namespace, localcluster) (nestkube_cluster_condition{type=~"Stalled|Hibernated|Stopped", status="True"}) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.localcluster }} is waiting for a host, an image or its network."
          description: "Run: nestkube status -n {{ $labels.namespace }} {{ $labels.localcluster }}"

      - alert: NestkubeClusterStalled
        expr: max by (namespace, localcluster) (nestkube_cluster_condition{type="Stalled", status="True"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.localcluster }} will not change until someone acts."
          description: "Run: nestkube status -n {{ $labels.namespace }} {{ $labels.localcluster }}"

      - alert: NestkubePoolEmpty
        expr: |
          max by (namespace, localclusterpool) (nestkube_pool_clusters{state=~"ready|hibernated"}) == 0
          and max by (namespace, localclusterpool) (nestkube_pool_size) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The pool {{ $labels.namespace }}/{{ $labels.localclusterpool }} has no cluster prepared."
          description: "Run: kubectl describe -n {{ $labels.namespace }} lcp {{ $labels.localclusterpool }}"

      - alert: NestkubeClaimWaiting
        expr: max by (namespace, localclusterpool) (nestkube_pool_longest_wait_seconds) > 600
        labels:
          severity: warning
        annotations:
          summary: "A claim on {{ $labels.namespace }}/{{ $labels.localclusterpool }} has waited for over 10 minutes."
          description: "Run: kubectl get -n {{ $labels.namespace }} lcc"

      - alert: NestkubeOperatorSilent
        expr: absent(nestkube_operator_leading == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No nestkube operator leads.
          description: No status is being updated, and no other nestkube alert can fire.

      - alert: NestkubeAgentSilent
        expr: max by (host) (nestkube_agent_up) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The nestkube agent on {{ $labels.host }} is silent."
          description: Its VMs may still run, but none is started, restarted or deleted.
