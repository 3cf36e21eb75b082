"""The five incidents, without and with kube-unstuck."""
