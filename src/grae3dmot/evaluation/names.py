"""Objects and tracks by the ids that their files give them."""

from grae3dmot.core.scene import Scene


def object_name(scene: Scene, identity: int) -> str:
    """Give the labels' own id for one of the scene's object numbers."""
    return _name(scene.label_names, identity)


def track_name(scene: Scene, identity: int) -> str:
    """Give the track file's own id for one of the scene's track numbers."""
    return _name(scene.meta.get("track_names", []), identity)


def _name(names: list[str], identity: int) -> str:
    """Where a format's ids are numbers, its reader keeps no names."""
    return names[identity] if 0 <= identity < len(names) else str(identity)
