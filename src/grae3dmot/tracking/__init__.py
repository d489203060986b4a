"""The online tracker: track state, motion, matching and the baselines."""
