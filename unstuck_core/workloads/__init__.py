"""The rules for Deployments and DaemonSets, whose one immutable field is the selector."""
