apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "taintwise.metadata" . | nindent 2 }}
{{- $rulesByKind := dict "ClusterRole" (include "taintwise.clusterRules" .) "Role" (include "taintwise.namespaceRules" .) }}
{{- range $kind, $rules := $rulesByKind }}
{{- if and $.Values.rbac.create $rules }}
{{- $metadata := include "taintwise.metadata" $ | fromYaml }}
{{- if eq $kind "ClusterRole" }}{{ $metadata = omit $metadata "namespace" }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- trim $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $metadata.name }}
subjects:
  - kind: ServiceAccount
    name: {{ $metadata.name }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
