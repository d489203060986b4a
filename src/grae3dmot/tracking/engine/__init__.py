"""A frame, step by step, with any associator. `engine.py` runs the steps in their order."""
