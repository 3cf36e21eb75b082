"""Carrying out the changes that the webhook has admitted. Both the webhook and the auditor know their steps."""
