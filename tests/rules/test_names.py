"""The Python names that the first release's tests use still work, and today's are unambiguous."""

import ast
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.rules.test_stored_formats import SAMPLES
from unstuck_core import released_names, stored
from unstuck_core.kube.resources import STATEFUL_SET, Ref

ROOT = Path(__file__).parents[2]
# The list is never edited.
RELEASED = dict(line.split(": ") for line in Path(__file__).with_name("released-names.txt").read_text().splitlines())


def importing(names):
    return "\n".join(f"from {module} import {name}" for module, listed in names.items() for name in listed)


def test_every_released_name_imports():
    exec(importing({module: names.split() for module, names in RELEASED.items()}), {})


def test_every_name_that_moved_leads_somewhere():
    exec(importing(released_names.RENAMED), {})
    exec(importing({module: ["__file__"] for module in released_names.MOVED}), {})


def test_an_old_name_can_be_the_first_thing_that_a_program_imports():
    program = "from auditor.checks.openshift_machine import CHECK; print(CHECK.id)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "openshift-machine\n"


def test_a_name_that_never_existed_is_an_import_error():
    for statement in ("import auditor.checks.nothing", "from auditor.checks import NOTHING"):
        with pytest.raises(ImportError):
            exec(statement)


def test_the_released_journal_classes_find_and_open_a_released_journal():
    from auditor.changes import journal

    assert (
        journal.Book.of(None, "kube-unstuck", Ref(STATEFUL_SET, "shop", "db")).ref.name
        == "kube-unstuck-journal-af9d073d8e097e564863"
    )
    assert stored.decode(journal.Journal, json.dumps(SAMPLES["journal"]), "it").work.restart


def test_no_two_classes_share_a_name():
    sources = [path for package in ROOT.glob("*/__init__.py") for path in package.parent.rglob("*.py")]
    trees = (ast.parse(path.read_text()) for path in sources if not path.is_relative_to(ROOT / "tests"))
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert "Journal" in names and not [name for name, count in names.items() if count > 1]
