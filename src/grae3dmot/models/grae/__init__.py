"""GRAE-3DMOT's network. The paper's, the default and every ablation are settings of it.

Shapes use N detections with K neighbours each, M tracks, E pairs, width C and H heads.
"""
