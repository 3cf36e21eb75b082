"""What the auditor knows of the cluster: a few fields of each object, filed under the namespaces they concern."""

import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, TypeVar

from unstuck_core.annotations import Mode, mode_of
from unstuck_core.audit.scopes import NO_NAMESPACE, WHOLE_CLUSTER, Scope
from unstuck_core.kube.resources import Ref, Resource
from unstuck_core.objects import Json, parse_time

Key = tuple[str, str]
Identity = tuple[str, str, str, str, float, float | None, Mode]


@dataclass(frozen=True, slots=True)
class Record:
    namespace: str
    name: str
    uid: str
    version: str = field(compare=False)  # a new version alone is no reason to run a check again
    created: float
    deleted: float | None
    mode: Mode

    @property
    def scopes(self) -> tuple[Scope, ...]:
        """The scopes whose checks see this record, and run again when it changes."""
        return (self.namespace or NO_NAMESPACE,)

    def ref(self, resource: Resource) -> Ref:
        return Ref(resource, self.namespace, self.name, self.uid, self.version)


def identity(raw: Json) -> Identity:
    meta = raw["metadata"]
    deleted = meta.get("deletionTimestamp")
    return (
        sys.intern(meta.get("namespace", "")),
        meta["name"],
        meta["uid"],
        meta["resourceVersion"],
        parse_time(meta["creationTimestamp"]) or 0,
        deleted and parse_time(deleted),
        mode_of(raw),
    )


R = TypeVar("R", bound=Record)


class Reach(Enum):
    """What must be read to judge one namespace."""

    NAMESPACE = auto()
    CLUSTER = auto()
    CLUSTER_IF_ALLOWED = auto()
    THE_NAMESPACE_ITSELF = auto()
    INSTALLATION = auto()


@dataclass(frozen=True, eq=False)
class Input(Generic[R]):
    resource: Resource
    compact: Callable[[Json], R | None]
    reach: Reach = Reach.NAMESPACE
    labels: str = ""
    fields: str = ""
    metadata_only: bool = False
    needs_body: Callable[[Json], bool] | None = None  # which objects to fetch whole after all
    custom: bool = False  # its CRD may not be installed
    older: Resource | None = None  # another version to try


class Store(Generic[R]):
    def __init__(self) -> None:
        self.problem: str | None = "has not been read yet"
        self.absent = False
        self.records: dict[Key, R] = {}
        self.unreadable: set[Key] = set()
        self.by_scope: dict[Scope, dict[Key, R]] = {}

    def put(self, key: Key, record: R | None) -> set[Scope]:
        """Add, change or (with None) remove a record. Gives the scopes in which that made a difference."""
        old = self.records.pop(key, None)
        for scope in old.scopes if old else ():
            del self.by_scope[scope][key]
            if not self.by_scope[scope]:
                del self.by_scope[scope]
        if record:
            self.records[key] = record
            for scope in record.scopes:
                self.by_scope.setdefault(scope, {})[key] = record
        changed = set() if old == record else {scope for one in (old, record) if one for scope in one.scopes}
        if key in self.unreadable:
            self.unreadable.remove(key)
            changed.add(WHOLE_CLUSTER)
        return changed

    def put_unreadable(self, key: Key) -> set[Scope]:
        """Nobody can tell which scopes such an object belongs to, so it concerns them all when it comes or goes."""
        if key in self.unreadable:
            return set()
        changed = self.put(key, None)
        self.unreadable.add(key)
        return changed | {WHOLE_CLUSTER}


class Snapshot:
    def __init__(self, inputs: Iterable[Input[Any]]) -> None:
        self.stores: dict[Input[Any], Store[Any]] = {source: Store() for source in inputs}

    def __getitem__(self, source: Input[R]) -> Store[R]:
        return self.stores[source]


@dataclass(frozen=True, slots=True)
class View:
    """The snapshot as a check sees it in one scope."""

    snapshot: Snapshot
    scope: Scope

    @property
    def namespace(self) -> str:
        """Empty unless the scope is a namespace."""
        return self.scope if isinstance(self.scope, str) else ""

    def __getitem__(self, source: Input[R]) -> Collection[R]:
        store = self.snapshot[source]
        return (store.records if self.scope is WHOLE_CLUSTER else store.by_scope.get(self.scope, {})).values()

    def named(self, source: Input[R], name: str) -> R | None:
        """Looks up a cluster-scoped object, or an object in this view's namespace."""
        return self.snapshot[source].records.get((self.namespace if source.resource.namespaced else "", name))
