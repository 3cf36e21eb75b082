"""What the auditor knows about the cluster.

Whole objects would take too much memory on a large cluster. So an `Input` says which objects to list and watch, and
cuts each one down to a `Record` of the few fields that checks read. A `Store` holds the records of one input, a
`Cache` holds every store, and a `View` shows a check the records of one scope.
"""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, TypeVar

from unstuck.audit.scopes import NO_NAMESPACE, WHOLE_CLUSTER, Scope
from unstuck.formats.annotations import Mode, mode_of
from unstuck.kube.objects import Json, parse_time
from unstuck.kube.resources import Ref, Resource

Key = tuple[str, str]  # an object's namespace and name
Identity = tuple[str, str, str, str, float, float | None, Mode]
FORBIDDEN = "forbidden"  # how a store's problem begins if RBAC is its cause
_NONE: dict[str, Any] = {}


@dataclass(frozen=True, slots=True)
class Record:
    """The fields that are kept of every object. An input subclasses this to keep more."""

    namespace: str
    name: str
    uid: str
    version: str = field(compare=False)  # a new resourceVersion alone is no reason to run a check again
    created: float
    deleted: float | None
    mode: Mode  # the highest mode that the object's own annotation allows

    @property
    def scopes(self) -> tuple[Scope, ...]:
        """The scopes whose checks see this record, and run again when it changes."""
        return (self.namespace or NO_NAMESPACE,)

    def ref(self, resource: Resource) -> Ref:
        return Ref(resource, self.namespace, self.name, self.uid, self.version)


def identity(raw: Json) -> Identity:
    """The fields of `Record`, in their order."""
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
    """Where an input must be listed when only one namespace is checked, as by `audit -n` or just before a fix."""

    NAMESPACE = auto()  # in that namespace
    CLUSTER = auto()  # everywhere, since objects outside the namespace bear on it
    CLUSTER_IF_ALLOWED = auto()  # everywhere, or only in that namespace if RBAC forbids more
    THE_NAMESPACE_ITSELF = auto()  # just the Namespace object
    INSTALLATION = auto()  # in kube-unstuck's own namespace, also when every namespace is checked


@dataclass(frozen=True, eq=False)
class Input(Generic[R]):
    """Which objects to read, and what to keep of each."""

    resource: Resource
    compact: Callable[[Json], R | None]  # makes an object's record, or returns None if no check cares about it
    reach: Reach = Reach.NAMESPACE
    labels: str = ""  # a label selector, for the API server to apply
    fields: str = ""  # a field selector
    metadata_only: bool = False
    needs_body: Callable[[Json], bool] | None = None  # with `metadata_only`, which objects to fetch whole after all
    custom: bool = False  # it is a custom resource, whose CRD may not be installed
    older: Resource | None = None  # another API version, to use if the cluster does not serve the first
    # All that `compact` reads besides the metadata without `managedFields`, such as "spec.volumes". If every input of a
    # request says so, the rest is not decoded, which is worth it for pods and Nodes. None stands for the whole object.
    reads: tuple[str, ...] | None = None


