"""How GRAE is trained: its rollout, targets and losses."""
