"""The admission server. Internal."""

import unstuck_core.released_names  # noqa: F401
