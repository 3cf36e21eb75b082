# The chart adds each alert's runbook_url. A finding has already waited out its check's `after`.
groups:
  - name: kube-unstuck.findings
    rules:
      - alert: UnstuckStaleLock
        expr: sum by (check, namespace) (unstuck_findings{check=~"ztp-lock|helm-pending|kured-lock|terraform-lock|custom-lock|argocd-hook"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A stale lock ({{ $labels.check }}) blocks work in {{ $labels.namespace }}."
      - alert: UnstuckOrphanedClaims
        expr: sum by (namespace) (unstuck_findings{check="orphaned-claim", reason=~"creator-gone|never-bound|volume-unclear|unproven|not-checked|has-data-source"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Claims in {{ $labels.namespace }} seem to have outlived their StatefulSet."
      - alert: UnstuckClaimNameReused
        expr: sum by (namespace) (unstuck_findings{check="orphaned-claim", reason="name-reused"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "An application in {{ $labels.namespace }} is back on an empty disk, and its data is on a volume that was set aside."
      - alert: UnstuckMachineStuck
        expr: sum by (check, namespace) (unstuck_findings{check=~"openshift-machine|cluster-api-machine|karpenter-node-claim|gardener-machine"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A Machine or NodeClaim does not come up or go away ({{ $labels.check }})."
      - alert: UnstuckRolloutWedged
        expr: sum by (namespace) (unstuck_findings{check="wedged-rollout"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A StatefulSet in {{ $labels.namespace }} waits for a pod of an earlier revision."
      - alert: UnstuckStorageStuck
        expr: sum by (check, namespace) (unstuck_findings{check=~"pending-claim|stranded-claim|stale-attachment"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A volume cannot be made, reached or detached ({{ $labels.check }})."
      - alert: UnstuckClaimDrift
        expr: sum by (namespace) (unstuck_findings{check="claim-drift"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The claims of a StatefulSet in {{ $labels.namespace }} differ from their template."
      - alert: UnstuckDeletionStuck
        expr: sum by (check, namespace) (unstuck_findings{check=~"terminating-claim|terminating-pod|terminating-namespace"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A deletion in {{ $labels.namespace }} does not finish ({{ $labels.check }})."
      - alert: UnstuckRequestsBlocked
        expr: sum by (check, namespace) (unstuck_findings{check=~"dead-webhook|dead-api-service"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The API server refuses requests for want of a Service in {{ $labels.namespace }} ({{ $labels.check }})."
      - alert: UnstuckDrainBlocked
        expr: sum by (reason) (unstuck_findings{check="blocked-drain", reason!="left-cordoned"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A cordoned Node cannot be drained ({{ $labels.reason }})."
      - alert: UnstuckNodeLeftCordoned
        expr: sum(unstuck_findings{check="blocked-drain", reason="left-cordoned"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "A Node has been cordoned for over a day, and has nothing left to drain."
      - alert: UnstuckResizeStuck
        expr: sum by (namespace) (unstuck_findings{check="stuck-resize"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A claim in {{ $labels.namespace }} does not get the size that it asks for."
      - alert: UnstuckVolumeTerminating
        expr: sum by (reason) (unstuck_findings{check="terminating-volume"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A PersistentVolume was deleted and is still there ({{ $labels.reason }})."
      - alert: UnstuckSyncStuck
        expr: sum by (namespace) (unstuck_findings{check="argocd-sync"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An Argo CD sync in {{ $labels.namespace }} cannot end, and holds up a newer revision."
      - alert: UnstuckBackupStuck
        expr: sum by (namespace) (unstuck_findings{check="velero-backup"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A Velero Backup or Restore in {{ $labels.namespace }} makes no progress."
      - alert: UnstuckOperatorStuck
        expr: sum by (namespace) (unstuck_findings{check="olm-subscription"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An operator in {{ $labels.namespace }} cannot install or upgrade."
      - alert: UnstuckChangeNotApplied
        expr: max(unstuck_oldest_pending_change_age_seconds) > 1800
        for: 1m  # a new leader takes a moment to find that an old change is only queued
        labels: {severity: warning}
        annotations:
          summary: A change was admitted over 30 minutes ago and is not finished.
      - alert: UnstuckReplicaHeld
        # A held pod outlives the auditor, so this asks what was held when an auditor last led.
        expr: |
          max by (namespace, replica) (max_over_time((unstuck_replica_held * time())[6h:1m]))
            >= scalar(max(max_over_time(((unstuck_leader == 1) * time())[6h:1m])))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A move has kept the replica {{ $labels.replica }} in {{ $labels.namespace }} stopped for over 10 minutes."
  - name: kube-unstuck.health
    rules:
      - alert: UnstuckFixesFailing
        expr: sum by (check) (increase(unstuck_fixes_total{outcome="failed"}[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: "Fixes of {{ $labels.check }} keep failing."
      - alert: UnstuckChangeRefused
        expr: sum(increase(unstuck_fixes_total{check=~".+-change", outcome="failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A change was admitted, but its move failed, or the new workload was refused and the old one put back.
      - alert: UnstuckBudgetUsedUp
        expr: sum by (check) (increase(unstuck_fixes_total{outcome="postponed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.check }} wants to fix more than its budget allows."
      - alert: UnstuckWatchDown
        expr: min by (resource) (unstuck_watch_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The auditor cannot watch {{ $labels.resource }}, and skips the checks that need them."
      - alert: UnstuckNoLeader
        expr: absent(unstuck_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No auditor leads, so nothing is audited and changes of immutable fields are refused.
      - alert: UnstuckWebhookDown
        expr: absent(unstuck_certificate_expiry_timestamp_seconds > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No webhook is serving, so Kubernetes refuses changes of immutable fields as it would without it.
      - alert: UnstuckCertificateExpiring
        expr: min(unstuck_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a week and has not been renewed.
