"""The tools that people deploy with, behind one interface."""

import json
import re

from unstuck.demo.cluster.processes import wait_for
from unstuck.errors import UnstuckError


class Kubectl:
    def __init__(self, space, *verb):
        self.space, self.verb, self.history = space, verb, []

    def deploy(self, manifest):
        done = self.send(manifest)
        self.history.append(manifest)
        return done

    def send(self, manifest):
        return self.space.kubectl(*self.verb, manifest=manifest)

    def roll_back(self, to):
        return self.deploy(self.history[to - 1])

    def diff(self):
        flags = ("--server-side",) if "--server-side" in self.verb else ()
        return self.space.kubectl("diff", *flags, manifest=self.history[-1], check=False).stdout


class Replace(Kubectl):
    """kubectl reads the set's version and does not retry if the controller writes a status before its own write.

    That conflict is plain Kubernetes' and a user repeats the command. Any other failure fails the test.
    """

    def send(self, manifest):
        def attempt():
            try:
                return self.space.kubectl("replace" if self.history else "create", manifest=manifest)
            except UnstuckError as error:
                if "the object has been modified" not in str(error):
                    raise

        return wait_for(attempt, "a replace that no other write overtakes")


class Helm:
    SAW_THE_GAP = re.compile(r'(statefulsets|deployments|daemonsets)\.apps "\w+" not found')

    def __init__(self, space, program):
        self.space, self.program, self.chart = space, program, space.folder / "chart"
        self.repeats = 0  # how often a command that looked while the workload was away may be run again
        (self.chart / "templates").mkdir(parents=True)
        (self.chart / "Chart.yaml").write_text("{apiVersion: v2, name: db, version: 1.0.0}")

    def run(self, *arguments, **more):
        try:
            return self.space.cluster.run(self.program, "-n", self.space.name, *arguments, **more)
        except UnstuckError as error:
            if not self.repeats or not self.SAW_THE_GAP.search(str(error)):
                raise
        self.repeats -= 1
        self.space.unstuck("status", "-n", self.space.name, "--wait", "--timeout=60s")
        return self.run(*arguments, **more)

    def write(self, manifest):
        (self.chart / "templates" / "db.yaml").write_text(json.dumps(manifest))

    def deploy(self, manifest, *flags, **more):
        self.write(manifest)
        return self.run("upgrade", "--install", "db", self.chart, *(flags or ("--wait", "--timeout=60s")), **more)

    def roll_back(self, to):
        return self.run("rollback", "db", str(to), "--wait", "--timeout=60s")

    def diff(self):
        manifest = self.run("get", "manifest", "db").stdout
        return self.space.cluster.run(
            "kubectl", "-n", self.space.name, "diff", "-f", "-", stdin=manifest, check=False
        ).stdout


CLIENTS = {
    "apply": lambda space: Kubectl(space, "apply"),
    "server-side": lambda space: Kubectl(space, "apply", "--server-side"),
    "replace": Replace,
    "helm3": lambda space: Helm(space, "helm3"),
    "helm4": lambda space: Helm(space, "helm"),
}
