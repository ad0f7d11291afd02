# The image of the operator, the agents, and the Pods of VMs and gateways. Build it from the Dockerfile.
image:
  repository: localhost/nestkube
  # Empty means the chart's appVersion.
  tag: ""
  # Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Secrets in the chart's namespace, as [{name: ...}].
imagePullSecrets: []

# The node images that agents pull, one for each Kubernetes version, as `nestkube image push` prints them.
nodeImages: []
nodeImageRegistry:
  # A Secret of the type kubernetes.io/dockerconfigjson, in the chart's namespace.
  credentialsSecret: ""
  # A ConfigMap in the chart's namespace, whose entries are certificates to trust, in PEM.
  caConfigMap: ""
  # Allows plain HTTP, and certificates that do not verify.
  insecure: false

# The registries, or paths in them, that a cluster's spec.from.image may name, such as registry.example.com/snapshots.
# Agents pull with the settings of nodeImageRegistry, so every namespace can use whatever that login can read there.
snapshotRegistries: []

# Lets clusters run without KVM, many times slower.
allowEmulation: false

# Guests cannot reach these unless their namespace's quota allows it. The Nodes' addresses and Pod ranges and the Service
# ranges are added by themselves. Many CNIs show their ranges nowhere, so the default is every private range.
hostRanges: [10.0.0.0/8, 100.64.0.0/10, 172.16.0.0/12, 192.168.0.0/16, "fc00::/7"]

# What the clusters of each namespace may use in total. A LocalClusterQuota there replaces the amounts that it sets.
# Lowering one stops no VM. null lifts one limit, and `enabled: false` all of them.
defaultQuota:
  enabled: true
  clusters: 10
  cpus: 64
  memory: 64Gi
  disk: 1Ti
  loadBalancers: 2
  nodePorts: 40

# What a cluster's spec.expose may ask for.
expose:
  types: [ClusterIP, NodePort, LoadBalancer]
  # Each annotation's key must start with one of these. The empty prefix allows all.
  annotationPrefixes: [""]

# Where each Node keeps disks and node images. Do not change it while clusters exist.
stateDir: /var/lib/nestkube-agent

log:
  # text or json.
  format: text
  filter: nestkube=info

operator:
  replicas: 2
  # How many clusters it watches, and how many more while they change. The others are asked every 15 s.
  watchedClusters: 16
  # How long after its agent's Lease has run out a Node counts as lost.
  hostLostAfter: 5m
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

agent:
  # VMs and gateways run only where agents do.
  nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
  tolerations: []
  # Privileged opens /dev/kvm in a privileged container. DevicePlugin asks for kvmResource instead. None only emulates.
  kvm: Privileged
  kvmResource: devices.kubevirt.io/kvm
  # The free space that a new VM needs in stateDir.
  diskReserve: 2Gi
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  priorityClassName: ""
  podAnnotations: {}

# The Pods of VMs and gateways.
vms:
  # How many virtual CPUs share one CPU of a Node, from 1 to 100. A VM's Pod requests its CPUs divided by this, and has no
  # limit. 1 reserves a whole CPU for each. A change applies to new Pods only.
  cpuOvercommit: 10
  priorityClassName: ""
  # What all of them tolerate. Unset means agent.tolerations. With [], a tainted Node is only for clusters that ask for it.
  tolerations: null
  # Refuses their eviction, so that a drain waits until nestkube has moved a Node's VMs.
  disruptionBudget: true
  # Limits that keep one tenant from using up a Node's disk or network. 0 lifts one. A change restarts only the agents,
  # which apply it to the VMs and gateways that are running.
  throughput:
    # The bytes and the operations per second of each VM, for reads and writes on all its disks together.
    diskBandwidth: 500Mi
    diskIOPS: 20000
    # The bytes per second through each gateway, in each direction. A cluster has a gateway on each Node that runs its VMs.
    # The tunnel to the cluster's other Nodes may send as much again.
    gatewayBandwidth: 250Mi

# The first two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
