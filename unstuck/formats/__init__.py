"""What kube-unstuck stores in annotations. Every later release must be able to open it."""
