"""The project as a user gets it: outside the checkout, from a wheel and from git. tests/node runs the image."""

import functools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from tests.support.objects import application, ztp_lock
from tests.support.sets import db, sized
from unstuck.audit.checks import CHECKS
from unstuck.demo.cluster import control_plane
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.incidents import FILES

ROOT = Path(__file__).parents[2]
UV = shutil.which("uv") or ROOT / ".tools" / "bin" / "uv"
pytestmark = pytest.mark.usefixtures("sharing_the_cores")


def run(*command, status=0, **more):
    done = subprocess.run(command, capture_output=True, text=True, **more)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """What the Dockerfile gets to see."""
    folder = tmp_path_factory.mktemp("source")
    for name in (line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder / name)
    return folder


def install(folder, requirement):
    run(UV, "venv", "--python", sys.executable, folder)
    run(UV, "pip", "install", "--python", folder / "bin" / "python", "-c", ROOT / "requirements.lock", requirement)
    return folder / "bin"


@pytest.fixture(scope="module")
def from_wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(UV, "build", "--wheel", "--out-dir", folder, source)
    return install(folder / "venv", f"kube-unstuck[demo] @ {next(folder.glob('*.whl')).as_uri()}")


@pytest.fixture(scope="module")
def from_git(source, tmp_path_factory):
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for words in (("init",), ("add", "."), ("commit", "-m", "test")):
        run(*git, *words)
    return install(tmp_path_factory.mktemp("git") / "venv", f"git+{source.as_uri()}")


def processes_in(folder):
    """Those that were started with this folder as their TMPDIR."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            found += [path] * (f"TMPDIR={folder}\0".encode() in path.read_bytes())
        except OSError:
            continue
    return found


def test_the_demo_cures_everything_and_leaves_nothing_behind_after_ctrl_c(from_wheel, tmp_path):
    scratch, kubeconfig, output = tmp_path / "scratch", tmp_path / "kubeconfig", tmp_path / "output"
    scratch.mkdir()
    kubeconfig.write_text("the user's own")
    env = os.environ | {"TMPDIR": str(scratch), "KUBECONFIG": str(kubeconfig)}
    with output.open("w") as file:
        command = [from_wheel / "unstuck", "demo", "--keep"]
        # A shell's background job would pass on an ignored SIGINT.
        demo = subprocess.Popen(
            command,
            cwd=tmp_path,
            env=env,
            stdout=file,
            stderr=file,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        wait_for(lambda: demo.poll() is not None or "Ctrl-C" in output.read_text(), "the demo", 240)
        text = output.read_text()
        assert text.count(": stuck\n") == text.count(": cured\n") == 7 and "All seven incidents are cured." in text, (
            text
        )
        assert 'outcome="gone"} 1' in text and len(processes_in(scratch)) >= 7
        demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 130
    finally:
        demo.kill()
    assert not processes_in(scratch) and not list(scratch.iterdir()) and kubeconfig.read_text() == "the user's own"
    assert "Traceback" not in output.read_text()


def test_git_brings_the_same_files_as_the_wheel_whose_demo_has_run(from_wheel, from_git):
    def files(programs):
        (record,) = programs.parent.glob("lib/*/site-packages/kube_unstuck-*.dist-info/RECORD")
        return {line for line in record.read_text().splitlines() if not line.startswith(("..", "kube_unstuck-"))}

    assert files(from_git) == files(from_wheel)
    assert any(line.startswith("unstuck/demo/cluster/chart/templates/") for line in files(from_git))


def test_a_wheel_of_the_whole_checkout_neither_holds_nor_imports_the_tests_and_the_tools(tmp_path):
    run(UV, "build", "--wheel", "--out-dir", tmp_path, ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        folders = {name.partition("/")[0] for name in wheel.namelist() if ".dist-info/" not in name}
        modules = {name: wheel.read(name) for name in wheel.namelist() if name.endswith(".py")}
    assert folders == {"auditor", "unstuck", "unstuck_mover", "webhook"}
    assert not [name for name, text in modules.items() if re.search(rb"(?m)^ *(from|import) (tests|tools)\b", text)]


def test_plan_and_audit_work_from_a_wheel_and_from_git(from_wheel, from_git, tmp_path):
    for name, manifest in {"old": db(), "larger": sized("2Gi"), "renamed": db(serviceName="another")}.items():
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(manifest))

    with control_plane.running(stand_in=False) as cluster:
        cluster.run("kubectl", "create", "-f", FILES / "crds.yaml")
        cluster.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        cluster.api.create(db(replicas=0), "default")
        cluster.api.create(application("default", "Failed"), "default")
        for command in (from_wheel / "unstuck", from_git / "kubectl-unstuck"):
            unstuck = functools.partial(run, command, cwd=tmp_path, env=cluster.env)
            assert "default/db: rewrite" in unstuck("plan", "-f", "larger.yaml", "--from", "old.yaml")
            assert "serviceName" in unstuck("plan", "-f", "renamed.yaml", status=1)
            cluster.api.create(ztp_lock(), "default")
            fixed = json.loads(unstuck("audit", "--check=ztp-lock", "--after=0s", "--fix", "--output=json"))
            assert [one["outcome"] for one in fixed["findings"]] == ["fixed"]
            assert unstuck("audit").startswith(f"All is well: {len(CHECKS)} checks")
    bare = subprocess.run(
        [from_git / "unstuck", "demo"], env={"XDG_CACHE_HOME": str(tmp_path)}, capture_output=True, text=True
    )
    assert bare.returncode == 2 and "kube-unstuck[demo]" in bare.stderr and "UNSTUCK_BIN_DIR" in bare.stderr
