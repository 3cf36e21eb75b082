"""The seven incidents, without and with kube-unstuck."""
