"""Training the offline mode's refiner on a graph cache."""
