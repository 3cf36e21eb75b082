"""Refusing a shrink over TLS, against OPA with an equivalent policy."""

import json
import re
import shutil
import ssl
import subprocess
import time
import urllib.request
from pathlib import Path
from statistics import median

from tools.benchmarks import load
from tools.benchmarks.comparison import Comparison
from tools.benchmarks.figures import mebibytes, show
from tools.benchmarks.products import installed
from unstuck.demo.cluster import binaries, control_plane
from unstuck.demo.cluster.control_plane import Cluster
from unstuck.demo.cluster.processes import Process, free_ports
from unstuck.demo.cluster.release import WEBHOOK_PORT, Container, Release
from unstuck.errors import UnstuckError
from unstuck.kube.objects import with_value
from webhook import authorities

_ROUNDS, _SECONDS = 3, 8
_COMPARED_ROUNDS, _COMPARED_SECONDS = 4, 3
_SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = io.open("review.json"):read("*a")
function done(summary, latency)
  local e = summary.errors
  local rate = summary.requests / summary.duration * 1e6
  print("RESULT", rate, latency:percentile(99) / 1e3, e.status + e.read + e.timeout)
end
"""


def _wrk(url: str, folder: Path, seconds: int) -> tuple[float, float]:
    command = ["wrk", "-t1", "-c16", f"-d{seconds}s", "-s", "post.lua", url]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    rate, p99, errors = map(float, re.findall(r"RESULT(.*)", output)[0].split())
    if errors:
        raise UnstuckError(f"{errors:.0f} requests to {url} failed")
    return rate, p99


def _until_it_refuses(cluster: Cluster, server: Process, url: str) -> None:
    body = (cluster.folder / "review.json").read_bytes()

    def refuses() -> bool:
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, context=ssl._create_unverified_context()) as answer:
            return "cannot shrink from 10Gi to 5Gi" in json.load(answer)["response"]["status"]["message"]

    cluster.wait_while_running(server, refuses, f"{server.name} to refuse the shrink")


def _prepare(cluster: Cluster) -> tuple[Process, str]:
    """Writes the files that wrk sends, and starts OPA. Returns OPA and its URL."""
    if not shutil.which("wrk"):
        raise UnstuckError("wrk is missing: install Debian's wrk")
    folder = cluster.folder
    old = cluster.api.create(load.statefulset("db", "10Gi", 0), "default")
    templates = json.loads(json.dumps(old["spec"]["volumeClaimTemplates"]).replace("10Gi", "5Gi"))
    request = {
        "uid": "705ab4f5-6393-11e8-b7cc-42010a800002",
        "kind": {"group": "apps", "version": "v1", "kind": "StatefulSet"},
        "operation": "UPDATE",
        "userInfo": {"username": "admin", "groups": ["system:authenticated"]},
        "object": with_value(old, ("spec", "volumeClaimTemplates"), templates),
        "oldObject": old,
        "options": {"fieldManager": "helm"},
    }
    body = json.dumps(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}, separators=(",", ":")
    ).encode()
    pair = authorities.leaf(authorities.renewed([], time.time(), 3600)[0], ["localhost"], time.time())
    for name, content in {
        "review.json": body,
        "post.lua": _SCRIPT.encode(),
        "tls.crt": pair.certificate,
        "tls.key": pair.key,
    }.items():
        (folder / name).write_bytes(content)
    address = f"127.0.0.1:{free_ports(1)[0]}"
    flags = [
        f"--addr={address}",
        "--tls-cert-file=tls.crt",
        "--tls-private-key-file=tls.key",
        "--log-level=error",
        "--skip-version-check",
    ]
    opa = cluster.spawn(
        "opa",
        [binaries.find("opa"), "run", "--server", *flags, Path(__file__).with_name("shrink.rego")],
        cwd=folder,
    )
    _until_it_refuses(cluster, opa, url := f"https://{address}/")
    return opa, url


def _start_webhook(release: Release) -> tuple[Container, str]:
    webhook = release.start("webhook")
    _until_it_refuses(release.cluster, webhook.process, url := f"https://{webhook.host}:{WEBHOOK_PORT}/mutate")
    return webhook, url


def _check_all_refused(webhook: Container) -> None:
    refused = webhook.metric("unstuck_admissions_total", change="shrink", verdict="refuse")
    if refused != webhook.metric("unstuck_admission_duration_seconds_count"):
        raise UnstuckError("not every review was refused")


def run() -> None:
    with control_plane.running() as cluster:
        folder, release = cluster.folder, Release(cluster)
        opa, opa_url = _prepare(cluster)
        release.install({})
        webhook, webhook_url = _start_webhook(release)
        rounds = [[_wrk(url, folder, _SECONDS) for url in (webhook_url, opa_url)] for _ in range(_ROUNDS)]
        (rate, p99), (opa_rate, opa_p99) = (
            [median(figures) for figures in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
        )
        _check_all_refused(webhook)
        memory = mebibytes(webhook.process, peak=True)
        show("review", f"{(folder / 'review.json').stat().st_size / 1000:.1f} KB")
        show(
            "throughput",
            f"{rate:.0f}/s against OPA's {opa_rate:.0f}/s: {rate / opa_rate:.2f}x",
            "1.5x",
            rate >= 1.5 * opa_rate,
        )
        show("p99", f"{p99:.1f} ms against OPA's {opa_p99:.1f} ms", "lower", p99 < opa_p99)
        show(
            "peak memory",
            f"{memory:.0f} MiB against OPA's {mebibytes(opa, peak=True):.0f} MiB",
            "100 MiB",
            memory <= 100,
        )


def compare(comparison: Comparison) -> None:
    """Each turn has a new webhook process, since two processes of the same code differ in speed too."""
    with control_plane.running(stand_in=False) as cluster:
        _, opa_url = _prepare(cluster)
        opa_rate, opa_p99 = _wrk(opa_url, cluster.folder, _COMPARED_SECONDS)
        show("OPA", f"{opa_rate:.0f}/s; p99 {opa_p99:.1f} ms")
        for product in comparison.turns(_COMPARED_ROUNDS):
            release = product.on(cluster)
            with installed(release, {}):
                webhook, url = _start_webhook(release)
                rate, p99 = _wrk(url, cluster.folder, _COMPARED_SECONDS)
                _check_all_refused(webhook)
                comparison.add(product, "refusals a second", rate, 0, higher_is_better=True)
                comparison.add(product, "p99, ms", p99, 0)
                comparison.add(product, "peak memory, MiB", mebibytes(webhook.process, peak=True), 0)
                webhook.process.stop()
