---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
            description: >-
              The desired state of the cluster. An empty spec gives a working cluster with
              one node.
            properties:
              acceleration:
                description: >-
                  How the VMs run. Auto uses KVM if it works on the host, and otherwise software
                  emulation, which is many times slower. Unset means Auto.
                enum:
                - Auto
                - KVM
                - Emulated
                type: string
                x-kubernetes-validations:
                - message: acceleration is fixed after creation
                  rule: self == oldSelf
              certSANs:
                description: "Extra names for the API server's certificate: IP addresses, and lower-case DNS names, which may start with `*.`. The certificate always includes localhost, 127.0.0.1, ::1 and the host of each kubeconfig. Changing the list restarts nothing."
                items:
                  maxLength: 253
                  type: string
                  x-kubernetes-validations:
                  - message: >-
                      certSANs must be IP addresses, or lower-case DNS names such as api.example.com
                      or *.example.com, with no scheme or port
                    rule: >-
                      isIP(self) ||
                      self.matches(r'^(\*\.)?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$') && !self.matches('^[0-9.]+$')
                maxItems: 32
                type: array
              controlPlane:
                default: {}
                description: The control-plane nodes.
                properties:
                  autoRepair:
                    default: true
                    description: >-
                      Whether to repair a node that hangs or stays NotReady, and to replace one whose
                      disk or host is lost.
                    type: boolean
                  drainTimeout:
                    description: >-
                      How long to wait for a control-plane node to drain before removing it anyway,
                      which overrides PodDisruptionBudgets. Unset means no limit.
                    maxLength: 20
                    minLength: 2
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                      rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                    - message: drainTimeout must be at most 24h
                      rule: duration(self) <= duration('24h')
                  labels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels for the control-plane Nodes.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: labels must have keys such as tier or example.com/tier
                      rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                    - message: >-
                        labels cannot set nestkube.dev/*, node-role.kubernetes.io/control-plane, or a
                        node's hostname, os or arch
                      rule: >-
                        self.all(key, !key.startsWith('nestkube.dev/') && !(key in
                        ['kubernetes.io/hostname', 'kubernetes.io/os', 'kubernetes.io/arch', 'beta.kubernetes.io/os',
                        'beta.kubernetes.io/arch', 'node-role.kubernetes.io/control-plane']))
                  machine:
                    description: The size of each control-plane VM.
                    properties:
                      cpuModel:
                        description: >-
                          One of QEMU's CPU models, such as EPYC-Rome or Haswell-noTSX. With a model that
                          all your hosts have, a snapshot's memory can run on each of them. Unset means
                          the host's own CPU.
                        maxLength: 40
                        pattern: ^[A-Za-z][-A-Za-z0-9]*$
                        type: string
                        x-kubernetes-validations:
                        - message: controlPlane.machine.cpuModel is fixed after creation
                          rule: self == oldSelf
                        - message: cpuModel must name a model; leave it out for the host's own CPU
                          rule: "!(self in ['host', 'max', 'base', 'help'])"
                      cpus:
                        description: The number of virtual CPUs. Unset means 2.
                        format: int64
                        maximum: 64.0
                        minimum: 2
                        type: integer
                        x-kubernetes-validations:
                        - message: controlPlane.machine.cpus is fixed after creation
                          rule: self == oldSelf
                      disk:
                        description: >-
                          The size of the root disk. It uses space on the host only as data is written.
                          Unset means 20Gi. A control-plane node has a second disk of this size, for
                          volumes, loaded images and the registry.
                        maxLength: 24
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: controlPlane.machine.disk is fixed after creation
                          rule: >-
                            isQuantity(string(self)) &&
                            quantity(string(self)).compareTo(quantity(string(oldSelf))) == 0
                        - message: disk must be between 4Gi and 2Ti; give a unit, as in 4Gi
                          rule: >-
                            isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('4Gi'))
                            && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                      extraDisks:
                        description: >-
                          Additional empty disks. Each appears at /dev/disk/by-id/virtio-NAME. They are
                          deleted with their node, and are included in snapshots.
                        items:
                          properties:
                            name:
                              description: The disk's name, which the node sees as its serial number.
                              maxLength: 20
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            size:
                              description: The disk's size. It uses space on the host only as data is written.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: size is fixed after creation
                                rule: >-
                                  isQuantity(string(self)) &&
                                  quantity(string(self)).compareTo(quantity(string(oldSelf))) == 0
                              - message: size must be between 1Mi and 2Ti; give a unit, as in 4Gi
                                rule: >-
                                  isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Mi'))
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
                        - message: controlPlane.machine.extraDisks is fixed after creation
                          rule: >-
                            self.size() == oldSelf.size() && self.all(new, oldSelf.exists(old, old.name ==
                            new.name))
                      image:
                        description: >-
                          The name of a custom node image, as given to `nestkube image build --name`.
                          Unset means the standard image.
                        maxLength: 40
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                        x-kubernetes-validations:
                        - message: controlPlane.machine.image is fixed after creation
                          rule: self == oldSelf
                      memory:
                        description: The amount of memory, such as 4Gi. Unset means 2Gi.
                        maxLength: 24
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: controlPlane.machine.memory is fixed after creation
                          rule: >-
                            isQuantity(string(self)) &&
                            quantity(string(self)).compareTo(quantity(string(oldSelf))) == 0
                        - message: memory must be between 1800Mi and 512Gi; give a unit, as in 4Gi
                          rule: >-
                            isQuantity(string(self)) &&
                            !quantity(string(self)).isLessThan(quantity('1800Mi')) && !quantity(string(self)).isGreaterThan(quantity('512Gi'))
                      nestedVirtualization:
                        description: >-
                          Whether the node gets its own /dev/kvm, so that it can run VMs. Unset means
                          false.
                        type: boolean
                        x-kubernetes-validations:
                        - message: controlPlane.machine.nestedVirtualization is fixed after creation
                          rule: self == oldSelf
                      performanceCounters:
                        description: >-
                          Whether the node gets the CPU's performance counters, for `perf` and profilers.
                          This needs KVM, and a host that has them. Unset means false.
                        type: boolean
                        x-kubernetes-validations:
                        - message: controlPlane.machine.performanceCounters is fixed after creation
                          rule: self == oldSelf
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        nestedVirtualization and performanceCounters need the host's own CPU; remove
                        cpuModel
                      rule: "!has(self.cpuModel) || !self.?nestedVirtualization.orValue(false) && !self.?performanceCounters.orValue(false)"
                  repairAction:
                    description: >-
                      How to repair a node that stays NotReady. Reboot keeps its disks, and Replace
                      destroys them. Unset means Reboot.
                    enum:
                    - Reboot
                    - Replace
                    type: string
                  repairAfter:
                    default: 5m
                    description: >-
                      How long a node must hang or stay NotReady before it is repaired, such as 90s
                      or 1h.
                    maxLength: 20
                    minLength: 2
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                      rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                    - message: repairAfter must be between 10s and 24h; set autoRepair to false for never
                      rule: duration(self) >= duration('10s') && duration(self) <= duration('24h')
                  replicas:
                    description: "The number of control-plane nodes: 1, 3 or 5. Each runs a member of etcd. You can change it on a running cluster. Unset means 1, and in a fork the number that the snapshot has."
                    format: int64
                    maximum: 5.0
                    minimum: 1.0
                    type: integer
                    x-kubernetes-validations:
                    - message: >-
                        replicas must be 1, 3 or 5, since an even number survives no more failures than
                        the one below
                      rule: self % 2 == 1
                  schedulable:
                    description: >-
                      Whether ordinary pods run on the control plane. Auto allows them while the
                      cluster has no workers. Unset means Auto.
                    enum:
                    - Auto
                    - Always
                    - Never
                    type: string
                type: object
              dns:
                default: {}
                description: Name resolution in the cluster, and the checks behind the condition DNSHealthy.
                properties:
                  checkNames:
                    description: >-
                      Names outside the cluster that every node must be able to resolve to an IPv4
                      address. Otherwise DNSHealthy is False.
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
                    - message: domain cannot be a zone that nestkube or reverse lookups need
                      rule: "!['internal', 'nestkube.internal', 'gateway.nestkube.internal', 'arpa', 'in-addr.arpa', 'ip6.arpa'].exists(reserved, reserved == self)"
                  repair:
                    description: >-
                      Whether to delete a CoreDNS pod that is unreachable and has an address outside
                      `podCIDR`, so that a new one replaces it. This applies only to the built-in CNI,
                      since another may have ranges of its own. Unset means true.
                    type: boolean
                  upstreams:
                    description: >-
                      The IP addresses of the DNS servers that resolve names outside the cluster. If
                      empty, the cluster uses the host's resolvers, and follows them when they change.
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
                description: >-
                  What happens when the cluster expires. Use Hibernate with GitOps tools, which
                  would recreate a deleted cluster. Raising `ttl` then resumes it.
                enum:
                - Delete
                - Hibernate
                type: string
              expose:
                description: "On a host cluster: the settings of the Service that publishes the cluster's API, its node-access port and `network.ports`. The Service is in nestkube's namespace."
                properties:
                  annotations:
                    additionalProperties:
                      maxLength: 2048
                      type: string
                    description: Annotations of the Service, such as those that a load balancer reads.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        annotations must have keys such as example.com/tier, and none under
                        nestkube.dev/
                      rule: >-
                        self.all(key, !format.qualifiedName().validate(key).hasValue() &&
                        !key.startsWith('nestkube.dev/'))
                  type:
                    default: ClusterIP
                    description: >-
                      The type of the Service. ClusterIP serves only the host cluster's Pods.
                      NodePort and LoadBalancer also serve clients outside it.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                type: object
              files:
                description: >-
                  Files to write on each node before kubeadm runs. The API server, the controller
                  manager and the scheduler can read the cluster's files at the same paths.
                items:
                  properties:
                    content:
                      description: The file's content. Everyone who can view this object can read it.
                      maxLength: 16384
                      type: string
                    contentFrom:
                      description: >-
                        Where to take the content from instead. Each node gets the content that is
                        there when it joins.
                      properties:
                        configMap:
                          description: A key of a ConfigMap in this namespace.
                          properties:
                            key:
                              description: The key whose value is the file's content.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secret:
                          description: A key of a Secret in this namespace.
                          properties:
                            key:
                              description: The key whose value is the file's content.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: contentFrom names either a configMap or a secret
                        rule: has(self.configMap) != has(self.secret)
                    owner:
                      description: The file's owner, as `user` or `user:group`. Unset means root.
                      maxLength: 65
                      pattern: ^[A-Za-z0-9_][-A-Za-z0-9_]*(:[A-Za-z0-9_][-A-Za-z0-9_]*)?$
                      type: string
                    path:
                      description: The file's absolute path. Missing folders are created.
                      maxLength: 255
                      pattern: ^(/[^/\x00-\x1f]+)+$
                      type: string
                      x-kubernetes-validations:
                      - message: path cannot have . or .. as one of its parts
                        rule: "!self.matches('/[.][.]?(/|$)')"
                      - message: >-
                          path cannot be in /dev, /proc, /run or /sys, which do not outlast a reboot; for
                          /proc/sys, use sysctls
                        rule: "!self.matches('^/(dev|proc|run|sys|var/run)(/|$)')"
                    permissions:
                      description: >-
                        The file's mode in octal, in quotes. Unset means "0600" for a file from a
                        Secret, and otherwise "0644".
                      maxLength: 4
                      pattern: ^[0-7]{3,4}$
                      type: string
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: each of files has either content or contentFrom
                    rule: has(self.content) != has(self.contentFrom)
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: files is fixed after creation
                  rule: self == oldSelf
              from:
                description: >-
                  Starts the cluster as a fork of a snapshot, of another cluster, or of a
                  snapshot in a registry, instead of booting it. Most settings that you leave unset are
                  taken from there.
                properties:
                  cluster:
                    description: >-
                      The name of a LocalCluster in this namespace. It is copied as soon as it is
                      Ready or hibernated, and keeps running.
                    maxLength: 50
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                    x-kubernetes-validations:
                    - message: from.cluster is fixed after creation
                      rule: self == oldSelf
                  image:
                    description: >-
                      A snapshot in a registry that the admin allows, as REPOSITORY@DIGEST. It is
                      pulled once for the namespace, and kept while a cluster or a pool there names it.
                    maxLength: 400
                    type: string
                    x-kubernetes-validations:
                    - message: from.image is fixed after creation
                      rule: self == oldSelf
                    - message: image must have a registry and a digest, as `nestkube snapshots push` prints it
                      rule: self.matches('^[^/@ ]+/[a-z0-9][-A-Za-z0-9._/:]*@sha256:[0-9a-f]{64}$')
                  snapshot:
                    description: >-
                      The name of a LocalClusterSnapshot in this namespace. If it does not exist yet,
                      the cluster waits for it.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                    x-kubernetes-validations:
                    - message: from.snapshot is fixed after creation
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - message: from names one of a snapshot, a cluster and an image
                  rule: "[has(self.snapshot), has(self.cluster), has(self.image)].exists_one(it, it)"
              kubeadm:
                description: Feature gates, flags and patches for the Kubernetes components.
                properties:
                  extraArgs:
                    description: >-
                      Extra flags for the components, named without their leading dashes. They
                      override the flags that nestkube sets.
                    properties:
                      apiServer:
                        additionalProperties:
                          maxLength: 1024
                          pattern: ^[^\x00]*$
                          type: string
                        description: Flags for kube-apiserver.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: a flag is named without its leading dashes, as in audit-log-maxage
                          rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                      controllerManager:
                        additionalProperties:
                          maxLength: 1024
                          pattern: ^[^\x00]*$
                          type: string
                        description: Flags for kube-controller-manager.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: a flag is named without its leading dashes, as in audit-log-maxage
                          rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                      etcd:
                        additionalProperties:
                          maxLength: 1024
                          pattern: ^[^\x00]*$
                          type: string
                        description: Flags for etcd.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: a flag is named without its leading dashes, as in audit-log-maxage
                          rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                      kubelet:
                        additionalProperties:
                          maxLength: 1024
                          pattern: ^[^\s"'\\$]*$
                          type: string
                        description: >-
                          Flags for every kubelet. A value cannot contain a space, a quote, a backslash
                          or a dollar sign.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: a flag is named without its leading dashes, as in audit-log-maxage
                          rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                      scheduler:
                        additionalProperties:
                          maxLength: 1024
                          pattern: ^[^\x00]*$
                          type: string
                        description: Flags for kube-scheduler.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: a flag is named without its leading dashes, as in audit-log-maxage
                          rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                    type: object
                  featureGates:
                    additionalProperties:
                      type: boolean
                    description: >-
                      Kubernetes feature gates, which are passed to every component. Feature gates of
                      kubeadm itself are passed to kubeadm.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: featureGates must have names such as InPlacePodVerticalScaling
                      rule: self.all(key, key.matches('^[A-Z][A-Za-z0-9]{0,99}$'))
                  patches:
                    description: >-
                      Patches of the static pods and the kubelets' configuration, applied in this
                      order.
                    items:
                      properties:
                        patch:
                          description: The patch, as YAML or JSON.
                          maxLength: 8192
                          minLength: 1
                          type: string
                        target:
                          description: The component that the patch changes.
                          enum:
                          - etcd
                          - kube-apiserver
                          - kube-controller-manager
                          - kube-scheduler
                          - kubeletconfiguration
                          type: string
                        type:
                          default: strategic
                          description: The patch format, as in `kubectl patch --type`.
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
                description: >-
                  The Kubernetes version, such as 1.34.3 or v1.34.3. Raising it upgrades the
                  cluster, by at most one minor version at a time. If unset, a new cluster gets v1.34.3
                  and is never upgraded.
                maxLength: 16
                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+$
                type: string
                x-kubernetes-validations:
                - message: kubernetesVersion must be a version with three numbers, such as 1.34.3
                  rule: self.matches('^v?[0-9]+[.][0-9]+[.][0-9]+$')
              manifests:
                description: >-
                  Manifests to apply in the cluster, in this order. They are applied before the
                  cluster is Ready, and again whenever they change. nestkube never deletes an object
                  that it has applied.
                items:
                  properties:
                    configMap:
                      description: >-
                        The name of a ConfigMap in this namespace. Each value is a manifest in YAML or
                        JSON, which may be gzipped. They are applied in the order of their keys.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    secret:
                      description: >-
                        The name of a Secret in this namespace, whose values are applied like those of
                        `configMap`.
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
                description: >-
                  Host folders to mount on every node. For bare metal only. A cluster with mounts
                  cannot be snapshotted or hibernated.
                items:
                  properties:
                    hostPath:
                      description: >-
                        A folder on the host. It must be inside a folder that the admin has allowed
                        with --allow-mount.
                      maxLength: 1024
                      pattern: ^/[^\x00]*$
                      type: string
                    nodePath:
                      description: >-
                        Where every node mounts the folder, such as /mnt/src. Pods use it through a
                        hostPath volume.
                      maxLength: 255
                      pattern: ^(/[A-Za-z0-9_][-A-Za-z0-9._]*)+$
                      type: string
                      x-kubernetes-validations:
                      - message: nodePath would hide a part of the node's system; try /mnt/NAME
                        rule: "!self.matches('^/((bin|boot|dev|etc|lib|lib64|proc|run|sbin|sys|usr|opt/cni|srv/nestkube|var/run|var/log/(pods|containers)|var/lib/(cni|containerd|docker-registry|etcd|kubelet|nestkube|nfs))(/.*)?|opt|srv|var|var/lib|var/log)$')"
                    readOnly:
                      default: false
                      description: Whether the mount is read-only. The host enforces this.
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
                description: >-
                  The cluster's private network. Its address ranges may overlap those of the host
                  and of other clusters.
                properties:
                  bridge:
                    description: "For the mode Bridged: the LAN to join. `nodeCIDR` must then be a part of that LAN that no other machine uses."
                    properties:
                      lanCIDR:
                        description: The whole IPv4 range of the bridge's LAN, such as 192.168.1.0/24.
                        maxLength: 18
                        type: string
                        x-kubernetes-validations:
                        - message: network.bridge.lanCIDR is fixed after creation
                          rule: self == oldSelf
                        - message: >-
                            lanCIDR must be an IPv4 range of /8 or less with no host bits, such as
                            192.168.1.0/24
                          rule: >-
                            isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) ==
                            cidr(self).masked() && cidr(self).prefixLength() >= 8
                      name:
                        description: A bridge of the host, which the admin has allowed with --allow-bridge.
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
                    description: >-
                      The pod network. Builtin is the standard bridge plugin with static routes, and
                      enforces NetworkPolicies. With None, install your own CNI through `manifests`.
                      Unset means Builtin.
                    enum:
                    - Builtin
                    - None
                    type: string
                    x-kubernetes-validations:
                    - message: network.cni is fixed after creation
                      rule: self == oldSelf
                  egress:
                    description: >-
                      Deny lets no packet leave the cluster, except to hostServices. Outside names
                      then resolve only through dns.upstreams. Unset means Allow.
                    enum:
                    - Allow
                    - Deny
                    type: string
                  hostServices:
                    description: >-
                      TCP ports on the host's loopback address that pods and nodes may reach at
                      host.nestkube.internal. For bare metal only. You can change the list on a running
                      cluster.
                    items:
                      properties:
                        port:
                          description: A TCP port on the host's loopback.
                          format: int64
                          maximum: 65535.0
                          minimum: 1.0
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
                    description: >-
                      The mode of kube-proxy. With None, install a replacement through `manifests`.
                      Unset means NFTables.
                    enum:
                    - NFTables
                    - IPTables
                    - None
                    type: string
                    x-kubernetes-validations:
                    - message: network.kubeProxy is fixed after creation
                      rule: self == oldSelf
                  loadBalancer:
                    description: >-
                      Who gives LoadBalancer Services their addresses. Builtin takes them from
                      `nodeCIDR`. With None, install a controller such as MetalLB. Unset means Builtin.
                    enum:
                    - Builtin
                    - None
                    type: string
                    x-kubernetes-validations:
                    - message: network.loadBalancer is fixed after creation
                      rule: self == oldSelf
                  mode:
                    default: Isolated
                    description: >-
                      Isolated gives the cluster a network namespace of its own, reached through
                      published ports. Bridged also puts its nodes on a LAN.
                    enum:
                    - Isolated
                    - Bridged
                    type: string
                    x-kubernetes-validations:
                    - message: network.mode is fixed after creation
                      rule: self == oldSelf
                  nodeCIDR:
                    description: >-
                      The IPv4 range of node addresses. Eleven of its addresses are reserved. Unset
                      means 10.213.0.0/24.
                    maxLength: 18
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        nodeCIDR must be an IPv4 range from /16 to /28 with no host bits, such as
                        10.213.0.0/24
                      rule: >-
                        isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) ==
                        cidr(self).masked() && cidr(self).prefixLength() >= 16 && cidr(self).prefixLength() <= 28
                    - message: nodeCIDR cannot hold loopback, link-local, multicast or reserved addresses
                      rule: "!isCIDR(self) || !['0.0.0.0/8', '127.0.0.0/8', '169.254.0.0/16', '224.0.0.0/3'].exists(special, cidr(special).containsCIDR(cidr(self)) || cidr(self).containsCIDR(cidr(special)))"
                    - message: network.nodeCIDR is fixed after creation
                      rule: self == oldSelf
                  podCIDR:
                    description: >-
                      The IPv4 range of pod addresses. Each node takes one /24. Unset means
                      10.244.0.0/16.
                    maxLength: 18
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        podCIDR must be an IPv4 range from /8 to /24 with no host bits, such as
                        10.244.0.0/16
                      rule: >-
                        isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) ==
                        cidr(self).masked() && cidr(self).prefixLength() >= 8 && cidr(self).prefixLength() <= 24
                    - message: podCIDR cannot hold loopback, link-local, multicast or reserved addresses
                      rule: "!isCIDR(self) || !['0.0.0.0/8', '127.0.0.0/8', '169.254.0.0/16', '224.0.0.0/3'].exists(special, cidr(special).containsCIDR(cidr(self)) || cidr(self).containsCIDR(cidr(special)))"
                    - message: network.podCIDR is fixed after creation
                      rule: self == oldSelf
                  ports:
                    description: >-
                      Publishes node ports at fixed host ports. Every other node port is published at
                      a free host port. On a host cluster, only the ports listed here are open to
                      other namespaces and covered by `expose`.
                    items:
                      properties:
                        hostPort:
                          description: >-
                            The port on the host. On a host cluster, this is the port of the cluster's
                            Service.
                          format: int64
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                        name:
                          description: A name for the port, which conditions and messages use.
                          maxLength: 15
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        nodePort:
                          description: The node port to publish. The Service that uses it may be created later.
                          format: int64
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                          x-kubernetes-validations:
                          - message: nodePort cannot be 10241, which is the registry's; use registries.local.hostPort
                            rule: self != 10241
                        protocol:
                          default: TCP
                          description: The protocol of both ports.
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
                      rule: >-
                        self.all(a, self.exists_one(b, a.nodePort == b.nodePort && a.protocol ==
                        b.protocol))
                    - message: ports cannot have the same hostPort and protocol twice
                      rule: >-
                        self.all(a, self.exists_one(b, a.hostPort == b.hostPort && a.protocol ==
                        b.protocol))
                  serviceCIDR:
                    description: The IPv4 range of Service addresses. Unset means 10.96.0.0/16.
                    maxLength: 18
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        serviceCIDR must be an IPv4 range from /12 to /27 with no host bits, such as
                        10.96.0.0/16
                      rule: >-
                        isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) ==
                        cidr(self).masked() && cidr(self).prefixLength() >= 12 && cidr(self).prefixLength() <= 27
                    - message: serviceCIDR cannot hold loopback, link-local, multicast or reserved addresses
                      rule: "!isCIDR(self) || !['0.0.0.0/8', '127.0.0.0/8', '169.254.0.0/16', '224.0.0.0/3'].exists(special, cidr(special).containsCIDR(cidr(self)) || cidr(self).containsCIDR(cidr(special)))"
                    - message: network.serviceCIDR is fixed after creation
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - message: mode Bridged and bridge go together
                  rule: (self.?mode.orValue('') == 'Bridged') == has(self.bridge)
                - message: mode Bridged needs a nodeCIDR inside bridge.lanCIDR
                  rule: "!has(self.bridge) || has(self.nodeCIDR) && (!isCIDR(self.nodeCIDR) || !isCIDR(self.bridge.lanCIDR) || cidr(self.bridge.lanCIDR).containsCIDR(cidr(self.nodeCIDR)))"
                - message: >-
                    mode Bridged cannot have egress Deny, since the nodes reach the LAN without the
                    gateway
                  rule: "!has(self.bridge) || self.?egress.orValue('Allow') == 'Allow'"
                - message: >-
                    nodeCIDR and podCIDR must not overlap; unset, they are 10.213.0.0/24 and
                    10.244.0.0/16
                  rule: "!isCIDR((has(self.nodeCIDR) ? self.nodeCIDR : '10.213.0.0/24')) || !isCIDR((has(self.podCIDR) ? self.podCIDR : '10.244.0.0/16')) || !(cidr((has(self.nodeCIDR) ? self.nodeCIDR : '10.213.0.0/24')).containsCIDR(cidr((has(self.podCIDR) ? self.podCIDR : '10.244.0.0/16'))) || cidr((has(self.podCIDR) ? self.podCIDR : '10.244.0.0/16')).containsCIDR(cidr((has(self.nodeCIDR) ? self.nodeCIDR : '10.213.0.0/24'))))"
                - message: >-
                    nodeCIDR and serviceCIDR must not overlap; unset, they are 10.213.0.0/24 and
                    10.96.0.0/16
                  rule: "!isCIDR((has(self.nodeCIDR) ? self.nodeCIDR : '10.213.0.0/24')) || !isCIDR((has(self.serviceCIDR) ? self.serviceCIDR : '10.96.0.0/16')) || !(cidr((has(self.nodeCIDR) ? self.nodeCIDR : '10.213.0.0/24')).containsCIDR(cidr((has(self.serviceCIDR) ? self.serviceCIDR : '10.96.0.0/16'))) || cidr((has(self.serviceCIDR) ? self.serviceCIDR : '10.96.0.0/16')).containsCIDR(cidr((has(self.nodeCIDR) ? self.nodeCIDR : '10.213.0.0/24'))))"
                - message: >-
                    podCIDR and serviceCIDR must not overlap; unset, they are 10.244.0.0/16 and
                    10.96.0.0/16
                  rule: "!isCIDR((has(self.podCIDR) ? self.podCIDR : '10.244.0.0/16')) || !isCIDR((has(self.serviceCIDR) ? self.serviceCIDR : '10.96.0.0/16')) || !(cidr((has(self.podCIDR) ? self.podCIDR : '10.244.0.0/16')).containsCIDR(cidr((has(self.serviceCIDR) ? self.serviceCIDR : '10.96.0.0/16'))) || cidr((has(self.serviceCIDR) ? self.serviceCIDR : '10.96.0.0/16')).containsCIDR(cidr((has(self.podCIDR) ? self.podCIDR : '10.244.0.0/16'))))"
              paused:
                default: false
                description: >-
                  While true, the operator neither changes nor observes the cluster. Its VMs keep
                  running, and deletion still works.
                type: boolean
              placement:
                description: "On a host cluster: which Nodes may run the control plane, and each NodePool that has no placement of its own. Unset means Pack on any Node. A fork that leaves it unset uses the snapshot's placement."
                properties:
                  nodeSelector:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: >-
                      The labels that a Node of the host cluster must have to run the VMs. A VM on a
                      Node that lacks them is replaced.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: nodeSelector must have keys such as tier or example.com/tier
                      rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                  policy:
                    default: Pack
                    description: >-
                      How VMs are distributed. Pack keeps them on one host. Spread puts each
                      control-plane node on a different host, and distributes the workers evenly. A change
                      applies only to new nodes.
                    enum:
                    - Pack
                    - Spread
                    type: string
                  tolerations:
                    description: >-
                      Tolerations for the VMs' Pods, in addition to those that the admin sets for all
                      VMs.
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
                            rule: "!format.qualifiedName().validate(self).hasValue()"
                          - message: key cannot be under node.kubernetes.io/, which Kubernetes manages
                            rule: "!self.startsWith('node.kubernetes.io/')"
                        operator:
                          default: Equal
                          description: Equal tolerates the taint only with `value`. Exists tolerates it with any value.
                          enum:
                          - Equal
                          - Exists
                          type: string
                        value:
                          description: "For the operator Equal: the taint's value."
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                      required:
                      - key
                      type: object
                      x-kubernetes-validations:
                      - message: the operator Exists takes no value
                        rule: self.operator != 'Exists' || self.?value.orValue('') == ''
                    maxItems: 16
                    type: array
                type: object
              powerState:
                default: Running
                description: >-
                  Whether the VMs run. Hibernated saves the nodes' memory to disk and stops their
                  VMs, but not before the cluster has been Ready once. Stopped shuts the nodes
                  down and keeps their disks. Running resumes or boots them.
                enum:
                - Running
                - Hibernated
                - Stopped
                type: string
              preKubeadmCommands:
                description: >-
                  Bash commands that root runs on each node, in this order, after `files` and
                  `sysctls` and before kubeadm. If one fails, the node's next try runs them all again.
                items:
                  maxLength: 4096
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-validations:
                - message: preKubeadmCommands is fixed after creation
                  rule: self == oldSelf
              proxy:
                description: >-
                  The proxy through which nodes pull images. The cluster's own address ranges and
                  names bypass it.
                properties:
                  httpProxy:
                    description: The proxy for plain HTTP, such as http://proxy.example.com:3128.
                    maxLength: 253
                    pattern: >-
                      ^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$
                    type: string
                    x-kubernetes-validations:
                    - message: to a node, loopback is itself; the host's is host.nestkube.internal
                      rule: "!self.matches('(://|@)(localhost|127[.][0-9.]+)(:[0-9]+)?(/|$)')"
                    - message: >-
                        all who may view this object could read a login in httpProxy; put it in a
                        Secret, and name that in httpProxySecret
                      rule: "!self.contains('@')"
                  httpProxySecret:
                    description: >-
                      The name of a Secret in this namespace with the login for `httpProxy`, under
                      the keys `username` and `password`.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  httpsProxy:
                    description: The proxy for HTTPS.
                    maxLength: 253
                    pattern: >-
                      ^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$
                    type: string
                    x-kubernetes-validations:
                    - message: to a node, loopback is itself; the host's is host.nestkube.internal
                      rule: "!self.matches('(://|@)(localhost|127[.][0-9.]+)(:[0-9]+)?(/|$)')"
                    - message: >-
                        all who may view this object could read a login in httpsProxy; put it in a
                        Secret, and name that in httpsProxySecret
                      rule: "!self.contains('@')"
                  httpsProxySecret:
                    description: >-
                      The name of a Secret with the login for `httpsProxy`. It may be the same as
                      `httpProxySecret`.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  noProxy:
                    description: >-
                      Additional names, domains and address ranges that bypass the proxy, separated
                      by commas.
                    maxLength: 2048
                    pattern: ^[-A-Za-z0-9._*:/, ]*$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: httpProxySecret needs httpProxy
                  rule: "!has(self.httpProxySecret) || has(self.httpProxy)"
                - message: httpsProxySecret needs httpsProxy
                  rule: "!has(self.httpsProxySecret) || has(self.httpsProxy)"
              registries:
                description: Where nodes pull images from.
                properties:
                  certificateAuthorities:
                    description: >-
                      CA certificates in PEM that nodes trust for registries, mirrors and the proxy,
                      in addition to the system's.
                    items:
                      maxLength: 16384
                      pattern: ^\s*(-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----\s*)+$
                      type: string
                    maxItems: 8
                    type: array
                  credentials:
                    description: >-
                      Registry credentials that every node uses, so that pods need no
                      imagePullSecrets.
                    items:
                      properties:
                        secret:
                          description: >-
                            The name of a Secret in this namespace, as `kubectl create secret
                            docker-registry` creates it.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - secret
                      type: object
                    maxItems: 8
                    type: array
                  local:
                    description: >-
                      Gives the cluster a registry of its own. Push to `status.registry`, and use the
                      same name in pods.
                    properties:
                      hostPort:
                        description: >-
                          A fixed host port for the registry, which also keeps its name stable. Unset
                          means a free port.
                        format: int64
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                      public:
                        description: >-
                          Whether everyone who can reach the registry's port may push and pull. `expose`
                          then covers it too. Otherwise, on bare metal only root and the user who runs
                          `nestkube serve` may use it, and on a host cluster only the Pods of this namespace.
                        type: boolean
                    type: object
                  mirrors:
                    description: >-
                      Mirrors that nodes try before the registry itself. To pull from a registry
                      without TLS, list its http:// URL as its own mirror.
                    items:
                      properties:
                        endpoints:
                          description: >-
                            The mirrors' URLs, such as https://mirror.example.com, which are tried in this
                            order. A URL with a path must include the /v2.
                          items:
                            maxLength: 253
                            pattern: ^https?://[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$
                            type: string
                            x-kubernetes-validations:
                            - message: to a node, loopback is itself; the host's is host.nestkube.internal
                              rule: "!self.matches('(://|@)(localhost|127[.][0-9.]+)(:[0-9]+)?(/|$)')"
                          maxItems: 4
                          minItems: 1
                          type: array
                        registry:
                          description: The registry to mirror, as it appears in image names, such as docker.io.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?(:[0-9]{1,5})?$
                          type: string
                          x-kubernetes-validations:
                          - message: nestkube.local is the nodes' own, and has no mirror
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
              restore:
                description: >-
                  Puts the cluster back to a snapshot, once for each change of this field. All
                  that has changed in the cluster since the snapshot is lost. Its kubeconfig and
                  ports stay. The condition Restored has the result.
                properties:
                  id:
                    default: ""
                    description: Any text. Change it to restore the same snapshot again.
                    maxLength: 63
                    type: string
                  snapshot:
                    description: >-
                      The name of a LocalClusterSnapshot in this namespace, of this cluster or of one
                      that it descends from.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - snapshot
                type: object
              sleepAfter:
                description: >-
                  How long the cluster may go unused before it hibernates by itself, such as 30m.
                  The next connection to its API or to a published port wakes it, and waits until
                  it can be answered. If unset, the cluster stays awake.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: sleepAfter must be between 10s and 8760h; leave it out for never
                  rule: duration(self) >= duration('10s') && duration(self) <= duration('8760h')
              storage:
                description: Settings of the StorageClass `nestkube`, whose volumes every node can mount.
                properties:
                  defaultClass:
                    default: true
                    description: Whether this is the cluster's default StorageClass.
                    type: boolean
                type: object
              sysctls:
                additionalProperties:
                  maxLength: 256
                  pattern: ^[^\x00\n\r]+$
                  x-kubernetes-int-or-string: true
                description: "Kernel parameters for each node, such as `vm.max_map_count: 262144`. They also apply after a reboot."
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: sysctls must have names such as vm.max_map_count
                  rule: self.all(key, key.matches('^[a-z]+([./][-A-Za-z0-9_]+)+$'))
                - message: sysctls is fixed after creation
                  rule: self == oldSelf
              ttl:
                description: >-
                  How long after its creation the cluster expires, such as 4h. You can change it
                  at any time. If unset, the cluster never expires, unless a quota sets
                  `defaultTTL` or `maxTTL`.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: ttl must be between 1s and 8760h; leave it out for no limit
                  rule: duration(self) > duration('0s') && duration(self) <= duration('8760h')
              workers:
                description: >-
                  The worker nodes. This is shorthand for a NodePool named CLUSTER-workers, which
                  the cluster owns.
                properties:
                  autoRepair:
                    default: true
                    description: >-
                      Whether to repair a node that hangs or stays NotReady, and to replace one whose
                      disk or host is lost.
                    type: boolean
                  drainTimeout:
                    description: >-
                      How long to wait for a worker to drain before removing it anyway, which
                      overrides PodDisruptionBudgets. Give a time such as 90s or 1h30m. Unset means no limit.
                    maxLength: 20
                    minLength: 2
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                      rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                    - message: drainTimeout must be at most 24h
                      rule: duration(self) <= duration('24h')
                  files:
                    description: >-
                      Files to write on each node before kubeadm runs. The API server, the controller
                      manager and the scheduler can read the cluster's files at the same paths.
                    items:
                      properties:
                        content:
                          description: The file's content. Everyone who can view this object can read it.
                          maxLength: 16384
                          type: string
                        contentFrom:
                          description: >-
                            Where to take the content from instead. Each node gets the content that is
                            there when it joins.
                          properties:
                            configMap:
                              description: A key of a ConfigMap in this namespace.
                              properties:
                                key:
                                  description: The key whose value is the file's content.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            secret:
                              description: A key of a Secret in this namespace.
                              properties:
                                key:
                                  description: The key whose value is the file's content.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: contentFrom names either a configMap or a secret
                            rule: has(self.configMap) != has(self.secret)
                        owner:
                          description: The file's owner, as `user` or `user:group`. Unset means root.
                          maxLength: 65
                          pattern: ^[A-Za-z0-9_][-A-Za-z0-9_]*(:[A-Za-z0-9_][-A-Za-z0-9_]*)?$
                          type: string
                        path:
                          description: The file's absolute path. Missing folders are created.
                          maxLength: 255
                          pattern: ^(/[^/\x00-\x1f]+)+$
                          type: string
                          x-kubernetes-validations:
                          - message: path cannot have . or .. as one of its parts
                            rule: "!self.matches('/[.][.]?(/|$)')"
                          - message: >-
                              path cannot be in /dev, /proc, /run or /sys, which do not outlast a reboot; for
                              /proc/sys, use sysctls
                            rule: "!self.matches('^/(dev|proc|run|sys|var/run)(/|$)')"
                        permissions:
                          description: >-
                            The file's mode in octal, in quotes. Unset means "0600" for a file from a
                            Secret, and otherwise "0644".
                          maxLength: 4
                          pattern: ^[0-7]{3,4}$
                          type: string
                      required:
                      - path
                      type: object
                      x-kubernetes-validations:
                      - message: each of files has either content or contentFrom
                        rule: has(self.content) != has(self.contentFrom)
                    maxItems: 32
                    type: array
                    x-kubernetes-list-map-keys:
                    - path
                    x-kubernetes-list-type: map
                  labels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: >-
                      Labels for the workers' Nodes. Labels under node-role.kubernetes.io/ are
                      allowed too.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: labels must have keys such as tier or example.com/tier
                      rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                    - message: >-
                        labels cannot set nestkube.dev/*, node-role.kubernetes.io/control-plane, or a
                        node's hostname, os or arch
                      rule: >-
                        self.all(key, !key.startsWith('nestkube.dev/') && !(key in
                        ['kubernetes.io/hostname', 'kubernetes.io/os', 'kubernetes.io/arch', 'beta.kubernetes.io/os',
                        'beta.kubernetes.io/arch', 'node-role.kubernetes.io/control-plane']))
                  machine:
                    description: >-
                      The size of each worker's VM. Changing it replaces the workers, at the pace
                      that `rollout` sets.
                    properties:
                      cpuModel:
                        description: >-
                          One of QEMU's CPU models, such as EPYC-Rome or Haswell-noTSX. With a model that
                          all your hosts have, a snapshot's memory can run on each of them. Unset means
                          the host's own CPU.
                        maxLength: 40
                        pattern: ^[A-Za-z][-A-Za-z0-9]*$
                        type: string
                        x-kubernetes-validations:
                        - message: cpuModel must name a model; leave it out for the host's own CPU
                          rule: "!(self in ['host', 'max', 'base', 'help'])"
                      cpus:
                        description: The number of virtual CPUs. Unset means 2.
                        format: int64
                        maximum: 64.0
                        minimum: 1.0
                        type: integer
                      disk:
                        description: >-
                          The size of the root disk. It uses space on the host only as data is written.
                          Unset means 20Gi. A control-plane node has a second disk of this size, for
                          volumes, loaded images and the registry.
                        maxLength: 24
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: disk must be between 4Gi and 2Ti; give a unit, as in 4Gi
                          rule: >-
                            isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('4Gi'))
                            && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                      extraDisks:
                        description: >-
                          Additional empty disks. Each appears at /dev/disk/by-id/virtio-NAME. They are
                          deleted with their node, and are included in snapshots.
                        items:
                          properties:
                            name:
                              description: The disk's name, which the node sees as its serial number.
                              maxLength: 20
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            size:
                              description: The disk's size. It uses space on the host only as data is written.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: size must be between 1Mi and 2Ti; give a unit, as in 4Gi
                                rule: >-
                                  isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Mi'))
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
                        description: >-
                          The name of a custom node image, as given to `nestkube image build --name`.
                          Unset means the standard image.
                        maxLength: 40
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      memory:
                        description: The amount of memory, such as 4Gi. Unset means 2Gi.
                        maxLength: 24
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: memory must be between 512Mi and 512Gi; give a unit, as in 4Gi
                          rule: >-
                            isQuantity(string(self)) &&
                            !quantity(string(self)).isLessThan(quantity('512Mi')) && !quantity(string(self)).isGreaterThan(quantity('512Gi'))
                      nestedVirtualization:
                        description: >-
                          Whether the node gets its own /dev/kvm, so that it can run VMs. Unset means
                          false.
                        type: boolean
                      performanceCounters:
                        description: >-
                          Whether the node gets the CPU's performance counters, for `perf` and profilers.
                          This needs KVM, and a host that has them. Unset means false.
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        nestedVirtualization and performanceCounters need the host's own CPU; remove
                        cpuModel
                      rule: "!has(self.cpuModel) || !self.?nestedVirtualization.orValue(false) && !self.?performanceCounters.orValue(false)"
                  placement:
                    description: "On a host cluster: which Nodes may run the workers. If set, it replaces the cluster's placement entirely."
                    properties:
                      nodeSelector:
                        additionalProperties:
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        description: >-
                          The labels that a Node of the host cluster must have to run the VMs. A VM on a
                          Node that lacks them is replaced.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: nodeSelector must have keys such as tier or example.com/tier
                          rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                      policy:
                        default: Pack
                        description: >-
                          How VMs are distributed. Pack keeps them on one host. Spread puts each
                          control-plane node on a different host, and distributes the workers evenly. A change
                          applies only to new nodes.
                        enum:
                        - Pack
                        - Spread
                        type: string
                      tolerations:
                        description: >-
                          Tolerations for the VMs' Pods, in addition to those that the admin sets for all
                          VMs.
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
                                rule: "!format.qualifiedName().validate(self).hasValue()"
                              - message: key cannot be under node.kubernetes.io/, which Kubernetes manages
                                rule: "!self.startsWith('node.kubernetes.io/')"
                            operator:
                              default: Equal
                              description: Equal tolerates the taint only with `value`. Exists tolerates it with any value.
                              enum:
                              - Equal
                              - Exists
                              type: string
                            value:
                              description: "For the operator Equal: the taint's value."
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                          required:
                          - key
                          type: object
                          x-kubernetes-validations:
                          - message: the operator Exists takes no value
                            rule: self.operator != 'Exists' || self.?value.orValue('') == ''
                        maxItems: 16
                        type: array
                    type: object
                  preKubeadmCommands:
                    description: >-
                      Bash commands that root runs on each node, in this order, after `files` and
                      `sysctls` and before kubeadm. If one fails, the node's next try runs them all again.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 32
                    type: array
                  removeFirst:
                    description: >-
                      The nodes that a scale-down or a rollout removes before all others, such as
                      worker-2.
                    items:
                      maxLength: 20
                      pattern: ^(control-plane|worker)-[1-9]?[0-9]$
                      type: string
                    maxItems: 99
                    type: array
                  repairAction:
                    description: >-
                      How to repair a node that stays NotReady. Reboot keeps its disks, and Replace
                      destroys them. Unset means Reboot.
                    enum:
                    - Reboot
                    - Replace
                    type: string
                  repairAfter:
                    default: 5m
                    description: >-
                      How long a node must hang or stay NotReady before it is repaired, such as 90s
                      or 1h.
                    maxLength: 20
                    minLength: 2
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                      rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                    - message: repairAfter must be between 10s and 24h; set autoRepair to false for never
                      rule: duration(self) >= duration('10s') && duration(self) <= duration('24h')
                  replicas:
                    description: >-
                      The number of workers. If set, it overrides direct changes to the NodePool. If
                      unset, the NodePool starts with 1 and you can scale it directly.
                    format: int64
                    maximum: 99.0
                    minimum: 0.0
                    type: integer
                  rollout:
                    default:
                      maxSurge: 1
                      maxUnavailable: 0
                    description: >-
                      How fast workers are replaced after a change of `machine`, `files`, `sysctls`,
                      `preKubeadmCommands` or the cluster's version.
                    properties:
                      maxSurge:
                        default: 1
                        description: How many VMs the pool may have above `replicas` during a rollout.
                        format: int64
                        maximum: 99.0
                        minimum: 0.0
                        type: integer
                      maxUnavailable:
                        default: 0
                        description: How many of the `replicas` may be unavailable during a rollout.
                        format: int64
                        maximum: 99.0
                        minimum: 0.0
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        maxSurge and maxUnavailable cannot both be 0, since no worker could then be
                        replaced
                      rule: self.maxSurge > 0 || self.maxUnavailable > 0
                  sysctls:
                    additionalProperties:
                      maxLength: 256
                      pattern: ^[^\x00\n\r]+$
                      x-kubernetes-int-or-string: true
                    description: "Kernel parameters for each node, such as `vm.max_map_count: 262144`. They also apply after a reboot."
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: sysctls must have names such as vm.max_map_count
                      rule: self.all(key, key.matches('^[a-z]+([./][-A-Za-z0-9_]+)+$'))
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
                            rule: "!format.qualifiedName().validate(self).hasValue()"
                          - message: key cannot be under node.kubernetes.io/, which Kubernetes manages
                            rule: "!self.startsWith('node.kubernetes.io/')"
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
              rule: >-
                self.?network.?bridge.?name.hasValue() ==
                oldSelf.?network.?bridge.?name.hasValue()
            - fieldPath: .network.bridge.lanCIDR
              message: network.bridge.lanCIDR is fixed after creation
              rule: >-
                self.?network.?bridge.?lanCIDR.hasValue() ==
                oldSelf.?network.?bridge.?lanCIDR.hasValue()
            - message: a fork cannot be Bridged, since it has its parent's addresses
              rule: "!has(self.from) || !self.?network.?bridge.hasValue()"
            - fieldPath: .mounts
              message: mounts is fixed after creation
              rule: self.?mounts.hasValue() == oldSelf.?mounts.hasValue()
            - message: >-
                a cluster with mounts cannot be a fork or hibernate, since a host folder's
                state cannot be saved
              rule: >-
                size(self.?mounts.orValue([])) == 0 || !has(self.from) &&
                self.?powerState.orValue('') != 'Hibernated' && self.?expiryAction.orValue('') != 'Hibernate'
            - fieldPath: .network.kubeProxy
              message: network.kubeProxy is fixed after creation
              rule: self.?network.?kubeProxy.hasValue() == oldSelf.?network.?kubeProxy.hasValue()
            - fieldPath: .kubeadm
              message: kubeadm is fixed after creation
              rule: self.?kubeadm.hasValue() == oldSelf.?kubeadm.hasValue()
            - fieldPath: .files
              message: files is fixed after creation
              rule: self.?files.hasValue() == oldSelf.?files.hasValue()
            - fieldPath: .sysctls
              message: sysctls is fixed after creation
              rule: self.?sysctls.hasValue() == oldSelf.?sysctls.hasValue()
            - fieldPath: .preKubeadmCommands
              message: preKubeadmCommands is fixed after creation
              rule: self.?preKubeadmCommands.hasValue() == oldSelf.?preKubeadmCommands.hasValue()
            - message: >-
                sleepAfter cannot be used with mounts, which cannot hibernate, or on a LAN,
                whose clients pass no gateway
              rule: "!has(self.sleepAfter) || size(self.?mounts.orValue([])) == 0 && !self.?network.?bridge.hasValue()"
            - fieldPath: .acceleration
              message: acceleration is fixed after creation
              rule: self.?acceleration.hasValue() == oldSelf.?acceleration.hasValue()
            - fieldPath: .network.mode
              message: network.mode is fixed after creation
              rule: self.?network.?mode.hasValue() == oldSelf.?network.?mode.hasValue()
            - fieldPath: .network.cni
              message: network.cni is fixed after creation
              rule: self.?network.?cni.hasValue() == oldSelf.?network.?cni.hasValue()
            - fieldPath: .network.loadBalancer
              message: network.loadBalancer is fixed after creation
              rule: >-
                self.?network.?loadBalancer.hasValue() ==
                oldSelf.?network.?loadBalancer.hasValue()
            - fieldPath: .dns.domain
              message: dns.domain is fixed after creation
              rule: self.?dns.?domain.hasValue() == oldSelf.?dns.?domain.hasValue()
            - fieldPath: .from.snapshot
              message: from.snapshot is fixed after creation
              rule: self.?from.?snapshot.hasValue() == oldSelf.?from.?snapshot.hasValue()
            - fieldPath: .from.cluster
              message: from.cluster is fixed after creation
              rule: self.?from.?cluster.hasValue() == oldSelf.?from.?cluster.hasValue()
            - fieldPath: .from.image
              message: from.image is fixed after creation
              rule: self.?from.?image.hasValue() == oldSelf.?from.?image.hasValue()
            - fieldPath: .controlPlane.machine.cpus
              message: controlPlane.machine.cpus is fixed after creation
              rule: >-
                self.?controlPlane.?machine.?cpus.hasValue() ==
                oldSelf.?controlPlane.?machine.?cpus.hasValue()
            - fieldPath: .controlPlane.machine.image
              message: controlPlane.machine.image is fixed after creation
              rule: >-
                self.?controlPlane.?machine.?image.hasValue() ==
                oldSelf.?controlPlane.?machine.?image.hasValue()
            - fieldPath: .controlPlane.machine.nestedVirtualization
              message: controlPlane.machine.nestedVirtualization is fixed after creation
              rule: >-
                self.?controlPlane.?machine.?nestedVirtualization.hasValue() ==
                oldSelf.?controlPlane.?machine.?nestedVirtualization.hasValue()
            - fieldPath: .controlPlane.machine.performanceCounters
              message: controlPlane.machine.performanceCounters is fixed after creation
              rule: >-
                self.?controlPlane.?machine.?performanceCounters.hasValue() ==
                oldSelf.?controlPlane.?machine.?performanceCounters.hasValue()
            - fieldPath: .controlPlane.machine.cpuModel
              message: controlPlane.machine.cpuModel is fixed after creation
              rule: >-
                self.?controlPlane.?machine.?cpuModel.hasValue() ==
                oldSelf.?controlPlane.?machine.?cpuModel.hasValue()
            - fieldPath: .controlPlane.machine.extraDisks
              message: controlPlane.machine.extraDisks is fixed after creation
              rule: >-
                self.?controlPlane.?machine.?extraDisks.hasValue() ==
                oldSelf.?controlPlane.?machine.?extraDisks.hasValue()
            - fieldPath: .controlPlane.machine.memory
              message: controlPlane.machine.memory is fixed after creation
              rule: >-
                self.?controlPlane.?machine.?memory.hasValue() ==
                oldSelf.?controlPlane.?machine.?memory.hasValue()
            - fieldPath: .controlPlane.machine.disk
              message: controlPlane.machine.disk is fixed after creation
              rule: >-
                self.?controlPlane.?machine.?disk.hasValue() ==
                oldSelf.?controlPlane.?machine.?disk.hasValue()
            - fieldPath: .network.nodeCIDR
              message: network.nodeCIDR is fixed after creation
              rule: self.?network.?nodeCIDR.hasValue() == oldSelf.?network.?nodeCIDR.hasValue()
            - fieldPath: .network.podCIDR
              message: network.podCIDR is fixed after creation
              rule: self.?network.?podCIDR.hasValue() == oldSelf.?network.?podCIDR.hasValue()
            - fieldPath: .network.serviceCIDR
              message: network.serviceCIDR is fixed after creation
              rule: >-
                self.?network.?serviceCIDR.hasValue() ==
                oldSelf.?network.?serviceCIDR.hasValue()
            - message: "network.podCIDR is too small for workers.replicas and controlPlane.replicas: each node takes a /24"
              rule: "!self.?network.?podCIDR.hasValue() || !isCIDR(self.network.podCIDR) || self.?controlPlane.?replicas.orValue(1) + (has(self.workers) ? self.workers.?replicas.orValue(1) : 0) <= {18: 64, 19: 32, 20: 16, 21: 8, 22: 4, 23: 2, 24: 1}[?cidr(self.network.podCIDR).prefixLength()].orValue(100)"
            - message: "network.nodeCIDR is too small for workers.replicas and controlPlane.replicas: eleven of its addresses are not for nodes"
              rule: "!self.?network.?nodeCIDR.hasValue() || !isCIDR(self.network.nodeCIDR) || self.?controlPlane.?replicas.orValue(1) + (has(self.workers) ? self.workers.?replicas.orValue(1) : 0) <= {26: 53, 27: 21, 28: 5}[?cidr(self.network.nodeCIDR).prefixLength()].orValue(100)"
          status:
            default:
              observedGeneration: -1
            description: The state that the operator last observed.
            properties:
              accelerator:
                description: The accelerator that the VMs use.
                enum:
                - KVM
                - Emulated
                type: string
              asleep:
                description: Whether the cluster is hibernated, or about to be, because of `sleepAfter`.
                type: boolean
              caHash:
                description: The hash of the cluster CA's public key, which joining nodes pin.
                type: string
              certificatesExpireAt:
                description: >-
                  When the first of the nodes' certificates expires. The operator renews them and
                  the kubeconfig 120 days before that.
                format: date-time
                type: string
              claimedAt:
                description: "For a cluster of a LocalClusterPool: when it was claimed. Its `ttl` counts from that time."
                format: date-time
                type: string
              conditions:
                description: >-
                  The conditions Ready, InfrastructureReady, ControlPlaneReady, NodesReady,
                  DNSHealthy, EgressHealthy, Accelerated, Reconciling and Stalled. PortsPublished,
                  Hibernated, Stopped, Restored, MemoryRestored and Expiring appear where they apply.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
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
                description: >-
                  The UIDs of the CoreDNS pods that the operator has begun to replace since DNS
                  was last healthy.
                items:
                  type: string
                type: array
              endpoint:
                description: >-
                  The URL of the cluster's API. On a host cluster, only the host cluster's Pods
                  can reach it.
                type: string
              etcdMembers:
                description: The control-plane nodes that are, or may have become, members of etcd.
                items:
                  properties:
                    slot:
                      description: The node's slot. No other node gets this slot while the member is listed.
                      format: int64
                      maximum: 255.0
                      minimum: 0.0
                      type: integer
                    uid:
                      description: The UID of the node's NodeVM.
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
                description: >-
                  The URL of the cluster's API from outside the host cluster, if `spec.expose`
                  gives it one.
                type: string
              externalNodeAccessEndpoint:
                description: >-
                  The address of `nodeAccessEndpoint` from outside the host cluster, if
                  `spec.expose` gives it one.
                type: string
              firstReadyAt:
                description: When the cluster was first Ready.
                format: date-time
                type: string
              granted:
                description: The resources that the namespace's quotas have granted to the cluster.
                properties:
                  clusters:
                    description: The number of clusters.
                    format: int64
                    minimum: 0.0
                    type: integer
                  cpus:
                    description: The number of virtual CPUs.
                    format: int64
                    minimum: 0.0
                    type: integer
                  disk:
                    description: The disk space of disks at their full size, saved memory and snapshots.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  loadBalancers:
                    description: The number of load balancers in the host cluster.
                    format: int64
                    minimum: 0.0
                    type: integer
                  memory:
                    description: The memory of VMs.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  nodePorts:
                    description: The number of node ports in the host cluster.
                    format: int64
                    minimum: 0.0
                    type: integer
                required:
                - clusters
                - cpus
                - disk
                - memory
                type: object
              hasLostVolumes:
                description: >-
                  True if the node that stored the volumes was lost, and some volumes whose data
                  it had still exist.
                type: boolean
              hasSlept:
                description: >-
                  True from the start of a hibernation, a stop or a restore until the cluster is
                  Ready again. Meanwhile DNS is checked as in a new cluster.
                type: boolean
              initializedAt:
                description: >-
                  When the operator saw `kubeadm init` finish. After that, it never initializes
                  the cluster again. A fork has the time of its parent.
                format: date-time
                type: string
              keptDisks:
                description: >-
                  The disks of nodes that nestkube replaced without being asked to. They stay on
                  their hosts until the cluster is deleted.
                items:
                  properties:
                    cause:
                      description: Why nestkube replaced the node.
                      type: string
                    host:
                      description: The VMHost that stores the disk.
                      type: string
                    nodeName:
                      description: The name of the node that had the disk.
                      type: string
                    size:
                      description: The full size of the node's disks, as quotas count it.
                      maxLength: 24
                      pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                      x-kubernetes-int-or-string: true
                    uid:
                      description: >-
                        The UID of the NodeVM that had the disk. The files are in `vms/UID` in the
                        host's state folder.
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
                description: >-
                  The Secret with the admin kubeconfig. Its key `value` uses `endpoint`, and its
                  key `external` uses `externalEndpoint`.
                type: string
              manifestsDigest:
                description: A digest of the manifests that were last applied.
                type: string
              nodeAccessEndpoint:
                description: >-
                  The address that `nestkube exec` and `nestkube logs` connect to. It accepts
                  only the cluster's admin certificate.
                type: string
              nodes:
                default: 0
                description: The desired number of nodes, including the control plane.
                format: int64
                minimum: 0.0
                type: integer
              observedGeneration:
                default: -1
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
              phase:
                default: Pending
                description: A one-word summary for people. Scripts should read the conditions.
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
                description: >-
                  The `defaultTTL` and `maxTTL` of the namespace's quotas when the cluster was
                  created or claimed. A later change to a quota cannot delete the cluster sooner.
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
                description: How many of those nodes are Ready in the cluster's own API.
                format: int64
                minimum: 0.0
                type: integer
              registry:
                description: >-
                  The host and port of the cluster's own registry. It is set once every node can
                  pull from it.
                type: string
              renewal:
                description: The certificate renewal that is in progress.
                properties:
                  done:
                    description: The slots of the nodes that have their new certificates.
                    items:
                      description: >-
                        A node's number in its cluster. It determines the node's MAC address, IP
                        address and pod subnet.
                      format: int64
                      maximum: 255.0
                      minimum: 0.0
                      type: integer
                    type: array
                  since:
                    description: When the renewal began.
                    format: date-time
                    type: string
                required:
                - since
                type: object
              repairs:
                description: The recent automatic repairs of nodes.
                properties:
                  count:
                    description: >-
                      The number of consecutive repairs. It is reset an hour after the last one, if
                      all nodes are Ready.
                    format: int64
                    minimum: 0.0
                    type: integer
                  last:
                    description: When the last repair began.
                    format: date-time
                    type: string
                required:
                - count
                - last
                type: object
              resolved:
                description: >-
                  The cluster's settings with all defaults filled in. Forks inherit them. Only
                  the version, the replicas and the placement change after creation.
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
                      cpuModel:
                        description: >-
                          One of QEMU's CPU models, such as EPYC-Rome or Haswell-noTSX. With a model that
                          all your hosts have, a snapshot's memory can run on each of them. Unset means
                          the host's own CPU.
                        maxLength: 40
                        pattern: ^[A-Za-z][-A-Za-z0-9]*$
                        type: string
                      cpus:
                        description: The number of virtual CPUs.
                        format: int64
                        minimum: 0.0
                        type: integer
                      dataDisk:
                        description: >-
                          The size of the disk for volumes, loaded images and the registry. Every new
                          control-plane VM has such a disk.
                        maxLength: 24
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                        x-kubernetes-int-or-string: true
                      disk:
                        description: The size of the root disk.
                        maxLength: 24
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                        x-kubernetes-int-or-string: true
                      extraDisks:
                        description: >-
                          Additional empty disks. Each appears at /dev/disk/by-id/virtio-NAME. They are
                          deleted with their node, and are included in snapshots.
                        items:
                          properties:
                            name:
                              description: The disk's name, which the node sees as its serial number.
                              maxLength: 20
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            size:
                              description: The disk's size. It uses space on the host only as data is written.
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
                        description: >-
                          The name of a custom node image, as given to `nestkube image build --name`.
                          Unset means the standard image.
                        maxLength: 40
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      memory:
                        description: The amount of memory.
                        maxLength: 24
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                        x-kubernetes-int-or-string: true
                      nestedVirtualization:
                        description: >-
                          Whether the node gets its own /dev/kvm, so that it can run VMs. Unset means
                          false.
                        type: boolean
                      performanceCounters:
                        description: >-
                          Whether the node gets the CPU's performance counters, for `perf` and profilers.
                          This needs KVM, and a host that has them. Unset means false.
                        type: boolean
                    required:
                    - cpus
                    - disk
                    - memory
                    type: object
                  controlPlaneReplicas:
                    description: The number of control-plane nodes.
                    format: int64
                    minimum: 0.0
                    type: integer
                  domain:
                    description: The DNS domain.
                    type: string
                  files:
                    description: >-
                      Files to write on each node before kubeadm runs. The API server, the controller
                      manager and the scheduler can read the cluster's files at the same paths.
                    items:
                      properties:
                        content:
                          description: The file's content. Everyone who can view this object can read it.
                          maxLength: 16384
                          type: string
                        contentFrom:
                          description: >-
                            Where to take the content from instead. Each node gets the content that is
                            there when it joins.
                          properties:
                            configMap:
                              description: A key of a ConfigMap in this namespace.
                              properties:
                                key:
                                  description: The key whose value is the file's content.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            secret:
                              description: A key of a Secret in this namespace.
                              properties:
                                key:
                                  description: The key whose value is the file's content.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                        owner:
                          description: The file's owner, as `user` or `user:group`. Unset means root.
                          maxLength: 65
                          pattern: ^[A-Za-z0-9_][-A-Za-z0-9_]*(:[A-Za-z0-9_][-A-Za-z0-9_]*)?$
                          type: string
                        path:
                          description: The file's absolute path. Missing folders are created.
                          maxLength: 255
                          pattern: ^(/[^/\x00-\x1f]+)+$
                          type: string
                        permissions:
                          description: >-
                            The file's mode in octal, in quotes. Unset means "0600" for a file from a
                            Secret, and otherwise "0644".
                          maxLength: 4
                          pattern: ^[0-7]{3,4}$
                          type: string
                      required:
                      - path
                      type: object
                    maxItems: 32
                    type: array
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
                        description: >-
                          Extra flags for the components, named without their leading dashes. They
                          override the flags that nestkube sets.
                        properties:
                          apiServer:
                            additionalProperties:
                              type: string
                            description: Flags for kube-apiserver.
                            type: object
                          controllerManager:
                            additionalProperties:
                              type: string
                            description: Flags for kube-controller-manager.
                            type: object
                          etcd:
                            additionalProperties:
                              type: string
                            description: Flags for etcd.
                            type: object
                          kubelet:
                            additionalProperties:
                              type: string
                            description: >-
                              Flags for every kubelet. A value cannot contain a space, a quote, a backslash
                              or a dollar sign.
                            type: object
                          scheduler:
                            additionalProperties:
                              type: string
                            description: Flags for kube-scheduler.
                            type: object
                        type: object
                      featureGates:
                        additionalProperties:
                          type: boolean
                        description: >-
                          Kubernetes feature gates, which are passed to every component. Feature gates of
                          kubeadm itself are passed to kubeadm.
                        type: object
                      patches:
                        description: >-
                          Patches of the static pods and the kubelets' configuration, applied in this
                          order.
                        items:
                          properties:
                            patch:
                              description: The patch, as YAML or JSON.
                              maxLength: 8192
                              minLength: 1
                              type: string
                            target:
                              description: The component that the patch changes.
                              enum:
                              - etcd
                              - kube-apiserver
                              - kube-controller-manager
                              - kube-scheduler
                              - kubeletconfiguration
                              type: string
                            type:
                              default: strategic
                              description: The patch format, as in `kubectl patch --type`.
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
                    description: The Kubernetes version that the cluster runs, or is being upgraded to.
                    maxLength: 17
                    type: string
                  loadBalancer:
                    default: Builtin
                    description: Who gives LoadBalancer Services their addresses.
                    enum:
                    - Builtin
                    - None
                    type: string
                  nodeCIDR:
                    description: The range of node addresses.
                    type: string
                  placement:
                    description: Which Nodes may run the VMs.
                    properties:
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: >-
                          The labels that a Node of the host cluster must have to run the VMs. A VM on a
                          Node that lacks them is replaced.
                        type: object
                      policy:
                        default: Pack
                        description: >-
                          How VMs are distributed. Pack keeps them on one host. Spread puts each
                          control-plane node on a different host, and distributes the workers evenly. A change
                          applies only to new nodes.
                        enum:
                        - Pack
                        - Spread
                        type: string
                      tolerations:
                        description: >-
                          Tolerations for the VMs' Pods, in addition to those that the admin sets for all
                          VMs.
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
                              description: Equal tolerates the taint only with `value`. Exists tolerates it with any value.
                              enum:
                              - Equal
                              - Exists
                              type: string
                            value:
                              description: "For the operator Equal: the taint's value."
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
                  preKubeadmCommands:
                    description: >-
                      Bash commands that root runs on each node, in this order, after `files` and
                      `sysctls` and before kubeadm. If one fails, the node's next try runs them all again.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 32
                    type: array
                  serviceCIDR:
                    description: The range of Service addresses.
                    type: string
                  sysctls:
                    additionalProperties:
                      maxLength: 256
                      pattern: ^[^\x00\n\r]+$
                      x-kubernetes-int-or-string: true
                    description: "Kernel parameters for each node, such as `vm.max_map_count: 262144`. They also apply after a reboot."
                    type: object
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
              restore:
                description: The last `spec.restore` that the operator has begun or refused.
                properties:
                  id:
                    default: ""
                    description: Any text. Change it to restore the same snapshot again.
                    maxLength: 63
                    type: string
                  message:
                    description: Why it was refused.
                    type: string
                  snapshot:
                    description: >-
                      The name of a LocalClusterSnapshot in this namespace, of this cluster or of one
                      that it descends from.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  state:
                    description: >-
                      How far the restore has come. From Removing on, the cluster's earlier state is
                      lost. Refused means that nothing was changed.
                    enum:
                    - Removing
                    - Copying
                    - Done
                    - Refused
                    type: string
                required:
                - snapshot
                - state
                type: object
              savedMemory:
                description: >-
                  The amount of memory that the last hibernation saved to disk. Resumed VMs keep
                  using those files, so quotas count it as disk until the cluster is stopped.
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
              services:
                description: >-
                  The ports of the cluster's NodePort and LoadBalancer Services, each with its
                  URL or the reason why it has none.
                items:
                  description: One port of a NodePort or LoadBalancer Service in the cluster.
                  properties:
                    externalURL:
                      description: >-
                        The URL from outside the host cluster, if `spec.expose` is set and
                        `network.ports` lists the port.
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
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    protocol:
                      description: TCP, UDP or SCTP.
                      type: string
                    reason:
                      description: Why there is no URL.
                      type: string
                    url:
                      description: >-
                        The URL of the port. On a host cluster, it works from the Pods of the cluster's
                        namespace.
                      type: string
                  required:
                  - name
                  - namespace
                  - port
                  - protocol
                  type: object
                type: array
              snapshotSize:
                description: >-
                  The size of that snapshot. If the snapshot is deleted, quotas keep counting
                  this size until its last fork is gone.
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
              snapshotUID:
                description: >-
                  The UID of the snapshot that a fork was started from, or that the cluster was
                  last restored from.
                type: string
              storageServer:
                description: >-
                  The control-plane node that stores the shared volumes, loaded images and the
                  registry. Unset means the node in slot 0.
                properties:
                  slot:
                    description: The node's slot.
                    format: int64
                    maximum: 255.0
                    minimum: 0.0
                    type: integer
                  state:
                    description: >-
                      Serving is the normal state. Moved means that the node has copied the previous
                      server's data and is about to serve it. Lost means that it is about to start
                      without that data.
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
                description: >-
                  The nodes that are NotReady or unreachable, and are repaired if they stay so
                  for `repairAfter`.
                items:
                  properties:
                    since:
                      description: When the operator first saw that the node was NotReady or unreachable.
                      format: date-time
                      type: string
                    uid:
                      description: The UID of the node's NodeVM.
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
          rule: "!oldSelf.?status.?caHash.hasValue() || !self.?spec.?kubernetesVersion.hasValue() || oldSelf.?spec.?kubernetesVersion.hasValue() && self.spec.kubernetesVersion == oldSelf.spec.kubernetesVersion || has(self.spec.restore) && (!has(oldSelf.spec.restore) || self.spec.restore.id != oldSelf.spec.restore.id || self.spec.restore.snapshot != oldSelf.spec.restore.snapshot) || int(self.spec.kubernetesVersion.split('.')[1]) > (oldSelf.?status.?resolved.?kubernetesVersion.hasValue() ? int(oldSelf.status.resolved.kubernetesVersion.split('.')[1]) : oldSelf.?spec.?kubernetesVersion.hasValue() ? int(oldSelf.spec.kubernetesVersion.split('.')[1]) : 34) || int(self.spec.kubernetesVersion.split('.')[1]) == (oldSelf.?status.?resolved.?kubernetesVersion.hasValue() ? int(oldSelf.status.resolved.kubernetesVersion.split('.')[1]) : oldSelf.?spec.?kubernetesVersion.hasValue() ? int(oldSelf.spec.kubernetesVersion.split('.')[1]) : 34) && int(self.spec.kubernetesVersion.split('.')[2]) >= (oldSelf.?status.?resolved.?kubernetesVersion.hasValue() ? int(oldSelf.status.resolved.kubernetesVersion.split('.')[2]) : oldSelf.?spec.?kubernetesVersion.hasValue() ? int(oldSelf.spec.kubernetesVersion.split('.')[2]) : 3)"
        - fieldPath: .spec.kubernetesVersion
          message: kubernetesVersion cannot skip a minor version; upgrade to the next one first
          rule: "!oldSelf.?status.?caHash.hasValue() || !self.?spec.?kubernetesVersion.hasValue() || oldSelf.?spec.?kubernetesVersion.hasValue() && self.spec.kubernetesVersion == oldSelf.spec.kubernetesVersion || has(self.spec.restore) && (!has(oldSelf.spec.restore) || self.spec.restore.id != oldSelf.spec.restore.id || self.spec.restore.snapshot != oldSelf.spec.restore.snapshot) || self.spec.kubernetesVersion.matches('^v?1[.]') && int(self.spec.kubernetesVersion.split('.')[1]) <= (oldSelf.?status.?resolved.?kubernetesVersion.hasValue() ? int(oldSelf.status.resolved.kubernetesVersion.split('.')[1]) : oldSelf.?spec.?kubernetesVersion.hasValue() ? int(oldSelf.spec.kubernetesVersion.split('.')[1]) : 34) + 1"
        - message: a cluster cannot be a fork of itself
          rule: "!self.?spec.?from.?cluster.hasValue() || self.spec.from.cluster != self.metadata.name"
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: A group of identical worker nodes in a LocalCluster.
        properties:
          spec:
            description: The desired state of the workers.
            properties:
              autoRepair:
                default: true
                description: >-
                  Whether to repair a node that hangs or stays NotReady, and to replace one whose
                  disk or host is lost.
                type: boolean
              clusterName:
                description: >-
                  The name of the LocalCluster in this namespace that the workers join. If it
                  does not exist yet, the pool waits for it.
                maxLength: 50
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: clusterName is fixed after creation
                  rule: self == oldSelf
              drainTimeout:
                description: >-
                  How long to wait for a worker to drain before removing it anyway, which
                  overrides PodDisruptionBudgets. Give a time such as 90s or 1h30m. Unset means no limit.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: drainTimeout must be at most 24h
                  rule: duration(self) <= duration('24h')
              files:
                description: >-
                  Files to write on each node before kubeadm runs. The API server, the controller
                  manager and the scheduler can read the cluster's files at the same paths.
                items:
                  properties:
                    content:
                      description: The file's content. Everyone who can view this object can read it.
                      maxLength: 16384
                      type: string
                    contentFrom:
                      description: >-
                        Where to take the content from instead. Each node gets the content that is
                        there when it joins.
                      properties:
                        configMap:
                          description: A key of a ConfigMap in this namespace.
                          properties:
                            key:
                              description: The key whose value is the file's content.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secret:
                          description: A key of a Secret in this namespace.
                          properties:
                            key:
                              description: The key whose value is the file's content.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: contentFrom names either a configMap or a secret
                        rule: has(self.configMap) != has(self.secret)
                    owner:
                      description: The file's owner, as `user` or `user:group`. Unset means root.
                      maxLength: 65
                      pattern: ^[A-Za-z0-9_][-A-Za-z0-9_]*(:[A-Za-z0-9_][-A-Za-z0-9_]*)?$
                      type: string
                    path:
                      description: The file's absolute path. Missing folders are created.
                      maxLength: 255
                      pattern: ^(/[^/\x00-\x1f]+)+$
                      type: string
                      x-kubernetes-validations:
                      - message: path cannot have . or .. as one of its parts
                        rule: "!self.matches('/[.][.]?(/|$)')"
                      - message: >-
                          path cannot be in /dev, /proc, /run or /sys, which do not outlast a reboot; for
                          /proc/sys, use sysctls
                        rule: "!self.matches('^/(dev|proc|run|sys|var/run)(/|$)')"
                    permissions:
                      description: >-
                        The file's mode in octal, in quotes. Unset means "0600" for a file from a
                        Secret, and otherwise "0644".
                      maxLength: 4
                      pattern: ^[0-7]{3,4}$
                      type: string
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: each of files has either content or contentFrom
                    rule: has(self.content) != has(self.contentFrom)
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
              labels:
                additionalProperties:
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: >-
                  Labels for the workers' Nodes. Labels under node-role.kubernetes.io/ are
                  allowed too.
                maxProperties: 32
                type: object
                x-kubernetes-validations:
                - message: labels must have keys such as tier or example.com/tier
                  rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                - message: >-
                    labels cannot set nestkube.dev/*, node-role.kubernetes.io/control-plane, or a
                    node's hostname, os or arch
                  rule: >-
                    self.all(key, !key.startsWith('nestkube.dev/') && !(key in
                    ['kubernetes.io/hostname', 'kubernetes.io/os', 'kubernetes.io/arch', 'beta.kubernetes.io/os',
                    'beta.kubernetes.io/arch', 'node-role.kubernetes.io/control-plane']))
              machine:
                description: >-
                  The size of each worker's VM. Changing it replaces the workers, at the pace
                  that `rollout` sets.
                properties:
                  cpuModel:
                    description: >-
                      One of QEMU's CPU models, such as EPYC-Rome or Haswell-noTSX. With a model that
                      all your hosts have, a snapshot's memory can run on each of them. Unset means
                      the host's own CPU.
                    maxLength: 40
                    pattern: ^[A-Za-z][-A-Za-z0-9]*$
                    type: string
                    x-kubernetes-validations:
                    - message: cpuModel must name a model; leave it out for the host's own CPU
                      rule: "!(self in ['host', 'max', 'base', 'help'])"
                  cpus:
                    description: The number of virtual CPUs. Unset means 2.
                    format: int64
                    maximum: 64.0
                    minimum: 1.0
                    type: integer
                  disk:
                    description: >-
                      The size of the root disk. It uses space on the host only as data is written.
                      Unset means 20Gi. A control-plane node has a second disk of this size, for
                      volumes, loaded images and the registry.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: disk must be between 4Gi and 2Ti; give a unit, as in 4Gi
                      rule: >-
                        isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('4Gi'))
                        && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                  extraDisks:
                    description: >-
                      Additional empty disks. Each appears at /dev/disk/by-id/virtio-NAME. They are
                      deleted with their node, and are included in snapshots.
                    items:
                      properties:
                        name:
                          description: The disk's name, which the node sees as its serial number.
                          maxLength: 20
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        size:
                          description: The disk's size. It uses space on the host only as data is written.
                          maxLength: 24
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: size must be between 1Mi and 2Ti; give a unit, as in 4Gi
                            rule: >-
                              isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Mi'))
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
                    description: >-
                      The name of a custom node image, as given to `nestkube image build --name`.
                      Unset means the standard image.
                    maxLength: 40
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  memory:
                    description: The amount of memory, such as 4Gi. Unset means 2Gi.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: memory must be between 512Mi and 512Gi; give a unit, as in 4Gi
                      rule: >-
                        isQuantity(string(self)) &&
                        !quantity(string(self)).isLessThan(quantity('512Mi')) && !quantity(string(self)).isGreaterThan(quantity('512Gi'))
                  nestedVirtualization:
                    description: >-
                      Whether the node gets its own /dev/kvm, so that it can run VMs. Unset means
                      false.
                    type: boolean
                  performanceCounters:
                    description: >-
                      Whether the node gets the CPU's performance counters, for `perf` and profilers.
                      This needs KVM, and a host that has them. Unset means false.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: >-
                    nestedVirtualization and performanceCounters need the host's own CPU; remove
                    cpuModel
                  rule: "!has(self.cpuModel) || !self.?nestedVirtualization.orValue(false) && !self.?performanceCounters.orValue(false)"
              placement:
                description: "On a host cluster: which Nodes may run the workers. If set, it replaces the cluster's placement entirely."
                properties:
                  nodeSelector:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: >-
                      The labels that a Node of the host cluster must have to run the VMs. A VM on a
                      Node that lacks them is replaced.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: nodeSelector must have keys such as tier or example.com/tier
                      rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                  policy:
                    default: Pack
                    description: >-
                      How VMs are distributed. Pack keeps them on one host. Spread puts each
                      control-plane node on a different host, and distributes the workers evenly. A change
                      applies only to new nodes.
                    enum:
                    - Pack
                    - Spread
                    type: string
                  tolerations:
                    description: >-
                      Tolerations for the VMs' Pods, in addition to those that the admin sets for all
                      VMs.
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
                            rule: "!format.qualifiedName().validate(self).hasValue()"
                          - message: key cannot be under node.kubernetes.io/, which Kubernetes manages
                            rule: "!self.startsWith('node.kubernetes.io/')"
                        operator:
                          default: Equal
                          description: Equal tolerates the taint only with `value`. Exists tolerates it with any value.
                          enum:
                          - Equal
                          - Exists
                          type: string
                        value:
                          description: "For the operator Equal: the taint's value."
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                      required:
                      - key
                      type: object
                      x-kubernetes-validations:
                      - message: the operator Exists takes no value
                        rule: self.operator != 'Exists' || self.?value.orValue('') == ''
                    maxItems: 16
                    type: array
                type: object
              preKubeadmCommands:
                description: >-
                  Bash commands that root runs on each node, in this order, after `files` and
                  `sysctls` and before kubeadm. If one fails, the node's next try runs them all again.
                items:
                  maxLength: 4096
                  type: string
                maxItems: 32
                type: array
              removeFirst:
                description: >-
                  The nodes that a scale-down or a rollout removes before all others, such as
                  worker-2.
                items:
                  maxLength: 20
                  pattern: ^(control-plane|worker)-[1-9]?[0-9]$
                  type: string
                maxItems: 99
                type: array
              repairAction:
                description: >-
                  How to repair a node that stays NotReady. Reboot keeps its disks, and Replace
                  destroys them. Unset means Reboot.
                enum:
                - Reboot
                - Replace
                type: string
              repairAfter:
                default: 5m
                description: >-
                  How long a node must hang or stay NotReady before it is repaired, such as 90s
                  or 1h.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: repairAfter must be between 10s and 24h; set autoRepair to false for never
                  rule: duration(self) >= duration('10s') && duration(self) <= duration('24h')
              replicas:
                default: 1
                description: The number of workers. `kubectl scale` sets this field.
                format: int64
                maximum: 99.0
                minimum: 0.0
                type: integer
              rollout:
                default:
                  maxSurge: 1
                  maxUnavailable: 0
                description: >-
                  How fast workers are replaced after a change of `machine`, `files`, `sysctls`,
                  `preKubeadmCommands` or the cluster's version.
                properties:
                  maxSurge:
                    default: 1
                    description: How many VMs the pool may have above `replicas` during a rollout.
                    format: int64
                    maximum: 99.0
                    minimum: 0.0
                    type: integer
                  maxUnavailable:
                    default: 0
                    description: How many of the `replicas` may be unavailable during a rollout.
                    format: int64
                    maximum: 99.0
                    minimum: 0.0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: >-
                    maxSurge and maxUnavailable cannot both be 0, since no worker could then be
                    replaced
                  rule: self.maxSurge > 0 || self.maxUnavailable > 0
              sysctls:
                additionalProperties:
                  maxLength: 256
                  pattern: ^[^\x00\n\r]+$
                  x-kubernetes-int-or-string: true
                description: "Kernel parameters for each node, such as `vm.max_map_count: 262144`. They also apply after a reboot."
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: sysctls must have names such as vm.max_map_count
                  rule: self.all(key, key.matches('^[a-z]+([./][-A-Za-z0-9_]+)+$'))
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
                        rule: "!format.qualifiedName().validate(self).hasValue()"
                      - message: key cannot be under node.kubernetes.io/, which Kubernetes manages
                        rule: "!self.startsWith('node.kubernetes.io/')"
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
            description: The state that the operator last observed.
            properties:
              conditions:
                description: The conditions Ready, Reconciling and Stalled.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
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
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
              readyReplicas:
                default: 0
                description: The number of workers that are Ready in the cluster's own API.
                format: int64
                minimum: 0.0
                type: integer
              replicas:
                default: 0
                description: The number of the pool's VMs, including those that are being removed.
                format: int64
                minimum: 0.0
                type: integer
              selector:
                description: The label selector of the pool's NodeVMs.
                type: string
              upToDateReplicas:
                default: 0
                description: >-
                  The number of workers that have the pool's current machine, labels and taints,
                  and the cluster's version.
                format: int64
                minimum: 0.0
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
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: >-
          The memory and disks of all nodes of a LocalCluster at one instant, from which
          forks start.
        properties:
          spec:
            description: The cluster to capture, or the artifact to import. That happens only once.
            properties:
              clusterName:
                description: >-
                  The name of a LocalCluster in this namespace. It is captured as soon as it is
                  Ready or hibernated.
                maxLength: 50
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: clusterName is fixed after creation
                  rule: self == oldSelf
              image:
                description: >-
                  A snapshot in a registry that the admin allows, as REPOSITORY@DIGEST. `nestkube
                  snapshots import` sets only the digest, since it has put the artifact on the
                  host itself.
                maxLength: 400
                type: string
                x-kubernetes-validations:
                - message: image is fixed after creation
                  rule: self == oldSelf
                - message: image must have a registry and a digest, as `nestkube snapshots push` prints it
                  rule: self.matches('^([^/@ ]+/[a-z0-9][-A-Za-z0-9._/:]*@)?sha256:[0-9a-f]{64}$')
              temporary:
                description: >-
                  Whether the operator deletes the snapshot once it has been taken, and no new
                  fork waits for it. One with an `image` stays while a cluster or a pool names that.
                type: boolean
            type: object
            x-kubernetes-validations:
            - fieldPath: .clusterName
              message: clusterName is fixed after creation
              rule: self.?clusterName.hasValue() == oldSelf.?clusterName.hasValue()
            - fieldPath: .image
              message: image is fixed after creation
              rule: self.?image.hasValue() == oldSelf.?image.hasValue()
            - message: a snapshot has either a clusterName or an image
              rule: has(self.clusterName) != has(self.image)
          status:
            default:
              observedGeneration: -1
            description: The state that the operator last observed.
            properties:
              conditions:
                description: The conditions Ready, Reconciling and Stalled.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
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
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
              size:
                description: >-
                  The disk space that the saved memory and the disks use on the host. A node
                  image counts only if an import has brought it.
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
              source:
                description: The cluster's settings and nodes at the time of the snapshot.
                properties:
                  accelerator:
                    description: The accelerator that the VMs used.
                    enum:
                    - KVM
                    - Emulated
                    type: string
                  caHash:
                    description: The hash of the cluster's CA.
                    type: string
                  certSANs:
                    description: The cluster's `certSANs`, which a fork inherits.
                    items:
                      type: string
                    type: array
                  certificatesExpireAt:
                    description: >-
                      When the cluster's certificates expire. Unset means a year after
                      `initializedAt`.
                    format: date-time
                    type: string
                  clusterName:
                    description: "For an imported snapshot: the cluster's name."
                    type: string
                  clusterUID:
                    description: The cluster's UID.
                    type: string
                  controlPlaneLabels:
                    additionalProperties:
                      type: string
                    description: The cluster's `controlPlane.labels`, which a fork inherits.
                    type: object
                  dns:
                    description: The cluster's `dns`, which a fork inherits.
                    properties:
                      checkNames:
                        description: >-
                          Names outside the cluster that every node must be able to resolve to an IPv4
                          address. Otherwise DNSHealthy is False.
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
                        description: >-
                          Whether to delete a CoreDNS pod that is unreachable and has an address outside
                          `podCIDR`, so that a new one replaces it. This applies only to the built-in CNI,
                          since another may have ranges of its own. Unset means true.
                        type: boolean
                      upstreams:
                        description: >-
                          The IP addresses of the DNS servers that resolve names outside the cluster. If
                          empty, the cluster uses the host's resolvers, and follows them when they change.
                        items:
                          maxLength: 45
                          type: string
                        maxItems: 4
                        type: array
                    type: object
                  egress:
                    description: The cluster's `network.egress`, which a fork inherits.
                    enum:
                    - Allow
                    - Deny
                    type: string
                  host:
                    description: The VMHost that has the snapshot, and on which forks run.
                    type: string
                  image:
                    description: The id of the control plane's node image.
                    type: string
                  initializedAt:
                    description: When `kubeadm init` finished in the cluster.
                    format: date-time
                    type: string
                  nodes:
                    description: The cluster's nodes.
                    items:
                      properties:
                        certSANs:
                          description: >-
                            The extra names in the certificate of the node's API server. Empty means
                            unknown.
                          items:
                            type: string
                          type: array
                        image:
                          description: The id of the node's image, if it differs from the control plane's.
                          type: string
                        machine:
                          description: The size of the node's VM.
                          properties:
                            cpuModel:
                              description: >-
                                One of QEMU's CPU models, such as EPYC-Rome or Haswell-noTSX. With a model that
                                all your hosts have, a snapshot's memory can run on each of them. Unset means
                                the host's own CPU.
                              maxLength: 40
                              pattern: ^[A-Za-z][-A-Za-z0-9]*$
                              type: string
                            cpus:
                              description: The number of virtual CPUs.
                              format: int64
                              minimum: 0.0
                              type: integer
                            dataDisk:
                              description: >-
                                The size of the disk for volumes, loaded images and the registry. Every new
                                control-plane VM has such a disk.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                            disk:
                              description: The size of the root disk.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                            extraDisks:
                              description: >-
                                Additional empty disks. Each appears at /dev/disk/by-id/virtio-NAME. They are
                                deleted with their node, and are included in snapshots.
                              items:
                                properties:
                                  name:
                                    description: The disk's name, which the node sees as its serial number.
                                    maxLength: 20
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  size:
                                    description: The disk's size. It uses space on the host only as data is written.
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
                              description: >-
                                The name of a custom node image, as given to `nestkube image build --name`.
                                Unset means the standard image.
                              maxLength: 40
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            memory:
                              description: The amount of memory.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                            nestedVirtualization:
                              description: >-
                                Whether the node gets its own /dev/kvm, so that it can run VMs. Unset means
                                false.
                              type: boolean
                            performanceCounters:
                              description: >-
                                Whether the node gets the CPU's performance counters, for `perf` and profilers.
                                This needs KVM, and a host that has them. Unset means false.
                              type: boolean
                          required:
                          - cpus
                          - disk
                          - memory
                          type: object
                        nodeName:
                          description: The name of the Node in the cluster.
                          type: string
                        pool:
                          description: The name of a worker's NodePool.
                          type: string
                        settings:
                          description: A digest of the node's registry and proxy settings.
                          type: string
                        setup:
                          description: >-
                            A digest of the `files`, `sysctls` and `preKubeadmCommands` that the node got
                            from its pool.
                          type: string
                        slot:
                          description: The node's slot.
                          format: int64
                          maximum: 255.0
                          minimum: 0.0
                          type: integer
                      required:
                      - machine
                      - nodeName
                      - slot
                      type: object
                    type: array
                  pools:
                    description: The cluster's NodePools.
                    items:
                      properties:
                        autoRepair:
                          default: true
                          description: >-
                            Whether to repair a node that hangs or stays NotReady, and to replace one whose
                            disk or host is lost.
                          type: boolean
                        drainTimeout:
                          description: >-
                            How long to wait for a worker to drain before removing it anyway, which
                            overrides PodDisruptionBudgets. Give a time such as 90s or 1h30m. Unset means no limit.
                          maxLength: 20
                          minLength: 2
                          pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                          type: string
                        files:
                          description: >-
                            Files to write on each node before kubeadm runs. The API server, the controller
                            manager and the scheduler can read the cluster's files at the same paths.
                          items:
                            properties:
                              content:
                                description: The file's content. Everyone who can view this object can read it.
                                maxLength: 16384
                                type: string
                              contentFrom:
                                description: >-
                                  Where to take the content from instead. Each node gets the content that is
                                  there when it joins.
                                properties:
                                  configMap:
                                    description: A key of a ConfigMap in this namespace.
                                    properties:
                                      key:
                                        description: The key whose value is the file's content.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      name:
                                        description: The object's name.
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                        type: string
                                    required:
                                    - key
                                    - name
                                    type: object
                                  secret:
                                    description: A key of a Secret in this namespace.
                                    properties:
                                      key:
                                        description: The key whose value is the file's content.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      name:
                                        description: The object's name.
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                        type: string
                                    required:
                                    - key
                                    - name
                                    type: object
                                type: object
                              owner:
                                description: The file's owner, as `user` or `user:group`. Unset means root.
                                maxLength: 65
                                pattern: ^[A-Za-z0-9_][-A-Za-z0-9_]*(:[A-Za-z0-9_][-A-Za-z0-9_]*)?$
                                type: string
                              path:
                                description: The file's absolute path. Missing folders are created.
                                maxLength: 255
                                pattern: ^(/[^/\x00-\x1f]+)+$
                                type: string
                              permissions:
                                description: >-
                                  The file's mode in octal, in quotes. Unset means "0600" for a file from a
                                  Secret, and otherwise "0644".
                                maxLength: 4
                                pattern: ^[0-7]{3,4}$
                                type: string
                            required:
                            - path
                            type: object
                          maxItems: 32
                          type: array
                        labels:
                          additionalProperties:
                            type: string
                          description: >-
                            Labels for the workers' Nodes. Labels under node-role.kubernetes.io/ are
                            allowed too.
                          type: object
                        machine:
                          description: >-
                            The size of each worker's VM. Changing it replaces the workers, at the pace
                            that `rollout` sets.
                          properties:
                            cpuModel:
                              description: >-
                                One of QEMU's CPU models, such as EPYC-Rome or Haswell-noTSX. With a model that
                                all your hosts have, a snapshot's memory can run on each of them. Unset means
                                the host's own CPU.
                              maxLength: 40
                              pattern: ^[A-Za-z][-A-Za-z0-9]*$
                              type: string
                            cpus:
                              description: The number of virtual CPUs. Unset means 2.
                              format: int64
                              maximum: 64.0
                              minimum: 1.0
                              type: integer
                            disk:
                              description: >-
                                The size of the root disk. It uses space on the host only as data is written.
                                Unset means 20Gi. A control-plane node has a second disk of this size, for
                                volumes, loaded images and the registry.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                            extraDisks:
                              description: >-
                                Additional empty disks. Each appears at /dev/disk/by-id/virtio-NAME. They are
                                deleted with their node, and are included in snapshots.
                              items:
                                properties:
                                  name:
                                    description: The disk's name, which the node sees as its serial number.
                                    maxLength: 20
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  size:
                                    description: The disk's size. It uses space on the host only as data is written.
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
                              description: >-
                                The name of a custom node image, as given to `nestkube image build --name`.
                                Unset means the standard image.
                              maxLength: 40
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            memory:
                              description: The amount of memory, such as 4Gi. Unset means 2Gi.
                              maxLength: 24
                              pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                              x-kubernetes-int-or-string: true
                            nestedVirtualization:
                              description: >-
                                Whether the node gets its own /dev/kvm, so that it can run VMs. Unset means
                                false.
                              type: boolean
                            performanceCounters:
                              description: >-
                                Whether the node gets the CPU's performance counters, for `perf` and profilers.
                                This needs KVM, and a host that has them. Unset means false.
                              type: boolean
                          type: object
                        name:
                          description: The NodePool's name.
                          type: string
                        placement:
                          description: "On a host cluster: which Nodes may run the workers. If set, it replaces the cluster's placement entirely."
                          properties:
                            nodeSelector:
                              additionalProperties:
                                type: string
                              description: >-
                                The labels that a Node of the host cluster must have to run the VMs. A VM on a
                                Node that lacks them is replaced.
                              type: object
                            policy:
                              default: Pack
                              description: >-
                                How VMs are distributed. Pack keeps them on one host. Spread puts each
                                control-plane node on a different host, and distributes the workers evenly. A change
                                applies only to new nodes.
                              enum:
                              - Pack
                              - Spread
                              type: string
                            tolerations:
                              description: >-
                                Tolerations for the VMs' Pods, in addition to those that the admin sets for all
                                VMs.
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
                                    description: Equal tolerates the taint only with `value`. Exists tolerates it with any value.
                                    enum:
                                    - Equal
                                    - Exists
                                    type: string
                                  value:
                                    description: "For the operator Equal: the taint's value."
                                    maxLength: 63
                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                    type: string
                                required:
                                - key
                                type: object
                              maxItems: 16
                              type: array
                          type: object
                        preKubeadmCommands:
                          description: >-
                            Bash commands that root runs on each node, in this order, after `files` and
                            `sysctls` and before kubeadm. If one fails, the node's next try runs them all again.
                          items:
                            maxLength: 4096
                            type: string
                          maxItems: 32
                          type: array
                        removeFirst:
                          description: >-
                            The nodes that a scale-down or a rollout removes before all others, such as
                            worker-2.
                          items:
                            maxLength: 20
                            pattern: ^(control-plane|worker)-[1-9]?[0-9]$
                            type: string
                          maxItems: 99
                          type: array
                        repairAction:
                          description: >-
                            How to repair a node that stays NotReady. Reboot keeps its disks, and Replace
                            destroys them. Unset means Reboot.
                          enum:
                          - Reboot
                          - Replace
                          type: string
                        repairAfter:
                          default: 5m
                          description: >-
                            How long a node must hang or stay NotReady before it is repaired, such as 90s
                            or 1h.
                          maxLength: 20
                          minLength: 2
                          pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                          type: string
                        rollout:
                          default:
                            maxSurge: 1
                            maxUnavailable: 0
                          description: >-
                            How fast workers are replaced after a change of `machine`, `files`, `sysctls`,
                            `preKubeadmCommands` or the cluster's version.
                          properties:
                            maxSurge:
                              default: 1
                              description: How many VMs the pool may have above `replicas` during a rollout.
                              format: int64
                              maximum: 99.0
                              minimum: 0.0
                              type: integer
                            maxUnavailable:
                              default: 0
                              description: How many of the `replicas` may be unavailable during a rollout.
                              format: int64
                              maximum: 99.0
                              minimum: 0.0
                              type: integer
                          type: object
                        sysctls:
                          additionalProperties:
                            maxLength: 256
                            pattern: ^[^\x00\n\r]+$
                            x-kubernetes-int-or-string: true
                          description: "Kernel parameters for each node, such as `vm.max_map_count: 262144`. They also apply after a reboot."
                          type: object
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
                      required:
                      - name
                      type: object
                    type: array
                  resolved:
                    description: The cluster's immutable settings, which a fork inherits.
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
                          cpuModel:
                            description: >-
                              One of QEMU's CPU models, such as EPYC-Rome or Haswell-noTSX. With a model that
                              all your hosts have, a snapshot's memory can run on each of them. Unset means
                              the host's own CPU.
                            maxLength: 40
                            pattern: ^[A-Za-z][-A-Za-z0-9]*$
                            type: string
                          cpus:
                            description: The number of virtual CPUs.
                            format: int64
                            minimum: 0.0
                            type: integer
                          dataDisk:
                            description: >-
                              The size of the disk for volumes, loaded images and the registry. Every new
                              control-plane VM has such a disk.
                            maxLength: 24
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                            x-kubernetes-int-or-string: true
                          disk:
                            description: The size of the root disk.
                            maxLength: 24
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                            x-kubernetes-int-or-string: true
                          extraDisks:
                            description: >-
                              Additional empty disks. Each appears at /dev/disk/by-id/virtio-NAME. They are
                              deleted with their node, and are included in snapshots.
                            items:
                              properties:
                                name:
                                  description: The disk's name, which the node sees as its serial number.
                                  maxLength: 20
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                size:
                                  description: The disk's size. It uses space on the host only as data is written.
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
                            description: >-
                              The name of a custom node image, as given to `nestkube image build --name`.
                              Unset means the standard image.
                            maxLength: 40
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          memory:
                            description: The amount of memory.
                            maxLength: 24
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                            x-kubernetes-int-or-string: true
                          nestedVirtualization:
                            description: >-
                              Whether the node gets its own /dev/kvm, so that it can run VMs. Unset means
                              false.
                            type: boolean
                          performanceCounters:
                            description: >-
                              Whether the node gets the CPU's performance counters, for `perf` and profilers.
                              This needs KVM, and a host that has them. Unset means false.
                            type: boolean
                        required:
                        - cpus
                        - disk
                        - memory
                        type: object
                      controlPlaneReplicas:
                        description: The number of control-plane nodes.
                        format: int64
                        minimum: 0.0
                        type: integer
                      domain:
                        description: The DNS domain.
                        type: string
                      files:
                        description: >-
                          Files to write on each node before kubeadm runs. The API server, the controller
                          manager and the scheduler can read the cluster's files at the same paths.
                        items:
                          properties:
                            content:
                              description: The file's content. Everyone who can view this object can read it.
                              maxLength: 16384
                              type: string
                            contentFrom:
                              description: >-
                                Where to take the content from instead. Each node gets the content that is
                                there when it joins.
                              properties:
                                configMap:
                                  description: A key of a ConfigMap in this namespace.
                                  properties:
                                    key:
                                      description: The key whose value is the file's content.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                                secret:
                                  description: A key of a Secret in this namespace.
                                  properties:
                                    key:
                                      description: The key whose value is the file's content.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                              type: object
                            owner:
                              description: The file's owner, as `user` or `user:group`. Unset means root.
                              maxLength: 65
                              pattern: ^[A-Za-z0-9_][-A-Za-z0-9_]*(:[A-Za-z0-9_][-A-Za-z0-9_]*)?$
                              type: string
                            path:
                              description: The file's absolute path. Missing folders are created.
                              maxLength: 255
                              pattern: ^(/[^/\x00-\x1f]+)+$
                              type: string
                            permissions:
                              description: >-
                                The file's mode in octal, in quotes. Unset means "0600" for a file from a
                                Secret, and otherwise "0644".
                              maxLength: 4
                              pattern: ^[0-7]{3,4}$
                              type: string
                          required:
                          - path
                          type: object
                        maxItems: 32
                        type: array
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
                            description: >-
                              Extra flags for the components, named without their leading dashes. They
                              override the flags that nestkube sets.
                            properties:
                              apiServer:
                                additionalProperties:
                                  type: string
                                description: Flags for kube-apiserver.
                                type: object
                              controllerManager:
                                additionalProperties:
                                  type: string
                                description: Flags for kube-controller-manager.
                                type: object
                              etcd:
                                additionalProperties:
                                  type: string
                                description: Flags for etcd.
                                type: object
                              kubelet:
                                additionalProperties:
                                  type: string
                                description: >-
                                  Flags for every kubelet. A value cannot contain a space, a quote, a backslash
                                  or a dollar sign.
                                type: object
                              scheduler:
                                additionalProperties:
                                  type: string
                                description: Flags for kube-scheduler.
                                type: object
                            type: object
                          featureGates:
                            additionalProperties:
                              type: boolean
                            description: >-
                              Kubernetes feature gates, which are passed to every component. Feature gates of
                              kubeadm itself are passed to kubeadm.
                            type: object
                          patches:
                            description: >-
                              Patches of the static pods and the kubelets' configuration, applied in this
                              order.
                            items:
                              properties:
                                patch:
                                  description: The patch, as YAML or JSON.
                                  maxLength: 8192
                                  minLength: 1
                                  type: string
                                target:
                                  description: The component that the patch changes.
                                  enum:
                                  - etcd
                                  - kube-apiserver
                                  - kube-controller-manager
                                  - kube-scheduler
                                  - kubeletconfiguration
                                  type: string
                                type:
                                  default: strategic
                                  description: The patch format, as in `kubectl patch --type`.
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
                        description: The Kubernetes version that the cluster runs, or is being upgraded to.
                        type: string
                      loadBalancer:
                        default: Builtin
                        description: Who gives LoadBalancer Services their addresses.
                        enum:
                        - Builtin
                        - None
                        type: string
                      nodeCIDR:
                        description: The range of node addresses.
                        type: string
                      placement:
                        description: Which Nodes may run the VMs.
                        properties:
                          nodeSelector:
                            additionalProperties:
                              type: string
                            description: >-
                              The labels that a Node of the host cluster must have to run the VMs. A VM on a
                              Node that lacks them is replaced.
                            type: object
                          policy:
                            default: Pack
                            description: >-
                              How VMs are distributed. Pack keeps them on one host. Spread puts each
                              control-plane node on a different host, and distributes the workers evenly. A change
                              applies only to new nodes.
                            enum:
                            - Pack
                            - Spread
                            type: string
                          tolerations:
                            description: >-
                              Tolerations for the VMs' Pods, in addition to those that the admin sets for all
                              VMs.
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
                                  description: Equal tolerates the taint only with `value`. Exists tolerates it with any value.
                                  enum:
                                  - Equal
                                  - Exists
                                  type: string
                                value:
                                  description: "For the operator Equal: the taint's value."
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
                      preKubeadmCommands:
                        description: >-
                          Bash commands that root runs on each node, in this order, after `files` and
                          `sysctls` and before kubeadm. If one fails, the node's next try runs them all again.
                        items:
                          maxLength: 4096
                          type: string
                        maxItems: 32
                        type: array
                      serviceCIDR:
                        description: The range of Service addresses.
                        type: string
                      sysctls:
                        additionalProperties:
                          maxLength: 256
                          pattern: ^[^\x00\n\r]+$
                          x-kubernetes-int-or-string: true
                        description: "Kernel parameters for each node, such as `vm.max_map_count: 262144`. They also apply after a reboot."
                        type: object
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
                    description: The cluster's `controlPlane.schedulable`, which a fork inherits.
                    enum:
                    - Auto
                    - Always
                    - Never
                    type: string
                  storageServer:
                    description: >-
                      The node that stores the cluster's shared volumes. Unset means the node in slot
                      0.
                    properties:
                      slot:
                        description: The node's slot.
                        format: int64
                        maximum: 255.0
                        minimum: 0.0
                        type: integer
                      state:
                        description: >-
                          Serving is the normal state. Moved means that the node has copied the previous
                          server's data and is about to serve it. Lost means that it is about to start
                          without that data.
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
                    description: >-
                      The cluster's `manifests`, `storage`, `registries` and `proxy`, which a fork
                      inherits.
                    properties:
                      manifests:
                        description: >-
                          Manifests to apply in the cluster, in this order. They are applied before the
                          cluster is Ready, and again whenever they change. nestkube never deletes an object
                          that it has applied.
                        items:
                          properties:
                            configMap:
                              description: >-
                                The name of a ConfigMap in this namespace. Each value is a manifest in YAML or
                                JSON, which may be gzipped. They are applied in the order of their keys.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            secret:
                              description: >-
                                The name of a Secret in this namespace, whose values are applied like those of
                                `configMap`.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          type: object
                        maxItems: 16
                        type: array
                      proxy:
                        description: >-
                          The proxy through which nodes pull images. The cluster's own address ranges and
                          names bypass it.
                        properties:
                          httpProxy:
                            description: The proxy for plain HTTP, such as http://proxy.example.com:3128.
                            maxLength: 253
                            pattern: >-
                              ^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$
                            type: string
                          httpProxySecret:
                            description: >-
                              The name of a Secret in this namespace with the login for `httpProxy`, under
                              the keys `username` and `password`.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          httpsProxy:
                            description: The proxy for HTTPS.
                            maxLength: 253
                            pattern: >-
                              ^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$
                            type: string
                          httpsProxySecret:
                            description: >-
                              The name of a Secret with the login for `httpsProxy`. It may be the same as
                              `httpProxySecret`.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          noProxy:
                            description: >-
                              Additional names, domains and address ranges that bypass the proxy, separated
                              by commas.
                            maxLength: 2048
                            pattern: ^[-A-Za-z0-9._*:/, ]*$
                            type: string
                        type: object
                      registries:
                        description: Where nodes pull images from.
                        properties:
                          certificateAuthorities:
                            description: >-
                              CA certificates in PEM that nodes trust for registries, mirrors and the proxy,
                              in addition to the system's.
                            items:
                              maxLength: 16384
                              pattern: ^\s*(-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----\s*)+$
                              type: string
                            maxItems: 8
                            type: array
                          credentials:
                            description: >-
                              Registry credentials that every node uses, so that pods need no
                              imagePullSecrets.
                            items:
                              properties:
                                secret:
                                  description: >-
                                    The name of a Secret in this namespace, as `kubectl create secret
                                    docker-registry` creates it.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - secret
                              type: object
                            maxItems: 8
                            type: array
                          local:
                            description: >-
                              Gives the cluster a registry of its own. Push to `status.registry`, and use the
                              same name in pods.
                            properties:
                              hostPort:
                                description: >-
                                  A fixed host port for the registry, which also keeps its name stable. Unset
                                  means a free port.
                                format: int64
                                maximum: 65535.0
                                minimum: 1.0
                                type: integer
                              public:
                                description: >-
                                  Whether everyone who can reach the registry's port may push and pull. `expose`
                                  then covers it too. Otherwise, on bare metal only root and the user who runs
                                  `nestkube serve` may use it, and on a host cluster only the Pods of this namespace.
                                type: boolean
                            type: object
                          mirrors:
                            description: >-
                              Mirrors that nodes try before the registry itself. To pull from a registry
                              without TLS, list its http:// URL as its own mirror.
                            items:
                              properties:
                                endpoints:
                                  description: >-
                                    The mirrors' URLs, such as https://mirror.example.com, which are tried in this
                                    order. A URL with a path must include the /v2.
                                  items:
                                    maxLength: 253
                                    pattern: ^https?://[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$
                                    type: string
                                  maxItems: 4
                                  minItems: 1
                                  type: array
                                registry:
                                  description: The registry to mirror, as it appears in image names, such as docker.io.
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
                        description: Settings of the StorageClass `nestkube`, whose volumes every node can mount.
                        properties:
                          defaultClass:
                            default: true
                            description: Whether this is the cluster's default StorageClass.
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
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: >-
          A set of LocalClusters that are created in advance, so that a LocalClusterClaim
          gets one at once.
        properties:
          spec:
            description: How many clusters to keep ready for claims, and what they look like.
            properties:
              claimTTL:
                description: The `ttl` of claims that set none.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: claimTTL must be between 1s and 8760h; leave it out for no limit
                  rule: duration(self) > duration('0s') && duration(self) <= duration('8760h')
              maxSize:
                description: The maximum number of clusters, including claimed ones. Unset means no limit.
                format: int64
                maximum: 1000.0
                minimum: 0.0
                type: integer
              renewAfter:
                description: "For the strategy Fork: the age at which the pool rebuilds its snapshot, such as 12h. Unset means 24h."
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: renewAfter must be between 1s and 4320h
                  rule: duration(self) > duration('0s') && duration(self) <= duration('4320h')
              runningCount:
                description: >-
                  How many of the unclaimed clusters keep running. The others are hibernated.
                  Unset means all.
                format: int64
                maximum: 200.0
                minimum: 0.0
                type: integer
              size:
                description: >-
                  The number of unclaimed clusters to keep. With 0, a cluster is created only
                  when a claim waits for one. `kubectl scale` sets this field.
                format: int64
                maximum: 200.0
                minimum: 0.0
                type: integer
              strategy:
                default: Cold
                description: >-
                  How clusters are created. Cold boots each one, and each has its own keys. Fork
                  starts them all from one snapshot, which is faster, but they share its keys.
                enum:
                - Cold
                - Fork
                type: string
              template:
                default: {}
                description: The template for the pool's clusters. Changing it replaces the unclaimed ones.
                properties:
                  spec:
                    default: {}
                    description: >-
                      A LocalCluster's spec. With `from`, the pool forks that snapshot instead of
                      building one.
                    properties:
                      acceleration:
                        description: >-
                          How the VMs run. Auto uses KVM if it works on the host, and otherwise software
                          emulation, which is many times slower. Unset means Auto.
                        enum:
                        - Auto
                        - KVM
                        - Emulated
                        type: string
                      certSANs:
                        description: "Extra names for the API server's certificate: IP addresses, and lower-case DNS names, which may start with `*.`. The certificate always includes localhost, 127.0.0.1, ::1 and the host of each kubeconfig. Changing the list restarts nothing."
                        items:
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              certSANs must be IP addresses, or lower-case DNS names such as api.example.com
                              or *.example.com, with no scheme or port
                            rule: >-
                              isIP(self) ||
                              self.matches(r'^(\*\.)?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$') && !self.matches('^[0-9.]+$')
                        maxItems: 32
                        type: array
                      controlPlane:
                        default: {}
                        description: The control-plane nodes.
                        properties:
                          autoRepair:
                            default: true
                            description: >-
                              Whether to repair a node that hangs or stays NotReady, and to replace one whose
                              disk or host is lost.
                            type: boolean
                          drainTimeout:
                            description: >-
                              How long to wait for a control-plane node to drain before removing it anyway,
                              which overrides PodDisruptionBudgets. Unset means no limit.
                            maxLength: 20
                            minLength: 2
                            pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                            type: string
                            x-kubernetes-validations:
                            - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                              rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                            - message: drainTimeout must be at most 24h
                              rule: duration(self) <= duration('24h')
                          labels:
                            additionalProperties:
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                            description: Labels for the control-plane Nodes.
                            maxProperties: 32
                            type: object
                            x-kubernetes-validations:
                            - message: labels must have keys such as tier or example.com/tier
                              rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                            - message: >-
                                labels cannot set nestkube.dev/*, node-role.kubernetes.io/control-plane, or a
                                node's hostname, os or arch
                              rule: >-
                                self.all(key, !key.startsWith('nestkube.dev/') && !(key in
                                ['kubernetes.io/hostname', 'kubernetes.io/os', 'kubernetes.io/arch', 'beta.kubernetes.io/os',
                                'beta.kubernetes.io/arch', 'node-role.kubernetes.io/control-plane']))
                          machine:
                            description: The size of each control-plane VM.
                            properties:
                              cpuModel:
                                description: >-
                                  One of QEMU's CPU models, such as EPYC-Rome or Haswell-noTSX. With a model that
                                  all your hosts have, a snapshot's memory can run on each of them. Unset means
                                  the host's own CPU.
                                maxLength: 40
                                pattern: ^[A-Za-z][-A-Za-z0-9]*$
                                type: string
                                x-kubernetes-validations:
                                - message: cpuModel must name a model; leave it out for the host's own CPU
                                  rule: "!(self in ['host', 'max', 'base', 'help'])"
                              cpus:
                                description: The number of virtual CPUs. Unset means 2.
                                format: int64
                                maximum: 64.0
                                minimum: 2
                                type: integer
                              disk:
                                description: >-
                                  The size of the root disk. It uses space on the host only as data is written.
                                  Unset means 20Gi. A control-plane node has a second disk of this size, for
                                  volumes, loaded images and the registry.
                                maxLength: 24
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: disk must be between 4Gi and 2Ti; give a unit, as in 4Gi
                                  rule: >-
                                    isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('4Gi'))
                                    && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                              extraDisks:
                                description: >-
                                  Additional empty disks. Each appears at /dev/disk/by-id/virtio-NAME. They are
                                  deleted with their node, and are included in snapshots.
                                items:
                                  properties:
                                    name:
                                      description: The disk's name, which the node sees as its serial number.
                                      maxLength: 20
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                      type: string
                                    size:
                                      description: The disk's size. It uses space on the host only as data is written.
                                      maxLength: 24
                                      pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                      x-kubernetes-int-or-string: true
                                      x-kubernetes-validations:
                                      - message: size must be between 1Mi and 2Ti; give a unit, as in 4Gi
                                        rule: >-
                                          isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Mi'))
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
                                description: >-
                                  The name of a custom node image, as given to `nestkube image build --name`.
                                  Unset means the standard image.
                                maxLength: 40
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              memory:
                                description: The amount of memory, such as 4Gi. Unset means 2Gi.
                                maxLength: 24
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: memory must be between 1800Mi and 512Gi; give a unit, as in 4Gi
                                  rule: >-
                                    isQuantity(string(self)) &&
                                    !quantity(string(self)).isLessThan(quantity('1800Mi')) && !quantity(string(self)).isGreaterThan(quantity('512Gi'))
                              nestedVirtualization:
                                description: >-
                                  Whether the node gets its own /dev/kvm, so that it can run VMs. Unset means
                                  false.
                                type: boolean
                              performanceCounters:
                                description: >-
                                  Whether the node gets the CPU's performance counters, for `perf` and profilers.
                                  This needs KVM, and a host that has them. Unset means false.
                                type: boolean
                            type: object
                            x-kubernetes-validations:
                            - message: >-
                                nestedVirtualization and performanceCounters need the host's own CPU; remove
                                cpuModel
                              rule: "!has(self.cpuModel) || !self.?nestedVirtualization.orValue(false) && !self.?performanceCounters.orValue(false)"
                          repairAction:
                            description: >-
                              How to repair a node that stays NotReady. Reboot keeps its disks, and Replace
                              destroys them. Unset means Reboot.
                            enum:
                            - Reboot
                            - Replace
                            type: string
                          repairAfter:
                            default: 5m
                            description: >-
                              How long a node must hang or stay NotReady before it is repaired, such as 90s
                              or 1h.
                            maxLength: 20
                            minLength: 2
                            pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                            type: string
                            x-kubernetes-validations:
                            - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                              rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                            - message: repairAfter must be between 10s and 24h; set autoRepair to false for never
                              rule: duration(self) >= duration('10s') && duration(self) <= duration('24h')
                          replicas:
                            description: "The number of control-plane nodes: 1, 3 or 5. Each runs a member of etcd. You can change it on a running cluster. Unset means 1, and in a fork the number that the snapshot has."
                            format: int64
                            maximum: 5.0
                            minimum: 1.0
                            type: integer
                            x-kubernetes-validations:
                            - message: >-
                                replicas must be 1, 3 or 5, since an even number survives no more failures than
                                the one below
                              rule: self % 2 == 1
                          schedulable:
                            description: >-
                              Whether ordinary pods run on the control plane. Auto allows them while the
                              cluster has no workers. Unset means Auto.
                            enum:
                            - Auto
                            - Always
                            - Never
                            type: string
                        type: object
                      dns:
                        default: {}
                        description: Name resolution in the cluster, and the checks behind the condition DNSHealthy.
                        properties:
                          checkNames:
                            description: >-
                              Names outside the cluster that every node must be able to resolve to an IPv4
                              address. Otherwise DNSHealthy is False.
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
                            - message: domain cannot be a zone that nestkube or reverse lookups need
                              rule: "!['internal', 'nestkube.internal', 'gateway.nestkube.internal', 'arpa', 'in-addr.arpa', 'ip6.arpa'].exists(reserved, reserved == self)"
                          repair:
                            description: >-
                              Whether to delete a CoreDNS pod that is unreachable and has an address outside
                              `podCIDR`, so that a new one replaces it. This applies only to the built-in CNI,
                              since another may have ranges of its own. Unset means true.
                            type: boolean
                          upstreams:
                            description: >-
                              The IP addresses of the DNS servers that resolve names outside the cluster. If
                              empty, the cluster uses the host's resolvers, and follows them when they change.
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
                        description: >-
                          What happens when the cluster expires. Use Hibernate with GitOps tools, which
                          would recreate a deleted cluster. Raising `ttl` then resumes it.
                        enum:
                        - Delete
                        - Hibernate
                        type: string
                      expose:
                        description: "On a host cluster: the settings of the Service that publishes the cluster's API, its node-access port and `network.ports`. The Service is in nestkube's namespace."
                        properties:
                          annotations:
                            additionalProperties:
                              maxLength: 2048
                              type: string
                            description: Annotations of the Service, such as those that a load balancer reads.
                            maxProperties: 32
                            type: object
                            x-kubernetes-validations:
                            - message: >-
                                annotations must have keys such as example.com/tier, and none under
                                nestkube.dev/
                              rule: >-
                                self.all(key, !format.qualifiedName().validate(key).hasValue() &&
                                !key.startsWith('nestkube.dev/'))
                          type:
                            default: ClusterIP
                            description: >-
                              The type of the Service. ClusterIP serves only the host cluster's Pods.
                              NodePort and LoadBalancer also serve clients outside it.
                            enum:
                            - ClusterIP
                            - NodePort
                            - LoadBalancer
                            type: string
                        type: object
                      files:
                        description: >-
                          Files to write on each node before kubeadm runs. The API server, the controller
                          manager and the scheduler can read the cluster's files at the same paths.
                        items:
                          properties:
                            content:
                              description: The file's content. Everyone who can view this object can read it.
                              maxLength: 16384
                              type: string
                            contentFrom:
                              description: >-
                                Where to take the content from instead. Each node gets the content that is
                                there when it joins.
                              properties:
                                configMap:
                                  description: A key of a ConfigMap in this namespace.
                                  properties:
                                    key:
                                      description: The key whose value is the file's content.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                                secret:
                                  description: A key of a Secret in this namespace.
                                  properties:
                                    key:
                                      description: The key whose value is the file's content.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                              type: object
                              x-kubernetes-validations:
                              - message: contentFrom names either a configMap or a secret
                                rule: has(self.configMap) != has(self.secret)
                            owner:
                              description: The file's owner, as `user` or `user:group`. Unset means root.
                              maxLength: 65
                              pattern: ^[A-Za-z0-9_][-A-Za-z0-9_]*(:[A-Za-z0-9_][-A-Za-z0-9_]*)?$
                              type: string
                            path:
                              description: The file's absolute path. Missing folders are created.
                              maxLength: 255
                              pattern: ^(/[^/\x00-\x1f]+)+$
                              type: string
                              x-kubernetes-validations:
                              - message: path cannot have . or .. as one of its parts
                                rule: "!self.matches('/[.][.]?(/|$)')"
                              - message: >-
                                  path cannot be in /dev, /proc, /run or /sys, which do not outlast a reboot; for
                                  /proc/sys, use sysctls
                                rule: "!self.matches('^/(dev|proc|run|sys|var/run)(/|$)')"
                            permissions:
                              description: >-
                                The file's mode in octal, in quotes. Unset means "0600" for a file from a
                                Secret, and otherwise "0644".
                              maxLength: 4
                              pattern: ^[0-7]{3,4}$
                              type: string
                          required:
                          - path
                          type: object
                          x-kubernetes-validations:
                          - message: each of files has either content or contentFrom
                            rule: has(self.content) != has(self.contentFrom)
                        maxItems: 32
                        type: array
                        x-kubernetes-list-map-keys:
                        - path
                        x-kubernetes-list-type: map
                      from:
                        description: >-
                          Starts the cluster as a fork of a snapshot, of another cluster, or of a
                          snapshot in a registry, instead of booting it. Most settings that you leave unset are
                          taken from there.
                        properties:
                          cluster:
                            description: >-
                              The name of a LocalCluster in this namespace. It is copied as soon as it is
                              Ready or hibernated, and keeps running.
                            maxLength: 50
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          image:
                            description: >-
                              A snapshot in a registry that the admin allows, as REPOSITORY@DIGEST. It is
                              pulled once for the namespace, and kept while a cluster or a pool there names it.
                            maxLength: 400
                            type: string
                            x-kubernetes-validations:
                            - message: image must have a registry and a digest, as `nestkube snapshots push` prints it
                              rule: self.matches('^[^/@ ]+/[a-z0-9][-A-Za-z0-9._/:]*@sha256:[0-9a-f]{64}$')
                          snapshot:
                            description: >-
                              The name of a LocalClusterSnapshot in this namespace. If it does not exist yet,
                              the cluster waits for it.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: from names one of a snapshot, a cluster and an image
                          rule: "[has(self.snapshot), has(self.cluster), has(self.image)].exists_one(it, it)"
                      kubeadm:
                        description: Feature gates, flags and patches for the Kubernetes components.
                        properties:
                          extraArgs:
                            description: >-
                              Extra flags for the components, named without their leading dashes. They
                              override the flags that nestkube sets.
                            properties:
                              apiServer:
                                additionalProperties:
                                  maxLength: 1024
                                  pattern: ^[^\x00]*$
                                  type: string
                                description: Flags for kube-apiserver.
                                maxProperties: 32
                                type: object
                                x-kubernetes-validations:
                                - message: a flag is named without its leading dashes, as in audit-log-maxage
                                  rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                              controllerManager:
                                additionalProperties:
                                  maxLength: 1024
                                  pattern: ^[^\x00]*$
                                  type: string
                                description: Flags for kube-controller-manager.
                                maxProperties: 32
                                type: object
                                x-kubernetes-validations:
                                - message: a flag is named without its leading dashes, as in audit-log-maxage
                                  rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                              etcd:
                                additionalProperties:
                                  maxLength: 1024
                                  pattern: ^[^\x00]*$
                                  type: string
                                description: Flags for etcd.
                                maxProperties: 32
                                type: object
                                x-kubernetes-validations:
                                - message: a flag is named without its leading dashes, as in audit-log-maxage
                                  rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                              kubelet:
                                additionalProperties:
                                  maxLength: 1024
                                  pattern: ^[^\s"'\\$]*$
                                  type: string
                                description: >-
                                  Flags for every kubelet. A value cannot contain a space, a quote, a backslash
                                  or a dollar sign.
                                maxProperties: 32
                                type: object
                                x-kubernetes-validations:
                                - message: a flag is named without its leading dashes, as in audit-log-maxage
                                  rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                              scheduler:
                                additionalProperties:
                                  maxLength: 1024
                                  pattern: ^[^\x00]*$
                                  type: string
                                description: Flags for kube-scheduler.
                                maxProperties: 32
                                type: object
                                x-kubernetes-validations:
                                - message: a flag is named without its leading dashes, as in audit-log-maxage
                                  rule: self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))
                            type: object
                          featureGates:
                            additionalProperties:
                              type: boolean
                            description: >-
                              Kubernetes feature gates, which are passed to every component. Feature gates of
                              kubeadm itself are passed to kubeadm.
                            maxProperties: 64
                            type: object
                            x-kubernetes-validations:
                            - message: featureGates must have names such as InPlacePodVerticalScaling
                              rule: self.all(key, key.matches('^[A-Z][A-Za-z0-9]{0,99}$'))
                          patches:
                            description: >-
                              Patches of the static pods and the kubelets' configuration, applied in this
                              order.
                            items:
                              properties:
                                patch:
                                  description: The patch, as YAML or JSON.
                                  maxLength: 8192
                                  minLength: 1
                                  type: string
                                target:
                                  description: The component that the patch changes.
                                  enum:
                                  - etcd
                                  - kube-apiserver
                                  - kube-controller-manager
                                  - kube-scheduler
                                  - kubeletconfiguration
                                  type: string
                                type:
                                  default: strategic
                                  description: The patch format, as in `kubectl patch --type`.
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
                        description: >-
                          The Kubernetes version, such as 1.34.3 or v1.34.3. Raising it upgrades the
                          cluster, by at most one minor version at a time. If unset, a new cluster gets v1.34.3
                          and is never upgraded.
                        maxLength: 16
                        pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+$
                        type: string
                        x-kubernetes-validations:
                        - message: kubernetesVersion must be a version with three numbers, such as 1.34.3
                          rule: self.matches('^v?[0-9]+[.][0-9]+[.][0-9]+$')
                      manifests:
                        description: >-
                          Manifests to apply in the cluster, in this order. They are applied before the
                          cluster is Ready, and again whenever they change. nestkube never deletes an object
                          that it has applied.
                        items:
                          properties:
                            configMap:
                              description: >-
                                The name of a ConfigMap in this namespace. Each value is a manifest in YAML or
                                JSON, which may be gzipped. They are applied in the order of their keys.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            secret:
                              description: >-
                                The name of a Secret in this namespace, whose values are applied like those of
                                `configMap`.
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
                        description: >-
                          Host folders to mount on every node. For bare metal only. A cluster with mounts
                          cannot be snapshotted or hibernated.
                        items:
                          properties:
                            hostPath:
                              description: >-
                                A folder on the host. It must be inside a folder that the admin has allowed
                                with --allow-mount.
                              maxLength: 1024
                              pattern: ^/[^\x00]*$
                              type: string
                            nodePath:
                              description: >-
                                Where every node mounts the folder, such as /mnt/src. Pods use it through a
                                hostPath volume.
                              maxLength: 255
                              pattern: ^(/[A-Za-z0-9_][-A-Za-z0-9._]*)+$
                              type: string
                              x-kubernetes-validations:
                              - message: nodePath would hide a part of the node's system; try /mnt/NAME
                                rule: "!self.matches('^/((bin|boot|dev|etc|lib|lib64|proc|run|sbin|sys|usr|opt/cni|srv/nestkube|var/run|var/log/(pods|containers)|var/lib/(cni|containerd|docker-registry|etcd|kubelet|nestkube|nfs))(/.*)?|opt|srv|var|var/lib|var/log)$')"
                            readOnly:
                              default: false
                              description: Whether the mount is read-only. The host enforces this.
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
                        description: >-
                          The cluster's private network. Its address ranges may overlap those of the host
                          and of other clusters.
                        properties:
                          bridge:
                            description: "For the mode Bridged: the LAN to join. `nodeCIDR` must then be a part of that LAN that no other machine uses."
                            properties:
                              lanCIDR:
                                description: The whole IPv4 range of the bridge's LAN, such as 192.168.1.0/24.
                                maxLength: 18
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    lanCIDR must be an IPv4 range of /8 or less with no host bits, such as
                                    192.168.1.0/24
                                  rule: >-
                                    isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) ==
                                    cidr(self).masked() && cidr(self).prefixLength() >= 8
                              name:
                                description: A bridge of the host, which the admin has allowed with --allow-bridge.
                                maxLength: 15
                                pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                                type: string
                            required:
                            - lanCIDR
                            - name
                            type: object
                          cni:
                            description: >-
                              The pod network. Builtin is the standard bridge plugin with static routes, and
                              enforces NetworkPolicies. With None, install your own CNI through `manifests`.
                              Unset means Builtin.
                            enum:
                            - Builtin
                            - None
                            type: string
                          egress:
                            description: >-
                              Deny lets no packet leave the cluster, except to hostServices. Outside names
                              then resolve only through dns.upstreams. Unset means Allow.
                            enum:
                            - Allow
                            - Deny
                            type: string
                          hostServices:
                            description: >-
                              TCP ports on the host's loopback address that pods and nodes may reach at
                              host.nestkube.internal. For bare metal only. You can change the list on a running
                              cluster.
                            items:
                              properties:
                                port:
                                  description: A TCP port on the host's loopback.
                                  format: int64
                                  maximum: 65535.0
                                  minimum: 1.0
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
                            description: >-
                              The mode of kube-proxy. With None, install a replacement through `manifests`.
                              Unset means NFTables.
                            enum:
                            - NFTables
                            - IPTables
                            - None
                            type: string
                          loadBalancer:
                            description: >-
                              Who gives LoadBalancer Services their addresses. Builtin takes them from
                              `nodeCIDR`. With None, install a controller such as MetalLB. Unset means Builtin.
                            enum:
                            - Builtin
                            - None
                            type: string
                          mode:
                            default: Isolated
                            description: >-
                              Isolated gives the cluster a network namespace of its own, reached through
                              published ports. Bridged also puts its nodes on a LAN.
                            enum:
                            - Isolated
                            - Bridged
                            type: string
                          nodeCIDR:
                            description: >-
                              The IPv4 range of node addresses. Eleven of its addresses are reserved. Unset
                              means 10.213.0.0/24.
                            maxLength: 18
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                nodeCIDR must be an IPv4 range from /16 to /28 with no host bits, such as
                                10.213.0.0/24
                              rule: >-
                                isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) ==
                                cidr(self).masked() && cidr(self).prefixLength() >= 16 && cidr(self).prefixLength() <= 28
                            - message: nodeCIDR cannot hold loopback, link-local, multicast or reserved addresses
                              rule: "!isCIDR(self) || !['0.0.0.0/8', '127.0.0.0/8', '169.254.0.0/16', '224.0.0.0/3'].exists(special, cidr(special).containsCIDR(cidr(self)) || cidr(self).containsCIDR(cidr(special)))"
                          podCIDR:
                            description: >-
                              The IPv4 range of pod addresses. Each node takes one /24. Unset means
                              10.244.0.0/16.
                            maxLength: 18
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                podCIDR must be an IPv4 range from /8 to /24 with no host bits, such as
                                10.244.0.0/16
                              rule: >-
                                isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) ==
                                cidr(self).masked() && cidr(self).prefixLength() >= 8 && cidr(self).prefixLength() <= 24
                            - message: podCIDR cannot hold loopback, link-local, multicast or reserved addresses
                              rule: "!isCIDR(self) || !['0.0.0.0/8', '127.0.0.0/8', '169.254.0.0/16', '224.0.0.0/3'].exists(special, cidr(special).containsCIDR(cidr(self)) || cidr(self).containsCIDR(cidr(special)))"
                          ports:
                            description: >-
                              Publishes node ports at fixed host ports. Every other node port is published at
                              a free host port. On a host cluster, only the ports listed here are open to
                              other namespaces and covered by `expose`.
                            items:
                              properties:
                                hostPort:
                                  description: >-
                                    The port on the host. On a host cluster, this is the port of the cluster's
                                    Service.
                                  format: int64
                                  maximum: 65535.0
                                  minimum: 1.0
                                  type: integer
                                name:
                                  description: A name for the port, which conditions and messages use.
                                  maxLength: 15
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                nodePort:
                                  description: The node port to publish. The Service that uses it may be created later.
                                  format: int64
                                  maximum: 65535.0
                                  minimum: 1.0
                                  type: integer
                                  x-kubernetes-validations:
                                  - message: nodePort cannot be 10241, which is the registry's; use registries.local.hostPort
                                    rule: self != 10241
                                protocol:
                                  default: TCP
                                  description: The protocol of both ports.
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
                              rule: >-
                                self.all(a, self.exists_one(b, a.nodePort == b.nodePort && a.protocol ==
                                b.protocol))
                            - message: ports cannot have the same hostPort and protocol twice
                              rule: >-
                                self.all(a, self.exists_one(b, a.hostPort == b.hostPort && a.protocol ==
                                b.protocol))
                          serviceCIDR:
                            description: The IPv4 range of Service addresses. Unset means 10.96.0.0/16.
                            maxLength: 18
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                serviceCIDR must be an IPv4 range from /12 to /27 with no host bits, such as
                                10.96.0.0/16
                              rule: >-
                                isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) ==
                                cidr(self).masked() && cidr(self).prefixLength() >= 12 && cidr(self).prefixLength() <= 27
                            - message: serviceCIDR cannot hold loopback, link-local, multicast or reserved addresses
                              rule: "!isCIDR(self) || !['0.0.0.0/8', '127.0.0.0/8', '169.254.0.0/16', '224.0.0.0/3'].exists(special, cidr(special).containsCIDR(cidr(self)) || cidr(self).containsCIDR(cidr(special)))"
                        type: object
                        x-kubernetes-validations:
                        - message: mode Bridged and bridge go together
                          rule: (self.?mode.orValue('') == 'Bridged') == has(self.bridge)
                        - message: mode Bridged needs a nodeCIDR inside bridge.lanCIDR
                          rule: "!has(self.bridge) || has(self.nodeCIDR) && (!isCIDR(self.nodeCIDR) || !isCIDR(self.bridge.lanCIDR) || cidr(self.bridge.lanCIDR).containsCIDR(cidr(self.nodeCIDR)))"
                        - message: >-
                            mode Bridged cannot have egress Deny, since the nodes reach the LAN without the
                            gateway
                          rule: "!has(self.bridge) || self.?egress.orValue('Allow') == 'Allow'"
                        - message: >-
                            nodeCIDR and podCIDR must not overlap; unset, they are 10.213.0.0/24 and
                            10.244.0.0/16
                          rule: "!isCIDR((has(self.nodeCIDR) ? self.nodeCIDR : '10.213.0.0/24')) || !isCIDR((has(self.podCIDR) ? self.podCIDR : '10.244.0.0/16')) || !(cidr((has(self.nodeCIDR) ? self.nodeCIDR : '10.213.0.0/24')).containsCIDR(cidr((has(self.podCIDR) ? self.podCIDR : '10.244.0.0/16'))) || cidr((has(self.podCIDR) ? self.podCIDR : '10.244.0.0/16')).containsCIDR(cidr((has(self.nodeCIDR) ? self.nodeCIDR : '10.213.0.0/24'))))"
                        - message: >-
                            nodeCIDR and serviceCIDR must not overlap; unset, they are 10.213.0.0/24 and
                            10.96.0.0/16
                          rule: "!isCIDR((has(self.nodeCIDR) ? self.nodeCIDR : '10.213.0.0/24')) || !isCIDR((has(self.serviceCIDR) ? self.serviceCIDR : '10.96.0.0/16')) || !(cidr((has(self.nodeCIDR) ? self.nodeCIDR : '10.213.0.0/24')).containsCIDR(cidr((has(self.serviceCIDR) ? self.serviceCIDR : '10.96.0.0/16'))) || cidr((has(self.serviceCIDR) ? self.serviceCIDR : '10.96.0.0/16')).containsCIDR(cidr((has(self.nodeCIDR) ? self.nodeCIDR : '10.213.0.0/24'))))"
                        - message: >-
                            podCIDR and serviceCIDR must not overlap; unset, they are 10.244.0.0/16 and
                            10.96.0.0/16
                          rule: "!isCIDR((has(self.podCIDR) ? self.podCIDR : '10.244.0.0/16')) || !isCIDR((has(self.serviceCIDR) ? self.serviceCIDR : '10.96.0.0/16')) || !(cidr((has(self.podCIDR) ? self.podCIDR : '10.244.0.0/16')).containsCIDR(cidr((has(self.serviceCIDR) ? self.serviceCIDR : '10.96.0.0/16'))) || cidr((has(self.serviceCIDR) ? self.serviceCIDR : '10.96.0.0/16')).containsCIDR(cidr((has(self.podCIDR) ? self.podCIDR : '10.244.0.0/16'))))"
                      paused:
                        default: false
                        description: >-
                          While true, the operator neither changes nor observes the cluster. Its VMs keep
                          running, and deletion still works.
                        type: boolean
                      placement:
                        description: "On a host cluster: which Nodes may run the control plane, and each NodePool that has no placement of its own. Unset means Pack on any Node. A fork that leaves it unset uses the snapshot's placement."
                        properties:
                          nodeSelector:
                            additionalProperties:
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                            description: >-
                              The labels that a Node of the host cluster must have to run the VMs. A VM on a
                              Node that lacks them is replaced.
                            maxProperties: 32
                            type: object
                            x-kubernetes-validations:
                            - message: nodeSelector must have keys such as tier or example.com/tier
                              rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                          policy:
                            default: Pack
                            description: >-
                              How VMs are distributed. Pack keeps them on one host. Spread puts each
                              control-plane node on a different host, and distributes the workers evenly. A change
                              applies only to new nodes.
                            enum:
                            - Pack
                            - Spread
                            type: string
                          tolerations:
                            description: >-
                              Tolerations for the VMs' Pods, in addition to those that the admin sets for all
                              VMs.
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
                                    rule: "!format.qualifiedName().validate(self).hasValue()"
                                  - message: key cannot be under node.kubernetes.io/, which Kubernetes manages
                                    rule: "!self.startsWith('node.kubernetes.io/')"
                                operator:
                                  default: Equal
                                  description: Equal tolerates the taint only with `value`. Exists tolerates it with any value.
                                  enum:
                                  - Equal
                                  - Exists
                                  type: string
                                value:
                                  description: "For the operator Equal: the taint's value."
                                  maxLength: 63
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                  type: string
                              required:
                              - key
                              type: object
                              x-kubernetes-validations:
                              - message: the operator Exists takes no value
                                rule: self.operator != 'Exists' || self.?value.orValue('') == ''
                            maxItems: 16
                            type: array
                        type: object
                      powerState:
                        default: Running
                        description: >-
                          Whether the VMs run. Hibernated saves the nodes' memory to disk and stops their
                          VMs, but not before the cluster has been Ready once. Stopped shuts the nodes
                          down and keeps their disks. Running resumes or boots them.
                        enum:
                        - Running
                        - Hibernated
                        - Stopped
                        type: string
                      preKubeadmCommands:
                        description: >-
                          Bash commands that root runs on each node, in this order, after `files` and
                          `sysctls` and before kubeadm. If one fails, the node's next try runs them all again.
                        items:
                          maxLength: 4096
                          type: string
                        maxItems: 32
                        type: array
                      proxy:
                        description: >-
                          The proxy through which nodes pull images. The cluster's own address ranges and
                          names bypass it.
                        properties:
                          httpProxy:
                            description: The proxy for plain HTTP, such as http://proxy.example.com:3128.
                            maxLength: 253
                            pattern: >-
                              ^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$
                            type: string
                            x-kubernetes-validations:
                            - message: to a node, loopback is itself; the host's is host.nestkube.internal
                              rule: "!self.matches('(://|@)(localhost|127[.][0-9.]+)(:[0-9]+)?(/|$)')"
                            - message: >-
                                all who may view this object could read a login in httpProxy; put it in a
                                Secret, and name that in httpProxySecret
                              rule: "!self.contains('@')"
                          httpProxySecret:
                            description: >-
                              The name of a Secret in this namespace with the login for `httpProxy`, under
                              the keys `username` and `password`.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          httpsProxy:
                            description: The proxy for HTTPS.
                            maxLength: 253
                            pattern: >-
                              ^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$
                            type: string
                            x-kubernetes-validations:
                            - message: to a node, loopback is itself; the host's is host.nestkube.internal
                              rule: "!self.matches('(://|@)(localhost|127[.][0-9.]+)(:[0-9]+)?(/|$)')"
                            - message: >-
                                all who may view this object could read a login in httpsProxy; put it in a
                                Secret, and name that in httpsProxySecret
                              rule: "!self.contains('@')"
                          httpsProxySecret:
                            description: >-
                              The name of a Secret with the login for `httpsProxy`. It may be the same as
                              `httpProxySecret`.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          noProxy:
                            description: >-
                              Additional names, domains and address ranges that bypass the proxy, separated
                              by commas.
                            maxLength: 2048
                            pattern: ^[-A-Za-z0-9._*:/, ]*$
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: httpProxySecret needs httpProxy
                          rule: "!has(self.httpProxySecret) || has(self.httpProxy)"
                        - message: httpsProxySecret needs httpsProxy
                          rule: "!has(self.httpsProxySecret) || has(self.httpsProxy)"
                      registries:
                        description: Where nodes pull images from.
                        properties:
                          certificateAuthorities:
                            description: >-
                              CA certificates in PEM that nodes trust for registries, mirrors and the proxy,
                              in addition to the system's.
                            items:
                              maxLength: 16384
                              pattern: ^\s*(-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----\s*)+$
                              type: string
                            maxItems: 8
                            type: array
                          credentials:
                            description: >-
                              Registry credentials that every node uses, so that pods need no
                              imagePullSecrets.
                            items:
                              properties:
                                secret:
                                  description: >-
                                    The name of a Secret in this namespace, as `kubectl create secret
                                    docker-registry` creates it.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - secret
                              type: object
                            maxItems: 8
                            type: array
                          local:
                            description: >-
                              Gives the cluster a registry of its own. Push to `status.registry`, and use the
                              same name in pods.
                            properties:
                              hostPort:
                                description: >-
                                  A fixed host port for the registry, which also keeps its name stable. Unset
                                  means a free port.
                                format: int64
                                maximum: 65535.0
                                minimum: 1.0
                                type: integer
                              public:
                                description: >-
                                  Whether everyone who can reach the registry's port may push and pull. `expose`
                                  then covers it too. Otherwise, on bare metal only root and the user who runs
                                  `nestkube serve` may use it, and on a host cluster only the Pods of this namespace.
                                type: boolean
                            type: object
                          mirrors:
                            description: >-
                              Mirrors that nodes try before the registry itself. To pull from a registry
                              without TLS, list its http:// URL as its own mirror.
                            items:
                              properties:
                                endpoints:
                                  description: >-
                                    The mirrors' URLs, such as https://mirror.example.com, which are tried in this
                                    order. A URL with a path must include the /v2.
                                  items:
                                    maxLength: 253
                                    pattern: ^https?://[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$
                                    type: string
                                    x-kubernetes-validations:
                                    - message: to a node, loopback is itself; the host's is host.nestkube.internal
                                      rule: "!self.matches('(://|@)(localhost|127[.][0-9.]+)(:[0-9]+)?(/|$)')"
                                  maxItems: 4
                                  minItems: 1
                                  type: array
                                registry:
                                  description: The registry to mirror, as it appears in image names, such as docker.io.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?(:[0-9]{1,5})?$
                                  type: string
                                  x-kubernetes-validations:
                                  - message: nestkube.local is the nodes' own, and has no mirror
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
                      restore:
                        description: >-
                          Puts the cluster back to a snapshot, once for each change of this field. All
                          that has changed in the cluster since the snapshot is lost. Its kubeconfig and
                          ports stay. The condition Restored has the result.
                        properties:
                          id:
                            default: ""
                            description: Any text. Change it to restore the same snapshot again.
                            maxLength: 63
                            type: string
                          snapshot:
                            description: >-
                              The name of a LocalClusterSnapshot in this namespace, of this cluster or of one
                              that it descends from.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - snapshot
                        type: object
                      sleepAfter:
                        description: >-
                          How long the cluster may go unused before it hibernates by itself, such as 30m.
                          The next connection to its API or to a published port wakes it, and waits until
                          it can be answered. If unset, the cluster stays awake.
                        maxLength: 20
                        minLength: 2
                        pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                        type: string
                        x-kubernetes-validations:
                        - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                          rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                        - message: sleepAfter must be between 10s and 8760h; leave it out for never
                          rule: duration(self) >= duration('10s') && duration(self) <= duration('8760h')
                      storage:
                        description: Settings of the StorageClass `nestkube`, whose volumes every node can mount.
                        properties:
                          defaultClass:
                            default: true
                            description: Whether this is the cluster's default StorageClass.
                            type: boolean
                        type: object
                      sysctls:
                        additionalProperties:
                          maxLength: 256
                          pattern: ^[^\x00\n\r]+$
                          x-kubernetes-int-or-string: true
                        description: "Kernel parameters for each node, such as `vm.max_map_count: 262144`. They also apply after a reboot."
                        maxProperties: 64
                        type: object
                        x-kubernetes-validations:
                        - message: sysctls must have names such as vm.max_map_count
                          rule: self.all(key, key.matches('^[a-z]+([./][-A-Za-z0-9_]+)+$'))
                      ttl:
                        description: >-
                          How long after its creation the cluster expires, such as 4h. You can change it
                          at any time. If unset, the cluster never expires, unless a quota sets
                          `defaultTTL` or `maxTTL`.
                        maxLength: 20
                        minLength: 2
                        pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                        type: string
                        x-kubernetes-validations:
                        - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                          rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                        - message: ttl must be between 1s and 8760h; leave it out for no limit
                          rule: duration(self) > duration('0s') && duration(self) <= duration('8760h')
                      workers:
                        description: >-
                          The worker nodes. This is shorthand for a NodePool named CLUSTER-workers, which
                          the cluster owns.
                        properties:
                          autoRepair:
                            default: true
                            description: >-
                              Whether to repair a node that hangs or stays NotReady, and to replace one whose
                              disk or host is lost.
                            type: boolean
                          drainTimeout:
                            description: >-
                              How long to wait for a worker to drain before removing it anyway, which
                              overrides PodDisruptionBudgets. Give a time such as 90s or 1h30m. Unset means no limit.
                            maxLength: 20
                            minLength: 2
                            pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                            type: string
                            x-kubernetes-validations:
                            - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                              rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                            - message: drainTimeout must be at most 24h
                              rule: duration(self) <= duration('24h')
                          files:
                            description: >-
                              Files to write on each node before kubeadm runs. The API server, the controller
                              manager and the scheduler can read the cluster's files at the same paths.
                            items:
                              properties:
                                content:
                                  description: The file's content. Everyone who can view this object can read it.
                                  maxLength: 16384
                                  type: string
                                contentFrom:
                                  description: >-
                                    Where to take the content from instead. Each node gets the content that is
                                    there when it joins.
                                  properties:
                                    configMap:
                                      description: A key of a ConfigMap in this namespace.
                                      properties:
                                        key:
                                          description: The key whose value is the file's content.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        name:
                                          description: The object's name.
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                    secret:
                                      description: A key of a Secret in this namespace.
                                      properties:
                                        key:
                                          description: The key whose value is the file's content.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        name:
                                          description: The object's name.
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  type: object
                                  x-kubernetes-validations:
                                  - message: contentFrom names either a configMap or a secret
                                    rule: has(self.configMap) != has(self.secret)
                                owner:
                                  description: The file's owner, as `user` or `user:group`. Unset means root.
                                  maxLength: 65
                                  pattern: ^[A-Za-z0-9_][-A-Za-z0-9_]*(:[A-Za-z0-9_][-A-Za-z0-9_]*)?$
                                  type: string
                                path:
                                  description: The file's absolute path. Missing folders are created.
                                  maxLength: 255
                                  pattern: ^(/[^/\x00-\x1f]+)+$
                                  type: string
                                  x-kubernetes-validations:
                                  - message: path cannot have . or .. as one of its parts
                                    rule: "!self.matches('/[.][.]?(/|$)')"
                                  - message: >-
                                      path cannot be in /dev, /proc, /run or /sys, which do not outlast a reboot; for
                                      /proc/sys, use sysctls
                                    rule: "!self.matches('^/(dev|proc|run|sys|var/run)(/|$)')"
                                permissions:
                                  description: >-
                                    The file's mode in octal, in quotes. Unset means "0600" for a file from a
                                    Secret, and otherwise "0644".
                                  maxLength: 4
                                  pattern: ^[0-7]{3,4}$
                                  type: string
                              required:
                              - path
                              type: object
                              x-kubernetes-validations:
                              - message: each of files has either content or contentFrom
                                rule: has(self.content) != has(self.contentFrom)
                            maxItems: 32
                            type: array
                            x-kubernetes-list-map-keys:
                            - path
                            x-kubernetes-list-type: map
                          labels:
                            additionalProperties:
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                            description: >-
                              Labels for the workers' Nodes. Labels under node-role.kubernetes.io/ are
                              allowed too.
                            maxProperties: 32
                            type: object
                            x-kubernetes-validations:
                            - message: labels must have keys such as tier or example.com/tier
                              rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                            - message: >-
                                labels cannot set nestkube.dev/*, node-role.kubernetes.io/control-plane, or a
                                node's hostname, os or arch
                              rule: >-
                                self.all(key, !key.startsWith('nestkube.dev/') && !(key in
                                ['kubernetes.io/hostname', 'kubernetes.io/os', 'kubernetes.io/arch', 'beta.kubernetes.io/os',
                                'beta.kubernetes.io/arch', 'node-role.kubernetes.io/control-plane']))
                          machine:
                            description: >-
                              The size of each worker's VM. Changing it replaces the workers, at the pace
                              that `rollout` sets.
                            properties:
                              cpuModel:
                                description: >-
                                  One of QEMU's CPU models, such as EPYC-Rome or Haswell-noTSX. With a model that
                                  all your hosts have, a snapshot's memory can run on each of them. Unset means
                                  the host's own CPU.
                                maxLength: 40
                                pattern: ^[A-Za-z][-A-Za-z0-9]*$
                                type: string
                                x-kubernetes-validations:
                                - message: cpuModel must name a model; leave it out for the host's own CPU
                                  rule: "!(self in ['host', 'max', 'base', 'help'])"
                              cpus:
                                description: The number of virtual CPUs. Unset means 2.
                                format: int64
                                maximum: 64.0
                                minimum: 1.0
                                type: integer
                              disk:
                                description: >-
                                  The size of the root disk. It uses space on the host only as data is written.
                                  Unset means 20Gi. A control-plane node has a second disk of this size, for
                                  volumes, loaded images and the registry.
                                maxLength: 24
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: disk must be between 4Gi and 2Ti; give a unit, as in 4Gi
                                  rule: >-
                                    isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('4Gi'))
                                    && !quantity(string(self)).isGreaterThan(quantity('2Ti'))
                              extraDisks:
                                description: >-
                                  Additional empty disks. Each appears at /dev/disk/by-id/virtio-NAME. They are
                                  deleted with their node, and are included in snapshots.
                                items:
                                  properties:
                                    name:
                                      description: The disk's name, which the node sees as its serial number.
                                      maxLength: 20
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                      type: string
                                    size:
                                      description: The disk's size. It uses space on the host only as data is written.
                                      maxLength: 24
                                      pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                      x-kubernetes-int-or-string: true
                                      x-kubernetes-validations:
                                      - message: size must be between 1Mi and 2Ti; give a unit, as in 4Gi
                                        rule: >-
                                          isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Mi'))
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
                                description: >-
                                  The name of a custom node image, as given to `nestkube image build --name`.
                                  Unset means the standard image.
                                maxLength: 40
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              memory:
                                description: The amount of memory, such as 4Gi. Unset means 2Gi.
                                maxLength: 24
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: memory must be between 512Mi and 512Gi; give a unit, as in 4Gi
                                  rule: >-
                                    isQuantity(string(self)) &&
                                    !quantity(string(self)).isLessThan(quantity('512Mi')) && !quantity(string(self)).isGreaterThan(quantity('512Gi'))
                              nestedVirtualization:
                                description: >-
                                  Whether the node gets its own /dev/kvm, so that it can run VMs. Unset means
                                  false.
                                type: boolean
                              performanceCounters:
                                description: >-
                                  Whether the node gets the CPU's performance counters, for `perf` and profilers.
                                  This needs KVM, and a host that has them. Unset means false.
                                type: boolean
                            type: object
                            x-kubernetes-validations:
                            - message: >-
                                nestedVirtualization and performanceCounters need the host's own CPU; remove
                                cpuModel
                              rule: "!has(self.cpuModel) || !self.?nestedVirtualization.orValue(false) && !self.?performanceCounters.orValue(false)"
                          placement:
                            description: "On a host cluster: which Nodes may run the workers. If set, it replaces the cluster's placement entirely."
                            properties:
                              nodeSelector:
                                additionalProperties:
                                  maxLength: 63
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                  type: string
                                description: >-
                                  The labels that a Node of the host cluster must have to run the VMs. A VM on a
                                  Node that lacks them is replaced.
                                maxProperties: 32
                                type: object
                                x-kubernetes-validations:
                                - message: nodeSelector must have keys such as tier or example.com/tier
                                  rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                              policy:
                                default: Pack
                                description: >-
                                  How VMs are distributed. Pack keeps them on one host. Spread puts each
                                  control-plane node on a different host, and distributes the workers evenly. A change
                                  applies only to new nodes.
                                enum:
                                - Pack
                                - Spread
                                type: string
                              tolerations:
                                description: >-
                                  Tolerations for the VMs' Pods, in addition to those that the admin sets for all
                                  VMs.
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
                                        rule: "!format.qualifiedName().validate(self).hasValue()"
                                      - message: key cannot be under node.kubernetes.io/, which Kubernetes manages
                                        rule: "!self.startsWith('node.kubernetes.io/')"
                                    operator:
                                      default: Equal
                                      description: Equal tolerates the taint only with `value`. Exists tolerates it with any value.
                                      enum:
                                      - Equal
                                      - Exists
                                      type: string
                                    value:
                                      description: "For the operator Equal: the taint's value."
                                      maxLength: 63
                                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                      type: string
                                  required:
                                  - key
                                  type: object
                                  x-kubernetes-validations:
                                  - message: the operator Exists takes no value
                                    rule: self.operator != 'Exists' || self.?value.orValue('') == ''
                                maxItems: 16
                                type: array
                            type: object
                          preKubeadmCommands:
                            description: >-
                              Bash commands that root runs on each node, in this order, after `files` and
                              `sysctls` and before kubeadm. If one fails, the node's next try runs them all again.
                            items:
                              maxLength: 4096
                              type: string
                            maxItems: 32
                            type: array
                          removeFirst:
                            description: >-
                              The nodes that a scale-down or a rollout removes before all others, such as
                              worker-2.
                            items:
                              maxLength: 20
                              pattern: ^(control-plane|worker)-[1-9]?[0-9]$
                              type: string
                            maxItems: 99
                            type: array
                          repairAction:
                            description: >-
                              How to repair a node that stays NotReady. Reboot keeps its disks, and Replace
                              destroys them. Unset means Reboot.
                            enum:
                            - Reboot
                            - Replace
                            type: string
                          repairAfter:
                            default: 5m
                            description: >-
                              How long a node must hang or stay NotReady before it is repaired, such as 90s
                              or 1h.
                            maxLength: 20
                            minLength: 2
                            pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                            type: string
                            x-kubernetes-validations:
                            - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                              rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                            - message: repairAfter must be between 10s and 24h; set autoRepair to false for never
                              rule: duration(self) >= duration('10s') && duration(self) <= duration('24h')
                          replicas:
                            description: >-
                              The number of workers. If set, it overrides direct changes to the NodePool. If
                              unset, the NodePool starts with 1 and you can scale it directly.
                            format: int64
                            maximum: 99.0
                            minimum: 0.0
                            type: integer
                          rollout:
                            default:
                              maxSurge: 1
                              maxUnavailable: 0
                            description: >-
                              How fast workers are replaced after a change of `machine`, `files`, `sysctls`,
                              `preKubeadmCommands` or the cluster's version.
                            properties:
                              maxSurge:
                                default: 1
                                description: How many VMs the pool may have above `replicas` during a rollout.
                                format: int64
                                maximum: 99.0
                                minimum: 0.0
                                type: integer
                              maxUnavailable:
                                default: 0
                                description: How many of the `replicas` may be unavailable during a rollout.
                                format: int64
                                maximum: 99.0
                                minimum: 0.0
                                type: integer
                            type: object
                            x-kubernetes-validations:
                            - message: >-
                                maxSurge and maxUnavailable cannot both be 0, since no worker could then be
                                replaced
                              rule: self.maxSurge > 0 || self.maxUnavailable > 0
                          sysctls:
                            additionalProperties:
                              maxLength: 256
                              pattern: ^[^\x00\n\r]+$
                              x-kubernetes-int-or-string: true
                            description: "Kernel parameters for each node, such as `vm.max_map_count: 262144`. They also apply after a reboot."
                            maxProperties: 64
                            type: object
                            x-kubernetes-validations:
                            - message: sysctls must have names such as vm.max_map_count
                              rule: self.all(key, key.matches('^[a-z]+([./][-A-Za-z0-9_]+)+$'))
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
                                    rule: "!format.qualifiedName().validate(self).hasValue()"
                                  - message: key cannot be under node.kubernetes.io/, which Kubernetes manages
                                    rule: "!self.startsWith('node.kubernetes.io/')"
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
                    - message: a fork cannot be Bridged, since it has its parent's addresses
                      rule: "!has(self.from) || !self.?network.?bridge.hasValue()"
                    - message: >-
                        a cluster with mounts cannot be a fork or hibernate, since a host folder's
                        state cannot be saved
                      rule: >-
                        size(self.?mounts.orValue([])) == 0 || !has(self.from) &&
                        self.?powerState.orValue('') != 'Hibernated' && self.?expiryAction.orValue('') != 'Hibernate'
                    - message: >-
                        sleepAfter cannot be used with mounts, which cannot hibernate, or on a LAN,
                        whose clients pass no gateway
                      rule: "!has(self.sleepAfter) || size(self.?mounts.orValue([])) == 0 && !self.?network.?bridge.hasValue()"
                    - message: "network.podCIDR is too small for workers.replicas and controlPlane.replicas: each node takes a /24"
                      rule: "!self.?network.?podCIDR.hasValue() || !isCIDR(self.network.podCIDR) || self.?controlPlane.?replicas.orValue(1) + (has(self.workers) ? self.workers.?replicas.orValue(1) : 0) <= {18: 64, 19: 32, 20: 16, 21: 8, 22: 4, 23: 2, 24: 1}[?cidr(self.network.podCIDR).prefixLength()].orValue(100)"
                    - message: "network.nodeCIDR is too small for workers.replicas and controlPlane.replicas: eleven of its addresses are not for nodes"
                      rule: "!self.?network.?nodeCIDR.hasValue() || !isCIDR(self.network.nodeCIDR) || self.?controlPlane.?replicas.orValue(1) + (has(self.workers) ? self.workers.?replicas.orValue(1) : 0) <= {26: 53, 27: 21, 28: 5}[?cidr(self.network.nodeCIDR).prefixLength()].orValue(100)"
                    - message: >-
                        a template cannot set ttl, expiryAction, powerState or paused; use claimTTL and
                        runningCount
                      rule: "!has(self.ttl) && !self.?paused.orValue(false) && self.?powerState.orValue('Running') == 'Running' && self.?expiryAction.orValue('Delete') == 'Delete'"
                    - message: a template cannot set restore or from.cluster; use from.snapshot
                      rule: "!has(self.restore) && !self.?from.?cluster.hasValue()"
                    - message: a template cannot be Bridged, since its clusters would share addresses
                      rule: "!self.?network.?bridge.hasValue()"
                type: object
            required:
            - size
            type: object
            x-kubernetes-validations:
            - message: mounts need strategy Cold and no runningCount, since their state cannot be saved
              rule: >-
                size(self.?template.?spec.?mounts.orValue([])) == 0 || self.strategy == 'Cold'
                && !has(self.runningCount)
            - message: template.spec.from needs strategy Fork, since forks share their keys
              rule: "!self.?template.?spec.?from.hasValue() || self.strategy == 'Fork'"
            - message: >-
                Spread needs strategy Cold, since a cluster on several hosts cannot be
                snapshotted
              rule: >-
                self.strategy == 'Cold' || self.?template.?spec.?from.hasValue() ||
                !(self.?template.?spec.?placement.?policy.orValue('Pack') == 'Spread' ||
                self.?template.?spec.?workers.?placement.?policy.orValue('Pack') == 'Spread')
            - message: renewAfter needs strategy Fork, and no template.spec.from
              rule: "!has(self.renewAfter) || self.strategy == 'Fork' && !self.?template.?spec.?from.hasValue()"
          status:
            default:
              observedGeneration: -1
            description: The state that the operator last observed.
            properties:
              claimed:
                default: 0
                description: The number of claimed clusters.
                format: int64
                minimum: 0.0
                type: integer
              conditions:
                description: >-
                  The conditions Ready, Reconciling and Stalled. Ready is True when the pool has
                  all the clusters that `size` and `maxSize` allow.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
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
                description: >-
                  The hosts on which a fork could not start within the last five minutes. New
                  forks go elsewhere.
                items:
                  properties:
                    name:
                      description: The VMHost's name.
                      type: string
                    since:
                      description: When the operator saw a fork wait for capacity on this host.
                      format: date-time
                      type: string
                  required:
                  - name
                  - since
                  type: object
                type: array
              hibernated:
                default: 0
                description: The number of unclaimed clusters that are hibernated.
                format: int64
                minimum: 0.0
                type: integer
              observedGeneration:
                default: -1
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
              ready:
                default: 0
                description: The number of unclaimed clusters that are running and Ready.
                format: int64
                minimum: 0.0
                type: integer
              size:
                default: 0
                description: The number of unclaimed clusters.
                format: int64
                minimum: 0.0
                type: integer
              snapshot:
                description: >-
                  The newest LocalClusterSnapshot that new clusters are forked from. The pool
                  keeps one snapshot on each host that it uses.
                type: string
              waiting:
                default: 0
                description: The number of claims that wait for a cluster.
                format: int64
                minimum: 0.0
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
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: >-
          Takes one cluster from a LocalClusterPool. Deleting the claim deletes the
          cluster.
        properties:
          spec:
            description: Which pool to take a cluster from, and for how long.
            properties:
              poolName:
                description: >-
                  The name of a LocalClusterPool in this namespace. If it does not exist yet, the
                  claim waits for it.
                maxLength: 40
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: poolName is fixed after creation
                  rule: self == oldSelf
              ttl:
                description: >-
                  How long the claim lasts after it gets a cluster, such as 30m. The claim and
                  its cluster are then deleted. You can change it at any time. Unset means the pool's
                  `claimTTL`.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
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
            description: The state that the operator last observed.
            properties:
              boundAt:
                description: When the cluster was bound to the claim.
                format: date-time
                type: string
              clusterName:
                description: The LocalCluster that is bound to the claim. A claim is bound only once.
                type: string
              conditions:
                description: >-
                  The conditions Ready, Reconciling and Stalled. Expiring appears if the claim
                  has a lifetime.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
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
                description: >-
                  The Secret with the cluster's kubeconfig. It has the same keys as a
                  LocalCluster's kubeconfig Secret.
                type: string
              observedGeneration:
                default: -1
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
              poolTTL:
                description: The pool's `claimTTL` when the cluster was bound.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
              quotaTTLs:
                description: >-
                  The `defaultTTL` and `maxTTL` of the namespace's quotas when the cluster was
                  bound. A later change to a quota cannot delete the claim sooner.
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
                description: A sequence number that orders claims which were created in the same second.
                format: int64
                minimum: 0.0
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
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: >-
          Injects a fault into one node of a LocalCluster. Automatic repair skips that
          node for as long as the fault lasts.
        properties:
          spec:
            description: The fault to inject. Only `duration` can be changed later.
            properties:
              action:
                description: >-
                  What happens to the node. PowerOff cuts its VM's power. Reset cuts the power
                  once and boots the VM again. Pause freezes the VM. Partition drops its packets.
                  Latency delays the packets that it sends, and PacketLoss drops some of them.
                  Bandwidth limits its network, and SlowDisk its disks. DiskError fails every read and
                  write of a disk. FullDisk fills a disk. ClockSkew sets its clock wrong.
                enum:
                - PowerOff
                - Reset
                - Pause
                - Partition
                - Latency
                - PacketLoss
                - Bandwidth
                - SlowDisk
                - DiskError
                - FullDisk
                - ClockSkew
                type: string
                x-kubernetes-validations:
                - message: action is fixed after creation
                  rule: self == oldSelf
              clusterName:
                description: >-
                  The name of a LocalCluster in this namespace. If it does not exist yet, the
                  fault waits for it.
                maxLength: 50
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: clusterName is fixed after creation
                  rule: self == oldSelf
              delay:
                description: "For the action Latency: how long each packet that the node sends is held back, such as 100ms or 2s."
                maxLength: 7
                pattern: ^[1-9][0-9]{0,4}(ms|s)$
                type: string
                x-kubernetes-validations:
                - message: delay is fixed after creation
                  rule: self == oldSelf
                - message: delay must be at most 60s
                  rule: duration(self) <= duration('60s')
              disk:
                description: "For the actions DiskError and FullDisk: Root, or Data for a control-plane node's data disk. DiskError also takes the name of one of `extraDisks`. Unset means Root."
                maxLength: 20
                pattern: ^(Root|Data|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                type: string
                x-kubernetes-validations:
                - message: disk is fixed after creation
                  rule: self == oldSelf
              duration:
                description: >-
                  How long the fault lasts once it has begun, such as 90s. Unset means until it
                  is deleted.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: duration must be between 1s and 8760h; leave it out for no limit
                  rule: duration(self) > duration('0s') && duration(self) <= duration('8760h')
              iops:
                description: "For the action SlowDisk: the reads and writes per second that the node may make on all its disks together."
                format: int64
                maximum: 1000000.0
                minimum: 1.0
                type: integer
                x-kubernetes-validations:
                - message: iops is fixed after creation
                  rule: self == oldSelf
              jitter:
                description: "For the action Latency: how far each packet's delay may be from `delay`, such as 20ms. Packets then overtake each other."
                maxLength: 7
                pattern: ^[1-9][0-9]{0,4}(ms|s)$
                type: string
                x-kubernetes-validations:
                - message: jitter is fixed after creation
                  rule: self == oldSelf
              nodeName:
                description: >-
                  The name of the node, such as worker-1. The fault begins once the node has
                  joined the cluster.
                maxLength: 20
                pattern: ^(control-plane|worker)-[1-9]?[0-9]$
                type: string
                x-kubernetes-validations:
                - message: nodeName is fixed after creation
                  rule: self == oldSelf
              offset:
                description: "For the action ClockSkew: how far the node's clock is ahead, such as 10m, or behind, such as -1h30m. A control-plane node's can be at most 1m ahead."
                maxLength: 21
                minLength: 2
                pattern: ^[-+]?([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: offset is fixed after creation
                  rule: self == oldSelf
                - message: offset must be between 5s and 8760h, or between -5s and -8760h
                  rule: >-
                    duration(self) >= duration('5s') && duration(self) <= duration('8760h') ||
                    duration(self) <= duration('-5s') && duration(self) >= duration('-8760h')
              peers:
                description: "For the action Partition: the nodes that the node cannot reach. If empty, it reaches nothing, not even the cluster's API."
                items:
                  maxLength: 20
                  pattern: ^(control-plane|worker)-[1-9]?[0-9]$
                  type: string
                maxItems: 99
                type: array
                x-kubernetes-validations:
                - message: peers is fixed after creation
                  rule: self == oldSelf
              percent:
                description: "For the action PacketLoss: the percentage of the node's outgoing packets that are dropped, such as 10 or 0.5."
                format: double
                maximum: 100.0
                minimum: 0.001
                type: number
                x-kubernetes-validations:
                - message: percent is fixed after creation
                  rule: self == oldSelf
              rate:
                description: "For the action Bandwidth: the most that the node sends, and the most that it receives, per second, such as 500kbit, 10Mbit or 1Gbit."
                maxLength: 10
                pattern: ^[1-9][0-9]{0,5}[kMG]bit$
                type: string
                x-kubernetes-validations:
                - message: rate is fixed after creation
                  rule: self == oldSelf
              throughput:
                description: "For the action SlowDisk: the bytes per second that the node may read and write on all its disks together, such as 2Mi."
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: throughput is fixed after creation
                  rule: >-
                    isQuantity(string(self)) &&
                    quantity(string(self)).compareTo(quantity(string(oldSelf))) == 0
                - message: throughput must be between 1Mi and 16Gi; give a unit, as in 4Gi
                  rule: >-
                    isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Mi'))
                    && !quantity(string(self)).isGreaterThan(quantity('16Gi'))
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
              rule: "!has(self.peers) || size(self.peers) == 0 || self.action == 'Partition'"
            - message: peers cannot have nodeName itself
              rule: "!has(self.peers) || !(self.nodeName in self.peers)"
            - fieldPath: .delay
              message: delay is fixed after creation
              rule: self.?delay.hasValue() == oldSelf.?delay.hasValue()
            - message: delay needs the action Latency
              rule: "!has(self.delay) || self.action in [\"Latency\"]"
            - message: the action Latency needs delay
              rule: has(self.delay) || !(self.action in ["Latency"])
            - fieldPath: .jitter
              message: jitter is fixed after creation
              rule: self.?jitter.hasValue() == oldSelf.?jitter.hasValue()
            - message: jitter needs the action Latency
              rule: "!has(self.jitter) || self.action in [\"Latency\"]"
            - fieldPath: .percent
              message: percent is fixed after creation
              rule: self.?percent.hasValue() == oldSelf.?percent.hasValue()
            - message: percent needs the action PacketLoss
              rule: "!has(self.percent) || self.action in [\"PacketLoss\"]"
            - message: the action PacketLoss needs percent
              rule: has(self.percent) || !(self.action in ["PacketLoss"])
            - fieldPath: .rate
              message: rate is fixed after creation
              rule: self.?rate.hasValue() == oldSelf.?rate.hasValue()
            - message: rate needs the action Bandwidth
              rule: "!has(self.rate) || self.action in [\"Bandwidth\"]"
            - message: the action Bandwidth needs rate
              rule: has(self.rate) || !(self.action in ["Bandwidth"])
            - fieldPath: .throughput
              message: throughput is fixed after creation
              rule: self.?throughput.hasValue() == oldSelf.?throughput.hasValue()
            - message: throughput needs the action SlowDisk
              rule: "!has(self.throughput) || self.action in [\"SlowDisk\"]"
            - fieldPath: .iops
              message: iops is fixed after creation
              rule: self.?iops.hasValue() == oldSelf.?iops.hasValue()
            - message: iops needs the action SlowDisk
              rule: "!has(self.iops) || self.action in [\"SlowDisk\"]"
            - fieldPath: .disk
              message: disk is fixed after creation
              rule: self.?disk.hasValue() == oldSelf.?disk.hasValue()
            - message: disk needs the action DiskError or FullDisk
              rule: "!has(self.disk) || self.action in [\"DiskError\", \"FullDisk\"]"
            - fieldPath: .offset
              message: offset is fixed after creation
              rule: self.?offset.hasValue() == oldSelf.?offset.hasValue()
            - message: offset needs the action ClockSkew
              rule: "!has(self.offset) || self.action in [\"ClockSkew\"]"
            - message: the action ClockSkew needs offset
              rule: has(self.offset) || !(self.action in ["ClockSkew"])
            - message: jitter must be at most delay, and at most 2s
              rule: "!has(self.jitter) || !has(self.delay) || duration(self.jitter) <= duration(self.delay) && duration(self.jitter) <= duration('2s')"
            - message: the action SlowDisk needs throughput or iops
              rule: self.action != 'SlowDisk' || has(self.throughput) || has(self.iops)
            - message: >-
                FullDisk can fill the disks Root and Data, since an extra disk has no file
                system of nestkube's
              rule: self.action != 'FullDisk' || self.?disk.orValue('Root') in ['Root', 'Data']
            - message: >-
                a control-plane node's clock can be at most 1m ahead, since the tokens that it
                issues would stay invalid after the fault; set the workers' clocks back instead
              rule: "!has(self.offset) || self.nodeName.startsWith('worker') || duration(self.offset) <= duration('1m')"
          status:
            default:
              observedGeneration: -1
            description: The state that the operator last observed.
            properties:
              clusterUID:
                description: >-
                  The UID of the cluster that the fault applies to. A later cluster with the same
                  name is not affected.
                type: string
              conditions:
                description: >-
                  The conditions Active, Ready, Reconciling and Stalled. Active is True while the
                  fault is in effect. Ready stays True after the fault has ended.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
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
                description: When the fault ends, if it has a `duration`.
                format: date-time
                type: string
              observedGeneration:
                default: -1
                description: The `metadata.generation` that this status describes.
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
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: >-
          Limits what the clusters of a namespace may use in total. A cluster must fit
          every quota in its namespace.
        properties:
          spec:
            description: >-
              The limits for the namespace. If no quota in the namespace sets a limit, the
              chart's `defaultQuota` applies, and on bare metal there is none. Lowering a limit
              does not stop running VMs.
            properties:
              allowedEgressCIDRs:
                description: >-
                  Address ranges that the namespace's clusters may reach although they belong to
                  the host or the host cluster. Loopback and link-local addresses stay closed.
                items:
                  maxLength: 43
                  type: string
                  x-kubernetes-validations:
                  - message: >-
                      allowedEgressCIDRs must be ranges with no host bits, such as 10.1.0.0/16, or
                      10.1.2.3/32 for one address
                    rule: isCIDR(self) && cidr(self) == cidr(self).masked()
                maxItems: 64
                type: array
              clusters:
                description: The maximum number of clusters.
                format: int64
                maximum: 1000000.0
                minimum: 0.0
                type: integer
              cpus:
                description: The maximum total of virtual CPUs.
                format: int64
                maximum: 1000000.0
                minimum: 0.0
                type: integer
              defaultTTL:
                description: >-
                  The `ttl` of new clusters and claims that set none. It does not affect existing
                  ones.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: defaultTTL must be between 1s and 8760h; leave it out for no limit
                  rule: duration(self) > duration('0s') && duration(self) <= duration('8760h')
              disk:
                description: >-
                  The maximum total disk space, such as 500Gi. This counts each disk at its full
                  size, the saved memory of hibernated VMs, and snapshots. A deleted snapshot
                  counts until its last fork is gone.
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: disk must be 0, or between 512Mi and 1000000Ti; give a unit, as in 64Gi
                  rule: >-
                    isQuantity(string(self)) && (sign(quantity(string(self))) == 0 ||
                    !quantity(string(self)).isLessThan(quantity('512Mi'))) &&
                    !quantity(string(self)).isGreaterThan(quantity('1000000Ti'))
              loadBalancers:
                description: >-
                  The maximum number of load balancers in the host cluster. Each cluster whose
                  `expose.type` is LoadBalancer uses one.
                format: int64
                maximum: 1000000.0
                minimum: 0.0
                type: integer
              maxTTL:
                description: >-
                  The maximum lifetime of a cluster from its creation, such as 72h. It overrides
                  a longer `ttl` of the cluster or its claim. A cluster that was created before
                  this limit was set or lowered is stopped instead of deleted.
                maxLength: 20
                minLength: 2
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                - message: maxTTL must be between 1s and 8760h; leave it out for no limit
                  rule: duration(self) > duration('0s') && duration(self) <= duration('8760h')
              memory:
                description: The maximum total memory of VMs, such as 64Gi.
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: memory must be 0, or between 512Mi and 1000000Ti; give a unit, as in 64Gi
                  rule: >-
                    isQuantity(string(self)) && (sign(quantity(string(self))) == 0 ||
                    !quantity(string(self)).isLessThan(quantity('512Mi'))) &&
                    !quantity(string(self)).isGreaterThan(quantity('1000000Ti'))
              nodePorts:
                description: >-
                  The maximum number of node ports in the host cluster. Each cluster whose
                  `expose.type` is not ClusterIP uses two, plus one for each entry in `network.ports`,
                  and one for a public registry.
                format: int64
                maximum: 1000000.0
                minimum: 0.0
                type: integer
            type: object
            x-kubernetes-validations:
            - message: defaultTTL must be at most maxTTL
              rule: "!has(self.maxTTL) || !has(self.defaultTTL) || duration(self.defaultTTL) <= duration(self.maxTTL)"
          status:
            default:
              observedGeneration: -1
            description: The state that the operator last observed.
            properties:
              observedGeneration:
                default: -1
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
              used:
                description: >-
                  The resources that the namespace's clusters and snapshots have been granted.
                  Those that are waiting for quota are not counted.
                properties:
                  clusters:
                    description: The number of clusters.
                    format: int64
                    minimum: 0.0
                    type: integer
                  cpus:
                    description: The number of virtual CPUs.
                    format: int64
                    minimum: 0.0
                    type: integer
                  disk:
                    description: The disk space of disks at their full size, saved memory and snapshots.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  loadBalancers:
                    description: The number of load balancers in the host cluster.
                    format: int64
                    minimum: 0.0
                    type: integer
                  memory:
                    description: The memory of VMs.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  nodePorts:
                    description: The number of node ports in the host cluster.
                    format: int64
                    minimum: 0.0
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
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: "Internal: the virtual machine of one node."
        properties:
          spec:
            description: The desired state of the VM. Only the operator writes it.
            properties:
              accelerator:
                description: The accelerator that the VM uses.
                enum:
                - KVM
                - Emulated
                type: string
              certSANs:
                description: "For a control-plane node of a fork: the extra names that its API server's certificate had in the snapshot. Empty means unknown."
                items:
                  type: string
                type: array
              clusterName:
                description: The LocalCluster that the node belongs to.
                type: string
              halt:
                description: >-
                  Why the VM should not run. Shutdown is a clean stop of the cluster. PowerOff
                  and Pause come from a NodeFault.
                enum:
                - Shutdown
                - PowerOff
                - Pause
                type: string
              hibernated:
                description: Whether the VM's memory should be saved to disk and its QEMU process stopped.
                type: boolean
              host:
                description: The VMHost that runs the VM.
                type: string
              image:
                description: The id of the node image that backs the VM's root disk.
                pattern: ^[a-z0-9][-a-z0-9]{0,62}$
                type: string
              impairments:
                description: The NodeFaults that the agent is to apply while the VM runs.
                items:
                  description: A NodeFault as the agent gets it.
                  properties:
                    action:
                      description: The NodeFault's action.
                      enum:
                      - PowerOff
                      - Reset
                      - Pause
                      - Partition
                      - Latency
                      - PacketLoss
                      - Bandwidth
                      - SlowDisk
                      - DiskError
                      - FullDisk
                      - ClockSkew
                      type: string
                    delay:
                      description: "For the action Latency: how long each packet that the node sends is held back, such as 100ms or 2s."
                      maxLength: 7
                      pattern: ^[1-9][0-9]{0,4}(ms|s)$
                      type: string
                    disk:
                      description: "For the actions DiskError and FullDisk: Root, or Data for a control-plane node's data disk. DiskError also takes the name of one of `extraDisks`. Unset means Root."
                      maxLength: 20
                      pattern: ^(Root|Data|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                      type: string
                    id:
                      description: The NodeFault's UID.
                      type: string
                    iops:
                      description: "For the action SlowDisk: the reads and writes per second that the node may make on all its disks together."
                      format: int64
                      maximum: 1000000.0
                      minimum: 1.0
                      type: integer
                    jitter:
                      description: "For the action Latency: how far each packet's delay may be from `delay`, such as 20ms. Packets then overtake each other."
                      maxLength: 7
                      pattern: ^[1-9][0-9]{0,4}(ms|s)$
                      type: string
                    offset:
                      description: "For the action ClockSkew: how far the node's clock is ahead, such as 10m, or behind, such as -1h30m. A control-plane node's can be at most 1m ahead."
                      maxLength: 21
                      minLength: 2
                      pattern: ^[-+]?([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                      type: string
                    percent:
                      description: "For the action PacketLoss: the percentage of the node's outgoing packets that are dropped, such as 10 or 0.5."
                      format: double
                      maximum: 100.0
                      minimum: 0.001
                      type: number
                    rate:
                      description: "For the action Bandwidth: the most that the node sends, and the most that it receives, per second, such as 500kbit, 10Mbit or 1Gbit."
                      maxLength: 10
                      pattern: ^[1-9][0-9]{0,5}[kMG]bit$
                      type: string
                    throughput:
                      description: "For the action SlowDisk: the bytes per second that the node may read and write on all its disks together, such as 2Mi."
                      maxLength: 24
                      pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                      x-kubernetes-int-or-string: true
                  required:
                  - action
                  - id
                  type: object
                type: array
              machine:
                description: The size of the VM.
                properties:
                  cpuModel:
                    description: >-
                      One of QEMU's CPU models, such as EPYC-Rome or Haswell-noTSX. With a model that
                      all your hosts have, a snapshot's memory can run on each of them. Unset means
                      the host's own CPU.
                    maxLength: 40
                    pattern: ^[A-Za-z][-A-Za-z0-9]*$
                    type: string
                  cpus:
                    description: The number of virtual CPUs.
                    format: int64
                    minimum: 0.0
                    type: integer
                  dataDisk:
                    description: >-
                      The size of the disk for volumes, loaded images and the registry. Every new
                      control-plane VM has such a disk.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  disk:
                    description: The size of the root disk.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  extraDisks:
                    description: >-
                      Additional empty disks. Each appears at /dev/disk/by-id/virtio-NAME. They are
                      deleted with their node, and are included in snapshots.
                    items:
                      properties:
                        name:
                          description: The disk's name, which the node sees as its serial number.
                          maxLength: 20
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        size:
                          description: The disk's size. It uses space on the host only as data is written.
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
                    description: >-
                      The name of a custom node image, as given to `nestkube image build --name`.
                      Unset means the standard image.
                    maxLength: 40
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  memory:
                    description: The amount of memory.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  nestedVirtualization:
                    description: >-
                      Whether the node gets its own /dev/kvm, so that it can run VMs. Unset means
                      false.
                    type: boolean
                  performanceCounters:
                    description: >-
                      Whether the node gets the CPU's performance counters, for `perf` and profilers.
                      This needs KVM, and a host that has them. Unset means false.
                    type: boolean
                required:
                - cpus
                - disk
                - memory
                type: object
              mounts:
                description: The host folders that are mounted in the VM.
                items:
                  properties:
                    hostPath:
                      description: >-
                        A folder on the host. It must be inside a folder that the admin has allowed
                        with --allow-mount.
                      maxLength: 1024
                      pattern: ^/[^\x00]*$
                      type: string
                    nodePath:
                      description: >-
                        Where every node mounts the folder, such as /mnt/src. Pods use it through a
                        hostPath volume.
                      maxLength: 255
                      pattern: ^(/[A-Za-z0-9_][-A-Za-z0-9._]*)+$
                      type: string
                    readOnly:
                      default: false
                      description: Whether the mount is read-only. The host enforces this.
                      type: boolean
                  required:
                  - hostPath
                  - nodePath
                  type: object
                type: array
              nodeName:
                description: The name of the Node in the cluster, and the guest's host name.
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
                description: >-
                  The ids of the latest resets. Whenever the last id changes, the agent resets
                  the VM once. If that id starts with `reboot-`, the guest is shut down cleanly first.
                items:
                  type: string
                type: array
              settings:
                description: "For a node of a fork: a digest of the registry and proxy settings that it had in the snapshot."
                type: string
              setup:
                description: >-
                  A digest of the `files`, `sysctls` and `preKubeadmCommands` that its pool had
                  when the VM was created.
                type: string
              slot:
                description: >-
                  The node's number in its cluster, which determines its MAC address, IP address
                  and pod subnet.
                format: int64
                maximum: 255.0
                minimum: 0.0
                type: integer
              snapshot:
                description: "For a node of a fork: the UID of the HostSnapshot that it starts from. It is a copy of that snapshot's node in the same slot."
                pattern: ^[a-z0-9][-a-z0-9]{0,62}$
                type: string
              task:
                description: The latest task for the agent to run inside the guest.
                properties:
                  attempt:
                    description: The number of this attempt, starting at 1.
                    format: int64
                    minimum: 0.0
                    type: integer
                  certSANs:
                    description: >-
                      The extra names that the certificate of the node's API server has after the
                      task. Empty means unknown.
                    items:
                      type: string
                    type: array
                  createdAt:
                    description: When the operator created this attempt.
                    format: date-time
                    type: string
                  id:
                    description: The task's id. The agent runs each id once, so a retry has a new id.
                    pattern: ^[a-z0-9][-a-z0-9]{0,62}$
                    type: string
                  peer:
                    description: >-
                      The slot of the other node that the task concerns, such as the etcd member to
                      remove.
                    format: int64
                    maximum: 255.0
                    minimum: 0.0
                    type: integer
                  previousFailure:
                    description: Why the previous attempt failed.
                    type: string
                  secretName:
                    description: >-
                      The Secret in nestkube's namespace that holds the task's files. It is deleted
                      after use.
                    type: string
                  setsCertSANs:
                    description: >-
                      Whether this RenewCertificates task only gives the API server a certificate
                      with `certSANs`.
                    type: boolean
                  settings:
                    description: >-
                      A digest of the registry and proxy settings that the node has after the task.
                      Unset means that it has none.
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
            description: The state that the agent last observed.
            properties:
              address:
                description: The node's address in the cluster's network.
                type: string
              findings:
                description: >-
                  The problems that the health checks in the guest have found. They are reported
                  only while the VM is Running.
                items:
                  properties:
                    part:
                      description: The component or disk of the node that does not work.
                      enum:
                      - RootDisk
                      - VolumeDisk
                      - Containerd
                      - ContainerRuntime
                      - Kubelet
                      - Etcd
                      - APIServer
                      - ControllerManager
                      - Scheduler
                      - KubeProxy
                      - CNIConfig
                      - CNIPlugin
                      - APIConnection
                      - NodeService
                      - VolumeProvisioner
                      - NFSServer
                      - HealthChecks
                      type: string
                    symptom:
                      description: What is wrong with that part.
                      enum:
                      - Full
                      - ReadOnly
                      - NotRunning
                      - Frozen
                      - Missing
                      - Failing
                      - LeaseNotRenewed
                      type: string
                  required:
                  - part
                  - symptom
                  type: object
                type: array
              impairments:
                description: Which of `spec.impairments` are in effect.
                properties:
                  active:
                    description: The ids of the impairments that are in effect.
                    items:
                      type: string
                    type: array
                  error:
                    description: Why the last change of them has failed. The agent tries again.
                    type: string
                type: object
              memory:
                description: >-
                  The host's memory that the VM really takes, to within a tenth. Pages that it
                  shares with other forks count in part.
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
              message:
                description: Details of the reason, or the last error.
                type: string
              observedGeneration:
                default: -1
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
              reason:
                description: Why the VM is not running, or was last restarted, as a condition reason.
                type: string
              restarts:
                default: 0
                description: The number of times that the VM has booted again from its disk.
                format: int64
                minimum: 0.0
                type: integer
              state:
                default: Pending
                description: >-
                  The state of the VM. Running means that the guest answers. Pending means that
                  no QEMU process runs yet.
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
                    minimum: 0.0
                    type: integer
                  state:
                    description: The state of the task.
                    enum:
                    - Running
                    - Succeeded
                    - Failed
                    type: string
                  step:
                    description: The step that is running, or that failed.
                    type: string
                required:
                - id
                - state
                - step
                type: object
              taskOutcomes:
                description: For each type of task, the last one that has ended.
                items:
                  properties:
                    result:
                      description: How it ended.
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
                          minimum: 0.0
                          type: integer
                        state:
                          description: The state of the task.
                          enum:
                          - Running
                          - Succeeded
                          - Failed
                          type: string
                        step:
                          description: The step that is running, or that failed.
                          type: string
                      required:
                      - id
                      - state
                      - step
                      type: object
                    task:
                      description: The task, as the spec had it.
                      properties:
                        attempt:
                          description: The number of this attempt, starting at 1.
                          format: int64
                          minimum: 0.0
                          type: integer
                        certSANs:
                          description: >-
                            The extra names that the certificate of the node's API server has after the
                            task. Empty means unknown.
                          items:
                            type: string
                          type: array
                        createdAt:
                          description: When the operator created this attempt.
                          format: date-time
                          type: string
                        id:
                          description: The task's id. The agent runs each id once, so a retry has a new id.
                          pattern: ^[a-z0-9][-a-z0-9]{0,62}$
                          type: string
                        peer:
                          description: >-
                            The slot of the other node that the task concerns, such as the etcd member to
                            remove.
                          format: int64
                          maximum: 255.0
                          minimum: 0.0
                          type: integer
                        previousFailure:
                          description: Why the previous attempt failed.
                          type: string
                        secretName:
                          description: >-
                            The Secret in nestkube's namespace that holds the task's files. It is deleted
                            after use.
                          type: string
                        setsCertSANs:
                          description: >-
                            Whether this RenewCertificates task only gives the API server a certificate
                            with `certSANs`.
                          type: boolean
                        settings:
                          description: >-
                            A digest of the registry and proxy settings that the node has after the task.
                            Unset means that it has none.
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
                  - result
                  - task
                  type: object
                type: array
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
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: "Internal: the network and published ports of one cluster on one host."
        properties:
          spec:
            description: >-
              The desired state of the cluster's network on this host. Only the operator
              writes it.
            properties:
              accessSecretName:
                description: >-
                  The Secret in nestkube's namespace with the certificates of the node-access
                  port. It is deleted after use.
                type: string
              clientAddresses:
                description: "On a host cluster: the addresses that may use private ports, which are those of the Pods in the cluster's namespace."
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
                description: The network that the gateway provides.
                properties:
                  closed:
                    description: The address ranges of the host or the host cluster, which guests cannot reach.
                    items:
                      type: string
                    type: array
                  controlPlaneSlots:
                    description: >-
                      The slots of the nodes to whose API servers the gateway forwards the stable
                      control-plane address.
                    items:
                      description: >-
                        A node's number in its cluster. It determines the node's MAC address, IP
                        address and pod subnet.
                      format: int64
                      maximum: 255.0
                      minimum: 0.0
                      type: integer
                    type: array
                  egress:
                    description: Whether packets may leave the cluster.
                    enum:
                    - Allow
                    - Deny
                    type: string
                  hostServices:
                    description: >-
                      The TCP ports of the host's loopback that guests reach at
                      host.nestkube.internal.
                    items:
                      format: int64
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    type: array
                  lan:
                    description: The LAN that the nodes are linked to.
                    properties:
                      lanCIDR:
                        description: The whole IPv4 range of the bridge's LAN, such as 192.168.1.0/24.
                        maxLength: 18
                        type: string
                      name:
                        description: A bridge of the host, which the admin has allowed with --allow-bridge.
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
                  nodeNames:
                    description: The names of the cluster's nodes, which the gateway resolves.
                    items:
                      type: string
                    type: array
                  opened:
                    description: The parts of the closed ranges that a quota's `allowedEgressCIDRs` opens.
                    items:
                      type: string
                    type: array
                  partitions:
                    description: The nodes whose packets a NodeFault drops.
                    items:
                      properties:
                        peers:
                          description: The slots of the nodes that it cannot reach. If empty, it reaches nothing.
                          items:
                            description: >-
                              A node's number in its cluster. It determines the node's MAC address, IP
                              address and pod subnet.
                            format: int64
                            maximum: 255.0
                            minimum: 0.0
                            type: integer
                          type: array
                        slot:
                          description: The slot of the node that is cut off.
                          format: int64
                          maximum: 255.0
                          minimum: 0.0
                          type: integer
                      required:
                      - slot
                      type: object
                    type: array
                  podCIDR:
                    description: The range of pod addresses.
                    type: string
                  servers:
                    description: >-
                      The registry mirrors and proxies in the cluster's spec. Guests may reach them
                      even if they run on the host.
                    items:
                      properties:
                        host:
                          description: An IPv4 address, or a DNS name in lower case and without a final dot.
                          type: string
                        port:
                          description: The server's TCP port.
                          format: int64
                          maximum: 65535.0
                          minimum: 0.0
                          type: integer
                      required:
                      - host
                      - port
                      type: object
                    type: array
                  serviceCIDR:
                    description: The range of Service addresses.
                    type: string
                  sleep:
                    description: Set for a cluster that has `sleepAfter`.
                    properties:
                      after:
                        description: >-
                          How long after its last user's connection the gateway reports the cluster as
                          idle.
                        maxLength: 20
                        minLength: 2
                        pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                        type: string
                        x-kubernetes-validations:
                        - message: must be whole hours, minutes and seconds, such as 90s, 1h30m or 48h
                          rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$')
                      holds:
                        description: Whether the nodes are asleep, so that the gateway makes users' connections wait.
                        type: boolean
                    required:
                    - after
                    - holds
                    type: object
                  tunnel:
                    description: The link to the cluster's other hosts, if it has any.
                    properties:
                      id:
                        description: The cluster's VXLAN network identifier.
                        format: int64
                        minimum: 0.0
                        type: integer
                      number:
                        description: The number of this gateway among the cluster's gateways, starting at 1.
                        format: int64
                        maximum: 255.0
                        minimum: 0.0
                        type: integer
                      peers:
                        description: The other gateways. Packets from anywhere else are dropped.
                        items:
                          properties:
                            address:
                              description: The address of the gateway's Pod.
                              type: string
                            number:
                              description: The gateway's number.
                              format: int64
                              maximum: 255.0
                              minimum: 0.0
                              type: integer
                            slots:
                              description: >-
                                The slots of the nodes on that gateway's host. Frames from that gateway are
                                dropped unless they come from these nodes.
                              items:
                                description: >-
                                  A node's number in its cluster. It determines the node's MAC address, IP
                                  address and pod subnet.
                                format: int64
                                maximum: 255.0
                                minimum: 0.0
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
                    description: >-
                      The DNS servers for names outside the cluster. If empty, the gateway uses the
                      host's resolvers.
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
                      description: "For a LoadBalancer Service: the address and port inside the cluster's network at which the gateway serves it too."
                      type: string
                    hostPort:
                      description: The port on the host, if that is fixed.
                      format: int64
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    nodePort:
                      description: The port on the nodes.
                      format: int64
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    private:
                      description: >-
                        Whether only the cluster's owner may connect. On bare metal that is root and
                        the user who runs the agent. On a host cluster it is the Pods in `clientAddresses`.
                      type: boolean
                    protocol:
                      description: The port's protocol.
                      enum:
                      - TCP
                      - UDP
                      type: string
                    slots:
                      description: The slots of the only nodes that serve the port. Unset means `servingSlots`.
                      items:
                        description: >-
                          A node's number in its cluster. It determines the node's MAC address, IP
                          address and pod subnet.
                        format: int64
                        maximum: 255.0
                        minimum: 0.0
                        type: integer
                      type: array
                    sticky:
                      description: >-
                        Whether a client's connections all go to one node, for a Service with the
                        session affinity ClientIP.
                      type: boolean
                  required:
                  - nodePort
                  - protocol
                  type: object
                type: array
              servingSlots:
                description: The slots of the nodes to which the gateway forwards the published ports.
                items:
                  description: >-
                    A node's number in its cluster. It determines the node's MAC address, IP
                    address and pod subnet.
                  format: int64
                  maximum: 255.0
                  minimum: 0.0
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
            description: The state that the agent last observed.
            properties:
              accessAddress:
                description: Where the node-access port is published.
                type: string
              accessInstalled:
                default: false
                description: Whether the agent has installed the certificates of the node-access port.
                type: boolean
              apiAddress:
                description: >-
                  Where the cluster's API is published. A gateway's Pod is reached through a
                  Service instead.
                type: string
              egress:
                description: >-
                  The result of the gateway's egress check. A gateway of the first release has no
                  such check.
                properties:
                  message:
                    description: What the check has verified, or the cause of the fault.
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
                description: >-
                  The slots of the nodes whose API servers fail the gateway's health checks. The
                  gateway checks only if there are several.
                items:
                  description: >-
                    A node's number in its cluster. It determines the node's MAC address, IP
                    address and pod subnet.
                  format: int64
                  maximum: 255.0
                  minimum: 0.0
                  type: integer
                type: array
              hostServices:
                description: The ports of the host's loopback that the gateway has opened to guests.
                items:
                  format: int64
                  maximum: 65535.0
                  minimum: 0.0
                  type: integer
                type: array
              idle:
                description: Whether no user has been connected for the time in `network.sleep`.
                type: boolean
              memoryShortage:
                description: >-
                  Set if the agent asks for the cluster to be hibernated, because the host is
                  running out of memory.
                type: string
              message:
                description: Why the gateway is not ready.
                type: string
              nameService:
                description: A digest of the gateway's current `egress` and `upstreams`.
                type: string
              observedGeneration:
                default: -1
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
              outdated:
                description: >-
                  Whether the gateway is of an earlier release, and the operator should replace
                  its Pod now.
                type: boolean
              ports:
                description: The result of publishing each port.
                items:
                  description: The result of publishing one port.
                  properties:
                    address:
                      description: The address at which the gateway listens.
                      type: string
                    hostPort:
                      description: The fixed host port that the spec asks for.
                      format: int64
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    nodePort:
                      description: The port on the nodes.
                      format: int64
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    problem:
                      description: Why the port is not published.
                      type: string
                    protocol:
                      description: The port's protocol.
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
                description: Whether the gateway runs with the network in the spec.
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
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: "Internal: the files of the LocalClusterSnapshot of the same name, on one host."
        properties:
          spec:
            description: The cluster to capture, or the artifact to import. Only the operator writes it.
            properties:
              clusterUID:
                description: The UID of the LocalCluster to capture.
                type: string
              host:
                description: The VMHost that keeps the files.
                type: string
              import:
                description: The artifact to import instead.
                properties:
                  granted:
                    description: >-
                      The disk space that quotas have granted. The agent reports the artifact's size,
                      and waits until this covers it.
                    maxLength: 24
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    x-kubernetes-int-or-string: true
                  image:
                    description: The LocalClusterSnapshot's `image`.
                    type: string
                  recipient:
                    description: >-
                      The operator's X25519 public key, in hexadecimal, to which the agent encrypts
                      the cluster's keys.
                    type: string
                required:
                - granted
                - image
                - recipient
                type: object
              slots:
                description: The slots of all nodes of that cluster.
                items:
                  description: >-
                    A node's number in its cluster. It determines the node's MAC address, IP
                    address and pod subnet.
                  format: int64
                  maximum: 255.0
                  minimum: 0.0
                  type: integer
                type: array
            required:
            - host
            type: object
          status:
            default:
              observedGeneration: -1
            description: The state that the agent last observed.
            properties:
              imported:
                description: What an imported artifact holds.
                properties:
                  recipient:
                    description: The public key to which `sealedKeys` is encrypted.
                    type: string
                  sealedKeys:
                    description: The cluster's keys, encrypted, in hexadecimal. An agent may write no Secret.
                    type: string
                  source:
                    description: The cluster's settings and nodes, according to the artifact.
                    properties:
                      accelerator:
                        description: The accelerator that the VMs used.
                        enum:
                        - KVM
                        - Emulated
                        type: string
                      caHash:
                        description: The hash of the cluster's CA.
                        type: string
                      certSANs:
                        description: The cluster's `certSANs`, which a fork inherits.
                        items:
                          type: string
                        type: array
                      certificatesExpireAt:
                        description: >-
                          When the cluster's certificates expire. Unset means a year after
                          `initializedAt`.
                        format: date-time
                        type: string
                      clusterName:
                        description: "For an imported snapshot: the cluster's name."
                        type: string
                      clusterUID:
                        description: The cluster's UID.
                        type: string
                      controlPlaneLabels:
                        additionalProperties:
                          type: string
                        description: The cluster's `controlPlane.labels`, which a fork inherits.
                        type: object
                      dns:
                        description: The cluster's `dns`, which a fork inherits.
                        properties:
                          checkNames:
                            description: >-
                              Names outside the cluster that every node must be able to resolve to an IPv4
                              address. Otherwise DNSHealthy is False.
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
                            description: >-
                              Whether to delete a CoreDNS pod that is unreachable and has an address outside
                              `podCIDR`, so that a new one replaces it. This applies only to the built-in CNI,
                              since another may have ranges of its own. Unset means true.
                            type: boolean
                          upstreams:
                            description: >-
                              The IP addresses of the DNS servers that resolve names outside the cluster. If
                              empty, the cluster uses the host's resolvers, and follows them when they change.
                            items:
                              maxLength: 45
                              type: string
                            maxItems: 4
                            type: array
                        type: object
                      egress:
                        description: The cluster's `network.egress`, which a fork inherits.
                        enum:
                        - Allow
                        - Deny
                        type: string
                      host:
                        description: The VMHost that has the snapshot, and on which forks run.
                        type: string
                      image:
                        description: The id of the control plane's node image.
                        type: string
                      initializedAt:
                        description: When `kubeadm init` finished in the cluster.
                        format: date-time
                        type: string
                      nodes:
                        description: The cluster's nodes.
                        items:
                          properties:
                            certSANs:
                              description: >-
                                The extra names in the certificate of the node's API server. Empty means
                                unknown.
                              items:
                                type: string
                              type: array
                            image:
                              description: The id of the node's image, if it differs from the control plane's.
                              type: string
                            machine:
                              description: The size of the node's VM.
                              properties:
                                cpuModel:
                                  description: >-
                                    One of QEMU's CPU models, such as EPYC-Rome or Haswell-noTSX. With a model that
                                    all your hosts have, a snapshot's memory can run on each of them. Unset means
                                    the host's own CPU.
                                  maxLength: 40
                                  pattern: ^[A-Za-z][-A-Za-z0-9]*$
                                  type: string
                                cpus:
                                  description: The number of virtual CPUs.
                                  format: int64
                                  minimum: 0.0
                                  type: integer
                                dataDisk:
                                  description: >-
                                    The size of the disk for volumes, loaded images and the registry. Every new
                                    control-plane VM has such a disk.
                                  maxLength: 24
                                  pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                  x-kubernetes-int-or-string: true
                                disk:
                                  description: The size of the root disk.
                                  maxLength: 24
                                  pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                  x-kubernetes-int-or-string: true
                                extraDisks:
                                  description: >-
                                    Additional empty disks. Each appears at /dev/disk/by-id/virtio-NAME. They are
                                    deleted with their node, and are included in snapshots.
                                  items:
                                    properties:
                                      name:
                                        description: The disk's name, which the node sees as its serial number.
                                        maxLength: 20
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      size:
                                        description: The disk's size. It uses space on the host only as data is written.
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
                                  description: >-
                                    The name of a custom node image, as given to `nestkube image build --name`.
                                    Unset means the standard image.
                                  maxLength: 40
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                memory:
                                  description: The amount of memory.
                                  maxLength: 24
                                  pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                  x-kubernetes-int-or-string: true
                                nestedVirtualization:
                                  description: >-
                                    Whether the node gets its own /dev/kvm, so that it can run VMs. Unset means
                                    false.
                                  type: boolean
                                performanceCounters:
                                  description: >-
                                    Whether the node gets the CPU's performance counters, for `perf` and profilers.
                                    This needs KVM, and a host that has them. Unset means false.
                                  type: boolean
                              required:
                              - cpus
                              - disk
                              - memory
                              type: object
                            nodeName:
                              description: The name of the Node in the cluster.
                              type: string
                            pool:
                              description: The name of a worker's NodePool.
                              type: string
                            settings:
                              description: A digest of the node's registry and proxy settings.
                              type: string
                            setup:
                              description: >-
                                A digest of the `files`, `sysctls` and `preKubeadmCommands` that the node got
                                from its pool.
                              type: string
                            slot:
                              description: The node's slot.
                              format: int64
                              maximum: 255.0
                              minimum: 0.0
                              type: integer
                          required:
                          - machine
                          - nodeName
                          - slot
                          type: object
                        type: array
                      pools:
                        description: The cluster's NodePools.
                        items:
                          properties:
                            autoRepair:
                              default: true
                              description: >-
                                Whether to repair a node that hangs or stays NotReady, and to replace one whose
                                disk or host is lost.
                              type: boolean
                            drainTimeout:
                              description: >-
                                How long to wait for a worker to drain before removing it anyway, which
                                overrides PodDisruptionBudgets. Give a time such as 90s or 1h30m. Unset means no limit.
                              maxLength: 20
                              minLength: 2
                              pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                              type: string
                            files:
                              description: >-
                                Files to write on each node before kubeadm runs. The API server, the controller
                                manager and the scheduler can read the cluster's files at the same paths.
                              items:
                                properties:
                                  content:
                                    description: The file's content. Everyone who can view this object can read it.
                                    maxLength: 16384
                                    type: string
                                  contentFrom:
                                    description: >-
                                      Where to take the content from instead. Each node gets the content that is
                                      there when it joins.
                                    properties:
                                      configMap:
                                        description: A key of a ConfigMap in this namespace.
                                        properties:
                                          key:
                                            description: The key whose value is the file's content.
                                            maxLength: 253
                                            minLength: 1
                                            type: string
                                          name:
                                            description: The object's name.
                                            maxLength: 253
                                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                            type: string
                                        required:
                                        - key
                                        - name
                                        type: object
                                      secret:
                                        description: A key of a Secret in this namespace.
                                        properties:
                                          key:
                                            description: The key whose value is the file's content.
                                            maxLength: 253
                                            minLength: 1
                                            type: string
                                          name:
                                            description: The object's name.
                                            maxLength: 253
                                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                            type: string
                                        required:
                                        - key
                                        - name
                                        type: object
                                    type: object
                                  owner:
                                    description: The file's owner, as `user` or `user:group`. Unset means root.
                                    maxLength: 65
                                    pattern: ^[A-Za-z0-9_][-A-Za-z0-9_]*(:[A-Za-z0-9_][-A-Za-z0-9_]*)?$
                                    type: string
                                  path:
                                    description: The file's absolute path. Missing folders are created.
                                    maxLength: 255
                                    pattern: ^(/[^/\x00-\x1f]+)+$
                                    type: string
                                  permissions:
                                    description: >-
                                      The file's mode in octal, in quotes. Unset means "0600" for a file from a
                                      Secret, and otherwise "0644".
                                    maxLength: 4
                                    pattern: ^[0-7]{3,4}$
                                    type: string
                                required:
                                - path
                                type: object
                              maxItems: 32
                              type: array
                            labels:
                              additionalProperties:
                                type: string
                              description: >-
                                Labels for the workers' Nodes. Labels under node-role.kubernetes.io/ are
                                allowed too.
                              type: object
                            machine:
                              description: >-
                                The size of each worker's VM. Changing it replaces the workers, at the pace
                                that `rollout` sets.
                              properties:
                                cpuModel:
                                  description: >-
                                    One of QEMU's CPU models, such as EPYC-Rome or Haswell-noTSX. With a model that
                                    all your hosts have, a snapshot's memory can run on each of them. Unset means
                                    the host's own CPU.
                                  maxLength: 40
                                  pattern: ^[A-Za-z][-A-Za-z0-9]*$
                                  type: string
                                cpus:
                                  description: The number of virtual CPUs. Unset means 2.
                                  format: int64
                                  maximum: 64.0
                                  minimum: 1.0
                                  type: integer
                                disk:
                                  description: >-
                                    The size of the root disk. It uses space on the host only as data is written.
                                    Unset means 20Gi. A control-plane node has a second disk of this size, for
                                    volumes, loaded images and the registry.
                                  maxLength: 24
                                  pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                  x-kubernetes-int-or-string: true
                                extraDisks:
                                  description: >-
                                    Additional empty disks. Each appears at /dev/disk/by-id/virtio-NAME. They are
                                    deleted with their node, and are included in snapshots.
                                  items:
                                    properties:
                                      name:
                                        description: The disk's name, which the node sees as its serial number.
                                        maxLength: 20
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      size:
                                        description: The disk's size. It uses space on the host only as data is written.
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
                                  description: >-
                                    The name of a custom node image, as given to `nestkube image build --name`.
                                    Unset means the standard image.
                                  maxLength: 40
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                memory:
                                  description: The amount of memory, such as 4Gi. Unset means 2Gi.
                                  maxLength: 24
                                  pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                  x-kubernetes-int-or-string: true
                                nestedVirtualization:
                                  description: >-
                                    Whether the node gets its own /dev/kvm, so that it can run VMs. Unset means
                                    false.
                                  type: boolean
                                performanceCounters:
                                  description: >-
                                    Whether the node gets the CPU's performance counters, for `perf` and profilers.
                                    This needs KVM, and a host that has them. Unset means false.
                                  type: boolean
                              type: object
                            name:
                              description: The NodePool's name.
                              type: string
                            placement:
                              description: "On a host cluster: which Nodes may run the workers. If set, it replaces the cluster's placement entirely."
                              properties:
                                nodeSelector:
                                  additionalProperties:
                                    type: string
                                  description: >-
                                    The labels that a Node of the host cluster must have to run the VMs. A VM on a
                                    Node that lacks them is replaced.
                                  type: object
                                policy:
                                  default: Pack
                                  description: >-
                                    How VMs are distributed. Pack keeps them on one host. Spread puts each
                                    control-plane node on a different host, and distributes the workers evenly. A change
                                    applies only to new nodes.
                                  enum:
                                  - Pack
                                  - Spread
                                  type: string
                                tolerations:
                                  description: >-
                                    Tolerations for the VMs' Pods, in addition to those that the admin sets for all
                                    VMs.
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
                                        description: Equal tolerates the taint only with `value`. Exists tolerates it with any value.
                                        enum:
                                        - Equal
                                        - Exists
                                        type: string
                                      value:
                                        description: "For the operator Equal: the taint's value."
                                        maxLength: 63
                                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                        type: string
                                    required:
                                    - key
                                    type: object
                                  maxItems: 16
                                  type: array
                              type: object
                            preKubeadmCommands:
                              description: >-
                                Bash commands that root runs on each node, in this order, after `files` and
                                `sysctls` and before kubeadm. If one fails, the node's next try runs them all again.
                              items:
                                maxLength: 4096
                                type: string
                              maxItems: 32
                              type: array
                            removeFirst:
                              description: >-
                                The nodes that a scale-down or a rollout removes before all others, such as
                                worker-2.
                              items:
                                maxLength: 20
                                pattern: ^(control-plane|worker)-[1-9]?[0-9]$
                                type: string
                              maxItems: 99
                              type: array
                            repairAction:
                              description: >-
                                How to repair a node that stays NotReady. Reboot keeps its disks, and Replace
                                destroys them. Unset means Reboot.
                              enum:
                              - Reboot
                              - Replace
                              type: string
                            repairAfter:
                              default: 5m
                              description: >-
                                How long a node must hang or stay NotReady before it is repaired, such as 90s
                                or 1h.
                              maxLength: 20
                              minLength: 2
                              pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$
                              type: string
                            rollout:
                              default:
                                maxSurge: 1
                                maxUnavailable: 0
                              description: >-
                                How fast workers are replaced after a change of `machine`, `files`, `sysctls`,
                                `preKubeadmCommands` or the cluster's version.
                              properties:
                                maxSurge:
                                  default: 1
                                  description: How many VMs the pool may have above `replicas` during a rollout.
                                  format: int64
                                  maximum: 99.0
                                  minimum: 0.0
                                  type: integer
                                maxUnavailable:
                                  default: 0
                                  description: How many of the `replicas` may be unavailable during a rollout.
                                  format: int64
                                  maximum: 99.0
                                  minimum: 0.0
                                  type: integer
                              type: object
                            sysctls:
                              additionalProperties:
                                maxLength: 256
                                pattern: ^[^\x00\n\r]+$
                                x-kubernetes-int-or-string: true
                              description: "Kernel parameters for each node, such as `vm.max_map_count: 262144`. They also apply after a reboot."
                              type: object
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
                          required:
                          - name
                          type: object
                        type: array
                      resolved:
                        description: The cluster's immutable settings, which a fork inherits.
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
                              cpuModel:
                                description: >-
                                  One of QEMU's CPU models, such as EPYC-Rome or Haswell-noTSX. With a model that
                                  all your hosts have, a snapshot's memory can run on each of them. Unset means
                                  the host's own CPU.
                                maxLength: 40
                                pattern: ^[A-Za-z][-A-Za-z0-9]*$
                                type: string
                              cpus:
                                description: The number of virtual CPUs.
                                format: int64
                                minimum: 0.0
                                type: integer
                              dataDisk:
                                description: >-
                                  The size of the disk for volumes, loaded images and the registry. Every new
                                  control-plane VM has such a disk.
                                maxLength: 24
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                              disk:
                                description: The size of the root disk.
                                maxLength: 24
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                              extraDisks:
                                description: >-
                                  Additional empty disks. Each appears at /dev/disk/by-id/virtio-NAME. They are
                                  deleted with their node, and are included in snapshots.
                                items:
                                  properties:
                                    name:
                                      description: The disk's name, which the node sees as its serial number.
                                      maxLength: 20
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                      type: string
                                    size:
                                      description: The disk's size. It uses space on the host only as data is written.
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
                                description: >-
                                  The name of a custom node image, as given to `nestkube image build --name`.
                                  Unset means the standard image.
                                maxLength: 40
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              memory:
                                description: The amount of memory.
                                maxLength: 24
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                                x-kubernetes-int-or-string: true
                              nestedVirtualization:
                                description: >-
                                  Whether the node gets its own /dev/kvm, so that it can run VMs. Unset means
                                  false.
                                type: boolean
                              performanceCounters:
                                description: >-
                                  Whether the node gets the CPU's performance counters, for `perf` and profilers.
                                  This needs KVM, and a host that has them. Unset means false.
                                type: boolean
                            required:
                            - cpus
                            - disk
                            - memory
                            type: object
                          controlPlaneReplicas:
                            description: The number of control-plane nodes.
                            format: int64
                            minimum: 0.0
                            type: integer
                          domain:
                            description: The DNS domain.
                            type: string
                          files:
                            description: >-
                              Files to write on each node before kubeadm runs. The API server, the controller
                              manager and the scheduler can read the cluster's files at the same paths.
                            items:
                              properties:
                                content:
                                  description: The file's content. Everyone who can view this object can read it.
                                  maxLength: 16384
                                  type: string
                                contentFrom:
                                  description: >-
                                    Where to take the content from instead. Each node gets the content that is
                                    there when it joins.
                                  properties:
                                    configMap:
                                      description: A key of a ConfigMap in this namespace.
                                      properties:
                                        key:
                                          description: The key whose value is the file's content.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        name:
                                          description: The object's name.
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                    secret:
                                      description: A key of a Secret in this namespace.
                                      properties:
                                        key:
                                          description: The key whose value is the file's content.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        name:
                                          description: The object's name.
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  type: object
                                owner:
                                  description: The file's owner, as `user` or `user:group`. Unset means root.
                                  maxLength: 65
                                  pattern: ^[A-Za-z0-9_][-A-Za-z0-9_]*(:[A-Za-z0-9_][-A-Za-z0-9_]*)?$
                                  type: string
                                path:
                                  description: The file's absolute path. Missing folders are created.
                                  maxLength: 255
                                  pattern: ^(/[^/\x00-\x1f]+)+$
                                  type: string
                                permissions:
                                  description: >-
                                    The file's mode in octal, in quotes. Unset means "0600" for a file from a
                                    Secret, and otherwise "0644".
                                  maxLength: 4
                                  pattern: ^[0-7]{3,4}$
                                  type: string
                              required:
                              - path
                              type: object
                            maxItems: 32
                            type: array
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
                                description: >-
                                  Extra flags for the components, named without their leading dashes. They
                                  override the flags that nestkube sets.
                                properties:
                                  apiServer:
                                    additionalProperties:
                                      type: string
                                    description: Flags for kube-apiserver.
                                    type: object
                                  controllerManager:
                                    additionalProperties:
                                      type: string
                                    description: Flags for kube-controller-manager.
                                    type: object
                                  etcd:
                                    additionalProperties:
                                      type: string
                                    description: Flags for etcd.
                                    type: object
                                  kubelet:
                                    additionalProperties:
                                      type: string
                                    description: >-
                                      Flags for every kubelet. A value cannot contain a space, a quote, a backslash
                                      or a dollar sign.
                                    type: object
                                  scheduler:
                                    additionalProperties:
                                      type: string
                                    description: Flags for kube-scheduler.
                                    type: object
                                type: object
                              featureGates:
                                additionalProperties:
                                  type: boolean
                                description: >-
                                  Kubernetes feature gates, which are passed to every component. Feature gates of
                                  kubeadm itself are passed to kubeadm.
                                type: object
                              patches:
                                description: >-
                                  Patches of the static pods and the kubelets' configuration, applied in this
                                  order.
                                items:
                                  properties:
                                    patch:
                                      description: The patch, as YAML or JSON.
                                      maxLength: 8192
                                      minLength: 1
                                      type: string
                                    target:
                                      description: The component that the patch changes.
                                      enum:
                                      - etcd
                                      - kube-apiserver
                                      - kube-controller-manager
                                      - kube-scheduler
                                      - kubeletconfiguration
                                      type: string
                                    type:
                                      default: strategic
                                      description: The patch format, as in `kubectl patch --type`.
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
                            description: The Kubernetes version that the cluster runs, or is being upgraded to.
                            type: string
                          loadBalancer:
                            default: Builtin
                            description: Who gives LoadBalancer Services their addresses.
                            enum:
                            - Builtin
                            - None
                            type: string
                          nodeCIDR:
                            description: The range of node addresses.
                            type: string
                          placement:
                            description: Which Nodes may run the VMs.
                            properties:
                              nodeSelector:
                                additionalProperties:
                                  type: string
                                description: >-
                                  The labels that a Node of the host cluster must have to run the VMs. A VM on a
                                  Node that lacks them is replaced.
                                type: object
                              policy:
                                default: Pack
                                description: >-
                                  How VMs are distributed. Pack keeps them on one host. Spread puts each
                                  control-plane node on a different host, and distributes the workers evenly. A change
                                  applies only to new nodes.
                                enum:
                                - Pack
                                - Spread
                                type: string
                              tolerations:
                                description: >-
                                  Tolerations for the VMs' Pods, in addition to those that the admin sets for all
                                  VMs.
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
                                      description: Equal tolerates the taint only with `value`. Exists tolerates it with any value.
                                      enum:
                                      - Equal
                                      - Exists
                                      type: string
                                    value:
                                      description: "For the operator Equal: the taint's value."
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
                          preKubeadmCommands:
                            description: >-
                              Bash commands that root runs on each node, in this order, after `files` and
                              `sysctls` and before kubeadm. If one fails, the node's next try runs them all again.
                            items:
                              maxLength: 4096
                              type: string
                            maxItems: 32
                            type: array
                          serviceCIDR:
                            description: The range of Service addresses.
                            type: string
                          sysctls:
                            additionalProperties:
                              maxLength: 256
                              pattern: ^[^\x00\n\r]+$
                              x-kubernetes-int-or-string: true
                            description: "Kernel parameters for each node, such as `vm.max_map_count: 262144`. They also apply after a reboot."
                            type: object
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
                        description: The cluster's `controlPlane.schedulable`, which a fork inherits.
                        enum:
                        - Auto
                        - Always
                        - Never
                        type: string
                      storageServer:
                        description: >-
                          The node that stores the cluster's shared volumes. Unset means the node in slot
                          0.
                        properties:
                          slot:
                            description: The node's slot.
                            format: int64
                            maximum: 255.0
                            minimum: 0.0
                            type: integer
                          state:
                            description: >-
                              Serving is the normal state. Moved means that the node has copied the previous
                              server's data and is about to serve it. Lost means that it is about to start
                              without that data.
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
                        description: >-
                          The cluster's `manifests`, `storage`, `registries` and `proxy`, which a fork
                          inherits.
                        properties:
                          manifests:
                            description: >-
                              Manifests to apply in the cluster, in this order. They are applied before the
                              cluster is Ready, and again whenever they change. nestkube never deletes an object
                              that it has applied.
                            items:
                              properties:
                                configMap:
                                  description: >-
                                    The name of a ConfigMap in this namespace. Each value is a manifest in YAML or
                                    JSON, which may be gzipped. They are applied in the order of their keys.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                                secret:
                                  description: >-
                                    The name of a Secret in this namespace, whose values are applied like those of
                                    `configMap`.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              type: object
                            maxItems: 16
                            type: array
                          proxy:
                            description: >-
                              The proxy through which nodes pull images. The cluster's own address ranges and
                              names bypass it.
                            properties:
                              httpProxy:
                                description: The proxy for plain HTTP, such as http://proxy.example.com:3128.
                                maxLength: 253
                                pattern: >-
                                  ^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$
                                type: string
                              httpProxySecret:
                                description: >-
                                  The name of a Secret in this namespace with the login for `httpProxy`, under
                                  the keys `username` and `password`.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                              httpsProxy:
                                description: The proxy for HTTPS.
                                maxLength: 253
                                pattern: >-
                                  ^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$
                                type: string
                              httpsProxySecret:
                                description: >-
                                  The name of a Secret with the login for `httpsProxy`. It may be the same as
                                  `httpProxySecret`.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                              noProxy:
                                description: >-
                                  Additional names, domains and address ranges that bypass the proxy, separated
                                  by commas.
                                maxLength: 2048
                                pattern: ^[-A-Za-z0-9._*:/, ]*$
                                type: string
                            type: object
                          registries:
                            description: Where nodes pull images from.
                            properties:
                              certificateAuthorities:
                                description: >-
                                  CA certificates in PEM that nodes trust for registries, mirrors and the proxy,
                                  in addition to the system's.
                                items:
                                  maxLength: 16384
                                  pattern: ^\s*(-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----\s*)+$
                                  type: string
                                maxItems: 8
                                type: array
                              credentials:
                                description: >-
                                  Registry credentials that every node uses, so that pods need no
                                  imagePullSecrets.
                                items:
                                  properties:
                                    secret:
                                      description: >-
                                        The name of a Secret in this namespace, as `kubectl create secret
                                        docker-registry` creates it.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                      type: string
                                  required:
                                  - secret
                                  type: object
                                maxItems: 8
                                type: array
                              local:
                                description: >-
                                  Gives the cluster a registry of its own. Push to `status.registry`, and use the
                                  same name in pods.
                                properties:
                                  hostPort:
                                    description: >-
                                      A fixed host port for the registry, which also keeps its name stable. Unset
                                      means a free port.
                                    format: int64
                                    maximum: 65535.0
                                    minimum: 1.0
                                    type: integer
                                  public:
                                    description: >-
                                      Whether everyone who can reach the registry's port may push and pull. `expose`
                                      then covers it too. Otherwise, on bare metal only root and the user who runs
                                      `nestkube serve` may use it, and on a host cluster only the Pods of this namespace.
                                    type: boolean
                                type: object
                              mirrors:
                                description: >-
                                  Mirrors that nodes try before the registry itself. To pull from a registry
                                  without TLS, list its http:// URL as its own mirror.
                                items:
                                  properties:
                                    endpoints:
                                      description: >-
                                        The mirrors' URLs, such as https://mirror.example.com, which are tried in this
                                        order. A URL with a path must include the /v2.
                                      items:
                                        maxLength: 253
                                        pattern: ^https?://[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$
                                        type: string
                                      maxItems: 4
                                      minItems: 1
                                      type: array
                                    registry:
                                      description: The registry to mirror, as it appears in image names, such as docker.io.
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
                            description: Settings of the StorageClass `nestkube`, whose volumes every node can mount.
                            properties:
                              defaultClass:
                                default: true
                                description: Whether this is the cluster's default StorageClass.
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
                required:
                - recipient
                - sealedKeys
                - source
                type: object
              message:
                description: Details of the reason, or the error.
                type: string
              observedGeneration:
                default: -1
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
              reason:
                description: Why the state is not Kept, as a condition reason.
                type: string
              size:
                description: The disk space that the files use.
                maxLength: 24
                pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                x-kubernetes-int-or-string: true
              state:
                default: Pending
                description: >-
                  The state of the capture. Kept means that all files are on disk. A Failed
                  capture is not retried.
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
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
    - jsonPath: .status.imageSummary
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
        description: "Internal: a machine on which an agent runs VMs."
        properties:
          spec:
            default: {}
            description: Cleanup work that the operator has for the host's agent.
            properties:
              abandoned:
                additionalProperties:
                  properties:
                    clusterUID:
                      description: "For a NodeVM or a ClusterSite: the UID of its cluster."
                      type: string
                    slot:
                      description: "For a NodeVM: its slot, which its cluster does not reuse while this entry exists."
                      format: int64
                      maximum: 255.0
                      minimum: 0.0
                      type: integer
                  type: object
                description: >-
                  The NodeVMs, by UID, that nestkube replaced by itself while the host was lost.
                  The agent stops them and keeps their files.
                type: object
              tombstones:
                additionalProperties:
                  properties:
                    clusterUID:
                      description: "For a NodeVM or a ClusterSite: the UID of its cluster."
                      type: string
                    slot:
                      description: "For a NodeVM: its slot, which its cluster does not reuse while this entry exists."
                      format: int64
                      maximum: 255.0
                      minimum: 0.0
                      type: integer
                  type: object
                description: >-
                  The NodeVMs, ClusterSites and HostSnapshots, by UID, that are gone from the API
                  but may still have files on the host. The agent destroys those files.
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            description: The state that the agent last observed.
            properties:
              accelerator:
                description: >-
                  The best accelerator that has booted a kernel here. Unset until the host has
                  QEMU and a node image.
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
                description: The UIDs in `spec.tombstones` whose files the agent has destroyed.
                items:
                  type: string
                type: array
              cpus:
                default: 0
                description: The number of CPUs of the host. VMs may overcommit them.
                format: int64
                minimum: 0.0
                type: integer
              imagePulls:
                description: "For each pinned image that the host does not have yet: the progress of its pull, or why that failed."
                items:
                  type: string
                type: array
              imageSummary:
                description: The version and name of each of `images`, in one line for `kubectl get`.
                type: string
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
                      description: Always 1. It is part of the image format.
                      format: int64
                      minimum: 0.0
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
                      description: The name by which `machine.image` chooses it. The standard image has none.
                      type: string
                    originalID:
                      description: "For an image that came with an imported snapshot: its id on the host that built it. Only forks use such an image."
                      type: string
                    probeProtocol:
                      description: The version of the protocol that its DNS probe speaks.
                      format: int64
                      minimum: 0.0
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
                description: >-
                  Whether the host is the Node of the same name, whose VMs and gateways run in
                  Pods.
                type: boolean
              memory:
                description: The total memory that VMs may use, including QEMU's overhead.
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
                description: Whether the host's KVM supports nested virtualization.
                type: boolean
              observedGeneration:
                default: -1
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
              pinnedImages:
                description: >-
                  The ids of the node images that the agent's --node-image flag names. New
                  clusters prefer these images.
                items:
                  type: string
                type: array
              publicKey:
                description: "On a Node: the X25519 public key, in hexadecimal, to which the operator encrypts this host's task Secrets. The agent generates a new one at each start."
                pattern: ^[0-9a-f]{64}$
                type: string
              stopped:
                description: The UIDs in `spec.abandoned` whose VMs the agent has stopped.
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
