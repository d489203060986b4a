"""GRAE as an associator, and the features that its network reads."""
