"""Finding the tracks that need a person, without labels. `findings.py` lists the steps."""
