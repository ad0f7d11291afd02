apiVersion: nestkube.dev/v1alpha1
kind: NodeFault
metadata: {name: split}
spec:
  clusterName: demo
  nodeName: worker-1
  action: Partition
  peers: [worker-2]
  duration: 5m
