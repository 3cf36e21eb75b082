{{/* `helm upgrade --reuse-values` leaves unset every value that the installed release did not have. */}}

{{- define "unstuck.name" -}}
{{- $base := .Values.nameOverride | default "kube-unstuck" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name $base) (contains $base .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "unstuck.serviceAccountName" -}}
{{- (.Values.serviceAccount | default dict).name | default (include "unstuck.name" .) -}}
{{- end }}

{{/* Not empty if the ServiceAccount is the user's own. */}}
{{- define "unstuck.serviceAccountExists" -}}
{{- if eq (toString (.Values.serviceAccount | default dict).create) "false" }}yes{{ end -}}
{{- end }}

{{/* No value changes this. A Deployment's selector is immutable, and the commands find an installation by this name. */}}
{{- define "unstuck.selector" -}}
app.kubernetes.io/name: kube-unstuck
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "unstuck.ownLabels" -}}
{{ include "unstuck.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "unstuck.labels" -}}
{{ merge (include "unstuck.ownLabels" . | fromYaml) (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{- define "unstuck.clusterMetadata" -}}
name: {{ include "unstuck.name" . }}
labels:
  {{- include "unstuck.labels" . | nindent 2 }}
{{- end }}

{{- define "unstuck.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "unstuck.clusterMetadata" . }}
{{- end }}

{{/* The same, for an object with another name. */}}
{{- define "unstuck.metadataNamed" -}}
{{ set (include "unstuck.metadata" .root | fromYaml) "name" .name | toYaml }}
{{- end }}

{{- define "unstuck.image" -}}
{{- $image := .Values.image }}
{{- /* Helm reads a number in a values file as a float, and would print 20260101 as 2.0260101e+07. */}}
{{- $tag := ternary (int64 $image.tag) $image.tag (kindIs "float64" $image.tag) }}
{{- if $image.digest }}
{{- $image.repository }}{{ with $tag }}:{{ . }}{{ end }}@{{ $image.digest }}
{{- else }}
{{- $image.repository }}:{{ $tag | default .Chart.AppVersion }}
{{- end }}
{{- end }}

{{/* The config file. */}}
{{- define "unstuck.config" -}}
{{- $given := .Values.mover | default dict }}
{{- $mover := dict "image" ($given.image | default (include "unstuck.image" .)) "imagePullPolicy" .Values.image.pullPolicy }}
{{- set (.Values.config | default dict | deepCopy) "mover" (merge $mover (pick $given "resources" "bandwidth")) | toYaml }}
{{- end }}
