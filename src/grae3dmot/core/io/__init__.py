"""Reading and writing files, and the rule for what a command may replace."""
