"""kube-unstuck, by feature. Python names are internal."""
