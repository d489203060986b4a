"""Geometry, overlap, searches for nearby boxes, and optimal matching."""
