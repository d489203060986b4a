"""Ablation studies: from a study's file, through DVC and MLflow, to its tables."""
