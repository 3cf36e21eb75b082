"""The command line, the demo and the test cluster. Internal."""

import unstuck_core.released_names  # noqa: F401
