"""What a move remembers in a journal. It is a stored format."""

from msgspec import UNSET, Struct, UnsetType, field

from unstuck.config.model import MoverSettings
from unstuck.formats import stored
from unstuck.kube.objects import Json


class MoverSpec(Struct, rename="camel"):
    """That section of the config, which `unstuck resume` does not have."""

    image: str
    image_pull_policy: str
    resources: Json

    @classmethod
    def of(cls, settings: MoverSettings) -> "MoverSpec":
        return cls(settings.image, settings.image_pull_policy, settings.model_dump()["resources"])


class Moving(Struct, rename="camel"):
    """What all turns share."""

    mover: MoverSpec
    by_hand: bool = False  # whose journal this is. No step reads it, since what differs is in the `Caller`.
    owner: tuple[int, int] | None = None  # of the files, if the pod template does not say who its containers run as
    refused_since: float | None = None
    began: bool = False  # the first turn has come
    moved: list[str] = []  # the holders that are on new volumes
    plain: dict[str, Json] = {}  # by name, each plain claim that gets a template's volume, as its deployer made it


class Swap(Struct):
    uid: str  # of the old claim
    staging: str
    old: Json  # the claim, as it is created on its old volume
    new: Json  # and on its new one


class SoFar(Struct, rename="camel"):
    """What the steps of a turn hand on to each other. It is forgotten if the turn starts over."""

    live: bool = False  # the files have been copied while the holder ran
    announced: bool = field(default=False, name="ReplicaCopying")
    was_up: bool = False
    swaps: list[Swap] = []
    began: str = ""  # when the copier started that made the last pass
    current: bool | UnsetType = UNSET  # whether the copies count. It is decided once the old claims are terminating.
    renames: list[tuple[Json, str]] = field(default=[], name="claims")  # each new claim, and who has its volume
    owners: dict[str, Json] = {}  # by claim, its ownerReference to the workload
    done: str = ""  # what the Event at the end is to say


class Turn(stored.ReplicaProgress, omit_defaults=False):
    """How far one holder has come."""

    called_off: bool = False
    held: str = ""  # `Usage.hold`, as it was when the holder was stopped
    so_far: SoFar = field(default_factory=SoFar, name="notes")
