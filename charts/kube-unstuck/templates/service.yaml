apiVersion: v1
kind: Service
metadata:
  {{- include "unstuck.metadata" . | nindent 2 }}
spec:
  {{- with .Values.service.clusterIP }}
  clusterIP: {{ . | quote }}
  {{- end }}
  selector:
    {{- include "unstuck.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.service.port }}, targetPort: https}
    - {name: webhook-metrics, port: {{ .Values.webhook.metricsPort }}, targetPort: webhook-metrics}
    - {name: auditor-metrics, port: {{ .Values.auditor.metricsPort }}, targetPort: auditor-metrics}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "unstuck.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "unstuck.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .Values.webhook.port }}}]
      {{- with .Values.networkPolicy.webhookFrom }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: {{ .Values.webhook.metricsPort }}}, {port: {{ .Values.auditor.metricsPort }}}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
