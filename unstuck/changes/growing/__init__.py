"""`unstuck grow`: growing a workload's claims at once, with the user's own rights, and ahead of its manifest."""
