apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "unstuck.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "unstuck.config" . | nindent 4 }}
