{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "taintwise.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "taintwise.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "taintwise.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "taintwise.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "taintwise.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
