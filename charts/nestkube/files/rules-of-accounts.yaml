# What each service account may do, everywhere and in nestkube's namespace. templates/policies.yaml narrows the writes.
operator:
  ClusterRole:
    # It creates and deletes these for pools, and at expiry.
    - apiGroups: [nestkube.dev]
      resources: [localclusters, localclustersnapshots]
      verbs: [get, list, watch, create, patch, delete]
    # patch is to move a proxy's login into a Secret, and to remove a former default.
    - {apiGroups: [nestkube.dev], resources: [localclusterpools], verbs: [get, list, watch, patch]}
    - {apiGroups: [nestkube.dev], resources: [localclusterclaims], verbs: [list, watch, delete]}
    - {apiGroups: [nestkube.dev], resources: [nodepools], verbs: [list, watch, create, update, patch, delete]}
    - {apiGroups: [nestkube.dev], resources: [localclusterquotas, nodefaults], verbs: [list, watch]}
    # patch is for tombstones, and for the record of a drain sentinel.
    - {apiGroups: [nestkube.dev], resources: [vmhosts], verbs: [list, watch, patch]}
    - apiGroups: [nestkube.dev]
      resources: [nodevms, clustersites]
      verbs: [get, list, watch, create, update, patch, delete, deletecollection]
    - {apiGroups: [nestkube.dev], resources: [hostsnapshots], verbs: [get, list, watch, create, patch, delete]}
    - apiGroups: [nestkube.dev]
      resources: [localclusters/status, nodepools/status, localclusterquotas/status, localclustersnapshots/status,
        localclusterpools/status, localclusterclaims/status, nodefaults/status]
      verbs: [update]
    # To make these the owners of what it creates.
    - apiGroups: [nestkube.dev]
      resources: [localclusters/finalizers, localclustersnapshots/finalizers, localclusterpools/finalizers,
        localclusterclaims/finalizers]
      verbs: [update]
    # A cluster's CA and kubeconfig are beside it, in any namespace.
    - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch, deletecollection]}
    # Those that a cluster names in `manifests`.
    - {apiGroups: [""], resources: [configmaps], verbs: [get]}
    - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
    # To learn the host cluster's own ranges, and the address of a NodePort.
    - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
    - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
    # To learn the addresses of a namespace's Pods, which alone may use its clusters' private ports.
    - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  Role:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update]}
    - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, patch, delete, deletecollection]}
    - {apiGroups: [""], resources: [services], verbs: [list, watch, create, patch, delete, deletecollection]}
    # Task Secrets, and for each the Role that lets agents read it.
    - {apiGroups: [""], resources: [secrets], verbs: [delete]}
    - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [create, delete, deletecollection]}

agent:
  ClusterRole:
    # patch is for its finalizer.
    - {apiGroups: [nestkube.dev], resources: [nodevms, clustersites, hostsnapshots], verbs: [get, list, watch, patch]}
    - {apiGroups: [nestkube.dev], resources: [vmhosts], verbs: [get, create]}
    - apiGroups: [nestkube.dev]
      resources: [nodevms/status, clustersites/status, hostsnapshots/status, vmhosts/status]
      verbs: [update]
  Role:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}

# `helm test` and the uninstall hook.
check:
  ClusterRole:
    - apiGroups: [nestkube.dev]
      resources: [localclusters, nodepools, localclustersnapshots, localclusterpools, nodevms, clustersites, hostsnapshots, vmhosts]
      verbs: [list]
  Role:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
