"""The steps of a frame, a file each. `TrackedSequence.advance` runs them in their order.

Unless a comment says more, a tuned number here was set by hand, and kept where cross-validation
over the training drives found nothing better.
"""
