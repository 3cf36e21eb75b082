"""What a move remembers in a journal. It is a stored format."""

from enum import StrEnum

from msgspec import UNSET, Struct, UnsetType, field

from unstuck.config.model import Config, MoveLimits, MoverSettings
from unstuck.formats import stored
from unstuck.kube.objects import Json

_SHORTEST_PAUSE_SECONDS, _PAUSE_SHARE = 0.15, 0.05


class MoverSpec(Struct, rename="camel"):
    """That section of the config, which `unstuck resume` does not have."""

    image: str
    image_pull_policy: str
    resources: Json
    bandwidth: int = 0

    @classmethod
    def of(cls, settings: MoverSettings) -> "MoverSpec":
        return cls(settings.image, settings.image_pull_policy, settings.model_dump()["resources"], settings.bandwidth)


class Deaths(Struct):
    """Of one holder's movers."""

    counted: int = 0  # those that bring the move nearer to failing
    last: str = ""  # the UID of the last mover that died, so that none is counted twice
    furthest: int = 0  # the most bytes that had been copied by then


class Destination(Struct, rename="camel", omit_defaults=True):
    """Where `unstuck move` was told to take the data. Each that is set narrows the choice of Nodes."""

    off_node: str = ""
    off_zone: str = ""
    to_node: str = ""


class Leaving(Struct):
    """A move whose claims stay as they are, but for the place of their volumes."""

    destination: Destination
    terms: list[Json]  # the same as `nodeSelectorTerms`, from the labels that the Nodes had when the move began
    volumes: list[str]  # the PersistentVolumes that were then out of the destination's reach. Their claims are due.


class Way(Struct, rename="camel", omit_defaults=True):
    """What has been found out about copying one holder's volumes."""

    apart: bool = False  # the new ones cannot be on its Node
    cannot_share: str = ""  # why no mover can mount the old ones while it runs
    has_shared: bool = False  # one has done so
    node: str = ""  # where the scheduler has put its mover, if they are apart
    grouped: str = ""  # a digest of the staging claims to whose volumes the kubelet has applied its fsGroup


class TicketState(StrEnum):
    OUT = "out"  # it asks for nothing just now
    QUEUED = "queued"
    PLACED = "placed"  # it has one of the cluster's places, and waits for its Nodes
    RUNNING = "running"


class Ticket(Struct, rename="camel"):
    """A move's place in the queue. A new leader makes the queue again from these."""

    since: float
    state: TicketState = TicketState.OUT
    nodes: list[str] = []  # on which the turn copies, or is to
    gave_up: str = ""  # what it waited for when it let others go first

    @property
    def has_place(self) -> bool:
        return self.state in (TicketState.PLACED, TicketState.RUNNING)


class Moving(Struct, rename="camel"):
    """What all turns share."""

    mover: MoverSpec
    max_down: float = MoveLimits.model_construct().max_down  # from the config too
    by_hand: bool = False  # whose journal this is. No step reads it, since what differs is in the `Caller`.
    owner: tuple[int, int] | None = None  # of the files, if the pod template does not say who its containers run as
    refused_since: float | None = None
    began: bool = False  # the first turn has come
    moved: list[str] = []  # the holders that are on new volumes
    plain: dict[str, Json] = {}  # by name, each plain claim that gets a template's volume, as its deployer made it
    deaths: dict[str, Deaths] = {}  # by holder. A mover can die in the step `stage`, before there is a turn.
    ways: dict[str, Way] = {}  # by holder
    leaving: Leaving | None = None
    claims: dict[str, str] = {}  # the plain claims that are held themselves, each with its old volume
    ticket: Ticket | None = None
    sizes: dict[str, int] = {}  # by holder, the bytes that its old volumes could hold

    @classmethod
    def of(cls, config: Config) -> "Moving":
        return cls(MoverSpec.of(config.mover), config.moves.max_down)


class Swap(Struct):
    uid: str  # of the old claim
    staging: str
    old: Json  # the claim, as it is created on its old volume
    new: Json  # and on its new one


class SoFar(Struct, rename="camel"):
    """What the steps of a turn hand on to each other. It is forgotten if the turn starts over."""

    live: bool = False  # the files have been copied while the holder ran
    announced: bool = field(default=False, name="ReplicaCopying")
    mover: str = ""  # the UID of the pod that copies, by which its deletion is noticed
    reader: str = ""  # and of the one that reads for it, on another Node
    let_back: list[str] = []  # the taints, as of a cordon, that would keep the holder from returning to its old volumes
    starts_over: str = ""  # why, from the moment that this is decided
    was_up: bool = False
    swaps: list[Swap] = []
    began: str = ""  # when the copier started that made the last pass
    current: bool | UnsetType = UNSET  # whether the copies count. It is decided once the old claims are terminating.
    renames: list[tuple[Json, str]] = field(default=[], name="claims")  # each new claim, and who has its volume
    owners: dict[str, Json] = {}  # by claim, its ownerReference to the workload
    closed: dict[str, Json] = {}  # each plain claim that the hold is for, as it was last seen
    deleted: list[str] = []  # those that it may have deleted. Any other that goes is meant to.
    stopped: bool = False  # all their pods have
    reopened: list[str] = []  # those that have been created again
    done: str = ""  # what the Event at the end is to say


class Turn(Struct, rename="camel"):
    """How far one holder has come."""

    step: str = ""  # empty until its turn has come
    copied: int = 0  # in bytes
    total: int = 0
    down_since: float | None = None
    down_before: float = 0  # the seconds for which it was down, but for those since `down_since`
    estimate: float | None = None  # the seconds for which it is, or was, expected to be down
    called_off: bool = False
    held: str = ""  # `Usage.hold`, as it was when the holder was stopped
    so_far: SoFar = field(default_factory=SoFar, name="notes")
    furthest: int = 0  # the most that `copied` has been
    last_pass: float | None = None  # the seconds that the copier expects it to take
    restart: float = 0  # `Usage.restart`, as it was before the holder was stopped
    overran: float = 0  # the limit on the time down for which it was last released
    not_kept: str = ""  # the copier's sentence on what the new volumes lack, escaped

    @property
    def is_under_way(self) -> bool:
        return self.step not in ("", stored.FINISH)

    def seconds_down(self, now: float) -> float:
        return self.down_before + (max(now - self.down_since, 0) if self.down_since else 0)

    def patience(self, now: float) -> float:
        """The longest pause between two looks at a holder that is down, since each pause adds to that."""
        return max(_SHORTEST_PAUSE_SECONDS, (now - (self.down_since or now)) * _PAUSE_SHARE)

    def expect(self, last_pass: float | None, restart: float) -> None:
        # An int would be stored as other text than was read, and so cause a write at every try.
        self.last_pass, self.restart = last_pass, float(restart)
        self.estimate = None if last_pass is None else round(last_pass + restart, 1)
