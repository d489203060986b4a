"""MLflow runs, tables, plots and the viewer."""
