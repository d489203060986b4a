"""Training the networks on a graph cache, by tracking its clips through the engine."""
