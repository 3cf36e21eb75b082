"""A real Prometheus, with the chart's rules and the ServiceMonitor's settings."""

import json
import re
import urllib.parse
import urllib.request

from tests.support.chart import MONITORING, rendered
from tests.support.moves import MOVE, signing, smaller, steer
from tests.support.objects import application, ztp_lock
from unstuck.demo.cluster import binaries
from unstuck.demo.cluster.processes import free_ports, wait_for
from unstuck.demo.cluster.release import CHART


def test_prometheus_fires_for_a_staged_finding_and_clears_after_the_fix(space, plant):
    plant.run({"checks": {"ztp-lock": {"mode": "report", "after": "0s"}}})
    rules = rendered("PrometheusRule", MONITORING)["spec"]
    for rule in (rule for group in rules["groups"] for rule in group["rules"]):
        rule.pop("for", None)  # promtool's tests cover the waits
        rule["expr"] = rule["expr"].replace("[6h:1m]", "[1m:1s]")
    containers = {"webhook-metrics": plant.webhook, "auditor-metrics": plant.auditor}
    scrapes = [
        {
            "job_name": endpoint["port"],
            "honor_labels": endpoint["honorLabels"],
            "static_configs": [
                {"targets": [f"{target.host}:{target.metrics_port}"], "labels": {"namespace": "kube-unstuck"}}
            ],
        }
        for endpoint in rendered("ServiceMonitor", MONITORING)["spec"]["endpoints"]
        for target in [containers[endpoint["port"]]]
    ]
    settings = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": ["rules.json"],
        "scrape_configs": scrapes,
    }
    (space.folder / "rules.json").write_text(json.dumps(rules))
    (space.folder / "prometheus.json").write_text(json.dumps(settings))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    flags = ["--config.file=prometheus.json", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    prometheus = space.cluster.spawn("prometheus", [binaries.find("prometheus"), *flags], cwd=space.folder)

    def query(expression):
        with urllib.request.urlopen(f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}") as answer:
            return json.load(answer)["data"]["result"]

    firing = f'ALERTS{{alertname="UnstuckStaleLock", alertstate="firing", namespace="{space.name}"}}'
    try:
        space.create(application(space.name, "Failed"), ztp_lock())
        space.cluster.wait_while_running(prometheus, lambda: query(firing) and query("sum(up) == 2"), "the alert")
        wait_for(
            lambda: not query('ALERTS{alertname=~"UnstuckNoLeader|UnstuckWebhookDown|UnstuckCertificateExpiring"}'),
            "calm",
        )

        space.start(signing())
        steer(space, "data-db-0", "wait:finish")
        space.apply(smaller(annotations=MOVE))
        held = f'ALERTS{{alertname="UnstuckReplicaHeld", namespace="{space.name}", replica="db-0"}}'
        wait_for(lambda: query(held), "the alert for a held replica")

        panels = json.loads((CHART / "files" / "dashboard.json").read_text())["panels"]
        expressions = [target["expr"] for panel in panels for target in panel["targets"]]
        assert any("unstuck_" in expression for expression in expressions)
        for expression in (*expressions, *(rule["expr"] for group in rules["groups"] for rule in group["rules"])):
            query(expression)
            assert all(query(metric) for metric in re.findall(r"unstuck_\w+", expression)), expression

        assert space.audit("--check=ztp-lock", "--fix", "--after=0s")["findings"][0]["outcome"] == "fixed"
        steer(space, "data-db-0", None)
        space.settle()
        wait_for(lambda: not query(firing) and not query(held), "the alerts to clear")
    finally:
        prometheus.kill()
