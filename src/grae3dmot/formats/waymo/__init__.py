"""Waymo Open Dataset: v1, v2 and OpenPCDet labels; CasA, OpenPCDet and `Objects` detections."""

from collections.abc import Collection

from grae3dmot.formats.interface import BOX_OPTIONS, SPLIT_OPTIONS, Format, lazily

CLASSES = ["vehicle", "pedestrian", "cyclist", "sign"]  # signs are scored but never tracked
TYPES = [1, 2, 4, 3]  # Waymo's number for each


class WaymoFormat(Format):
    """Results in the vehicle's frame, whose poses and labels may come from several places."""

    suffixes, only_read, benchmark, terms = (".bin", ".pkl"), (".pkl",), "waymo", None
    rules = {
        "min_output_score": 0.0,
        "floor_score": 0.0,
    }  # its benchmark sweeps the score threshold
    heeds = {
        "detections": SPLIT_OPTIONS | BOX_OPTIONS | {"score_scale", "poses"},
        "tracks": SPLIT_OPTIONS | {"poses"},
        "labels": SPLIT_OPTIONS | {"labels"},
        "output": SPLIT_OPTIONS | {"poses"},
    }
    roles = "detections", "tracks", "labels"
    lacks = {"sensors", "poses", "frame_names", "empty_frames"}

    read_scenes = lazily("waymo.scenes:read_scenes")
    write_tracks = lazily("waymo.scenes:write_tracks")
    read_tracks = lazily("waymo.scenes:read_tracks")
    read_boxes = lazily("waymo.conversion:read_boxes")
    adopter = lazily("waymo.conversion:adopter")

    def overridden(self, given: Collection[str], roles: list[str]) -> tuple[set[str], str]:
        """The frames come from the first of --labels, --poses and the split that is given."""
        if "labels" in given and (roles[0] == "tracks" or "poses" in given):
            return super().overridden(given, roles)
        needs_no_split = "poses" in given and (roles[0] == "tracks" or "labels" not in roles)
        return SPLIT_OPTIONS if needs_no_split else set(), "beside Waymo's --poses"
