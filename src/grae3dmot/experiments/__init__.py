"""params.yaml, the DVC stages, studies and MLflow."""
