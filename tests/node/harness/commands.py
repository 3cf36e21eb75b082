"""Running the machine's own programs."""

import shlex
import subprocess

from unstuck.errors import UnstuckError


def run(*command, **more):
    """Gives what it printed. If it fails, the error holds the end of that."""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **more)
    if done.returncode:
        raise UnstuckError(f"{shlex.join(map(str, command))} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout
