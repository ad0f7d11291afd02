# Postgres without root, on a volume of its node. First create its password:
#
#   kubectl create secret generic postgres --from-literal=password=...
#
# With `storageClassName: nestkube`, the pod can move to another node.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres # Its pod is postgres-0.
spec:
  selector:
    matchLabels: {database: postgres}
  template:
    metadata:
      labels: {database: postgres}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 999, runAsGroup: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: postgres
          image: docker.io/library/postgres:17
          env:
            # Postgres must own its folder, and the volume's root belongs to root.
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: postgres, key: password}}}
          ports: [{containerPort: 5432}]
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql/data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        storageClassName: nestkube-local
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: postgres # Clients connect to this name.
spec:
  selector: {database: postgres}
  ports: [{port: 5432}]
