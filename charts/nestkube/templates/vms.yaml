{{- if dig "disruptionBudget" true .Values.vms }}
# An eviction would cut a VM's power. The operator moves the nodes of a Node that is drained, and deletes their Pods itself.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nestkube-vms
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nestkube.labels" . | nindent 4 }}
spec:
  # All of them. Pods without a controller can have no maxUnavailable and no percentage.
  minAvailable: 999999
  selector:
    matchExpressions: [{key: nestkube.dev/seat, operator: Exists}]
{{- end }}
