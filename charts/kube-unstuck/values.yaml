# The config file, except for `mover`, which is below. Every key is optional; see docs/configuration.md.
# The auditor's rights follow it, and `mode: report` is the one switch that stops every fix.
config: {}

image:
  repository: kube-unstuck
  tag: ""  # the chart's appVersion
  digest: ""  # sha256:…; it decides which image runs, whatever the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# These two change the objects' names, and no label or selector.
nameOverride: ""
fullnameOverride: ""
commonLabels: {}  # for every object and the pods, and for no selector
replicas: 2

serviceAccount:
  create: true
  name: ""  # that of the other objects; required if `create` is false
  annotations: {}

# For API servers that cannot reach pod addresses. Each replica then needs a node of its own, on which the three
# ports of `webhook` and `auditor` are free. See docs/install.md.
hostNetwork: false
dnsPolicy: ""  # ClusterFirst, or with hostNetwork ClusterFirstWithHostNet
dnsConfig: {}

service:
  clusterIP: ""
  port: 443

webhook:
  port: 9443
  metricsPort: 9781
  resources:
    requests: {cpu: 10m, memory: 96Mi}
    limits: {memory: 256Mi}
auditor:
  metricsPort: 9782
  resources:
    requests: {cpu: 100m, memory: 224Mi}
    limits: {memory: 384Mi}
# The pod that copies a volume, in that volume's namespace. See docs/moves.md.
mover:
  image: ""  # the image above
  bandwidth: 0  # bytes a second while the replica runs, such as 50Mi; 0 is no limit. The last pass is never limited.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 256Mi}

# Of the webhook's own CA. It is replaced at two thirds of this.
certificateLifetime: 365d
certManager:
  enabled: false
  issuerRef: {}  # if empty, the chart makes a CA of its own

serviceMonitor:
  enabled: false
  labels: {}  # for kube-prometheus-stack: {release: <its release name>}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
  alertLabels: {}
  runbookUrl: docs/runbooks.md  # where your people can read that file
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

networkPolicy:
  enabled: false
  webhookFrom: []  # your API servers, or the konnectivity agents that call for them. Empty admits any peer.
  metricsFrom: []

podLabels: {}
podAnnotations: {}
nodeSelector: {}
affinity: {}
tolerations: []
priorityClassName: ""
extraEnv: []  # for both containers, as in a pod's `env`

# These two are merged over the chart's own settings, and a key that is set to null is removed.
# The chart sets no runAsUser, runAsGroup or fsGroup, so that OpenShift can assign them.
podSecurityContext: {}  # over {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
securityContext: {}  # over {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
