"""What Kubernetes freezes on kinds other than StatefulSet, and whether an apply would run into it."""
