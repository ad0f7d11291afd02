# A CNI that installs itself as flannel, Calico and Cilium do, but only once the test has made /run/install-cni.
# It comes before its namespace on purpose.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: late-cni, namespace: late}
spec:
  selector: {matchLabels: {app: late-cni}}
  template:
    metadata: {labels: {app: late-cni}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      volumes: [{name: host, hostPath: {path: /}}]
      containers:
        - name: install
          image: nestkube.local/busybox:latest
          securityContext: {privileged: true}
          volumeMounts: [{name: host, mountPath: /host, mountPropagation: HostToContainer}]
          command: [sh, -ec]
          args:
            - |
              until [ -e /host/run/install-cni ]; do sleep 2; done
              slot=${HOSTNAME##*-}
              ip route replace 10.244.$((1 - slot)).0/24 via 192.168.77.$((75 - slot))
              cp /host/usr/lib/cni/bridge /host/opt/cni/bin/late
              cat >/host/etc/cni/net.d/draft <<CONFIG
              {"cniVersion": "1.0.0", "name": "late", "plugins": [{"type": "late", "bridge": "late", "isDefaultGateway": true,
               "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.$slot.0/24"}]]}}]}
              CONFIG
              mv /host/etc/cni/net.d/draft /host/etc/cni/net.d/10-late.conflist
              exec sleep 1000000
---
apiVersion: v1
kind: Namespace
metadata: {name: late}
