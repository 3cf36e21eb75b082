# `make generate` writes this file from what the checks and the steps of changes declare. Do not edit it.
#
# Each part gets its `read` rules unless its mode is off, and its `fix` rules only in mode fix. `default` is its mode if
# the config gives none, but `workloads` then follows `statefulsets`. So do `claims`, `jobs` and `services`, unless
# the config has the list `objects`.
#
# A rule with `onlyWith` is granted only while that list in the part's config has entries, and those entries replace
# the rule's `resourceNames`. `lists` holds the defaults of such lists. With `where`, only the entries that contain it
# count. With `nameAt`, that key of each gives the `resourceNames`, unless one is a glob. A rule with `unlessFalse` is
# not granted if that key of `statefulsets` is false. If `moves.keepOldFor` is a duration, a check that has
# `ordered` rules gets those and its `read` rules whatever its own mode is.
statefulsets:
  default: fix
  read:
    - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list]}
    - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
  fix:
    - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list]}
    - {apiGroups: [''], resources: [pods], verbs: [list]}
    - {apiGroups: [''], resources: [events], verbs: [list]}
    - {apiGroups: [''], resources: [services], verbs: [list]}
    - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
    - {apiGroups: [''], resources: [resourcequotas], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [get]}
    - {apiGroups: [apps], resources: [statefulsets/status], verbs: [patch]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [delete, patch]}
    - {apiGroups: [apps], resources: [statefulsets], verbs: [create, delete, patch]}
    - {apiGroups: [apps], resources: [controllerrevisions], verbs: [patch]}
    - {apiGroups: [''], resources: [pods], verbs: [delete, patch]}
    - {apiGroups: [apps], resources: [statefulsets/finalizers], verbs: [update]}
    - {apiGroups: [''], resources: [pods], verbs: [get, watch], unlessFalse: moveData}
    - {apiGroups: [''], resources: [nodes], verbs: [get, list], unlessFalse: moveData}
    - {apiGroups: [''], resources: [pods/log], verbs: [get], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [get, list, watch], unlessFalse: moveData}
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, patch], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [patch], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [create], unlessFalse: moveData}
    - {apiGroups: [''], resources: [pods], verbs: [create], unlessFalse: moveData}
    - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create], unlessFalse: moveData}
    - {apiGroups: [''], resources: [pods/eviction], verbs: [create], unlessFalse: moveData}
workloads:
  default: fix
  read:
    - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
    - {apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch]}
  fix:
    - {apiGroups: [apps], resources: [replicasets], verbs: [list]}
    - {apiGroups: [''], resources: [pods], verbs: [list]}
    - {apiGroups: [''], resources: [services], verbs: [list]}
    - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
    - {apiGroups: [''], resources: [resourcequotas], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [get]}
    - {apiGroups: [apps], resources: [deployments/status], verbs: [patch]}
    - {apiGroups: [apps], resources: [deployments], verbs: [create, delete, patch]}
    - {apiGroups: [apps], resources: [replicasets], verbs: [patch]}
    - {apiGroups: [''], resources: [pods], verbs: [patch]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [patch]}
    - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list]}
    - {apiGroups: [apps], resources: [daemonsets/status], verbs: [patch]}
    - {apiGroups: [apps], resources: [daemonsets], verbs: [create, delete, patch]}
    - {apiGroups: [apps], resources: [controllerrevisions], verbs: [patch]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [get, list, watch], unlessFalse: moveData}
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, patch], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [patch], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [create, delete], unlessFalse: moveData}
claims:
  default: fix
  read:
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get, list, watch]}
    - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
    - {apiGroups: [apps], resources: [statefulsets], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [get]}
  fix:
    - {apiGroups: [''], resources: [services], verbs: [list]}
    - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
    - {apiGroups: [''], resources: [resourcequotas], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [create, delete, patch]}
    - {apiGroups: [''], resources: [pods], verbs: [list], unlessFalse: moveData}
    - {apiGroups: [''], resources: [events], verbs: [list], unlessFalse: moveData}
    - {apiGroups: [apps], resources: [deployments], verbs: [list], unlessFalse: moveData}
    - {apiGroups: [batch], resources: [cronjobs], verbs: [list], unlessFalse: moveData}
    - {apiGroups: [''], resources: [pods], verbs: [get, watch], unlessFalse: moveData}
    - {apiGroups: [''], resources: [nodes], verbs: [get, list], unlessFalse: moveData}
    - {apiGroups: [''], resources: [pods/log], verbs: [get], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [get, list, watch], unlessFalse: moveData}
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, patch], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [patch], unlessFalse: moveData}
    - {apiGroups: [''], resources: [pods], verbs: [create, delete, patch], unlessFalse: moveData}
    - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create], unlessFalse: moveData}
    - {apiGroups: [''], resources: [pods/eviction], verbs: [create], unlessFalse: moveData}
