"""The `unstuck` command."""
