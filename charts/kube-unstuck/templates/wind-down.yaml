{{- /* The auditor ends its changes before it loses the rights to. webhook/winding_down.py says how. */}}
{{- define "unstuck.hook" -}}
{{- $metadata := include "unstuck.metadataNamed" (dict "root" .root "name" (printf "%s-wind-down" (include "unstuck.name" .root))) | fromYaml }}
{{- if .signals }}{{ $_ := set $metadata.labels "kube-unstuck.io/wind-down" "true" }}{{ end }}
{{- $notes := dict "helm.sh/hook" .when "helm.sh/hook-weight" .weight "helm.sh/hook-delete-policy" .deleted }}
---
apiVersion: v1
kind: {{ .kind }}
metadata:
  {{- set $metadata "annotations" $notes | toYaml | nindent 2 }}
{{- end }}

{{- /* Each of these rules stands for one part of the config that makes changes. */}}
{{- $signs := list (list "statefulsets" "create") (list "deployments" "create") (list "pods/eviction" "create") }}
{{- $signs = concat $signs (list (list "persistentvolumeclaims" "create") (list "jobs" "create") (list "services" "create")) }}
{{- $installed := (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (include "unstuck.name" .)).rules | default list }}
{{- $coming := (printf "rules:\n%s" (include "unstuck.rules" .) | fromYaml).rules | default list }}
{{- $losesRights := false }}
{{- range $sign := $signs }}
  {{- $has := dict }}
  {{- range $side, $rules := dict "now" $installed "then" $coming }}
    {{- range $rules }}
      {{- if and (has (first $sign) (.resources | default list)) (has (last $sign) .verbs) }}{{ $_ := set $has $side true }}{{ end }}
    {{- end }}
  {{- end }}
  {{- $losesRights = or $losesRights (and $has.now (not $has.then)) }}
{{- end }}

{{- $when := ternary "pre-delete,pre-upgrade" "pre-delete" (not (not $losesRights)) }}
{{- /* The Secret stays until the auditor has gone, or has lost those rights. */}}
{{ include "unstuck.hook" (dict "root" . "kind" "Secret" "signals" true "when" $when "weight" "0" "deleted" "before-hook-creation") }}
{{ include "unstuck.hook" (dict "root" . "kind" "ConfigMap" "signals" true "when" $when "weight" "1" "deleted" "before-hook-creation,hook-succeeded") }}
{{- if or $losesRights (lookup "v1" "Secret" .Release.Namespace (printf "%s-wind-down" (include "unstuck.name" .))) }}
{{ include "unstuck.hook" (dict "root" . "kind" "Secret" "when" "post-install,post-upgrade" "weight" "0" "deleted" "before-hook-creation,hook-succeeded") }}
{{- end }}
