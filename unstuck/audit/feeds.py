"""Sharing one list and one watch among all the inputs that ask the API server for the same objects.

Inputs share a request only if it selects exactly the same objects for each of them. Serving a narrow input from a
wider request would need more RBAC rights and more memory: a lock by name would become every ConfigMap. If one input
needs whole objects, the shared request fetches whole objects, for which RBAC asks no more than for their metadata.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from unstuck import logs
from unstuck.audit.cache import Cache, Input, Key, Reach, Store
from unstuck.audit.decoding import decoder_for
from unstuck.audit.scopes import WHOLE_CLUSTER, Scope
from unstuck.kube.objects import Json
from unstuck.kube.resources import Ref


class Feed:
    """The inputs that share a request. Each keeps its own fields of the objects, in its own store."""

    def __init__(self, stores: dict[Input[Any], Store[Any]]) -> None:
        self._stores = stores
        self.selection = next(iter(stores))  # they all select the same objects, so any one of them can say which
        self.metadata_only = all(source.metadata_only for source in stores)
        self.body_needed_if = [source.needs_body for source in stores if source.needs_body and self.metadata_only]
        self.decode = decoder_for([source.reads for source in stores])
        self._changed: defaultdict[Input[Any], set[Scope]] = defaultdict(set)

    def known_names(self) -> defaultdict[str, dict[str, None]]:
        """By namespace. A set of keys would take five times the memory."""
        names: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for store in self._stores.values():
            for namespace, name in store.known():
                names[namespace][name] = None
        return names

    def remove(self, names: dict[str, dict[str, None]]) -> None:
        for namespace, in_it in names.items():
            for name in in_it:
                self.put((namespace, name), None)

    def put(self, key: Key, raw: Json | None) -> None:
        """Adds or changes an object, or removes it if `raw` is None."""
        for source, store in self._stores.items():
            try:
                record = None if raw is None else source.compact(raw)
            except Exception as error:
                logs.bug("cannot read an object", error, object=str(Ref(source.resource, *key)))
                scopes = store.put_unreadable(key)
            else:
                scopes = store.put(key, record)
            if scopes:
                self._changed[source] |= scopes

    def set_absent(self, absent: bool) -> None:
        for store in self._stores.values():
            store.absent = absent

    @property
    def version(self) -> str:
        return self._stores[self.selection].version

    def set_version(self, version: str) -> None:
        for store in self._stores.values():
            store.version = version

    @property
    def problem(self) -> str | None:
        return self._stores[self.selection].problem

    def set_problem(self, problem: str | None) -> None:
        for source, store in self._stores.items():
            if store.problem != problem:
                store.problem = problem
                self._changed[source].add(WHOLE_CLUSTER)

    def take_changes(self) -> dict[Input[Any], set[Scope]]:
        """For each input, the scopes that have changed since the last call."""
        changed, self._changed = self._changed, defaultdict(set)
        return changed


def feeds_of(cache: Cache, namespace: str = "") -> list[Feed]:
    groups: defaultdict[Hashable, dict[Input[Any], Store[Any]]] = defaultdict(dict)
    for source, store in cache.stores.items():
        # When the whole cluster is read, every reach but that of the install namespace comes to the same request.
        reach = source.reach if namespace or source.reach is Reach.INSTALLATION else Reach.CLUSTER
        groups[source.resource, source.older, source.custom, reach, source.labels, source.fields][source] = store
    return list(map(Feed, groups.values()))
