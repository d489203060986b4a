"""A scene from above: as a GIF or MP4, or as a Rerun 3D recording."""
