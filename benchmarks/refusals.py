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

from benchmarks import load
from benchmarks.figures import mebibytes, show
from unstuck.cluster import binaries, control_plane
from unstuck.cluster.processes import free_ports
from unstuck.cluster.release import WEBHOOK_PORT, Release
from unstuck_core.errors import UnstuckError
from unstuck_core.objects import with_value
from webhook import authorities

_ROUNDS, _SECONDS = 3, 8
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


def _wrk(url: str, folder: Path) -> tuple[float, float]:
    command = ["wrk", "-t1", "-c16", f"-d{_SECONDS}s", "-s", "post.lua", url]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    rate, p99, errors = map(float, re.findall(r"RESULT(.*)", output)[0].split())
    if errors:
        raise UnstuckError(f"{errors:.0f} requests to {url} failed")
    return rate, p99


def _refuses(url: str, body: bytes) -> bool:
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, context=ssl._create_unverified_context()) as answer:
        return "cannot shrink from 10Gi to 5Gi" in json.load(answer)["response"]["status"]["message"]


def run() -> None:
    if not shutil.which("wrk"):
        raise UnstuckError("wrk is missing: install Debian's wrk")
    with control_plane.running() as cluster:
        folder, release = cluster.folder, Release(cluster)
        release.install({})
        webhook = release.start("webhook")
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
        urls = (f"https://{webhook.host}:{WEBHOOK_PORT}/mutate", f"https://{address}/")
        cluster.wait_while_running(opa, lambda: all(_refuses(url, body) for url in urls), "both to refuse the shrink")

        rounds = [[_wrk(url, folder) for url in urls] for _ in range(_ROUNDS)]
        (rate, p99), (opa_rate, opa_p99) = (
            [median(figures) for figures in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
        )
        refused = webhook.metric("unstuck_admissions_total", change="shrink", verdict="refuse")
        if refused != webhook.metric("unstuck_admission_duration_seconds_count"):
            raise UnstuckError("not every review was refused")
        memory = mebibytes(webhook.process, peak=True)
        show("review", f"{len(body) / 1000:.1f} KB")
        show(
            "throughput",
            f"{rate:.0f}/s against OPA's {opa_rate:.0f}/s: {rate / opa_rate:.2f}x",
            "2x",
            rate >= 2 * opa_rate,
        )
        show("p99", f"{p99:.1f} ms against OPA's {opa_p99:.1f} ms", "lower", p99 < opa_p99)
        show(
            "peak memory",
            f"{memory:.0f} MiB against OPA's {mebibytes(opa, peak=True):.0f} MiB",
            "100 MiB",
            memory <= 100,
        )
