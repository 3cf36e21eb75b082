import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import unstuck


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def printed_by(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


@pytest.mark.parametrize(
    ("line", "offered"),
    [("unstuck res", ["restore", "resume"]), ("kubectl-unstuck status --context ''", ["x"])],
)
def test_bash_completes_under_either_name(door, line, offered):
    door.kubeconfig()
    program = line.split()[0]
    script = f"""
        source <({program} completion bash)
        COMP_WORDS=({line}) COMP_CWORD={len(line.split()) - 1}
        $(complete -p {program} | grep -o '_[a-z_]*completion') {program}
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    assert printed_by("bash", "-c", script) == offered and not door.knocks


def test_kubectl_completes_the_plugin(door):
    assert printed_by(door.kubectl, "__complete", "unstuck", "audit", "--check", "orph") == ["orphaned-claim", ":4"]


@pytest.mark.parametrize(("shell", "says"), [("zsh", "#compdef unstuck"), ("fish", "--command unstuck")])
def test_the_other_shells_get_a_script(shell, says):
    assert says in unstuck("completion", shell).stdout
