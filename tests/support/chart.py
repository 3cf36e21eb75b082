"""Rendering the chart with real Helm and no cluster."""

import json
import subprocess

import yaml

from unstuck.demo.cluster import binaries
from unstuck.demo.cluster.release import CHART

MONITORING = {key: {"enabled": True} for key in ("serviceMonitor", "prometheusRule", "dashboard")}
EVERYTHING = MONITORING | {"certManager": {"enabled": True}, "networkPolicy": {"enabled": True}}


def helm(*arguments, values=None, program="helm"):
    command = [binaries.find(program), *arguments, CHART, "-n", "kube-unstuck", "-f", "-"]
    return subprocess.run(
        command, input=json.dumps(values or {}), capture_output=True, text=True, env={"KUBECONFIG": "/nonexistent"}
    )


def render(values=None, program="helm"):
    done = helm("template", "kube-unstuck", "--no-hooks", values=values, program=program)
    assert done.returncode == 0, done.stderr
    return [one for one in yaml.safe_load_all(done.stdout) if one]


def rendered(kind, values=None):
    return [one for one in render(values) if one["kind"] == kind][-1]
