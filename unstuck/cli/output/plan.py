"""Writing what `plan` has found, as text or as JSON."""

from dataclasses import asdict
from typing import Any

from unstuck.changes.deciding import messages
from unstuck.changes.deciding.decision import Change, Difference, Verdict
from unstuck.cli.output import render
from unstuck.formats.annotations import Accept
from unstuck.kube.objects import name_of, namespace_of
from unstuck.kube.resources import JOB
from unstuck.plan.planning import Plan
from unstuck.plan.refusals import RefusedApply, values_of
from unstuck.plan.upgrade import Outlook
from unstuck.text import count, size, some_of

_COLOURS = {Verdict.ALLOW: "green", Verdict.REWRITE: "cyan", Verdict.REFUSE: "red"}


def as_json(outlook: Outlook) -> None:
    render.as_json(
        {
            "statefulsets": list(map(_as_json, outlook.statefulsets)),
            "others": [
                *({"kind": plan.workload["kind"]} | _as_json(plan) for plan in outlook.workloads),
                *map(_other_as_json, outlook.others),
            ],
            "warnings": outlook.warnings,
            "totals": {
                "objects": outlook.totals.objects,
                "restarts": outlook.totals.restarts,
                "bytesToCopy": outlook.totals.bytes_to_copy,
                "extraBytes": outlook.totals.extra_bytes,
                "refused": outlook.refused,
                "notCounted": outlook.totals.not_counted,
            },
        }
    )


def as_text(outlook: Outlook) -> None:
    for plan in (*outlook.statefulsets, *outlook.workloads):
        _print(plan)
    for refused in outlook.others:
        _print_other(refused)
    if not (outlook.statefulsets or outlook.workloads or outlook.others):
        render.line("The manifests hold no StatefulSet.")
    if outlook.passed:
        render.line(f"No immutable field changes in {count(outlook.passed, 'other object')}.")
    _print_totals(outlook)


def _print_totals(outlook: Outlook) -> None:
    totals = outlook.totals
    parts = (
        count(totals.objects, "object"),
        count(totals.restarts, "pod restart"),
        f"at most {size(totals.bytes_to_copy)} to copy" if totals.bytes_to_copy else "nothing to copy",
        f"{size(totals.extra_bytes)} of extra storage" if totals.extra_bytes else "no extra storage",
    )
    render.line(f"Total: {', '.join(parts)}.", bold=True)
    refused = [f"{count(outlook.refused, 'object')} that would be refused"] if outlook.refused else []
    if left_out := refused + totals.not_counted:
        render.line(f"Not counted: {some_of(left_out)}.")


def _other_as_json(refused: RefusedApply) -> dict[str, Any]:
    return {
        "kind": refused.ref.resource.kind,
        "namespace": refused.ref.namespace,
        "name": refused.ref.name,
        "verdict": Verdict.REFUSE,
        "changes": list(map(asdict, refused.changes)),
        "message": refused.message,
    }


def _print_other(refused: RefusedApply) -> None:
    render.line(f"{refused.ref}: {Verdict.REFUSE}", _COLOURS[Verdict.REFUSE], bold=True)
    for row in render.table([(one.change, one.field, " -> ".join(values_of(one))) for one in refused.changes], "  "):
        render.line(row)
    render.line("  Kubernetes refuses this update.")
    for line in (*refused.remedies, *(f"Assumed: {assumption}." for assumption in refused.assumed)):
        render.line(f"  {line}")
    render.line()


def _summary(plan: Plan) -> str:
    if plan.decision.verdict is Verdict.ALLOW:
        return "It does not exist yet, and is created." if plan.is_new else "No immutable field changes."
    return plan.decision.message


def _as_json(plan: Plan) -> dict[str, Any]:
    decision = plan.decision
    assumed = f"\nAssumed: {'; '.join(plan.assumed)}." if plan.assumed else ""
    return {
        "namespace": namespace_of(plan.workload),
        "name": name_of(plan.workload),
        "verdict": decision.verdict,
        "changes": [
            {"change": one.change, "field": one.field, "old": one.old, "new": one.new} for one in decision.differences
        ],
        "message": _summary(plan) + assumed,
        "restartsPods": plan.replaces_pods or plan.template_changes,
        "needs": sorted({ruling.needs for ruling in decision.rulings if ruling.needs} - decision.waived),
        "assumed": plan.assumed,
        "moves": [
            {"change": one.difference.change, "claim": one.difference.template, "effect": one.consequence}
            for one in (*decision.rulings, *decision.offered)
            if one.needs is Accept.MOVE_DATA
        ],
    }


def _is_about(offered: Difference, difference: Difference) -> bool:
    return offered == difference or (offered.change is Change.RENAME and offered.template == difference.template)


def _print(plan: Plan) -> None:
    decision = plan.decision
    render.line(f"{plan.title}: {decision.verdict}", _COLOURS[decision.verdict], bold=True)
    rows = [(one.change, one.field, " -> ".join(messages.values_of(one))) for one in decision.differences]
    for index, row in enumerate(render.table(rows, "  ")):
        render.line(row)
        if decision.rulings:
            ruling = decision.rulings[index]
            offers = [one for one in decision.offered if _is_about(one.difference, ruling.difference)]
            said_below = ruling.difference.whole_path and index + 1 < len(rows)  # one thing is done for them all
            for number, one in enumerate(() if said_below else (*offers, ruling)):
                needs = f" (needs {one.needs})" if one.needs else ""
                if one is ruling and one.needs in decision.waived:
                    needs = " (a rollback, which needs no acceptance)"
                render.line(f"    {'or ' if number else ''}{one.consequence}{needs}")
    if decision.verdict is not Verdict.REWRITE:
        render.block(_summary(plan), "  ")
    if plan.replaces_pods or plan.template_changes:
        render.line(f"  Pods restart{'' if plan.replaces_pods else ', because the pod template changes'}.")
    elif decision.verdict is Verdict.REWRITE and plan.workload["kind"] != JOB.kind:
        render.line("  No pod restarts.")
    for assumption in plan.assumed:
        render.line(f"  Assumed: {assumption}.")
    render.line()
