import asyncio
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, replace

import click

from unstuck import text
from unstuck.audit.inputs.storage import Volume
from unstuck.changes import overview
from unstuck.changes.overview import Key, NotMade, ReplicaRow, UnderWay
from unstuck.cli import options
from unstuck.cli.output import render
from unstuck.cli.suggestions import Suggestions
from unstuck.errors import UnstuckError
from unstuck.kube.client import FIELD_MANAGER, Kube, unless
from unstuck.kube.objects import format_time

_Seen = tuple[list[UnderWay], bool, list[NotMade], list[Volume] | None]


@click.command("status")
@options.namespace("Only this namespace.")
@click.option(
    "--wait", is_flag=True, help="End only when no change is under way, and with 1 if the last one was not made."
)
@click.option("--timeout", metavar="D", default="30m", show_default=True, callback=options.DURATION, help="For --wait.")
@options.output
@options.install_namespace
@options.target
def command(
    target: options.Target, namespace: str | None, wait: bool, timeout: float, output: str, install_namespace: str
) -> None:
    """Show the changes under way, with their step, and the volumes set aside."""

    waited_for: set[Key] = set()
    hidden: list[str] = []
    completed = target.suggestions.completed

    async def look(kube: Kube, show: Callable[[str], None]) -> _Seen:
        hidden.extend(await overview.hidden_kinds(kube, namespace or ""))
        began = time.monotonic()
        while True:
            changes, complete = await overview.changes(kube, install_namespace, namespace or "")
            changes = [replace(one, waiting=completed(one.waiting)) for one in changes]
            waited = time.monotonic() - began
            if not (wait and changes and waited < timeout):
                break
            waited_for.update(one.key for one in changes)
            show("\n".join(map(_progress, changes)))
            await asyncio.sleep(min(max(0.2, waited / 10), 2, timeout - waited))
        under_way = {one.key for one in changes}
        ended = await overview.not_made(kube, namespace or "")
        not_made = [replace(one, why=completed(one.why)) for one in ended if one.key not in under_way]
        with unless(403):
            return changes, complete, not_made, await overview.set_aside(kube, namespace or "")
        return changes, complete, not_made, None

    with render.progress("", in_a_pipe=wait) as show:
        changes, complete, not_made, volumes = target.run(lambda kube: look(kube, show))
    if output == "json":
        render.as_json(
            {
                "changes": [
                    {key: value for key, value in asdict(one).items() if key != "replicas" or value} for one in changes
                ],
                "notMade": list(map(asdict, not_made)),
                "setAside": list(map(_as_json, volumes or ())),
            }
        )
    else:
        _print(changes, not_made, volumes or [], complete, target.suggestions)
    if hidden:
        render.line(
            f"Some pending changes may not be shown: that needs permission to list {' and '.join(hidden)}.", err=True
        )
    if volumes is None:
        render.line("Volumes are not shown: that needs permission to list persistentvolumes.", err=True)
    if not complete:
        raise UnstuckError(
            "changes past their first step are not shown: that needs permission to list events, "
            f"or secrets in {install_namespace}"
        )
    if changes and wait:
        render.line(f"Timed out after {text.age(timeout)}.", "red", err=True)
    missed = [one for one in not_made if wait and (one.unresolved or (one.key in waited_for and not one.cancelled))]
    for one in missed:
        render.line(text.printable(f"{one.title}: {one.why}"), "red", err=True)
        if one.unresolved:
            ours = (
                f"--field-selector=involvedObject.kind={one.kind},involvedObject.name={one.name},source={FIELD_MANAGER}"
            )
            render.line("Apply it again. If it is no longer wanted, remove the record of it:", err=True)
            render.line("  " + completed(text.kubectl(one.namespace, "delete", "events", ours)), err=True)
    sys.exit(bool(changes or missed))


def _progress(one: UnderWay) -> str:
    return text.printable(
        f"{one.title}: {', '.join(one.changes)}: {one.step}" + (f" ({one.waiting})" if one.waiting else "")
    )


def _cells(replica: ReplicaRow) -> tuple[str, ...]:
    copied = f"{text.size(replica.copied)} of {text.size(replica.total)}" if replica.total else ""
    estimate = text.rounded_up(replica.estimate) if replica.estimate else ""
    return replica.name, replica.phase, copied, estimate, text.age(replica.down) if replica.down else ""


def _as_json(volume: Volume) -> dict[str, object]:
    aside = volume.aside
    return {
        "namespace": volume.claim_namespace,
        "claim": aside.claim if aside else volume.claim,
        "volume": volume.name,
        "bytes": volume.size,
        "at": aside and format_time(aside.at),
        "problem": volume.newer_format,
    }


def _print(
    changes: list[UnderWay], not_made: list[NotMade], volumes: list[Volume], complete: bool, suggestions: Suggestions
) -> None:
    if changes:
        doing = [
            (one.kind, f"{one.namespace}/{one.name}", ",".join(one.changes), one.step, one.waiting) for one in changes
        ]
        render.block("\n".join(render.table([("KIND", "NAME", "CHANGE", "STEP", "WAITING BECAUSE"), *doing])))
        for one in (one for one in changes if one.replicas):
            head = f"REPLICA OF {one.namespace}/{one.name}", "PHASE", "COPIED", "ESTIMATE", "DOWN"
            render.block("\n".join(["", *render.table([head, *map(_cells, one.replicas)])]))
    elif complete:
        render.line("No change is under way.", "green")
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
