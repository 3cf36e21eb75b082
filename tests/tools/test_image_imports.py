"""The check that the image's build runs, here on a Kubernetes client from which one model is missing."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = """
import sys
from pathlib import Path
from image.check_imports import check
sys.modules["kubernetes.aio.client.models.v1_pod"] = None
check(Path(sys.argv[1]))
"""


@pytest.mark.parametrize(
    ("source", "fails"),
    [
        ("def late():\n    from kubernetes.aio.client import V1Pod\n", True),
        ("from kubernetes.aio import client\ndef late(): return client.V1Pod()\n", True),
        ("from kubernetes.aio import client\ndef late(): return client.V1Binding\n", False),
    ],
)
def test_the_build_fails_on_a_removed_module_that_only_a_function_uses(tmp_path, source, fails):
    (tmp_path / "ours.py").write_text(source)
    command = (sys.executable, "-c", CHECK, tmp_path / "ours.py")
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, "ours.py, line 2: " in done.stderr) == (fails, fails), done.stderr
