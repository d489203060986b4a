"""`grae tune`: a search for the tracking rules that suit one detector and one kind of scene."""
