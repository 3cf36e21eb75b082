# `make generate` writes this file from what the checks and the steps of changes declare. Do not edit it.
#
# Each part gets its `read` rules unless its mode is off, and its `fix` rules only in mode fix. `default` is its mode if
# the config gives none, but `workloads` then follows `statefulsets`. A rule with `onlyWith` is granted only while that
# list in the part's config has entries, and those entries replace the rule's `resourceNames`. `lists` holds the
# defaults of such lists. A rule with `unlessFalse` is not granted if that key of the part's config is false.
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
    - {apiGroups: [apps], resources: [statefulsets/status], verbs: [patch]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [delete, patch]}
    - {apiGroups: [apps], resources: [statefulsets], verbs: [create, delete, patch]}
    - {apiGroups: [apps], resources: [controllerrevisions], verbs: [patch]}
    - {apiGroups: [''], resources: [pods], verbs: [delete, patch]}
    - {apiGroups: [apps], resources: [statefulsets/finalizers], verbs: [update]}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get], unlessFalse: moveData}
    - {apiGroups: [''], resources: [pods], verbs: [get], unlessFalse: moveData}
    - {apiGroups: [''], resources: [nodes], verbs: [get], unlessFalse: moveData}
    - {apiGroups: [''], resources: [pods/log], verbs: [get], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [get, list], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [create], unlessFalse: moveData}
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [patch], unlessFalse: moveData}
    - {apiGroups: [''], resources: [pods], verbs: [create], unlessFalse: moveData}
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
    - {apiGroups: [apps], resources: [deployments/status], verbs: [patch]}
    - {apiGroups: [apps], resources: [deployments], verbs: [create, delete, patch]}
    - {apiGroups: [apps], resources: [replicasets], verbs: [patch]}
    - {apiGroups: [''], resources: [pods], verbs: [patch]}
    - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list]}
    - {apiGroups: [apps], resources: [daemonsets/status], verbs: [patch]}
    - {apiGroups: [apps], resources: [daemonsets], verbs: [create, delete, patch]}
    - {apiGroups: [apps], resources: [controllerrevisions], verbs: [patch]}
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
  fix:
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get, patch, delete]}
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
terminating-claim:
  default: fix
  read:
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, watch]}
    - {apiGroups: [''], resources: [pods], verbs: [list, watch]}
  fix:
    - {apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get]}
    - {apiGroups: [''], resources: [pods], verbs: [get, delete]}
released-volume:
  default: report
  read:
    - {apiGroups: [''], resources: [persistentvolumes], verbs: [list, watch]}
openshift-machine:
  default: fix
  read:
    - {apiGroups: [machine.openshift.io], resources: [machines], verbs: [list, watch]}
    - {apiGroups: [''], resources: [nodes], verbs: [list, watch]}
  fix:
    - {apiGroups: [machine.openshift.io], resources: [machines], verbs: [get, patch]}
    - {apiGroups: [machine.openshift.io], resources: [machines/status], verbs: [patch]}
cluster-api-machine:
  default: report
  read:
    - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list, watch]}
  fix:
    - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, patch]}
