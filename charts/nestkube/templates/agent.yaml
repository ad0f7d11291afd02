{{- $registry := .Values.nodeImageRegistry }}
{{- $resources := .Values.agent.resources | default dict | deepCopy }}
{{- if eq .Values.agent.kvm "DevicePlugin" }}
{{- $resources = merge $resources (dict "limits" (dict .Values.agent.kvmResource "1")) }}
{{- else if and (eq .Values.agent.kvm "None") (not .Values.allowEmulation) }}
{{- fail "with agent.kvm=None no cluster can run unless allowEmulation is true" }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nestkube-agent
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nestkube.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "nestkube.selector" "agent" | nindent 6 }}
  # No VM stops with its agent.
  updateStrategy: {rollingUpdate: {maxUnavailable: 25%}}
  template:
    metadata:
      labels: {{- include "nestkube.selector" "agent" | nindent 8 }}
      annotations: {{ .Values.agent.podAnnotations | default dict | toJson }}
    spec:
      serviceAccountName: nestkube-agent
      {{- include "nestkube.scheduling" (list . .Values.agent) | nindent 6 }}
      containers:
        - name: agent
          {{- include "nestkube.container" . | nindent 10 }}
            - {name: NESTKUBE_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NESTKUBE_STATE_DIR, value: /var/lib/nestkube}
            # In the same mount, so that an image in use is a hard link and not a copy.
            - {name: NESTKUBE_CACHE_DIR, value: /var/lib/nestkube/cache}
            - {name: NESTKUBE_DISK_RESERVE, value: {{ quote .Values.agent.diskReserve }}}
            {{- /* The defaults are repeated here for `helm upgrade --reuse-values`, which leaves out new values. */}}
            - {name: NESTKUBE_DISK_BANDWIDTH, value: {{ dig "throughput" "diskBandwidth" "500Mi" .Values.vms | quote }}}
            - {name: NESTKUBE_DISK_IOPS, value: {{ dig "throughput" "diskIOPS" 20000 .Values.vms | int64 | quote }}}
            - {name: NESTKUBE_GATEWAY_BANDWIDTH, value: {{ dig "throughput" "gatewayBandwidth" "250Mi" .Values.vms | quote }}}
            - {name: NESTKUBE_INSECURE_REGISTRY, value: {{ quote $registry.insecure }}}
            {{- with .Values.nodeImages }}
            - {name: NESTKUBE_NODE_IMAGE, value: {{ join "," . | quote }}}
            {{- end }}
            {{- if $registry.credentialsSecret }}
            - {name: REGISTRY_AUTH_FILE, value: /run/registry-login/.dockerconfigjson}
            {{- end }}
            {{- if $registry.caConfigMap }}
            - {name: SSL_CERT_DIR, value: /run/registry-ca}
            {{- end }}
          args: [agent]
          resources: {{ toJson $resources }}
          securityContext:
            # The kubelet makes the state folder for root.
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
            {{- if eq .Values.agent.kvm "Privileged" }}
            # Only to open /dev/kvm, which it hands to each QEMU. Without a device plugin, nothing less can.
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              {{- if eq .Values.agent.kvm "DevicePlugin" }}
              # To run the QEMU that tries out KVM as another user, and to stop it.
              add: [SETUID, SETGID, KILL]
              {{- end }}
            {{- end }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/nestkube}
            - {name: scratch, mountPath: /var/tmp}
            {{- if $registry.credentialsSecret }}
            - {name: registry-login, mountPath: /run/registry-login, readOnly: true}
            {{- end }}
            {{- if $registry.caConfigMap }}
            - {name: registry-ca, mountPath: /run/registry-ca, readOnly: true}
            {{- end }}
      volumes:
        # Disks outlive the agent, and it meets the Pods of VMs and gateways here.
        - {name: state, hostPath: {path: {{ quote .Values.stateDir }}, type: DirectoryOrCreate}}
        # For skopeo.
        - {name: scratch, emptyDir: {}}
        {{- with $registry.credentialsSecret }}
        - {name: registry-login, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $registry.caConfigMap }}
        - {name: registry-ca, configMap: {name: {{ quote . }}}}
        {{- end }}
