"""What training reads: the graph cache, and augmented clips that are drawn from it."""
