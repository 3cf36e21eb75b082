"""Running a command beside a new cluster. It is given the options of `tests.node.options` that name that cluster."""

import os
from pathlib import Path

from tests.node.harness import cgroups, cluster, footprint, isolation, packages
from unstuck.demo.cluster import binaries, control_plane
from unstuck.errors import UnstuckError

_OTHERWISE = "Or run the tests on an existing cluster: see docs/development.md."


def _check_machine():
    if os.geteuid() != 0:
        raise UnstuckError(f"a real node needs root, so no test was run. Run it as root. {_OTHERWISE}")
    if not cgroups.hierarchies():
        raise UnstuckError(f"a real node needs cgroup v1, and this machine has only v2. {_OTHERWISE}")
    for needed in (Path.cwd(), binaries.cache_folder()):
        if hidden := next(filter(needed.resolve().is_relative_to, isolation.HIDDEN), None):
            raise UnstuckError(f"the node has a {hidden} of its own, so it could not see {needed}. Move that folder.")


def on_a_new_node(command):
    """Gives its exit status."""
    isolation.exit_on_signals()
    _check_machine()
    packages.install()
    for program in (*control_plane.PROGRAMS, *cluster.PROGRAMS):
        binaries.find(program, print)
    with footprint.unchanged():
        return isolation.run(cluster.build_images, command)
