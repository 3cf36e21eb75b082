"""The output of `unstuck volumes`."""

import json
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import click
import msgspec

from unstuck import text
from unstuck.audit.inputs.storage import Volume
from unstuck.audit.only_copy import Assessment
from unstuck.cli.output import render
from unstuck.cli.suggestions import Suggestions
from unstuck.history.record import Phase
from unstuck.kube.objects import Json, format_time
from unstuck.moves.inventory import totals
from unstuck.moves.inventory.manifests import ManifestSource
from unstuck.moves.inventory.progress import ClaimProgress
from unstuck.moves.inventory.taking import ClaimRow, Inventory, VolumeRow
from unstuck.moves.inventory.totals import ClassTotals, Sum
from unstuck.moves.inventory.users import ClaimUser

_NONE = "-"
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_size = lru_cache(maxsize=1024)(text.size)


def print_inventory(inventory: Inventory, namespace: str, storage_class: str | None, suggestions: Suggestions) -> None:
    skip = bool(namespace)  # the column NAMESPACE
    if inventory.claims:
        head = ("NAMESPACE", "CLAIM", "SIZE", "CLASS", "STATUS", "WORKLOAD", "MANIFEST", "MOVE")
        _table([head[skip:], *(_claim_cells(one, suggestions)[skip:] for one in inventory.claims)])
    else:
        of_class = f" of the class {storage_class}" if storage_class else ""
        render.line(f"There is no claim{of_class} in {f'namespace {namespace}' if namespace else 'any namespace'}.")
    if inventory.set_aside:
        render.line()
        head = ("NAMESPACE", "VOLUME SET ASIDE", "CLAIM", "SIZE", "CLASS", "AGE", "ONLY COPY", "WHY")
        _table([head[skip:], *(_volume_cells(one)[skip:] for one in inventory.set_aside)])
    if by_class := totals.by_class(inventory):
        rows = [_total_cells(name or _NONE, one) for name, one in by_class.items()]
        rows += [_total_cells("(all)", totals.overall(inventory))] if len(rows) > 1 else []
        render.line()
        _table([("TOTAL OF CLASS", "CLAIMS", "CHANGING", "BEING FILLED", "SET ASIDE"), *rows])
    if any(not (one.assessment.may_be_only_copy or one.is_being_freed) for one in inventory.set_aside or ()):
        flags = (*(("-n", namespace) if namespace else ("-A",)), *(("--class", storage_class) if storage_class else ()))
        render.line()
        render.line(suggestions.completed(f"To free those that have a copy: {text.command('unstuck', 'free', *flags)}"))


def print_missing_rights(inventory: Inventory) -> None:
    if inventory.hidden:
        names = ", ".join(one.plural for one in inventory.hidden)
        render.line(f"Some workloads may not be shown: that needs permission to list {names}.", err=True)
    if inventory.set_aside is None:
        render.line("Volumes set aside are not shown: that needs permission to list persistentvolumes.", err=True)


def _table(rows: Sequence[Sequence[str]]) -> None:
    """There can be 30,000 rows. So they go in one write, and are not measured cell by cell if all is plain text."""
    everything = "".join(map("".join, rows))
    if everything.isascii() and everything.isprintable():
        *widths, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
        pattern = "".join(f"%-{width}s  " for width in widths) + "%s"
        click.echo("\n".join([(pattern % tuple(row)).rstrip() for row in rows]))
    else:
        click.echo("\n".join(render.table(rows)))


def _claim_cells(claim: ClaimRow, suggestions: Suggestions) -> tuple[str, ...]:
    return (
        claim.namespace,
        claim.name,
        _size(claim.size),
        claim.storage_class or _NONE,
        claim.phase,
        _users(claim.use.users),
        _source(claim.use.source, claim.namespace),
        suggestions.completed(_move(claim.move)) if claim.move else "",
    )


@lru_cache(maxsize=64)
def _users(users: tuple[ClaimUser, ...]) -> str:
    return text.some_of([f"{one.kind}/{one.name}" for one in users], 2) or _NONE


@lru_cache(maxsize=64)
def _source(source: ManifestSource | None, namespace: str) -> str:
    if not source:
        return _NONE
    name = source.name if source.namespace in ("", namespace) else f"{source.namespace}/{source.name}"
    return f"{source.kind} {name}" if source.tool == "operator" else f"{source.tool} {source.kind} {name}"


def _move(move: ClaimProgress) -> str:
    if move.position and move.phase is Phase.QUEUED:
        return f"queued #{move.position}"
    copied = f", {text.size(move.copied)} of {text.size(move.total)}" if move.total else ""
    return f"{move.step}{copied}" + (f": {move.waiting}" if move.waiting else "")


def volume_cells(volume: Volume) -> tuple[str, ...]:
    """Its name, its claim, its size, its class and its age."""
    aside = volume.aside
    return (
        volume.name,
        aside.claim if aside else volume.claim,
        _size(volume.size),
        volume.storage_class or _NONE,
        text.age(time.time() - aside.at) if aside else _NONE,
    )


def _volume_cells(row: VolumeRow) -> tuple[str, ...]:
    why = f"it is being freed; {row.assessment.why}" if row.is_being_freed else row.assessment.why
    only_copy = "may be" if row.assessment.may_be_only_copy else "no"
    return row.volume.claim_namespace, *volume_cells(row.volume), only_copy, why


def _total_cells(name: str, totals: ClassTotals) -> tuple[str, ...]:
    sums = totals.claims, totals.changing, totals.staging, totals.set_aside
    return name, *map(_sum, sums)


def _sum(one: Sum | None) -> str:
    return "?" if one is None else f"{one.count} ({text.size(one.bytes)})" if one.count else "0"


def print_json(inventory: Inventory, suggestions: Suggestions) -> None:
    set_aside = [
        volume_as_json(one.volume, one.assessment) | {"beingFreed": one.is_being_freed}
        for one in inventory.set_aside or ()
    ]
    whole = {
        "claims": [_claim_as_json(one, suggestions) for one in inventory.claims],
        "setAside": None if inventory.set_aside is None else set_aside,
        "totals": totals.overall(inventory),
        "totalsByClass": totals.by_class(inventory),
    }
    # Many times faster than `render.as_json`, but it leaves as they are the characters that could steer a terminal.
    encoded = msgspec.json.format(msgspec.json.encode(whole), indent=2).decode()
    click.echo(encoded if encoded.isascii() else _NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], encoded))


def _claim_as_json(claim: ClaimRow, suggestions: Suggestions) -> Json:
    return {
        "namespace": claim.namespace,
        "name": claim.name,
        "bytes": claim.size,
        "class": claim.storage_class,
        "status": claim.phase,
        "volume": claim.volume,
        "workloads": claim.use.users,
        "manifest": claim.use.source,
        "move": claim.move and replace(claim.move, waiting=suggestions.completed(claim.move.waiting)),
    }


def volume_as_json(volume: Volume, assessment: Assessment) -> Json:
    aside = volume.aside
    return {
        "volume": volume.name,
        "namespace": volume.claim_namespace,
        "claim": aside.claim if aside else volume.claim,
        "bytes": volume.size,
        "class": volume.storage_class,
        "at": aside and format_time(aside.at),
        "reclaimPolicy": aside and aside.reclaim_policy,
        "mayBeOnlyCopy": assessment.may_be_only_copy,
        "why": assessment.why,
    }
