"""What the webhook and the auditor both need. Internal."""
