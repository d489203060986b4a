"""A seeded simulator of traffic, and one model of the errors of a detector that watches it.

Every number here is set by hand. No program fits one to real data, so weights that learn from
simulated scenes alone are free of any data set's terms.
"""
