"""The config file. The chart's values schema is generated from this model."""

from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import durationpy
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from unstuck_core import documents, selectors
from unstuck_core.annotations import Accept, Mode, lowest
from unstuck_core.text import excerpt, quoted

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
_DURATION = r"0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w|y))+"


def parse_duration(value: Any) -> float:
    try:
        seconds: float = durationpy.from_str(str(value).strip()).total_seconds()
    except ValueError:
        seconds = -1
    if seconds < 0:
        raise ValueError(f"must be a duration such as 0s, 90s, 1h30m or 14d, not {quoted(str(value))}")
    return seconds


def _nearest(word: str, valid: list[str]) -> str:
    close = get_close_matches(word, valid, n=1, cutoff=0.5) or get_close_matches(word.lower(), valid, n=1)
    return f"; did you mean {close[0]}?" if close else f"; the choices are {', '.join(valid)}"


def _word_of(kind: type[Mode] | type[Accept]) -> BeforeValidator:
    def check(value: Any) -> str:
        word = "off" if value is False else str(value)  # YAML reads a bare `off` as false
        if word not in list(kind):
            raise ValueError(f"cannot be {quoted(word)}{_nearest(word, list(kind))}")
        return word

    return BeforeValidator(check)


def _selector(text: str) -> str:
    selectors.parse(text)
    return text


def _duration_schema(words: str = "") -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [{"type": "string", "pattern": f"^({words}{_DURATION})$"}, {"enum": [0]}]})


Duration = Annotated[float, BeforeValidator(parse_duration), _duration_schema()]
DurationOrForever = Annotated[
    float | None,
    BeforeValidator(lambda value: None if value == "forever" else parse_duration(value)),
    _duration_schema("forever|"),
]
ModeWord = Annotated[Mode, _word_of(Mode), WithJsonSchema({"enum": [*Mode, False]})]
AcceptWord = Annotated[Accept, _word_of(Accept), WithJsonSchema({"enum": [*Accept]})]
Word = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=to_camel, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in data.items() if value is not None or key not in known}


class StatefulSets(Section):
    mode: ModeWord = Mode.FIX
    accept: tuple[AcceptWord, ...] = ()
    owners: tuple[Word, ...] = ()
    rollback_window: Duration = DAY


class Budget(Section):
    fixes: Annotated[int, Field(ge=0, strict=True)] = 10
    per: Duration = 10 * MINUTE


class CheckSettings(Section):
    mode: ModeWord = Mode.REPORT
    after: Duration = DAY
    namespaces: tuple[Word, ...] = ("*",)


class ZtpLock(CheckSettings):
    mode: ModeWord = Mode.FIX
    after: Duration = 2 * MINUTE
    names: tuple[Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")], ...] = ("openshift-ztp-lock",)


class ReportAfterAnHour(CheckSettings):
    after: Duration = HOUR


class FixAfterTenMinutes(CheckSettings):
    mode: ModeWord = Mode.FIX
    after: Duration = 10 * MINUTE


class UnusedClaim(CheckSettings):
    after: Duration = 7 * DAY
    keep_labels: tuple[Annotated[str, AfterValidator(_selector)], ...] = ()


class OrphanedClaim(UnusedClaim):
    after: Duration = DAY
    keep_for: DurationOrForever = None


class ClusterApiMachine(CheckSettings):
    after: Duration = 30 * MINUTE
    incurable: tuple[Word, ...] = ()


class OpenshiftMachine(ClusterApiMachine):
    mode: ModeWord = Mode.FIX
    after: Duration = 15 * MINUTE


class Checks(Section):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))

    ztp_lock: ZtpLock = ZtpLock()
    helm_pending: ReportAfterAnHour = ReportAfterAnHour()
    kured_lock: FixAfterTenMinutes = FixAfterTenMinutes()
    terraform_lock: ReportAfterAnHour = ReportAfterAnHour()
    orphaned_claim: OrphanedClaim = OrphanedClaim()
    unused_claim: UnusedClaim = UnusedClaim()
    terminating_claim: FixAfterTenMinutes = FixAfterTenMinutes()
    released_volume: CheckSettings = CheckSettings()
    openshift_machine: OpenshiftMachine = OpenshiftMachine()
    cluster_api_machine: ClusterApiMachine = ClusterApiMachine()

    def of(self, check: str) -> CheckSettings:
        settings: CheckSettings = getattr(self, check.replace("-", "_"))
        return settings


class Config(Section):
    mode: ModeWord = Mode.FIX
    exclude_namespaces: tuple[Word, ...] = ()
    statefulsets: StatefulSets = StatefulSets()
    budget: Budget = Budget()
    checks: Checks = Checks()

    def excludes(self, namespace: str) -> bool:
        return matches_any(namespace, self.exclude_namespaces)

    def check_mode(self, check: str) -> Mode:
        return lowest(self.mode, self.checks.of(check).mode)

    def with_check(self, check: str, **settings: Any) -> "Config":
        changed = {check.replace("-", "_"): self.checks.of(check).model_copy(update=settings)}
        return self.model_copy(update={"checks": self.checks.model_copy(update=changed)})


def matches_any(name: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def load(path: Path | None) -> Config:
    found = documents.read_file(path, unique_keys=True) if path else []
    if not found:
        return Config()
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
            section: Any = Config
            for key in error["loc"][:-1]:
                section = next(field.annotation for field in section.model_fields.values() if field.alias == key)
            keys = [field.alias for field in section.model_fields.values()]
            return f"is not a config key{_nearest(str(error['loc'][-1]), keys)}"
        case "value_error":
            return str(error["ctx"]["error"])
        case "tuple_type":
            return "must be a list, such as [a, b]"
        case "model_type":
            return "must be a mapping of keys to values"
        case _:
            return f"is not valid: {error['msg'][0].lower()}{error['msg'][1:]}"
