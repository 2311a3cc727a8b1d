{{- $source := include "taintwise.certificateSource" . -}}
{{- $name := include "taintwise.name" . -}}
{{- if eq $source "self" }}
# taintwise fills it in. With no data here, an upgrade or a sync leaves the certificate alone.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "taintwise.webhookName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "taintwise.labels" . | nindent 4 }}
type: Opaque
{{- else if $source }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "taintwise.metadata" . | nindent 2 }}
spec:
  secretName: {{ $name }}-tls
  duration: {{ .Values.webhook.certificate.validity }}
  {{- with .Values.webhook.url }}
  {{- $host := (urlParse .).hostname }}
  {{ ternary "ipAddresses" "dnsNames" (regexMatch "^[0-9.]+$|:" $host) }}: [{{ quote $host }}]
  {{- else }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  {{- end }}
  issuerRef: {{ .Values.webhook.certificate.issuerRef | default (dict "kind" "Issuer" "name" $name) | toJson }}
{{- if not .Values.webhook.certificate.issuerRef }}
---
# An authority that outlives many certificates, so that a renewal does not change the caBundle.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "taintwise.metadata" . | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}-authority
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- set (include "taintwise.metadata" . | fromYaml) "name" (printf "%s-authority" $name) | toYaml | nindent 2 }}
spec:
  isCA: true
  commonName: taintwise authority
  secretName: {{ $name }}-authority
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- set (include "taintwise.metadata" . | fromYaml) "name" (printf "%s-root" $name) | toYaml | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
