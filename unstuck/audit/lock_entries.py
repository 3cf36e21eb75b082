"""An entry of the list `checks.custom-lock.locks`. A mistake there could delete the wrong object, so it is strict."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, model_validator

from unstuck.config.settings import Duration, Section
from unstuck.kube.objects import is_name
from unstuck.text import quoted

_WILDCARD = re.compile(r"[*?]|\[!?[a-z0-9.-]+\]")
_SOURCE = re.compile(r"spec\.holderIdentity|data\.[\w.-]+|metadata\.(annotations|labels)\.[\w./-]+", re.ASCII)


def _glob(text: str) -> str:
    if not is_name(_WILDCARD.sub("x", text)):
        raise ValueError(f"must be a name or a glob, such as deploy-lock or migrate-*, not {quoted(text)}")
    if not _WILDCARD.sub("", text).strip(".-"):
        raise ValueError(f"cannot be {quoted(text)}, which would take nearly every object for a lock")
    return text


def _source(text: str) -> str:
    if not _SOURCE.fullmatch(text):
        forms = "data.KEY, spec.holderIdentity, metadata.annotations.KEY or metadata.labels.KEY"
        raise ValueError(f"must be {forms}, not {quoted(text)}")
    return text


class LockHolder(Section):
    kind: Literal["Pod", "Job", "Node"]
    source: Annotated[str, AfterValidator(_source)] = Field(alias="from")

    @property
    def path(self) -> tuple[str, ...]:
        """The last key may have dots of its own."""
        return tuple(self.source.split(".", 2 if self.source.startswith("metadata.") else 1))


class LockEntry(Section):
    kind: Literal["ConfigMap", "Lease"]
    name: Annotated[str, AfterValidator(_glob)]
    holder: LockHolder | None = None
    max_age: Duration | None = None

    @property
    def is_glob(self) -> bool:
        return bool(_WILDCARD.search(self.name))

    @model_validator(mode="after")
    def _can_go_stale(self) -> "LockEntry":
        if not self.holder and self.max_age is None:
            raise ValueError("needs a holder or a maxAge, or nothing could tell when the lock is stale")
        if self.holder and self.holder.path[0] == ("spec" if self.kind == "ConfigMap" else "data"):
            raise ValueError(f"has holder.from: {self.holder.source}, but a {self.kind} has no such field")
        return self
