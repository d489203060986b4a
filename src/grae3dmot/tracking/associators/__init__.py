"""What differs between trackers: GRAE, the baselines, and the interface for one of your own."""
