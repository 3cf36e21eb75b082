"""The checks: pure functions from a snapshot and a time to findings."""

from unstuck_core.checks import (
    cluster_api_machine,
    helm_pending,
    kured_lock,
    openshift_machine,
    orphaned_claim,
    released_volume,
    terminating_claim,
    terraform_lock,
    unused_claim,
    ztp_lock,
)

CHECKS = (
    ztp_lock.CHECK,
    helm_pending.CHECK,
    kured_lock.CHECK,
    terraform_lock.CHECK,
    orphaned_claim.CHECK,
    unused_claim.CHECK,
    terminating_claim.CHECK,
    released_volume.CHECK,
    openshift_machine.CHECK,
    cluster_api_machine.CHECK,
)
