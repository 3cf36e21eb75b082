"""What the steps of every kind share: deleting a workload without its pods, and creating it again."""
