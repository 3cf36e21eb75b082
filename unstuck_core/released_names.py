"""The Python names of earlier releases that have moved since. Programs written against them keep working.

Nothing in kube-unstuck uses these names. An import hook serves them, so that no other module has to mention them.
"""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# A module's old name, and today's. The modules of a package move with it.
MOVED = {
    "auditor.changes.deployers": "unstuck_changes.recreating.deployers",
    "auditor.changes.procedure": "unstuck_changes.procedure",
    "auditor.changes.runner": "auditor.runner",
    "auditor.changes": "unstuck_changes.statefulsets",
    "auditor.checks.claim_use": "unstuck_core.audit.claim_use",
    "auditor.checks.machine_errors": "unstuck_core.audit.machine_errors",
    "auditor.checks": "unstuck_core.checks",
    "auditor.findings": "unstuck_core.audit.findings",
    "auditor.helm_records": "unstuck_core.helm_records",
    "auditor.inputs": "unstuck_core.audit.inputs",
    "auditor.snapshot": "unstuck_core.audit.snapshot",
    "auditor.survey": "auditor.evaluation",
    "unstuck_core.sets.facts": "unstuck_core.decisions.facts",
    "unstuck_core.sets.managed_fields": "unstuck_core.managed_fields",
    "unstuck_core.sets.messages": "unstuck_core.decisions.messages",
    "unstuck_core.sets.repeats": "unstuck_core.decisions.repeats",
    "unstuck_core.sets.wish": "unstuck_core.decisions.rewrite",
}
# By a module's old name, each name that it no longer has, and where that is now or else its value.
RENAMED: dict[str, dict[str, Any]] = {
    "auditor.budget": {"Budget": "auditor.budget:FixBudget"},
    "auditor.changes.deployers": {"Release": "unstuck_changes.recreating.deployers:HelmRelease"},
    "auditor.changes.journal": {
        "Book": "unstuck_changes.journal_secret:JournalSecret",
        "Journal": "unstuck_changes.statefulsets.journal:StatefulSetJournal",
    },
    "auditor.changes.procedure": {"Change": "unstuck_changes.procedure:ActiveChange"},
    "auditor.checks.cluster_api_machine": {"Machine": "unstuck_core.checks.cluster_api_machine:ClusterApiMachineState"},
    "auditor.checks.openshift_machine": {"Machine": "unstuck_core.checks.openshift_machine:OpenshiftMachineState"},
    "auditor.findings": {
        "Check": "unstuck_core.audit.check:Check",
        "Chore": "unstuck_core.audit.findings:Bookkeeping",
        "SetAside": "unstuck_core.audit.findings:SetClaimAside",
    },
    "auditor.inputs.storage": {"Claim": "unstuck_core.audit.inputs.storage:PersistentVolumeClaim"},
    "auditor.inputs.workloads": {
        "JOURNAL_LABEL": "unstuck_core.audit.inputs.journals:JOURNAL_LABEL",
        "JOURNALS": "unstuck_core.audit.inputs.journals:JOURNALS",
    },
    "auditor.metrics": {"Term": "auditor.metrics:LeaderWork"},
    "unstuck_core.config": {"parse_duration": "unstuck_core.settings:parse_duration"},
    "unstuck_core.sets.decide": {"Verdict": "unstuck_core.decisions.decision:Verdict"},
    "unstuck_core.sets.table": {"RESTARTING": "unstuck_core.decisions.decision:RESTARTING"},
    "unstuck_core.sets.wish": {"is_overtaken": "unstuck_core.decisions.rewrite:held_part_has_changed"},
    "unstuck_core.stored": {"VERSION": 1},
    "webhook.validate": {"VERSION_LABELS": "unstuck_core.sets.version_labels:VERSION_LABELS"},
}


def _look_up(module: str, name: str) -> Any:
    if (today := RENAMED.get(module, {}).get(name)) is not None:
        return resolve_name(today) if isinstance(today, str) else today
    if f"{module}.{name}" in RENAMED:
        return import_module(f"{module}.{name}")
    if _name_today(module) == module:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return getattr(import_module(_name_today(module)), name)


class _WithOldNames(Loader):
    """Loads a module's file, if it still has one, and lets the module answer for its old names."""

    def __init__(self, file_loader: Loader | None) -> None:
        self._file_loader = file_loader

    def exec_module(self, module: ModuleType) -> None:
        if self._file_loader:
            self._file_loader.exec_module(module)
        vars(module)["__getattr__"] = partial(_look_up, module.__name__)


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if _name_today(name) != name:
            return ModuleSpec(name, _WithOldNames(None)) if find_spec(_name_today(name)) else None
        if name in RENAMED and (spec := PathFinder.find_spec(name, path)):
            spec.loader = _WithOldNames(spec.loader)
            return spec
        return None


def _name_today(name: str) -> str:
    return next((new + name[len(old) :] for old, new in MOVED.items() if f"{name}.".startswith(f"{old}.")), name)


sys.meta_path.insert(0, _Finder())
