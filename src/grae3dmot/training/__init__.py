"""The graph cache, clips, losses and the Lightning modules."""
