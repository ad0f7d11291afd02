apiVersion: nestkube.dev/v1alpha1
kind: LocalClusterQuota
metadata:
  name: team
spec:
  clusters: 5
  cpus: 30
  memory: 64Gi
  disk: 500Gi
  loadBalancers: 1
  nodePorts: 20
  allowedEgressCIDRs: [10.20.0.5/32]
  defaultTTL: 8h
  maxTTL: 168h
