"""A file per stage. Each reads its own sections of params.yaml and writes under outputs/."""
