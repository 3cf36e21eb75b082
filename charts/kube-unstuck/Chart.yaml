apiVersion: v2
name: kube-unstuck
description: Makes immutable StatefulSet changes just work, and cures stale locks, orphaned claims and stuck Machines.
type: application
version: 0.1.0
appVersion: 0.1.0