jobs:
  default: fix
  read:
    - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
  fix:
    - {apiGroups: [''], resources: [pods], verbs: [list]}
    - {apiGroups: [''], resources: [resourcequotas], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [get]}
    - {apiGroups: [batch], resources: [jobs], verbs: [create, delete, patch]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [patch]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [get, list, watch], unlessFalse: moveData}
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, patch], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [patch], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [create, delete], unlessFalse: moveData}
services:
  default: fix
  read:
    - {apiGroups: [''], resources: [services], verbs: [get, list, watch]}
    - {apiGroups: [''], resources: [endpoints], verbs: [get]}
  fix:
    - {apiGroups: [''], resources: [resourcequotas], verbs: [list]}
    - {apiGroups: [''], resources: [services], verbs: [create, delete, patch]}
ztp-lock:
  default: fix
  lists: {names: [openshift-ztp-lock]}
  read:
    - {apiGroups: [''], resources: [configmaps], verbs: [list, watch], resourceNames: [openshift-ztp-lock], onlyWith: names}
    - {apiGroups: [argoproj.io], resources: [applications], verbs: [list, watch]}
    - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  fix:
    - {apiGroups: [''], resources: [configmaps], verbs: [get, delete], resourceNames: [openshift-ztp-lock], onlyWith: names}
helm-pending:
  default: report
  read:
    - {apiGroups: [''], resources: [secrets], verbs: [get, list, watch]}
    - {apiGroups: [''], resources: [configmaps], verbs: [get, list, watch]}
    - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  fix:
    - {apiGroups: [''], resources: [secrets], verbs: [get, patch]}
    - {apiGroups: [''], resources: [configmaps], verbs: [get, patch]}
kured-lock:
  default: fix
  read:
    - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
    - {apiGroups: [''], resources: [nodes], verbs: [list, watch]}
  fix:
    - {apiGroups: [apps], resources: [daemonsets], verbs: [get, patch]}
terraform-lock:
  default: report
  read:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
    - {apiGroups: [''], resources: [pods], verbs: [list, watch]}
  fix:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, patch]}
custom-lock:
  default: report
  lists: {locks: []}
  read:
    - {apiGroups: [''], resources: [configmaps], verbs: [list, watch], onlyWith: locks, where: {kind: ConfigMap}, nameAt: name}
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch], onlyWith: locks, where: {kind: Lease}, nameAt: name}
    - {apiGroups: [''], resources: [pods], verbs: [list, watch], onlyWith: locks, where: {holder: {kind: Pod}}}
    - {apiGroups: [batch], resources: [jobs], verbs: [list, watch], onlyWith: locks, where: {holder: {kind: Job}}}
    - {apiGroups: [''], resources: [nodes], verbs: [list, watch], onlyWith: locks, where: {holder: {kind: Node}}}
  fix:
    - {apiGroups: [''], resources: [configmaps], verbs: [get, delete], onlyWith: locks, where: {kind: ConfigMap}, nameAt: name}
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, patch], onlyWith: locks, where: {kind: Lease}, nameAt: name}
argocd-hook:
  default: report
  read:
    - {apiGroups: [argoproj.io], resources: [applications], verbs: [list, watch]}
    - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  fix:
    - {apiGroups: [argoproj.io], resources: [applications], verbs: [get, patch]}
argocd-sync:
  default: report
  read:
    - {apiGroups: [argoproj.io], resources: [applications], verbs: [list, watch]}
    - {apiGroups: [apps], resources: [statefulsets], verbs: [list]}
    - {apiGroups: [apps], resources: [deployments], verbs: [list]}
    - {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
    - {apiGroups: [batch], resources: [jobs], verbs: [list]}
    - {apiGroups: [''], resources: [pods], verbs: [list]}
  fix:
    - {apiGroups: [argoproj.io], resources: [applications], verbs: [get, patch]}
orphaned-claim:
  default: report
  read:
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, watch]}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [list, watch]}
    - {apiGroups: [''], resources: [pods], verbs: [list, watch]}
    - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
    - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
    - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
    - {apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
    - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
    - {apiGroups: [batch], resources: [cronjobs], verbs: [list, watch]}
    - {apiGroups: [apps.kruise.io], resources: [statefulsets], verbs: [list, watch]}
    - {apiGroups: [kubevirt.io], resources: [virtualmachines], verbs: [list, watch]}
    - {apiGroups: [monitoring.coreos.com], resources: [prometheuses], verbs: [list, watch]}
    - {apiGroups: [monitoring.coreos.com], resources: [alertmanagers], verbs: [list, watch]}
  fix:
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get, patch, delete]}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [get, patch]}
  ordered:
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [get, patch]}
unused-claim:
  default: report
  read:
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, watch]}
    - {apiGroups: [''], resources: [pods], verbs: [list, watch]}
    - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
    - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
    - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
    - {apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
    - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
    - {apiGroups: [batch], resources: [cronjobs], verbs: [list, watch]}
    - {apiGroups: [apps.kruise.io], resources: [statefulsets], verbs: [list, watch]}
    - {apiGroups: [kubevirt.io], resources: [virtualmachines], verbs: [list, watch]}
    - {apiGroups: [monitoring.coreos.com], resources: [prometheuses], verbs: [list, watch]}
    - {apiGroups: [monitoring.coreos.com], resources: [alertmanagers], verbs: [list, watch]}
terminating-claim:
  default: fix
  read:
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, watch]}
    - {apiGroups: [''], resources: [pods], verbs: [list, watch]}
    - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: [list, watch]}
  fix:
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get]}
    - {apiGroups: [''], resources: [pods], verbs: [get, delete]}
