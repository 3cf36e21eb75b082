"""Kubernetes as it is: the one client of its API, and what its objects mean."""

import unstuck.kube.lean_imports  # noqa: F401
