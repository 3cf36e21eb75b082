"""Writing what `status` has found, as text or as JSON."""

import time
from collections import Counter
from dataclasses import asdict
from typing import Any

from unstuck import text
from unstuck.audit.inputs.storage import Volume
from unstuck.changes.overview import NotMade, UnderWay
from unstuck.cli.output import render, replicas
from unstuck.cli.suggestions import Suggestions
from unstuck.history.record import Phase
from unstuck.kube.objects import format_time

_WORDS = {Phase.OUTSIDE_WINDOW: "outside the window"}


def as_json(changes: list[UnderWay], not_made: list[NotMade], volumes: list[Volume]) -> None:
    render.as_json(
        {
            "changes": list(map(_change_as_json, changes)),
            "notMade": list(map(asdict, not_made)),
            "setAside": list(map(_volume_as_json, volumes)),
        }
    )


def _change_as_json(one: UnderWay) -> dict[str, Any]:
    keys = ("kind", "namespace", "name", "step", "changes", "waiting", "phase", "position", "record")
    turns = [
        {
            "name": turn.name,
            "phase": turn.phase,
            "copied": turn.copied_bytes,
            "total": turn.total_bytes,
            "down": turn.down_seconds,
            "estimate": turn.estimate_seconds,
        }
        for turn in one.replicas
    ]
    return {key: getattr(one, key) for key in keys} | ({"replicas": turns} if turns else {})


def _volume_as_json(volume: Volume) -> dict[str, object]:
    aside = volume.aside
    return {
        "namespace": volume.claim_namespace,
        "claim": aside.claim if aside else volume.claim,
        "volume": volume.name,
        "bytes": volume.size,
        "at": aside and format_time(aside.at),
        "problem": volume.newer_format,
    }


def stage_of(one: UnderWay) -> str:
    if one.position:
        return f"queued #{one.position}"
    return f"{one.step} (paused)" if one.phase is Phase.PAUSED else one.step


def in_one_line(changes: list[UnderWay]) -> str:
    phases = Counter(one.phase for one in changes)
    counts = (f"{phases[one]} {_WORDS.get(one, one.lower())}" for one in Phase if phases[one])
    return f"{text.count(len(changes), 'change')} under way: {', '.join(counts)}."


def print_changes(changes: list[UnderWay]) -> None:
    ordered = sorted(changes, key=lambda one: one.position or 0)
    doing = [
        (one.kind, f"{one.namespace}/{one.name}", ",".join(one.changes), stage_of(one), one.waiting) for one in ordered
    ]
    render.block("\n".join(render.table([("KIND", "NAME", "CHANGE", "STEP", "WAITING BECAUSE"), *doing])))
    for one in (one for one in changes if one.replicas):
        render.block("\n".join(["", *replicas.as_table(f"REPLICA OF {one.namespace}/{one.name}", one.replicas)]))
    if changes[1:]:
        render.block(f"\n{in_one_line(changes)}")


def print_what_is_left(not_made: list[NotMade], volumes: list[Volume], suggestions: Suggestions) -> None:
    if not_made:
        ended = [(one.title, one.at, one.why) for one in not_made]
        render.block("\n".join(["", *render.table([("LAST CHANGE NOT MADE", "AT", "WHY"), *ended])]), colour="yellow")
    if volumes:
        rows = [(one.name, text.size(one.size), *_age_and_undo(one, suggestions)) for one in volumes]
        render.block("\n".join(["", *render.table([("VOLUME SET ASIDE", "SIZE", "AGE", "TO BRING IT BACK"), *rows])]))


def _age_and_undo(volume: Volume, suggestions: Suggestions) -> tuple[str, str]:
    if not volume.aside:
        return "", volume.newer_format
    claim = volume.aside.claim
    beside = ("--as", f"{claim}-old", "--volume", volume.name) if volume.aside.moved else ()  # its name is in use
    undo = text.command("unstuck", "restore", "-n", volume.claim_namespace, claim, *beside)
    return text.age(time.time() - volume.aside.at), suggestions.completed(undo)
