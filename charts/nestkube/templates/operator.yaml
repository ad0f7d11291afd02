apiVersion: apps/v1
kind: Deployment
metadata:
  name: nestkube-operator
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nestkube.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels: {{- include "nestkube.selector" "operator" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "nestkube.selector" "operator" | nindent 8 }}
      annotations:
        # Here, kustomize's `images` can reach it.
        nestkube.dev/pod-image: {{ include "nestkube.image" . | quote }}
        {{- with .Values.operator.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: nestkube-operator
      {{- include "nestkube.scheduling" (list . .Values.operator) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "nestkube.selector" "operator" | nindent 14 }}
      containers:
        - name: operator
          {{- include "nestkube.container" . | nindent 10 }}
            - {name: POD_IMAGE, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['nestkube.dev/pod-image']"}}}
            - {name: NESTKUBE_FORBID_EMULATION, value: {{ not .Values.allowEmulation | quote }}}
            - {name: NESTKUBE_WATCHED_CLUSTERS, value: {{ quote .Values.operator.watchedClusters }}}
            - {name: NESTKUBE_HOST_LOST_AFTER, value: {{ .Values.operator.hostLostAfter | default "5m" | quote }}}
            {{- with .Values.defaultQuota }}
            - {name: NESTKUBE_DEFAULT_QUOTA, value: {{ ternary (omit . "enabled") dict (dig "enabled" true .) | toJson | quote }}}
            {{- end }}
            {{- with .Values.snapshotRegistries }}
            - {name: NESTKUBE_ALLOW_SNAPSHOT_REGISTRY, value: {{ join "," . | quote }}}
            {{- end }}
            {{- with .Values.hostRanges }}
            - {name: NESTKUBE_HOST_RANGE, value: {{ join "," . | quote }}}
            {{- end }}
          args:
            - operator
            - --agent-service-account=nestkube-agent
            - --pod-image=$(POD_IMAGE)
            - --pod-image-pull-policy={{ .Values.image.pullPolicy }}
            - {{ print "--pod-state-dir=" .Values.stateDir | quote }}
            {{- range .Values.imagePullSecrets }}
            - --pod-image-pull-secret={{ .name }}
            {{- end }}
            {{- range ternary .Values.vms.tolerations .Values.agent.tolerations (kindIs "slice" .Values.vms.tolerations) }}
            - {{ print "--pod-toleration=" (toJson .) | quote }}
            {{- end }}
            {{- with .Values.vms.cpuOvercommit }}
            - --pod-cpu-overcommit={{ . }}
            {{- end }}
            {{- with .Values.vms.priorityClassName }}
            - --pod-priority-class={{ . }}
            {{- end }}
          resources: {{ .Values.operator.resources | default dict | toJson }}
          securityContext: {{- include "nestkube.unprivileged" . | nindent 12 }}
{{- if gt (int .Values.operator.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nestkube-operator
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nestkube.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "nestkube.selector" "operator" | nindent 6 }}
{{- end }}
