"""Training the networks of `grae review`."""
