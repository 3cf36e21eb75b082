import time

import click
import msgspec

from unstuck import text
from unstuck.cli import objects, options
from unstuck.cli.objects import Named
from unstuck.cli.output import render, replicas
from unstuck.errors import UnstuckError
from unstuck.history import reading
from unstuck.history.record import CHANGE, ChangeRecord
from unstuck.kube.client import Kube, unless
from unstuck.kube.objects import format_time, parse_time
from unstuck.kube.resources import CONFIG_MAP, LEASE, POD, VOLUME

_KINDS = (*objects.CHANGEABLE, VOLUME, POD, CONFIG_MAP, LEASE)


@click.command("history")
@objects.argument(_KINDS)
@objects.namespace
@objects.all_namespaces
@click.option(
    "--since", metavar="D", callback=options.DURATION, help="Only what was under way in this time, such as 7d."
)
@options.output
@options.install_namespace
@options.target
def command(
    target: options.Target,
    named: Named | None,
    namespace: str | None,
    all_namespaces: bool,
    since: float | None,
    output: str,
    install_namespace: str,
) -> None:
    """Show who asked for which change, move or fix, and how it ended. With an OBJECT, show each of its own in full."""
    scope, now = objects.scope_of(namespace, all_namespaces, named), time.time()

    def is_wanted(one: ChangeRecord) -> bool:
        is_its = not named or (one.spec.object.kind, one.spec.object.name) == (named.resource.kind, named.name)
        return is_its and (since is None or now - (parse_time(one.status.ended_at) or now) <= since)

    async def read(kube: Kube) -> tuple[list[ChangeRecord], str]:
        with unless(404):
            return await reading.select(kube, where := scope.namespace(kube), is_wanted), where
        raise UnstuckError(f"this cluster has no {CHANGE.full_name}. Install or upgrade kube-unstuck's chart first.")

    found, where = target.run(read)
    if output == "json":
        render.as_json({"records": [_as_json(one) for one in found]})
    elif not found:
        render.line(f"Nothing is recorded{f' in {where}' * bool(where)}{f' for {named.name}' if named else ''}.")
    elif named:
        for one in found:
            render.block(target.suggestions.completed("\n".join(_in_full(one))))
    else:
        head = "ASKED", "NAMESPACE", "OBJECT", "WHAT", "REQUESTER", "OUTCOME", "TOOK", "DOWN"
        render.block("\n".join(render.table([head, *map(_cells, found)])))


def _as_json(one: ChangeRecord) -> object:
    return msgspec.to_builtins({"namespace": one.namespace, "name": one.name, "spec": one.spec, "status": one.status})


def _cells(one: ChangeRecord) -> tuple[str, ...]:
    spec, status = one.spec, one.status
    asked, ended = parse_time(spec.requested_at) or 0, parse_time(status.ended_at)
    down = sum(replica.down_seconds for replica in status.replicas)
    return (
        format_time(asked),
        one.namespace,
        f"{spec.object.kind.lower()}/{spec.object.name}",
        ": ".join(filter(None, (spec.type.lower(), ",".join(spec.changes)))),
        spec.requester or "(unknown)",
        status.phase,
        text.age(ended - asked) if ended else "",
        text.age(down) if down else "",
    )


def _in_full(one: ChangeRecord) -> list[str]:
    (asked, _, _, what, requester, outcome, took, _), spec, status = _cells(one), one.spec, one.status
    rows = [
        ("asked", f"{asked} by {requester}" + f", with {spec.manager}" * bool(spec.manager)),
        ("change", spec.summary),
        ("accepted", ", ".join(spec.accepted)),
        ("outcome", outcome + f" after {took}" * bool(took) + f": {status.message}" * bool(status.message)),
        *(("left behind", f"{volume.name}, the volume of {volume.claim}") for volume in status.volumes_left),
    ]
    turns = replicas.as_table("REPLICA", status.replicas) if status.replicas else []
    details = render.table([(f"{key}:", value) for key, value in rows if value])
    return [text.printable(f"{one.name}  {what}"), *(f"  {line}" for line in (*details, *turns)), ""]
