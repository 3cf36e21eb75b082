"""What a decision on an update is made from and what it says, whatever the kind of workload."""
