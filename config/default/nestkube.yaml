# Written by 'make generate' from charts/nestkube.
---
# Source: nestkube/templates/operator.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nestkube-operator
  namespace: "nestkube-system"
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: nestkube
      app.kubernetes.io/component: operator

---
# Source: nestkube/templates/vms.yaml
# An eviction would cut a VM's power. The operator moves the nodes of a Node that is drained, and deletes their Pods itself.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nestkube-vms
  namespace: "nestkube-system"
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
spec:
  # All of them. Pods without a controller can have no maxUnavailable and no percentage.
  minAvailable: 999999
  selector:
    matchExpressions: [{key: nestkube.dev/seat, operator: Exists}]

---
# Source: nestkube/templates/accounts.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nestkube-agent
  namespace: "nestkube-system"
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
---
# Source: nestkube/templates/accounts.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nestkube-check
  namespace: "nestkube-system"
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
---
# Source: nestkube/templates/accounts.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nestkube-operator
  namespace: "nestkube-system"
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
---
# Source: nestkube/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    nestkube.dev/system-namespace: nestkube-system
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: 0.1.0
  name: localclusters.nestkube.dev
spec:
  group: nestkube.dev
  names:
    categories:
    - nestkube
    kind: LocalCluster
    plural: localclusters
    shortNames:
    - lc
    singular: localcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      priority: 0
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      priority: 0
      type: integer
    - jsonPath: .status.readyNodes
      name: Ready-Nodes
      priority: 0
      type: integer
    - jsonPath: .status.conditions[?(@.type=='DNSHealthy')].status
      name: DNS
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      priority: 0
      type: string
    - jsonPath: .status.resolved.kubernetesVersion
      name: Version
      priority: 0
      type: string
    - jsonPath: .status.accelerator
      name: Accelerator
      priority: 0
      type: string
    - jsonPath: .status.expiresAt
      name: Expires
      priority: 0
      type: string
    - jsonPath: .status.endpoint
      name: Endpoint
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Kubernetes cluster with one virtual machine per node.
        properties:
          spec:
            default: {}
            description: The wanted cluster. An empty spec is a working cluster of
              one node.
            properties:
              acceleration:
                description: Auto uses KVM where it can run a guest, and emulates
                  elsewhere. Unset means Auto.
                enum:
                - Auto
                - KVM
                - Emulated
                type: string
                x-kubernetes-validations:
                - message: acceleration is fixed after creation
                  rule: self == oldSelf
              certSANs:
                description: 'Up to 32 more names for the API server''s certificate:
                  lower-case DNS names, which may start with `*.`, and IP addresses.
                  It always has localhost, 127.0.0.1, ::1 and the host of each kubeconfig.
                  A change restarts nothing.'
                items:
                  maxLength: 253
                  type: string
                  x-kubernetes-validations:
                  - message: certSANs must be IP addresses, or lower-case DNS names
                      such as api.example.com or *.example.com, with no scheme or
                      port
                    rule: isIP(self) || self.matches(r'^(\*\.)?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$')
                      && !self.matches('^[0-9.]+$')
                maxItems: 32
                type: array
              controlPlane:
                default: {}
                description: The control-plane nodes.
                properties:
                  autoRepair:
                    default: true
                    description: Whether to repair a node that hangs or stays NotReady,
                      and to replace one whose disk or host is lost.
                    type: boolean
                  drainTimeout:
                    description: How long a leaving control-plane node's pods may
                      resist eviction before it is removed anyway. Unset means no
                      limit.
                    maxLength: 20
                    minLength: 2
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole hours, minutes and seconds, such as 90s,
                        1h30m or 48h
                      rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                    - message: drainTimeout must be at most 24h
                      rule: duration(self) <= duration('24h')
                  machine:
                    description: The size of each control-plane VM.
                    properties:
                      cpus:
                        description: Virtual CPUs. Unset means 2.
                        format: int64
                        maximum: 64
                        minimum: 2
                        type: integer
                        x-kubernetes-validations:
                        - message: controlPlane.machine.cpus is fixed after creation
                          rule: self == oldSelf
                      disk:
                        description: Size of the root disk, which takes host space
                          only as it is written. Unset means 20Gi. A control-plane
                          node has a second disk of this size, for volumes, loaded
                          images and the registry.
                        maxLength: 24
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: controlPlane.machine.disk is fixed after creation
                          rule: isQuantity(string(self)) && quantity(string(self)).compareTo(quantity(string(oldSelf)))
                            == 0
                        - message: disk must be between 4Gi and 2Ti; give a unit,
                            as in 4Gi
                          rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('4Gi'))
                            && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                      extraDisks:
                        description: Empty disks, each at /dev/disk/by-id/virtio-NAME.
                          They go with their node, and are part of snapshots.
                        items:
                          properties:
                            name:
                              description: The disk's serial number.
                              maxLength: 20
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            size:
                              description: Its size, which takes host space only as
                                it is written.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: size is fixed after creation
                                rule: isQuantity(string(self)) && quantity(string(self)).compareTo(quantity(string(oldSelf)))
                                  == 0
                              - message: size must be between 1Mi and 2Ti; give a
                                  unit, as in 4Gi
                                rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Mi'))
                                  && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                          required:
                          - name
                          - size
                          type: object
                        maxItems: 8
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                        x-kubernetes-validations:
                        - message: controlPlane.machine.extraDisks is fixed after
                            creation
                          rule: self.size() == oldSelf.size() && self.all(new, oldSelf.exists(old,
                            old.name == new.name))
                      image:
                        description: The node image that `nestkube image build --name`
                          has made. Unset means the standard one.
                        maxLength: 40
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                        x-kubernetes-validations:
                        - message: controlPlane.machine.image is fixed after creation
                          rule: self == oldSelf
                      memory:
                        description: Memory, such as 2Gi. Unset means 2Gi.
                        maxLength: 24
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: controlPlane.machine.memory is fixed after creation
                          rule: isQuantity(string(self)) && quantity(string(self)).compareTo(quantity(string(oldSelf)))
                            == 0
                        - message: memory must be between 1800Mi and 512Gi; give a
                            unit, as in 4Gi
                          rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1800Mi'))
                            && !quantity(string(self)).isGreaterThan(quantity('512Gi'))
                      nestedVirtualization:
                        description: True gives the node a /dev/kvm of its own. Unset
                          means false.
                        type: boolean
                        x-kubernetes-validations:
                        - message: controlPlane.machine.nestedVirtualization is fixed
                            after creation
                          rule: self == oldSelf
                      performanceCounters:
                        description: True gives the node the CPU's performance counters,
                          for `perf` and profilers, where the host has them. It needs
                          KVM. Unset means false.
                        type: boolean
                        x-kubernetes-validations:
                        - message: controlPlane.machine.performanceCounters is fixed
                            after creation
                          rule: self == oldSelf
                    type: object
                  repairAction:
                    description: What is done to a node that stays NotReady. Replace
                      destroys its disks. Unset means Reboot.
                    enum:
                    - Reboot
                    - Replace
                    type: string
                  repairAfter:
                    default: 5m
                    description: How long a node must be so before it is repaired,
                      such as 90s or 1h.
                    maxLength: 20
                    minLength: 2
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole hours, minutes and seconds, such as 90s,
                        1h30m or 48h
                      rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                    - message: repairAfter must be between 10s and 24h; set autoRepair
                        to false for never
                      rule: duration(self) >= duration('10s') && duration(self) <=
                        duration('24h')
                  replicas:
                    description: 'The number of control-plane nodes, each with a member
                      of etcd: 1, 3 or 5. It can be changed. Unset means 1, and in
                      a fork no change.'
                    format: int64
                    maximum: 5
                    minimum: 1
                    type: integer
                    x-kubernetes-validations:
                    - message: replicas must be 1, 3 or 5, since an even number survives
                        no more failures than the one below
                      rule: self % 2 == 1
                  schedulable:
                    default: Auto
                    description: Whether ordinary pods run on the control plane. Auto
                      allows them while the cluster has no workers.
                    enum:
                    - Auto
                    - Always
                    - Never
                    type: string
                type: object
              dns:
                default: {}
                description: Name resolution in the cluster, and how it is proved.
                properties:
                  checkNames:
                    description: Outside names that must resolve to an IPv4 address,
                      from every node, for DNSHealthy to be True.
                    items:
                      maxLength: 253
                      pattern: ^[A-Za-z0-9_][-A-Za-z0-9_]{0,62}(\.[A-Za-z0-9_][-A-Za-z0-9_]{0,62})*\.?$
                      type: string
                    maxItems: 16
                    type: array
                  domain:
                    description: The cluster's DNS domain. Unset means cluster.local.
                    maxLength: 100
                    pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
                    type: string
                    x-kubernetes-validations:
                    - message: dns.domain is fixed after creation
                      rule: self == oldSelf
                    - message: domain cannot be a zone that nestkube or reverse lookups
                        need
                      rule: '![''internal'', ''nestkube.internal'', ''gateway.nestkube.internal'',
                        ''arpa'', ''in-addr.arpa'', ''ip6.arpa''].exists(reserved,
                        reserved == self)'
                  repair:
                    default: true
                    description: Whether to replace a CoreDNS pod that is unreachable
                      at an address outside the pod range.
                    type: boolean
                  upstreams:
                    description: Addresses of the DNS servers that answer for outside
                      names. Empty follows the host's resolvers as they change.
                    items:
                      maxLength: 45
                      type: string
                      x-kubernetes-validations:
                      - message: upstreams must be IP addresses, without a port
                        rule: isIP(self)
                    maxItems: 4
                    type: array
                type: object
              expiryAction:
                default: Delete
                description: What happens at expiry. Hibernate suits GitOps, which
                  recreates what is deleted; a longer `ttl` then resumes the cluster.
                enum:
                - Delete
                - Hibernate
                type: string
              expose:
                description: The Service in front of the cluster's API, its node access
                  and `network.ports`. It exists only on a host cluster, in nestkube's
                  namespace.
                properties:
                  annotations:
                    additionalProperties:
                      maxLength: 2048
                      type: string
                    description: Annotations of the Service, such as those that a
                      load balancer reads.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: annotations must have keys such as example.com/tier,
                        and none under nestkube.dev/
                      rule: self.all(key, !format.qualifiedName().validate(key).hasValue()
                        && !key.startsWith('nestkube.dev/'))
                  type:
                    default: ClusterIP
                    description: ClusterIP serves the host cluster's Pods. The other
                      two also serve clients outside it.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                type: object
              from:
                description: Makes the cluster a fork. The fixed settings that are
                  unset are then the snapshot's.
                properties:
                  snapshot:
                    description: A LocalClusterSnapshot in this namespace. It need
                      not exist yet.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                    x-kubernetes-validations:
                    - message: from.snapshot is fixed after creation
                      rule: self == oldSelf
                required:
                - snapshot
                type: object
              kubeadm:
                description: Settings of Kubernetes' own components.
                properties:
                  extraArgs:
                    description: Flags of the components, without their dashes. They
                      win over nestkube's own.
                    properties:
                      apiServer:
                        additionalProperties:
                          maxLength: 1024
                          pattern: ^[^\x00]*$
                          type: string
                        description: Of kube-apiserver.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: a flag is named without its leading dashes, as
                            in audit-log-maxage
                          rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                      controllerManager:
                        additionalProperties:
                          maxLength: 1024
                          pattern: ^[^\x00]*$
                          type: string
                        description: Of kube-controller-manager.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: a flag is named without its leading dashes, as
                            in audit-log-maxage
                          rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                      etcd:
                        additionalProperties:
                          maxLength: 1024
                          pattern: ^[^\x00]*$
                          type: string
                        description: Of etcd.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: a flag is named without its leading dashes, as
                            in audit-log-maxage
                          rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                      kubelet:
                        additionalProperties:
                          maxLength: 1024
                          pattern: ^[^\s"'\\$]*$
                          type: string
                        description: Of every kubelet. A value has no space, quote,
                          backslash or dollar sign.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: a flag is named without its leading dashes, as
                            in audit-log-maxage
                          rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                      scheduler:
                        additionalProperties:
                          maxLength: 1024
                          pattern: ^[^\x00]*$
                          type: string
                        description: Of kube-scheduler.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: a flag is named without its leading dashes, as
                            in audit-log-maxage
                          rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                    type: object
                  featureGates:
                    additionalProperties:
                      type: boolean
                    description: Feature gates of Kubernetes, for every component.
                      Those of kubeadm itself go to kubeadm.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: featureGates must have names such as InPlacePodVerticalScaling
                      rule: self.all(key, key.matches('^[A-Z][A-Za-z0-9]{0,99}$'))
                  patches:
                    description: Patches of the static pods and the kubelets' configuration,
                      applied in this order.
                    items:
                      properties:
                        patch:
                          description: The patch, as YAML or JSON.
                          maxLength: 8192
                          minLength: 1
                          type: string
                        target:
                          description: What it changes.
                          enum:
                          - etcd
                          - kube-apiserver
                          - kube-controller-manager
                          - kube-scheduler
                          - kubeletconfiguration
                          type: string
                        type:
                          default: strategic
                          description: How it is read.
                          enum:
                          - strategic
                          - merge
                          - json
                          type: string
                      required:
                      - patch
                      - target
                      type: object
                    maxItems: 16
                    type: array
                type: object
                x-kubernetes-validations:
                - message: kubeadm is fixed after creation
                  rule: self == oldSelf
              kubernetesVersion:
                description: The Kubernetes version, with or without the v. Raising
                  it upgrades the cluster, by at most one minor version. Unset means
                  v1.34.3 at creation, and no change later.
                maxLength: 16
                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+$
                type: string
                x-kubernetes-validations:
                - message: kubernetesVersion must be a version with three numbers,
                    such as 1.34.3
                  rule: self.matches('^v?[0-9]+[.][0-9]+[.][0-9]+$')
              manifests:
                description: Objects to apply in the cluster, in this order, before
                  it is Ready and whenever they change. None is ever deleted.
                items:
                  properties:
                    configMap:
                      description: A ConfigMap in this namespace. Each value is YAML
                        or JSON, and they are applied in the order of their keys.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    secret:
                      description: Likewise a Secret.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: each of manifests names either a configMap or a secret
                    rule: has(self.configMap) != has(self.secret)
                maxItems: 16
                type: array
              mounts:
                description: Host folders that every node shares. A cluster that has
                  any cannot be snapshotted or hibernated.
                items:
                  properties:
                    hostPath:
                      description: A folder on the host, under one that the admin
                        has allowed with --allow-mount.
                      maxLength: 1024
                      pattern: ^/[^\x00]*$
                      type: string
                    nodePath:
                      description: Where every node has it, such as /mnt/src. Pods
                        reach it as a hostPath volume.
                      maxLength: 255
                      pattern: ^(/[A-Za-z0-9_][-A-Za-z0-9._]*)+$
                      type: string
                      x-kubernetes-validations:
                      - message: nodePath would hide a part of the node's system;
                          try /mnt/NAME
                        rule: '!self.matches(''^/((bin|boot|dev|etc|lib|lib64|proc|run|sbin|sys|usr|opt/cni|srv/nestkube|var/run|var/log/(pods|containers)|var/lib/(cni|containerd|docker-registry|etcd|kubelet|nestkube|nfs))(/.*)?|opt|srv|var|var/lib|var/log)$'')'
                    readOnly:
                      default: false
                      description: Whether the host refuses every write.
                      type: boolean
                  required:
                  - hostPath
                  - nodePath
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - nodePath
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: mounts is fixed after creation
                  rule: self == oldSelf
              network:
                default: {}
                description: The cluster's own network. Its ranges may overlap the
                  host's and other clusters'.
                properties:
                  bridge:
                    description: 'For Bridged: the LAN. `nodeCIDR` is then a part
                      of it that nothing else uses.'
                    properties:
                      lanCIDR:
                        description: The whole IPv4 range of its LAN, such as 192.168.1.0/24.
                        maxLength: 18
                        type: string
                        x-kubernetes-validations:
                        - message: network.bridge.lanCIDR is fixed after creation
                          rule: self == oldSelf
                        - message: lanCIDR must be an IPv4 range of /8 or less with
                            no host bits, such as 192.168.1.0/24
                          rule: isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self)
                            == cidr(self).masked() && cidr(self).prefixLength() >=
                            8
                      name:
                        description: A bridge of the host, which the admin has allowed
                          with --allow-bridge.
                        maxLength: 15
                        pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                        type: string
                        x-kubernetes-validations:
                        - message: network.bridge.name is fixed after creation
                          rule: self == oldSelf
                    required:
                    - lanCIDR
                    - name
                    type: object
                  cni:
                    description: Builtin is the standard bridge plugin with static
                      routes. With None, bring your own in `manifests`. Unset means
                      Builtin.
                    enum:
                    - Builtin
                    - None
                    type: string
                    x-kubernetes-validations:
                    - message: network.cni is fixed after creation
                      rule: self == oldSelf
                  egress:
                    default: Allow
                    description: Deny lets no packet leave the cluster, except to
                      hostServices. Outside names then resolve only through dns.upstreams.
                    enum:
                    - Allow
                    - Deny
                    type: string
                  hostServices:
                    description: Up to 64 ports of the host's loopback that pods and
                      nodes reach at host.nestkube.internal. For bare metal only.
                      It can be changed.
                    items:
                      properties:
                        port:
                          description: A TCP port on the host's loopback.
                          format: int64
                          maximum: 65535
                          minimum: 1
                          type: integer
                      required:
                      - port
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - port
                    x-kubernetes-list-type: map
                  kubeProxy:
                    description: How kube-proxy implements Services. With None, bring
                      a replacement in `manifests`. Unset means NFTables.
                    enum:
                    - NFTables
                    - IPTables
                    - None
                    type: string
                    x-kubernetes-validations:
                    - message: network.kubeProxy is fixed after creation
                      rule: self == oldSelf
                  mode:
                    default: Isolated
                    description: Isolated gives the cluster a network namespace of
                      its own, reached through published ports. Bridged also puts
                      its nodes on a LAN.
                    enum:
                    - Isolated
                    - Bridged
                    type: string
                    x-kubernetes-validations:
                    - message: network.mode is fixed after creation
                      rule: self == oldSelf
                  nodeCIDR:
                    description: The IPv4 range of node addresses. Eleven of them
                      are not for nodes. Unset means 10.213.0.0/24.
                    maxLength: 18
                    type: string
                    x-kubernetes-validations:
                    - message: nodeCIDR must be an IPv4 range from /16 to /28 with
                        no host bits, such as 10.213.0.0/24
                      rule: isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self)
                        == cidr(self).masked() && cidr(self).prefixLength() >= 16
                        && cidr(self).prefixLength() <= 28
                    - message: nodeCIDR cannot hold loopback, link-local, multicast
                        or reserved addresses
                      rule: '!isCIDR(self) || ![''0.0.0.0/8'', ''127.0.0.0/8'', ''169.254.0.0/16'',
                        ''224.0.0.0/3''].exists(special, cidr(special).containsCIDR(cidr(self))
                        || cidr(self).containsCIDR(cidr(special)))'
                    - message: network.nodeCIDR is fixed after creation
                      rule: self == oldSelf
                  podCIDR:
                    description: The IPv4 range of pod addresses. Each node takes
                      one /24. Unset means 10.244.0.0/16.
                    maxLength: 18
                    type: string
                    x-kubernetes-validations:
                    - message: podCIDR must be an IPv4 range from /8 to /24 with no
                        host bits, such as 10.244.0.0/16
                      rule: isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self)
                        == cidr(self).masked() && cidr(self).prefixLength() >= 8 &&
                        cidr(self).prefixLength() <= 24
                    - message: podCIDR cannot hold loopback, link-local, multicast
                        or reserved addresses
                      rule: '!isCIDR(self) || ![''0.0.0.0/8'', ''127.0.0.0/8'', ''169.254.0.0/16'',
                        ''224.0.0.0/3''].exists(special, cidr(special).containsCIDR(cidr(self))
                        || cidr(self).containsCIDR(cidr(special)))'
                    - message: network.podCIDR is fixed after creation
                      rule: self == oldSelf
                  ports:
                    description: Fixes the host ports of node ports. All others get
                      a free one. On a host cluster, only these are open to other
                      namespaces and to `expose`.
                    items:
                      properties:
                        hostPort:
                          description: The port on the host. On a host cluster, that
                            of the cluster's Service.
                          format: int64
                          maximum: 65535
                          minimum: 1
                          type: integer
                        name:
                          description: What the port is called in messages.
                          maxLength: 15
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        nodePort:
                          description: The port on the nodes. No Service need have
                            it yet.
                          format: int64
                          maximum: 65535
                          minimum: 1
                          type: integer
                          x-kubernetes-validations:
                          - message: nodePort cannot be 10241, which is the registry's;
                              use registries.local.hostPort
                            rule: self != 10241
                        protocol:
                          default: TCP
                          description: The protocol of both.
                          enum:
                          - TCP
                          - UDP
                          type: string
                      required:
                      - hostPort
                      - name
                      - nodePort
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    x-kubernetes-validations:
                    - message: ports cannot have the same nodePort and protocol twice
                      rule: self.all(a, self.exists_one(b, a.nodePort == b.nodePort
                        && a.protocol == b.protocol))
                    - message: ports cannot have the same hostPort and protocol twice
                      rule: self.all(a, self.exists_one(b, a.hostPort == b.hostPort
                        && a.protocol == b.protocol))
                  serviceCIDR:
                    description: The IPv4 range of Service addresses. Unset means
                      10.96.0.0/16.
                    maxLength: 18
                    type: string
                    x-kubernetes-validations:
                    - message: serviceCIDR must be an IPv4 range from /12 to /27 with
                        no host bits, such as 10.96.0.0/16
                      rule: isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self)
                        == cidr(self).masked() && cidr(self).prefixLength() >= 12
                        && cidr(self).prefixLength() <= 27
                    - message: serviceCIDR cannot hold loopback, link-local, multicast
                        or reserved addresses
                      rule: '!isCIDR(self) || ![''0.0.0.0/8'', ''127.0.0.0/8'', ''169.254.0.0/16'',
                        ''224.0.0.0/3''].exists(special, cidr(special).containsCIDR(cidr(self))
                        || cidr(self).containsCIDR(cidr(special)))'
                    - message: network.serviceCIDR is fixed after creation
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - message: mode Bridged and bridge go together
                  rule: (self.?mode.orValue('') == 'Bridged') == has(self.bridge)
                - message: mode Bridged needs a nodeCIDR inside bridge.lanCIDR
                  rule: '!has(self.bridge) || has(self.nodeCIDR) && (!isCIDR(self.nodeCIDR)
                    || !isCIDR(self.bridge.lanCIDR) || cidr(self.bridge.lanCIDR).containsCIDR(cidr(self.nodeCIDR)))'
                - message: mode Bridged cannot have egress Deny, since the nodes reach
                    the LAN without the gateway
                  rule: '!has(self.bridge) || self.egress == ''Allow'''
                - message: nodeCIDR and podCIDR must not overlap; unset, they are
                    10.213.0.0/24 and 10.244.0.0/16
                  rule: '!isCIDR((has(self.nodeCIDR) ? self.nodeCIDR : ''10.213.0.0/24''))
                    || !isCIDR((has(self.podCIDR) ? self.podCIDR : ''10.244.0.0/16''))
                    || !(cidr((has(self.nodeCIDR) ? self.nodeCIDR : ''10.213.0.0/24'')).containsCIDR(cidr((has(self.podCIDR)
                    ? self.podCIDR : ''10.244.0.0/16''))) || cidr((has(self.podCIDR)
                    ? self.podCIDR : ''10.244.0.0/16'')).containsCIDR(cidr((has(self.nodeCIDR)
                    ? self.nodeCIDR : ''10.213.0.0/24''))))'
                - message: nodeCIDR and serviceCIDR must not overlap; unset, they
                    are 10.213.0.0/24 and 10.96.0.0/16
                  rule: '!isCIDR((has(self.nodeCIDR) ? self.nodeCIDR : ''10.213.0.0/24''))
                    || !isCIDR((has(self.serviceCIDR) ? self.serviceCIDR : ''10.96.0.0/16''))
                    || !(cidr((has(self.nodeCIDR) ? self.nodeCIDR : ''10.213.0.0/24'')).containsCIDR(cidr((has(self.serviceCIDR)
                    ? self.serviceCIDR : ''10.96.0.0/16''))) || cidr((has(self.serviceCIDR)
                    ? self.serviceCIDR : ''10.96.0.0/16'')).containsCIDR(cidr((has(self.nodeCIDR)
                    ? self.nodeCIDR : ''10.213.0.0/24''))))'
                - message: podCIDR and serviceCIDR must not overlap; unset, they are
                    10.244.0.0/16 and 10.96.0.0/16
                  rule: '!isCIDR((has(self.podCIDR) ? self.podCIDR : ''10.244.0.0/16''))
                    || !isCIDR((has(self.serviceCIDR) ? self.serviceCIDR : ''10.96.0.0/16''))
                    || !(cidr((has(self.podCIDR) ? self.podCIDR : ''10.244.0.0/16'')).containsCIDR(cidr((has(self.serviceCIDR)
                    ? self.serviceCIDR : ''10.96.0.0/16''))) || cidr((has(self.serviceCIDR)
                    ? self.serviceCIDR : ''10.96.0.0/16'')).containsCIDR(cidr((has(self.podCIDR)
                    ? self.podCIDR : ''10.244.0.0/16''))))'
              paused:
                default: false
                description: While true, the operator neither changes nor observes
                  the cluster. Its VMs keep running, and deletion still works.
                type: boolean
              placement:
                description: 'On a host cluster: the hosts of the control plane, and
                  of each pool that has no placement of its own. Unset means Pack
                  on any host, and in a fork the snapshot''s.'
                properties:
                  nodeSelector:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: The labels that a host's Node must have. A node whose
                      host does not have them is replaced.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: nodeSelector must have keys such as tier or example.com/tier
                      rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                  policy:
                    default: Pack
                    description: Pack keeps the VMs on one host. Spread gives each
                      control-plane node a host of its own, and evens the workers
                      out. A change applies to new nodes.
                    enum:
                    - Pack
                    - Spread
                    type: string
                  tolerations:
                    description: The taints that a host's Node may have, besides those
                      that the admin tolerates for all VMs.
                    items:
                      description: A toleration, as on a Pod.
                      properties:
                        effect:
                          description: The taint's effect. Unset means every effect.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The taint's key.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: key must look like dedicated or example.com/dedicated
                            rule: '!format.qualifiedName().validate(self).hasValue()'
                          - message: key cannot be under node.kubernetes.io/, which
                              Kubernetes manages
                            rule: '!self.startsWith(''node.kubernetes.io/'')'
                        operator:
                          default: Equal
                          description: Equal tolerates one value, and Exists all.
                          enum:
                          - Equal
                          - Exists
                          type: string
                        value:
                          description: 'For Equal: the taint''s value.'
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                      required:
                      - key
                      type: object
                      x-kubernetes-validations:
                      - message: the operator Exists takes no value
                        rule: self.operator != 'Exists' || self.?value.orValue('')
                          == ''
                    maxItems: 16
                    type: array
                type: object
              powerState:
                default: Running
                description: Hibernated saves the nodes' memory to disk and ends their
                  VMs, once the cluster has been Ready. Stopped shuts the nodes down
                  and keeps their disks. Running brings them back.
                enum:
                - Running
                - Hibernated
                - Stopped
                type: string
              proxy:
                description: The proxy through which nodes pull images. The cluster's
                  own ranges and names bypass it.
                properties:
                  httpProxy:
                    description: The proxy for plain HTTP, such as http://proxy.example.com:3128.
                    maxLength: 253
                    pattern: ^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$
                    type: string
                    x-kubernetes-validations:
                    - message: to a node, loopback is itself; the host's is host.nestkube.internal
                      rule: '!self.matches(''(://|@)(localhost|127[.][0-9.]+)(:[0-9]+)?(/|$)'')'
                    - message: all who may view this object could read a login in
                        httpProxy; put it in a Secret, and name that in httpProxySecret
                      rule: '!self.contains(''@'')'
                  httpProxySecret:
                    description: 'The login for `httpProxy`: a Secret in this namespace,
                      with the keys username and password.'
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  httpsProxy:
                    description: The proxy for HTTPS.
                    maxLength: 253
                    pattern: ^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$
                    type: string
                    x-kubernetes-validations:
                    - message: to a node, loopback is itself; the host's is host.nestkube.internal
                      rule: '!self.matches(''(://|@)(localhost|127[.][0-9.]+)(:[0-9]+)?(/|$)'')'
                    - message: all who may view this object could read a login in
                        httpsProxy; put it in a Secret, and name that in httpsProxySecret
                      rule: '!self.contains(''@'')'
                  httpsProxySecret:
                    description: Likewise for `httpsProxy`. It may be the same Secret.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  noProxy:
                    description: More names, domains and ranges that bypass it, with
                      commas between them.
                    maxLength: 2048
                    pattern: ^[-A-Za-z0-9._*:/, ]*$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: httpProxySecret needs httpProxy
                  rule: '!has(self.httpProxySecret) || has(self.httpProxy)'
                - message: httpsProxySecret needs httpsProxy
                  rule: '!has(self.httpsProxySecret) || has(self.httpsProxy)'
              registries:
                description: Where nodes pull images from.
                properties:
                  certificateAuthorities:
                    description: Certificates in PEM that nodes trust for registries,
                      mirrors and the proxy, besides the usual ones.
                    items:
                      maxLength: 16384
                      pattern: ^\s*(-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END
                        CERTIFICATE-----\s*)+$
                      type: string
                    maxItems: 8
                    type: array
                  credentials:
                    description: Logins with which every node pulls, so that pods
                      need no imagePullSecrets.
                    items:
                      properties:
                        secret:
                          description: A Secret in this namespace, as `kubectl create
                            secret docker-registry` makes it.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - secret
                      type: object
                    maxItems: 8
                    type: array
                  local:
                    description: Gives the cluster a registry of its own. Push to
                      `status.registry`, and use the same name in pods.
                    properties:
                      hostPort:
                        description: Fixes its port, and with that its name. Unset
                          means a free one.
                        format: int64
                        maximum: 65535
                        minimum: 1
                        type: integer
                      public:
                        description: Lets everyone who reaches its port push and pull,
                          and lets `expose` cover it. Otherwise it is for root and
                          the user who runs `serve`, or on a host cluster for the
                          Pods of this namespace.
                        type: boolean
                    type: object
                  mirrors:
                    description: Servers to ask before a registry itself. An http://
                      endpoint also serves for a registry without TLS.
                    items:
                      properties:
                        endpoints:
                          description: URLs such as https://mirror.example.com, tried
                            in this order. One with a path includes the /v2.
                          items:
                            maxLength: 253
                            pattern: ^https?://[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$
                            type: string
                            x-kubernetes-validations:
                            - message: to a node, loopback is itself; the host's is
                                host.nestkube.internal
                              rule: '!self.matches(''(://|@)(localhost|127[.][0-9.]+)(:[0-9]+)?(/|$)'')'
                          maxItems: 4
                          minItems: 1
                          type: array
                        registry:
                          description: The registry as images name it, such as docker.io.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?(:[0-9]{1,5})?$
                          type: string
                          x-kubernetes-validations:
                          - message: nestkube.local is the nodes' own, and has no
                              mirror
                            rule: self != 'nestkube.local'
                      required:
                      - endpoints
                      - registry
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - registry
                    x-kubernetes-list-type: map
                type: object
              storage:
                description: The StorageClass `nestkube`, whose volumes are on every
                  node.
                properties:
                  defaultClass:
                    default: true
                    description: Whether claims that name no class get this one.
                    type: boolean
                type: object
              ttl:
                description: How long after its creation the cluster expires, such
                  as 4h. It can be changed. Unset means never, unless a quota says
                  otherwise.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s,
                    1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: ttl must be between 1s and 8760h; leave it out for no limit
                  rule: duration(self) > duration('0s') && duration(self) <= duration('8760h')
              workers:
                description: Shorthand for a NodePool named after the cluster, with
                  the suffix -workers, which the cluster owns.
                properties:
                  autoRepair:
                    default: true
                    description: Whether to repair a node that hangs or stays NotReady,
                      and to replace one whose disk or host is lost.
                    type: boolean
                  drainTimeout:
                    description: How long a leaving worker's pods may resist eviction
                      before it is removed anyway, such as 90s or 1h30m. Unset means
                      no limit.
                    maxLength: 20
                    minLength: 2
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole hours, minutes and seconds, such as 90s,
                        1h30m or 48h
                      rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                    - message: drainTimeout must be at most 24h
                      rule: duration(self) <= duration('24h')
                  labels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels of the workers' Nodes. Role labels work too.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: labels must have keys such as tier or example.com/tier
                      rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                    - message: labels cannot set nestkube.dev/*, node-role.kubernetes.io/control-plane,
                        or a node's hostname, os or arch
                      rule: self.all(key, !key.startsWith('nestkube.dev/') && !(key
                        in ['kubernetes.io/hostname', 'kubernetes.io/os', 'kubernetes.io/arch',
                        'beta.kubernetes.io/os', 'beta.kubernetes.io/arch', 'node-role.kubernetes.io/control-plane']))
                  machine:
                    description: The size of each worker's VM. A change replaces the
                      workers, within `rollout`.
                    properties:
                      cpus:
                        description: Virtual CPUs. Unset means 2.
                        format: int64
                        maximum: 64
                        minimum: 1
                        type: integer
                      disk:
                        description: Size of the root disk, which takes host space
                          only as it is written. Unset means 20Gi. A control-plane
                          node has a second disk of this size, for volumes, loaded
                          images and the registry.
                        maxLength: 24
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: disk must be between 4Gi and 2Ti; give a unit,
                            as in 4Gi
                          rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('4Gi'))
                            && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                      extraDisks:
                        description: Empty disks, each at /dev/disk/by-id/virtio-NAME.
                          They go with their node, and are part of snapshots.
                        items:
                          properties:
                            name:
                              description: The disk's serial number.
                              maxLength: 20
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            size:
                              description: Its size, which takes host space only as
                                it is written.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: size must be between 1Mi and 2Ti; give a
                                  unit, as in 4Gi
                                rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Mi'))
                                  && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                          required:
                          - name
                          - size
                          type: object
                        maxItems: 8
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      image:
                        description: The node image that `nestkube image build --name`
                          has made. Unset means the standard one.
                        maxLength: 40
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      memory:
                        description: Memory, such as 2Gi. Unset means 2Gi.
                        maxLength: 24
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: memory must be between 512Mi and 512Gi; give a
                            unit, as in 4Gi
                          rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('512Mi'))
                            && !quantity(string(self)).isGreaterThan(quantity('512Gi'))
                      nestedVirtualization:
                        description: True gives the node a /dev/kvm of its own. Unset
                          means false.
                        type: boolean
                      performanceCounters:
                        description: True gives the node the CPU's performance counters,
                          for `perf` and profilers, where the host has them. It needs
                          KVM. Unset means false.
                        type: boolean
                    type: object
                  placement:
                    description: 'On a host cluster: the workers'' hosts. It replaces
                      the whole of the cluster''s placement.'
                    properties:
                      nodeSelector:
                        additionalProperties:
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        description: The labels that a host's Node must have. A node
                          whose host does not have them is replaced.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: nodeSelector must have keys such as tier or example.com/tier
                          rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                      policy:
                        default: Pack
                        description: Pack keeps the VMs on one host. Spread gives
                          each control-plane node a host of its own, and evens the
                          workers out. A change applies to new nodes.
                        enum:
                        - Pack
                        - Spread
                        type: string
                      tolerations:
                        description: The taints that a host's Node may have, besides
                          those that the admin tolerates for all VMs.
                        items:
                          description: A toleration, as on a Pod.
                          properties:
                            effect:
                              description: The taint's effect. Unset means every effect.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              description: The taint's key.
                              maxLength: 317
                              type: string
                              x-kubernetes-validations:
                              - message: key must look like dedicated or example.com/dedicated
                                rule: '!format.qualifiedName().validate(self).hasValue()'
                              - message: key cannot be under node.kubernetes.io/,
                                  which Kubernetes manages
                                rule: '!self.startsWith(''node.kubernetes.io/'')'
                            operator:
                              default: Equal
                              description: Equal tolerates one value, and Exists all.
                              enum:
                              - Equal
                              - Exists
                              type: string
                            value:
                              description: 'For Equal: the taint''s value.'
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                          required:
                          - key
                          type: object
                          x-kubernetes-validations:
                          - message: the operator Exists takes no value
                            rule: self.operator != 'Exists' || self.?value.orValue('')
                              == ''
                        maxItems: 16
                        type: array
                    type: object
                  removeFirst:
                    description: The nodes that a scale-down or a rollout removes
                      before all others, such as worker-2.
                    items:
                      maxLength: 20
                      pattern: ^(control-plane|worker)-[1-9]?[0-9]$
                      type: string
                    maxItems: 99
                    type: array
                  repairAction:
                    description: What is done to a node that stays NotReady. Replace
                      destroys its disks. Unset means Reboot.
                    enum:
                    - Reboot
                    - Replace
                    type: string
                  repairAfter:
                    default: 5m
                    description: How long a node must be so before it is repaired,
                      such as 90s or 1h.
                    maxLength: 20
                    minLength: 2
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole hours, minutes and seconds, such as 90s,
                        1h30m or 48h
                      rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                    - message: repairAfter must be between 10s and 24h; set autoRepair
                        to false for never
                      rule: duration(self) >= duration('10s') && duration(self) <=
                        duration('24h')
                  replicas:
                    description: The number of workers. When set, it overrides direct
                      changes to the pool. When unset, the pool starts with 1 and
                      owns its count.
                    format: int64
                    maximum: 99
                    minimum: 0
                    type: integer
                  rollout:
                    default:
                      maxSurge: 1
                      maxUnavailable: 0
                    description: How fast workers are replaced after a change of `machine`
                      or of the cluster's version.
                    properties:
                      maxSurge:
                        default: 1
                        description: How many VMs the pool may have beyond `replicas`.
                        format: int64
                        maximum: 99
                        minimum: 0
                        type: integer
                      maxUnavailable:
                        default: 0
                        description: How many fewer than `replicas` may be Ready.
                        format: int64
                        maximum: 99
                        minimum: 0
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: maxSurge and maxUnavailable cannot both be 0, since
                        no worker could then be replaced
                      rule: self.maxSurge > 0 || self.maxUnavailable > 0
                  taints:
                    description: Taints of the workers' Nodes.
                    items:
                      description: A taint, as on a Node.
                      properties:
                        effect:
                          description: What happens to pods that do not tolerate the
                            taint.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The taint's key, in the form of a label key.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: key must look like dedicated or example.com/dedicated
                            rule: '!format.qualifiedName().validate(self).hasValue()'
                          - message: key cannot be under node.kubernetes.io/, which
                              Kubernetes manages
                            rule: '!self.startsWith(''node.kubernetes.io/'')'
                        value:
                          description: The taint's value, in the form of a label value.
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                      required:
                      - effect
                      - key
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - key
                    - effect
                    x-kubernetes-list-type: map
                type: object
            type: object
            x-kubernetes-validations:
            - fieldPath: .network.bridge.name
              message: network.bridge.name is fixed after creation
              rule: self.?network.?bridge.?name.hasValue() == oldSelf.?network.?bridge.?name.hasValue()
            - fieldPath: .network.bridge.lanCIDR
              message: network.bridge.lanCIDR is fixed after creation
              rule: self.?network.?bridge.?lanCIDR.hasValue() == oldSelf.?network.?bridge.?lanCIDR.hasValue()
            - message: a fork cannot be Bridged, since it has its parent's addresses
              rule: '!has(self.from) || !self.?network.?bridge.hasValue()'
            - fieldPath: .mounts
              message: mounts is fixed after creation
              rule: self.?mounts.hasValue() == oldSelf.?mounts.hasValue()
            - message: a cluster with mounts cannot be a fork or hibernate, since
                a host folder's state cannot be saved
              rule: size(self.?mounts.orValue([])) == 0 || !has(self.from) && self.?powerState.orValue('')
                != 'Hibernated' && self.?expiryAction.orValue('') != 'Hibernate'
            - fieldPath: .network.kubeProxy
              message: network.kubeProxy is fixed after creation
              rule: self.?network.?kubeProxy.hasValue() == oldSelf.?network.?kubeProxy.hasValue()
            - fieldPath: .kubeadm
              message: kubeadm is fixed after creation
              rule: self.?kubeadm.hasValue() == oldSelf.?kubeadm.hasValue()
            - fieldPath: .acceleration
              message: acceleration is fixed after creation
              rule: self.?acceleration.hasValue() == oldSelf.?acceleration.hasValue()
            - fieldPath: .network.mode
              message: network.mode is fixed after creation
              rule: self.?network.?mode.hasValue() == oldSelf.?network.?mode.hasValue()
            - fieldPath: .network.cni
              message: network.cni is fixed after creation
              rule: self.?network.?cni.hasValue() == oldSelf.?network.?cni.hasValue()
            - fieldPath: .dns.domain
              message: dns.domain is fixed after creation
              rule: self.?dns.?domain.hasValue() == oldSelf.?dns.?domain.hasValue()
            - fieldPath: .from.snapshot
              message: from.snapshot is fixed after creation
              rule: self.?from.?snapshot.hasValue() == oldSelf.?from.?snapshot.hasValue()
            - fieldPath: .controlPlane.machine.cpus
              message: controlPlane.machine.cpus is fixed after creation
              rule: self.?controlPlane.?machine.?cpus.hasValue() == oldSelf.?controlPlane.?machine.?cpus.hasValue()
            - fieldPath: .controlPlane.machine.image
              message: controlPlane.machine.image is fixed after creation
              rule: self.?controlPlane.?machine.?image.hasValue() == oldSelf.?controlPlane.?machine.?image.hasValue()
            - fieldPath: .controlPlane.machine.nestedVirtualization
              message: controlPlane.machine.nestedVirtualization is fixed after creation
              rule: self.?controlPlane.?machine.?nestedVirtualization.hasValue() ==
                oldSelf.?controlPlane.?machine.?nestedVirtualization.hasValue()
            - fieldPath: .controlPlane.machine.performanceCounters
              message: controlPlane.machine.performanceCounters is fixed after creation
              rule: self.?controlPlane.?machine.?performanceCounters.hasValue() ==
                oldSelf.?controlPlane.?machine.?performanceCounters.hasValue()
            - fieldPath: .controlPlane.machine.extraDisks
              message: controlPlane.machine.extraDisks is fixed after creation
              rule: self.?controlPlane.?machine.?extraDisks.hasValue() == oldSelf.?controlPlane.?machine.?extraDisks.hasValue()
            - fieldPath: .controlPlane.machine.memory
              message: controlPlane.machine.memory is fixed after creation
              rule: self.?controlPlane.?machine.?memory.hasValue() == oldSelf.?controlPlane.?machine.?memory.hasValue()
            - fieldPath: .controlPlane.machine.disk
              message: controlPlane.machine.disk is fixed after creation
              rule: self.?controlPlane.?machine.?disk.hasValue() == oldSelf.?controlPlane.?machine.?disk.hasValue()
            - fieldPath: .network.nodeCIDR
              message: network.nodeCIDR is fixed after creation
              rule: self.?network.?nodeCIDR.hasValue() == oldSelf.?network.?nodeCIDR.hasValue()
            - fieldPath: .network.podCIDR
              message: network.podCIDR is fixed after creation
              rule: self.?network.?podCIDR.hasValue() == oldSelf.?network.?podCIDR.hasValue()
            - fieldPath: .network.serviceCIDR
              message: network.serviceCIDR is fixed after creation
              rule: self.?network.?serviceCIDR.hasValue() == oldSelf.?network.?serviceCIDR.hasValue()
            - message: 'network.podCIDR is too small for workers.replicas and controlPlane.replicas:
                each node takes a /24'
              rule: '!self.?network.?podCIDR.hasValue() || !isCIDR(self.network.podCIDR)
                || self.?controlPlane.?replicas.orValue(1) + (has(self.workers) ?
                self.workers.?replicas.orValue(1) : 0) <= {18: 64, 19: 32, 20: 16,
                21: 8, 22: 4, 23: 2, 24: 1}[?cidr(self.network.podCIDR).prefixLength()].orValue(100)'
            - message: 'network.nodeCIDR is too small for workers.replicas and controlPlane.replicas:
                eleven of its addresses are not for nodes'
              rule: '!self.?network.?nodeCIDR.hasValue() || !isCIDR(self.network.nodeCIDR)
                || self.?controlPlane.?replicas.orValue(1) + (has(self.workers) ?
                self.workers.?replicas.orValue(1) : 0) <= {26: 53, 27: 21, 28: 5}[?cidr(self.network.nodeCIDR).prefixLength()].orValue(100)'
          status:
            default:
              observedGeneration: -1
            description: What the operator last observed.
            properties:
              accelerator:
                description: What the VMs run on.
                enum:
                - KVM
                - Emulated
                type: string
              caHash:
                description: The hash of the cluster CA's public key, which joining
                  nodes pin.
                type: string
              certificatesExpireAt:
                description: When the first of the nodes' certificates expires. They
                  and the kubeconfig are renewed 120 days before.
                format: date-time
                type: string
              claimedAt:
                description: When a pool's cluster was claimed. Its `ttl` counts from
                  then.
                format: date-time
                type: string
              conditions:
                description: Ready, InfrastructureReady, ControlPlaneReady, NodesReady,
                  DNSHealthy, EgressHealthy, Accelerated, Reconciling and Stalled.
                  Where they apply, PortsPublished, Hibernated, Stopped and Expiring.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              dnsRepairs:
                description: The UIDs of the CoreDNS pods whose repair was begun since
                  DNS was last healthy.
                items:
                  type: string
                type: array
              endpoint:
                description: The URL of the cluster's API. On a host cluster, it works
                  from that cluster's Pods.
                type: string
              etcdMembers:
                description: The control-plane nodes that are, or may have become,
                  members of etcd.
                items:
                  properties:
                    slot:
                      description: The node's slot, which no other node gets meanwhile.
                      format: int64
                      maximum: 255
                      minimum: 0
                      type: integer
                    uid:
                      description: The UID of its NodeVM.
                      type: string
                  required:
                  - slot
                  - uid
                  type: object
                type: array
              expiresAt:
                description: When the cluster expires.
                format: date-time
                type: string
              externalEndpoint:
                description: The URL of the cluster's API from outside the host cluster,
                  if `spec.expose` gives it one.
                type: string
              externalNodeAccessEndpoint:
                description: Likewise for `nodeAccessEndpoint`.
                type: string
              firstReadyAt:
                description: When the cluster was first Ready.
                format: date-time
                type: string
              granted:
                description: What the cluster may use, as quotas count it.
                properties:
                  clusters:
                    description: Clusters.
                    format: int64
                    minimum: 0
                    type: integer
                  cpus:
                    description: Virtual CPUs.
                    format: int64
                    minimum: 0
                    type: integer
                  disk:
                    description: Disks at their full size, saved memory and snapshots.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  loadBalancers:
                    description: The host cluster's load balancers.
                    format: int64
                    minimum: 0
                    type: integer
                  memory:
                    description: Memory.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  nodePorts:
                    description: The host cluster's node ports.
                    format: int64
                    minimum: 0
                    type: integer
                required:
                - clusters
                - cpus
                - disk
                - memory
                type: object
              hasLostVolumes:
                description: True from the loss of the volumes' server until no volume
                  is left whose data went with it.
                type: boolean
              hasSlept:
                description: True from the start of a hibernation or a stop until
                  the cluster is Ready again, for which DNS is proved as in a new
                  one.
                type: boolean
              initializedAt:
                description: When `kubeadm init` was seen to have finished. From then
                  on the control plane's disk is the cluster. A fork has its parent's.
                format: date-time
                type: string
              keptDisks:
                description: The disks of the nodes that nestkube has given up by
                  itself. They stay on their hosts until the cluster is deleted.
                items:
                  properties:
                    cause:
                      description: Why the node was given up.
                      type: string
                    host:
                      description: The VMHost that has it.
                      type: string
                    nodeName:
                      description: The name that its node had.
                      type: string
                    size:
                      description: The full size of the node's disks, as quotas count
                        it.
                      maxLength: 24
                      pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                      x-kubernetes-int-or-string: true
                    uid:
                      description: The UID of its NodeVM, which is also the name of
                        its folder in `vms` in the host's state folder.
                      type: string
                  required:
                  - cause
                  - host
                  - nodeName
                  - size
                  - uid
                  type: object
                type: array
              kubeconfigSecret:
                description: 'The Secret with the admin kubeconfig: for `endpoint`
                  under the key `value`, and for `externalEndpoint` under `external`.'
                type: string
              manifestsDigest:
                description: A digest of the manifests that were last applied.
                type: string
              nodeAccessEndpoint:
                description: The address behind `nestkube exec` and `nestkube logs`.
                  It accepts only the cluster's admin certificate.
                type: string
              nodes:
                default: 0
                description: The number of wanted nodes, control plane included.
                format: int64
                minimum: 0
                type: integer
              observedGeneration:
                default: -1
                description: The generation that this status describes.
                format: int64
                type: integer
              phase:
                default: Pending
                description: A summary for people. Programs read the conditions.
                enum:
                - Pending
                - Provisioning
                - Ready
                - Updating
                - Degraded
                - Stalled
                - Paused
                - Hibernating
                - Hibernated
                - Stopping
                - Stopped
                - Resuming
                - Deleting
                type: string
              quotaTTLs:
                description: The quotas' lifetimes when the cluster was created or
                  claimed. No later change of a quota deletes it sooner.
                properties:
                  defaultTTL:
                    description: The shortest `defaultTTL`.
                    maxLength: 20
                    minLength: 2
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                    type: string
                  maxTTL:
                    description: The shortest `maxTTL`.
                    maxLength: 20
                    minLength: 2
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                    type: string
                type: object
              readyNodes:
                default: 0
                description: The number of wanted nodes that are Ready, as the cluster's
                  own API server sees them.
                format: int64
                minimum: 0
                type: integer
              registry:
                description: The name of the cluster's own registry, once every node
                  pulls from it.
                type: string
              renewal:
                description: The renewal of certificates that is under way.
                properties:
                  done:
                    description: The slots of the nodes that have their new certificates.
                    items:
                      description: A node's number in its cluster. It fixes the node's
                        MAC, address and pod subnet.
                      format: int64
                      maximum: 255
                      minimum: 0
                      type: integer
                    type: array
                  since:
                    description: When it began.
                    format: date-time
                    type: string
                required:
                - since
                type: object
              repairs:
                description: The latest repairs.
                properties:
                  count:
                    description: How many there have been in a row. An hour after
                      the last, with all nodes well, they are forgotten.
                    format: int64
                    minimum: 0
                    type: integer
                  last:
                    description: When the last one began.
                    format: date-time
                    type: string
                required:
                - count
                - last
                type: object
              resolved:
                description: The settings that a fork inherits, with their defaults
                  filled in. Only the version, the replicas and the placement ever
                  change.
                properties:
                  acceleration:
                    description: The accelerator that was asked for.
                    enum:
                    - Auto
                    - KVM
                    - Emulated
                    type: string
                  cni:
                    description: The pod network.
                    enum:
                    - Builtin
                    - None
                    type: string
                  controlPlaneMachine:
                    description: The size of the control-plane VM.
                    properties:
                      cpus:
                        description: Virtual CPUs.
                        format: int64
                        minimum: 0
                        type: integer
                      dataDisk:
                        description: Size of the disk for volumes, loaded images and
                          the registry. Every new control-plane VM has one.
                        maxLength: 24
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                        x-kubernetes-int-or-string: true
                      disk:
                        description: Size of the root disk.
                        maxLength: 24
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                        x-kubernetes-int-or-string: true
                      extraDisks:
                        description: Empty disks, each at /dev/disk/by-id/virtio-NAME.
                          They go with their node, and are part of snapshots.
                        items:
                          properties:
                            name:
                              description: The disk's serial number.
                              maxLength: 20
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            size:
                              description: Its size, which takes host space only as
                                it is written.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                          required:
                          - name
                          - size
                          type: object
                        maxItems: 8
                        type: array
                      image:
                        description: The node image that `nestkube image build --name`
                          has made. Unset means the standard one.
                        maxLength: 40
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      memory:
                        description: Memory.
                        maxLength: 24
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                        x-kubernetes-int-or-string: true
                      nestedVirtualization:
                        description: True gives the node a /dev/kvm of its own. Unset
                          means false.
                        type: boolean
                      performanceCounters:
                        description: True gives the node the CPU's performance counters,
                          for `perf` and profilers, where the host has them. It needs
                          KVM. Unset means false.
                        type: boolean
                    required:
                    - cpus
                    - disk
                    - memory
                    type: object
                  controlPlaneReplicas:
                    description: The number of control-plane nodes.
                    format: int64
                    minimum: 0
                    type: integer
                  domain:
                    description: The DNS domain.
                    type: string
                  kubeProxy:
                    default: NFTables
                    description: The mode of kube-proxy.
                    enum:
                    - NFTables
                    - IPTables
                    - None
                    type: string
                  kubeadm:
                    description: The settings of Kubernetes' components.
                    properties:
                      extraArgs:
                        description: Flags of the components, without their dashes.
                          They win over nestkube's own.
                        properties:
                          apiServer:
                            additionalProperties:
                              type: string
                            description: Of kube-apiserver.
                            type: object
                          controllerManager:
                            additionalProperties:
                              type: string
                            description: Of kube-controller-manager.
                            type: object
                          etcd:
                            additionalProperties:
                              type: string
                            description: Of etcd.
                            type: object
                          kubelet:
                            additionalProperties:
                              type: string
                            description: Of every kubelet. A value has no space, quote,
                              backslash or dollar sign.
                            type: object
                          scheduler:
                            additionalProperties:
                              type: string
                            description: Of kube-scheduler.
                            type: object
                        type: object
                      featureGates:
                        additionalProperties:
                          type: boolean
                        description: Feature gates of Kubernetes, for every component.
                          Those of kubeadm itself go to kubeadm.
                        type: object
                      patches:
                        description: Patches of the static pods and the kubelets'
                          configuration, applied in this order.
                        items:
                          properties:
                            patch:
                              description: The patch, as YAML or JSON.
                              maxLength: 8192
                              minLength: 1
                              type: string
                            target:
                              description: What it changes.
                              enum:
                              - etcd
                              - kube-apiserver
                              - kube-controller-manager
                              - kube-scheduler
                              - kubeletconfiguration
                              type: string
                            type:
                              default: strategic
                              description: How it is read.
                              enum:
                              - strategic
                              - merge
                              - json
                              type: string
                          required:
                          - patch
                          - target
                          type: object
                        maxItems: 16
                        type: array
                    type: object
                  kubernetesVersion:
                    description: The Kubernetes version that the cluster has, or has
                      begun to be upgraded to.
                    maxLength: 17
                    type: string
                  nodeCIDR:
                    description: The range of node addresses.
                    type: string
                  placement:
                    description: Which hosts the VMs may get.
                    properties:
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: The labels that a host's Node must have. A node
                          whose host does not have them is replaced.
                        type: object
                      policy:
                        default: Pack
                        description: Pack keeps the VMs on one host. Spread gives
                          each control-plane node a host of its own, and evens the
                          workers out. A change applies to new nodes.
                        enum:
                        - Pack
                        - Spread
                        type: string
                      tolerations:
                        description: The taints that a host's Node may have, besides
                          those that the admin tolerates for all VMs.
                        items:
                          description: A toleration, as on a Pod.
                          properties:
                            effect:
                              description: The taint's effect. Unset means every effect.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              description: The taint's key.
                              maxLength: 317
                              type: string
                            operator:
                              default: Equal
                              description: Equal tolerates one value, and Exists all.
                              enum:
                              - Equal
                              - Exists
                              type: string
                            value:
                              description: 'For Equal: the taint''s value.'
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                          required:
                          - key
                          type: object
                        maxItems: 16
                        type: array
                    type: object
                  podCIDR:
                    description: The range of pod addresses.
                    type: string
                  serviceCIDR:
                    description: The range of Service addresses.
                    type: string
                required:
                - acceleration
                - cni
                - controlPlaneMachine
                - controlPlaneReplicas
                - domain
                - kubernetesVersion
                - nodeCIDR
                - podCIDR
                - serviceCIDR
                type: object
              savedMemory:
                description: The memory that the last hibernation saved. Resumed VMs
                  keep its files, so quotas count it until the cluster is stopped.
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
              services:
                description: The ports of the cluster's NodePort and LoadBalancer
                  Services, each with its URL or the reason why it has none.
                items:
                  description: One port of a NodePort or LoadBalancer Service in the
                    cluster.
                  properties:
                    externalURL:
                      description: Where it is reached from outside the host cluster,
                        if `spec.expose` is set and `network.ports` lists it.
                      type: string
                    name:
                      description: The Service's name.
                      type: string
                    namespace:
                      description: The Service's namespace.
                      type: string
                    port:
                      description: The Service's own port.
                      format: int64
                      maximum: 65535
                      minimum: 0
                      type: integer
                    protocol:
                      description: TCP, UDP or SCTP.
                      type: string
                    reason:
                      description: Why there is no URL.
                      type: string
                    url:
                      description: Where it is reached. On a host cluster, that is
                        from the Pods of the cluster's namespace.
                      type: string
                  required:
                  - name
                  - namespace
                  - port
                  - protocol
                  type: object
                type: array
              snapshotSize:
                description: The size of that snapshot. If it is deleted, quotas count
                  this for as long as any of its forks exists.
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
              snapshotUID:
                description: The UID of the snapshot that a fork was started from.
                type: string
              storageServer:
                description: The control-plane node that has the shared volumes, loaded
                  images and the registry. Unset means slot 0.
                properties:
                  slot:
                    description: The node's slot.
                    format: int64
                    maximum: 255
                    minimum: 0
                    type: integer
                  state:
                    description: Serving, or else whether it is about to serve the
                      data of the server before it (Moved) or none (Lost).
                    enum:
                    - Serving
                    - Moved
                    - Lost
                    type: string
                required:
                - slot
                - state
                type: object
              unwellNodes:
                description: The nodes whose time until a repair is running.
                items:
                  properties:
                    since:
                      description: Since when the operator has seen it so.
                      format: date-time
                      type: string
                    uid:
                      description: The UID of its NodeVM.
                      type: string
                  required:
                  - since
                  - uid
                  type: object
                type: array
            type: object
        title: LocalCluster
        type: object
        x-kubernetes-validations:
        - message: metadata.name must have at most 50 characters, and no dot
          rule: size(self.metadata.name) <= 50 && !self.metadata.name.contains('.')
        - fieldPath: .spec.kubernetesVersion
          message: kubernetesVersion cannot be lowered; create a new cluster
          rule: '!oldSelf.?status.?caHash.hasValue() || !self.?spec.?kubernetesVersion.hasValue()
            || oldSelf.?spec.?kubernetesVersion.hasValue() && self.spec.kubernetesVersion
            == oldSelf.spec.kubernetesVersion || int(self.spec.kubernetesVersion.split(''.'')[1])
            > (oldSelf.?status.?resolved.?kubernetesVersion.hasValue() ? int(oldSelf.status.resolved.kubernetesVersion.split(''.'')[1])
            : oldSelf.?spec.?kubernetesVersion.hasValue() ? int(oldSelf.spec.kubernetesVersion.split(''.'')[1])
            : 34) || int(self.spec.kubernetesVersion.split(''.'')[1]) == (oldSelf.?status.?resolved.?kubernetesVersion.hasValue()
            ? int(oldSelf.status.resolved.kubernetesVersion.split(''.'')[1]) : oldSelf.?spec.?kubernetesVersion.hasValue()
            ? int(oldSelf.spec.kubernetesVersion.split(''.'')[1]) : 34) && int(self.spec.kubernetesVersion.split(''.'')[2])
            >= (oldSelf.?status.?resolved.?kubernetesVersion.hasValue() ? int(oldSelf.status.resolved.kubernetesVersion.split(''.'')[2])
            : oldSelf.?spec.?kubernetesVersion.hasValue() ? int(oldSelf.spec.kubernetesVersion.split(''.'')[2])
            : 3)'
        - fieldPath: .spec.kubernetesVersion
          message: kubernetesVersion cannot skip a minor version; upgrade to the next
            one first
          rule: '!oldSelf.?status.?caHash.hasValue() || !self.?spec.?kubernetesVersion.hasValue()
            || oldSelf.?spec.?kubernetesVersion.hasValue() && self.spec.kubernetesVersion
            == oldSelf.spec.kubernetesVersion || self.spec.kubernetesVersion.matches(''^v?1[.]'')
            && int(self.spec.kubernetesVersion.split(''.'')[1]) <= (oldSelf.?status.?resolved.?kubernetesVersion.hasValue()
            ? int(oldSelf.status.resolved.kubernetesVersion.split(''.'')[1]) : oldSelf.?spec.?kubernetesVersion.hasValue()
            ? int(oldSelf.spec.kubernetesVersion.split(''.'')[1]) : 34) + 1'
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: nestkube/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    nestkube.dev/system-namespace: nestkube-system
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: 0.1.0
  name: nodepools.nestkube.dev
spec:
  group: nestkube.dev
  names:
    categories:
    - nestkube
    kind: NodePool
    plural: nodepools
    singular: nodepool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      priority: 0
      type: string
    - jsonPath: .spec.replicas
      name: Wanted
      priority: 0
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready-Nodes
      priority: 0
      type: integer
    - jsonPath: .status.upToDateReplicas
      name: Up-To-Date
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A group of alike worker nodes in a LocalCluster.
        properties:
          spec:
            description: The wanted workers.
            properties:
              autoRepair:
                default: true
                description: Whether to repair a node that hangs or stays NotReady,
                  and to replace one whose disk or host is lost.
                type: boolean
              clusterName:
                description: The LocalCluster in this namespace that the workers join.
                  It need not exist yet.
                maxLength: 50
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: clusterName is fixed after creation
                  rule: self == oldSelf
              drainTimeout:
                description: How long a leaving worker's pods may resist eviction
                  before it is removed anyway, such as 90s or 1h30m. Unset means no
                  limit.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s,
                    1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: drainTimeout must be at most 24h
                  rule: duration(self) <= duration('24h')
              labels:
                additionalProperties:
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: Labels of the workers' Nodes. Role labels work too.
                maxProperties: 32
                type: object
                x-kubernetes-validations:
                - message: labels must have keys such as tier or example.com/tier
                  rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                - message: labels cannot set nestkube.dev/*, node-role.kubernetes.io/control-plane,
                    or a node's hostname, os or arch
                  rule: self.all(key, !key.startsWith('nestkube.dev/') && !(key in
                    ['kubernetes.io/hostname', 'kubernetes.io/os', 'kubernetes.io/arch',
                    'beta.kubernetes.io/os', 'beta.kubernetes.io/arch', 'node-role.kubernetes.io/control-plane']))
              machine:
                description: The size of each worker's VM. A change replaces the workers,
                  within `rollout`.
                properties:
                  cpus:
                    description: Virtual CPUs. Unset means 2.
                    format: int64
                    maximum: 64
                    minimum: 1
                    type: integer
                  disk:
                    description: Size of the root disk, which takes host space only
                      as it is written. Unset means 20Gi. A control-plane node has
                      a second disk of this size, for volumes, loaded images and the
                      registry.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: disk must be between 4Gi and 2Ti; give a unit, as in
                        4Gi
                      rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('4Gi'))
                        && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                  extraDisks:
                    description: Empty disks, each at /dev/disk/by-id/virtio-NAME.
                      They go with their node, and are part of snapshots.
                    items:
                      properties:
                        name:
                          description: The disk's serial number.
                          maxLength: 20
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        size:
                          description: Its size, which takes host space only as it
                            is written.
                          maxLength: 24
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: size must be between 1Mi and 2Ti; give a unit,
                              as in 4Gi
                            rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Mi'))
                              && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                      required:
                      - name
                      - size
                      type: object
                    maxItems: 8
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  image:
                    description: The node image that `nestkube image build --name`
                      has made. Unset means the standard one.
                    maxLength: 40
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  memory:
                    description: Memory, such as 2Gi. Unset means 2Gi.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: memory must be between 512Mi and 512Gi; give a unit,
                        as in 4Gi
                      rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('512Mi'))
                        && !quantity(string(self)).isGreaterThan(quantity('512Gi'))
                  nestedVirtualization:
                    description: True gives the node a /dev/kvm of its own. Unset
                      means false.
                    type: boolean
                  performanceCounters:
                    description: True gives the node the CPU's performance counters,
                      for `perf` and profilers, where the host has them. It needs
                      KVM. Unset means false.
                    type: boolean
                type: object
              placement:
                description: 'On a host cluster: the workers'' hosts. It replaces
                  the whole of the cluster''s placement.'
                properties:
                  nodeSelector:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: The labels that a host's Node must have. A node whose
                      host does not have them is replaced.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: nodeSelector must have keys such as tier or example.com/tier
                      rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                  policy:
                    default: Pack
                    description: Pack keeps the VMs on one host. Spread gives each
                      control-plane node a host of its own, and evens the workers
                      out. A change applies to new nodes.
                    enum:
                    - Pack
                    - Spread
                    type: string
                  tolerations:
                    description: The taints that a host's Node may have, besides those
                      that the admin tolerates for all VMs.
                    items:
                      description: A toleration, as on a Pod.
                      properties:
                        effect:
                          description: The taint's effect. Unset means every effect.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The taint's key.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: key must look like dedicated or example.com/dedicated
                            rule: '!format.qualifiedName().validate(self).hasValue()'
                          - message: key cannot be under node.kubernetes.io/, which
                              Kubernetes manages
                            rule: '!self.startsWith(''node.kubernetes.io/'')'
                        operator:
                          default: Equal
                          description: Equal tolerates one value, and Exists all.
                          enum:
                          - Equal
                          - Exists
                          type: string
                        value:
                          description: 'For Equal: the taint''s value.'
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                      required:
                      - key
                      type: object
                      x-kubernetes-validations:
                      - message: the operator Exists takes no value
                        rule: self.operator != 'Exists' || self.?value.orValue('')
                          == ''
                    maxItems: 16
                    type: array
                type: object
              removeFirst:
                description: The nodes that a scale-down or a rollout removes before
                  all others, such as worker-2.
                items:
                  maxLength: 20
                  pattern: ^(control-plane|worker)-[1-9]?[0-9]$
                  type: string
                maxItems: 99
                type: array
              repairAction:
                description: What is done to a node that stays NotReady. Replace destroys
                  its disks. Unset means Reboot.
                enum:
                - Reboot
                - Replace
                type: string
              repairAfter:
                default: 5m
                description: How long a node must be so before it is repaired, such
                  as 90s or 1h.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s,
                    1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: repairAfter must be between 10s and 24h; set autoRepair
                    to false for never
                  rule: duration(self) >= duration('10s') && duration(self) <= duration('24h')
              replicas:
                default: 1
                description: The number of workers. `kubectl scale` sets it.
                format: int64
                maximum: 99
                minimum: 0
                type: integer
              rollout:
                default:
                  maxSurge: 1
                  maxUnavailable: 0
                description: How fast workers are replaced after a change of `machine`
                  or of the cluster's version.
                properties:
                  maxSurge:
                    default: 1
                    description: How many VMs the pool may have beyond `replicas`.
                    format: int64
                    maximum: 99
                    minimum: 0
                    type: integer
                  maxUnavailable:
                    default: 0
                    description: How many fewer than `replicas` may be Ready.
                    format: int64
                    maximum: 99
                    minimum: 0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: maxSurge and maxUnavailable cannot both be 0, since no
                    worker could then be replaced
                  rule: self.maxSurge > 0 || self.maxUnavailable > 0
              taints:
                description: Taints of the workers' Nodes.
                items:
                  description: A taint, as on a Node.
                  properties:
                    effect:
                      description: What happens to pods that do not tolerate the taint.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's key, in the form of a label key.
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: key must look like dedicated or example.com/dedicated
                        rule: '!format.qualifiedName().validate(self).hasValue()'
                      - message: key cannot be under node.kubernetes.io/, which Kubernetes
                          manages
                        rule: '!self.startsWith(''node.kubernetes.io/'')'
                    value:
                      description: The taint's value, in the form of a label value.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - key
                - effect
                x-kubernetes-list-type: map
            required:
            - clusterName
            type: object
            x-kubernetes-validations:
            - fieldPath: .clusterName
              message: clusterName is fixed after creation
              rule: self.?clusterName.hasValue() == oldSelf.?clusterName.hasValue()
          status:
            default:
              observedGeneration: -1
            description: What the operator last observed.
            properties:
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                default: -1
                description: The generation that this status describes.
                format: int64
                type: integer
              readyReplicas:
                default: 0
                description: The number of workers that are Ready in the cluster's
                  own API.
                format: int64
                minimum: 0
                type: integer
              replicas:
                default: 0
                description: The number of the pool's VMs, including those that are
                  leaving.
                format: int64
                minimum: 0
                type: integer
              selector:
                description: The label selector of the pool's NodeVMs.
                type: string
              upToDateReplicas:
                default: 0
                description: The number of workers that have the pool's current machine,
                  labels and taints, and the cluster's version.
                format: int64
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        title: NodePool
        type: object
        x-kubernetes-validations:
        - message: metadata.name must have at most 63 characters, and no dot
          rule: size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
# Source: nestkube/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    nestkube.dev/system-namespace: nestkube-system
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: 0.1.0
  name: localclustersnapshots.nestkube.dev
spec:
  group: nestkube.dev
  names:
    categories:
    - nestkube
    kind: LocalClusterSnapshot
    plural: localclustersnapshots
    shortNames:
    - lcs
    singular: localclustersnapshot
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      priority: 0
      type: string
    - jsonPath: .status.size
      name: Size
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The memory and disks of all nodes of a LocalCluster at one instant,
          from which forks start.
        properties:
          spec:
            description: What to capture. It is captured once.
            properties:
              clusterName:
                description: The LocalCluster in this namespace. It is captured as
                  soon as it is Ready or hibernated.
                maxLength: 50
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: clusterName is fixed after creation
                  rule: self == oldSelf
            required:
            - clusterName
            type: object
            x-kubernetes-validations:
            - fieldPath: .clusterName
              message: clusterName is fixed after creation
              rule: self.?clusterName.hasValue() == oldSelf.?clusterName.hasValue()
          status:
            default:
              observedGeneration: -1
            description: What the operator last observed.
            properties:
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                default: -1
                description: The generation that this status describes.
                format: int64
                type: integer
              size:
                description: The space that the memory and the disks take on the host,
                  without the node image.
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
              source:
                description: The cluster as it was, recorded once.
                properties:
                  accelerator:
                    description: What the VMs ran on.
                    enum:
                    - KVM
                    - Emulated
                    type: string
                  caHash:
                    description: The hash of the cluster's CA.
                    type: string
                  certSANs:
                    description: Likewise its `certSANs`.
                    items:
                      type: string
                    type: array
                  certificatesExpireAt:
                    description: When its certificates expire. Unset means a year
                      after `initializedAt`.
                    format: date-time
                    type: string
                  clusterUID:
                    description: The cluster's UID.
                    type: string
                  dns:
                    description: Likewise its `dns`.
                    properties:
                      checkNames:
                        description: Outside names that must resolve to an IPv4 address,
                          from every node, for DNSHealthy to be True.
                        items:
                          maxLength: 253
                          pattern: ^[A-Za-z0-9_][-A-Za-z0-9_]{0,62}(\.[A-Za-z0-9_][-A-Za-z0-9_]{0,62})*\.?$
                          type: string
                        maxItems: 16
                        type: array
                      domain:
                        description: The cluster's DNS domain. Unset means cluster.local.
                        maxLength: 100
                        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
                        type: string
                      repair:
                        default: true
                        description: Whether to replace a CoreDNS pod that is unreachable
                          at an address outside the pod range.
                        type: boolean
                      upstreams:
                        description: Addresses of the DNS servers that answer for
                          outside names. Empty follows the host's resolvers as they
                          change.
                        items:
                          maxLength: 45
                          type: string
                        maxItems: 4
                        type: array
                    type: object
                  egress:
                    description: Likewise its `network.egress`.
                    enum:
                    - Allow
                    - Deny
                    type: string
                  host:
                    description: The VMHost that has the snapshot, and on which forks
                      run.
                    type: string
                  image:
                    description: The id of the control plane's node image.
                    type: string
                  initializedAt:
                    description: When kubeadm made the cluster.
                    format: date-time
                    type: string
                  nodes:
                    description: Its nodes.
                    items:
                      properties:
                        certSANs:
                          description: The names that nestkube had added to its API
                            server's certificate. Empty means unknown.
                          items:
                            type: string
                          type: array
                        image:
                          description: The id of its node image, if that is not the
                            control plane's.
                          type: string
                        machine:
                          description: The size of its VM.
                          properties:
                            cpus:
                              description: Virtual CPUs.
                              format: int64
                              minimum: 0
                              type: integer
                            dataDisk:
                              description: Size of the disk for volumes, loaded images
                                and the registry. Every new control-plane VM has one.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                            disk:
                              description: Size of the root disk.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                            extraDisks:
                              description: Empty disks, each at /dev/disk/by-id/virtio-NAME.
                                They go with their node, and are part of snapshots.
                              items:
                                properties:
                                  name:
                                    description: The disk's serial number.
                                    maxLength: 20
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  size:
                                    description: Its size, which takes host space
                                      only as it is written.
                                    maxLength: 24
                                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                    x-kubernetes-int-or-string: true
                                required:
                                - name
                                - size
                                type: object
                              maxItems: 8
                              type: array
                            image:
                              description: The node image that `nestkube image build
                                --name` has made. Unset means the standard one.
                              maxLength: 40
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            memory:
                              description: Memory.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                            nestedVirtualization:
                              description: True gives the node a /dev/kvm of its own.
                                Unset means false.
                              type: boolean
                            performanceCounters:
                              description: True gives the node the CPU's performance
                                counters, for `perf` and profilers, where the host
                                has them. It needs KVM. Unset means false.
                              type: boolean
                          required:
                          - cpus
                          - disk
                          - memory
                          type: object
                        nodeName:
                          description: The name of its Node.
                          type: string
                        pool:
                          description: The name of a worker's NodePool.
                          type: string
                        settings:
                          description: A digest of its registry and proxy settings.
                          type: string
                        slot:
                          description: The node's slot.
                          format: int64
                          maximum: 255
                          minimum: 0
                          type: integer
                      required:
                      - machine
                      - nodeName
                      - slot
                      type: object
                    type: array
                  pools:
                    description: Its NodePools.
                    items:
                      properties:
                        autoRepair:
                          default: true
                          description: Whether to repair a node that hangs or stays
                            NotReady, and to replace one whose disk or host is lost.
                          type: boolean
                        drainTimeout:
                          description: How long a leaving worker's pods may resist
                            eviction before it is removed anyway, such as 90s or 1h30m.
                            Unset means no limit.
                          maxLength: 20
                          minLength: 2
                          pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                          type: string
                        labels:
                          additionalProperties:
                            type: string
                          description: Labels of the workers' Nodes. Role labels work
                            too.
                          type: object
                        machine:
                          description: The size of each worker's VM. A change replaces
                            the workers, within `rollout`.
                          properties:
                            cpus:
                              description: Virtual CPUs. Unset means 2.
                              format: int64
                              maximum: 64
                              minimum: 1
                              type: integer
                            disk:
                              description: Size of the root disk, which takes host
                                space only as it is written. Unset means 20Gi. A control-plane
                                node has a second disk of this size, for volumes,
                                loaded images and the registry.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                            extraDisks:
                              description: Empty disks, each at /dev/disk/by-id/virtio-NAME.
                                They go with their node, and are part of snapshots.
                              items:
                                properties:
                                  name:
                                    description: The disk's serial number.
                                    maxLength: 20
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  size:
                                    description: Its size, which takes host space
                                      only as it is written.
                                    maxLength: 24
                                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                    x-kubernetes-int-or-string: true
                                required:
                                - name
                                - size
                                type: object
                              maxItems: 8
                              type: array
                            image:
                              description: The node image that `nestkube image build
                                --name` has made. Unset means the standard one.
                              maxLength: 40
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            memory:
                              description: Memory, such as 2Gi. Unset means 2Gi.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                            nestedVirtualization:
                              description: True gives the node a /dev/kvm of its own.
                                Unset means false.
                              type: boolean
                            performanceCounters:
                              description: True gives the node the CPU's performance
                                counters, for `perf` and profilers, where the host
                                has them. It needs KVM. Unset means false.
                              type: boolean
                          type: object
                        name:
                          description: The NodePool's name.
                          type: string
                        placement:
                          description: 'On a host cluster: the workers'' hosts. It
                            replaces the whole of the cluster''s placement.'
                          properties:
                            nodeSelector:
                              additionalProperties:
                                type: string
                              description: The labels that a host's Node must have.
                                A node whose host does not have them is replaced.
                              type: object
                            policy:
                              default: Pack
                              description: Pack keeps the VMs on one host. Spread
                                gives each control-plane node a host of its own, and
                                evens the workers out. A change applies to new nodes.
                              enum:
                              - Pack
                              - Spread
                              type: string
                            tolerations:
                              description: The taints that a host's Node may have,
                                besides those that the admin tolerates for all VMs.
                              items:
                                description: A toleration, as on a Pod.
                                properties:
                                  effect:
                                    description: The taint's effect. Unset means every
                                      effect.
                                    enum:
                                    - NoSchedule
                                    - PreferNoSchedule
                                    - NoExecute
                                    type: string
                                  key:
                                    description: The taint's key.
                                    maxLength: 317
                                    type: string
                                  operator:
                                    default: Equal
                                    description: Equal tolerates one value, and Exists
                                      all.
                                    enum:
                                    - Equal
                                    - Exists
                                    type: string
                                  value:
                                    description: 'For Equal: the taint''s value.'
                                    maxLength: 63
                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                    type: string
                                required:
                                - key
                                type: object
                              maxItems: 16
                              type: array
                          type: object
                        removeFirst:
                          description: The nodes that a scale-down or a rollout removes
                            before all others, such as worker-2.
                          items:
                            maxLength: 20
                            pattern: ^(control-plane|worker)-[1-9]?[0-9]$
                            type: string
                          maxItems: 99
                          type: array
                        repairAction:
                          description: What is done to a node that stays NotReady.
                            Replace destroys its disks. Unset means Reboot.
                          enum:
                          - Reboot
                          - Replace
                          type: string
                        repairAfter:
                          default: 5m
                          description: How long a node must be so before it is repaired,
                            such as 90s or 1h.
                          maxLength: 20
                          minLength: 2
                          pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                          type: string
                        rollout:
                          default:
                            maxSurge: 1
                            maxUnavailable: 0
                          description: How fast workers are replaced after a change
                            of `machine` or of the cluster's version.
                          properties:
                            maxSurge:
                              default: 1
                              description: How many VMs the pool may have beyond `replicas`.
                              format: int64
                              maximum: 99
                              minimum: 0
                              type: integer
                            maxUnavailable:
                              default: 0
                              description: How many fewer than `replicas` may be Ready.
                              format: int64
                              maximum: 99
                              minimum: 0
                              type: integer
                          type: object
                        taints:
                          description: Taints of the workers' Nodes.
                          items:
                            description: A taint, as on a Node.
                            properties:
                              effect:
                                description: What happens to pods that do not tolerate
                                  the taint.
                                enum:
                                - NoSchedule
                                - PreferNoSchedule
                                - NoExecute
                                type: string
                              key:
                                description: The taint's key, in the form of a label
                                  key.
                                maxLength: 317
                                type: string
                              value:
                                description: The taint's value, in the form of a label
                                  value.
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                            required:
                            - effect
                            - key
                            type: object
                          maxItems: 16
                          type: array
                      required:
                      - name
                      type: object
                    type: array
                  resolved:
                    description: The fixed settings, which a fork inherits.
                    properties:
                      acceleration:
                        description: The accelerator that was asked for.
                        enum:
                        - Auto
                        - KVM
                        - Emulated
                        type: string
                      cni:
                        description: The pod network.
                        enum:
                        - Builtin
                        - None
                        type: string
                      controlPlaneMachine:
                        description: The size of the control-plane VM.
                        properties:
                          cpus:
                            description: Virtual CPUs.
                            format: int64
                            minimum: 0
                            type: integer
                          dataDisk:
                            description: Size of the disk for volumes, loaded images
                              and the registry. Every new control-plane VM has one.
                            maxLength: 24
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                            x-kubernetes-int-or-string: true
                          disk:
                            description: Size of the root disk.
                            maxLength: 24
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                            x-kubernetes-int-or-string: true
                          extraDisks:
                            description: Empty disks, each at /dev/disk/by-id/virtio-NAME.
                              They go with their node, and are part of snapshots.
                            items:
                              properties:
                                name:
                                  description: The disk's serial number.
                                  maxLength: 20
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                size:
                                  description: Its size, which takes host space only
                                    as it is written.
                                  maxLength: 24
                                  pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                  x-kubernetes-int-or-string: true
                              required:
                              - name
                              - size
                              type: object
                            maxItems: 8
                            type: array
                          image:
                            description: The node image that `nestkube image build
                              --name` has made. Unset means the standard one.
                            maxLength: 40
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          memory:
                            description: Memory.
                            maxLength: 24
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                            x-kubernetes-int-or-string: true
                          nestedVirtualization:
                            description: True gives the node a /dev/kvm of its own.
                              Unset means false.
                            type: boolean
                          performanceCounters:
                            description: True gives the node the CPU's performance
                              counters, for `perf` and profilers, where the host has
                              them. It needs KVM. Unset means false.
                            type: boolean
                        required:
                        - cpus
                        - disk
                        - memory
                        type: object
                      controlPlaneReplicas:
                        description: The number of control-plane nodes.
                        format: int64
                        minimum: 0
                        type: integer
                      domain:
                        description: The DNS domain.
                        type: string
                      kubeProxy:
                        default: NFTables
                        description: The mode of kube-proxy.
                        enum:
                        - NFTables
                        - IPTables
                        - None
                        type: string
                      kubeadm:
                        description: The settings of Kubernetes' components.
                        properties:
                          extraArgs:
                            description: Flags of the components, without their dashes.
                              They win over nestkube's own.
                            properties:
                              apiServer:
                                additionalProperties:
                                  type: string
                                description: Of kube-apiserver.
                                type: object
                              controllerManager:
                                additionalProperties:
                                  type: string
                                description: Of kube-controller-manager.
                                type: object
                              etcd:
                                additionalProperties:
                                  type: string
                                description: Of etcd.
                                type: object
                              kubelet:
                                additionalProperties:
                                  type: string
                                description: Of every kubelet. A value has no space,
                                  quote, backslash or dollar sign.
                                type: object
                              scheduler:
                                additionalProperties:
                                  type: string
                                description: Of kube-scheduler.
                                type: object
                            type: object
                          featureGates:
                            additionalProperties:
                              type: boolean
                            description: Feature gates of Kubernetes, for every component.
                              Those of kubeadm itself go to kubeadm.
                            type: object
                          patches:
                            description: Patches of the static pods and the kubelets'
                              configuration, applied in this order.
                            items:
                              properties:
                                patch:
                                  description: The patch, as YAML or JSON.
                                  maxLength: 8192
                                  minLength: 1
                                  type: string
                                target:
                                  description: What it changes.
                                  enum:
                                  - etcd
                                  - kube-apiserver
                                  - kube-controller-manager
                                  - kube-scheduler
                                  - kubeletconfiguration
                                  type: string
                                type:
                                  default: strategic
                                  description: How it is read.
                                  enum:
                                  - strategic
                                  - merge
                                  - json
                                  type: string
                              required:
                              - patch
                              - target
                              type: object
                            maxItems: 16
                            type: array
                        type: object
                      kubernetesVersion:
                        description: The Kubernetes version that the cluster has,
                          or has begun to be upgraded to.
                        type: string
                      nodeCIDR:
                        description: The range of node addresses.
                        type: string
                      placement:
                        description: Which hosts the VMs may get.
                        properties:
                          nodeSelector:
                            additionalProperties:
                              type: string
                            description: The labels that a host's Node must have.
                              A node whose host does not have them is replaced.
                            type: object
                          policy:
                            default: Pack
                            description: Pack keeps the VMs on one host. Spread gives
                              each control-plane node a host of its own, and evens
                              the workers out. A change applies to new nodes.
                            enum:
                            - Pack
                            - Spread
                            type: string
                          tolerations:
                            description: The taints that a host's Node may have, besides
                              those that the admin tolerates for all VMs.
                            items:
                              description: A toleration, as on a Pod.
                              properties:
                                effect:
                                  description: The taint's effect. Unset means every
                                    effect.
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  type: string
                                key:
                                  description: The taint's key.
                                  maxLength: 317
                                  type: string
                                operator:
                                  default: Equal
                                  description: Equal tolerates one value, and Exists
                                    all.
                                  enum:
                                  - Equal
                                  - Exists
                                  type: string
                                value:
                                  description: 'For Equal: the taint''s value.'
                                  maxLength: 63
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                  type: string
                              required:
                              - key
                              type: object
                            maxItems: 16
                            type: array
                        type: object
                      podCIDR:
                        description: The range of pod addresses.
                        type: string
                      serviceCIDR:
                        description: The range of Service addresses.
                        type: string
                    required:
                    - acceleration
                    - cni
                    - controlPlaneMachine
                    - controlPlaneReplicas
                    - domain
                    - kubernetesVersion
                    - nodeCIDR
                    - podCIDR
                    - serviceCIDR
                    type: object
                  schedulable:
                    description: The cluster's `controlPlane.schedulable`, which `nestkube
                      fork` copies.
                    enum:
                    - Auto
                    - Always
                    - Never
                    type: string
                  storageServer:
                    description: The node that has its shared volumes. Unset means
                      slot 0.
                    properties:
                      slot:
                        description: The node's slot.
                        format: int64
                        maximum: 255
                        minimum: 0
                        type: integer
                      state:
                        description: Serving, or else whether it is about to serve
                          the data of the server before it (Moved) or none (Lost).
                        enum:
                        - Serving
                        - Moved
                        - Lost
                        type: string
                    required:
                    - slot
                    - state
                    type: object
                  workloads:
                    default: {}
                    description: Likewise its `manifests`, `storage`, `registries`
                      and `proxy`.
                    properties:
                      manifests:
                        description: Objects to apply in the cluster, in this order,
                          before it is Ready and whenever they change. None is ever
                          deleted.
                        items:
                          properties:
                            configMap:
                              description: A ConfigMap in this namespace. Each value
                                is YAML or JSON, and they are applied in the order
                                of their keys.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            secret:
                              description: Likewise a Secret.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          type: object
                        maxItems: 16
                        type: array
                      proxy:
                        description: The proxy through which nodes pull images. The
                          cluster's own ranges and names bypass it.
                        properties:
                          httpProxy:
                            description: The proxy for plain HTTP, such as http://proxy.example.com:3128.
                            maxLength: 253
                            pattern: ^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$
                            type: string
                          httpProxySecret:
                            description: 'The login for `httpProxy`: a Secret in this
                              namespace, with the keys username and password.'
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          httpsProxy:
                            description: The proxy for HTTPS.
                            maxLength: 253
                            pattern: ^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$
                            type: string
                          httpsProxySecret:
                            description: Likewise for `httpsProxy`. It may be the
                              same Secret.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          noProxy:
                            description: More names, domains and ranges that bypass
                              it, with commas between them.
                            maxLength: 2048
                            pattern: ^[-A-Za-z0-9._*:/, ]*$
                            type: string
                        type: object
                      registries:
                        description: Where nodes pull images from.
                        properties:
                          certificateAuthorities:
                            description: Certificates in PEM that nodes trust for
                              registries, mirrors and the proxy, besides the usual
                              ones.
                            items:
                              maxLength: 16384
                              pattern: ^\s*(-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END
                                CERTIFICATE-----\s*)+$
                              type: string
                            maxItems: 8
                            type: array
                          credentials:
                            description: Logins with which every node pulls, so that
                              pods need no imagePullSecrets.
                            items:
                              properties:
                                secret:
                                  description: A Secret in this namespace, as `kubectl
                                    create secret docker-registry` makes it.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - secret
                              type: object
                            maxItems: 8
                            type: array
                          local:
                            description: Gives the cluster a registry of its own.
                              Push to `status.registry`, and use the same name in
                              pods.
                            properties:
                              hostPort:
                                description: Fixes its port, and with that its name.
                                  Unset means a free one.
                                format: int64
                                maximum: 65535
                                minimum: 1
                                type: integer
                              public:
                                description: Lets everyone who reaches its port push
                                  and pull, and lets `expose` cover it. Otherwise
                                  it is for root and the user who runs `serve`, or
                                  on a host cluster for the Pods of this namespace.
                                type: boolean
                            type: object
                          mirrors:
                            description: Servers to ask before a registry itself.
                              An http:// endpoint also serves for a registry without
                              TLS.
                            items:
                              properties:
                                endpoints:
                                  description: URLs such as https://mirror.example.com,
                                    tried in this order. One with a path includes
                                    the /v2.
                                  items:
                                    maxLength: 253
                                    pattern: ^https?://[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$
                                    type: string
                                  maxItems: 4
                                  minItems: 1
                                  type: array
                                registry:
                                  description: The registry as images name it, such
                                    as docker.io.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?(:[0-9]{1,5})?$
                                  type: string
                              required:
                              - endpoints
                              - registry
                              type: object
                            maxItems: 16
                            type: array
                        type: object
                      storage:
                        description: The StorageClass `nestkube`, whose volumes are
                          on every node.
                        properties:
                          defaultClass:
                            default: true
                            description: Whether claims that name no class get this
                              one.
                            type: boolean
                        type: object
                    type: object
                required:
                - accelerator
                - caHash
                - clusterUID
                - dns
                - egress
                - host
                - image
                - initializedAt
                - nodes
                - pools
                - resolved
                - schedulable
                type: object
              takenAt:
                description: When the nodes were paused.
                format: date-time
                type: string
            type: object
        required:
        - spec
        title: LocalClusterSnapshot
        type: object
        x-kubernetes-validations:
        - message: metadata.name must have at most 63 characters, and no dot
          rule: size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: nestkube/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    nestkube.dev/system-namespace: nestkube-system
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: 0.1.0
  name: localclusterpools.nestkube.dev
spec:
  group: nestkube.dev
  names:
    categories:
    - nestkube
    kind: LocalClusterPool
    plural: localclusterpools
    shortNames:
    - lcp
    singular: localclusterpool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.size
      name: Size
      priority: 0
      type: integer
    - jsonPath: .status.ready
      name: Awake
      priority: 0
      type: integer
    - jsonPath: .status.hibernated
      name: Hibernated
      priority: 0
      type: integer
    - jsonPath: .status.claimed
      name: Claimed
      priority: 0
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      priority: 0
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: LocalClusters that are kept prepared for LocalClusterClaims.
        properties:
          spec:
            description: The clusters to keep prepared.
            properties:
              claimTTL:
                description: The `ttl` of claims that give none.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s,
                    1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: claimTTL must be between 1s and 8760h; leave it out for
                    no limit
                  rule: duration(self) > duration('0s') && duration(self) <= duration('8760h')
              maxSize:
                description: The most clusters that may exist, claimed ones included.
                  Unset means no limit.
                format: int64
                maximum: 1000
                minimum: 0
                type: integer
              renewAfter:
                description: 'With Fork: the age at which the pool''s own snapshot
                  is built anew, such as 12h. Unset means 24h.'
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s,
                    1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: renewAfter must be between 1s and 4320h
                  rule: duration(self) > duration('0s') && duration(self) <= duration('4320h')
              runningCount:
                description: How many of them to keep awake. The others are hibernated.
                  Unset means all.
                format: int64
                maximum: 200
                minimum: 0
                type: integer
              size:
                description: How many unclaimed clusters to keep. With 0, one is made
                  whenever a claim waits. `kubectl scale` sets it.
                format: int64
                maximum: 200
                minimum: 0
                type: integer
              strategy:
                default: Cold
                description: Cold boots each cluster, with keys of its own. Fork starts
                  all from one snapshot, so they share its keys.
                enum:
                - Cold
                - Fork
                type: string
              template:
                default: {}
                description: What each cluster is. Changing it replaces the unclaimed
                  ones.
                properties:
                  spec:
                    default: {}
                    description: A LocalCluster's spec. With `from`, the pool forks
                      that snapshot instead of building one.
                    properties:
                      acceleration:
                        description: Auto uses KVM where it can run a guest, and emulates
                          elsewhere. Unset means Auto.
                        enum:
                        - Auto
                        - KVM
                        - Emulated
                        type: string
                      certSANs:
                        description: 'Up to 32 more names for the API server''s certificate:
                          lower-case DNS names, which may start with `*.`, and IP
                          addresses. It always has localhost, 127.0.0.1, ::1 and the
                          host of each kubeconfig. A change restarts nothing.'
                        items:
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: certSANs must be IP addresses, or lower-case
                              DNS names such as api.example.com or *.example.com,
                              with no scheme or port
                            rule: isIP(self) || self.matches(r'^(\*\.)?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$')
                              && !self.matches('^[0-9.]+$')
                        maxItems: 32
                        type: array
                      controlPlane:
                        default: {}
                        description: The control-plane nodes.
                        properties:
                          autoRepair:
                            default: true
                            description: Whether to repair a node that hangs or stays
                              NotReady, and to replace one whose disk or host is lost.
                            type: boolean
                          drainTimeout:
                            description: How long a leaving control-plane node's pods
                              may resist eviction before it is removed anyway. Unset
                              means no limit.
                            maxLength: 20
                            minLength: 2
                            pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                            type: string
                            x-kubernetes-validations:
                            - message: must be whole hours, minutes and seconds, such
                                as 90s, 1h30m or 48h
                              rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                            - message: drainTimeout must be at most 24h
                              rule: duration(self) <= duration('24h')
                          machine:
                            description: The size of each control-plane VM.
                            properties:
                              cpus:
                                description: Virtual CPUs. Unset means 2.
                                format: int64
                                maximum: 64
                                minimum: 2
                                type: integer
                              disk:
                                description: Size of the root disk, which takes host
                                  space only as it is written. Unset means 20Gi. A
                                  control-plane node has a second disk of this size,
                                  for volumes, loaded images and the registry.
                                maxLength: 24
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: disk must be between 4Gi and 2Ti; give
                                    a unit, as in 4Gi
                                  rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('4Gi'))
                                    && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                              extraDisks:
                                description: Empty disks, each at /dev/disk/by-id/virtio-NAME.
                                  They go with their node, and are part of snapshots.
                                items:
                                  properties:
                                    name:
                                      description: The disk's serial number.
                                      maxLength: 20
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                      type: string
                                    size:
                                      description: Its size, which takes host space
                                        only as it is written.
                                      maxLength: 24
                                      pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                      x-kubernetes-int-or-string: true
                                      x-kubernetes-validations:
                                      - message: size must be between 1Mi and 2Ti;
                                          give a unit, as in 4Gi
                                        rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Mi'))
                                          && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                                  required:
                                  - name
                                  - size
                                  type: object
                                maxItems: 8
                                type: array
                                x-kubernetes-list-map-keys:
                                - name
                                x-kubernetes-list-type: map
                              image:
                                description: The node image that `nestkube image build
                                  --name` has made. Unset means the standard one.
                                maxLength: 40
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              memory:
                                description: Memory, such as 2Gi. Unset means 2Gi.
                                maxLength: 24
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: memory must be between 1800Mi and 512Gi;
                                    give a unit, as in 4Gi
                                  rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1800Mi'))
                                    && !quantity(string(self)).isGreaterThan(quantity('512Gi'))
                              nestedVirtualization:
                                description: True gives the node a /dev/kvm of its
                                  own. Unset means false.
                                type: boolean
                              performanceCounters:
                                description: True gives the node the CPU's performance
                                  counters, for `perf` and profilers, where the host
                                  has them. It needs KVM. Unset means false.
                                type: boolean
                            type: object
                          repairAction:
                            description: What is done to a node that stays NotReady.
                              Replace destroys its disks. Unset means Reboot.
                            enum:
                            - Reboot
                            - Replace
                            type: string
                          repairAfter:
                            default: 5m
                            description: How long a node must be so before it is repaired,
                              such as 90s or 1h.
                            maxLength: 20
                            minLength: 2
                            pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                            type: string
                            x-kubernetes-validations:
                            - message: must be whole hours, minutes and seconds, such
                                as 90s, 1h30m or 48h
                              rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                            - message: repairAfter must be between 10s and 24h; set
                                autoRepair to false for never
                              rule: duration(self) >= duration('10s') && duration(self)
                                <= duration('24h')
                          replicas:
                            description: 'The number of control-plane nodes, each
                              with a member of etcd: 1, 3 or 5. It can be changed.
                              Unset means 1, and in a fork no change.'
                            format: int64
                            maximum: 5
                            minimum: 1
                            type: integer
                            x-kubernetes-validations:
                            - message: replicas must be 1, 3 or 5, since an even number
                                survives no more failures than the one below
                              rule: self % 2 == 1
                          schedulable:
                            default: Auto
                            description: Whether ordinary pods run on the control
                              plane. Auto allows them while the cluster has no workers.
                            enum:
                            - Auto
                            - Always
                            - Never
                            type: string
                        type: object
                      dns:
                        default: {}
                        description: Name resolution in the cluster, and how it is
                          proved.
                        properties:
                          checkNames:
                            description: Outside names that must resolve to an IPv4
                              address, from every node, for DNSHealthy to be True.
                            items:
                              maxLength: 253
                              pattern: ^[A-Za-z0-9_][-A-Za-z0-9_]{0,62}(\.[A-Za-z0-9_][-A-Za-z0-9_]{0,62})*\.?$
                              type: string
                            maxItems: 16
                            type: array
                          domain:
                            description: The cluster's DNS domain. Unset means cluster.local.
                            maxLength: 100
                            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$
                            type: string
                            x-kubernetes-validations:
                            - message: domain cannot be a zone that nestkube or reverse
                                lookups need
                              rule: '![''internal'', ''nestkube.internal'', ''gateway.nestkube.internal'',
                                ''arpa'', ''in-addr.arpa'', ''ip6.arpa''].exists(reserved,
                                reserved == self)'
                          repair:
                            default: true
                            description: Whether to replace a CoreDNS pod that is
                              unreachable at an address outside the pod range.
                            type: boolean
                          upstreams:
                            description: Addresses of the DNS servers that answer
                              for outside names. Empty follows the host's resolvers
                              as they change.
                            items:
                              maxLength: 45
                              type: string
                              x-kubernetes-validations:
                              - message: upstreams must be IP addresses, without a
                                  port
                                rule: isIP(self)
                            maxItems: 4
                            type: array
                        type: object
                      expiryAction:
                        default: Delete
                        description: What happens at expiry. Hibernate suits GitOps,
                          which recreates what is deleted; a longer `ttl` then resumes
                          the cluster.
                        enum:
                        - Delete
                        - Hibernate
                        type: string
                      expose:
                        description: The Service in front of the cluster's API, its
                          node access and `network.ports`. It exists only on a host
                          cluster, in nestkube's namespace.
                        properties:
                          annotations:
                            additionalProperties:
                              maxLength: 2048
                              type: string
                            description: Annotations of the Service, such as those
                              that a load balancer reads.
                            maxProperties: 32
                            type: object
                            x-kubernetes-validations:
                            - message: annotations must have keys such as example.com/tier,
                                and none under nestkube.dev/
                              rule: self.all(key, !format.qualifiedName().validate(key).hasValue()
                                && !key.startsWith('nestkube.dev/'))
                          type:
                            default: ClusterIP
                            description: ClusterIP serves the host cluster's Pods.
                              The other two also serve clients outside it.
                            enum:
                            - ClusterIP
                            - NodePort
                            - LoadBalancer
                            type: string
                        type: object
                      from:
                        description: Makes the cluster a fork. The fixed settings
                          that are unset are then the snapshot's.
                        properties:
                          snapshot:
                            description: A LocalClusterSnapshot in this namespace.
                              It need not exist yet.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - snapshot
                        type: object
                      kubeadm:
                        description: Settings of Kubernetes' own components.
                        properties:
                          extraArgs:
                            description: Flags of the components, without their dashes.
                              They win over nestkube's own.
                            properties:
                              apiServer:
                                additionalProperties:
                                  maxLength: 1024
                                  pattern: ^[^\x00]*$
                                  type: string
                                description: Of kube-apiserver.
                                maxProperties: 32
                                type: object
                                x-kubernetes-validations:
                                - message: a flag is named without its leading dashes,
                                    as in audit-log-maxage
                                  rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                              controllerManager:
                                additionalProperties:
                                  maxLength: 1024
                                  pattern: ^[^\x00]*$
                                  type: string
                                description: Of kube-controller-manager.
                                maxProperties: 32
                                type: object
                                x-kubernetes-validations:
                                - message: a flag is named without its leading dashes,
                                    as in audit-log-maxage
                                  rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                              etcd:
                                additionalProperties:
                                  maxLength: 1024
                                  pattern: ^[^\x00]*$
                                  type: string
                                description: Of etcd.
                                maxProperties: 32
                                type: object
                                x-kubernetes-validations:
                                - message: a flag is named without its leading dashes,
                                    as in audit-log-maxage
                                  rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                              kubelet:
                                additionalProperties:
                                  maxLength: 1024
                                  pattern: ^[^\s"'\\$]*$
                                  type: string
                                description: Of every kubelet. A value has no space,
                                  quote, backslash or dollar sign.
                                maxProperties: 32
                                type: object
                                x-kubernetes-validations:
                                - message: a flag is named without its leading dashes,
                                    as in audit-log-maxage
                                  rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                              scheduler:
                                additionalProperties:
                                  maxLength: 1024
                                  pattern: ^[^\x00]*$
                                  type: string
                                description: Of kube-scheduler.
                                maxProperties: 32
                                type: object
                                x-kubernetes-validations:
                                - message: a flag is named without its leading dashes,
                                    as in audit-log-maxage
                                  rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                            type: object
                          featureGates:
                            additionalProperties:
                              type: boolean
                            description: Feature gates of Kubernetes, for every component.
                              Those of kubeadm itself go to kubeadm.
                            maxProperties: 64
                            type: object
                            x-kubernetes-validations:
                            - message: featureGates must have names such as InPlacePodVerticalScaling
                              rule: self.all(key, key.matches('^[A-Z][A-Za-z0-9]{0,99}$'))
                          patches:
                            description: Patches of the static pods and the kubelets'
                              configuration, applied in this order.
                            items:
                              properties:
                                patch:
                                  description: The patch, as YAML or JSON.
                                  maxLength: 8192
                                  minLength: 1
                                  type: string
                                target:
                                  description: What it changes.
                                  enum:
                                  - etcd
                                  - kube-apiserver
                                  - kube-controller-manager
                                  - kube-scheduler
                                  - kubeletconfiguration
                                  type: string
                                type:
                                  default: strategic
                                  description: How it is read.
                                  enum:
                                  - strategic
                                  - merge
                                  - json
                                  type: string
                              required:
                              - patch
                              - target
                              type: object
                            maxItems: 16
                            type: array
                        type: object
                      kubernetesVersion:
                        description: The Kubernetes version, with or without the v.
                          Raising it upgrades the cluster, by at most one minor version.
                          Unset means v1.34.3 at creation, and no change later.
                        maxLength: 16
                        pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+$
                        type: string
                        x-kubernetes-validations:
                        - message: kubernetesVersion must be a version with three
                            numbers, such as 1.34.3
                          rule: self.matches('^v?[0-9]+[.][0-9]+[.][0-9]+$')
                      manifests:
                        description: Objects to apply in the cluster, in this order,
                          before it is Ready and whenever they change. None is ever
                          deleted.
                        items:
                          properties:
                            configMap:
                              description: A ConfigMap in this namespace. Each value
                                is YAML or JSON, and they are applied in the order
                                of their keys.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            secret:
                              description: Likewise a Secret.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: each of manifests names either a configMap or
                              a secret
                            rule: has(self.configMap) != has(self.secret)
                        maxItems: 16
                        type: array
                      mounts:
                        description: Host folders that every node shares. A cluster
                          that has any cannot be snapshotted or hibernated.
                        items:
                          properties:
                            hostPath:
                              description: A folder on the host, under one that the
                                admin has allowed with --allow-mount.
                              maxLength: 1024
                              pattern: ^/[^\x00]*$
                              type: string
                            nodePath:
                              description: Where every node has it, such as /mnt/src.
                                Pods reach it as a hostPath volume.
                              maxLength: 255
                              pattern: ^(/[A-Za-z0-9_][-A-Za-z0-9._]*)+$
                              type: string
                              x-kubernetes-validations:
                              - message: nodePath would hide a part of the node's
                                  system; try /mnt/NAME
                                rule: '!self.matches(''^/((bin|boot|dev|etc|lib|lib64|proc|run|sbin|sys|usr|opt/cni|srv/nestkube|var/run|var/log/(pods|containers)|var/lib/(cni|containerd|docker-registry|etcd|kubelet|nestkube|nfs))(/.*)?|opt|srv|var|var/lib|var/log)$'')'
                            readOnly:
                              default: false
                              description: Whether the host refuses every write.
                              type: boolean
                          required:
                          - hostPath
                          - nodePath
                          type: object
                        maxItems: 8
                        type: array
                        x-kubernetes-list-map-keys:
                        - nodePath
                        x-kubernetes-list-type: map
                      network:
                        default: {}
                        description: The cluster's own network. Its ranges may overlap
                          the host's and other clusters'.
                        properties:
                          bridge:
                            description: 'For Bridged: the LAN. `nodeCIDR` is then
                              a part of it that nothing else uses.'
                            properties:
                              lanCIDR:
                                description: The whole IPv4 range of its LAN, such
                                  as 192.168.1.0/24.
                                maxLength: 18
                                type: string
                                x-kubernetes-validations:
                                - message: lanCIDR must be an IPv4 range of /8 or
                                    less with no host bits, such as 192.168.1.0/24
                                  rule: isCIDR(self) && cidr(self).ip().family() ==
                                    4 && cidr(self) == cidr(self).masked() && cidr(self).prefixLength()
                                    >= 8
                              name:
                                description: A bridge of the host, which the admin
                                  has allowed with --allow-bridge.
                                maxLength: 15
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                type: string
                            required:
                            - lanCIDR
                            - name
                            type: object
                          cni:
                            description: Builtin is the standard bridge plugin with
                              static routes. With None, bring your own in `manifests`.
                              Unset means Builtin.
                            enum:
                            - Builtin
                            - None
                            type: string
                          egress:
                            default: Allow
                            description: Deny lets no packet leave the cluster, except
                              to hostServices. Outside names then resolve only through
                              dns.upstreams.
                            enum:
                            - Allow
                            - Deny
                            type: string
                          hostServices:
                            description: Up to 64 ports of the host's loopback that
                              pods and nodes reach at host.nestkube.internal. For
                              bare metal only. It can be changed.
                            items:
                              properties:
                                port:
                                  description: A TCP port on the host's loopback.
                                  format: int64
                                  maximum: 65535
                                  minimum: 1
                                  type: integer
                              required:
                              - port
                              type: object
                            maxItems: 64
                            type: array
                            x-kubernetes-list-map-keys:
                            - port
                            x-kubernetes-list-type: map
                          kubeProxy:
                            description: How kube-proxy implements Services. With
                              None, bring a replacement in `manifests`. Unset means
                              NFTables.
                            enum:
                            - NFTables
                            - IPTables
                            - None
                            type: string
                          mode:
                            default: Isolated
                            description: Isolated gives the cluster a network namespace
                              of its own, reached through published ports. Bridged
                              also puts its nodes on a LAN.
                            enum:
                            - Isolated
                            - Bridged
                            type: string
                          nodeCIDR:
                            description: The IPv4 range of node addresses. Eleven
                              of them are not for nodes. Unset means 10.213.0.0/24.
                            maxLength: 18
                            type: string
                            x-kubernetes-validations:
                            - message: nodeCIDR must be an IPv4 range from /16 to
                                /28 with no host bits, such as 10.213.0.0/24
                              rule: isCIDR(self) && cidr(self).ip().family() == 4
                                && cidr(self) == cidr(self).masked() && cidr(self).prefixLength()
                                >= 16 && cidr(self).prefixLength() <= 28
                            - message: nodeCIDR cannot hold loopback, link-local,
                                multicast or reserved addresses
                              rule: '!isCIDR(self) || ![''0.0.0.0/8'', ''127.0.0.0/8'',
                                ''169.254.0.0/16'', ''224.0.0.0/3''].exists(special,
                                cidr(special).containsCIDR(cidr(self)) || cidr(self).containsCIDR(cidr(special)))'
                          podCIDR:
                            description: The IPv4 range of pod addresses. Each node
                              takes one /24. Unset means 10.244.0.0/16.
                            maxLength: 18
                            type: string
                            x-kubernetes-validations:
                            - message: podCIDR must be an IPv4 range from /8 to /24
                                with no host bits, such as 10.244.0.0/16
                              rule: isCIDR(self) && cidr(self).ip().family() == 4
                                && cidr(self) == cidr(self).masked() && cidr(self).prefixLength()
                                >= 8 && cidr(self).prefixLength() <= 24
                            - message: podCIDR cannot hold loopback, link-local, multicast
                                or reserved addresses
                              rule: '!isCIDR(self) || ![''0.0.0.0/8'', ''127.0.0.0/8'',
                                ''169.254.0.0/16'', ''224.0.0.0/3''].exists(special,
                                cidr(special).containsCIDR(cidr(self)) || cidr(self).containsCIDR(cidr(special)))'
                          ports:
                            description: Fixes the host ports of node ports. All others
                              get a free one. On a host cluster, only these are open
                              to other namespaces and to `expose`.
                            items:
                              properties:
                                hostPort:
                                  description: The port on the host. On a host cluster,
                                    that of the cluster's Service.
                                  format: int64
                                  maximum: 65535
                                  minimum: 1
                                  type: integer
                                name:
                                  description: What the port is called in messages.
                                  maxLength: 15
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                nodePort:
                                  description: The port on the nodes. No Service need
                                    have it yet.
                                  format: int64
                                  maximum: 65535
                                  minimum: 1
                                  type: integer
                                  x-kubernetes-validations:
                                  - message: nodePort cannot be 10241, which is the
                                      registry's; use registries.local.hostPort
                                    rule: self != 10241
                                protocol:
                                  default: TCP
                                  description: The protocol of both.
                                  enum:
                                  - TCP
                                  - UDP
                                  type: string
                              required:
                              - hostPort
                              - name
                              - nodePort
                              type: object
                            maxItems: 32
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                            x-kubernetes-validations:
                            - message: ports cannot have the same nodePort and protocol
                                twice
                              rule: self.all(a, self.exists_one(b, a.nodePort == b.nodePort
                                && a.protocol == b.protocol))
                            - message: ports cannot have the same hostPort and protocol
                                twice
                              rule: self.all(a, self.exists_one(b, a.hostPort == b.hostPort
                                && a.protocol == b.protocol))
                          serviceCIDR:
                            description: The IPv4 range of Service addresses. Unset
                              means 10.96.0.0/16.
                            maxLength: 18
                            type: string
                            x-kubernetes-validations:
                            - message: serviceCIDR must be an IPv4 range from /12
                                to /27 with no host bits, such as 10.96.0.0/16
                              rule: isCIDR(self) && cidr(self).ip().family() == 4
                                && cidr(self) == cidr(self).masked() && cidr(self).prefixLength()
                                >= 12 && cidr(self).prefixLength() <= 27
                            - message: serviceCIDR cannot hold loopback, link-local,
                                multicast or reserved addresses
                              rule: '!isCIDR(self) || ![''0.0.0.0/8'', ''127.0.0.0/8'',
                                ''169.254.0.0/16'', ''224.0.0.0/3''].exists(special,
                                cidr(special).containsCIDR(cidr(self)) || cidr(self).containsCIDR(cidr(special)))'
                        type: object
                        x-kubernetes-validations:
                        - message: mode Bridged and bridge go together
                          rule: (self.?mode.orValue('') == 'Bridged') == has(self.bridge)
                        - message: mode Bridged needs a nodeCIDR inside bridge.lanCIDR
                          rule: '!has(self.bridge) || has(self.nodeCIDR) && (!isCIDR(self.nodeCIDR)
                            || !isCIDR(self.bridge.lanCIDR) || cidr(self.bridge.lanCIDR).containsCIDR(cidr(self.nodeCIDR)))'
                        - message: mode Bridged cannot have egress Deny, since the
                            nodes reach the LAN without the gateway
                          rule: '!has(self.bridge) || self.egress == ''Allow'''
                        - message: nodeCIDR and podCIDR must not overlap; unset, they
                            are 10.213.0.0/24 and 10.244.0.0/16
                          rule: '!isCIDR((has(self.nodeCIDR) ? self.nodeCIDR : ''10.213.0.0/24''))
                            || !isCIDR((has(self.podCIDR) ? self.podCIDR : ''10.244.0.0/16''))
                            || !(cidr((has(self.nodeCIDR) ? self.nodeCIDR : ''10.213.0.0/24'')).containsCIDR(cidr((has(self.podCIDR)
                            ? self.podCIDR : ''10.244.0.0/16''))) || cidr((has(self.podCIDR)
                            ? self.podCIDR : ''10.244.0.0/16'')).containsCIDR(cidr((has(self.nodeCIDR)
                            ? self.nodeCIDR : ''10.213.0.0/24''))))'
                        - message: nodeCIDR and serviceCIDR must not overlap; unset,
                            they are 10.213.0.0/24 and 10.96.0.0/16
                          rule: '!isCIDR((has(self.nodeCIDR) ? self.nodeCIDR : ''10.213.0.0/24''))
                            || !isCIDR((has(self.serviceCIDR) ? self.serviceCIDR :
                            ''10.96.0.0/16'')) || !(cidr((has(self.nodeCIDR) ? self.nodeCIDR
                            : ''10.213.0.0/24'')).containsCIDR(cidr((has(self.serviceCIDR)
                            ? self.serviceCIDR : ''10.96.0.0/16''))) || cidr((has(self.serviceCIDR)
                            ? self.serviceCIDR : ''10.96.0.0/16'')).containsCIDR(cidr((has(self.nodeCIDR)
                            ? self.nodeCIDR : ''10.213.0.0/24''))))'
                        - message: podCIDR and serviceCIDR must not overlap; unset,
                            they are 10.244.0.0/16 and 10.96.0.0/16
                          rule: '!isCIDR((has(self.podCIDR) ? self.podCIDR : ''10.244.0.0/16''))
                            || !isCIDR((has(self.serviceCIDR) ? self.serviceCIDR :
                            ''10.96.0.0/16'')) || !(cidr((has(self.podCIDR) ? self.podCIDR
                            : ''10.244.0.0/16'')).containsCIDR(cidr((has(self.serviceCIDR)
                            ? self.serviceCIDR : ''10.96.0.0/16''))) || cidr((has(self.serviceCIDR)
                            ? self.serviceCIDR : ''10.96.0.0/16'')).containsCIDR(cidr((has(self.podCIDR)
                            ? self.podCIDR : ''10.244.0.0/16''))))'
                      paused:
                        default: false
                        description: While true, the operator neither changes nor
                          observes the cluster. Its VMs keep running, and deletion
                          still works.
                        type: boolean
                      placement:
                        description: 'On a host cluster: the hosts of the control
                          plane, and of each pool that has no placement of its own.
                          Unset means Pack on any host, and in a fork the snapshot''s.'
                        properties:
                          nodeSelector:
                            additionalProperties:
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                            description: The labels that a host's Node must have.
                              A node whose host does not have them is replaced.
                            maxProperties: 32
                            type: object
                            x-kubernetes-validations:
                            - message: nodeSelector must have keys such as tier or
                                example.com/tier
                              rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                          policy:
                            default: Pack
                            description: Pack keeps the VMs on one host. Spread gives
                              each control-plane node a host of its own, and evens
                              the workers out. A change applies to new nodes.
                            enum:
                            - Pack
                            - Spread
                            type: string
                          tolerations:
                            description: The taints that a host's Node may have, besides
                              those that the admin tolerates for all VMs.
                            items:
                              description: A toleration, as on a Pod.
                              properties:
                                effect:
                                  description: The taint's effect. Unset means every
                                    effect.
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  type: string
                                key:
                                  description: The taint's key.
                                  maxLength: 317
                                  type: string
                                  x-kubernetes-validations:
                                  - message: key must look like dedicated or example.com/dedicated
                                    rule: '!format.qualifiedName().validate(self).hasValue()'
                                  - message: key cannot be under node.kubernetes.io/,
                                      which Kubernetes manages
                                    rule: '!self.startsWith(''node.kubernetes.io/'')'
                                operator:
                                  default: Equal
                                  description: Equal tolerates one value, and Exists
                                    all.
                                  enum:
                                  - Equal
                                  - Exists
                                  type: string
                                value:
                                  description: 'For Equal: the taint''s value.'
                                  maxLength: 63
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                  type: string
                              required:
                              - key
                              type: object
                              x-kubernetes-validations:
                              - message: the operator Exists takes no value
                                rule: self.operator != 'Exists' || self.?value.orValue('')
                                  == ''
                            maxItems: 16
                            type: array
                        type: object
                      powerState:
                        default: Running
                        description: Hibernated saves the nodes' memory to disk and
                          ends their VMs, once the cluster has been Ready. Stopped
                          shuts the nodes down and keeps their disks. Running brings
                          them back.
                        enum:
                        - Running
                        - Hibernated
                        - Stopped
                        type: string
                      proxy:
                        description: The proxy through which nodes pull images. The
                          cluster's own ranges and names bypass it.
                        properties:
                          httpProxy:
                            description: The proxy for plain HTTP, such as http://proxy.example.com:3128.
                            maxLength: 253
                            pattern: ^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$
                            type: string
                            x-kubernetes-validations:
                            - message: to a node, loopback is itself; the host's is
                                host.nestkube.internal
                              rule: '!self.matches(''(://|@)(localhost|127[.][0-9.]+)(:[0-9]+)?(/|$)'')'
                            - message: all who may view this object could read a login
                                in httpProxy; put it in a Secret, and name that in
                                httpProxySecret
                              rule: '!self.contains(''@'')'
                          httpProxySecret:
                            description: 'The login for `httpProxy`: a Secret in this
                              namespace, with the keys username and password.'
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          httpsProxy:
                            description: The proxy for HTTPS.
                            maxLength: 253
                            pattern: ^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$
                            type: string
                            x-kubernetes-validations:
                            - message: to a node, loopback is itself; the host's is
                                host.nestkube.internal
                              rule: '!self.matches(''(://|@)(localhost|127[.][0-9.]+)(:[0-9]+)?(/|$)'')'
                            - message: all who may view this object could read a login
                                in httpsProxy; put it in a Secret, and name that in
                                httpsProxySecret
                              rule: '!self.contains(''@'')'
                          httpsProxySecret:
                            description: Likewise for `httpsProxy`. It may be the
                              same Secret.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          noProxy:
                            description: More names, domains and ranges that bypass
                              it, with commas between them.
                            maxLength: 2048
                            pattern: ^[-A-Za-z0-9._*:/, ]*$
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: httpProxySecret needs httpProxy
                          rule: '!has(self.httpProxySecret) || has(self.httpProxy)'
                        - message: httpsProxySecret needs httpsProxy
                          rule: '!has(self.httpsProxySecret) || has(self.httpsProxy)'
                      registries:
                        description: Where nodes pull images from.
                        properties:
                          certificateAuthorities:
                            description: Certificates in PEM that nodes trust for
                              registries, mirrors and the proxy, besides the usual
                              ones.
                            items:
                              maxLength: 16384
                              pattern: ^\s*(-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END
                                CERTIFICATE-----\s*)+$
                              type: string
                            maxItems: 8
                            type: array
                          credentials:
                            description: Logins with which every node pulls, so that
                              pods need no imagePullSecrets.
                            items:
                              properties:
                                secret:
                                  description: A Secret in this namespace, as `kubectl
                                    create secret docker-registry` makes it.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - secret
                              type: object
                            maxItems: 8
                            type: array
                          local:
                            description: Gives the cluster a registry of its own.
                              Push to `status.registry`, and use the same name in
                              pods.
                            properties:
                              hostPort:
                                description: Fixes its port, and with that its name.
                                  Unset means a free one.
                                format: int64
                                maximum: 65535
                                minimum: 1
                                type: integer
                              public:
                                description: Lets everyone who reaches its port push
                                  and pull, and lets `expose` cover it. Otherwise
                                  it is for root and the user who runs `serve`, or
                                  on a host cluster for the Pods of this namespace.
                                type: boolean
                            type: object
                          mirrors:
                            description: Servers to ask before a registry itself.
                              An http:// endpoint also serves for a registry without
                              TLS.
                            items:
                              properties:
                                endpoints:
                                  description: URLs such as https://mirror.example.com,
                                    tried in this order. One with a path includes
                                    the /v2.
                                  items:
                                    maxLength: 253
                                    pattern: ^https?://[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$
                                    type: string
                                    x-kubernetes-validations:
                                    - message: to a node, loopback is itself; the
                                        host's is host.nestkube.internal
                                      rule: '!self.matches(''(://|@)(localhost|127[.][0-9.]+)(:[0-9]+)?(/|$)'')'
                                  maxItems: 4
                                  minItems: 1
                                  type: array
                                registry:
                                  description: The registry as images name it, such
                                    as docker.io.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?(:[0-9]{1,5})?$
                                  type: string
                                  x-kubernetes-validations:
                                  - message: nestkube.local is the nodes' own, and
                                      has no mirror
                                    rule: self != 'nestkube.local'
                              required:
                              - endpoints
                              - registry
                              type: object
                            maxItems: 16
                            type: array
                            x-kubernetes-list-map-keys:
                            - registry
                            x-kubernetes-list-type: map
                        type: object
                      storage:
                        description: The StorageClass `nestkube`, whose volumes are
                          on every node.
                        properties:
                          defaultClass:
                            default: true
                            description: Whether claims that name no class get this
                              one.
                            type: boolean
                        type: object
                      ttl:
                        description: How long after its creation the cluster expires,
                          such as 4h. It can be changed. Unset means never, unless
                          a quota says otherwise.
                        maxLength: 20
                        minLength: 2
                        pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                        type: string
                        x-kubernetes-validations:
                        - message: must be whole hours, minutes and seconds, such
                            as 90s, 1h30m or 48h
                          rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                        - message: ttl must be between 1s and 8760h; leave it out
                            for no limit
                          rule: duration(self) > duration('0s') && duration(self)
                            <= duration('8760h')
                      workers:
                        description: Shorthand for a NodePool named after the cluster,
                          with the suffix -workers, which the cluster owns.
                        properties:
                          autoRepair:
                            default: true
                            description: Whether to repair a node that hangs or stays
                              NotReady, and to replace one whose disk or host is lost.
                            type: boolean
                          drainTimeout:
                            description: How long a leaving worker's pods may resist
                              eviction before it is removed anyway, such as 90s or
                              1h30m. Unset means no limit.
                            maxLength: 20
                            minLength: 2
                            pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                            type: string
                            x-kubernetes-validations:
                            - message: must be whole hours, minutes and seconds, such
                                as 90s, 1h30m or 48h
                              rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                            - message: drainTimeout must be at most 24h
                              rule: duration(self) <= duration('24h')
                          labels:
                            additionalProperties:
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                            description: Labels of the workers' Nodes. Role labels
                              work too.
                            maxProperties: 32
                            type: object
                            x-kubernetes-validations:
                            - message: labels must have keys such as tier or example.com/tier
                              rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                            - message: labels cannot set nestkube.dev/*, node-role.kubernetes.io/control-plane,
                                or a node's hostname, os or arch
                              rule: self.all(key, !key.startsWith('nestkube.dev/')
                                && !(key in ['kubernetes.io/hostname', 'kubernetes.io/os',
                                'kubernetes.io/arch', 'beta.kubernetes.io/os', 'beta.kubernetes.io/arch',
                                'node-role.kubernetes.io/control-plane']))
                          machine:
                            description: The size of each worker's VM. A change replaces
                              the workers, within `rollout`.
                            properties:
                              cpus:
                                description: Virtual CPUs. Unset means 2.
                                format: int64
                                maximum: 64
                                minimum: 1
                                type: integer
                              disk:
                                description: Size of the root disk, which takes host
                                  space only as it is written. Unset means 20Gi. A
                                  control-plane node has a second disk of this size,
                                  for volumes, loaded images and the registry.
                                maxLength: 24
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: disk must be between 4Gi and 2Ti; give
                                    a unit, as in 4Gi
                                  rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('4Gi'))
                                    && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                              extraDisks:
                                description: Empty disks, each at /dev/disk/by-id/virtio-NAME.
                                  They go with their node, and are part of snapshots.
                                items:
                                  properties:
                                    name:
                                      description: The disk's serial number.
                                      maxLength: 20
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                      type: string
                                    size:
                                      description: Its size, which takes host space
                                        only as it is written.
                                      maxLength: 24
                                      pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                      x-kubernetes-int-or-string: true
                                      x-kubernetes-validations:
                                      - message: size must be between 1Mi and 2Ti;
                                          give a unit, as in 4Gi
                                        rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Mi'))
                                          && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                                  required:
                                  - name
                                  - size
                                  type: object
                                maxItems: 8
                                type: array
                                x-kubernetes-list-map-keys:
                                - name
                                x-kubernetes-list-type: map
                              image:
                                description: The node image that `nestkube image build
                                  --name` has made. Unset means the standard one.
                                maxLength: 40
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              memory:
                                description: Memory, such as 2Gi. Unset means 2Gi.
                                maxLength: 24
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: memory must be between 512Mi and 512Gi;
                                    give a unit, as in 4Gi
                                  rule: isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('512Mi'))
                                    && !quantity(string(self)).isGreaterThan(quantity('512Gi'))
                              nestedVirtualization:
                                description: True gives the node a /dev/kvm of its
                                  own. Unset means false.
                                type: boolean
                              performanceCounters:
                                description: True gives the node the CPU's performance
                                  counters, for `perf` and profilers, where the host
                                  has them. It needs KVM. Unset means false.
                                type: boolean
                            type: object
                          placement:
                            description: 'On a host cluster: the workers'' hosts.
                              It replaces the whole of the cluster''s placement.'
                            properties:
                              nodeSelector:
                                additionalProperties:
                                  maxLength: 63
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                  type: string
                                description: The labels that a host's Node must have.
                                  A node whose host does not have them is replaced.
                                maxProperties: 32
                                type: object
                                x-kubernetes-validations:
                                - message: nodeSelector must have keys such as tier
                                    or example.com/tier
                                  rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                              policy:
                                default: Pack
                                description: Pack keeps the VMs on one host. Spread
                                  gives each control-plane node a host of its own,
                                  and evens the workers out. A change applies to new
                                  nodes.
                                enum:
                                - Pack
                                - Spread
                                type: string
                              tolerations:
                                description: The taints that a host's Node may have,
                                  besides those that the admin tolerates for all VMs.
                                items:
                                  description: A toleration, as on a Pod.
                                  properties:
                                    effect:
                                      description: The taint's effect. Unset means
                                        every effect.
                                      enum:
                                      - NoSchedule
                                      - PreferNoSchedule
                                      - NoExecute
                                      type: string
                                    key:
                                      description: The taint's key.
                                      maxLength: 317
                                      type: string
                                      x-kubernetes-validations:
                                      - message: key must look like dedicated or example.com/dedicated
                                        rule: '!format.qualifiedName().validate(self).hasValue()'
                                      - message: key cannot be under node.kubernetes.io/,
                                          which Kubernetes manages
                                        rule: '!self.startsWith(''node.kubernetes.io/'')'
                                    operator:
                                      default: Equal
                                      description: Equal tolerates one value, and
                                        Exists all.
                                      enum:
                                      - Equal
                                      - Exists
                                      type: string
                                    value:
                                      description: 'For Equal: the taint''s value.'
                                      maxLength: 63
                                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                      type: string
                                  required:
                                  - key
                                  type: object
                                  x-kubernetes-validations:
                                  - message: the operator Exists takes no value
                                    rule: self.operator != 'Exists' || self.?value.orValue('')
                                      == ''
                                maxItems: 16
                                type: array
                            type: object
                          removeFirst:
                            description: The nodes that a scale-down or a rollout
                              removes before all others, such as worker-2.
                            items:
                              maxLength: 20
                              pattern: ^(control-plane|worker)-[1-9]?[0-9]$
                              type: string
                            maxItems: 99
                            type: array
                          repairAction:
                            description: What is done to a node that stays NotReady.
                              Replace destroys its disks. Unset means Reboot.
                            enum:
                            - Reboot
                            - Replace
                            type: string
                          repairAfter:
                            default: 5m
                            description: How long a node must be so before it is repaired,
                              such as 90s or 1h.
                            maxLength: 20
                            minLength: 2
                            pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                            type: string
                            x-kubernetes-validations:
                            - message: must be whole hours, minutes and seconds, such
                                as 90s, 1h30m or 48h
                              rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                            - message: repairAfter must be between 10s and 24h; set
                                autoRepair to false for never
                              rule: duration(self) >= duration('10s') && duration(self)
                                <= duration('24h')
                          replicas:
                            description: The number of workers. When set, it overrides
                              direct changes to the pool. When unset, the pool starts
                              with 1 and owns its count.
                            format: int64
                            maximum: 99
                            minimum: 0
                            type: integer
                          rollout:
                            default:
                              maxSurge: 1
                              maxUnavailable: 0
                            description: How fast workers are replaced after a change
                              of `machine` or of the cluster's version.
                            properties:
                              maxSurge:
                                default: 1
                                description: How many VMs the pool may have beyond
                                  `replicas`.
                                format: int64
                                maximum: 99
                                minimum: 0
                                type: integer
                              maxUnavailable:
                                default: 0
                                description: How many fewer than `replicas` may be
                                  Ready.
                                format: int64
                                maximum: 99
                                minimum: 0
                                type: integer
                            type: object
                            x-kubernetes-validations:
                            - message: maxSurge and maxUnavailable cannot both be
                                0, since no worker could then be replaced
                              rule: self.maxSurge > 0 || self.maxUnavailable > 0
                          taints:
                            description: Taints of the workers' Nodes.
                            items:
                              description: A taint, as on a Node.
                              properties:
                                effect:
                                  description: What happens to pods that do not tolerate
                                    the taint.
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  type: string
                                key:
                                  description: The taint's key, in the form of a label
                                    key.
                                  maxLength: 317
                                  type: string
                                  x-kubernetes-validations:
                                  - message: key must look like dedicated or example.com/dedicated
                                    rule: '!format.qualifiedName().validate(self).hasValue()'
                                  - message: key cannot be under node.kubernetes.io/,
                                      which Kubernetes manages
                                    rule: '!self.startsWith(''node.kubernetes.io/'')'
                                value:
                                  description: The taint's value, in the form of a
                                    label value.
                                  maxLength: 63
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                  type: string
                              required:
                              - effect
                              - key
                              type: object
                            maxItems: 16
                            type: array
                            x-kubernetes-list-map-keys:
                            - key
                            - effect
                            x-kubernetes-list-type: map
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: a fork cannot be Bridged, since it has its parent's
                        addresses
                      rule: '!has(self.from) || !self.?network.?bridge.hasValue()'
                    - message: a cluster with mounts cannot be a fork or hibernate,
                        since a host folder's state cannot be saved
                      rule: size(self.?mounts.orValue([])) == 0 || !has(self.from)
                        && self.?powerState.orValue('') != 'Hibernated' && self.?expiryAction.orValue('')
                        != 'Hibernate'
                    - message: 'network.podCIDR is too small for workers.replicas
                        and controlPlane.replicas: each node takes a /24'
                      rule: '!self.?network.?podCIDR.hasValue() || !isCIDR(self.network.podCIDR)
                        || self.?controlPlane.?replicas.orValue(1) + (has(self.workers)
                        ? self.workers.?replicas.orValue(1) : 0) <= {18: 64, 19: 32,
                        20: 16, 21: 8, 22: 4, 23: 2, 24: 1}[?cidr(self.network.podCIDR).prefixLength()].orValue(100)'
                    - message: 'network.nodeCIDR is too small for workers.replicas
                        and controlPlane.replicas: eleven of its addresses are not
                        for nodes'
                      rule: '!self.?network.?nodeCIDR.hasValue() || !isCIDR(self.network.nodeCIDR)
                        || self.?controlPlane.?replicas.orValue(1) + (has(self.workers)
                        ? self.workers.?replicas.orValue(1) : 0) <= {26: 53, 27: 21,
                        28: 5}[?cidr(self.network.nodeCIDR).prefixLength()].orValue(100)'
                    - message: a template cannot set ttl, expiryAction, powerState
                        or paused; use claimTTL and runningCount
                      rule: '!has(self.ttl) && !self.?paused.orValue(false) && self.?powerState.orValue(''Running'')
                        == ''Running'' && self.?expiryAction.orValue(''Delete'') ==
                        ''Delete'''
                    - message: a template cannot be Bridged, since its clusters would
                        share addresses
                      rule: '!self.?network.?bridge.hasValue()'
                type: object
            required:
            - size
            type: object
            x-kubernetes-validations:
            - message: mounts need strategy Cold and no runningCount, since their
                state cannot be saved
              rule: size(self.?template.?spec.?mounts.orValue([])) == 0 || self.strategy
                == 'Cold' && !has(self.runningCount)
            - message: template.spec.from needs strategy Fork, since forks share their
                keys
              rule: '!self.?template.?spec.?from.hasValue() || self.strategy == ''Fork'''
            - message: Spread needs strategy Cold, since a cluster on several hosts
                cannot be snapshotted
              rule: self.strategy == 'Cold' || self.?template.?spec.?from.hasValue()
                || !(self.?template.?spec.?placement.?policy.orValue('Pack') == 'Spread'
                || self.?template.?spec.?workers.?placement.?policy.orValue('Pack')
                == 'Spread')
            - message: renewAfter needs strategy Fork, and no template.spec.from
              rule: '!has(self.renewAfter) || self.strategy == ''Fork'' && !self.?template.?spec.?from.hasValue()'
          status:
            default:
              observedGeneration: -1
            description: What the operator last observed.
            properties:
              claimed:
                default: 0
                description: The number of claimed clusters.
                format: int64
                minimum: 0
                type: integer
              conditions:
                description: Ready, Reconciling and Stalled. Ready is True when the
                  pool is as full as it may be.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              fullHosts:
                description: The hosts on which a fork could not start within the
                  last five minutes. New forks go elsewhere.
                items:
                  properties:
                    name:
                      description: The VMHost's name.
                      type: string
                    since:
                      description: When a fork was seen to wait for it.
                      format: date-time
                      type: string
                  required:
                  - name
                  - since
                  type: object
                type: array
              hibernated:
                default: 0
                description: How many of them are hibernated.
                format: int64
                minimum: 0
                type: integer
              observedGeneration:
                default: -1
                description: The generation that this status describes.
                format: int64
                type: integer
              ready:
                default: 0
                description: How many of them are awake and Ready.
                format: int64
                minimum: 0
                type: integer
              size:
                default: 0
                description: The number of unclaimed clusters.
                format: int64
                minimum: 0
                type: integer
              snapshot:
                description: The newest of the LocalClusterSnapshots that new clusters
                  are forked from. The pool has one on each host that it uses.
                type: string
              waiting:
                default: 0
                description: The number of claims that wait for a cluster.
                format: int64
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        title: LocalClusterPool
        type: object
        x-kubernetes-validations:
        - message: metadata.name must have at most 40 characters, and no dot
          rule: size(self.metadata.name) <= 40 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.size
        statusReplicasPath: .status.size
      status: {}
---
# Source: nestkube/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    nestkube.dev/system-namespace: nestkube-system
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: 0.1.0
  name: localclusterclaims.nestkube.dev
spec:
  group: nestkube.dev
  names:
    categories:
    - nestkube
    kind: LocalClusterClaim
    plural: localclusterclaims
    shortNames:
    - lcc
    singular: localclusterclaim
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.poolName
      name: Pool
      priority: 0
      type: string
    - jsonPath: .status.clusterName
      name: Cluster
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      priority: 0
      type: string
    - jsonPath: .status.expiresAt
      name: Expires
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Takes one cluster from a LocalClusterPool. Deleting the claim
          deletes the cluster.
        properties:
          spec:
            description: The wanted cluster.
            properties:
              poolName:
                description: The LocalClusterPool in this namespace. It need not exist
                  yet.
                maxLength: 40
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: poolName is fixed after creation
                  rule: self == oldSelf
              ttl:
                description: How long after it got its cluster the claim is deleted,
                  such as 30m. It can be changed. Unset means the pool's `claimTTL`.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s,
                    1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: ttl must be between 1s and 8760h; leave it out for no limit
                  rule: duration(self) > duration('0s') && duration(self) <= duration('8760h')
            required:
            - poolName
            type: object
            x-kubernetes-validations:
            - fieldPath: .poolName
              message: poolName is fixed after creation
              rule: self.?poolName.hasValue() == oldSelf.?poolName.hasValue()
          status:
            default:
              observedGeneration: -1
            description: What the operator last observed.
            properties:
              boundAt:
                description: When it got that.
                format: date-time
                type: string
              clusterName:
                description: The LocalCluster that the claim has got. It never gets
                  another.
                type: string
              conditions:
                description: Ready, Reconciling and Stalled, and Expiring if it has
                  an end.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              expiresAt:
                description: When the claim and its cluster are deleted.
                format: date-time
                type: string
              kubeconfigSecret:
                description: The Secret with the cluster's kubeconfig, under the same
                  keys as the cluster's own.
                type: string
              observedGeneration:
                default: -1
                description: The generation that this status describes.
                format: int64
                type: integer
              poolTTL:
                description: The pool's `claimTTL` at that time.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
              quotaTTLs:
                description: The quotas' lifetimes at that time. No later change of
                  a quota deletes it sooner.
                properties:
                  defaultTTL:
                    description: The shortest `defaultTTL`.
                    maxLength: 20
                    minLength: 2
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                    type: string
                  maxTTL:
                    description: The shortest `maxTTL`.
                    maxLength: 20
                    minLength: 2
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                    type: string
                type: object
              ticket:
                description: Orders the claims that were created in the same second.
                format: int64
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        title: LocalClusterClaim
        type: object
        x-kubernetes-validations:
        - message: metadata.name must have at most 63 characters, and no dot
          rule: size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: nestkube/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    nestkube.dev/system-namespace: nestkube-system
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: 0.1.0
  name: nodefaults.nestkube.dev
spec:
  group: nestkube.dev
  names:
    categories:
    - nestkube
    kind: NodeFault
    plural: nodefaults
    singular: nodefault
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      priority: 0
      type: string
    - jsonPath: .spec.nodeName
      name: Node
      priority: 0
      type: string
    - jsonPath: .spec.action
      name: Action
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=='Active')].status
      name: Active
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      priority: 0
      type: string
    - jsonPath: .status.endsAt
      name: Ends
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Breaks one node of a LocalCluster, until it is deleted or its
          time is up. Repair leaves that node alone.
        properties:
          spec:
            description: The wanted fault. Only `duration` can be changed.
            properties:
              action:
                description: PowerOff ends the VM without warning. Reset does so once,
                  and boots it again. Pause freezes it. Partition drops its packets.
                enum:
                - PowerOff
                - Reset
                - Pause
                - Partition
                type: string
                x-kubernetes-validations:
                - message: action is fixed after creation
                  rule: self == oldSelf
              clusterName:
                description: The LocalCluster in this namespace. It need not exist
                  yet.
                maxLength: 50
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: clusterName is fixed after creation
                  rule: self == oldSelf
              duration:
                description: How long the fault lasts once it has begun, such as 90s.
                  Unset means until it is deleted.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s,
                    1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: duration must be between 1s and 8760h; leave it out for
                    no limit
                  rule: duration(self) > duration('0s') && duration(self) <= duration('8760h')
              nodeName:
                description: The node, such as worker-1. The fault begins once that
                  has joined.
                maxLength: 20
                pattern: ^(control-plane|worker)-[1-9]?[0-9]$
                type: string
                x-kubernetes-validations:
                - message: nodeName is fixed after creation
                  rule: self == oldSelf
              peers:
                description: 'For Partition: the nodes that it is cut off from. Empty
                  cuts it off from everything, the cluster''s API included.'
                items:
                  maxLength: 20
                  pattern: ^(control-plane|worker)-[1-9]?[0-9]$
                  type: string
                maxItems: 99
                type: array
                x-kubernetes-validations:
                - message: peers is fixed after creation
                  rule: self == oldSelf
            required:
            - action
            - clusterName
            - nodeName
            type: object
            x-kubernetes-validations:
            - fieldPath: .clusterName
              message: clusterName is fixed after creation
              rule: self.?clusterName.hasValue() == oldSelf.?clusterName.hasValue()
            - fieldPath: .nodeName
              message: nodeName is fixed after creation
              rule: self.?nodeName.hasValue() == oldSelf.?nodeName.hasValue()
            - fieldPath: .action
              message: action is fixed after creation
              rule: self.?action.hasValue() == oldSelf.?action.hasValue()
            - fieldPath: .peers
              message: peers is fixed after creation
              rule: self.?peers.hasValue() == oldSelf.?peers.hasValue()
            - message: peers needs the action Partition
              rule: '!has(self.peers) || size(self.peers) == 0 || self.action == ''Partition'''
            - message: peers cannot have nodeName itself
              rule: '!has(self.peers) || !(self.nodeName in self.peers)'
          status:
            default:
              observedGeneration: -1
            description: What the operator last observed.
            properties:
              clusterUID:
                description: The UID of its cluster. A later cluster of the same name
                  is spared.
                type: string
              conditions:
                description: Active, which is True while the fault is in effect; and
                  Ready, Reconciling and Stalled. Ready stays True once it has healed.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              endsAt:
                description: When its `duration` is over.
                format: date-time
                type: string
              observedGeneration:
                default: -1
                description: The generation that this status describes.
                format: int64
                type: integer
              startedAt:
                description: When the fault was first seen to be in effect.
                format: date-time
                type: string
            type: object
        required:
        - spec
        title: NodeFault
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: nestkube/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    nestkube.dev/system-namespace: nestkube-system
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: 0.1.0
  name: localclusterquotas.nestkube.dev
spec:
  group: nestkube.dev
  names:
    categories:
    - nestkube
    kind: LocalClusterQuota
    plural: localclusterquotas
    shortNames:
    - lcq
    singular: localclusterquota
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.used.clusters
      name: Clusters
      priority: 0
      type: integer
    - jsonPath: .spec.clusters
      name: Max-Clusters
      priority: 0
      type: integer
    - jsonPath: .status.used.cpus
      name: CPUs
      priority: 0
      type: integer
    - jsonPath: .spec.cpus
      name: Max-CPUs
      priority: 0
      type: integer
    - jsonPath: .status.used.memory
      name: Memory
      priority: 0
      type: string
    - jsonPath: .spec.memory
      name: Max-Memory
      priority: 0
      type: string
    - jsonPath: .status.used.disk
      name: Disk
      priority: 0
      type: string
    - jsonPath: .spec.disk
      name: Max-Disk
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What the clusters of a namespace may use in total. A cluster
          must fit every quota in its namespace.
        properties:
          spec:
            description: The limits. An amount that no quota of the namespace sets
              is the chart's `defaultQuota`, and unlimited on bare metal. Lowering
              an amount stops no VM.
            properties:
              allowedEgressCIDRs:
                description: Parts of the host's own ranges that guests may reach
                  all the same. Loopback and link-local addresses stay closed.
                items:
                  maxLength: 43
                  type: string
                  x-kubernetes-validations:
                  - message: allowedEgressCIDRs must be ranges with no host bits,
                      such as 10.1.0.0/16, or 10.1.2.3/32 for one address
                    rule: isCIDR(self) && cidr(self) == cidr(self).masked()
                maxItems: 64
                type: array
              clusters:
                description: The number of clusters.
                format: int64
                maximum: 1000000
                minimum: 0
                type: integer
              cpus:
                description: The virtual CPUs of all VMs.
                format: int64
                maximum: 1000000
                minimum: 0
                type: integer
              defaultTTL:
                description: The `ttl` of new clusters and claims that have none.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s,
                    1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: defaultTTL must be between 1s and 8760h; leave it out for
                    no limit
                  rule: duration(self) > duration('0s') && duration(self) <= duration('8760h')
              disk:
                description: The disks of all VMs at their full size, saved memory,
                  and snapshots for as long as a fork uses them, such as 500Gi.
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: disk must be 0, or between 512Mi and 1000000Ti; give a
                    unit, as in 64Gi
                  rule: isQuantity(string(self)) && (sign(quantity(string(self)))
                    == 0 || !quantity(string(self)).isLessThan(quantity('512Mi')))
                    && !quantity(string(self)).isGreaterThan(quantity('1000000Ti'))
              loadBalancers:
                description: 'The host cluster''s load balancers: one for each cluster
                  whose `expose.type` is LoadBalancer.'
                format: int64
                maximum: 1000000
                minimum: 0
                type: integer
              maxTTL:
                description: The longest that a cluster lives from its creation, whatever
                  its own or its claim's `ttl`, such as 72h. One that was created
                  under a longer limit, or none, is stopped and not deleted.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s,
                    1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: maxTTL must be between 1s and 8760h; leave it out for no
                    limit
                  rule: duration(self) > duration('0s') && duration(self) <= duration('8760h')
              memory:
                description: The memory of all VMs, such as 64Gi.
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: memory must be 0, or between 512Mi and 1000000Ti; give
                    a unit, as in 64Gi
                  rule: isQuantity(string(self)) && (sign(quantity(string(self)))
                    == 0 || !quantity(string(self)).isLessThan(quantity('512Mi')))
                    && !quantity(string(self)).isGreaterThan(quantity('1000000Ti'))
              nodePorts:
                description: 'The host cluster''s node ports: for each cluster whose
                  `expose.type` is not ClusterIP, two and its `network.ports`.'
                format: int64
                maximum: 1000000
                minimum: 0
                type: integer
            type: object
            x-kubernetes-validations:
            - message: defaultTTL must be at most maxTTL
              rule: '!has(self.maxTTL) || !has(self.defaultTTL) || duration(self.defaultTTL)
                <= duration(self.maxTTL)'
          status:
            default:
              observedGeneration: -1
            description: What the operator last observed.
            properties:
              observedGeneration:
                default: -1
                description: The generation that this status describes.
                format: int64
                type: integer
              used:
                description: What the namespace's clusters and snapshots have been
                  granted. Those that wait for the quota are not counted.
                properties:
                  clusters:
                    description: Clusters.
                    format: int64
                    minimum: 0
                    type: integer
                  cpus:
                    description: Virtual CPUs.
                    format: int64
                    minimum: 0
                    type: integer
                  disk:
                    description: Disks at their full size, saved memory and snapshots.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  loadBalancers:
                    description: The host cluster's load balancers.
                    format: int64
                    minimum: 0
                    type: integer
                  memory:
                    description: Memory.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  nodePorts:
                    description: The host cluster's node ports.
                    format: int64
                    minimum: 0
                    type: integer
                required:
                - clusters
                - cpus
                - disk
                - memory
                type: object
            type: object
        required:
        - spec
        title: LocalClusterQuota
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: nestkube/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    nestkube.dev/system-namespace: nestkube-system
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: 0.1.0
  name: nodevms.nestkube.dev
spec:
  group: nestkube.dev
  names:
    categories:
    - nestkube
    kind: NodeVM
    plural: nodevms
    singular: nodevm
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      priority: 0
      type: string
    - jsonPath: .spec.nodeName
      name: Node
      priority: 0
      type: string
    - jsonPath: .status.state
      name: State
      priority: 0
      type: string
    - jsonPath: .status.address
      name: Address
      priority: 0
      type: string
    - jsonPath: .spec.task.type
      name: Task
      priority: 0
      type: string
    - jsonPath: .status.task.state
      name: Task-State
      priority: 0
      type: string
    - jsonPath: .spec.host
      name: Host
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'Internal: the virtual machine of one node.'
        properties:
          spec:
            description: The wanted VM. Only the operator writes it.
            properties:
              accelerator:
                description: What the VM runs on.
                enum:
                - KVM
                - Emulated
                type: string
              certSANs:
                description: 'For a control-plane node of a fork: the names that nestkube
                  had added to its API server''s certificate. Empty means unknown.'
                items:
                  type: string
                type: array
              clusterName:
                description: The LocalCluster that the node belongs to.
                type: string
              halt:
                description: 'What keeps it from running: a clean shutdown, or a NodeFault.'
                enum:
                - Shutdown
                - PowerOff
                - Pause
                type: string
              hibernated:
                description: Whether its memory is to be on disk, and no QEMU is to
                  run.
                type: boolean
              host:
                description: The VMHost that runs the VM.
                type: string
              image:
                description: The id of the node image under the VM's disk.
                pattern: ^[a-z0-9][-a-z0-9]{0,62}$
                type: string
              machine:
                description: The size of the VM.
                properties:
                  cpus:
                    description: Virtual CPUs.
                    format: int64
                    minimum: 0
                    type: integer
                  dataDisk:
                    description: Size of the disk for volumes, loaded images and the
                      registry. Every new control-plane VM has one.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  disk:
                    description: Size of the root disk.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  extraDisks:
                    description: Empty disks, each at /dev/disk/by-id/virtio-NAME.
                      They go with their node, and are part of snapshots.
                    items:
                      properties:
                        name:
                          description: The disk's serial number.
                          maxLength: 20
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        size:
                          description: Its size, which takes host space only as it
                            is written.
                          maxLength: 24
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                          x-kubernetes-int-or-string: true
                      required:
                      - name
                      - size
                      type: object
                    maxItems: 8
                    type: array
                  image:
                    description: The node image that `nestkube image build --name`
                      has made. Unset means the standard one.
                    maxLength: 40
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  memory:
                    description: Memory.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  nestedVirtualization:
                    description: True gives the node a /dev/kvm of its own. Unset
                      means false.
                    type: boolean
                  performanceCounters:
                    description: True gives the node the CPU's performance counters,
                      for `perf` and profilers, where the host has them. It needs
                      KVM. Unset means false.
                    type: boolean
                required:
                - cpus
                - disk
                - memory
                type: object
              mounts:
                description: The host folders that it shares.
                items:
                  properties:
                    hostPath:
                      description: A folder on the host, under one that the admin
                        has allowed with --allow-mount.
                      maxLength: 1024
                      pattern: ^/[^\x00]*$
                      type: string
                    nodePath:
                      description: Where every node has it, such as /mnt/src. Pods
                        reach it as a hostPath volume.
                      maxLength: 255
                      pattern: ^(/[A-Za-z0-9_][-A-Za-z0-9._]*)+$
                      type: string
                    readOnly:
                      default: false
                      description: Whether the host refuses every write.
                      type: boolean
                  required:
                  - hostPath
                  - nodePath
                  type: object
                type: array
              nodeName:
                description: The name of the Node in the cluster, and the guest's
                  host name.
                pattern: ^[a-z0-9][-a-z0-9]{0,62}$
                type: string
              pool:
                description: The NodePool of a worker. A control-plane node has none.
                properties:
                  name:
                    description: The NodePool's name.
                    type: string
                  uid:
                    description: The NodePool's UID.
                    type: string
                required:
                - name
                - uid
                type: object
              resets:
                description: The ids of the latest resets. The VM is reset once whenever
                  the last one changes, after a clean shutdown if that starts with
                  `reboot-`.
                items:
                  type: string
                type: array
              settings:
                description: 'For a node of a fork: a digest of the registry and proxy
                  settings that it starts with.'
                type: string
              slot:
                description: The node's number, which fixes its MAC, address and pod
                  subnet.
                format: int64
                maximum: 255
                minimum: 0
                type: integer
              snapshot:
                description: 'For a node of a fork: the UID of the HostSnapshot whose
                  node in the same slot it starts as.'
                pattern: ^[a-z0-9][-a-z0-9]{0,62}$
                type: string
              task:
                description: The latest work to do inside the guest.
                properties:
                  attempt:
                    description: Which try this is, from 1.
                    format: int64
                    minimum: 0
                    type: integer
                  certSANs:
                    description: The names that nestkube has added to the certificate
                      of the node's API server, after this task. Empty means unknown.
                    items:
                      type: string
                    type: array
                  createdAt:
                    description: When this try was asked for.
                    format: date-time
                    type: string
                  id:
                    description: The agent runs each id once. A retry has a new id.
                    pattern: ^[a-z0-9][-a-z0-9]{0,62}$
                    type: string
                  peer:
                    description: The slot of the other node that it is about.
                    format: int64
                    maximum: 255
                    minimum: 0
                    type: integer
                  previousFailure:
                    description: How the try before this one failed.
                    type: string
                  secretName:
                    description: The Secret in nestkube's namespace that holds the
                      task's files. It is deleted after use.
                    type: string
                  setsCertSANs:
                    description: Whether this RenewCertificates task only gives the
                      API server a certificate with `certSANs`.
                    type: boolean
                  settings:
                    description: A digest of the registry and proxy settings that
                      the node has after it. Unset stands for none.
                    type: string
                  type:
                    description: What the task does.
                    enum:
                    - Init
                    - Join
                    - RepairNetwork
                    - Configure
                    - JoinControlPlane
                    - ElectLeaders
                    - RemoveMember
                    - ExportStorage
                    - FetchStorage
                    - ServeStorage
                    - RenewCertificates
                    type: string
                required:
                - attempt
                - id
                - secretName
                - type
                type: object
            required:
            - accelerator
            - clusterName
            - host
            - image
            - machine
            - nodeName
            - slot
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the agent last observed.
            properties:
              address:
                description: The node's address in the cluster's network.
                type: string
              findings:
                description: What the health checks in the guest find wrong, while
                  the VM is Running.
                items:
                  properties:
                    part:
                      description: The part of the node that does not work.
                      enum:
                      - RootDisk
                      - VolumeDisk
                      - Containerd
                      - Kubelet
                      - Etcd
                      - APIServer
                      - ControllerManager
                      - Scheduler
                      - KubeProxy
                      - CNIConfig
                      - HealthChecks
                      type: string
                    symptom:
                      description: What is wrong with it.
                      enum:
                      - Full
                      - ReadOnly
                      - NotRunning
                      - Frozen
                      - Missing
                      type: string
                  required:
                  - part
                  - symptom
                  type: object
                type: array
              message:
                description: The figures behind the reason, or the last error.
                type: string
              observedGeneration:
                default: -1
                description: The generation that this status describes.
                format: int64
                type: integer
              reason:
                description: Why the VM is not running, or was last restarted, as
                  a condition reason.
                type: string
              restarts:
                default: 0
                description: How often the VM was started again from its disk.
                format: int64
                minimum: 0
                type: integer
              state:
                default: Pending
                description: Running means that the guest answers. Pending means that
                  nothing runs yet.
                enum:
                - Pending
                - Booting
                - Running
                - Unresponsive
                - Paused
                - Hibernated
                - Restoring
                - Stopped
                - Failed
                type: string
              task:
                description: The progress of the latest task that the guest has begun.
                properties:
                  id:
                    description: The task's id.
                    type: string
                  lastLines:
                    description: The last lines of a failed task's log.
                    type: string
                  milliseconds:
                    description: How long a finished task ran, by the guest's clock.
                    format: int64
                    minimum: 0
                    type: integer
                  state:
                    description: How far it is.
                    enum:
                    - Running
                    - Succeeded
                    - Failed
                    type: string
                  step:
                    description: The step that runs, or that failed.
                    type: string
                required:
                - id
                - state
                - step
                type: object
            type: object
        required:
        - spec
        title: NodeVM
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: nestkube/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    nestkube.dev/system-namespace: nestkube-system
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: 0.1.0
  name: clustersites.nestkube.dev
spec:
  group: nestkube.dev
  names:
    categories:
    - nestkube
    kind: ClusterSite
    plural: clustersites
    singular: clustersite
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      priority: 0
      type: string
    - jsonPath: .spec.host
      name: Host
      priority: 0
      type: string
    - jsonPath: .status.ready
      name: Ready
      priority: 0
      type: boolean
    - jsonPath: .status.apiAddress
      name: API
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'Internal: the network and published ports of one cluster on
          one host.'
        properties:
          spec:
            description: The wanted network. Only the operator writes it.
            properties:
              accessSecretName:
                description: The Secret in nestkube's namespace with the certificates
                  of the node-access port. It is deleted after use.
                type: string
              clientAddresses:
                description: 'On a host cluster, if a port is private: the addresses
                  of the Pods in the cluster''s namespace.'
                items:
                  type: string
                type: array
              clusterName:
                description: The LocalCluster that the site belongs to.
                type: string
              host:
                description: The VMHost that runs the gateway.
                type: string
              network:
                description: What the gateway provides.
                properties:
                  closed:
                    description: The host's own ranges, which guests cannot reach.
                    items:
                      type: string
                    type: array
                  controlPlaneSlots:
                    description: The slots whose API servers stand behind the stable
                      control-plane address.
                    items:
                      description: A node's number in its cluster. It fixes the node's
                        MAC, address and pod subnet.
                      format: int64
                      maximum: 255
                      minimum: 0
                      type: integer
                    type: array
                  egress:
                    description: Whether packets may leave the cluster.
                    enum:
                    - Allow
                    - Deny
                    type: string
                  hostServices:
                    description: The TCP ports of the host's loopback that guests
                      reach at host.nestkube.internal.
                    items:
                      format: int64
                      maximum: 65535
                      minimum: 0
                      type: integer
                    type: array
                  lan:
                    description: The LAN that the nodes are linked to.
                    properties:
                      lanCIDR:
                        description: The whole IPv4 range of its LAN, such as 192.168.1.0/24.
                        maxLength: 18
                        type: string
                      name:
                        description: A bridge of the host, which the admin has allowed
                          with --allow-bridge.
                        maxLength: 15
                        pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                        type: string
                    required:
                    - lanCIDR
                    - name
                    type: object
                  nodeCIDR:
                    description: The range of node addresses.
                    type: string
                  opened:
                    description: The parts of those that a quota opens.
                    items:
                      type: string
                    type: array
                  partitions:
                    description: The nodes whose packets a NodeFault drops.
                    items:
                      properties:
                        peers:
                          description: The nodes that it is cut off from. Empty means
                            everything.
                          items:
                            description: A node's number in its cluster. It fixes
                              the node's MAC, address and pod subnet.
                            format: int64
                            maximum: 255
                            minimum: 0
                            type: integer
                          type: array
                        slot:
                          description: The node that is cut off.
                          format: int64
                          maximum: 255
                          minimum: 0
                          type: integer
                      required:
                      - slot
                      type: object
                    type: array
                  podCIDR:
                    description: The range of pod addresses.
                    type: string
                  servers:
                    description: The mirrors and proxies that the cluster names. Guests
                      reach them also on the host's own addresses.
                    items:
                      properties:
                        host:
                          description: An IPv4 address, or a DNS name in lower case
                            and without a final dot.
                          type: string
                        port:
                          description: Its TCP port.
                          format: int64
                          maximum: 65535
                          minimum: 0
                          type: integer
                      required:
                      - host
                      - port
                      type: object
                    type: array
                  serviceCIDR:
                    description: The range of Service addresses.
                    type: string
                  tunnel:
                    description: The link to the cluster's other hosts, if it has
                      any.
                    properties:
                      id:
                        description: The cluster's VXLAN network identifier.
                        format: int64
                        minimum: 0
                        type: integer
                      number:
                        description: This gateway's number among the cluster's, from
                          1.
                        format: int64
                        maximum: 255
                        minimum: 0
                        type: integer
                      peers:
                        description: The other gateways. Packets from anywhere else
                          are dropped.
                        items:
                          properties:
                            address:
                              description: The address of its Pod.
                              type: string
                            number:
                              description: The gateway's number.
                              format: int64
                              maximum: 255
                              minimum: 0
                              type: integer
                            slots:
                              description: The nodes on its host. Frames of any other
                                node from there are dropped.
                              items:
                                description: A node's number in its cluster. It fixes
                                  the node's MAC, address and pod subnet.
                                format: int64
                                maximum: 255
                                minimum: 0
                                type: integer
                              type: array
                          required:
                          - address
                          - number
                          - slots
                          type: object
                        type: array
                    required:
                    - id
                    - number
                    - peers
                    type: object
                  upstreams:
                    description: The DNS servers for outside names. Empty follows
                      the host.
                    items:
                      type: string
                    type: array
                required:
                - controlPlaneSlots
                - egress
                - nodeCIDR
                - podCIDR
                - serviceCIDR
                type: object
              ports:
                description: The node ports to publish.
                items:
                  description: A port that a gateway is to publish.
                  properties:
                    balancer:
                      description: A LoadBalancer Service's address and port, at which
                        the gateway serves it too.
                      type: string
                    hostPort:
                      description: The port on the host, if that is fixed.
                      format: int64
                      maximum: 65535
                      minimum: 0
                      type: integer
                    nodePort:
                      description: The port on the nodes.
                      format: int64
                      maximum: 65535
                      minimum: 0
                      type: integer
                    private:
                      description: 'Whether it is only for the cluster''s owner: the
                        user who runs the agent, or on a host cluster `clientAddresses`.'
                      type: boolean
                    protocol:
                      description: Its protocol.
                      enum:
                      - TCP
                      - UDP
                      type: string
                    slots:
                      description: The only nodes that serve it.
                      items:
                        description: A node's number in its cluster. It fixes the
                          node's MAC, address and pod subnet.
                        format: int64
                        maximum: 255
                        minimum: 0
                        type: integer
                      type: array
                  required:
                  - nodePort
                  - protocol
                  type: object
                type: array
              servingSlots:
                description: The nodes that serve them.
                items:
                  description: A node's number in its cluster. It fixes the node's
                    MAC, address and pod subnet.
                  format: int64
                  maximum: 255
                  minimum: 0
                  type: integer
                type: array
            required:
            - accessSecretName
            - clusterName
            - host
            - network
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the agent last observed.
            properties:
              accessAddress:
                description: Where the node-access port is published.
                type: string
              accessInstalled:
                default: false
                description: Whether the agent holds the certificates of the node-access
                  port.
                type: boolean
              apiAddress:
                description: Where the cluster's API is published. A gateway's Pod
                  is reached through a Service instead.
                type: string
              egress:
                description: What the gateway's check of egress has found. A gateway
                  of the first release has no such check.
                properties:
                  message:
                    description: What was proved, or the cause of the fault.
                    type: string
                  reason:
                    description: A reason of the condition EgressHealthy.
                    type: string
                required:
                - message
                - reason
                type: object
              egressProblem:
                description: Why pasta does not run, although egress is allowed.
                type: string
              failingApiServers:
                description: The slots whose API servers fail the gateway's checks.
                  It makes those only where there are several.
                items:
                  description: A node's number in its cluster. It fixes the node's
                    MAC, address and pod subnet.
                  format: int64
                  maximum: 255
                  minimum: 0
                  type: integer
                type: array
              hostServices:
                description: The ports of the host's loopback that the gateway has
                  opened to guests.
                items:
                  format: int64
                  maximum: 65535
                  minimum: 0
                  type: integer
                type: array
              message:
                description: Why the gateway does not run as wanted.
                type: string
              nameService:
                description: A digest of the egress and the upstreams that the gateway
                  has.
                type: string
              observedGeneration:
                default: -1
                description: The generation that this status describes.
                format: int64
                type: integer
              outdated:
                description: Whether the gateway's Pod is of a release that cannot
                  provide the wanted network.
                type: boolean
              ports:
                description: What has come of each port.
                items:
                  description: What has come of a [`SitePort`].
                  properties:
                    address:
                      description: Where the gateway listens.
                      type: string
                    hostPort:
                      description: The fixed port that was asked for.
                      format: int64
                      maximum: 65535
                      minimum: 0
                      type: integer
                    nodePort:
                      description: The port on the nodes.
                      format: int64
                      maximum: 65535
                      minimum: 0
                      type: integer
                    problem:
                      description: Why it does not.
                      type: string
                    protocol:
                      description: Its protocol.
                      enum:
                      - TCP
                      - UDP
                      type: string
                  required:
                  - nodePort
                  - protocol
                  type: object
                type: array
              ready:
                default: false
                description: Whether the gateway runs with the wanted network.
                type: boolean
            type: object
        required:
        - spec
        title: ClusterSite
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: nestkube/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    nestkube.dev/system-namespace: nestkube-system
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: 0.1.0
  name: hostsnapshots.nestkube.dev
spec:
  group: nestkube.dev
  names:
    categories:
    - nestkube
    kind: HostSnapshot
    plural: hostsnapshots
    singular: hostsnapshot
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.host
      name: Host
      priority: 0
      type: string
    - jsonPath: .status.state
      name: State
      priority: 0
      type: string
    - jsonPath: .status.size
      name: Size
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'Internal: the files of the LocalClusterSnapshot of the same
          name, on one host.'
        properties:
          spec:
            description: What to capture. Only the operator writes it.
            properties:
              clusterUID:
                description: The UID of the LocalCluster to capture.
                type: string
              host:
                description: The VMHost that keeps the files.
                type: string
              slots:
                description: The slots of all its nodes.
                items:
                  description: A node's number in its cluster. It fixes the node's
                    MAC, address and pod subnet.
                  format: int64
                  maximum: 255
                  minimum: 0
                  type: integer
                type: array
            required:
            - clusterUID
            - host
            - slots
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the agent last observed.
            properties:
              message:
                description: The figures behind the reason, or the error.
                type: string
              observedGeneration:
                default: -1
                description: The generation that this status describes.
                format: int64
                type: integer
              reason:
                description: Why the files are not kept, as a condition reason.
                type: string
              size:
                description: The space that the files take.
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
              state:
                default: Pending
                description: Kept means that all files are on disk. Failed is final.
                enum:
                - Pending
                - Kept
                - Failed
                type: string
              takenAt:
                description: When the VMs were paused.
                format: date-time
                type: string
            type: object
        required:
        - spec
        title: HostSnapshot
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: nestkube/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    nestkube.dev/system-namespace: nestkube-system
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: 0.1.0
  name: vmhosts.nestkube.dev
spec:
  group: nestkube.dev
  names:
    categories:
    - nestkube
    kind: VMHost
    plural: vmhosts
    singular: vmhost
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.accelerator
      name: Accelerator
      priority: 0
      type: string
    - jsonPath: .status.cpus
      name: CPUs
      priority: 0
      type: integer
    - jsonPath: .status.memory
      name: Memory
      priority: 0
      type: string
    - jsonPath: .status.images[*].kubernetesVersion
      name: Images
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'Internal: a machine on which an agent runs VMs.'
        properties:
          spec:
            default: {}
            description: What the operator has for the agent.
            properties:
              abandoned:
                additionalProperties:
                  properties:
                    clusterUID:
                      description: The UID of the cluster of a VM or a site.
                      type: string
                    slot:
                      description: A VM's slot, which its cluster does not give out
                        meanwhile.
                      format: int64
                      maximum: 255
                      minimum: 0
                      type: integer
                  type: object
                description: 'By UID: the NodeVMs that were given up while the host
                  was lost. The agent stops them, and keeps their files.'
                type: object
              tombstones:
                additionalProperties:
                  properties:
                    clusterUID:
                      description: The UID of the cluster of a VM or a site.
                      type: string
                    slot:
                      description: A VM's slot, which its cluster does not give out
                        meanwhile.
                      format: int64
                      maximum: 255
                      minimum: 0
                      type: integer
                  type: object
                description: 'By UID: the NodeVMs, ClusterSites and HostSnapshots
                  that are gone, and whose files the agent is to destroy.'
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the agent last observed.
            properties:
              accelerator:
                description: The best accelerator that has booted a kernel here. Unset
                  until the host has QEMU and a node image.
                enum:
                - KVM
                - Emulated
                type: string
              acceleratorMessage:
                description: Why KVM is not usable.
                type: string
              architecture:
                description: The host's CPU architecture.
                type: string
              bridges:
                description: The bridges that the admin allows clusters to join.
                items:
                  type: string
                type: array
              buried:
                description: The UIDs of the tombstones of which nothing is left on
                  the host.
                items:
                  type: string
                type: array
              cpus:
                default: 0
                description: The host's CPUs. VMs may overcommit them.
                format: int64
                minimum: 0
                type: integer
              imagePulls:
                description: 'For each such image that the host does not have yet:
                  that it is being pulled, or why not.'
                items:
                  type: string
                type: array
              images:
                description: The node images on the host, newest first.
                items:
                  description: A node image on a host.
                  properties:
                    architecture:
                      description: The CPU architecture of the guest.
                      type: string
                    coreDNSTag:
                      description: The tag of its CoreDNS container image.
                      type: string
                    edition:
                      default: 0
                      description: From 1, it has shared volumes, `nestkube load`,
                        a registry and kube-proxy's IPTables mode.
                      format: int64
                      minimum: 0
                      type: integer
                    etcdTag:
                      description: The tag of its etcd container image.
                      type: string
                    id:
                      description: A digest of the image's files.
                      type: string
                    kubernetesVersion:
                      description: The version of Kubernetes in the image.
                      type: string
                    name:
                      description: The name by which `machine.image` chooses it. The
                        standard image has none.
                      type: string
                    probeProtocol:
                      description: The version of the protocol that its DNS probe
                        speaks.
                      format: int64
                      minimum: 0
                      type: integer
                  required:
                  - architecture
                  - coreDNSTag
                  - etcdTag
                  - id
                  - kubernetesVersion
                  - probeProtocol
                  type: object
                type: array
              isNode:
                default: false
                description: Whether the host is the Node of the same name, whose
                  VMs and gateways run in Pods.
                type: boolean
              memory:
                description: The memory that VMs may take in total, with QEMU's overhead.
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
              missingTools:
                description: Programs that are missing or too old, each with its package.
                items:
                  type: string
                type: array
              nests:
                default: false
                description: Whether its KVM lets guests run guests of their own.
                type: boolean
              observedGeneration:
                default: -1
                description: The generation that this status describes.
                format: int64
                type: integer
              pinnedImages:
                description: The ids of the images that the agent's --node-image names.
                  New clusters get these before any other.
                items:
                  type: string
                type: array
              publicKey:
                description: 'On a Node: the X25519 key, in hexadecimal, to which
                  its task Secrets are encrypted. It is new at each start of the agent.'
                pattern: ^[0-9a-f]{64}$
                type: string
              stopped:
                description: The UIDs of the abandoned VMs that no longer run.
                items:
                  type: string
                type: array
            type: object
        title: VMHost
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: nestkube/templates/accounts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nestkube-agent
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
rules:
  - {"apiGroups":["nestkube.dev"],"resources":["nodevms","clustersites","hostsnapshots"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["nestkube.dev"],"resources":["vmhosts"],"verbs":["get","create"]}
  - {"apiGroups":["nestkube.dev"],"resources":["nodevms/status","clustersites/status","hostsnapshots/status","vmhosts/status"],"verbs":["update"]}
---
# Source: nestkube/templates/accounts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nestkube-check
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
rules:
  - {"apiGroups":["nestkube.dev"],"resources":["localclusters","nodepools","localclustersnapshots","localclusterpools","nodevms","clustersites","hostsnapshots","vmhosts"],"verbs":["list"]}
---
# Source: nestkube/templates/accounts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nestkube-operator
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
rules:
  - {"apiGroups":["nestkube.dev"],"resources":["localclusters","localclustersnapshots"],"verbs":["get","list","watch","create","patch","delete"]}
  - {"apiGroups":["nestkube.dev"],"resources":["localclusterpools"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["nestkube.dev"],"resources":["localclusterclaims"],"verbs":["list","watch","delete"]}
  - {"apiGroups":["nestkube.dev"],"resources":["nodepools"],"verbs":["list","watch","create","update","patch","delete"]}
  - {"apiGroups":["nestkube.dev"],"resources":["localclusterquotas","nodefaults"],"verbs":["list","watch"]}
  - {"apiGroups":["nestkube.dev"],"resources":["vmhosts"],"verbs":["list","watch","patch"]}
  - {"apiGroups":["nestkube.dev"],"resources":["nodevms","clustersites"],"verbs":["get","list","watch","create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["nestkube.dev"],"resources":["hostsnapshots"],"verbs":["get","list","watch","create","patch","delete"]}
  - {"apiGroups":["nestkube.dev"],"resources":["localclusters/status","nodepools/status","localclusterquotas/status","localclustersnapshots/status","localclusterpools/status","localclusterclaims/status","nodefaults/status"],"verbs":["update"]}
  - {"apiGroups":["nestkube.dev"],"resources":["localclusters/finalizers","localclustersnapshots/finalizers","localclusterpools/finalizers","localclusterclaims/finalizers"],"verbs":["update"]}
  - {"apiGroups":[""],"resources":["secrets"],"verbs":["get","list","watch","create","patch","deletecollection"]}
  - {"apiGroups":[""],"resources":["configmaps"],"verbs":["get"]}
  - {"apiGroups":["events.k8s.io"],"resources":["events"],"verbs":["create"]}
  - {"apiGroups":[""],"resources":["nodes"],"verbs":["list","watch"]}
  - {"apiGroups":["networking.k8s.io"],"resources":["servicecidrs"],"verbs":["list","watch"]}
  - {"apiGroups":[""],"resources":["pods"],"verbs":["list","watch"]}
---
# Source: nestkube/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nestkube-view
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [nestkube.dev]
    resources: [localclusters, nodepools, nodepools/scale, localclustersnapshots, localclusterpools,
      localclusterpools/scale, localclusterclaims, nodefaults, localclusterquotas, nodevms, clustersites, hostsnapshots]
    verbs: [get, list, watch]
---
# Source: nestkube/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nestkube-edit
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [nestkube.dev]
    resources: [localclusters, nodepools, localclustersnapshots, localclusterpools, localclusterclaims, nodefaults]
    verbs: [create, update, patch, delete, deletecollection]
  - {apiGroups: [nestkube.dev], resources: [nodepools/scale, localclusterpools/scale], verbs: [update, patch]}
---
# Source: nestkube/templates/user-roles.yaml
# Lets every user's CLI find nestkube's namespace, and warn when no operator leads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nestkube-discovery
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [localclusters.nestkube.dev]
    verbs: [get]
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nestkube-operator], verbs: [get]}
---
# Source: nestkube/templates/accounts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nestkube-agent
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nestkube-agent}
subjects:
  - {kind: ServiceAccount, name: nestkube-agent, namespace: "nestkube-system"}
---
# Source: nestkube/templates/accounts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nestkube-check
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nestkube-check}
subjects:
  - {kind: ServiceAccount, name: nestkube-check, namespace: "nestkube-system"}
---
# Source: nestkube/templates/accounts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nestkube-operator
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nestkube-operator}
subjects:
  - {kind: ServiceAccount, name: nestkube-operator, namespace: "nestkube-system"}
---
# Source: nestkube/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nestkube-discovery
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nestkube-discovery}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}

---
# Source: nestkube/templates/accounts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nestkube-agent
  namespace: "nestkube-system"
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
rules:
  - {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":["get","create","update"]}
---
# Source: nestkube/templates/accounts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nestkube-check
  namespace: "nestkube-system"
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
rules:
  - {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":["list"]}
---
# Source: nestkube/templates/accounts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nestkube-operator
  namespace: "nestkube-system"
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
rules:
  - {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":["get","list","watch","create","update"]}
  - {"apiGroups":[""],"resources":["pods"],"verbs":["list","watch","create","patch","delete","deletecollection"]}
  - {"apiGroups":[""],"resources":["services"],"verbs":["list","watch","create","patch","delete","deletecollection"]}
  - {"apiGroups":[""],"resources":["secrets"],"verbs":["delete"]}
  - {"apiGroups":["rbac.authorization.k8s.io"],"resources":["roles","rolebindings"],"verbs":["create","delete","deletecollection"]}
---
# Source: nestkube/templates/accounts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nestkube-agent
  namespace: "nestkube-system"
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nestkube-agent}
subjects:
  - {kind: ServiceAccount, name: nestkube-agent, namespace: "nestkube-system"}
---
# Source: nestkube/templates/accounts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nestkube-check
  namespace: "nestkube-system"
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nestkube-check}
subjects:
  - {kind: ServiceAccount, name: nestkube-check, namespace: "nestkube-system"}
---
# Source: nestkube/templates/accounts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nestkube-operator
  namespace: "nestkube-system"
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nestkube-operator}
subjects:
  - {kind: ServiceAccount, name: nestkube-operator, namespace: "nestkube-system"}

---
# Source: nestkube/templates/monitoring.yaml
apiVersion: v1
kind: Service
metadata:
  name: nestkube-metrics
  namespace: "nestkube-system"
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: nestkube}
  ports:
    - {name: metrics, port: 9213, targetPort: metrics}

---
# Source: nestkube/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nestkube-agent
  namespace: "nestkube-system"
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nestkube
      app.kubernetes.io/component: agent
  # No VM stops with its agent.
  updateStrategy: {rollingUpdate: {maxUnavailable: 25%}}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nestkube
        app.kubernetes.io/component: agent
      annotations: {}
    spec:
      serviceAccountName: nestkube-agent
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/arch":"amd64","kubernetes.io/os":"linux"}
      tolerations: []
      enableServiceLinks: false
      containers:
        - name: agent
          image: "localhost/nestkube:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - {name: metrics, containerPort: 9213}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, timeoutSeconds: 10, failureThreshold: 150}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 10}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 30, timeoutSeconds: 20, failureThreshold: 4}
          env:
            - {name: HOME, value: /nonexistent}
            - {name: NESTKUBE_METRICS_ADDRESS, value: ":9213"}
            - {name: NESTKUBE_LOG_FORMAT, value: text}
            - {name: NESTKUBE_LOG, value: "nestkube=info"}
            - {name: NESTKUBE_SYSTEM_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: NESTKUBE_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NESTKUBE_STATE_DIR, value: /var/lib/nestkube}
            # In the same mount, so that an image in use is a hard link and not a copy.
            - {name: NESTKUBE_CACHE_DIR, value: /var/lib/nestkube/cache}
            - {name: NESTKUBE_DISK_RESERVE, value: "2Gi"}
            - {name: NESTKUBE_INSECURE_REGISTRY, value: "false"}
          args: [agent]
          resources: {"requests":{"cpu":"50m","memory":"128Mi"}}
          securityContext:
            # The kubelet makes the state folder for root.
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
            # Only to open /dev/kvm, which it hands to each QEMU. Without a device plugin, nothing less can.
            privileged: true
          volumeMounts:
            - {name: state, mountPath: /var/lib/nestkube}
            - {name: scratch, mountPath: /var/tmp}
      volumes:
        # Disks outlive the agent, and it meets the Pods of VMs and gateways here.
        - {name: state, hostPath: {path: "/var/lib/nestkube-agent", type: DirectoryOrCreate}}
        # For skopeo.
        - {name: scratch, emptyDir: {}}

---
# Source: nestkube/templates/operator.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nestkube-operator
  namespace: "nestkube-system"
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: nestkube
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nestkube
        app.kubernetes.io/component: operator
      annotations:
        # Here, kustomize's `images` can reach it.
        nestkube.dev/pod-image: "localhost/nestkube:0.1.0"
    spec:
      serviceAccountName: nestkube-operator
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/arch":"amd64","kubernetes.io/os":"linux"}
      tolerations: []
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nestkube
              app.kubernetes.io/component: operator
      containers:
        - name: operator
          image: "localhost/nestkube:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - {name: metrics, containerPort: 9213}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, timeoutSeconds: 10, failureThreshold: 150}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 10}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 30, timeoutSeconds: 20, failureThreshold: 4}
          env:
            - {name: HOME, value: /nonexistent}
            - {name: NESTKUBE_METRICS_ADDRESS, value: ":9213"}
            - {name: NESTKUBE_LOG_FORMAT, value: text}
            - {name: NESTKUBE_LOG, value: "nestkube=info"}
            - {name: NESTKUBE_SYSTEM_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_IMAGE, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['nestkube.dev/pod-image']"}}}
            - {name: NESTKUBE_FORBID_EMULATION, value: "true"}
            - {name: NESTKUBE_WATCHED_CLUSTERS, value: "16"}
            - {name: NESTKUBE_HOST_LOST_AFTER, value: "5m"}
            - {name: NESTKUBE_DEFAULT_QUOTA, value: "{\"clusters\":10,\"cpus\":64,\"disk\":\"1Ti\",\"loadBalancers\":2,\"memory\":\"64Gi\",\"nodePorts\":40}"}
            - {name: NESTKUBE_HOST_RANGE, value: "10.0.0.0/8,100.64.0.0/10,172.16.0.0/12,192.168.0.0/16,fc00::/7"}
          args:
            - operator
            - --agent-service-account=nestkube-agent
            - --pod-image=$(POD_IMAGE)
            - --pod-image-pull-policy=IfNotPresent
            - "--pod-state-dir=/var/lib/nestkube-agent"
            - --pod-cpu-overcommit=10
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"100m","memory":"128Mi"}}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
# Source: nestkube/templates/policies.yaml
# The API server writes a Pod's Node into its token, so an agent cannot choose whose objects it writes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nestkube-agent
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [nestkube.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [vmhosts, vmhosts/status, nodevms, nodevms/status, clustersites, clustersites/status,
          hostsnapshots, hostsnapshots/status]
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [leases]}
  matchConditions:
    - {name: agent, expression: "request.userInfo.username.matches('^system:serviceaccount:[^:]+:nestkube-agent$')"}
  variables:
    - name: node
      expression: "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]"
    - name: isOwn
      expression: >-
        request.resource.resource == 'leases' ? object.metadata.name == 'nestkube-agent-' + variables.node :
        request.resource.resource == 'vmhosts' ? object.metadata.name == variables.node :
        dyn(oldObject).spec.host == variables.node
  validations:
    - expression: variables.node != '' && variables.isOwn
      reason: Forbidden
      message: an agent may write only what is on its own Node
    - expression: >-
        !(request.resource.resource in ['nodevms', 'clustersites', 'hostsnapshots']) || object.spec == oldObject.spec &&
        ['labels', 'annotations', 'ownerReferences'].all(it, dyn(object.metadata)[?it] == dyn(oldObject.metadata)[?it])
      reason: Forbidden
      message: an agent may change only the status and the finalizers
---
# Source: nestkube/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nestkube-operator
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [secrets]}
  matchConditions:
    - {name: operator, expression: "request.userInfo.username.matches('^system:serviceaccount:[^:]+:nestkube-operator$')"}
  validations:
    - expression: >-
        [object, oldObject].all(it, it == null || it.metadata.?labels[?'nestkube.dev/cluster-uid'].hasValue()) &&
        (object == null || object.type == 'Opaque' && request.namespace == request.userInfo.username.split(':')[2] ||
        object.type == 'cluster.x-k8s.io/secret' && object.metadata.name.matches('-(ca|kubeconfig)$') ||
        object.type == 'kubernetes.io/basic-auth' && object.metadata.name.matches('-https?-proxy$'))
      reason: Forbidden
      message: the operator may write only the Secrets of its clusters
---
# Source: nestkube/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nestkube-expose
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [nestkube.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [localclusters]}
  # A cluster from before a stricter setting can still be changed otherwise, and deleted.
  matchConditions:
    - name: changed
      expression: has(object.spec.expose) && (oldObject == null || oldObject.spec.?expose != object.spec.?expose)
  validations:
    - expression: "object.spec.expose.type in [\"ClusterIP\",\"NodePort\",\"LoadBalancer\"]"
      message: "the admin allows these for spec.expose.type: ClusterIP, NodePort, LoadBalancer"
    - expression: "object.spec.expose.?annotations.orValue({}).all(key, [\"\"].exists(it, key.startsWith(it)))"
      message: "the admin allows spec.expose.annotations only with these prefixes: [\"\"]"
---
# Source: nestkube/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nestkube-agent
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
spec: {policyName: nestkube-agent, validationActions: [Deny]}
---
# Source: nestkube/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nestkube-operator
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
spec: {policyName: nestkube-operator, validationActions: [Deny]}
---
# Source: nestkube/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nestkube-expose
  labels:
    app.kubernetes.io/name: nestkube
    app.kubernetes.io/version: "0.1.0"
spec: {policyName: nestkube-expose, validationActions: [Deny]}
