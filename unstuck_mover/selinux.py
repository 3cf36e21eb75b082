"""Whether the container runtime would relabel a volume for this pod, and so lock the replica out of it."""

import re
from pathlib import Path

LABEL = Path("/proc/self/attr/current")
# A user, a role, a type, and a lowest level that has categories. An unconfined process has them only in its highest.
_WITH_CATEGORIES = re.compile(r"([^:\s]+:){3}s\d+:c\d")


def has_categories() -> bool:
    """For a pod that names no level, the runtime draws its own, and gives them to all files of what it mounts."""
    try:
        return bool(_WITH_CATEGORIES.match(LABEL.read_text(errors="replace")))
    except OSError:  # no security module has a label for it
        return False
