"""Thin commands, and the only reader of params.yaml. Each imports what it needs when it runs."""
