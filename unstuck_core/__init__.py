"""What the webhook and the auditor both need. Internal."""

import unstuck_core.lean_imports
