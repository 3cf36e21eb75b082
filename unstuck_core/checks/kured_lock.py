"""kured's reboot lock, held by a Node that no longer exists.

kured keeps the lock in an annotation of its DaemonSet, and the holder releases it after its reboot. If that Node is
replaced meanwhile and the lock has no TTL, no other Node is ever rebooted.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from unstuck_core.annotations import Mode
from unstuck_core.audit.check import Check, CheckSettings, Right
from unstuck_core.audit.findings import Finding, Fix, Patch, once_older_than
from unstuck_core.audit.inputs.cluster import NODES
from unstuck_core.audit.snapshot import Input, Record, View, identity
from unstuck_core.kube.resources import DAEMON_SET
from unstuck_core.objects import Json, annotations_of, maps_at, parse_time, text_at
from unstuck_core.settings import MINUTE, Duration, ModeWord
from unstuck_core.text import kubectl, quoted

ANNOTATION = "weave.works/kured-node-lock"


class KuredLockSettings(CheckSettings):
    mode: ModeWord = Mode.FIX
    after: Duration = 10 * MINUTE


@dataclass(frozen=True, slots=True)
class Locked(Record):
    lock: Json | None  # None if it cannot be read


def _locked(raw: Json) -> Locked | None:
    if (text := annotations_of(raw).get(ANNOTATION)) is None:
        return None
    try:
        lock = json.loads(text)
    except (ValueError, RecursionError):
        lock = None
    return Locked(*identity(raw), lock if isinstance(lock, dict) else None)


LOCKS = Input(DAEMON_SET, _locked, metadata_only=True)


def find(view: View, settings: KuredLockSettings, now: float) -> Iterator[Finding]:
    for locked in view[LOCKS]:
        target = locked.ref(DAEMON_SET)
        if locked.lock is None:
            remedy = kubectl(locked.namespace, "annotate", "daemonset", locked.name, f"{ANNOTATION}-")
            evidence = f"{ANNOTATION} is not the JSON that kured writes"
            yield Finding(target, locked.mode, "unreadable", evidence, None, f"if no reboot is under way: {remedy}")
            continue
        shared = isinstance(locked.lock.get("locks"), list)
        for entry in maps_at(locked.lock, "locks") if shared else [locked.lock]:
            node = text_at(entry, "nodeID")
            if node in ("", "manual") or entry.get("TTL") or view.named(NODES, node):
                continue  # a person holds it, it expires by itself, or its Node exists
            # Like kured, keep the annotation of a shared lock, with an empty list, when its last holder goes.
            rest = {**locked.lock, "locks": [one for one in locked.lock["locks"] if one != entry]} if shared else None
            patch = {"metadata": {"annotations": {ANNOTATION: rest and json.dumps(rest, separators=(",", ":"))}}}
            fix = Fix(f"released the lock of Node {quoted(node)}", (Patch(target, patch),))
            evidence = f"Node {quoted(node)} holds the reboot lock and does not exist; one that reboots may come back"
            taken = parse_time(entry.get("created"))
            not_before = once_older_than(settings.after, taken or 0)
            yield Finding(
                target,
                locked.mode,
                "node-gone",
                evidence,
                None,
                fix=fix,
                detail=f"{node} {taken}",
                not_before=not_before,
            )


CHECK = Check(
    id="kured-lock",
    settings=KuredLockSettings,
    examines=(LOCKS,),
    also_reads=(NODES,),
    find=find,
    rights_to_fix=(Right(DAEMON_SET, ("get", "patch")),),
    finds="kured's reboot lock, held by a Node that is gone",
    after_counts_from="when the auditor first misses the Node",
    fix="remove that Node from the lock",
    position=30,
)
