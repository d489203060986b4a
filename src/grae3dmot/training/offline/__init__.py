"""Training the offline mode's judge on a graph cache."""
