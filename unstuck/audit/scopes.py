"""A scope is the part of the cluster that one run of a check looks at: a namespace, a Node or the whole cluster.

The auditor runs a check again only in the scopes that have changed, which keeps it cheap on a large cluster.
"""

from dataclasses import dataclass
from enum import Enum, auto


@dataclass(frozen=True, slots=True)
class OnNode:
    """One Node and the objects that belong to it, such as its pods. The Node itself may no longer exist."""

    name: str


class ClusterScope(Enum):
    WHOLE_CLUSTER = auto()  # every object, whatever it belongs to
    NO_NAMESPACE = auto()  # only the objects that belong to no namespace, such as a volume that never had a PVC


WHOLE_CLUSTER, NO_NAMESPACE = ClusterScope.WHOLE_CLUSTER, ClusterScope.NO_NAMESPACE
# A string is the name of a namespace.
Scope = str | OnNode | ClusterScope


def name_of_scope(scope: Scope) -> str:
    """The name of its namespace or its Node, if it has one."""
    return scope if isinstance(scope, str) else scope.name if isinstance(scope, OnNode) else ""