class Store(Generic[R]):
    def __init__(self) -> None:
        self.problem: str | None = "has not been read yet"  # why the records cannot be trusted now
        self.absent = False  # the CRD is not installed
        self.version = ""  # the records show every change up to this resourceVersion; empty during a list
        self.unreadable: set[Key] = set()  # the objects on which `compact` failed
        # Most records belong to their own namespace alone. For those, one index does for both look-ups.
        self._at_home: dict[str, dict[str, R]] = {}
        self._others: dict[Key, R] = {}
        self._others_by_scope: dict[Scope, dict[Key, R]] = {}

    @property
    def forbidden(self) -> bool:
        return (self.problem or "").startswith(FORBIDDEN)

    def get(self, key: Key) -> R | None:
        return self._at_home.get(key[0], _NONE).get(key[1]) or self._others.get(key)

    def known(self) -> Iterator[Key]:
        """The objects that have a record, and the unreadable ones."""
        yield from ((namespace, name) for namespace, names in self._at_home.items() for name in names)
        yield from (*self._others, *self.unreadable)

    def scopes(self) -> set[Scope]:
        return {*(namespace or NO_NAMESPACE for namespace in self._at_home), *self._others_by_scope}

    def within(self, scope: Scope) -> Collection[R]:
        if scope is WHOLE_CLUSTER:
            return [*(one for names in self._at_home.values() for one in names.values()), *self._others.values()]
        namespace = "" if scope is NO_NAMESPACE else scope
        at_home = self._at_home.get(namespace, _NONE).values() if isinstance(namespace, str) and scope else ()
        others = self._others_by_scope.get(scope)
        return [*at_home, *others.values()] if others else at_home

    def put(self, key: Key, record: R | None) -> set[Scope]:
        """Adds or changes a record, or removes it if it is None. Returns the scopes in which that made a difference."""
        changed: set[Scope] = set()
        old = self.get(key)
        if differs := old != record:
            changed.update(old.scopes if old else (), record.scopes if record else ())
        # A list repeats most records as they are, and to replace them all would leave the heap full of holes.
        if differs or (old and old.version) != (record and record.version):
            if old:
                self._remove(key, old)
            if record:
                self._add(key, record)
        if key in self.unreadable:
            self.unreadable.remove(key)
            changed.add(WHOLE_CLUSTER)
        return changed

    def _add(self, key: Key, record: R) -> None:
        if (scopes := record.scopes) == (key[0] or NO_NAMESPACE,):
            self._at_home.setdefault(key[0], {})[key[1]] = record
            return
        self._others[key] = record
        for scope in scopes:
            self._others_by_scope.setdefault(scope, {})[key] = record

    def _remove(self, key: Key, record: R) -> None:
        if self._others.pop(key, None):
            for scope in record.scopes:
                _remove_from(self._others_by_scope, scope, key)
        else:
            _remove_from(self._at_home, *key)

    def put_unreadable(self, key: Key) -> set[Scope]:
        """Nobody can tell which scopes such an object belongs to, so it concerns them all when it comes or goes."""
        if key in self.unreadable:
            return set()
        changed = self.put(key, None)
        self.unreadable.add(key)
        return changed | {WHOLE_CLUSTER}


def _remove_from(index: dict[Any, dict[Any, R]], group: Scope, key: Key | str) -> None:
    del index[group][key]
    if not index[group]:
        del index[group]


class Cache:
    def __init__(self, inputs: Iterable[Input[Any]]) -> None:
        self.stores: dict[Input[Any], Store[Any]] = {source: Store() for source in inputs}

    def __getitem__(self, source: Input[R]) -> Store[R]:
        return self.stores[source]


@dataclass(frozen=True, slots=True)
class View:
    """The cache as a check sees it in one scope."""

    cache: Cache
    scope: Scope

    @property
    def namespace(self) -> str:
        """Empty unless the scope is a namespace."""
        return self.scope if isinstance(self.scope, str) else ""

    def __getitem__(self, source: Input[R]) -> Collection[R]:
        return self.cache[source].within(self.scope)

    def named(self, source: Input[R], name: str, namespace: str = "") -> R | None:
        """Looks up a cluster-scoped object, or an object in a namespace, which is by default that of this view."""
        where = namespace or self.namespace
        return self.cache[source].get((where if source.resource.namespaced else "", name))

    def everywhere(self, source: Input[R]) -> Collection[R]:
        """All the objects of an input that has `Reach.CLUSTER`."""
        return self.cache[source].within(WHOLE_CLUSTER)

    def lacks(self, source: Input[Any]) -> bool:
        """Whether reading it is forbidden. A check runs all the same only for the resources in its `can_lack`."""
        return self.cache[source].forbidden
