# The chart with its default values. docs/host-cluster.md shows an overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, nestkube.yaml]
configurations: [images.yaml, system-namespace.yaml]
