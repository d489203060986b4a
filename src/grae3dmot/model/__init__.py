"""Relation graphs, the GRAE network and its weights files."""
