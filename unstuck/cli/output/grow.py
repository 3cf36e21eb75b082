"""Writing how `grow` has ended, as text or as JSON."""

from dataclasses import asdict

from unstuck.changes.growing.edits import ManifestEdit
from unstuck.changes.growing.growth import ClaimGrowth, Expansion, Growth
from unstuck.cli.output import render
from unstuck.kube.expansion import ON_THE_NODE

_WORDS = {
    Expansion.GROWN: "has grown",
    Expansion.LARGE_ENOUGH: "is large enough already",
    Expansion.ON_NEXT_MOUNT: "its file system grows when a pod next mounts it",
    Expansion.GROWING: "is still growing",
    Expansion.BLOCKED: "does not get on",
    Expansion.REFUSED: "the storage driver has refused that size",
    Expansion.SKIPPED: "is left as it is",
}
_ADVICE = {
    Expansion.GROWING: "The time has run out, and Kubernetes goes on. To wait longer, run this again.",
    Expansion.BLOCKED: "The time has run out, and Kubernetes keeps trying. Cure the cause, and run this again to wait.",
    Expansion.REFUSED: "Run this again with a size that the driver allows. That needs Kubernetes 1.32 or newer.",
    Expansion.SKIPPED: "Run this again once every claim is bound.",
}


def as_json(growth: Growth) -> None:
    edit = growth.edit
    manifest = edit and {key: getattr(edit, key) for key in ("kind", "namespace", "name", "field", "value", "deployer")}
    render.as_json(
        {
            "kind": growth.ref.resource.kind,
            "namespace": growth.ref.namespace,
            "name": growth.ref.name,
            "size": growth.size,
            "claims": list(map(asdict, growth.claims)),
            "manifest": manifest,
            "warnings": growth.warnings,
        }
    )


def as_text(growth: Growth) -> None:
    verdict = f"grown to {growth.size}" if growth.is_done else f"not every claim has {growth.size}"
    render.line(f"{growth.ref}: {verdict}", "green" if growth.is_done else "red", bold=True)
    for row in render.table(list(map(_row, growth.claims)), "  "):
        render.line(row)
    left = [one for one in growth.claims if not one.state.is_done]
    for advice in dict.fromkeys(_ADVICE[one.state] for one in left):
        render.line(advice)
    if any(ON_THE_NODE in one.why for one in left):
        render.line("If your driver cannot grow a file system that is in use, restart the pod.")
    if growth.edit and not any(one.state is Expansion.REFUSED for one in left):
        render.line()
        _print_edit(growth.edit)


def _row(claim: ClaimGrowth) -> tuple[str, str, str]:
    sizes = f"{claim.had} -> {claim.has}" if claim.state is Expansion.GROWN else claim.has or "-"
    return claim.name, sizes, f"{_WORDS[claim.state]}: {claim.why}" if claim.why else _WORDS[claim.state]


def _print_edit(edit: ManifestEdit) -> None:
    where = f"the manifest of {edit.kind} {edit.namespace}/{edit.name}"
    where += f", which comes from {edit.deployer}" if edit.deployer else ""
    if edit.field:
        render.line(f"Put this into {where}:")
        render.line(f"  {edit.field}: {edit.value}", bold=True)
    else:
        render.line(f"Set the size of this storage to {edit.value} in {where}.", bold=True)
    render.block(edit.until_then)
