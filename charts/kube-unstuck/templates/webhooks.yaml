{{- /* The caBundle is filled in at run time, so the chart renders the same every time, as Argo CD and Flux need. */}}
{{- define "unstuck.webhook" -}}
admissionReviewVersions: [v1]
timeoutSeconds: {{ .seconds | default 10 }}
clientConfig:
  service:
    namespace: {{ .root.Release.Namespace | quote }}
    name: {{ include "unstuck.name" .root }}
    port: {{ .root.Values.service.port }}
    path: {{ .path }}
{{- end }}
{{- define "unstuck.webhookMetadata" -}}
{{ include "unstuck.clusterMetadata" . }}
{{- if .Values.certManager.enabled }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "unstuck.name" . }}
{{- end }}
{{- end }}
{{- define "unstuck.onChanges" -}}
# A dead webhook leaves plain Kubernetes.
failurePolicy: Ignore
sideEffects: NoneOnDryRun
{{- end }}
{{- define "unstuck.onWorkloads" -}}
- {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets, deployments, daemonsets], operations: {{ toJson . }}, scope: Namespaced}
{{- end }}
{{- /* The rules for those of plain claims, Jobs and Services that the config lists. */}}
{{- define "unstuck.onObjects" -}}
{{- $resources := dict "claims" (list "" "persistentvolumeclaims") "jobs" (list "batch" "jobs") "services" (list "" "services") }}
{{- range $word := .words | default (list "claims" "jobs" "services") }}
{{- if include "unstuck.handles" (dict "root" $.root "word" $word) }}
{{- $resource := get $resources $word }}
- {apiGroups: [{{ first $resource | quote }}], apiVersions: [v1], resources: [{{ last $resource }}{{ if $.status }}, {{ last $resource }}/status{{ end }}], operations: {{ toJson $.on }}, scope: Namespaced}
{{- end }}
{{- end }}
{{- end }}
{{- define "unstuck.notByAController" -}}
request.?options.?fieldManager.orValue('') != 'kube-unstuck'
&& !request.userInfo.username.matches('^system:(kube-|node:|serviceaccount:kube-system:(persistent-volume-binder|generic-garbage-collector|(pvc-protection|expand|ephemeral-volume|statefulset|job|cronjob|service)-controller)$)')
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "unstuck.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: field-owners.kube-unstuck.io
    {{- include "unstuck.webhook" (dict "root" . "path" "/field-owners" "seconds" 3) | nindent 4 }}
    # If it is missed, the auditor does the same in a second request.
    failurePolicy: Ignore
    sideEffects: None
    rules:
      {{- include "unstuck.onWorkloads" (list "CREATE" "UPDATE") | nindent 6 }}
      {{- include "unstuck.onObjects" (dict "root" . "on" (list "CREATE" "UPDATE")) | nindent 6 }}
    objectSelector:
      matchExpressions: [{key: kube-unstuck.io/managed-fields, operator: Exists}]
  - name: retained-volumes.kube-unstuck.io
    {{- include "unstuck.webhook" (dict "root" . "path" "/retained-volumes" "seconds" 3) | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [UPDATE], scope: Cluster}
    objectSelector:
      matchExpressions: [{key: kube-unstuck.io/retained, operator: Exists}]
    matchConditions:
      - name: by-a-person-or-a-deployer
        expression: >-
          object.spec == oldObject.spec && request.?options.?fieldManager.orValue('') != 'kube-unstuck'
          && !request.userInfo.username.matches('^system:(serviceaccount:)?kube-')
  # `mutate` makes the API server call a `decide` again, after every other mutating webhook.
  - name: decide.kube-unstuck.io
    {{- include "unstuck.webhook" (dict "root" . "path" "/decide") | nindent 4 }}
    {{- include "unstuck.onChanges" . | nindent 4 }}
    rules:
      {{- include "unstuck.onWorkloads" (list "UPDATE") | nindent 6 }}
    reinvocationPolicy: IfNeeded
    matchConditions:
      # `previous` is for `kubectl replace`, which would drop the annotation that allows a rollback.
      # `whenDeleted` is for a `kubectl apply` of `Retain` that read the set while the auditor had it on `Retain`.
      # `retained` is for a patch of `Retain` in that time.
      # `accept` is for a `leave-data` that follows one which has been used.
      # `kubectl-annotate` is for somebody who removes `pending` from a set whose move no longer depends on that.
      # A Deployment gets a `pending` together with another template from `kubectl rollout undo`.
      # `selfLink` is the mark that these webhooks leave for each other within one request.
      - name: an-immutable-field-differs-or-a-change-is-pending
        expression: >-
          object.spec.?volumeClaimTemplates != oldObject.spec.?volumeClaimTemplates
          || object.spec.?selector != oldObject.spec.?selector
          || object.spec.?serviceName != oldObject.spec.?serviceName
          || object.spec.?podManagementPolicy != oldObject.spec.?podManagementPolicy
          || (object.spec.?revisionHistoryLimit != oldObject.spec.?revisionHistoryLimit && object.kind == 'StatefulSet')
          || oldObject.metadata.?annotations[?'kube-unstuck.io/pending'].hasValue()
          || (oldObject.metadata.?annotations[?'kube-unstuck.io/previous'].hasValue()
          && (!object.metadata.?annotations[?'kube-unstuck.io/previous'].hasValue()
          || (request.?options.?fieldManager.orValue('') == 'kubectl-annotate' && object.metadata.annotations == oldObject.metadata.annotations)
          || (object.metadata.annotations[?'kube-unstuck.io/accept'].orValue('').contains('leave-data')
          && object.metadata.annotations[?'kube-unstuck.io/accept'] != oldObject.metadata.annotations[?'kube-unstuck.io/accept'])))
          || (object.spec.?persistentVolumeClaimRetentionPolicy.?whenDeleted.orValue('') == 'Delete'
          && object.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('').contains('"whenDeleted":"Retain"')
          && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('').contains('"whenDeleted":"Delete"'))
          || (oldObject.metadata.?annotations[?'kube-unstuck.io/retained'].hasValue()
          && request.?options.?fieldManager.orValue('') != 'kube-unstuck')
          || (object.metadata.?annotations[?'kube-unstuck.io/pending'].hasValue()
          && object.kind == 'Deployment' && object.spec.template != oldObject.spec.template)
          || object.metadata.?selfLink.orValue('').startsWith('kube-unstuck/')
  {{- range $word, $differs := .Files.Get "files/immutable.yaml" | fromYaml }}
  {{- if include "unstuck.handles" (dict "root" $ "word" $word) }}
  - name: decide-{{ $word }}.kube-unstuck.io
    {{- include "unstuck.webhook" (dict "root" $ "path" "/decide") | nindent 4 }}
    {{- include "unstuck.onChanges" $ | nindent 4 }}
    rules:
      {{- include "unstuck.onObjects" (dict "root" $ "on" (list "UPDATE") "words" (list $word)) | nindent 6 }}
    reinvocationPolicy: IfNeeded
    matchConditions:
      - name: an-immutable-field-differs-or-a-change-is-pending
        expression: >-
          (({{ $differs }})
          || (has(oldObject.metadata.annotations) && ('kube-unstuck.io/pending' in oldObject.metadata.annotations
          || ('kube-unstuck.io/previous' in oldObject.metadata.annotations && !object.metadata.?annotations[?'kube-unstuck.io/previous'].hasValue())))
          || has(object.metadata.selfLink))
          && {{ include "unstuck.notByAController" $ | nindent 10 | trim }}
  {{- end }}
  {{- end }}
  - name: mutate.kube-unstuck.io
    {{- include "unstuck.webhook" (dict "root" . "path" "/mutate" "seconds" 5) | nindent 4 }}
    {{- include "unstuck.onChanges" . | nindent 4 }}
    rules:
      {{- include "unstuck.onWorkloads" (list "UPDATE") | nindent 6 }}
      {{- include "unstuck.onObjects" (dict "root" . "on" (list "UPDATE")) | nindent 6 }}
    # A `decide` sets this label. Selecting by it costs an ordinary update nothing, unlike a match condition.
    objectSelector:
      matchExpressions: [{key: kube-unstuck.io/deciding, operator: Exists}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "unstuck.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: pending.kube-unstuck.io
    {{- include "unstuck.webhook" (dict "root" . "path" "/validate") | nindent 4 }}
    # The auditor acts on this annotation with its own rights, so nobody may write it unchecked.
    failurePolicy: Fail
    # It puts the volumes that a change leaves behind on Retain.
    sideEffects: NoneOnDryRun
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [statefulsets, statefulsets/status, deployments, deployments/status, daemonsets, daemonsets/status]
        operations: [UPDATE]
        scope: Namespaced
    matchConditions:
      - name: pending-is-added-or-changed
        expression: >-
          object.metadata.?annotations[?'kube-unstuck.io/pending'].hasValue()
          && object.metadata.?annotations[?'kube-unstuck.io/pending'] != oldObject.metadata.?annotations[?'kube-unstuck.io/pending']
  {{- with include "unstuck.onObjects" (dict "root" . "on" (list "UPDATE") "status" true) }}
  - name: pending-objects.kube-unstuck.io
    {{- include "unstuck.webhook" (dict "root" $ "path" "/validate") | nindent 4 }}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    rules:
      {{- . | nindent 6 }}
    # On these kinds the annotation counts only together with this label.
    objectSelector:
      matchExpressions: [{key: kube-unstuck.io/pending, operator: Exists}]
    matchConditions:
      - name: pending-is-added-or-changed
        expression: >-
          object.metadata.?annotations[?'kube-unstuck.io/pending'].hasValue()
          && (object.metadata.?annotations[?'kube-unstuck.io/pending'] != oldObject.metadata.?annotations[?'kube-unstuck.io/pending']
          || !oldObject.metadata.?labels[?'kube-unstuck.io/pending'].hasValue())
  {{- end }}
  - name: version-labels.kube-unstuck.io
    {{- include "unstuck.webhook" (dict "root" . "path" "/validate") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [CREATE], scope: Namespaced}
    matchConditions:
      - name: a-version-label-is-in-an-immutable-field
        expression: >-
          ['helm.sh/chart', 'chart', 'app.kubernetes.io/version', 'version'].exists(key,
          object.spec.?selector.?matchLabels[?key].hasValue()
          || object.spec.?volumeClaimTemplates.orValue([]).exists(claim, claim.?metadata.?labels[?key].hasValue()))
  - name: creating.kube-unstuck.io
    {{- include "unstuck.webhook" (dict "root" . "path" "/creating" "seconds" 5) | nindent 4 }}
    # If it is missed, the auditor finishes the change on the workload that it finds.
    failurePolicy: Ignore
    sideEffects: None
    rules:
      {{- include "unstuck.onWorkloads" (list "CREATE") | nindent 6 }}
      {{- include "unstuck.onObjects" (dict "root" . "on" (list "CREATE") "words" (list "claims")) | nindent 6 }}
    matchConditions:
      - name: not-by-the-auditor-or-a-controller
        expression: >-
          {{- include "unstuck.notByAController" . | nindent 10 }}
  - name: winding-down.kube-unstuck.io
    {{- include "unstuck.webhook" (dict "root" . "path" "/winding-down" "seconds" 15) | nindent 4 }}
    # An installation that does not run can always be uninstalled.
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    objectSelector:
      matchExpressions: [{key: kube-unstuck.io/wind-down, operator: Exists}]
