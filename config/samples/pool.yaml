apiVersion: nestkube.dev/v1alpha1
kind: LocalClusterPool
metadata:
  name: ci
spec:
  size: 3
  runningCount: 1
  maxSize: 10
  strategy: Fork
  claimTTL: 1h
  template:
    spec:
      workers: {replicas: 2}
