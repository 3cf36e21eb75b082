import re
import subprocess
import sys

import pytest


def printed_by(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()


def test_the_daemons_import_no_other_http_client():
    daemons = "unstuck.cli.commands.auditor, unstuck.cli.commands.webhook, unstuck.kube.transport"
    modules = printed_by(f"import sys, {daemons}; print(*sys.modules)")
    assert "kubernetes.aio.config.incluster_config" in modules
    assert not {"oauthlib", "requests", "urllib3", "websocket"} & set(modules)
    # The image has neither of these.
    assert not [name for name in modules if re.match(r"kubernetes(\.aio)?\.client\.(api|models)\b", name)]


def test_plan_imports_nothing_that_only_a_connection_or_a_daemon_needs():
    modules = printed_by("import sys, unstuck.cli.commands.plan; print(*sys.modules)")
    assert "unstuck.kube.client" in modules
    clients = {"aiohttp", "kubernetes.aio.client", "kubernetes.client"}
    assert not {*clients, "cryptography", "prometheus_client", "uvloop"} & set(modules)


@pytest.mark.parametrize("imports", ["unstuck.kube.client, kubernetes", "kubernetes, unstuck.kube.client"])
def test_a_program_that_imports_us_still_gets_the_whole_kubernetes_client(imports):
    names = [
        "config.load_kube_config",
        "watch.Watch",
        "utils.parse_quantity",
        "aio.watch.Watch",
        "aio.config.load_kube_config",
    ]
    shown = ", ".join(f"kubernetes.{name}.__name__" for name in names)
    assert printed_by(f"import {imports}; print({shown})") == [name.rpartition(".")[2] for name in names]
