"""What a check declares about itself. The config, the chart's RBAC rules and the docs' tables all follow from this."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, ClassVar, Generic, TypeVar

from unstuck.audit.cache import Input, R, View
from unstuck.audit.findings import Bookkeeping, Finding
from unstuck.audit.inputs.cluster import NODES
from unstuck.audit.scopes import NO_NAMESPACE, WHOLE_CLUSTER, OnNode, Scope
from unstuck.config.settings import DAY, Duration, ModeWord, Section, Word
from unstuck.formats.annotations import Mode
from unstuck.kube.objects import Json, contains
from unstuck.kube.resources import Resource


class CheckSettings(Section):
    """The keys that every check has. A check subclasses this to change their defaults, or to add keys of its own."""

    mode: ModeWord = Mode.REPORT
    after: Duration = DAY
    namespaces: tuple[Word, ...] = ("*",)

    # The lists that `find` gets joined with the lists of the same name of every other check that names them here.
    shared_lists: ClassVar[tuple[str, ...]] = ()


S = TypeVar("S", bound=CheckSettings)


@dataclass(frozen=True, eq=False)
class InputPerEntry(Generic[R]):
    """One input for each entry of a list in the check's settings. While the list is empty, the chart grants nothing."""

    setting: str
    resource: Resource
    input_for: Callable[[Any], Input[R] | None]  # None for an entry that is about another resource
    entries_are_names: bool  # if so, the RBAC rules are narrowed to those `resourceNames`
    # For entries that are mappings: only those that contain this count, and this key of theirs is a name or a glob.
    where: Json | None = None
    name_at: str = ""
    # The cache finds an input's records by the input's identity, so each entry must always give the same one.
    _made: dict[Any, Input[R] | None] = field(default_factory=dict, init=False)

    def inputs(self, settings: CheckSettings) -> tuple[Input[R], ...]:
        listed = getattr(settings, self.setting)
        entries = dict.fromkeys(one for one in listed if not self.where or contains(one.model_dump(), self.where))
        self._made.update((entry, self.input_for(entry)) for entry in entries if entry not in self._made)
        return tuple(source for entry in entries if (source := self._made[entry]))


@dataclass(frozen=True, slots=True)
class Right:
    """RBAC verbs on a resource, or on just those objects that a setting lists."""

    on: Resource | InputPerEntry[Any]
    verbs: tuple[str, ...]
    subresource: str = ""

    @property
    def resource(self) -> Resource:
        return self.on.resource if isinstance(self.on, InputPerEntry) else self.on

    @property
    def rbac_name(self) -> str:
        return f"{self.resource.plural}/{self.subresource}".rstrip("/")

    def __str__(self) -> str:
        return f"{', '.join(self.verbs)} {self.rbac_name}"

    def as_review(self, namespace: str, name: str = "") -> Json:
        """The spec of a SubjectAccessReview. It asks about one verb."""
        (verb,) = self.verbs
        what = {"group": self.resource.group, "resource": self.resource.plural, "subresource": self.subresource}
        return {"resourceAttributes": {"verb": verb, **what, "namespace": namespace, "name": name}}


class About(Enum):
    """What one call of a check's `find` looks at."""

    NAMESPACE = auto()
    NODE = auto()
    CLUSTER = auto()

    def includes(self, scope: Scope) -> bool:
        if self is About.NAMESPACE:
            return isinstance(scope, str) or scope is NO_NAMESPACE
        return isinstance(scope, OnNode) if self is About.NODE else scope is WHOLE_CLUSTER


@dataclass(frozen=True, kw_only=True)
class Check(Generic[S]):
    id: str
    about: About = About.NAMESPACE
    # `audit -n` runs a check about the cluster unasked only if it has this. All its inputs must have `Reach.CLUSTER`.
    in_namespace_audits: bool = False
    settings: type[S]
    # The objects that it passes judgement on. It runs only where there is at least one of them.
    examines: tuple[Input[Any] | InputPerEntry[Any], ...]
    # What else it must know. If one of these cannot be read, the check is skipped rather than left to guess.
    also_reads: tuple[Input[Any] | InputPerEntry[Any], ...] = ()
    # If RBAC forbids only these, it still runs. It must then ask `View.lacks`, and fix nothing that they bear on.
    can_lack: tuple[Resource, ...] = ()
    # Whether a PVC in another namespace can bear on its fix, as a clone does. If not, none is listed before the fix.
    minds_clones: bool = True
    # A pure function of the objects, the settings and the time. It returns its fixes as data.
    find: Callable[[View, S, float], Iterable[Finding | Bookkeeping]]
    # The rights to report follow from the inputs. To fix, it also needs `get` on a finding's target and on whatever
    # it writes, because the executor reads each write back.
    rights_to_fix: tuple[Right, ...] = ()
    rights_if_ordered: tuple[Right, ...] = ()  # those that a finding with `ordered` needs, in any mode of the check
    rights_to_follow_up: tuple[Right, ...] = ()
    # Its cells in the table of docs/checks.md.
    finds: str
    after_counts_from: str
    fix: str = "none"
    # Its place in the output and the docs. Checks that give none come last, in the order of their ids.
    position: int = 1000

    @property
    def context(self) -> tuple[Input[Any] | InputPerEntry[Any], ...]:
        """What it reads besides the objects that it examines. An annotation on a Node can lower the mode there."""
        return (*self.also_reads, NODES) if self.about is About.NODE else self.also_reads

    @property
    def runs_for_a_namespace(self) -> bool:
        return self.about is About.NAMESPACE or self.in_namespace_audits

    def examined(self, settings: S) -> tuple[Input[Any], ...]:
        return _under(settings, self.examines)

    def consulted(self, settings: S) -> tuple[Input[Any], ...]:
        return _under(settings, self.context)


def _under(settings: CheckSettings, declared: Iterable[Input[Any] | InputPerEntry[Any]]) -> tuple[Input[Any], ...]:
    return tuple(
        source for one in declared for source in (one.inputs(settings) if isinstance(one, InputPerEntry) else (one,))
    )
