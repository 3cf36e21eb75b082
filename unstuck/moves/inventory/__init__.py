"""What `unstuck volumes` shows: each claim with its workload and its move, and the volumes that are set aside."""
