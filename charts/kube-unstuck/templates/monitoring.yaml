{{- define "unstuck.monitoringMetadata" -}}
{{- $metadata := include "unstuck.metadata" .root | fromYaml }}
{{- mergeOverwrite $metadata (dict "labels" .labels) | toYaml }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "unstuck.monitoringMetadata" (dict "root" . "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "unstuck.selector" . | nindent 6 }}
  endpoints:
    {{- range list "webhook-metrics" "auditor-metrics" }}
    - port: {{ . }}
      interval: {{ $.Values.serviceMonitor.interval }}
      honorLabels: true  # or a finding's namespace becomes the auditor's own
    {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $rules := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- range $rules.groups }}
{{- range .rules }}
{{- $_ := set .annotations "runbook_url" (printf "%s#%s" $.Values.prometheusRule.runbookUrl (lower .alert)) }}
{{- $_ := merge .labels $.Values.prometheusRule.alertLabels }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "unstuck.monitoringMetadata" (dict "root" . "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $metadata := include "unstuck.monitoringMetadata" (dict "root" . "labels" .Values.dashboard.labels) | fromYaml }}
  {{- set $metadata "name" (printf "%s-dashboard" $metadata.name) | toYaml | nindent 2 }}
data:
  kube-unstuck.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
