import asyncio
import sys
from typing import Any

import click

from unstuck import manifests, options, planning, render
from unstuck.planning import Plan
from unstuck_core.decisions import messages
from unstuck_core.decisions.decision import RESTARTING, Verdict
from unstuck_core.decisions.inquiry import Inquiry
from unstuck_core.installation import DEFAULT_NAME, Installation
from unstuck_core.kube.client import Kube
from unstuck_core.kube.resources import STATEFUL_SET, Ref
from unstuck_core.objects import name_of, namespace_of
from unstuck_core.sets.decide import RULES

_COLOURS = {Verdict.ALLOW: "green", Verdict.REWRITE: "cyan", Verdict.REFUSE: "red"}


@click.command("plan")
@click.option(
    "-f",
    "--filename",
    "new",
    metavar="NEW",
    required=True,
    multiple=True,
    help="A file, a folder, or - for stdin; repeatable.",
)
@click.option("--from", "old", metavar="OLD", multiple=True, help="Compare with these manifests, and use no cluster.")
@options.namespace("For manifests that name no namespace.")
@options.output
@options.install_namespace
@click.option(
    "--name",
    default=DEFAULT_NAME,
    show_default=True,
    callback=options.NAME,
    help="What the installation's objects are called.",
)
@options.target
def command(
    target: options.Target,
    new: tuple[str, ...],
    old: tuple[str, ...],
    namespace: str | None,
    output: str,
    install_namespace: str,
    name: str,
) -> None:
    """Show what would happen to each StatefulSet in the manifests. Changes nothing."""
    if (*new, *old).count("-") > 1:
        raise click.UsageError("standard input can be read only once")
    # Files first, so that a bad one is reported with or without a cluster.
    wanted = manifests.stateful_sets(new, namespace or "")

    async def offline() -> list[Plan]:
        before = manifests.stateful_sets(old, namespace or "")
        pairs = [(manifests.twin(before, key), one) for key, one in wanted.items()]
        return [
            await planning.plan(was, manifests.placed(one, namespace_of(was or {}) or "default"), target.config, None)
            for was, one in pairs
        ]

    async def live(kube: Kube) -> list[Plan]:
        read = planning.reading_from(Inquiry(kube, Installation(install_namespace, name), target.config))
        sets = [manifests.placed(one, kube.credentials.namespace) for one in wanted.values()]
        return [
            await planning.plan(await kube.get(Ref.to(STATEFUL_SET, one)), one, target.config, read) for one in sets
        ]

    plans = asyncio.run(offline()) if old else target.run(live)
    if output == "json":
        render.as_json({"statefulsets": list(map(_as_json, plans))})
    else:
        for plan in plans:
            _print(plan)
        if not plans:
            render.line("The manifests hold no StatefulSet.")
    sys.exit(any(plan.decision.verdict is Verdict.REFUSE for plan in plans))


def _restarts(plan: Plan) -> bool:
    return any(ruling.effect in RESTARTING for ruling in plan.decision.rulings)


def _summary(plan: Plan) -> str:
    if plan.decision.verdict is Verdict.ALLOW:
        return "It does not exist yet, and is created." if plan.is_new else "No immutable field changes."
    return plan.decision.message


def _as_json(plan: Plan) -> dict[str, Any]:
    decision = plan.decision
    assumed = f"\nAssumed: {'; '.join(plan.assumed)}." if plan.assumed else ""
    return {
        "namespace": namespace_of(plan.statefulset),
        "name": name_of(plan.statefulset),
        "verdict": decision.verdict,
        "changes": [
            {"change": one.change, "field": one.field, "old": one.old, "new": one.new} for one in decision.differences
        ],
        "message": _summary(plan) + assumed,
        "restartsPods": _restarts(plan) or plan.template_changes,
        "needs": sorted({ruling.needs for ruling in decision.rulings if ruling.needs}),
        "assumed": plan.assumed,
    }


def _print(plan: Plan) -> None:
    decision = plan.decision
    render.line(f"{RULES.title(plan.statefulset)}: {decision.verdict}", _COLOURS[decision.verdict], bold=True)
    rows = [(one.change, one.field, " -> ".join(messages.values_of(one))) for one in decision.differences]
    for index, row in enumerate(render.table(rows, "  ")):
        render.line(row)
        if decision.rulings:
            ruling = decision.rulings[index]
            render.line(f"    {ruling.effect}" + (f" (needs {ruling.needs})" if ruling.needs else ""))
    if decision.verdict is not Verdict.REWRITE:
        render.block(_summary(plan), "  ")
    if _restarts(plan) or plan.template_changes:
        render.line(f"  Pods restart{'' if _restarts(plan) else ', because the pod template changes'}.")
    elif decision.verdict is Verdict.REWRITE:
        render.line("  No pod restarts.")
    for assumption in plan.assumed:
        render.line(f"  Assumed: {assumption}.")
    render.line()
