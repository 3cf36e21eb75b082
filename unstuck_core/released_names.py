"""The Python names of earlier releases that have moved since. Programs written against them keep working.

Nothing in kube-unstuck uses these names. An import hook serves them, so that no other module has to mention them.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# A module's old name, and today's. The modules of a package move with it.
MOVED = {
    "auditor.changes.journal": "unstuck_changes.journal",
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
    "unstuck_core.sets.facts": "unstuck_core.decisions.facts",
    "unstuck_core.sets.managed_fields": "unstuck_core.managed_fields",
    "unstuck_core.sets.wish": "unstuck_core.sets.rewrite",
}
# By a module's name today, each name that it used to have and where that is now, or else its value.
RENAMED: dict[str, dict[str, Any]] = {
    "unstuck_core.audit.inputs.workloads": {
        "JOURNAL_LABEL": "unstuck_core.audit.inputs.journals:JOURNAL_LABEL",
        "JOURNALS": "unstuck_core.audit.inputs.journals:JOURNALS",
    },
    "unstuck_core.config": {"parse_duration": "unstuck_core.settings:parse_duration"},
    "unstuck_core.stored": {"VERSION": 1},
}


class _MovedModule(Loader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_name_today(module.__name__))


class _ModuleWithOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        def old_name(name: str) -> Any:
            if name not in RENAMED[self.name]:
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            today = RENAMED[self.name][name]
            return resolve_name(today) if isinstance(today, str) else today

        super().exec_module(module)
        vars(module)["__getattr__"] = old_name


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if _name_today(name) != name:
            return ModuleSpec(name, _MovedModule())
        if name in RENAMED and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _ModuleWithOldNames(name, spec.origin)
            return spec
        return None


def _name_today(name: str) -> str:
    return next((new + name[len(old) :] for old, new in MOVED.items() if f"{name}.".startswith(f"{old}.")), name)


sys.meta_path.insert(0, _Finder())
