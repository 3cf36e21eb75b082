"""The parts of `unstuck audit` that the auditor has no need of."""
