{{- define "taintwise.configurationMetadata" -}}
name: {{ include "taintwise.webhookName" . }}
labels:
  {{- include "taintwise.labels" . | nindent 2 }}
{{- if eq (include "taintwise.certificateSource" .) "cert-manager" }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "taintwise.name" . }}
{{- end }}
{{- end -}}

{{/* What all webhooks share, from the root and a path. There is no caBundle: its issuer sets it, and Helm leaves it. */}}
{{- define "taintwise.webhookFields" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: {{ $root.Values.webhook.timeoutSeconds }}
clientConfig:
  {{- with $root.Values.webhook.url }}
  url: {{ trimSuffix "/" . }}{{ last $ }}
  {{- else }}
  service:
    name: {{ include "taintwise.name" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
    port: 443
    path: {{ last . }}
  {{- end }}
{{- end -}}

{{- define "taintwise.namespaceSelector" -}}
{{- with .Values.webhook.namespaceSelector -}}
namespaceSelector: {{ toJson . }}
{{- end -}}
{{- end -}}
