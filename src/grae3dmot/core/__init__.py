"""Boxes, scenes, geometry, settings and errors. Imports nothing else of ours."""
