"""Finding the one object that `--object KIND/NAME` means, and the checks that can have something to say of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from unstuck.audit.cache import Input
from unstuck.audit.check import Check, InputPerEntry
from unstuck.audit.reader import Reader
from unstuck.errors import UnstuckError
from unstuck.kube.client import KubeError, Query
from unstuck.kube.resources import NAMESPACE, Ref, Resource
from unstuck.text import quoted, some_of


@dataclass(frozen=True)
class NamedObject:
    kind: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "NamedObject":
        kind, _, name = text.partition("/")
        # Some kinds take nearly any name. These characters would end a field selector or a path.
        if not (kind and name) or set(name) & set("/,=\\ "):
            raise ValueError(f"must be KIND/NAME, such as pvc/data-db-0, not {quoted(text)}")
        return cls(kind, name)

    def is_of(self, resource: Resource) -> bool:
        return resource.is_called(self.kind)

    def checks_among(self, checks: Sequence[Check[Any]]) -> list[Check[Any]]:
        if found := [check for check in checks if any(self.is_of(source.resource) for source in check.examines)]:
            return found
        kinds = sorted({source.resource.kind for check in checks for source in check.examines})
        raise UnstuckError(
            f"none of the chosen checks is about the kind {quoted(self.kind)}; they are about: {', '.join(kinds)}"
        )

    async def find(self, reader: Reader, checks: Sequence[Check[Any]], namespace: str) -> Ref:
        """It lists by name rather than gets, since an audit needs no other right."""
        found: list[Ref] = []
        refusals: list[KubeError] = []
        sources = {one.resource: one for check in checks for one in check.examines if self.is_of(one.resource)}
        for resource, source in sources.items():
            try:
                found += await self._of_one_resource(reader, source, namespace)
            except KubeError as error:
                if error.status != 403:
                    raise
                refusals.append(KubeError(403, f"cannot look for {resource.kind} {self.name}: {error}"))
        if not found:
            where = f" in namespace {namespace}" if namespace and any(one.namespaced for one in sources) else ""
            missing = UnstuckError(f"there is no {next(iter(sources)).kind} {quoted(self.name)}{where}")
            raise next(iter(refusals), missing)
        if len(found) > 1:
            choices = some_of([f"{one.resource.full_name} in {one.namespace}" for one in found])
            raise UnstuckError(f"{self.kind}/{self.name} is not one object: {choices}. Choose with -n or --check.")
        return found[0]

    async def _of_one_resource(
        self, reader: Reader, source: Input[Any] | InputPerEntry[Any], namespace: str
    ) -> list[Ref]:
        if not (resource := source.resource if isinstance(source, InputPerEntry) else await reader.served(source)):
            return []
        if resource == NAMESPACE:  # a namespace's own roles allow its `get`, and no `list`
            objects = [one] if (one := await reader.kube.get(Ref(NAMESPACE, "", self.name))) else []
        else:
            by_name = Query(resource, namespace, fields=f"metadata.name={self.name}", metadata_only=True)
            objects = await reader.kube.select(by_name)
        return [Ref.to(resource, one) for one in objects]
