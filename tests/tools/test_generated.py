"""What follows from the checks' declarations is up to date, and each check has what cannot be generated."""

import pytest

from tools.generate import files
from unstuck.audit.checks import CHECKS

GENERATED = files.up_to_date()


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_a_generated_file_is_up_to_date(path):
    assert path.read_text() == GENERATED[path], f"{path.relative_to(files.ROOT)} is out of date. Run: make generate"


def test_the_checks_of_the_first_release_are_all_found_and_keep_their_order():
    released = [
        *("ztp-lock", "helm-pending", "kured-lock", "terraform-lock"),
        *("orphaned-claim", "unused-claim", "terminating-claim", "released-volume"),
        *("openshift-machine", "cluster-api-machine"),
    ]
    assert [check.id for check in CHECKS if check.id in released] == released


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.id)
def test_a_check_has_a_test_file_and_a_section_in_the_docs(check):
    test = f"tests/audit/checks/test_{check.id.replace('-', '_')}.py"
    assert (files.ROOT / test).exists(), f"write {test}"
    assert f"\n### {check.id}\n" in GENERATED[files.ROOT / "docs" / "checks.md"], "add its section to docs/checks.md"
