"""kured's reboot lock, taken by a Node that no longer exists.

kured keeps the lock in an annotation of its DaemonSet, and the holder releases it after its reboot. If that Node is
replaced meanwhile and the lock has no TTL, no other Node is ever rebooted.

People also take the lock, under any name, to keep Nodes from rebooting. kured's own entries always have `metadata`.
When it writes a shared lock it gives that to a person's entry as well, but with a `created` of zero.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from unstuck.audit.cache import Input, Record, View, identity
from unstuck.audit.check import Check, CheckSettings, Right
from unstuck.audit.findings import Finding, Fix, Patch, once_older_than
from unstuck.audit.inputs.cluster import NODES
from unstuck.config.settings import MINUTE, Duration, ModeWord
from unstuck.formats.annotations import Mode
from unstuck.kube.managed_fields import entries_of
from unstuck.kube.objects import Json, annotations_of, dig, maps_at, parse_time, text_at
from unstuck.kube.resources import DAEMON_SET
from unstuck.text import kubectl, quoted

ANNOTATION = "weave.works/kured-node-lock"
_NO_TIME = "0001-01-01T00:00:00Z"
_BY_HAND = ("kubectl-annotate", "kubectl-edit", "kubectl-patch")  # field managers


class KuredLockSettings(CheckSettings):
    mode: ModeWord = Mode.FIX
    after: Duration = 10 * MINUTE


@dataclass(frozen=True, slots=True)
class Locked(Record):
    lock: Json | None  # None if it cannot be read
    edited_by_hand: bool


def _locked(raw: Json) -> Locked | None:
    if (text := annotations_of(raw).get(ANNOTATION)) is None:
        return None
    try:
        lock = json.loads(text)
    except (ValueError, RecursionError):
        lock = None
    path = "fieldsV1", "f:metadata", "f:annotations", f"f:{ANNOTATION}"
    by_hand = any(one.get("manager") in _BY_HAND and dig(one, *path) is not None for one in entries_of(raw))
    return Locked(*identity(raw), lock if isinstance(lock, dict) else None, by_hand)


LOCKS = Input(DAEMON_SET, _locked, metadata_only=True)


def find(view: View, settings: KuredLockSettings, now: float) -> Iterator[Finding]:
    for locked in view[LOCKS]:
        if locked.lock is None:
            evidence = f"{ANNOTATION} is not the JSON that kured writes"
            remedy = f"if no reboot is under way: {_annotate(locked, None)}"
            yield Finding(locked.ref(DAEMON_SET), locked.mode, "unreadable", evidence, None, remedy)
            continue
        for entry in maps_at(locked.lock, "locks") if _is_shared(locked.lock) else [locked.lock]:
            node = text_at(entry, "nodeID")
            # kured's manual calls a lock `manual` that is meant to stay, and one with a TTL expires by itself.
            if not (node in ("", "manual") or entry.get("TTL") or view.named(NODES, node)):
                yield _held_by_no_node(locked, entry, _without(locked.lock, entry), settings.after)


def _held_by_no_node(locked: Locked, entry: Json, rest: str | None, after: float) -> Finding:
    target, node = locked.ref(DAEMON_SET), text_at(entry, "nodeID")
    taken = None if entry.get("created") == _NO_TIME else parse_time(entry.get("created"))
    found = partial(Finding, target, locked.mode, detail=f"{node} {taken}")
    if locked.edited_by_hand or "metadata" not in entry or entry.get("created") == _NO_TIME:
        evidence = f"{quoted(node)} holds the reboot lock and is no Node; the lock was written by hand"
        return found("taken-by-hand", evidence, taken, f"if Nodes may reboot again: {_annotate(locked, rest)}")
    patch = Patch(target, {"metadata": {"annotations": {ANNOTATION: rest}}})
    fix = Fix(f"released the lock of Node {quoted(node)}", (patch,))
    evidence = f"Node {quoted(node)} holds the reboot lock and does not exist; one that reboots may come back"
    return found("node-gone", evidence, None, fix=fix, not_before=once_older_than(after, taken or 0))


def _is_shared(lock: Json) -> bool:
    return isinstance(lock.get("locks"), list)


def _without(lock: Json, entry: Json) -> str | None:
    """Like kured, this keeps the annotation of a shared lock, with an empty list, when its last holder goes."""
    if not _is_shared(lock):
        return None
    return json.dumps({**lock, "locks": [one for one in lock["locks"] if one != entry]}, separators=(",", ":"))


def _annotate(locked: Locked, value: str | None) -> str:
    change = (f"{ANNOTATION}-",) if value is None else ("--overwrite", f"{ANNOTATION}={value}")
    return kubectl(locked.namespace, "annotate", "daemonset", locked.name, *change)


CHECK = Check(
    id="kured-lock",
    settings=KuredLockSettings,
    examines=(LOCKS,),
    also_reads=(NODES,),
    find=find,
    rights_to_fix=(Right(DAEMON_SET, ("get", "patch")),),
    finds="kured's reboot lock, taken by a Node that is gone",
    after_counts_from="when the auditor first misses the Node",
    fix="remove that Node from the lock",
    position=30,
)
