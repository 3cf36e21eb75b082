{{- define "unstuck.name" -}}
{{- $name := ternary .Release.Name (printf "%s-kube-unstuck" .Release.Name) (contains "kube-unstuck" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "unstuck.selector" -}}
app.kubernetes.io/name: kube-unstuck
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "unstuck.labels" -}}
{{ include "unstuck.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* It ends inside `labels`, so that a caller can add more. */}}
{{- define "unstuck.clusterMetadata" -}}
name: {{ include "unstuck.name" . }}
labels:
  {{- include "unstuck.labels" . | nindent 2 }}
{{- end }}

{{- define "unstuck.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "unstuck.clusterMetadata" . }}
{{- end }}

{{- define "unstuck.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* The config file. `helm upgrade --reuse-values` from the first release leaves `mover` unset. */}}
{{- define "unstuck.config" -}}
{{- $given := .Values.mover | default dict }}
{{- $mover := dict "image" ($given.image | default (include "unstuck.image" .)) "imagePullPolicy" .Values.image.pullPolicy }}
{{- set (.Values.config | default dict | deepCopy) "mover" (merge $mover (pick $given "resources")) | toYaml }}
{{- end }}
