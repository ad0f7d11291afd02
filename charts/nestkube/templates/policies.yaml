{{- /* No expression names the release's namespace, since kustomize would move the accounts and not rewrite it. */ -}}
{{- $accounts := "^system:serviceaccount:[^:]+:nestkube" -}}
# The API server writes a Pod's Node into its token, so an agent cannot choose whose objects it writes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nestkube-agent
  labels: {{- include "nestkube.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [nestkube.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [vmhosts, vmhosts/status, nodevms, nodevms/status, clustersites, clustersites/status,
          hostsnapshots, hostsnapshots/status]
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [leases]}
  matchConditions:
    - {name: agent, expression: "request.userInfo.username.matches('{{ $accounts }}-agent$')"}
  variables:
    - name: node
      expression: "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]"
    - name: isOwn
      expression: >-
        request.resource.resource == 'leases' ? object.metadata.name == 'nestkube-agent-' + variables.node :
        request.resource.resource == 'vmhosts' ? object.metadata.name == variables.node :
        dyn(oldObject).spec.host == variables.node
  validations:
    - expression: variables.node != '' && variables.isOwn
      reason: Forbidden
      message: an agent may write only what is on its own Node
    - expression: >-
        !(request.resource.resource in ['nodevms', 'clustersites', 'hostsnapshots']) || object.spec == oldObject.spec &&
        ['labels', 'annotations', 'ownerReferences'].all(it, dyn(object.metadata)[?it] == dyn(oldObject.metadata)[?it])
      reason: Forbidden
      message: an agent may change only the status and the finalizers
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nestkube-operator
  labels: {{- include "nestkube.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [secrets]}
  matchConditions:
    - {name: operator, expression: "request.userInfo.username.matches('{{ $accounts }}-operator$')"}
  validations:
    - expression: >-
        [object, oldObject].all(it, it == null || it.metadata.?labels[?'nestkube.dev/cluster-uid'].hasValue()) &&
        (object == null || object.type == 'Opaque' && request.namespace == request.userInfo.username.split(':')[2] ||
        object.type == 'cluster.x-k8s.io/secret' && object.metadata.name.matches('-(ca|kubeconfig)$') ||
        object.type == 'kubernetes.io/basic-auth' && object.metadata.name.matches('-https?-proxy$'))
      reason: Forbidden
      message: the operator may write only the Secrets of its clusters
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nestkube-expose
  labels: {{- include "nestkube.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [nestkube.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [localclusters]}
  # A cluster from before a stricter setting can still be changed otherwise, and deleted.
  matchConditions:
    - name: changed
      expression: has(object.spec.expose) && (oldObject == null || oldObject.spec.?expose != object.spec.?expose)
  validations:
    {{- $types := prepend .Values.expose.types "ClusterIP" | uniq }}
    - expression: {{ printf "object.spec.expose.type in %s" (toJson $types) | quote }}
      message: {{ printf "the admin allows these for spec.expose.type: %s" (join ", " $types) | quote }}
    {{- $prefixes := toJson .Values.expose.annotationPrefixes }}
    - expression: {{ printf "object.spec.expose.?annotations.orValue({}).all(key, %s.exists(it, key.startsWith(it)))" $prefixes | quote }}
      message: {{ printf "the admin allows spec.expose.annotations only with these prefixes: %s" $prefixes | quote }}
{{- range list "agent" "operator" "expose" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nestkube-{{ . }}
  labels: {{- include "nestkube.labels" $ | nindent 4 }}
spec: {policyName: nestkube-{{ . }}, validationActions: [Deny]}
{{- end }}
