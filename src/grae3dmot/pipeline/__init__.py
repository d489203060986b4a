"""The work behind the commands: whole files in and out, params.yaml, stages, studies and MLflow."""
