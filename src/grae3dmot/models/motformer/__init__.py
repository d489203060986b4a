"""3DMOTFormer's network (Ding et al., ICCV 2023).

Shapes use N detections, M tracks, E pairs, L links within a graph, width C and H heads.
"""
