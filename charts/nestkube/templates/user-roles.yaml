apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nestkube-view
  labels:
    {{- include "nestkube.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [nestkube.dev]
    resources: [localclusters, nodepools, nodepools/scale, localclustersnapshots, localclusterpools,
      localclusterpools/scale, localclusterclaims, nodefaults, localclusterquotas, nodevms, clustersites, hostsnapshots]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nestkube-edit
  labels:
    {{- include "nestkube.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [nestkube.dev]
    resources: [localclusters, nodepools, localclustersnapshots, localclusterpools, localclusterclaims, nodefaults]
    verbs: [create, update, patch, delete, deletecollection]
  - {apiGroups: [nestkube.dev], resources: [nodepools/scale, localclusterpools/scale], verbs: [update, patch]}
---
# Lets every user's CLI find nestkube's namespace, and warn when no operator leads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nestkube-discovery
  labels: {{- include "nestkube.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [localclusters.nestkube.dev]
    verbs: [get]
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nestkube-operator], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nestkube-discovery
  labels: {{- include "nestkube.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nestkube-discovery}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
