"""The steps that change the selector of a Deployment or a DaemonSet."""
