"""What is learned online about a detector, with no labels: its scores, velocities and noise."""
