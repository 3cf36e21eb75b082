# The config file, as it is. Every key is optional; see docs/configuration.md.
# The auditor's rights follow it, and `mode: report` is the one switch that stops every fix.
config: {}

image:
  repository: kube-unstuck
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

fullnameOverride: ""
replicas: 2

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
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 384Mi}
# The pod that copies a volume, in that volume's namespace. See docs/moves.md.
mover:
  image: ""  # the image above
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
  webhookFrom: []  # peers that may call the webhook: your API servers. Empty admits any.
  metricsFrom: []

podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
