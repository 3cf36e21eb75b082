{{- /* It is a template, since Helm never upgrades what is in crds/. One that another release has left stays that one's. */}}
{{- $name := "changes.kube-unstuck.io" }}
{{- $notes := dig "metadata" "annotations" dict (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name | default dict) }}
{{- $owner := list (get $notes "meta.helm.sh/release-namespace") (get $notes "meta.helm.sh/release-name") }}
{{- if or (not (last $owner)) (deepEqual $owner (list .Release.Namespace .Release.Name)) }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $name }}
  labels:
    {{- include "unstuck.labels" . | nindent 4 }}
  annotations:
    # Deleting it would delete every record.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: kube-unstuck.io
  names: {kind: Change, listKind: ChangeList, plural: changes, singular: change}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Type, type: string, jsonPath: .spec.type}
        - {name: Kind, type: string, jsonPath: .spec.object.kind}
        - {name: Object, type: string, jsonPath: .spec.object.name}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Position, type: integer, jsonPath: .status.position}
        - {name: Requester, type: string, jsonPath: .spec.requester}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          {{- .Files.Get "files/change.yaml" | fromYaml | toYaml | nindent 10 }}
{{- end }}
{{- /* The commands write their own records, and whoever could delete an Event can delete a record. */}}
{{- range $role, $verbs := dict "view" (list "get" "list" "watch") "admin" (list "create" "patch" "delete") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "unstuck.name" $ }}-history-{{ $role }}
  labels:
    {{- include "unstuck.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [kube-unstuck.io], resources: [changes], verbs: {{ toJson $verbs }}}
{{- end }}
