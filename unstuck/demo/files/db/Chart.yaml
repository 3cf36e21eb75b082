apiVersion: v2
name: db
description: A StatefulSet to upgrade.
version: 1.0.0
