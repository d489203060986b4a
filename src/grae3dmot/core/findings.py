"""What a review of tracks finds, and the player lists."""

from typing import NamedTuple


class Finding(NamedTuple):
    """A track that may need a person, or strong detections that no track took."""

    track: int  # its id among the scene's tracks; -1 for detections without one
    chance: float  # that something is wrong, from 0 to 1
    fault: str  # the likeliest: "false", "switched", "broken", "class", "backwards" or "untracked"
    frame: int  # at which it shows best
    place: tuple[float, float]  # x and y in the world at that frame
    reason: str  # in a few plain words, with what speaks for it
    other: int = -1  # the id of a track that it may continue, or have been switched with
