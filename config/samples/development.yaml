# A cluster to develop in: a fixed port, a registry of its own, a mirror, and a worker with a spare disk.
apiVersion: nestkube.dev/v1alpha1
kind: LocalCluster
metadata:
  name: dev
spec:
  workers:
    replicas: 1
    machine:
      extraDisks:
        - {name: scratch, size: 10Gi}
  network:
    ports:
      - {name: web, nodePort: 31000, hostPort: 8080}
  registries:
    local: {hostPort: 5001}
    mirrors:
      - registry: docker.io
        endpoints: [https://mirror.gcr.io]
  kubeadm:
    extraArgs:
      apiServer: {event-ttl: 24h}
