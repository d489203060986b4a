"""Training the reviser of a chosen delay, on the offline mode's examples."""
