"""`unstuck pause`, `continue` and `cancel`, which differ only in their order."""
