{{- if .Values.metrics.alerts.enabled }}
{{- $ours := printf "namespace=%q,service=\"%s-metrics\"" .Release.Namespace (include "taintwise.name" .) -}}
{{- $page := .Values.metrics.alerts.runbookUrl | default "docs/on-call/alarms.md" -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (include "taintwise.metadata" . | fromYaml) (pick .Values.metrics.alerts "labels") | toYaml | nindent 2 }}
spec:
  groups:
    - name: taintwise
      rules:
        - alert: TaintwiseHasNoLeader
          expr: absent(taintwise_leader{ {{- $ours -}} } == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of taintwise is the leader, so readiness gates stay closed and new nodes stay tainted.
            runbook_url: {{ print $page "#no-controller-is-alive" | quote }}
        - alert: TaintwiseCannotWatch
          expr: taintwise_ready{ {{- $ours -}} } == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A replica of taintwise cannot watch the cluster, so its data is out of date.
            runbook_url: {{ print $page "#it-cannot-watch" | quote }}
        - alert: TaintwisePolicyRefused
          expr: taintwise_policy_valid{ {{- $ours -}} } == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The policy has an error. taintwise still uses the last valid policy, but a new taintwise pod will not start.
            runbook_url: {{ print $page "#the-policy-is-refused" | quote }}
        - alert: TaintwiseNeedsAPerson
          expr: max by (reason, rule) (taintwise_alarms{ {{- $ours -}} }) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: {{ "{{ $labels.reason }} for {{ $labels.rule }}. Run `taintwise status` to see the nodes." | quote }}
            runbook_url: {{ print $page "#{{ $labels.reason | toLower }}" | quote }}
        - alert: TaintwiseWritesFail
          expr: rate(taintwise_write_errors_total{ {{- $ours -}} }[10m]) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The API server keeps rejecting taintwise's write requests.
            runbook_url: {{ print $page "#writes-fail" | quote }}
        {{- if .Values.webhook.enabled }}
        - alert: TaintwiseReviewsFail
          expr: rate(taintwise_webhook_reviews_total{ {{- $ours }},outcome=~"failed|malformed"}[10m]) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The webhook keeps answering with errors.
            runbook_url: {{ print $page "#reviews-fail" | quote }}
        - alert: TaintwiseCertificateEnds
          expr: taintwise_webhook_certificate_expiry_seconds{ {{- $ours -}} } - time() < 7 * 86400
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: The webhook's certificate expires within a week.
            runbook_url: {{ print $page "#the-certificate-ends" | quote }}
        {{- end }}
{{- end }}
