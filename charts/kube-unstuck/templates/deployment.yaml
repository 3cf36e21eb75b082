{{- /* The chart's own settings are here and not in values.yaml, where `helm upgrade --reuse-values` would miss them. */}}
{{- define "unstuck.securityContext" -}}
{{- $given := .given | default dict }}
{{- $context := mergeOverwrite .own (deepCopy $given) }}
{{- range $key, $value := $given }}
{{- if kindIs "invalid" $value }}{{ $context = omit $context $key }}{{ end }}
{{- end }}
{{- toJson $context }}
{{- end }}
{{- define "unstuck.container" -}}
{{- $own := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
image: {{ include "unstuck.image" .root | quote }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
command: [unstuck]
securityContext: {{ include "unstuck.securityContext" (dict "own" $own "given" .root.Values.securityContext) }}
startupProbe:
  httpGet: {path: /healthz, port: {{ .name }}-metrics}
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: {{ .name }}-metrics}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: {{ .name }}-metrics}
  periodSeconds: 5
  timeoutSeconds: 5
resources:
  {{- toYaml (get .root.Values .name).resources | nindent 2 }}
{{- end }}
{{- include "unstuck.refuseConflicts" . }}
{{- $name := include "unstuck.name" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "unstuck.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A new pod cannot start beside an old one that holds the node's ports, and there may be no other node for it.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "unstuck.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "unstuck.ownLabels" . | fromYaml) .Values.podLabels (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "unstuck.config" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "unstuck.serviceAccountName" . | quote }}
      automountServiceAccountToken: true  # whatever an existing ServiceAccount says
      enableServiceLinks: false
      # No UID is fixed, so that OpenShift can choose one. The image's own user is not root.
      {{- $own := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{ include "unstuck.securityContext" (dict "own" $own "given" .Values.podSecurityContext) }}
      dnsPolicy: {{ .Values.dnsPolicy | default (ternary "ClusterFirst" "ClusterFirstWithHostNet" (not .Values.hostNetwork)) }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "unstuck.selector" . | nindent 14 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" "priorityClassName" "hostNetwork" "dnsConfig" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: webhook
          {{- include "unstuck.container" (dict "root" . "name" "webhook") | nindent 10 }}
          args:
            - webhook
            - --namespace={{ .Release.Namespace }}
            - --name={{ $name }}
            - --config=/etc/kube-unstuck/config.yaml
            - --listen=:{{ .Values.webhook.port }}
            - --metrics-listen=:{{ .Values.webhook.metricsPort }}
            {{- if .Values.certManager.enabled }}
            - --tls-dir=/var/run/tls
            {{- else }}
            - --certificate-lifetime={{ .Values.certificateLifetime }}
            {{- end }}
          env:
            - {name: TMPDIR, value: /dev/shm}  # `kubectl drain` would refuse a pod with an emptyDir
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.webhook.port }}}
            - {name: webhook-metrics, containerPort: {{ .Values.webhook.metricsPort }}}
          lifecycle:
            # Go on serving until the API servers have seen this pod leave the Service.
            preStop: {sleep: {seconds: 5}}
          volumeMounts:
            - {name: config, mountPath: /etc/kube-unstuck, readOnly: true}
            {{- if .Values.certManager.enabled }}
            - {name: tls, mountPath: /var/run/tls, readOnly: true}
            {{- end }}
        - name: auditor
          {{- include "unstuck.container" (dict "root" . "name" "auditor") | nindent 10 }}
          args:
            - auditor
            - --namespace={{ .Release.Namespace }}
            - --name={{ $name }}
            - --config=/etc/kube-unstuck/config.yaml
            - --metrics-listen=:{{ .Values.auditor.metricsPort }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: auditor-metrics, containerPort: {{ .Values.auditor.metricsPort }}}
          volumeMounts:
            - {name: config, mountPath: /etc/kube-unstuck, readOnly: true}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        {{- if .Values.certManager.enabled }}
        - {name: tls, secret: {secretName: {{ $name }}-tls}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "unstuck.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "unstuck.selector" . | nindent 6 }}