pending-claim:
  default: report
  read:
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, watch]}
    - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
    - {apiGroups: [''], resources: [pods], verbs: [list, watch]}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [list, watch]}
    - {apiGroups: [''], resources: [events], verbs: [list]}
stranded-claim:
  default: report
  read:
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, watch]}
    - {apiGroups: [''], resources: [pods], verbs: [list, watch]}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [list, watch]}
    - {apiGroups: [''], resources: [nodes], verbs: [list, watch]}
    - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
stuck-resize:
  default: report
  read:
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, watch]}
    - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
    - {apiGroups: [''], resources: [pods], verbs: [list, watch]}
    - {apiGroups: [''], resources: [events], verbs: [list]}
claim-drift:
  default: report
  read:
    - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, watch]}
    - {apiGroups: [''], resources: [pods], verbs: [list, watch]}
    - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
  fix:
    - {apiGroups: [apps], resources: [statefulsets], verbs: [get]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get, patch]}
released-volume:
  default: report
  read:
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [list, watch]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, watch]}
terminating-volume:
  default: report
  read:
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [list, watch]}
    - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch]}
    - {apiGroups: [''], resources: [events], verbs: [list]}
stale-attachment:
  default: report
  read:
    - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch]}
    - {apiGroups: [''], resources: [nodes], verbs: [list, watch]}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [list, watch]}
blocked-drain:
  default: report
  read:
    - {apiGroups: [''], resources: [nodes], verbs: [list, watch]}
    - {apiGroups: [''], resources: [pods], verbs: [list]}
    - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [list]}
openshift-machine:
  default: fix
  read:
    - {apiGroups: [machine.openshift.io], resources: [machines], verbs: [list, watch]}
    - {apiGroups: [''], resources: [nodes], verbs: [list, watch]}
    - {apiGroups: [''], resources: [pods], verbs: [list]}
    - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [list]}
  fix:
    - {apiGroups: [machine.openshift.io], resources: [machines], verbs: [get, patch]}
    - {apiGroups: [machine.openshift.io], resources: [machines/status], verbs: [patch]}
cluster-api-machine:
  default: report
  read:
    - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list, watch]}
    - {apiGroups: [''], resources: [nodes], verbs: [list]}
    - {apiGroups: [''], resources: [pods], verbs: [list]}
    - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [list]}
  fix:
    - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, patch]}
karpenter-node-claim:
  default: report
  read:
    - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list, watch]}
    - {apiGroups: [''], resources: [nodes], verbs: [list]}
    - {apiGroups: [''], resources: [pods], verbs: [list]}
    - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [list]}
gardener-machine:
  default: report
  read:
    - {apiGroups: [machine.sapcloud.io], resources: [machines], verbs: [list, watch]}
    - {apiGroups: [machine.sapcloud.io], resources: [machineclasses], verbs: [list, watch]}
    - {apiGroups: [''], resources: [nodes], verbs: [list]}
    - {apiGroups: [''], resources: [pods], verbs: [list]}
    - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list]}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [list]}
wedged-rollout:
  default: report
  read:
    - {apiGroups: [''], resources: [pods], verbs: [list, watch]}
    - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, watch]}
  fix:
    - {apiGroups: [''], resources: [pods], verbs: [get, delete]}
terminating-pod:
  default: report
  read:
    - {apiGroups: [''], resources: [pods], verbs: [list, watch]}
    - {apiGroups: [''], resources: [nodes], verbs: [list, watch]}
terminating-namespace:
  default: report
  read:
    - {apiGroups: [''], resources: [namespaces], verbs: [list, watch]}
dead-webhook:
  default: report
  read:
    - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [list, watch]}
    - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list, watch]}
    - {apiGroups: [''], resources: [services], verbs: [list, watch]}
    - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
dead-api-service:
  default: report
  read:
    - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list, watch]}
velero-backup:
  default: report
  read:
    - {apiGroups: [velero.io], resources: [backups], verbs: [list, watch]}
    - {apiGroups: [velero.io], resources: [restores], verbs: [list, watch]}
    - {apiGroups: [velero.io], resources: [podvolumebackups], verbs: [list, watch]}
    - {apiGroups: [velero.io], resources: [datauploads], verbs: [list, watch]}
    - {apiGroups: [velero.io], resources: [podvolumerestores], verbs: [list, watch]}
    - {apiGroups: [velero.io], resources: [datadownloads], verbs: [list, watch]}
olm-subscription:
  default: report
  read:
    - {apiGroups: [operators.coreos.com], resources: [subscriptions], verbs: [list, watch]}
    - {apiGroups: [operators.coreos.com], resources: [clusterserviceversions], verbs: [list, watch]}
