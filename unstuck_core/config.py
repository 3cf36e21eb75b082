"""The config file. The chart's values schema is generated from this model."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    ValidationError,
)
from pydantic_core import ErrorDetails

from unstuck_core import documents, selectors
from unstuck_core.annotations import Mode, lowest
from unstuck_core.settings import (
    DAY,
    HOUR,
    MINUTE,
    AcceptWord,
    Duration,
    DurationOrForever,
    ModeWord,
    Section,
    Word,
    nearest,
)
from unstuck_core.text import excerpt
from unstuck_core.timings import Timings


def _selector(text: str) -> str:
    selectors.parse(text)
    return text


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
    timings: Timings = Timings()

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
            return f"is not a config key{nearest(str(error['loc'][-1]), keys)}"
        case "value_error":
            return str(error["ctx"]["error"])
        case "tuple_type":
            return "must be a list, such as [a, b]"
        case "model_type":
            return "must be a mapping of keys to values"
        case _:
            return f"is not valid: {error['msg'][0].lower()}{error['msg'][1:]}"
