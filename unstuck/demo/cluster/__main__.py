"""`python -m unstuck.demo.cluster helm version` runs one of the downloaded programs, for the Makefile."""

import os
import sys

from unstuck.demo.cluster import binaries
from unstuck.errors import UnstuckError

try:
    program = binaries.find(sys.argv[1], print)
except UnstuckError as error:
    sys.exit(str(error))
sys.stdout.flush()
# actionlint looks for shellcheck on the PATH.
os.execve(program, sys.argv[1:], os.environ | {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"})
