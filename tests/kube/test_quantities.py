import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from unstuck.kube.objects import quantity


@given(st.integers(0, 10**10), st.sampled_from(["", "Ki", "Mi", "Gi", "Ti", "Pi", "k", "G"]))
def test_a_usual_size_is_read_as_kubernetes_client_reads_it(number, unit):
    assert quantity(f"{number}{unit}") == parse_quantity(f"{number}{unit}") * 1000


def test_a_command_does_not_wait_for_that_client_to_be_imported():
    code = "import sys, unstuck.cli.commands.volumes, unstuck.kube.credentials; sys.exit('kubernetes' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
