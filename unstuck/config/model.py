"""The config file. Each check declares its own section, and the chart's values schema is generated from the whole."""

import math
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field, ValidationError, create_model
from pydantic_core import ErrorDetails

from unstuck import documents
from unstuck.audit.check import Check, CheckSettings
from unstuck.audit.checks import CHECKS
from unstuck.audit.expiry_settings import ExpirySettings
from unstuck.config.settings import (
    DAY,
    MINUTE,
    AcceptWord,
    Bandwidth,
    Duration,
    DurationOrForever,
    ModeWord,
    ObjectsWord,
    Section,
    Span,
    Word,
    nearest,
)
from unstuck.config.timings import Timings
from unstuck.config.window import Window
from unstuck.formats.annotations import Mode, lowest
from unstuck.kube.installation import DEFAULT_NAME
from unstuck.text import excerpt

_PROMETHEUS_OPERATOR = ("Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler")
# None is left to mean that the key was not given.
_ForeverAsInfinity = Annotated[DurationOrForever, AfterValidator(lambda given: math.inf if given is None else given)]


class StatefulSets(Section):
    mode: ModeWord = Mode.FIX
    accept: tuple[AcceptWord, ...] = ()
    owners: tuple[Word, ...] = _PROMETHEUS_OPERATOR
    rollback_window: Duration = DAY
    move_data: Annotated[bool, Field(strict=True)] = True


class MoveLimits(Section):
    max_down: Span = 10 * MINUTE
    at_once: Annotated[int, Field(ge=1, strict=True)] = 2
    at_once_per_node: Annotated[int, Field(ge=1, strict=True)] = 1
    window: Window = Window.model_construct()
    keep_old_for: _ForeverAsInfinity = None  # by default `keepFor` of the check orphaned-claim, under that check's mode


class HistorySettings(Section):
    keep_for: Span = 30 * DAY


class MoverSettings(Section):
    """The pod that copies a volume. The chart fills this in from its own values."""

    image: Word = f"{DEFAULT_NAME}:0.1.0"
    image_pull_policy: Literal["IfNotPresent", "Always", "Never"] = "IfNotPresent"
    resources: dict[Literal["requests", "limits"], dict[str, str]] = {  # noqa: RUF012
        "requests": {"cpu": "100m", "memory": "128Mi"},
        "limits": {"memory": "256Mi"},
    }
    bandwidth: Bandwidth = 0  # while the replica runs, in bytes a second; 0 is no limit


class Workloads(Section):
    """Deployments and DaemonSets."""

    mode: ModeWord | None = None  # by default that of the StatefulSets
    accept: tuple[AcceptWord, ...] = ()


class Budget(Section):
    fixes: Annotated[int, Field(ge=0, strict=True)] = 10
    per: Duration = 10 * MINUTE


def _field_name(check: str) -> str:
    return check.replace("-", "_")


def section_for(checks: Iterable[Check[Any]], base: type[Section] = Section) -> Any:
    """A config section with one key for each of these checks, which holds the settings that the check declares."""
    fields: dict[str, Any] = {
        _field_name(check.id): (check.settings, Field(check.settings.model_construct(), alias=check.id))
        for check in checks
    }
    return create_model("CheckSections", __base__=base, **fields)


class Checks(section_for(CHECKS)):  # type: ignore[misc]
    def of(self, check: str) -> CheckSettings:
        settings: CheckSettings = getattr(self, _field_name(check))
        return settings

    def in_effect(self, check: str) -> CheckSettings:
        """A check's settings, with the lists that it shares with other checks joined."""
        own = self.of(check)
        joined = {
            key: tuple(entry for _, other in self if key in other.shared_lists for entry in getattr(other, key))
            for key in own.shared_lists
        }
        return own.model_copy(update=joined) if joined else own


class Config(Section):
    mode: ModeWord = Mode.FIX
    exclude_namespaces: tuple[Word, ...] = ()
    statefulsets: StatefulSets = StatefulSets.model_construct()
    workloads: Workloads = Workloads.model_construct()
    objects: tuple[ObjectsWord, ...] | None = None  # by default all, in the mode of the StatefulSets
    moves: MoveLimits = MoveLimits.model_construct()
    mover: MoverSettings = MoverSettings.model_construct()
    history: HistorySettings = HistorySettings.model_construct()
    budget: Budget = Budget.model_construct()
    checks: Checks = Checks.model_construct()
    timings: Timings = Timings.model_construct()

    def excludes(self, namespace: str) -> bool:
        return matches_any(namespace, self.exclude_namespaces)

    def objects_mode(self, word: str) -> Mode:
        if self.objects is None:
            return lowest(self.mode, self.statefulsets.mode)
        return self.mode if word in self.objects else Mode.OFF

    def check_mode(self, check: str) -> Mode:
        """The highest that any of its findings can have."""
        settings = self.checks.of(check)
        is_ordered = self.moves.keep_old_for not in (None, math.inf) and isinstance(settings, ExpirySettings)
        return self.mode if is_ordered else lowest(self.mode, settings.mode)

    def settings_of(self, check: str) -> CheckSettings:
        """What its `find` gets."""
        settings = self.checks.in_effect(check)
        return settings.with_keep_old_for(self.moves.keep_old_for) if isinstance(settings, ExpirySettings) else settings

    def with_check(self, check: str, **settings: Any) -> "Config":
        changed = {_field_name(check): self.checks.of(check).model_copy(update=settings)}
        return self.model_copy(update={"checks": self.checks.model_copy(update=changed)})


def matches_any(name: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def load(path: Path | None) -> Config:
    return _validated(documents.read_file(path, unique_keys=True) if path else [])


def parse(text: str, source: str) -> Config:
    return _validated(documents.parse(text, source, unique_keys=True))


def _validated(found: list[documents.Document]) -> Config:
    if not found:
        return Config.model_construct()
    if len(found) > 1:
        raise found[1].error((), "a config file holds one document, and a second begins here")
    try:
        return Config.model_validate(found[0].data)
    except ValidationError as error:
        first = error.errors()[0]
        where = excerpt(".".join(map(str, first["loc"]))) or "the config"
        raise found[0].error(first["loc"], f"{where} {_explain(first)}") from None


def _explain(error: ErrorDetails) -> str:
    match error["type"]:
        case "extra_forbidden" | "invalid_key":
            section = _section_at(error["loc"][:-1])
            keys = [field.alias for field in section.model_fields.values()]
            return f"is not a config key{nearest(str(error['loc'][-1]), keys)}"
        case "value_error":
            return str(error["ctx"]["error"])
        case "missing":
            return "is missing"
        case "tuple_type":
            return "must be a list, such as [a, b]"
        case "model_type":
            return "must be a mapping of keys to values"
        case _:
            return f"is not valid: {error['msg'][0].lower()}{error['msg'][1:]}"


def _section_at(path: tuple[int | str, ...]) -> Any:
    section: Any = Config
    for key in path:
        if isinstance(key, str):  # a number is a position in a list
            section = next(field.annotation for field in section.model_fields.values() if field.alias == key)
        while inner := get_args(section):  # a list of sections, or an optional one
            section = inner[0]
    return section
