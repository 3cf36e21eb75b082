"""The annotations that kube-unstuck reads and writes, and the words that users put in them."""

from enum import StrEnum

from unstuck.kube.objects import Json, annotations_of, digest

PREFIX = "kube-unstuck.io/"
MODE = PREFIX + "mode"
ACCEPT = PREFIX + "accept"
MAX_DOWN = PREFIX + "max-down"
PENDING = PREFIX + "pending"
PREVIOUS = PREFIX + "previous"
UNUSED_SINCE = PREFIX + "unused-since"
REMOVING = PREFIX + "removing"
SET_ASIDE = PREFIX + "set-aside"
KEPT = PREFIX + "kept"  # the same record, on a volume that still has its PVC
GROWN_FROM = PREFIX + "grown-from"  # the size that a plain claim asked for before `unstuck grow`
RESTORED_FROM = PREFIX + "restored-from"
MANAGED_FIELDS = PREFIX + "managed-fields"
DECIDING = PREFIX + "deciding"  # a label
PAUSED = PREFIX + "paused"
MOVE = PREFIX + "move"  # a label on all that a move makes for the time being, and a finalizer on what must wait for it
HELD = PREFIX + "held"  # a label on a pod or a plain claim that has that finalizer
ALIVE = PREFIX + "alive"  # on what `unstuck move` holds. It changes for as long as the command runs.
CANCEL = PREFIX + "cancel"  # its value names the change, so that it never reaches a later one
RENAMED_FROM = PREFIX + "renamed-from"
RECLAIM_POLICY = PREFIX + "reclaim-policy"
RETAINED = PREFIX + "retained"  # on what says `Retain` only for our sake: a label on a volume, an annotation on a set
UNPRUNED = PREFIX + "unpruned"  # what an object had in place of our marks against pruning
RENAMING = PREFIX + "renaming"  # a label on a PVC that a change gives, or has given, another name
ORIGINAL_LABELS = PREFIX + "original-labels"  # on a pod that was relabelled for a new selector
NO_RECORD: Json = {SET_ASIDE: None, KEPT: None}  # as a merge patch of a volume's annotations
_MAX_BYTES = 256 << 10


class Mode(StrEnum):
    OFF = "off"
    REPORT = "report"
    FIX = "fix"


class Accept(StrEnum):
    RESTART_PODS = "restart-pods"
    NEW_CLAIMS_ONLY = "new-claims-only"
    LEAVE_DATA = "leave-data"
    MOVE_DATA = "move-data"
    RECREATE = "recreate"


class By(StrEnum):
    """Who makes a move."""

    AUDITOR = "auditor"
    COMMAND = "command"


def fit(notes: Json) -> bool:
    """Whether the API server takes this much in one object's annotations."""
    return sum(len(f"{key}{value}".encode()) for key, value in notes.items()) <= _MAX_BYTES


def mark_for(name: str, by: By = By.AUDITOR) -> str:
    """The value of the labels on all that a move of this set makes. A set's name may be too long for one."""
    return f"{by}-{digest(name)[:16]}"


def lowest(*modes: Mode) -> Mode:
    return Mode.OFF if Mode.OFF in modes else Mode.REPORT if Mode.REPORT in modes else Mode.FIX


def mode_of(obj: Json | None) -> Mode:
    """The most that an object allows. A misspelt value was meant to hold something back, so it counts as `report`."""
    value = annotations_of(obj).get(MODE)
    if value is None:
        return Mode.FIX
    return {"fix": Mode.FIX, "off": Mode.OFF, "false": Mode.OFF}.get(str(value).strip().lower(), Mode.REPORT)


def with_implied(words: set[str]) -> set[str]:
    restarts = words & {Accept.LEAVE_DATA, Accept.MOVE_DATA} or templates_to_leave(words)
    return words | {Accept.RESTART_PODS} if restarts else words


def to_leave(template: str) -> str:
    """The acceptance `leave-data`, for one claim template alone."""
    return f"{Accept.LEAVE_DATA}:{template}"


def templates_to_leave(words: set[str]) -> set[str]:
    return {word.removeprefix(to_leave("")) for word in words if word.startswith(to_leave(""))}


def accept_words(obj: Json) -> set[str]:
    words = annotations_of(obj).get(ACCEPT)
    return {word.strip() for word in str(words).split(",")} - {""} if words else set()
