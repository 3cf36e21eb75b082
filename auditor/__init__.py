"""The audit loop, and the procedure that carries out StatefulSet changes. Internal."""

import unstuck_core.released_names  # noqa: F401
