"""Running one check on one scope (a namespace, a Node or the whole cluster), under the modes in force there."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from unstuck.audit.cache import Cache, Input, Reach, View
from unstuck.audit.check import About, Check
from unstuck.audit.findings import Bookkeeping, Finding
from unstuck.audit.inputs.cluster import NAMESPACES, NODES, Node
from unstuck.audit.scopes import NO_NAMESPACE, WHOLE_CLUSTER, OnNode, Scope
from unstuck.config.model import Config, matches_any
from unstuck.formats.annotations import MODE, Mode, lowest
from unstuck.kube.resources import NAMESPACE, Ref
from unstuck.text import command


def inputs_of(check: Check[Any], config: Config) -> tuple[Input[Any], ...]:
    """Namespaces are always among them, because an annotation on a namespace can lower the mode."""
    settings = config.checks.of(check.id)
    return (*check.examined(settings), *check.consulted(settings), NAMESPACES)


def is_not_installed(check: Check[Any], cache: Cache, config: Config) -> bool:
    """Whether the CRDs of all that it examines are missing, or it has been given nothing to examine."""
    examined = check.examined(config.checks.of(check.id))
    return all(cache[source].absent and not cache[source].problem for source in examined)


def not_read(check: Check[Any], cache: Cache, config: Config) -> list[Input[Any]]:
    if is_not_installed(check, cache, config):
        return []  # there is nothing that it could miss
    return [source for source in inputs_of(check, config) if cache[source].problem]


def problems_of(inputs: Iterable[Input[Any]], cache: Cache) -> str:
    return "; ".join(dict.fromkeys(f"{source.resource.full_name}: {cache[source].problem}" for source in inputs))


def why_skipped(check: Check[Any], cache: Cache, config: Config) -> str | None:
    """A check must not run while one of its inputs cannot be read, or it would take those objects to be gone."""
    missing = not_read(check, cache, config)
    if all(source.resource in check.can_lack and cache[source].forbidden for source in missing):
        return None
    return problems_of(missing, cache)


def scopes_of(check: Check[Any], cache: Cache, config: Config) -> set[Scope]:
    """The scopes in which the check has something to examine."""
    filed = {scope for source in check.examined(config.checks.of(check.id)) for scope in cache[source].scopes()}
    if check.about is About.CLUSTER:
        return {WHOLE_CLUSTER} if filed else set()
    return set(filter(check.about.includes, filed))


def scopes_to_run_again(check: Check[Any], source: Input[Any], changed: set[Scope]) -> set[Scope]:
    """Where a change to one of the check's inputs can alter its findings. `WHOLE_CLUSTER` stands for all its scopes."""
    if check.about is About.CLUSTER or WHOLE_CLUSTER in changed or NO_NAMESPACE in changed:
        return {WHOLE_CLUSTER}
    own = set(filter(check.about.includes, changed))
    # Any scope can look up a cluster-scoped object by its name, as a check about namespaces does with Nodes.
    return own if own or source.resource.namespaced else {WHOLE_CLUSTER}


def run(
    check: Check[Any], cache: Cache, scope: Scope, config: Config, now: float, named_uid: str = ""
) -> tuple[list[Finding], list[Bookkeeping]]:
    """Returns the findings, also those that have not yet lasted as long as `after`, and the bookkeeping to write.

    `named_uid` is that of an object which a person has named with `--object`.
    """
    view = View(cache, scope)
    of_scope = _mode_in_scope(check, view, config)
    if of_scope is Mode.OFF or _has_unreadable_context(check, view, config):
        return [], []
    findings, bookkeeping = [], []
    for result in check.find(view, config.settings_of(check.id), now):
        namespace, mode = view.namespace, lowest(of_scope, result.mode)
        if check.about is not About.NAMESPACE:
            namespace = namespace_of_target(result.target) or (result.namespace if isinstance(result, Finding) else "")
            mode = lowest(mode, _mode_in_namespace(check, view, config, namespace))
        if not (isinstance(result, Finding) and result.ordered):
            mode = lowest(mode, _own_mode(check, config, namespace))
        if isinstance(result, Bookkeeping):
            bookkeeping += [result] if mode is Mode.FIX else []
        elif mode is not Mode.OFF:
            if result.target.uid == named_uid:
                result = replace(result, needs_naming=False)
            remedy = result.remedy or _fix_command(check, view, namespace, result)
            findings.append(replace(result, check=check.id, scope=scope, namespace=namespace, mode=mode, remedy=remedy))
    return findings, bookkeeping


def namespace_of_target(target: Ref) -> str:
    return target.name if target.resource == NAMESPACE else target.namespace


def _mode_in_scope(check: Check[Any], view: View, config: Config) -> Mode:
    if check.about is About.NAMESPACE:
        return _mode_in_namespace(check, view, config, view.namespace)
    return lowest(config.check_mode(check.id), node.mode if (node := _node_of(view)) else Mode.FIX)


def _node_of(view: View) -> Node | None:
    return view.named(NODES, view.scope.name) if isinstance(view.scope, OnNode) else None


def _mode_in_namespace(check: Check[Any], view: View, config: Config, namespace: str) -> Mode:
    """An excluded namespace is still read, since it bears on others: an Application there may hold a lock here."""
    if config.excludes(namespace):
        return Mode.OFF
    record = view.named(NAMESPACES, namespace)
    return lowest(config.check_mode(check.id), record.mode if record else Mode.FIX)


def _own_mode(check: Check[Any], config: Config, namespace: str) -> Mode:
    """For an object in no namespace the name is empty, which only the glob `*` matches."""
    settings = config.checks.of(check.id)
    return lowest(settings.mode, Mode.FIX if matches_any(namespace, settings.namespaces) else Mode.REPORT)


def _fix_command(check: Check[Any], view: View, namespace: str, finding: Finding) -> str:
    where = ("-n", namespace) if namespace else ()
    after = ("--after", "0s") if finding.needs_watching else ()
    only = ("--object", f"{finding.target.resource.kind}/{finding.target.name}")
    fix = command("unstuck", "audit", *where, "--check", check.id, *only, "--fix", *after)
    around = (view.named(NAMESPACES, namespace), _node_of(view))
    is_held = any(one and one.mode is not Mode.FIX for one in (finding, *around))
    return f"remove the annotation {MODE} that holds it back, and then: {fix}" if is_held else fix


def _has_unreadable_context(check: Check[Any], view: View, config: Config) -> bool:
    """The object that could not be read may be the very one that shows that nothing is stuck."""
    return any(
        check.about is not About.NAMESPACE or source.reach is not Reach.NAMESPACE or namespace == view.namespace
        for source in check.consulted(config.checks.of(check.id))
        for namespace, _ in view.cache[source].unreadable
    )
