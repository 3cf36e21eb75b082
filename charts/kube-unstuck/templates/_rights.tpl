{{/* A section's mode. YAML reads a bare `off` as false. */}}
{{- define "unstuck.mode" -}}
{{- ternary "off" (.section.mode | default .default) (eq (toString .section.mode) "false") -}}
{{- end }}

{{/* Whether `objects` has this word, as it has by default. */}}
{{- define "unstuck.handles" -}}
{{- $listed := (.root.Values.config | default dict).objects }}
{{- if or (not (kindIs "slice" $listed)) (has .word $listed) }}true{{ end }}
{{- end }}

{{/* The rules that the config calls for, from files/rights.yaml. */}}
{{- define "unstuck.rules" -}}
{{- $config := .Values.config | default dict }}
{{- $ceiling := include "unstuck.mode" (dict "section" $config "default" "fix") }}
{{- $ofSets := include "unstuck.mode" (dict "section" ($config.statefulsets | default dict) "default" "fix") }}
{{- $keepOldFor := ($config.moves | default dict).keepOldFor }}
{{- $freesOldVolumes := not (or (kindIs "invalid" $keepOldFor) (eq (toString $keepOldFor) "forever")) }}
{{- $anyOn := false }}
{{- range $part, $rights := .Files.Get "files/rights.yaml" | fromYaml }}
  {{- $parent := ternary $config ($config.checks | default dict) (has $part (list "statefulsets" "workloads")) }}
  {{- $section := get $parent $part | default dict }}
  {{- $default := ternary $ofSets $rights.default (eq $part "workloads") }}
  {{- if has $part (list "claims" "jobs" "services") }}
    {{- $default = ternary (ternary "fix" $ofSets (kindIs "slice" $config.objects)) "off" (not (not (include "unstuck.handles" (dict "root" $ "word" $part)))) }}
  {{- end }}
  {{- $modes := list $ceiling (include "unstuck.mode" (dict "section" $section "default" $default)) }}
  {{- $toFix := ternary (list) ($rights.fix | default list) (has "report" $modes) }}
  {{- if and $freesOldVolumes $rights.ordered (ne (last $modes) "fix") }}
    {{- $modes = list $ceiling }}
    {{- $toFix = ternary $rights.ordered (list) (eq $ceiling "fix") }}
  {{- end }}
  {{- if not (has "off" $modes) }}
    {{- $anyOn = true }}
# {{ $part }}
    {{- range concat ($rights.read | default list) $toFix }}
      {{- if .onlyWith }}
        {{- $given := get $section .onlyWith }}
        {{- $rule := omit . "onlyWith" "where" "nameAt" }}
        {{- $where := .where }}
        {{- $nameAt := .nameAt }}
        {{- $entries := list }}
        {{- range ternary $given (get $rights.lists .onlyWith) (kindIs "slice" $given) }}
          {{- if or (not $where) (deepEqual . (mergeOverwrite (deepCopy .) (deepCopy $where))) }}
            {{- $entries = append $entries (and $nameAt (get . $nameAt | toString) | default .) }}
          {{- end }}
        {{- end }}
        {{- /* An empty `resourceNames` would cover every object, so a list with no entries brings no rule. */}}
        {{- if $entries }}
          {{- if or (hasKey . "resourceNames") (and $nameAt (not (regexMatch "[*?[]" (join "" $entries)))) }}
            {{- $rule = set $rule "resourceNames" $entries }}
          {{- end }}
- {{ toJson $rule }}
        {{- end }}
      {{- else if not (and .unlessFalse (eq (toString (get ($config.statefulsets | default dict) .unlessFalse)) "false")) }}
- {{ toJson (omit . "unlessFalse") }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if $anyOn }}
# A namespace can lower the mode.
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
{{- end }}
{{- end }}
