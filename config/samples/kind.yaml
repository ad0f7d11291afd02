# A config of kind, which `nestkube up -f` translates. Add --dry-run to see the result.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: shop
featureGates: {ImageVolume: true}
kubeadmConfigPatches:
  - |
    kind: KubeletConfiguration
    maxPods: 77
  - |
    kind: ClusterConfiguration
    apiServer:
      extraVolumes: [{name: audit, hostPath: /var/log/audit, mountPath: /audit, pathType: DirectoryOrCreate}]
nodes:
- role: control-plane
  labels: {ingress-ready: true}
  extraPortMappings: [{containerPort: 80, hostPort: 8080}]
- role: worker
  labels: {tier: web}
