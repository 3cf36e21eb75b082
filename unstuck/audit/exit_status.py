"""Which gaps in an audit give the exit status 2.

Scripts run `unstuck audit` with the rights that the first release needed, and those must stay enough. So a missing
right that only a later release asks for is listed, but counts only for a later check that was asked for by name.
"""

from unstuck.audit.one_pass import Gap
from unstuck.kube import resources

_FIRST_CHECKS = frozenset(
    {
        *("ztp-lock", "helm-pending", "kured-lock", "terraform-lock", "openshift-machine", "cluster-api-machine"),
        *("orphaned-claim", "unused-claim", "terminating-claim", "released-volume"),
    }
)
# What those checks have come to read since.
_READ_SINCE = frozenset(
    {
        resources.KRUISE_STATEFUL_SET,
        resources.VIRTUAL_MACHINE,
        resources.PROMETHEUS,
        resources.ALERTMANAGER,
        resources.VOLUME_SNAPSHOT,
    }
)


def is_a_failure(gap: Gap, named: tuple[str, ...]) -> bool:
    if not gap.forbidden:
        return True
    return not _READ_SINCE.issuperset(gap.forbidden) if gap.check in _FIRST_CHECKS else gap.check in named
