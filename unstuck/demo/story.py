"""Telling the demo: every incident on plain Kubernetes, the install, and every cure."""

import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from unstuck.cli.output import render
from unstuck.config.model import Config
from unstuck.demo.cluster import binaries, control_plane
from unstuck.demo.cluster.control_plane import Cluster
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.relay import Relay
from unstuck.demo.cluster.release import Container, Release
from unstuck.demo.incidents import FILES, INCIDENTS, Incident
from unstuck.errors import UnstuckError
from unstuck.kube.objects import Json
from unstuck.text import age, command

_CHECKS: dict[str, Json] = {
    "ztp-lock": {"after": "0s"},
    "openshift-machine": {"after": "0s"},
    "terminating-claim": {"after": "0s"},
    "orphaned-claim": {"after": "0s", "mode": "fix"},
    "helm-pending": {"after": "5s", "mode": "fix", "namespaces": ["armada"]},
}
_MOVING = ("unstuck_admissions_total", "unstuck_fixes_total", "unstuck_set_aside_bytes", "unstuck_leader")


def tell(keep: bool) -> bool:
    """Whether everything was cured."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))  # so that the cluster is taken down
    with (
        render.progress("", in_a_pipe=True) as show,
        control_plane.running(show) as cluster,
        Relay(cluster) as relay,
    ):
        cluster.run("kubectl", "create", "-f", FILES / "crds.yaml")
        cluster.run("kubectl", "wait", "--for=condition=Established", "-f", FILES / "crds.yaml")
        version = cluster.api.call(cluster.api.kube.request("GET", "/version"))["gitVersion"]
        render.line(f"Kubernetes {version} is up on loopback, with a stand-in for the kubelet and storage.")

        incidents = {title: stage(cluster, relay) for title, stage in INCIDENTS.items()}
        _heading("On plain Kubernetes")
        for title, incident in incidents.items():
            show.quietly(f"Staging: {title}")
            _scene(title, "stuck", "red", next(incident))

        _heading("helm install kube-unstuck")
        for line in _departures():
            render.line(f"  {line}")
        show("Installing the chart, and starting its two containers as local processes")
        containers = _install(cluster, relay)

        _heading("With kube-unstuck")
        cured = [_cure(title, incident, show) for title, incident in incidents.items()]
        gone = containers[1].metric("unstuck_fixes_total", outcome="gone")
        _heading("The metrics that moved")
        for line in _moved(containers):
            render.line(f"  {line}")
        success = all(cured) and gone > 0
        render.line()
        render.line(
            "All seven incidents are cured." if success else "Not everything was cured.",
            "green" if success else "red",
            bold=True,
        )
        if keep:
            _stay(cluster, containers, show)
        return success


def _heading(text: str) -> None:
    render.line()
    render.line(text, bold=True)


def _scene(title: str, word: str, colour: str, lines: list[str]) -> None:
    render.line(f"  {title}: {word}", colour)
    for line in lines:
        render.block(line, "     ")


def _departures() -> Iterator[str]:
    for check, settings in _CHECKS.items():
        default = Config().checks.of(check)
        switched = f", and mode fix instead of {default.mode}" if "mode" in settings else ""
        where = f" (only in {settings['namespaces'][0]})" if "namespaces" in settings else ""
        yield f"{check}: after {settings['after']} instead of {age(default.after)}{switched}{where}"


def _install(cluster: Cluster, relay: Relay) -> tuple[Container, Container]:
    release = Release(cluster)
    release.install({"config": {"checks": _CHECKS}})
    # Through the relay, so that incident 5 can make an object vanish at the very moment of its fix.
    webhook, auditor = release.start("webhook"), release.start("auditor", server=relay.url)
    wait_for(lambda: auditor.metric("unstuck_leader"), "the auditor to lead")
    return webhook, auditor


def _cure(title: str, incident: Incident, show: render.StatusLine) -> bool:
    show.quietly(f"Waiting: {title}")
    try:
        _scene(title, "cured", "green", next(incident))
    except UnstuckError as error:
        _scene(title, "NOT CURED", "red", [str(error)])
        return False
    return True


def _moved(containers: tuple[Container, Container]) -> Iterator[str]:
    for name, labels, value in (sample for container in containers for sample in container.samples()):
        if name in _MOVING and value:
            named = ",".join(f'{key}="{text}"' for key, text in labels.items())
            yield f"{name}{'{' + named + '}' if named else ''} {value:.0f}"


def _stay(cluster: Cluster, containers: tuple[Container, Container], show: render.StatusLine) -> None:
    tools = [*(binaries.find(program).parent for program in ("kubectl", "helm")), Path(sys.prefix, "bin")]
    settings = command("export", f"KUBECONFIG={cluster.kubeconfig}", f"PATH={':'.join(map(str, tools))}")
    _heading("The cluster stays up. In another terminal:")
    render.line(f'  {settings}:"$PATH"')
    render.line(f"  {command('helm', '-n', 'shop', 'upgrade', 'db', str(FILES / 'db'), '--set', 'size=8Gi')}")
    render.line("  unstuck status --wait")
    for container in containers:
        render.line(f"  curl http://{container.host}:{container.metrics_port}/metrics")
    show("Press Ctrl-C to stop it")
    threading.Event().wait()
